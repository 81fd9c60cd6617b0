"""Likelihood fits put each person's predicted true level behind between(x)."""

import numpy as np
import pandas as pd
import pytest
from level_world import TERMS, LevelWorld

import dyadmelsm as dm
from dyadmelsm.data.level_moments import _INERTIAS, Moments
from dyadmelsm.design.true_means import true_means_of

FORMULA = "y ~ within(x) + within(partner(x)) + between(x) + between(partner(x)) + (1 | person)"
OWN = "y ~ within(x) + between(x) + (1 | person)"
KEYS = {"dyad": "dyad", "partner": "role", "day": "day"}


def diary(couples=80, seed=0, **world):
    return LevelWorld(couples, 7, **{"icc": 0.4} | world).diary(seed)


def model(frame, formula=FORMULA, keys=KEYS, **options):
    return dm.Model(formula, dm.DyadData(frame, **keys), **options)


def columns(of):
    design = of._resolved.for_likelihood().design
    table = of.data.frame.iloc[design.rows].reset_index(drop=True)
    return table.assign(**{c.label: c.values for c in design.predictors["mu"].columns})


@pytest.mark.parametrize("daily_change", [1e-15, 1 / 365])
def test_a_predictor_that_hardly_changes_gives_the_levels_of_one_that_never_does(daily_change):
    frame = diary()
    frame["age"] = 20 + frame["dyad"] * np.where(frame["role"] == "F", 7, 11) % 31
    drifting = frame.assign(age=frame["age"] + daily_change * frame["day"])
    steady, found = (columns(model(own, f"{OWN} + age"))["between(x)"] for own in (frame, drifting))
    assert found.to_numpy() == pytest.approx(steady.to_numpy(), abs=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_expectations_are_those_of_dense_algebra(seed):
    rng = np.random.default_rng(seed)
    clock = np.concatenate([np.sort(rng.choice(15, 8, replace=False)) for _ in range(3)])
    values = np.where(rng.random((24, 3)) < 0.25, np.nan, rng.normal(size=(24, 3)))
    moments = Moments.of(values, np.arange(24) // 8, clock)
    for couple, a, b, k in np.ndindex(3, 3, 3, len(_INERTIAS)):
        rows = slice(8 * couple, 8 * couple + 8)
        cor = _INERTIAS[k] ** np.abs(clock[rows, None] - clock[rows])
        first, second = ~np.isnan(values[rows, [a, b]].T)
        both = first & second
        centring = np.eye(both.sum()) - 1 / both.sum()
        at = (k, couple, a, b)
        assert moments.expected_noise[at] == pytest.approx(cor[first][:, second].mean())
        assert moments.expected_products[at] == pytest.approx(
            np.trace(centring @ cor[both][:, both])
        )
        own = values[rows][both]
        assert moments.products[at[1:]] == pytest.approx(own[:, a] @ centring @ own[:, b])


def test_the_process_of_the_predictor_is_recovered():
    frame = diary(4000, inertia=0.5, missed=0.3, icc=0.3)
    found = true_means_of(model(frame)._resolved.for_likelihood().design).model
    pattern = np.array([[1, 0.3], [0.3, 1]])
    # Each tolerance is about four standard errors.
    assert found.inertia == pytest.approx([0.5, 0.5], abs=0.06)
    assert found.within == pytest.approx(0.7 * pattern, abs=0.08)
    assert found.between == pytest.approx(0.3 * pattern, abs=0.09)


@pytest.mark.parametrize("shape", ["normal", "skewed", "0/1"])
def test_a_true_null_is_found_where_observed_means_find_an_effect(shape):
    frame = diary(1500, shape=shape, icc=0.25)
    z = {
        how: model(frame, distinguishable=False, predictors=how)
        .fit_ml()
        .summary()
        .loc[TERMS, "statistic"]
        for how in ("latent", "observed")
    }
    assert z["latent"].abs().max() < 4
    assert z["observed"]["between(x)"] > 6


def slope_of_the_error(table, on):
    """How far a column predicts what the predicted level misses, in standard errors."""
    persons = table.groupby(["dyad", "role"]).first()
    error = persons["level"] - persons["between(x)"]
    return np.corrcoef(error, persons[on])[0, 1] * np.sqrt(len(persons))


def test_levels_are_predicted_from_covariates_trends_and_other_variables():
    frame, rng = diary(1500, icc=0.3), np.random.default_rng(1)
    person = frame.groupby(["dyad", "role"]).ngroup()
    frame["z"] = frame["level"] + rng.normal(0, 0.5, 3000)[person]
    frame["w"] = frame["level"] + rng.normal(size=len(frame))
    frame["x"] += 0.3 * frame["day"] + (frame["role"] == "F")
    frame["level"] += frame["role"] == "F"
    table = columns(model(frame, f"{OWN} + z + day + between(w)"))
    for name in ("z", "between(w)", "between(x)"):
        assert abs(slope_of_the_error(table, name)) < 4
    assert abs(slope_of_the_error(columns(model(frame, f"{OWN} + day")), "z")) > 8


def test_one_with_many_borrows_from_the_other_couples():
    frame, rng = diary(1500, icc=0.1), np.random.default_rng(2)
    shift = rng.normal(0, 0.7, 300)[frame["dyad"] // 5]
    frame = frame.assign(x=frame["x"] + shift, level=frame["level"] + shift, shift=shift)
    frame["id"] = np.where(frame["role"] == "F", frame["dyad"] // 5, frame["dyad"] + 1000)
    table = columns(model(frame, OWN, KEYS | {"person": "id"}))
    ignoring = columns(model(frame, OWN))
    assert slope_of_the_error(table, "shift") < slope_of_the_error(ignoring, "shift") - 4
    assert abs(slope_of_the_error(table, "between(x)")) < 4


@pytest.mark.parametrize("whose", ["individual", "couple"])
def test_one_series_is_shrunk_by_its_reliability(whose):
    frame = diary(3000, inertia=0.0, missed=0.0, icc=0.2)
    if whose == "individual":
        of = model(frame.query("role == 'F'"), OWN, {"person": "dyad", "day": "day"})
    else:
        of = model(frame.assign(x=frame["x"].to_numpy()[::2].repeat(2)), OWN)
    table = columns(of)
    slope = np.polyfit(table.groupby("dyad")["x"].transform("mean"), table["between(x)"], 1)[0]
    assert slope == pytest.approx(0.2 / (0.2 + 0.8 / 7), abs=0.05)


def test_every_term_of_a_variable_has_the_same_level():
    frame = diary(missed=0.0).assign(w=lambda t: np.sin(t.index))
    formula = (
        "y ~ within(lag(x)) + within(x) * between(x) + partner(between(x)) + within(w) + "
        "within(day) + (1 | person)"
    )
    table = columns(model(frame, formula))
    level = table["x"] - table["within(x)"]
    assert np.ptp(level - table["between(x)"]) < 1e-12
    before = frame.assign(day=frame["day"] + 1)
    before = table[["dyad", "role", "day"]].astype({"role": str}).merge(before)["x"]
    assert (before - table["within(lag(x))"]).to_numpy() == pytest.approx(level)
    partners = table["between(x)"].to_numpy().reshape(-1, 2)[:, ::-1].ravel()
    assert table["partner(between(x))"].to_numpy() == pytest.approx(partners)
    observed = columns(model(frame, formula, predictors="observed"))
    for name in ("within(w)", "within(day)"):
        assert table[name].equals(observed[name])


def test_plain_tables_and_conditional_models_keep_observed_means():
    frame = diary()
    frame["id"] = frame["dyad"].astype(str) + frame["role"]
    plain = dm.Model("y ~ within(x) + between(x) + (1 | id)", frame)
    for each in (plain, model(frame, f"{OWN} + partner(y)")):
        assert each.fit_reml().deviance == each.update(predictors="observed").fit_reml().deviance


def test_ids_units_and_order_change_no_test():
    frame = diary()
    other = frame.assign(
        dyad=(37 * frame["dyad"]) % 80,
        x=5 - 30 * frame["x"],
        role=frame["role"].map({"F": "b", "M": "a"}),
    )
    first, second = (
        model(each, distinguishable=False).fit_reml().summary().loc[TERMS, "p_value"]
        for each in (frame, other)
    )
    assert first.to_numpy() == pytest.approx(second.to_numpy(), rel=1e-4)


def test_levels_that_do_not_vary_give_a_warning_and_wide_intervals():
    with pytest.warns(UserWarning, match="little more than daily noise"):
        fit = model(diary(icc=0.0), distinguishable=False).fit_reml()
    table = fit.summary().loc[TERMS]
    assert table["std_error"].between(0.2, 5).all()
    assert "daily noise" in repr(fit.summary())


def test_partners_equal_levels_matter_only_if_both_have_a_coefficient():
    frame = diary(icc=0.0)
    frame["x"] += np.random.default_rng(0).normal(size=80)[frame["dyad"]]
    for formula in (OWN, "y ~ within(x) + between(dyad_mean(x)) + (1 | person)"):
        assert "daily noise" not in repr(model(frame, formula).fit_reml().summary())
    with pytest.warns(
        UserWarning, match="Beyond what they have in common, partners' means of x differ little"
    ):
        model(frame).fit_reml()


def test_standard_errors_match_the_jackknife_of_whole_fits():
    """Without noise in y, all of a between coefficient's error is that of the shrinkage."""
    frame = diary(150, missed=0.0, inertia=0.0)
    noise = np.random.default_rng(3).normal(0, 1e-3, len(frame))
    frame["y"] = frame["x"] - frame.groupby(["dyad", "role"])["x"].transform("mean") + noise
    formula = FORMULA.replace(" + (1 | person)", "")

    def between(table):
        return model(table, formula, distinguishable=False).fit_ml().summary().loc["between(x)"]

    each = [between(frame[frame["dyad"] % 25 != k])["estimate"] for k in range(25)]
    # Two jackknives of so few groups differ by a fifth.
    assert abs(np.log(between(frame)["std_error"] / (np.std(each) * np.sqrt(24)))) < 0.7


def test_new_persons_are_shrunk_as_the_fitted_ones_are():
    frame = diary()
    fit = model(frame, OWN.replace(" + (1 | person)", "")).fit_reml()
    known = frame.query("dyad == 3")
    same, new = (fit.predict(t)["estimate"] for t in (known, known.assign(dyad=999, y=np.nan)))
    assert new.to_numpy() == pytest.approx(same.to_numpy())


def test_smaller_models_nest_on_the_larger_one_s_rows():
    frame = diary().assign(z=lambda t: np.cos(t["dyad"]))
    larger = model(frame, f"{OWN} + z")
    for formula in (OWN, "y ~ within(x) + (1 | person)"):
        smaller = model(frame, formula).on_rows_of(larger)
        table = dm.compare({"smaller": smaller.fit_ml(), "larger": larger.fit_ml()})
        assert table.loc["larger", "against"] == "smaller"


def test_compare_gives_smaller_models_the_largest_one_s_levels():
    frame = diary().assign(z=lambda t: np.cos(t["dyad"]))
    models = {
        "within": model(frame, "y ~ within(x) + (1 | person)", distinguishable=False),
        "between": model(frame, OWN, distinguishable=False),
        "roles": model(frame, OWN),
        "z": model(frame, f"{OWN} + z"),
    }
    table = dm.compare({name: each.fit_reml() for name, each in models.items()})
    assert table["against"].tolist()[1:] == ["within", "between", "roles"]


def test_the_roles_are_compared_on_the_same_levels():
    fit = model(diary(), OWN).fit_ml()
    alike = model(diary(), OWN, distinguishable=False)._resolved.with_levels_of(fit._results.model)
    table = fit.distinguishability()
    deviance = dm.Model._around(alike).fit_ml().deviance
    assert table.loc["overall", "deviance"] == pytest.approx(deviance, abs=1e-5)


@pytest.mark.parametrize("method", ["fit_ml", "fit_gee"])
def test_binary_outcomes_are_corrected_too(method):
    frame = diary(600, icc=0.25).assign(y=lambda t: 1 * (t["y"] > 0))
    formula = "y ~ within(x) + between(x) + (1 | dyad)"
    latent, observed = (
        getattr(
            model(frame, formula, family="bernoulli", distinguishable=False, predictors=how), method
        )()
        .summary()
        .loc["between(x)"]
        for how in ("latent", "observed")
    )
    assert abs(latent["statistic"]) < 4
    assert latent["estimate"] < observed["estimate"] - observed["std_error"]


def test_reports_say_what_was_done(tmp_path):
    fit = model(diary(30, icc=0.6), OWN, distinguishable=False).fit_reml()
    assert "as the diary predicts it" in " ".join(repr(fit.summary()).split())
    assert "as the diary predicts it" in " ".join(repr(fit.table()).split())
    fit.report(tmp_path / "report.html")
    assert "regression calibration" in (tmp_path / "report.html").read_text()


def test_a_saved_fit_keeps_its_levels(tmp_path):
    frame = diary().assign(z=lambda t: np.where(t["dyad"] % 2, "odd", "even"))
    fit = model(frame, f"{OWN} + z + day").fit_reml()
    fit.save(tmp_path / "fit.nc")
    loaded, new = dm.load(tmp_path / "fit.nc"), frame.query("dyad == 3").assign(dyad=999)
    assert loaded.summary().equals(fit.summary())
    assert loaded.predict(new).equals(fit.predict(new))
    assert loaded.model.fit_reml().deviance == pytest.approx(fit.deviance)


def test_power_fits_true_levels_by_reml():
    effects = {"within(x)": 0.4, "between(x)": 0.0}
    options = {"replicates": 2, "cores": 1, "random_seed": 0, "progressbar": False}
    found = dm.power(OWN, 1000, 7, effects, predictors={"x": {"icc": 0.2}}, **options)
    assert found.method == "reml"
    table = pd.DataFrame(found.table)
    # An interval is about four standard errors wide.
    assert (table["bias"].abs() < table["width"] / np.sqrt(2)).all()
