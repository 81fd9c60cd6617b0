"""Fits in continuous time: what they recover, what they say, and what they refuse."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from real_time_world import DRIFT, step_over, timed, truth, world
from support import assert_recovers, model, short_fit

import dyadmelsm as dm
from dyadmelsm.analysis.carry_over import bent_step_notes
from dyadmelsm.analysis.summary import standing_notes
from dyadmelsm.density.parameter_values import whole_values

LAGS = "y ~ lag(y) + lag(partner(y)) + (1 | person)"


def notes(fitted):
    return " ".join(fitted.summary().attrs["notes"])


@pytest.fixture(scope="module")
def frame():
    return world(1, couples=8, missed=0.15)


@pytest.fixture(scope="module")
def apart():
    data = timed(world(2, couples=32, days=6, times="apart", missed=0.1))
    assert not data.index.paired.any()
    return short_fit(model(data, LAGS, interval="1h"))


def test_a_cross_lag_is_recovered_from_partners_who_never_answer_together(apart):
    assert_recovers(apart, truth(1))


def test_effects_over_other_intervals_and_the_half_life_are_recovered(apart):
    table = apart.carry_over(["20min", "3h"])
    expected = {"half-life[M]": np.log(0.5) / DRIFT[1, 1]}
    for words, hours in (("20 min", 1 / 3), ("3 h", 3)):
        slopes = step_over(hours)[0]
        expected[f"lag(y)[F] over {words}"] = slopes[0, 0]
        expected[f"lag(partner(y))[F] over {words}"] = slopes[0, 1]
    for name, value in expected.items():
        estimate, lower, upper = table.loc[name, ["estimate", "lower", "upper"]]
        sd = (upper - lower) / 3.92
        assert abs(estimate - value) < 3.5 * sd < value, name
    inertia, cross_lag = apart.plot.carry_over(ax=Figure())
    for panel, (i, j) in ((inertia, (0, 0)), (cross_lag, (0, 1))):
        hours, drawn = panel.lines[0].get_data()
        assert drawn == pytest.approx([step_over(each)[0][i, j] for each in hours], abs=0.09)


def test_intervals_that_differ_by_part_of_a_second_have_their_own_names(apart):
    table = apart.carry_over(["500ms", "1s", "1500ms", "2s", "90s", "2min"])
    named = table.filter(like="lag(y)[F] over", axis=0).index.str.removeprefix("lag(y)[F] over ")
    assert list(named) == ["0.5 s", "1 s", "1.5 s", "2 s", "90 s", "2 min"]


def test_a_saved_fit_predicts_by_the_time_that_has_passed(apart, tmp_path):
    apart.save(tmp_path / "fit.nc")
    loaded, frame = dm.load(tmp_path / "fit.nc"), apart.model.data.frame
    assert "for an interval of 1 h" in notes(loaded)
    last = frame.groupby("dyad", observed=True).tail(1)
    soon, late = (
        loaded.predict(last.assign(when=last["when"] + pd.Timedelta(gap)).drop(columns="y"))
        for gap in ("8min", "4h")
    )
    assert np.abs(soon["estimate"] - last["y"]).mean() < 0.15
    assert np.abs(late["estimate"] - last["y"]).mean() > 0.3


def test_simulated_answers_carry_over_by_the_gap():
    built = model(timed(world(3, couples=60, days=5)), "y ~ lag(y) + (1 | person)", interval="1h")
    values = {"lag(y)": 0.6, "sigma": 0.8, "sd(Intercept | person)": 0}
    rows = built.simulate(values, random_seed=1).frame
    by_day = rows.groupby(["dyad", "role", "date"], observed=True)
    gap, before = by_day["hour"].diff(), by_day["y"].shift()
    for near in (gap < 1.3, gap > 2.7):
        found = (rows["y"] * before)[near]
        assert abs(found.mean() - (0.6 ** gap[near]).mean()) < 3.5 * found.sem() < 0.25


def test_a_partners_predictor_is_their_latest_answer_of_the_day():
    frame = world(4, couples=6, times="apart", missed=0.3).sort_values(["dyad", "hour"])
    days = [frame["dyad"], frame["date"]]
    latest = {role: frame["x"].where(frame["role"] == role).groupby(days).ffill() for role in "FM"}
    data = timed(frame.assign(z=latest["M"].where(frame["role"] == "F", latest["F"])))
    one, other = (model(data, f"y ~ {x} + (1 | person)").fit_ml() for x in ("partner(x)", "z"))
    assert one.log_likelihood == pytest.approx(other.log_likelihood)
    assert "latest answer of that day" in notes(one)


def test_the_default_interval_is_the_median_gap(frame):
    gaps = world(1, couples=8).groupby(["dyad", "role", "date"])["hour"].diff()
    built = model(timed(frame), LAGS)
    assert built._design.index.interval == pytest.approx(gaps.median(), abs=0.1)
    for asked, hours in (("90min", 1.5), (False, None)):
        assert built.update(interval=asked).update(LAGS + " + x")._design.index.interval == hours


def test_one_answer_a_day_counts_days_unless_an_interval_is_given():
    built = model(timed(world(5, couples=6, days=8, prompts=1)), "y ~ ar(1) + (1 | person)")
    assert "Continuous" not in notes(built.fit_reml())
    assert "interval of 24 h" in notes(built.update(interval="24h").fit_reml())


def test_whole_steps_are_those_of_numbered_prompts_and_say_so(frame):
    data, formula = timed(frame), "y ~ ar(1) + (1 | person)"
    numbered = data.frame.assign(beep=data.index.beep)
    numbered = dm.DyadData(numbered, dyad="dyad", partner="role", day="date", beep="beep")
    fitted = model(data, formula, interval=False).fit_reml()
    assert fitted.deviance == pytest.approx(model(numbered, formula).fit_reml().deviance)
    assert "prompts are the steps of ar(1)" in notes(fitted)


@pytest.mark.parametrize(
    ("formulas", "options", "why"),
    [
        (LAGS + " + lag(y, 2)", {}, "reaches beyond"),
        (LAGS + "; sigma ~ center(lag(y))", {}, "as it was given"),
        ("y ~ lag(partner(y)) + (1 | person)", {}, "lacks lag"),
        ("n ~ lag(n) + (1 | person)", {"family": "poisson"}, "count"),
        ("high ~ lag(high) + (1 | person)", {"family": "bernoulli"}, "logit"),
    ],
)
def test_what_cannot_be_continuous_counts_prompts(frame, formulas, options, why):
    data = timed(frame).assign(n=lambda x: x["y"].abs().round(), high=lambda x: x["y"] > 3)
    built = model(data, *formulas.split(";"), **options)
    assert any("prompts are the steps of lag(" in note for note in standing_notes(built._design))
    with pytest.raises(dm.FormulaError, match=f"{why}.*Remove interval="):
        built.update(interval="2h")


def test_estimates_pass_only_between_models_of_one_interval(frame):
    built = model(timed(frame), "y ~ ar(1) + (1 | person)", interval="90min")
    fitted = built.fit_reml()
    with pytest.raises(dm.FormulaError, match='Pass interval="90 min"'):
        built.update(interval="3h").simulate(fitted)
    assert len(built.update(interval="90 min").simulate(fitted).frame) == len(frame)


def test_bad_intervals_are_refused(frame):
    for interval in (2, "2", "soon", "-1h", True):
        with pytest.raises(ValueError, match=r"positive time with its unit|must be a string"):
            model(timed(frame), LAGS, interval=interval)
    with pytest.raises(dm.FormulaError, match="too far from the median gap"):
        model(timed(frame), LAGS, interval="24h")
    by_day = dm.DyadData(frame, dyad="dyad", partner="role", day="date", duplicates="first")
    with pytest.raises(dm.DataError, match="Pass time="):
        model(by_day, LAGS, interval="1h")
    with pytest.raises(dm.FormulaError, match="needs continuous time"):
        model(timed(world(1, couples=4, times="apart")), LAGS, interval=False)


def test_ar_is_tested_against_none_but_not_against_whole_steps(frame):
    built = model(timed(frame), "y ~ x + ar(1) + (1 | person)")
    larger, none = built.fit_ml(), built.update("y ~ x + (1 | person)").fit_ml()
    test = dm.compare({"none": none, "ar": larger}).loc["ar"]
    assert test["statistic"] == pytest.approx(none.deviance - larger.deviance)
    assert test["p_value"] < 0.001
    in_steps = built.update("y ~ ar(1) + (1 | person)", interval=False).fit_ml()
    assert dm.compare({"steps": in_steps, "ar": larger})["against"].isna().all()


@pytest.mark.parametrize("seed", range(4))
def test_a_likelihood_fit_converges_where_nothing_carries_over(seed):
    data = timed(world(seed, drift=np.diag([-60.0, -60.0])))
    fitted = model(data, "y ~ ar(1) + (1 | person)").fit_reml()
    assert fitted.diagnostics.ok
    table = fitted.summary().filter(like="ar(1)", axis=0)
    assert (table["estimate"] < 0.1).all()
    assert not (table["upper"] < 0.001).any()
    assert len(fitted.carry_over("1h")) == 4


def test_parameters_that_no_continuous_process_has_are_pointed_out(frame):
    design = model(timed(frame), LAGS)._design

    def said(changes):
        named = truth(2) | {f"sd(Intercept[{role}] | person)": 1 for role in "FM"} | changes
        return " ".join(bent_step_notes(design, whole_values(design, named)[None]))

    assert not said({})
    assert "negative inertia" in said({"lag(partner(y))[F]": 0.6, "lag(partner(y))[M]": 0.6})
    assert "residual SD and correlation" in said({"sigma[F]": 0.1})


def test_lags_are_sampled_where_nothing_carries_over():
    drift = np.diag([-30.0, -30.0])
    fitted = short_fit(model(timed(world(1, couples=16, days=5, drift=drift)), LAGS))
    assert_recovers(fitted, {name: round(value, 6) for name, value in truth(2, drift).items()})
    assert fitted.summary()["std_error"].filter(like="lag").max() < 0.15
