"""Prompts within days within persons."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from prompts import diary, process, two
from scipy.stats import multivariate_normal
from support import assert_recovers, couples, model, short_fit

import dyadmelsm as dm

DAYS = "(1 | person) + (1 | person:day)"
PARTS = "within(x, day) + between(x, day) + between(x)"


def three_levels(seed, n, days=6, prompts=5, inertia=0.4, missed=0.0):
    """Days have an SD of .8, which partners share at .7."""
    rng = np.random.default_rng(seed)
    y = process(rng, (n, days, prompts), inertia) + 0.8 * two(rng, (n, days, 1), 0.7)
    return diary(rng, missed, y=y + 0.7 * two(rng, (n, 1, 1), 0.3))


def with_predictor(seed, n, inertia=0.0, missed=0.2):
    """x has the effects .5 within days, -.5 between days and 0 between persons."""
    rng = np.random.default_rng(seed)
    prompt, day = process(rng, (n, 8, 5 + 30), 0.3), 0.7 * two(rng, (n, 8, 1), 0.5)
    y = process(rng, (n, 8, 5), inertia, push=0.5 * prompt) - 0.5 * day
    y += 0.3 * two(rng, (n, 8, 1), 0.5) + 0.5 * two(rng, (n, 1, 1), 0.3)
    return diary(rng, missed, y=y, x=prompt[:, :, -5:] + day + two(rng, (n, 1, 1), 0.3))


def prompted(frame):
    return couples(frame, beep="beep")


@pytest.mark.parametrize("roles", [True, False])
@pytest.mark.parametrize("period", ["day", "burst"])
def test_the_likelihood_is_that_of_dense_algebra(roles, period):
    frame = three_levels(0, 12, prompts=3, missed=0.2).assign(burst=lambda x: x.day // 2)
    formula = f"y ~ (1 | person) + (1 | person:{period})"
    fit = model(prompted(frame), formula, distinguishable=roles).fit_ml()
    value = fit.summary()["estimate"]

    def by_row(name):
        each = {role: value[name.format(f"[{role}]" if roles else "")] for role in "ab"}
        return frame.role.map(each).to_numpy()

    def same(*columns):
        return np.all([np.equal.outer(*[frame[c].to_numpy()] * 2) for c in columns], axis=0)

    def level(sd, cor, *columns):
        return np.outer(sd, sd) * same("dyad", *columns) * np.where(same("role"), 1, cor)

    pair = "Intercept[a], Intercept[b]" if roles else "Intercept, Intercept[partner]"
    covariance = level(by_row("sigma{}"), value["rho"], "day", "beep")
    for group, columns in (("person", []), (f"person:{period}", [period])):
        sd = by_row(f"sd(Intercept{{}} | {group})")
        covariance += level(sd, value[f"cor({pair} | {group})"], *columns)
    dense = multivariate_normal(by_row("Intercept{}"), covariance).logpdf(frame.y)
    assert fit.deviance == pytest.approx(-2 * dense)


def test_a_persons_day_can_be_written_in_several_ways():
    frame = three_levels(1, 10, missed=0.2)
    data = prompted(frame.assign(id=frame.groupby(["dyad", "role", "day"]).ngroup()))
    ways = DAYS, "(1 | person/day)", "(1 | person) + (1 | dyad:role:day)", "(1 | person) + (1 | id)"
    deviances = [model(data, f"y ~ {way}").fit_reml().deviance for way in ways]
    assert deviances == pytest.approx([deviances[0]] * len(ways))


def test_the_couples_day_takes_the_place_of_the_correlation():
    data = prompted(three_levels(2, 30))
    own, shared = (
        model(data, f"y ~ {DAYS}{more}", distinguishable=False).fit_reml()
        for more in ("", " + (1 | dyad:day)")
    )
    assert shared.diagnostics.ok
    assert shared.deviance == pytest.approx(own.deviance)


def test_individuals_are_as_in_a_plain_table():
    frame = three_levels(3, 20).query("role == 'a'").rename(columns={"dyad": "id"})
    data = dm.DyadData(frame, person="id", day="day", beep="beep")
    plain = dm.Model("y ~ (1 | id/day)", frame).fit_reml()
    assert model(data, f"y ~ {DAYS}").fit_reml().deviance == pytest.approx(plain.deviance)


def test_format_1_keeps_partners_days_independent():
    spec = model(prompted(three_levels(4, 5)), f"y ~ {DAYS}")._spec
    name = "cor(Intercept[a], Intercept[b] | person:day)"
    assert name in spec.design().names
    assert name not in replace(spec, rules=1).design().names


def test_a_missed_prompt_has_its_days_level():
    formulas = f"y ~ lag(y) + {DAYS}", "sigma ~ (1 | person:day)"
    joint = model(prompted(three_levels(5, 5, missed=0.4)), *formulas)._design.joint
    days, rows = joint.groupings[1], ~joint.steps.is_start
    labels = [f"{a}:{b}" for a, b in zip(joint.index.dyad, joint.index.day, strict=True)]
    assert not joint.steps.is_row[rows].all()
    assert (days.levels[days.level] == labels)[rows].all()
    assert all((effect.column.values[rows] == 1).all() for effect in days.effects)


def test_lags_are_centred_on_the_days_level():
    data = prompted(three_levels(6, 50, missed=0.15))
    fit = short_fit(model(data, f"y ~ lag(y) + {DAYS}", distinguishable=False))
    truth = {"lag(y)": 0.4, "sigma": 1, "sd(Intercept | person:day)": 0.8}
    assert_recovers(fit, truth | {"cor(Intercept, Intercept[partner] | person:day)": 0.7})
    shares = np.array([0.7**2, 0.8**2]) / (0.7**2 + 0.8**2 + 1 / (1 - 0.4**2))
    icc = fit.icc().loc[["icc(person)", "icc(person:day)"]]
    assert (abs(icc["estimate"] - shares) < 3.5 * icc["std_error"]).all()
    # All persons have one variance within here.
    assert fit.icc(by="person")["estimate"].mean() == pytest.approx(
        icc["estimate"].iloc[0], abs=0.02
    )
    assert not fit.effects().duplicated(["group", "level", "person"]).any()


def test_new_rows_get_their_fitted_days():
    frame = with_predictor(7, 10)
    fit = model(prompted(frame), f"y ~ {PARTS} + {DAYS}").fit_reml()
    some = fit.predict(frame.iloc[40:60])["estimate"].to_numpy()
    assert some == pytest.approx(fit.predict()["estimate"].to_numpy()[40:60])


def test_a_predictor_has_an_effect_at_each_level():
    built = model(prompted(with_predictor(8, 150)), f"y ~ {PARTS} + {DAYS}", distinguishable=False)
    fit = built.fit_reml()
    assert_recovers(fit, {"within(x, day)": 0.5, "between(x, day)": -0.5, "between(x)": 0})
    assert "as the prompts predict them" in " ".join(fit._results.notes)
    observed = built.update(predictors="observed").fit_reml()
    assert observed.summary().loc["between(x, day)", "estimate"] > -0.2
    assert "Biased: between(x, day)" in " ".join(observed._results.notes)


def test_observed_parts_are_plain_means():
    frame = with_predictor(9, 4)
    terms = "within(x, day)", "between(x, day)", "within(lag(x), day)", "lag(within(x, day))"
    day, person = (frame.groupby(["dyad", "role", *by]).x.transform("mean") for by in (["day"], []))
    values = {}
    for term in terms:
        design = model(prompted(frame), f"y ~ {term} + {DAYS}", predictors="observed")._design
        values[term] = pd.Series(design.predictors["mu"].columns[1].values)
    assert values[terms[0]].to_numpy() == pytest.approx(frame.x - day)
    assert values[terms[1]].to_numpy() == pytest.approx(day - person)
    assert values[terms[2]].equals(values[terms[3]])


def test_the_days_level_of_a_predictor_is_part_of_the_moving_mean():
    built = model(prompted(with_predictor(10, 6)), f"y ~ lag(y) + {PARTS} + {DAYS}")
    assert "between(x, day)" in built._design.joint.moving
    assert [x.name for x in built._design.joint.outcomes] == ["y", "within(x, day)"]
    assert not built._design.dropped


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("within(x, beep)", "can only be day"),
        ("between(y, day)", "computed from an outcome"),
        ("between(beep, day)", "no mean of its own"),
    ],
)
def test_what_has_no_days_level_is_refused(term, message):
    with pytest.raises((dm.FormulaError, dm.DataError), match=message):
        model(prompted(with_predictor(11, 4, missed=0)), f"y ~ {term} + {DAYS}")


def test_a_daily_diary_has_no_parts_by_day():
    with pytest.raises(dm.FormulaError, match="several prompts a day"):
        model(couples(with_predictor(12, 4).query("beep == 1")), "y ~ between(x, day)")


def test_a_posterior_says_what_it_leaves_out():
    built = model(prompted(with_predictor(13, 25)), f"y ~ {PARTS} + {DAYS}", distinguishable=False)
    notes = " ".join(short_fit(built)._results.notes)
    stated = float(re.search(r"([\d.]+) for between\(x, day\)", notes)[1])
    reml = built.fit_reml().summary().loc["between(x, day)", "std_error"]
    assert stated == pytest.approx(reml, rel=0.2)


def test_a_predictor_asked_once_a_day_is_its_days_level():
    frame = with_predictor(14, 20, missed=0)
    frame["x"] = frame.groupby(["dyad", "role", "day"]).x.transform("first")
    formula = f"y ~ between(x, day) + between(x) + {DAYS}"
    _, of_day, of_person = model(prompted(frame), formula)._design.predictors["mu"].columns
    assert np.ptp(frame.x - of_day.values - of_person.values) < 1e-4
