"""Indirect effects against published values, brute force and a known world."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from mediation_support import ACITELLI, acitelli, diary_frame
from support import couples, model, short_fit

import dyadmelsm as dm
from dyadmelsm.analysis.mediation import Mediation
from dyadmelsm.design.other_rows import equations

ROUTES = ("actor-actor", "partner-partner", "actor-partner", "partner-actor")
# Garcia's workshop, by lavaan with a bootstrap.
GARCIA = {"wife": (0.165, 0.027, 0.038, 0.094), "husband": (0.099, 0.034, 0.060, 0.072)}
GARCIA_LIMITS = {"wife": (0.086, 0.257), "husband": (0.042, 0.172)}


@pytest.mark.parametrize("method", ["fit_reml", "fit_ml", "fit"])
def test_the_apimem_agrees_with_garcia(method):
    built = model(acitelli(), *ACITELLI)
    fitted = short_fit(built) if method == "fit" else getattr(built, method)()
    table = fitted.mediation("other_pos", "tension", "satisfaction")
    assert list(table)[:4] == ["effect", "level", "route", "partner"]
    rows = table[table["effect"] == "indirect"].set_index(["partner", "route"])
    for role, published in GARCIA.items():
        own = rows.loc[role].loc[list(ROUTES)]
        # 600 draws leave a mean about .05 SDs off, and a limit .13.
        room = 0.25 * own["std_error"] if method == "fit" else 0.0006
        assert ((own["estimate"] - list(published)).abs() < room).all()
        limits = own.iloc[0][["lower", "upper"]].to_numpy(float)
        room = (0.6 if method == "fit" else 0.15) * own["std_error"].iloc[0]
        assert limits == pytest.approx(GARCIA_LIMITS[role], abs=room)


def test_random_slopes_agree_with_mplus():
    file = Path(os.environ.get("DYADMELSM_DATA", "")) / "dynamic" / "bl_mediation.csv"
    if not (file.is_file() or os.environ.get("DYADMELSM_REQUIRE_DATA")):
        pytest.skip("Bolger and Laurenceau's (2013) data are not in DYADMELSM_DATA.")
    data = dm.DyadData(file, person="id", day="time")
    fitted = short_fit(model(data, "m ~ x + (1 + x | person)", "y ~ x + m + (1 + x + m | person)"))
    table = fitted.mediation("x", "m", "y")
    covariance = "sd(m~x | person) * sd(y~m | person) * cor(m~x, y~m | person)"
    found = pd.concat([fitted.hypothesis(["m~x", "y~m", covariance]), table])
    published = {
        "m~x": (0.190, 0.035),
        "y~m": (0.149, 0.029),
        covariance: (0.031, 0.011),
        "direct: within": (0.105, 0.024),
        "indirect: within": (0.059, 0.014),
    }
    for name, (estimate, error) in published.items():
        assert found.loc[name, "estimate"] == pytest.approx(estimate, abs=error / 2)
        assert found.loc[name, "std_error"] == pytest.approx(error, rel=0.25)
    assert "covariance of their random slopes" in repr(table).replace("\n  ", " ")
    assert not any(word in repr(table) for word in ("actor", "partner", "couple"))


def test_a_lagged_and_moderated_effect_is_recovered():
    """Stress lowers the mood that day, more so where z is high. The partner draws back the next."""
    rng, shape = np.random.default_rng(1), (60, 16, 2)
    z = np.repeat(np.tile([0.0, 1.0], 30), 32).reshape(shape)
    x = rng.normal(size=shape) + rng.normal(size=(60, 1, 2))
    x_level = x.mean(axis=1, keepdims=True)
    mood = (0.3 + 0.4 * z) * (x - x_level) + rng.normal(0, 0.7, shape)
    y = rng.normal(0, 0.5, (60, 1, 2)) + rng.normal(0, 0.7, shape)
    y[:, 1:] += 0.5 * mood[:, :-1, ::-1]
    m = mood + rng.normal(0, 0.5, (60, 1, 2))
    data = couples(diary_frame(shape, x=x, m=m, y=y, z=z).query("day > 0"))
    formulas = "m ~ within(x) * z + (1 | person)", "y ~ lag(partner(m)) + (1 | person)"
    fitted = short_fit(model(data, *formulas, distinguishable=False))
    rows = [fitted.mediation("x", "m", "y", at) for at in ({"z": [0, 1]}, None)]
    rows = pd.concat(rows).query("effect == 'indirect'")
    assert set(zip(rows["route"], rows["lags"], rows["lag"], strict=True)) == {
        ("actor-partner", "0+1", 1)
    }
    assert ((rows["estimate"] - [0.15, 0.35, 0.25]).abs() < 3.5 * rows["std_error"]).all()
    assert rows["std_error"].max() < 0.03


SHAPE = (40, 6, 2)


@pytest.fixture(scope="module")
def world():
    rng = np.random.default_rng(0)
    columns = {name: rng.normal(size=SHAPE) for name in ("x", "m", "k", "y", "w")}
    columns |= {"z": 2 + rng.normal(size=(40, 1, 2)), "years": rng.normal(size=(40, 1, 1))}
    columns["arm"] = np.resize(["none", "some", "much"], (40, 1, 1))
    return columns


def effects(world, formulas, values=None, names=("x", "m", "y"), roles=False, **options):
    """At these parameters, with all others at 0."""
    data = couples(diary_frame(SHAPE, **world))
    design = model(data, *formulas, distinguishable=roles)._design
    vector = np.zeros((1, len(design.names)))
    for name, value in (values or {}).items():
        vector[0, design.names.index(name)] = value
    mediation = Mediation.of(design, equations(design), data, *names)
    found = {
        row.contrast.name: row.contrast.function(vector)[0] for row in mediation.rows(**options)
    }
    return found, " ".join(mediation.notes(options.get("at")))


def test_each_route_takes_its_own_roles_paths_and_covariance(world):
    formulas = (
        "m ~ within(x) + within(partner(x)) + (0 + within(x) | person)",
        "y ~ within(x) + within(m) + lag(partner(m)) + (0 + lag(partner(m)) | person)",
    )
    values = {
        "m~within(x)[a]": 2,
        "m~within(x)[b]": 3,
        "m~within(partner(x))[a]": 5,
        "m~within(partner(x))[b]": 7,
        "y~within(m)[a]": 11,
        "y~lag(partner(m))[a]": 13,
        "y~within(x)[a]": 17,
        "sd(m~within(x)[a] | person)": 9,
        "sd(m~within(x)[b] | person)": 0.5,
        "sd(y~lag(partner(m))[a] | person)": 0.4,
        "cor(m~within(x)[a], y~lag(partner(m))[a] | person)": 0.9,
        "cor(y~lag(partner(m))[a], m~within(x)[b] | person)": 0.5,
    }
    found, _ = effects(world, formulas, values, roles=True)
    assert {name: value for name, value in found.items() if "[a]" in name} == pytest.approx(
        {
            "indirect[a]: within, actor-actor, lag 0+0": 2 * 11,
            "indirect[a]: within, partner-actor, lag 0+0": 5 * 11,
            "indirect[a]: within, actor-partner, lag 0+1": 3 * 13 + 0.1,
            "indirect[a]: within, partner-partner, lag 0+1": 7 * 13,
            "direct[a]: within, actor, lag 0": 17,
            "total[a]: within, actor, lag 0": 17 + 2 * 11,
            "total[a]: within, partner, lag 0": 5 * 11,
            "total[a]: within, partner, lag 1": 3 * 13 + 0.1,
            "total[a]: within, actor, lag 1": 7 * 13,
        }
    )


def test_the_average_is_that_of_each_rows_own_product(world):
    """z moderates both steps and the slopes' SDs, and the partner's slope comes first."""
    formulas = (
        "m ~ x * z + (0 + x | person)",
        "y ~ within(partner(m)) * z + (0 + within(partner(m)) | person)",
        "tau_mu ~ z",
    )
    b = "y~within(partner(m))"
    values = {"m~x": 0.3, "m~x:z": 0.2, b: -0.4, f"{b}:z": 0.5}
    values |= {"sd(m~x | person)": 0.6, f"sd({b} | person)": 0.7}
    values |= {f"cor(m~x, {b}[partner] | person)": 0.5, "tau(m~x)~z": 0.3, f"tau({b})~z": -0.2}
    z = world["z"].reshape(-1, 2)
    u, v = (
        np.random.default_rng(0)
        .multivariate_normal([0, 0], [[1, 0.5], [0.5, 1]], (20_000, 1, 1))
        .transpose(3, 0, 1, 2)
    )

    def brute_force(own, other):
        first = 0.3 + 0.2 * other + 0.6 * np.exp(0.3 * (other - z.mean())) * u
        second = -0.4 + 0.5 * own + 0.7 * np.exp(-0.2 * (own - z.mean())) * v
        each = (first * second).mean(axis=(1, 2))
        return pytest.approx(each.mean(), abs=4 * each.std() / len(each) ** 0.5)

    name = "indirect: within, actor-partner"
    assert effects(world, formulas, values)[0][name] == brute_force(z, z[:, ::-1])
    assert effects(world, formulas, values, at={"z": 4})[0][f"{name}, z = 4"] == brute_force(4, 4)


@pytest.mark.parametrize("lag", [0, 1])
def test_a_moderator_of_both_steps_adds_its_covariance(world, lag):
    term = "lag(m)" if lag else "within(m)"
    w = np.cumsum(world["w"], axis=1)
    formulas = "m ~ within(x) * w", f"y ~ {term} * w"
    values = {"m~within(x)": 1, "m~within(x):w": 2, f"y~{term}": 3, f"y~{term}:w": 4}
    found, notes = effects(world | {"w": w}, formulas, values)
    covariance = np.cov(w[:, : 6 - lag].ravel(), w[:, lag:].ravel(), ddof=0)[0, 1]
    expected = (1 + 2 * w.mean()) * (3 + 4 * w.mean()) + 8 * covariance
    assert next(iter(found.values())) == pytest.approx(expected)
    assert "averages over w" in notes
    usual, _ = effects(world | {"w": w}, formulas, values, at="w")
    points = w.mean() + w.std() * np.array([-1, 0, 1])
    assert list(usual.values())[::2] == pytest.approx((1 + 2 * points) * (3 + 4 * points))


def test_each_level_has_its_own_paths_and_a_plain_term_serves_both(world):
    first = "m ~ within(x) + between(x) + (1 | person)"
    values = {"m~within(x)": 2, "m~between(x)": 3}
    parted = {"y~within(m)": 5, "y~between(m)": 7}
    found, _ = effects(world, (first, "y ~ within(m) + between(m) + (1 | person)"), values | parted)
    assert list(found.values()) == [10, 10, 21, 21]
    found, notes = effects(world, (first, "y ~ m + (1 | person)"), values | {"y~m": 5})
    assert list(found.values()) == [10, 10, 15, 15]
    assert "One slope of m serves both levels" in notes


def test_a_plain_cause_never_reaches_the_mediators_level(world):
    formulas = "m ~ x + (1 | person)", "y ~ within(m) + between(m) + (1 | person)"
    found, notes = effects(world, formulas)
    assert not any("between" in name for name in found)
    assert "within(x) + between(x)" in notes


def test_a_cause_may_be_an_outcome_with_lags(world):
    formulas = "x ~ lag(x)", "m ~ lag(m) + lag(x)", "y ~ lag(m) + lag(x, 2)"
    found, notes = effects(world, formulas, {"m~lag(x)": 2, "y~lag(m)": 3, "y~lag(x, 2)": 5})
    assert found == {
        "indirect: within, actor-actor, lag 1+1": 6,
        "direct: within, actor, lag 2": 5,
        "total: within, actor, lag 2": 11,
    }
    assert "own past" in notes


def test_several_mediators_in_parallel_and_in_series(world):
    formulas = "m ~ within(x)", "k ~ within(x) + within(m)", "y ~ within(m) + within(k)"
    values = {"m~within(x)": 2, "k~within(x)": 3, "k~within(m)": 5, "y~within(m)": 7}
    values["y~within(k)"] = 11
    found, notes = effects(world, formulas, values, ("x", ["m", "k"], "y"))
    assert list(found.values()) == [14, 33, 110, 157]
    assert list(found)[2].endswith("via m > k")
    assert "leave out" not in notes
    summed, _ = effects(world, formulas, values, ("x", ["m", "k"], "y"), summed=True)
    assert list(summed.values()) == [157, 157]
    assert "also reaches y through k" in effects(world, formulas, values)[1]


def test_a_cause_of_the_couple_has_one_total_and_may_be_categories(world):
    formulas = (
        'm ~ C(arm, Treatment("none")) + (1 | person)',
        "y ~ between(m) + between(partner(m)) + (1 | person)",
    )
    values = {'m~C(arm, Treatment("none"))[much]': 2, "y~between(m)": 3, "y~between(partner(m))": 5}
    found, _ = effects(world, formulas, values, ("arm", "m", "y"))
    assert {name: value for name, value in found.items() if value} == {
        "indirect: much vs none, between, actor-actor": 6,
        "indirect: much vs none, between, actor-partner": 10,
        "total: much vs none, between, actor": 16,
    }
    assert len(found) == 6


def test_effects_are_in_the_units_that_were_named(world):
    formulas, values = ("m ~ scale(z)", "y ~ dyad_mean(m)"), {"m~scale(z)": 2, "y~dyad_mean(m)": 3}
    name = "indirect: between, actor-partner"
    in_sds = effects(world, formulas, values, ("scale(z)", "m", "y"))[0][name]
    assert in_sds == pytest.approx(3)
    as_given = effects(world, formulas, values, ("z", "m", "y"))[0][name]
    assert as_given == pytest.approx(3 / world["z"].std(), rel=0.01)


def test_a_cause_that_is_parted_by_day_is_named_by_its_part(world):
    frame = diary_frame(SHAPE, **world)
    data = couples(frame.assign(beep=frame["day"] % 2 + 1, day=frame["day"] // 2), beep="beep")
    design = model(
        data, "m ~ within(x, day) + between(x, day) + between(x)", "y ~ within(m)"
    )._design
    rows = Mediation.of(design, equations(design), data, "within(x, day)", "m", "y").rows()
    values = np.arange(len(design.names), dtype=float)
    a, b = (design.names.index(name) for name in ("m~within(x, day)[a]", "y~within(m)[a]"))
    assert rows[0].contrast.function(values[None]) == [a * b]
    assert {row.labels["level"] for row in rows} == {"within"}
    with pytest.raises(dm.FormulaError, match="Name the part"):
        Mediation.of(design, equations(design), data, "x", "m", "y")


def test_categories_are_said_to_be_latent(world):
    data = couples(diary_frame(SHAPE, **world | {"m": 1 * (world["m"] > 0)}))
    design = model(data, "m ~ x", "y ~ m", family={"m": "bernoulli"})._design
    mediation = Mediation.of(design, equations(design), data, "x", "m", "y")
    assert "latent value behind m" in " ".join(mediation.notes(None))


@pytest.mark.parametrize(
    ("formulas", "names", "at", "message"),
    [
        (("m ~ w", "y ~ m"), "xmy", None, r'no path from "x" to "m". Add within\(x\)'),
        (("m ~ x", "y ~ x"), "xmy", None, 'no path from "m" to "y"'),
        (("m ~ x", "y ~ m"), "xym", None, "check the order"),
        (("m ~ x", "y ~ m + w"), "xwy", None, '"w" has no formula'),
        (("m ~ x", "y ~ m"), "mmy", None, "different variables"),
        (("m ~ x", "y ~ m"), "qmy", None, '"q"'),
        (("m ~ x", "y ~ m"), ("x", [], "y"), None, "one mediator or a list"),
        (("m ~ within(x)", "y ~ m"), ("within(x)", "m", "y"), None, "the variable itself"),
        (("m ~ z", "y ~ within(m)"), "zmy", None, r"Add between\(m\)"),
        (("m ~ x + I(x**2)", "y ~ m"), "xmy", None, "not linear"),
        (("m ~ day", "y ~ within(m)"), ("day", "m", "y"), None, "function of time"),
        (("m ~ x + z", "y ~ m"), "xmy", {"z": 1}, "No term interacts"),
        (("m ~ x * center(z)", "y ~ m"), "xmy", {"z": 1}, r"center\(z\)"),
        (("m ~ x * z", "y ~ m"), "xmy", {"z": "high"}, "values of"),
        (("m ~ x * arm", "y ~ m"), "xmy", {"arm": "most"}, "no level"),
    ],
)
def test_what_has_no_answer_is_refused(world, formulas, names, at, message):
    with pytest.raises(ValueError, match=message):
        effects(world, formulas, names=names, at=at)


def test_one_outcome_has_no_mediation(world):
    with pytest.raises(dm.FormulaError, match="formula for the mediator"):
        model(couples(diary_frame(SHAPE, **world)), "y ~ x + m").fit_reml().mediation("x", "m", "y")
