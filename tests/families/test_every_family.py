"""What holds for each registered family, so that a new one is tested once it is registered."""

from dataclasses import replace

import numpy as np
import pytest
from family_support import FAMILIES_AND_LINKS, example_model
from scipy import stats
from scipy.special import expit, ndtr

import dyadmelsm as dm
from dyadmelsm.density.predictors import observed
from dyadmelsm.engines.likelihood.integrated import responses_of
from dyadmelsm.families import FAMILIES
from dyadmelsm.families.base import Family, Predicted, Responses
from dyadmelsm.families.parts import PARTS
from dyadmelsm.families.poisson import Counts, Poisson

DRAWS = 2000
each_family = pytest.mark.parametrize(("name", "link"), FAMILIES_AND_LINKS)


def test_a_family_that_lacks_a_piece_fails_when_it_is_defined():
    with pytest.raises(TypeError, match=r'"bare" lacks links, parts, draw, .*kernel, log_density'):
        type("Bare", (Family,), {"name": "bare"})
    pieces = ("log_probability", "up_to", "draw", "kernel", "wording")
    whole = {"name": "new"} | {piece: getattr(Poisson, piece) for piece in pieces}
    type("New", (Counts,), whole)
    for piece in pieces:
        with pytest.raises(TypeError, match=rf"lacks {piece}\."):
            type("New", (Counts,), {key: x for key, x in whole.items() if key != piece})
    with pytest.raises(TypeError, match=r"lacks responses\."):
        type("New", (Counts,), whole | {"engine": "generalised"})
    with pytest.raises(TypeError, match=r"lacks responses\.constant, responses\.curvature"):
        type("New", (Counts,), whole | {"engine": "generalised", "responses": Responses})


def some_rows(name, link):
    """A design, and predictors for its rows that have nothing to do with its answers."""
    design, rng = example_model(name, link)._design, np.random.default_rng(2)
    values = rng.uniform(0.4, 3, len(design.parameters))
    for places in design.family.rising:
        values[list(places)] = np.sort(values[list(places)])
    for place, value in design.family.usual_values().items():
        values[place] *= value
    parts = {part: rng.normal(0, 1, design.n_rows) for part in design.predictors}
    return design, Predicted(parts, values, design.index.member, design.outcome.trials)


def in_scipy(family, rows, y):
    mu, mean = rows.mu, np.exp(rows.mu)
    below = expit if family.link == "logit" else ndtr
    alpha = rows.own(family.alpha) if hasattr(family, "alpha") else 1
    counts, zero = stats.nbinom(alpha, alpha / (alpha + mean)), expit(rows.parts.get("zero", 0))
    match family.name:
        case "gaussian":
            return stats.norm.pdf(y, mu, rows.sigma)
        case "t":
            return stats.t.pdf(y, rows.values[family.nu], mu, rows.sigma)
        case "bernoulli":
            return stats.bernoulli.pmf(y, below(mu))
        case "binomial":
            return stats.binom.pmf(y, rows.trials, below(mu))
        case "cumulative":
            cuts = rows.values[np.array(family.rising)][rows.member]
            cuts = (cuts - cuts[:, [family.origin]] - mu[:, None]) / rows.sigma[:, None]
            shares = np.diff(below(cuts), prepend=0, append=1)
            return shares[np.arange(len(y)), np.searchsorted(family.codes, y)]
        case "poisson":
            return stats.poisson.pmf(y, mean)
        case "negativebinomial":
            return counts.pmf(y)
        case "hurdle_gamma":
            return np.where(y > 0, (1 - zero) * stats.gamma.pdf(y, alpha, 0, mean / alpha), zero)
        case "hurdle_negativebinomial":
            return np.where(y > 0, (1 - zero) * counts.pmf(y) / counts.sf(0), zero)
    pytest.fail(f'Add the density of "{family.name}" here.')


def drawn(design, rows, rng):
    parts = {part: np.tile(x, (DRAWS, 1)) for part, x in rows.parts.items()}
    df = design.family.degrees_of_freedom(rows.values)
    shape = (DRAWS, design.n_rows)
    residual = rng.standard_normal(shape) if df is None else rng.standard_t(df, shape)
    return design.family.draw(replace(rows, parts=parts), residual, rng)


@each_family
def test_the_density_equals_scipys(name, link):
    design, rows = some_rows(name, link)
    alone = observed(design, rows.values, np.zeros(design.n_rows, bool))
    for y in drawn(design, rows, np.random.default_rng(3))[:20]:
        found = design.family.log_density(rows, replace(alone, y=y))
        assert np.exp(found) == pytest.approx(in_scipy(design.family, rows, y), rel=1e-7)


@each_family
def test_draws_have_the_mean_and_the_distribution_function(name, link):
    (design, rows), rng = some_rows(name, link), np.random.default_rng(3)
    y = drawn(design, rows, rng)
    answers = observed(design, rows.values, np.zeros(design.n_rows, bool))
    sd = y.std(axis=0)
    errors = (y.mean(axis=0) - design.family.mean(rows))[sd > 0.1] / sd[sd > 0.1] * np.sqrt(DRAWS)
    assert abs(errors.mean()) < 4.5 / np.sqrt(len(errors))
    assert errors.std() < 1.5
    shares = [design.family.share_below(rows, replace(answers, y=one), rng) for one in y[:500]]
    assert stats.kstest(np.ravel(shares), "uniform").pvalue > 1e-5


@pytest.mark.parametrize(
    ("name", "link"), [x for x in FAMILIES_AND_LINKS if FAMILIES[x[0]].engine == "generalised"]
)
def test_responses_restate_the_density_with_its_derivatives_and_moments(name, link):
    design, rows = some_rows(name, link)
    responses, eta = responses_of(design), rows.mu

    def terms(at):
        value, slope = responses.log_probability(at)
        weight, weight_slope = responses.curvature(at, slope)
        mean, mean_slope, _ = responses.moments(at)
        return np.array([[value, slope, weight, mean], [slope, -weight, weight_slope, mean_slope]])

    slopes = (terms(eta + 1e-5)[0] - terms(eta - 1e-5)[0]) / 2e-5
    assert terms(eta)[1] == pytest.approx(slopes, abs=1e-6)
    whole = np.log(in_scipy(design.family, rows, design.outcome.values)).sum()
    assert terms(eta)[0, 0].sum() + responses.constant() == pytest.approx(whole)
    counts = np.arange(100.0)[:, None]
    shares = in_scipy(design.family, rows, counts)
    mean, _, variance = responses.moments(eta)
    assert mean == pytest.approx((shares * counts).sum(axis=0))
    assert variance == pytest.approx((shares * (counts - mean) ** 2).sum(axis=0))


@pytest.mark.filterwarnings("ignore::dyadmelsm.errors.ConvergenceWarning")
@pytest.mark.parametrize("name", FAMILIES)
def test_each_family_has_the_whole_workflow(name, tmp_path):
    built = example_model(name)
    built.fit(draws=100, chains=2, random_seed=1, progressbar=False).save(tmp_path / "fit.nc")
    fitted, rows = dm.load(tmp_path / "fit.nc"), built._design.n_rows
    for unit in ("observation", "occasion", "dyad"):
        assert np.isfinite(fitted.loo(unit).elpd)
    assert ("share of zeros" in fitted.ppc(100).table.index) == ("zero" in FAMILIES[name].parts)
    assert fitted.predict()["estimate"].count() == rows
    assert built.simulate(fitted.summary()["estimate"], random_seed=1).frame["y"].count() == rows
    assert all(PARTS[part].title in str(fitted.table()) for part in built._design.predictors)
    assert any("against x" in caption for caption, _ in fitted.plot._gallery())
