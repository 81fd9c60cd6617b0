"""Predictions, contrasts and effect sizes, against arithmetic on the draws and known truth."""

import numpy as np
import pandas as pd
import pytest
from generators import diary
from support import couples, fit

import dyadmelsm as dm

FRAME = diary(0, couples=60, days=15, slope=0.4, inertia=0.3, cross_lag=0.15, rho=0.3, scale_sd=0.3)


@pytest.fixture(scope="module")
def static():
    return fit(
        couples(FRAME),
        "y ~ within(x) * center(w) + group + (1 | person)",
        "sigma ~ x + (1 | person)",
        predictors="observed",
    )


@pytest.fixture(scope="module")
def dynamic():
    return fit(couples(FRAME), "y ~ lag(y) + lag(partner(y)) + (1 | person)")


def draws(fitted, name):
    return fitted._results.draws.values[:, fitted._design.names.index(name)]


def test_hypotheses(static):
    woman, man = draws(static, "within(x)[F]"), draws(static, "within(x)[M]")
    table = static.hypothesis(
        "within( x )[F] > within(x)[M]; exp(sigma~x[F]) = 1; (within(x)[F] + within(x)[M]) / 2 < 0.4",
        rope=0.05,
    )
    assert table["estimate"].tolist() == pytest.approx(
        [
            (woman - man).mean(),
            np.exp(draws(static, "sigma~x[F]")).mean() - 1,
            (woman + man).mean() / 2 - 0.4,
        ]
    )
    assert table["probability"].iloc[[0, 2]].tolist() == pytest.approx(
        [(woman > man).mean(), (woman + man < 0.8).mean()]
    )
    assert table["p_rope"].iloc[0] == (np.abs(woman - man) <= 0.05).mean()
    assert static.partner_differences().loc[
        "within(x)[F] - within(x)[M]", "estimate"
    ] == pytest.approx((woman - man).mean())
    for text in ("within(x) > 0", "within(x)[F] within(x)[M]", "1 > 0", "rho > rho > 0"):
        with pytest.raises(dm.FormulaError):
            static.hypothesis(text)


def test_hypotheses_take_names(static):
    table = static.hypothesis({"Gap": "within(x)[F] > within(x)[M]", "Hers": "within(x)[F]"})
    woman, man = draws(static, "within(x)[F]"), draws(static, "within(x)[M]")
    assert table["estimate"].to_dict() == pytest.approx(
        {"Gap": (woman - man).mean(), "Hers": woman.mean()}
    )
    for wrong in (None, 3, [3], {}, {"Gap": 0}, {"Both": "rho > 0; rho < 1"}):
        with pytest.raises((dm.ArgumentError, dm.FormulaError), match=r"name|text must be"):
            static.hypothesis(wrong)


def test_every_name_is_a_hypothesis_of_its_own(static):
    table = static.summary()
    assert static.hypothesis(list(table.index))["estimate"].tolist() == pytest.approx(
        table["estimate"].tolist()
    )


def test_simple_slopes(static):
    found = static.slopes("within(x)", at={"center(w)": [-1, 2]})
    expected = draws(static, "within(x)[M]") + 2 * draws(static, "within(x):center(w)[M]")
    assert found.loc["within(x)[M] at center(w) = 2", "estimate"] == pytest.approx(expected.mean())
    assert len(static.slopes("within(x)")) == 6
    mean = FRAME.groupby(["dyad", "role"])["w"].first().mean()
    as_answered = static.slopes("within(x)", at={"w": [mean - 1, mean + 2]})
    assert as_answered["estimate"].tolist() == pytest.approx(found["estimate"].tolist())


def test_new_rows_use_the_fitted_means(static):
    person = FRAME.query("dyad == 7 and role == 'M'")
    new = pd.DataFrame({"dyad": [7], "role": "M", "day": 99, "x": 2.0}, index=["mine"])
    own = static.effects().query("person == '7:M'").set_index("part")["estimate"]
    w = person["w"].iloc[0] - FRAME.groupby(["dyad", "role"])["w"].first().mean()
    slope = draws(static, "within(x)[M]") + w * draws(static, "within(x):center(w)[M]")
    assert static.predict(new).loc["mine", "estimate"] == pytest.approx(
        own["mu"] + slope.mean() * (2 - person["x"].mean())
    )
    deviation = (
        static.idata.posterior["person_effects"]
        .sel(person="7:M", person_effect="sigma~Intercept")
        .to_numpy()
        .ravel()
    )
    sd = np.exp(draws(static, "sigma~Intercept[M]") + 2 * draws(static, "sigma~x[M]") + deviation)
    assert static.predict(new, kind="sd")["estimate"].iloc[0] == pytest.approx(sd.mean())


def test_the_fitted_rows_come_back_the_same_in_any_order(static, dynamic):
    shuffled = FRAME.sample(frac=0.2, random_state=0).drop(columns="y")
    for fitted in (static, dynamic):
        found = fitted.predict(shuffled)
        assert found.index.equals(shuffled.index)
        assert found["estimate"].to_numpy() == pytest.approx(
            fitted.predict()["estimate"][shuffled.index].to_numpy()
        )


def test_new_couples_are_covered_and_a_seed_repeats(static):
    new = diary(
        1, couples=150, days=3, slope=0.4, inertia=0.3, cross_lag=0.15, rho=0.3, scale_sd=0.3
    ).assign(dyad=lambda d: d["dyad"] + 100)
    found = static.predict(new.drop(columns="y"), kind="response", prob=0.8, random_seed=1)
    assert new["y"].between(found["lower"], found["upper"]).mean() == pytest.approx(0.8, abs=0.07)
    assert found.equals(
        static.predict(new.drop(columns="y"), kind="response", prob=0.8, random_seed=1)
    )
    with pytest.raises(dm.DataError, match='fitted without "z"'):
        static.predict(new.assign(group="z"))


def test_the_next_days_follow_the_recursion(dynamic):
    own = (
        dynamic.idata.posterior["person_effects"]
        .sel(person=["3:F", "3:M"])
        .to_numpy()
        .reshape(-1, 2)
    )
    mean, inertia, cross = (
        np.column_stack([draws(dynamic, f"{term}[{r}]") for r in "FM"])
        for term in ("Intercept", "lag(y)", "lag(partner(y))")
    )
    deviation = FRAME.query("dyad == 3 and day == 15")["y"].to_numpy() - mean - own
    kept = dynamic._draws.joint.draws
    found = dynamic.predict(days=3).query("dyad == 3").set_index(["day", "role"])
    for day in (16, 17, 18):
        deviation = inertia * deviation + cross * deviation[:, ::-1]
        assert found.loc[day, "estimate"].to_numpy() == pytest.approx(
            (mean + own + deviation)[kept].mean(axis=0)
        )
    spread = (
        dynamic.predict(days=3, kind="response", random_seed=1).groupby("day")["std_error"].mean()
    )
    assert spread[18] > 1.03 * spread[16]


def test_ar_forecasts_fade_towards_the_mean():
    fitted = fit(couples(diary(2, ar=0.6)), "y ~ ar(1)")
    last = diary(2, ar=0.6).query("dyad == 1 and role == 'F'")["y"].iloc[-1]
    mean, phi = draws(fitted, "Intercept[F]"), draws(fitted, "ar(1)[F]")
    assert fitted.predict(days=2)["estimate"].iloc[1] == pytest.approx(
        (mean + phi**2 * (last - mean)).mean()
    )


def test_icc_and_r2_follow_the_scale_model():
    frame = diary(3, couples=300, days=12, slope=0.5, scale_sd=0.5)
    fitted = fit(
        couples(frame), "y ~ x + (1 | person)", "sigma ~ (1 | person)", distinguishable=False
    )
    between, within = 0.49, np.exp(-1 + 2 * 0.25)
    truth = np.array(
        [
            between / (between + within),
            *(np.array([0.25, 0.25 + between]) / (0.25 + between + within)),
        ]
    )
    found = pd.concat([fitted.icc(), fitted.r2()[:2]])
    assert (np.abs(found["estimate"] - truth) < 3.5 * found["std_error"]).all()
    assert found["std_error"].max() < 0.03
    own = fitted.icc(by="person")["estimate"].to_numpy()
    assert np.corrcoef(own, frame.groupby(["dyad", "role"])["log_sd"].first())[0, 1] < -0.8
