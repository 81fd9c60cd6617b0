"""Rating scales with t residuals or ar(1), against SciPy's rectangles and simulated worlds."""

import numpy as np
import pandas as pd
import pytest
from dense_diaries import draws_at, pair, stationary
from generators import diary
from numpy.polynomial.legendre import leggauss
from scipy import integrate, stats
from support import couples, model, short_fit

import dyadmelsm as dm
from dyadmelsm.analysis.checks.predictive import LOO_PIT
from dyadmelsm.analysis.loo.pointwise import log_likelihood
from dyadmelsm.analysis.prediction import Prediction
from dyadmelsm.design.other_rows import subset
from dyadmelsm.probability import intervals

VALUES = {"Intercept": 3.1, "sigma": 0.8, "rho": 0.5}
PHI = np.array([0.7, 0.3])
CARRIED = VALUES | {"ar(1)[F]": PHI[0], "ar(1)[M]": PHI[1]}
ANSWERS = np.arange(2.0, 5)


def rated(frame, *formulas, step=1, **options):
    y = (frame["y"].round() if step else frame["y"]).clip(2, 4)
    return model(couples(frame.assign(y=y)), *formulas, bounds=(2, 4), step=step, **options)


def ends(y, half=0.5):
    y = np.asarray(y, float)
    return np.where(y > 2, y - half, -np.inf) - 3.1, np.where(y < 4, y + half, np.inf) - 3.1


def t_box(y, nu):
    if len(y) == 1:
        return np.diff(stats.t.cdf(np.ravel(ends(y)), nu, scale=0.8))[0]
    low, high = np.clip(ends(y), -1e6, 1e6)
    t = stats.multivariate_t(shape=pair(0.8, 0.5), df=nu)
    return t.cdf(high, lower_limit=low, maxpts=20_000, random_state=1)


def normal_box(rows):
    cov = stationary(rows, [np.diag(PHI)], pair(0.8 * np.sqrt(1 - PHI**2), 0.5))
    low, high = ends(rows["y"])
    return stats.multivariate_normal(cov=cov, seed=1, maxpts=10_000).cdf(high, lower_limit=low)


def by_occasion(built, values):
    whole = subset(built._design, np.arange(built._design.n_rows))
    return log_likelihood(whole, draws_at(built, values, 1), "occasion")[:, 0]


def predicted(built, draws, kind="mean", days=None):
    asked = Prediction.of(built._spec, built._design, None, days)
    return asked.labels, asked.draws(kind, draws, np.random.default_rng(1))


@pytest.fixture(scope="module")
def frame():
    return diary(1, couples=6, days=4, ar=0.5, rho=0.5, missing=0.25)[["dyad", "day", "role", "y"]]


@pytest.mark.parametrize("nu", [2, 6, 40])
def test_a_pair_of_t_ratings_has_the_probability_of_its_rectangle(frame, nu):
    built = rated(frame, "y ~ 1", family="t")
    expected = [t_box(rows["y"], nu) for _, rows in built.data.frame.groupby(["dyad", "day"])]
    np.testing.assert_allclose(np.exp(by_occasion(built, VALUES | {"nu": nu})), expected, rtol=0.01)
    draws = draws_at(built, VALUES | {"nu": nu}, 1)
    by_couple = draws.couple_likelihoods(built._design, 1, np.random.default_rng(1))
    assert by_couple.sum() == pytest.approx(np.log(expected).sum(), abs=0.05)
    mean = sum(y * t_box([y], nu) for y in ANSWERS)
    np.testing.assert_allclose(predicted(built, draws)[1], mean, rtol=1e-6)


def test_a_censored_t_beside_an_exact_one_is_the_integral_of_their_density(frame):
    built, t = (
        rated(frame, "y ~ 1", step=0, family="t"),
        stats.multivariate_t([0, 0], pair(0.8, 0.5), 4),
    )
    found, checked = np.exp(by_occasion(built, VALUES | {"nu": 4})), 0
    for ours, (_, rows) in zip(found, built.data.frame.groupby(["dyad", "day"]), strict=True):
        low, high = ends(rows["y"], 0)
        if len(rows) == 2 and (low == high).sum() == 1:
            exact, box = low[low == high][0], (low[low < high][0], high[low < high][0])
            expected = integrate.quad(lambda x, exact=exact: t.pdf([exact, x]), *box)[0]
            assert ours == pytest.approx(expected, rel=1e-3)
            checked += 1
    assert checked > 1


@pytest.mark.parametrize("nu", [1.5, 5, 60])
@pytest.mark.parametrize("rho", [-0.6, 0.9])
def test_a_t_rectangle_keeps_its_digits_where_rho_makes_it_unlikely(nu, rho):
    boxes = np.array(
        [[2, 2.5, -2.5, -2], [3, 3.1, 3, 3.1], [-0.01, 0.01, 0, 0.02], [4, 4.5, 0, 0.5]]
    )
    t, (nodes, weights) = stats.multivariate_t([0, 0], pair(1, rho), nu), leggauss(30)
    for a, b, c, d in boxes:
        grid = np.meshgrid(a + (b - a) * (nodes + 1) / 2, c + (d - c) * (nodes + 1) / 2)
        expected = weights @ t.pdf(np.dstack(grid)) @ weights * (b - a) * (d - c) / 4
        both = intervals.Ends(np.array([a, c]), np.array([b, d]), np.zeros(2, bool))
        index, second = couples(diary(1, couples=2, days=1)).index.take([0, 1]), np.arange(2) == 1
        logs = intervals.log_density(index, both, np.full(2, rho), "", second, np, np.array([nu]))
        assert logs.sum() == pytest.approx(np.log(expected), abs=0.01)


def test_pytensor_gives_a_t_the_same_probabilities(frame):
    import pytensor.tensor as pt
    from pytensor.compile.mode import Mode

    design = rated(frame, "y ~ 1", family="t")._design
    (low, high), index = ends(design.outcome.values), design.index
    exact = (low > -np.inf) & (np.arange(len(low)) % 3 == 0)
    arrays = low.clip(-1e4), np.where(exact, low, high).clip(max=1e4), np.full(len(low), 0.5), [4.0]

    def logs(low, high, rho, nu, xp):
        both = intervals.Ends(low, high, exact)
        return intervals.log_density(index, both, rho, "", index.member == 1, xp, nu)

    theirs = logs(*map(pt.as_tensor, arrays), pt).eval(mode=Mode("py", None))
    np.testing.assert_allclose(theirs, logs(*map(np.array, arrays), np), atol=1e-3)


def assert_unbiased(built, values, expected, error):
    draws = draws_at(built, values, 1000)
    logs = draws.couple_likelihoods(built._design, 8, np.random.default_rng(1))
    ratios = np.exp(logs) / expected
    error = np.hypot(stats.sem(ratios), error)
    assert error.max() < 0.05
    assert (np.abs(ratios.mean(axis=0) - 1) < 4.5 * error).all(), ratios.mean(axis=0)


def test_a_couples_carried_ratings_have_the_probability_of_their_box(frame):
    built = rated(frame, "y ~ ar(1)")
    expected = [normal_box(rows) for _, rows in built.data.frame.groupby("dyad")]
    assert_unbiased(built, CARRIED, expected, 0.005)


def test_lagged_t_ratings_are_as_likely_as_they_are_frequent():
    frame = diary(1, couples=12, days=2, inertia=0.4, rho=0.5, level_sd=0)
    built = rated(frame, "y ~ lag(y)", family="t", distinguishable=False)
    rng, n = np.random.default_rng(1), 1_000_000
    # The start is normal, with the t's variance to first order in 1 / nu.
    state = rng.multivariate_normal([0, 0], pair(0.8, 0.5) * (1 + 2 / 3) / (1 - 0.16), n)
    days = []
    for _ in range(2):
        state = 0.4 * state + stats.multivariate_t([0, 0], pair(0.8, 0.5), 3).rvs(n, rng)
        days.append((3.1 + state).round().clip(2, 4))
    world = np.hstack(days)
    answers = built.data.frame.sort_values(["dyad", "day", "role"])["y"].to_numpy().reshape(-1, 4)
    shares = np.array([(world == own).all(axis=1).mean() for own in answers])
    assert_unbiased(built, VALUES | {"lag(y)": 0.4, "nu": 3}, shares, (n * shares) ** -0.5)


@pytest.mark.parametrize("days", [None, 1])
def test_carried_ratings_are_predicted_from_all_earlier_ones(frame, days):
    built = rated(frame.query("day < 4"), "y ~ ar(1)")
    asked, mean = predicted(built, draws_at(built, CARRIED, 1000), days=days)
    answers, expected = built.data.frame, []
    for i, row in enumerate(asked.itertuples()):
        past = answers[(answers["dyad"].astype(str) == str(row.dyad)) & (answers["day"] < row.day)]
        chances = [normal_box(pd.concat([past, asked.iloc[[i]].assign(y=y)])) for y in ANSWERS]
        expected.append(np.average(ANSWERS, weights=chances))
    # A few particles leave a small bias.
    np.testing.assert_allclose(mean.mean(axis=0), expected, atol=0.04)


@pytest.mark.parametrize("kind", ["t", "ar"])
def test_simulated_ratings_come_at_their_probabilities(kind):
    frame = diary(1, couples=3000, days=4, level_sd=0).query("day != 3")
    if kind == "t":
        new = rated(frame, "y ~ 1", family="t").simulate(VALUES | {"nu": 2}, random_seed=1)
        cells = pd.DataFrame({"day": [1, 1], "role": ["F", "M"]})
    else:
        new = rated(frame, "y ~ ar(1)").simulate(CARRIED, random_seed=1)
        cells = pd.DataFrame({"day": [2, 2, 4], "role": ["F", "M", "F"]})
    wide = new.frame.pivot(index="dyad", columns=["day", "role"], values="y")
    for answers, share in (
        wide[list(cells.itertuples(index=False, name=None))].value_counts(normalize=True).items()
    ):
        p = t_box(answers, 2) if kind == "t" else normal_box(cells.assign(y=answers))
        assert abs(share - p) < 4.5 * np.sqrt(p * (1 - p) / 3000) + 1 / 3000


@pytest.mark.parametrize(
    ("term", "family", "world", "name", "truth"),
    [("ar(1)", "gaussian", {"ar": 0.6}, "ar(1)", 0.6), ("1", "t", {"nu": 3}, "nu", 3)],
)
def test_a_world_is_recovered_from_its_ratings(term, family, world, name, truth, tmp_path):
    frame = diary(2, couples=40, days=15, rho=0.4, missing=0.15, **world)
    data = couples(frame.assign(y=(2 * frame["y"]).round().clip(2, 10) / 2))
    formula, options = f"y ~ {term} + (1 | person)", {"bounds": (1, 5), "step": 0.5}
    fit = short_fit(model(data, formula, family=family, distinguishable=False, **options))
    for key, value in {name: truth, "sigma": np.exp(-0.5), "rho": 0.4}.items():
        estimate, sd = fit.summary().loc[key, ["estimate", "std_error"]]
        assert abs(estimate - value) < 3.5 * sd < value
    assert fit.ppc(100).table.loc[LOO_PIT, "p_value"] > 1e-4
    fit.save(tmp_path / "fit.nc")
    loaded = dm.load(tmp_path / "fit.nc")
    assert len(loaded.loo().high_k) < 30
    pd.testing.assert_frame_equal(*(x.predict(days=1, random_seed=1) for x in (loaded, fit)))
