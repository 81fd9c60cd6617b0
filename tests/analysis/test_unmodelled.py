"""Variation that a model lacks is found, and following each remedy mends the result."""

import re
import warnings

import numpy as np
import pytest
from prompts import diary, process, two
from support import assert_recovers, couples, model, short_fit

import dyadmelsm as dm


def prompts(seed, day_sd, n=40, inertia=0.0, cross=0.0, beeps=5):
    rng = np.random.default_rng(seed)
    y = process(rng, (n, 6, beeps), inertia, cross) + day_sd * two(rng, (n, 6, 1), 0.5)
    return couples(diary(rng, 0.15, y=y + two(rng, (n, 1, 1), 0.3)), beep="beep")


def daily(seed, person_sd, inertia=0.0, couple_sd=0.0):
    """z never changes, and has no effect."""
    rng = np.random.default_rng(seed)
    y = process(rng, (30, 1, 14), inertia) + person_sd * two(rng, (30, 1, 1), 0)
    y += couple_sd * rng.standard_normal((30, 1, 1, 1))
    frame = diary(rng, 0.15, y=y, z=two(rng, (30, 1, 1), 0))
    return couples(frame.assign(day=frame.beep).drop(columns="beep"))


def counts(seed, extra_sd, level=1.0, person_sd=0.6):
    """x has an effect that differs by person, and z has none."""
    rng = np.random.default_rng(seed)
    x, z, extra = two(rng, (3, 30, 14, 1), 0)
    eta = level + person_sd * two(rng, (30, 1, 1), 0.3) + 0.3 * two(rng, (30, 1, 1), 0) * x
    eta += extra_sd * extra
    k = rng.binomial(12, 1 / (1 + np.exp(level - eta)))
    frame = diary(rng, 0.15, y=rng.poisson(np.exp(eta)), k=k, x=x, z=z)
    return couples(frame.drop(columns="beep"), missing={"y": []})


def said(data, formula, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model(data, formula, distinguishable=False, **options)
    return " ".join(str(warning.message) for warning in caught)


def mended(data, formula, **options):
    """The model that the warning asks for, which has none."""
    bracket = re.search(r"Add (\(.*?\))", said(data, formula, **options))[1]
    assert not said(data, f"{formula} + {bracket}", **options)
    return model(data, f"{formula} + {bracket}", distinguishable=False, **options)


def test_days_that_differ_are_not_carry_over():
    fit = short_fit(mended(prompts(0, 0.7), "y ~ lag(y) + (1 | person)"))
    assert_recovers(fit, {"lag(y)": 0, "sd(Intercept | person:day)": 0.7})
    fit = mended(prompts(0, 0.7), "y ~ ar(1) + (1 | person)").fit_reml()
    assert_recovers(fit, {"ar(1)": 0})


@pytest.mark.parametrize(
    ("formula", "beeps", "added"),
    [
        ("y ~ lag(y)", 5, True),
        ("y ~ lag(y) + (1 + lag(y) | person)", 3, True),
        ("y ~ lag(y) + (1 | person) + (1 | dyad:day)", 5, False),
        ("y ~ lag(y)", 2, False),
        ("y ~ beep", 5, False),
    ],
)
@pytest.mark.filterwarnings("ignore:Days differ", "ignore:With 2 prompts")
def test_the_apim_writes_the_days_bracket(formula, beeps, added):
    written = dm.APIM(formula, prompts(1, 0.5, 8, beeps=beeps)).formula.texts[0]
    assert ("(1 | person:day)" in written) == added


def test_the_apim_refuses_several_outcomes():
    with pytest.raises(dm.FormulaError, match="one outcome"):
        dm.APIM(dm.Formula("y ~ x", "x ~ z"), counts(1, 0))


def test_two_prompts_a_day_cannot_tell():
    assert "cannot be told" in said(prompts(2, 0.5, beeps=2), "y ~ lag(y) + (1 | person)")


def test_persons_who_differ_are_in_every_table():
    data = daily(3, 1.0)
    with pytest.warns(UserWarning, match="Persons differ"):
        plain = model(data, "y ~ z", distinguishable=False)
    fit, right = plain.fit_reml(), mended(data, "y ~ z").fit_reml()
    sampled = short_fit(plain)
    for text in (plain, fit, fit.summary(), fit.anova(), fit.table(), sampled, sampled.summary()):
        assert "Add (1 | person)" in " ".join(str(text).split())
    assert "Persons differ" not in str(right.summary())
    assert right.summary().loc["z", "std_error"] > 2 * fit.summary().loc["z", "std_error"]


def test_a_couples_intercept_does_not_hold_its_members_differences():
    assert mended(daily(4, 0.7, couple_sd=1), "y ~ z + (1 | dyad)").fit_reml().diagnostics.ok


def test_overdispersed_counts_get_their_family():
    data, formula = counts(5, 0.6), "y ~ z + x + (1 + x | person)"
    family = re.search(r'Pass family="(\w+)"', said(data, formula, family="poisson"))[1]
    assert not said(data, formula, family=family)
    fit = short_fit(model(data, formula, family=family, distinguishable=False))
    assert_recovers(fit, {"z": 0, "alpha": 1 / np.expm1(0.6**2)})


def test_overdispersed_successes_get_an_effect_for_each_row():
    fit = short_fit(mended(counts(6, 0.8), "p(k, 12) ~ z + (1 | person)", family="binomial"))
    assert_recovers(fit, {"z": 0, "sd(Intercept | person:day)": np.hypot(0.8, 0.3)})


NULLS = {
    "carry-over": (
        lambda seed: prompts(seed, 0, inertia=0.4, cross=0.3),
        "y ~ lag(y) + lag(partner(y)) + (1 | person)",
        {},
    ),
    "alike persons": (lambda seed: daily(seed, 0), "y ~ z", {}),
    "alike but for carry-over": (lambda seed: daily(seed, 0, 0.5), "y ~ ar(1)", {}),
    "alike within couples": (lambda seed: daily(seed, 0, couple_sd=1), "y ~ (1 | dyad)", {}),
    "poisson": (lambda seed: counts(seed, 0), "y ~ x + (1 + x | person)", {"family": "poisson"}),
    "far apart": (
        lambda seed: counts(seed, 0, 0, 2.5),
        "y ~ x + (1 + x | person)",
        {"family": "poisson"},
    ),
    "successes": (
        lambda seed: counts(seed, 0, 0, 2.5),
        "p(k, 12) ~ x + (1 + x | person)",
        {"family": "binomial"},
    ),
    "rare": (lambda seed: counts(seed, 0, -2), "y ~ x + (1 + x | person)", {"family": "poisson"}),
}


@pytest.mark.parametrize("world", NULLS)
def test_a_model_that_lacks_nothing_is_seldom_warned_of(world):
    """More than 3 of 12 has a chance of 1 in 6,000."""
    simulate, formula, options = NULLS[world]
    assert sum(bool(said(simulate(seed), formula, **options)) for seed in range(12)) <= 3


@pytest.mark.parametrize(("day_sd", "least", "most"), [(0, 0, 3), (1.0, 10, 20)])
def test_measurement_error_does_not_pass_for_days_that_differ(day_sd, least, most):
    found = 0
    for seed in range(20):
        data = prompts(seed, day_sd, n=100, inertia=0.6, beeps=8)
        error = np.random.default_rng(100 + seed).standard_normal(len(data.frame))
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            model(data.assign(y=data.frame["y"] + error), "y ~ lag(y) + (1 | person)", "error ~ 1")
        found += any("Days differ" in str(warning.message) for warning in caught)
    assert least <= found <= most


def feedback(seed, day_sd, at_once, lagged):
    """z follows y's lag, and y follows z. Both rise through the day and through the study."""
    rng = np.random.default_rng(seed)
    y, z = rng.standard_normal((2, 100, 7, 38, 2))
    for t in range(1, 38):
        z[:, :, t] += 0.4 * z[:, :, t - 1] + 0.3 * y[:, :, t - 1]
        y[:, :, t] += 0.3 * y[:, :, t - 1] + at_once * z[:, :, t] + lagged * z[:, :, t - 1]
    trend = 0.3 * (np.arange(7)[:, None, None] + np.arange(8)[:, None])
    y, z = (x[:, :, 30:] + trend + two(rng, (100, 1, 1), 0.3) for x in (y, z))
    y = y + day_sd * two(rng, (100, 7, 1), 0.5)
    return couples(diary(rng, 0.15, y=y, z=z), beep="beep")


@pytest.mark.parametrize(("day_sd", "least", "most"), [(0, 0, 3), (0.5, 9, 12)])
@pytest.mark.parametrize(
    ("term", "at_once", "lagged", "outcomes"),
    [("lag(z)", 0, 0.35, 2), ("lag(z)", 0, 0.35, 1), ("within(z)", 0.4, 0, 2)],
)
def test_feedback_does_not_pass_for_days_that_differ(
    term, at_once, lagged, outcomes, day_sd, least, most
):
    rest = "lag(y) + day + beep + (1 | person)"
    formulas, found = [f"y ~ {term} + {rest}", f"z ~ lag(z) + {rest}"][:outcomes], 0
    for seed in range(12):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            model(feedback(seed, day_sd, at_once, lagged), *formulas)
        found += any("Days differ in their level of y" in str(each.message) for each in caught)
    assert least <= found <= most


def test_with_days_a_comparison_says_what_its_unit_cannot_see():
    data = prompts(0, 0.7, n=10, beeps=3)
    data = data.assign(z=data.frame["dyad"] % 3)
    fits = {
        x: short_fit(model(data, f"y ~ {x} + (1 | person) + (1 | person:day)"))
        for x in ("1", "z", "beep")
    }
    for other, is_blind in (("z", True), ("beep", False)):
        notes = " ".join(dm.compare({x: fits[x] for x in ("1", other)}).attrs["notes"])
        assert "PSIS-LOO by occasion" in notes
        assert ("hardly sees how the models differ between persons" in notes) == is_blind
