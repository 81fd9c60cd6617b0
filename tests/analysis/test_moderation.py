"""Slopes, Johnson–Neyman boundaries and surfaces: against emmeans, algebra and recoded models."""

import numpy as np
import pandas as pd
import pytest
from moderation_support import FRAME, STORED, assert_stored, by_role
from scipy.stats import t as student
from support import couples, model

import dyadmelsm as dm

CURVED = "x * w * arm + I(x**2) + x:I(w**2)"


def plain(terms, frame=FRAME):
    return model(frame, f"y ~ {terms} + (1 | id)").fit_reml()


@pytest.fixture(scope="module")
def roles():
    return by_role("within(x) * center(w) * arm")


def test_slopes_equal_emtrends():
    fitted = model(FRAME, "y ~ place * arm + x * w + code + log(years) + (1 + x | id)").fit_reml()
    assert_stored(fitted.slopes("x", at={"w": [4, 5, 6.5]}), STORED["linear"]["slopes"])


@pytest.mark.parametrize(
    "terms",
    [
        CURVED,
        "center(x) * scale(w) * arm + I(center(x)**2) + I(x * w**2)",
        "poly(x, 2) + w * arm + I(x * w) + I(x * w**2) + I(x * (arm == 'treated') * w)"
        " + I(x * (arm != 'control'))",
    ],
)
def test_slopes_follow_curves_however_they_are_written(terms):
    table = plain(terms).slopes("x", at={"x": [2, 4], "w": [4, 6]})
    assert_stored(table.sort_values(["x", "w", "arm"]), STORED["curved"])


def test_slopes_are_tidy(roles):
    table = roles.slopes("within(x)")
    assert list(table)[:6] == ["part", "term", "partner", "center(w)", "arm", "estimate"]
    assert len(table.drop_duplicates(["partner", "center(w)", "arm"])) == len(table) == 12
    row = table.query("partner == 'M' and arm == 'treated'").iloc[-1]
    b = roles.summary()["estimate"].filter(regex=r"^within\(x\).*\[M\]").to_numpy()
    assert row["estimate"] == pytest.approx(b @ [1, row["center(w)"], 1, row["center(w)"]])
    assert np.diff(table["center(w)"].unique()) == pytest.approx([FRAME["w"].std(ddof=0)] * 2)


def test_a_code_takes_its_two_values():
    assert plain("x * code").slopes("x")["code"].tolist() == [0, 1]


def test_categories_are_compared_with_their_reference_however_they_are_coded():
    crossed, nested = plain("place * x"), plain("place + place:x")
    expected, found = (each.slopes("place", at={"x": 4}) for each in (crossed, nested))
    assert list(found.index) == ["place[out] at x = 4", "place[work] at x = 4"]
    assert_stored(found, expected.to_dict("list"), ["estimate", "std_error", "df"])


def test_the_partners_curve_moves_with_the_partners_value():
    fitted = by_role("partner(x) + partner(I(x**2))")
    b = fitted.summary()["estimate"]
    found = fitted.slopes("partner(x)", at={"partner(x)": 3})["estimate"].iloc[0]
    assert found == pytest.approx(b["partner(x)[F]"] + 6 * b["partner(I(x**2))[F]"])


def test_a_difference_and_a_sum_each_have_a_slope():
    fitted = by_role("I(x - partner(x)) + I(x + partner(x))")
    expected = fitted.summary().filter(like="I(x - partner(x))", axis=0)["estimate"]
    assert fitted.slopes("I(x - partner(x))")["estimate"].to_dict() == pytest.approx(dict(expected))


def test_what_cannot_be_held_constant_is_refused():
    with pytest.raises(dm.FormulaError, match="cannot be held constant"):
        by_role("within(x) + within(I(x**2))").slopes("within(x)")
    with pytest.raises(dm.FormulaError, match='Name "x"'):
        plain("x + I(x**2)").slopes("I(x**2)")
    with pytest.raises(dm.FormulaError, match="jumps"):
        plain("x + I(x > 3)").slopes("x", at={"x": 3})


@pytest.mark.parametrize(
    ("term", "sides"), [("I((x - 3) * (x > 3))", [0, 1, 1]), ("I(abs(x - 3))", [-1, 1, 1])]
)
def test_at_a_corner_the_slope_is_that_above_it(term, sides):
    fitted = plain(f"x + {term}")
    b = fitted.summary()["estimate"]
    found = fitted.slopes("x", at={"x": [2, 3, 4]})["estimate"].to_numpy()
    assert found == pytest.approx(b["x"] + b[term] * np.array(sides))


def test_boundaries_equal_the_closed_form():
    """Without random effects every test has the same df, and the boundaries solve a quadratic."""
    x = np.column_stack([np.ones(len(FRAME)), FRAME["x"], FRAME["w"], FRAME["x"] * FRAME["w"]])
    b, (squares,), *_ = np.linalg.lstsq(x, FRAME["y"])
    v = np.linalg.inv(x.T @ x) * squares / (len(x) - 4) * student.ppf(0.975, len(x) - 4) ** 2
    roots = np.roots([b[3] ** 2 - v[3, 3], 2 * (b[1] * b[3] - v[1, 3]), b[1] ** 2 - v[1, 1]])
    found = model(FRAME, "y ~ x * center(w)").fit_reml().johnson_neyman("x", "w")
    assert found["boundary"].tolist() == pytest.approx(np.sort(roots), rel=1e-6)
    assert found["in_range"].tolist() == [
        FRAME.w.min() <= r <= FRAME.w.max() for r in np.sort(roots)
    ]
    assert found[["below", "above"]].to_numpy().tolist() == [
        ["negative", "unclear"],
        ["unclear", "positive"],
    ]


@pytest.mark.parametrize(("prob", "ddf"), [(0.95, None), (0.9, "satterthwaite")])
def test_each_boundary_has_its_p_value_in_a_model_that_is_centred_there(roles, prob, ddf):
    table = roles.johnson_neyman("within(x)", "w", prob=prob, ddf=ddf)
    assert set(table["partner"]) == {"F", "M"}
    assert table["p_value"].to_numpy() == pytest.approx(1 - prob, abs=1e-8)
    for row in table.query("in_range").iloc[[0, -1]].itertuples():
        terms = f'within(x) * I(w - {row.boundary}) * C(arm, Treatment("{row.arm}"))'
        tests = by_role(terms).summary(ddf=ddf)["p_value"]
        assert tests[f"within(x)[{row.partner}]"] == pytest.approx(1 - prob, abs=1e-5)


def test_another_moderator_stands_at_its_mean_unless_it_is_set():
    fitted = plain("x * w + x * years")
    assert fitted.johnson_neyman("x", "w")["years"].unique() == pytest.approx(
        [FRAME["years"].mean()]
    )
    for row in fitted.johnson_neyman("x", "w", at={"years": [2, 9]}).itertuples():
        test = fitted.hypothesis(f"x + {row.boundary} * x:w + {row.years} * x:years")
        assert test["p_value"].item() == pytest.approx(0.05)


def test_the_search_finds_every_boundary_of_a_curve():
    fitted = plain("x * w + I(w**2) + x:I(w**2)")
    along = np.linspace(FRAME["w"].min(), FRAME["w"].max(), 400)
    clear = fitted.slopes("x", at={"w": along})["p_value"].to_numpy() < 0.05
    found = fitted.johnson_neyman("x", "w")
    assert 0 < len(found) == found["in_range"].sum()
    assert found["boundary"].tolist() == pytest.approx(
        along[:-1][np.diff(clear)], abs=np.ptp(along) / 399
    )


def test_a_region_between_two_points_of_the_search_is_found():
    fitted = plain("code * years", FRAME.assign(y=FRAME["y"] + FRAME["code"]))
    along = np.linspace(FRAME["years"].min(), FRAME["years"].max(), 1500)
    least = fitted.slopes("code", at={"years": along})["p_value"].min()
    narrow = fitted.johnson_neyman("code", "years", prob=1 - 1.001 * least)["boundary"]
    assert len(narrow) == 2 and np.ptp(narrow) < np.ptp(along) / 48
    none = fitted.johnson_neyman("code", "years", prob=1 - 0.99 * least)
    assert none.empty and "boundary" in none and "is unclear from" in repr(none)
    assert "No boundary" in repr(dm.table(none))


def test_wrong_moderators(roles):
    for x, moderator, options, message in (
        ("within(x)", "arm", {}, "only 2 values"),
        ("within(x)", "wait", {}, "not a term"),
        ("within(x)", "center(w)", {"at": {"center(w)": 1}}, "takes every value"),
        ("within(x)", "w", {"at": {"center(w)": 1}}, "one variable"),
        ("within(x)", "w", {"at": {"place": "home"}}, "not a term"),
        ("within(x)", "within(x)", {}, "no interaction"),
    ):
        with pytest.raises(ValueError, match=message):
            roles.johnson_neyman(x, moderator, **options)
    # A raw x is no value of within(x).
    with pytest.raises(dm.FormulaError, match=r'"within\(x\)"'):
        roles.slopes("center(w)", at={"x": 3})


def test_a_surface_has_the_published_sums_of_coefficients():
    fitted = by_role("x + partner(x) + I(x**2) + x:partner(x) + I(partner(x)**2)")
    names = ("x", "partner(x)", "I(x**2)", "x:partner(x)", "I(partner(x)**2)")
    b1, b2, b3, b4, b5 = (f"{name}[M]" for name in names)
    sums = [
        f"{b1} + {b2}",
        f"{b3} + {b4} + {b5}",
        f"{b1} - {b2}",
        f"{b3} - {b4} + {b5}",
        f"{b3} - {b5}",
    ]
    found = fitted.surface("x", "partner(x)")
    assert list(found.index[5:]) == ["a1[M]", "a2[M]", "a3[M]", "a4[M]", "a5[M]"]
    assert_stored(found.iloc[5:], fitted.hypothesis(sums).to_dict("list"), rel=1e-8)
    assert "outside the data" in " ".join(
        fitted.surface("x", "partner(x)", centre=20).attrs["notes"]
    )


def test_a_surface_keeps_equal_answers_congruent_when_terms_are_centred_apart():
    def quadratic(x, z):
        return plain(f"{x} * {z} + I({x}**2) + I({z}**2)")

    expected = quadratic("I(x - 4)", "I(w - 4)").surface("I(x - 4)", "I(w - 4)")
    apart = quadratic("center(x)", "scale(w)")
    assert_stored(
        apart.surface("x", "w", centre=4), expected.to_dict("list"), ["estimate", "std_error"]
    )
    middle = apart.surface("x", "w", centre=(FRAME["x"].mean() + FRAME["w"].mean()) / 2)
    assert apart.surface("x", "w")["estimate"].tolist() == pytest.approx(
        middle["estimate"].tolist()
    )
    assert "does not mean equal answers" in " ".join(
        apart.surface("center(x)", "scale(w)").attrs["notes"]
    )


def test_a_surface_needs_a_polynomial_of_the_second_degree():
    for terms, message in (
        ("x * w", r"Add I\(x\*\*2\) and I\(w\*\*2\)"),
        (CURVED, "second degree"),
    ):
        with pytest.raises(dm.FormulaError, match=message):
            plain(terms).surface("x", "w")


def test_each_of_several_outcomes_answers_as_it_would_alone():
    data, mean = couples(FRAME), "x * w + place + (1 | {} | person)"
    formulas = f"hours ~ {mean.format('a')}", f"y ~ hours + {mean.format('b')}"
    both = model(data, *formulas, predictors="observed").fit_reml()
    alone = model(data, formulas[1], predictors="observed").fit_reml()
    for ask in (
        lambda fit: fit.slopes("x"),
        lambda fit: fit.johnson_neyman("x", "w"),
        lambda fit: fit.marginal_means("place").pairs(),
    ):
        own = pd.DataFrame(ask(both)).query("outcome == 'y'")
        assert own.index.str.startswith("y~").all()
        assert_stored(own, ask(alone).to_dict("list"), ["estimate", "upper", "df", "p_value"])
    assert set(both.slopes("hours")["outcome"]) == {"y"}
