"""LOO against PyMC's densities, ArviZ's smoothing and exact refits."""

import numpy as np
import pytest
from generators import diary
from scipy import stats
from support import couples, fit, model

import dyadmelsm as dm
from dyadmelsm.analysis.loo import cross_validation
from dyadmelsm.analysis.loo.cross_validation import comparison_unit
from dyadmelsm.analysis.loo.pointwise import log_likelihood
from dyadmelsm.analysis.loo.psis import smoothed_weights
from dyadmelsm.analysis.pooled_draws import PooledDraws
from dyadmelsm.density.simulation import draw_effects
from dyadmelsm.design.other_rows import in_chunks, subset
from dyadmelsm.engines.nuts.couple_likelihood import CoupleLikelihood
from dyadmelsm.engines.nuts.retries import refitter

FRAME = diary(0, couples=30, days=10, slope=0.3, inertia=0.2, rho=0.4, scale_sd=0.3, missing=0.1)
MELSM = ("y ~ x + (1 | person)", "sigma ~ (1 | person)")


@pytest.fixture(scope="module")
def melsm():
    return fit(couples(FRAME), *MELSM)


def pointwise(fitted, unit):
    parts = in_chunks(fitted._design, len(fitted._results.draws.values))
    return np.vstack([log_likelihood(p, fitted._results.draws, unit) for p in parts])


@pytest.mark.parametrize("draws", [200, 4000])
def test_smoothing_equals_arviz(draws):
    from arviz_stats.base import array_stats

    logs = np.random.default_rng(0).standard_t(5, (50, draws)) * np.linspace(0.01, 2, 50)[:, None]
    expected, k = array_stats.psislw(-logs)
    ours, our_k = smoothed_weights(logs)
    assert ours == pytest.approx(np.exp(expected), rel=1e-7)
    assert our_k == pytest.approx(k, abs=1e-7)


def test_loo_equals_arviz_on_the_same_densities(melsm):
    import arviz as az

    logs = pointwise(melsm, "occasion").T.reshape(4, 1000, -1)
    theirs = az.loo(
        az.from_dict({"posterior": {"x": logs[..., 0]}, "log_likelihood": {"y": logs}}),
        reff=1,
        pointwise=True,
    )
    ours = melsm.loo()
    assert ours.unit == "occasion"
    assert [ours.elpd, ours.se, ours.p] == pytest.approx([theirs.elpd, theirs.se, theirs.p])
    assert ours.pareto_k.to_numpy() == pytest.approx(theirs.pareto_k.to_numpy(), abs=1e-6)
    assert ours.pointwise.index.names == ["dyad", "day"]


@pytest.mark.parametrize("rho", ["rho ~ 0", "rho ~ c"])
def test_pointwise_densities_equal_pymcs(rho):
    import pymc as pm

    built = model(couples(FRAME), "y ~ x + I(lag(y)) + (1 | person)", "sigma ~ (1 | person)", rho)
    design, plain = built._design, built.pymc_model
    mode = {"mode": "FAST_COMPILE"}
    drawn = pm.sample_prior_predictive(3, plain, random_seed=1, compile_kwargs=mode)
    drawn["posterior"] = drawn["prior"]
    theirs = pm.compute_log_likelihood(drawn, model=plain, progressbar=False, compile_kwargs=mode)
    theirs = theirs["log_likelihood"]["y"].to_numpy()[0]

    from dyadmelsm.design.variables import variables

    values, effects = np.zeros((3, len(design.names))), np.zeros((3, 30 * 4))
    for variable in variables(design).each:
        (values if variable.grouping is None else effects)[:, variable.take] = drawn["prior"][
            variable.name
        ][0]
    whole = subset(design, np.arange(design.n_rows))
    ours = log_likelihood(whole, PooledDraws(values, [effects.reshape(3, 30, 4)]), "occasion")
    assert ours == pytest.approx(
        np.array([np.bincount(design.index.occasion, row) for row in theirs]).T
    )


def test_a_couples_marginal_likelihood_is_the_multivariate_normal():
    fitted = fit(couples(FRAME), "y ~ (1 | person)")
    found = CoupleLikelihood(fitted._design, fitted.model._priors).estimate(
        fitted._draws, 1, np.random.SeedSequence(0)
    )
    at = dict(zip(fitted._design.names, fitted._results.draws.values[7], strict=True))
    couple = FRAME.query("dyad == 3")
    same, together = (np.equal.outer(*[couple[name].to_numpy()] * 2) for name in ("role", "day"))
    mean, sd, sigma = (
        np.array([at[f.format(r)] for r in couple["role"]])
        for f in ("Intercept[{}]", "sd(Intercept[{}] | person)", "sigma[{}]")
    )
    cov = np.outer(sd, sd) * np.where(same, 1, at["cor(Intercept[F], Intercept[M] | person)"])
    cov += np.outer(sigma, sigma) * together * np.where(same, 1, at["rho"])
    assert found[7, 2] == pytest.approx(stats.multivariate_normal.logpdf(couple["y"], mean, cov))


def test_with_a_random_scale_it_equals_brute_force():
    fitted = fit(
        couples(FRAME.query("day <= 4")), "y ~ (1 | person) + (1 | day)", MELSM[1], family="t"
    )
    design, values = fitted._design, fitted._results.draws.values[:1].repeat(400_000, axis=0)
    part = subset(design, np.flatnonzero(design.index.dyad == 0), keep_levels=False)
    own = draw_effects(part.design, part.design.groupings[0], values, np.random.default_rng(0))
    by_day = np.broadcast_to(fitted._results.draws.effects[1][:1], (len(values), 4, 1))
    densities = np.exp(log_likelihood(part, PooledDraws(values, [own, by_day]), "dyad"))
    draws = fitted._draws
    first = type(draws)(
        draws.values[:1, :1], draws.theta[:1, :1], tuple(x[:1, :1] for x in draws.effects), {}, {}
    )
    ours = CoupleLikelihood(design, fitted.model._priors).estimate(
        first, 20_000, np.random.SeedSequence(0)
    )[0, 0]
    assert abs(np.exp(ours) - densities.mean()) < 5 * densities.std() / np.sqrt(len(values))


@pytest.mark.parametrize(
    ("unit", "ar"), [("observation", ""), ("occasion", ""), ("dyad", ""), ("occasion", "+ ar(1)")]
)
def test_each_unit_agrees_with_exact_refitting(melsm, unit, ar):
    fitted = fit(couples(FRAME), MELSM[0] + ar, MELSM[1]) if ar else melsm
    found, priors = fitted.loo(unit), fitted.model._priors
    # Units that matter more than most. The very top have a high k, which a low estimate may hide.
    points = np.argsort(found.pointwise["p"].to_numpy())[int(0.75 * len(found.pointwise)) :][:4]
    exact = cross_validation.with_refits(
        found, fitted._design, priors, fitted._draws, points, refitter(priors, fitted._draws, False)
    )
    p = found.pointwise["p"].to_numpy()[points]
    # The log density varies by about p over the draws; each estimate has some 1,000 effective ones.
    error = np.sqrt(2 * np.expm1(p + 0.2 * (unit == "dyad")) / 1000)
    assert (np.abs(exact.elpd_i - found.elpd_i).to_numpy()[points] < 4 * error).all()
    assert p.sum() > 8 * np.linalg.norm(error)


def test_high_k_is_named_and_can_be_refitted():
    frame = FRAME.assign(y=FRAME["y"].mask((FRAME["dyad"] == 5) & (FRAME["day"] == 3), 14))
    fitted = fit(couples(frame), "y ~ (1 | person)")
    assert "dyad 5 day 3" in " ".join(repr(fitted.loo()).split())
    exact = fitted.loo(refit=True, progressbar=False)
    assert not exact.warning
    assert exact.elpd_i[5, 3] < fitted.loo().elpd_i[5, 3]


def test_grouped_k_fold_agrees_with_leaving_out_couples():
    fitted = fit(couples(diary(1, couples=90, days=5, rho=0.3)), "y ~ (1 | person)")
    folded, left_out = fitted.kfold(5, progressbar=False), fitted.loo("dyad")
    assert folded.elpd_i.corr(left_out.elpd_i) > 0.99
    assert abs(folded.elpd - left_out.elpd) < left_out.p


@pytest.mark.parametrize(
    ("larger", "options", "unit"),
    [
        (["y ~ x + (1 | person)"], {}, "occasion"),
        (["y ~ (1 | person)", "rho ~ v"], {}, "occasion"),
        (["y ~ w + (1 | person)"], {}, "dyad"),
        (["y ~ (1 | person)", "sigma ~ (1 | person)"], {}, "dyad"),
        (["y ~ (1 | person)"], {"distinguishable": True}, "dyad"),
    ],
)
def test_the_unit_can_see_what_the_models_differ_in(larger, options, unit):
    data, alike = couples(FRAME), {"distinguishable": False}
    models = model(data, "y ~ (1 | person)", **alike), model(data, *larger, **alike | options)
    assert comparison_unit([each._design for each in models]) == unit


def test_compare_prefers_the_true_model_and_refuses_what_differs(melsm):
    data = couples(FRAME)
    table = dm.compare({"constant": fit(data, MELSM[0], "rho ~ 0"), "true": melsm})
    assert list(table.index) == ["true", "constant"]
    assert table.loc["constant", "elpd_diff"] < -2 * table.loc["constant", "dse"]
    assert "by dyad" in repr(table)

    lagged = model(data, "y ~ lag(x) + (1 | person)", predictors="observed")
    larger = lagged.fit(random_seed=1, progressbar=False)
    with pytest.raises(dm.DataError, match="on_rows_of"):
        dm.compare({"a": melsm, "b": larger})
    aligned = melsm.model.update(predictors="observed").on_rows_of(lagged)
    aligned = aligned.fit(random_seed=1, progressbar=False)
    assert len(dm.compare({"a": aligned, "b": larger})) == 2
    conditional = fit(data, "y ~ between(partner(y)) + (1 | person)")
    with pytest.raises(dm.FormulaError, match="joint"):
        dm.compare({"a": melsm, "b": conditional})
    with pytest.raises(dm.FormulaError, match="no joint density"):
        conditional.loo("dyad")


def test_one_occasion_leaves_out_couples():
    assert fit(couples(FRAME.query("day == 1"), day=None), "y ~ x").loo().unit == "dyad"
