"""Rating scales, categories and counts: against brms, SciPy and known truth."""

import numpy as np
import pandas as pd
import pytest
from generators import diary
from scipy import integrate, stats
from support import (
    REFERENCE,
    assert_recovers,
    assert_same_posterior,
    couples,
    fit,
    model,
    public_data,
    short_fit,
)

import dyadmelsm as dm
from dyadmelsm.analysis.loo.pointwise import log_likelihood
from dyadmelsm.density.predictors import log_density, predicted
from dyadmelsm.design.other_rows import subset
from dyadmelsm.engines.nuts.couple_likelihood import CoupleLikelihood
from dyadmelsm.families.scale_reading import usual_step

SCALE = "sigma ~ x + (1 | id)"
BRMS = {
    "censored": (["clipped ~ x + (1 | id)", SCALE], {"bounds": (2, 3.5), "step": 0}),
    "rounded": (["rating ~ x + (1 | id)", SCALE], {"bounds": (1, 4)}),
    "cumulative": (["rating ~ x + (1 | id)", SCALE], {"family": "cumulative"}),
    "bernoulli": (["high ~ x + (1 | id)"], {"family": "bernoulli", "link": "probit"}),
    "poisson": (["count ~ x + (1 | id)"], {"family": "poisson"}),
    "negativebinomial": (["count ~ x + (1 | id)"], {"family": "negativebinomial"}),
}


@pytest.mark.parametrize("name", BRMS)
def test_each_family_agrees_with_brms_and_has_the_whole_workflow(name, tmp_path):
    theirs = pd.read_csv(REFERENCE / "brms_families.csv", index_col="name").query("model == @name")
    wide, half = dm.Prior("Normal", mu=0, sigma=3), dm.Prior("HalfNormal", sigma=1)
    priors = {
        key: half if key.startswith("sd") else wide
        for key in theirs.index
        if not key.startswith(("cor", "thr", "alpha"))
    }
    formulas, options = BRMS[name]
    fit(pd.read_csv(REFERENCE / "brms_data.csv"), *formulas, priors=priors, **options).save(
        tmp_path / "fit.nc"
    )
    fitted = dm.load(tmp_path / "fit.nc")
    assert_same_posterior(fitted.summary(), theirs)

    design = fitted._design
    mean, drawn = (fitted.predict(kind=kind, random_seed=1) for kind in ("mean", "response"))
    assert (
        (mean["estimate"] - drawn["estimate"]).abs()
        < 5 * drawn["std_error"] / np.sqrt(4000) + 0.002
    ).all()
    assert mean["estimate"].mean() == pytest.approx(
        design.outcome.values.mean(), abs=0.03 * design.outcome.values.std()
    )
    assert 20 < fitted.loo().p < 170
    # These counts are overdispersed.
    assert fitted.ppc().table.loc["LOO-PIT distance", "flagged"] == (name == "poisson")


@pytest.mark.parametrize(
    "options",
    [
        {"family": "negativebinomial"},
        {"family": "poisson"},
        {"family": "cumulative"},
        {"bounds": (1, 4)},
    ],
)
def test_without_effects_a_couples_likelihood_is_the_sum_of_its_rows(options):
    frame = diary(0, couples=20, days=5, missing=0.2).assign(y=lambda d: d["y"].round().clip(1, 4))
    fitted = fit(couples(frame), "y ~ x", **options)
    # These answers have no overdispersion, so the negative binomial's alpha runs far out.
    assert fitted.diagnostics.ok
    assert "An earlier run" not in repr(fitted.diagnostics)
    design = fitted._design
    found = CoupleLikelihood(design, fitted.model._priors).estimate(
        fitted._draws, 1, np.random.SeedSequence(0)
    )
    expected = log_likelihood(
        subset(design, np.arange(design.n_rows)), fitted._results.draws, "dyad"
    )
    assert np.abs(found.T - expected).max() < 1e-8


@pytest.mark.parametrize("rho", [-0.85, 0.3, 0.9])
@pytest.mark.parametrize("step", [0, 1])
def test_a_censored_pair_has_the_bivariate_normals_probability(rho, step):
    frame = diary(1, couples=6, days=4, rho=rho, level_sd=0, missing=0.1)
    frame["y"] = (frame["y"].round() if step else frame["y"]).clip(
        3 - 0.4 - 0.6 * step, 3 + 0.3 + 0.7 * step
    )
    low, high = frame["y"].min(), frame["y"].max()
    design = model(
        couples(frame), "y ~ 1", bounds=(low, high), step=step, distinguishable=False
    )._design
    ours = log_density(design, predicted(design, np.array([3.1, 0.7, rho]), [np.empty((6, 0))]))

    def mass(y, distribution):
        a, b = -np.inf if y == low else y - step / 2, np.inf if y == high else y + step / 2
        return distribution.pdf(y) if a == b else distribution.cdf(b) - distribution.cdf(a), a, b

    def given(x, y):
        return (
            stats.norm.pdf(x, 3.1, 0.7)
            * mass(y, stats.norm(3.1 + rho * (x - 3.1), 0.7 * np.sqrt(1 - rho**2)))[0]
        )

    expected = []
    for _, (first, *second) in frame.groupby(["dyad", "day"])["y"]:
        alone, a, b = mass(first, stats.norm(3.1, 0.7))
        expected.append(
            alone
            if not second
            else given(a, *second)
            if a == b
            else integrate.quad(given, a, b, tuple(second))[0]
        )
    assert np.bincount(design.index.occasion, ours) == pytest.approx(np.log(expected), abs=1e-6)


@pytest.fixture(scope="module")
def ratings():
    """A 1–7 scale with 40% at the ceiling; level and SD are unrelated."""
    frame = diary(2, couples=100, days=14, slope=0.2, rho=0.3, scale_sd=0.3)
    latent = 6.5 + 1.5 * (frame["y"] - frame["y"].quantile(0.6))
    return couples(frame.assign(y=latent.round().clip(1, 7)))


@pytest.mark.parametrize("options", [{}, {"family": "cumulative"}])
def test_a_ceiling_makes_no_location_scale_correlation(ratings, options):
    formulas = ("y ~ x + (1 | person)", "sigma ~ (1 | person)", "rho ~ 1")
    fitted = short_fit(model(ratings, *formulas, distinguishable=False, **options))
    assert_recovers(fitted, {"rho": 0.3, "sd(sigma~Intercept | person)": 0.3})
    row = fitted.summary().loc["cor(Intercept, sigma~Intercept | person)"]
    assert abs(row["estimate"]) < 3 * row["std_error"] < 0.45


def test_taken_as_exact_the_same_ratings_do_show_one(ratings):
    varying = ratings.frame.groupby(["dyad", "role"])["y"].transform("std") > 0
    fitted = fit(
        couples(ratings.frame[varying]),
        "y ~ x + (1 | person)",
        "sigma ~ (1 | person)",
        distinguishable=False,
        bounds=False,
    )
    assert fitted.summary().loc["cor(Intercept, sigma~Intercept | person)", "upper"] < -0.45
    for shown in (fitted.model, fitted.summary(), fitted.icc()):
        assert "taken as exact, not censored" in " ".join(repr(shown).split())


@pytest.mark.parametrize(
    ("name", "dyad", "y", "x", "step"),
    [
        ("kashy", "dyad", "satisfaction", "conflict", "0.25"),
        ("barkalifa", "couple", "sadness", "anxiety", "0.333"),
    ],
)
def test_real_ratings_with_constant_persons_are_steps_by_default(name, dyad, y, x, step):
    """A short fit of some couples. `benchmarks/recovery.py real-diaries` fits all to convergence."""
    frame = public_data(name).dropna(subset=y)
    built = model(
        couples(frame, dyad=dyad), f"{y} ~ {x} + (1 | person)", f"sigma ~ {x} + (1 | person)"
    )
    printed = " ".join(repr(built).split())
    assert all(phrase in printed for phrase in (f"steps of {step}", "are censored"))
    assert built._design.n_rows == len(frame)

    least_sd = frame.groupby([dyad, "role"])[y].std().groupby(dyad).min()
    some = couples(frame[frame[dyad].isin(least_sd.nsmallest(32).index)], dyad=dyad)
    fitted = short_fit(built.update(data=some))
    assert not fitted.ppc().table.loc[["share at floor", "share at ceiling"], "flagged"].any()


def test_the_step_is_that_of_most_answers():
    thirds = np.random.default_rng(0).integers(0, 13, 500) / 3
    assert usual_step(np.r_[thirds.round(9), 0.5, 1.5]) == pytest.approx(1 / 3)


def test_ordered_text_and_yes_or_no():
    frame = diary(3).assign(
        word=lambda d: pd.cut(d["y"], [-9, 2.5, 3.5, 9], labels=["low", "mid", "high"])
    )
    assert "low < mid < high" in repr(model(couples(frame), "word ~ x", family="cumulative"))
    with pytest.raises(dm.DataError, match="has no order"):
        model(couples(frame.astype({"word": str})), "word ~ x", family="cumulative")
    frame["word"] = np.where(frame["y"] > 3, "yes", "no")
    assert "The event is word = yes" in repr(model(couples(frame), "word ~ x", family="bernoulli"))


@pytest.mark.parametrize(
    ("formulas", "options", "message"),
    [
        (["y ~ x"], {"bounds": (1, 3)}, "outside the bounds"),
        (["y ~ x"], {"bounds": (7, 1)}, "lowest, highest"),
        (["y ~ x"], {"bounds": (0, 9), "family": "poisson"}, "go with"),
        (["y ~ ar(1)"], {"family": "cumulative"}, "Use lag\\(y\\)"),
        (["x ~ y"], {"family": "poisson"}, "no count"),
        (["x ~ y"], {"family": "cumulative"}, "takes up to 30"),
        (["y ~ x", "sigma ~ x"], {"family": "poisson"}, "no residual SD"),
        (["y ~ x", "rho ~ 1"], {"family": "cumulative", "link": "logit"}, "probit"),
        (["p(y, 5) ~ lag(y)"], {"family": "binomial"}, "I\\(lag\\(y\\)\\)"),
        (["y ~ 0 + x"], {"family": "cumulative"}, "thresholds"),
    ],
)
def test_what_a_family_cannot_have(formulas, options, message):
    with pytest.raises((dm.DataError, dm.FormulaError), match=message):
        model(couples(diary(4).assign(y=lambda d: d["y"].round().clip(1, 5))), *formulas, **options)


def test_a_density_is_not_compared_with_a_probability():
    data = couples(diary(5, couples=20, days=5).assign(y=lambda d: d["y"].round().clip(1, 4)))
    exact, rounded, ordinal = (
        fit(data, "y ~ x", **o) for o in ({}, {"bounds": (1, 4)}, {"family": "cumulative"})
    )
    assert len(dm.compare({"rounded": rounded, "ordinal": ordinal})) == 2
    with pytest.raises(dm.FormulaError, match=r"update\(bounds=\(1.0, 4.0\), step=1.0\)"):
        dm.compare({"exact": exact, "rounded": rounded})
