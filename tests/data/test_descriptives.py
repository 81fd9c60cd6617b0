"""A paper's first table, against pandas, an ANOVA by hand, and the truth of a simulated world."""

import numpy as np
import pandas as pd
import pytest
from reading import html_tables
from support import couples

import dyadmelsm as dm

SERIES = ["x F", "y F", "x M", "y M"]
WITHIN = np.array([[1, 0.5, 0.3, 0], [0.5, 1, -0.2, 0.1], [0.3, -0.2, 1, -0.4], [0, 0.1, -0.4, 1]])
BETWEEN = np.array([[1, -0.5, 0.5, 0], [-0.5, 1, -0.3, 0.3], [0.5, -0.3, 1, 0.3], [0, 0.3, 0.3, 1]])


def world(n, days):
    """Levels have an SD of 1 for women and 2 for men, and deviations one of 1."""
    rng = np.random.default_rng(3)
    levels = rng.multivariate_normal(np.zeros(4), BETWEEN, (n, 1)) * [1, 1, 2, 2]
    values = levels + rng.multivariate_normal([3, 5, 4, 6], WITHIN, (n, days))
    keys = pd.MultiIndex.from_product(
        [range(n), range(days), ["F", "M"]], names=["dyad", "day", "role"]
    )
    frame = pd.DataFrame(values.reshape(-1, 2), keys, ["x", "y"]).reset_index()
    person = 2 * frame["dyad"] + (frame["role"] == "M")
    items = {name: frame["x"] + rng.normal(size=len(frame)) for name in "abc"}
    age, years = rng.normal(30, 5, 2 * n)[person], rng.normal(8, 3, n)[frame["dyad"]]
    return frame.assign(id=person, age=age, years=years, **items)


SMALL, ONCE = world(30, 5), world(60, 1)


def shown(found, **options):
    """The table's rows of variables, by the columns' headings."""
    head, *rows = html_tables(dm.table(found, **options)._repr_html_())[0]
    return pd.DataFrame([row for row in rows if len(row) > 1], columns=head)


def matrix(table):
    cells = table[[name for name in table if name.isdigit()]]
    return cells.replace({"": "nan", "—": "1"}).map(lambda x: float(x.replace("−", "-"))).to_numpy()


def icc_by_hand(rows):
    by_person = rows.pivot(index="id", columns="day", values="x")
    k = by_person.shape[1]
    between, within = k * by_person.mean(axis=1).var(), by_person.var(axis=1).mean()
    return (between - within) / (between + (k - 1) * within)


def test_each_variable_is_counted_over_its_own_units():
    kept = SMALL[(SMALL["day"] < 2) | (SMALL["dyad"] % 3 > 0)]
    found = couples(kept).descriptives(["x", "age", "years"]).statistics
    men = kept[kept["role"] == "M"]
    expected = {
        "x[M]": men["x"],
        "age[M]": men.drop_duplicates("id")["age"],
        "years": kept.drop_duplicates("dyad")["years"],
    }
    assert list(found.index) == ["x[F]", "x[M]", "age[F]", "age[M]", "years"]
    for name, values in expected.items():
        own = found.loc[name, ["n", "mean", "sd", "min", "max"]]
        assert list(own) == pytest.approx(list(values.agg(["count", "mean", "std", "min", "max"])))


def test_the_icc_is_an_anovas_for_each_role_or_for_all():
    by_role = couples(SMALL).descriptives("x").statistics["icc"]
    assert list(by_role) == pytest.approx([icc_by_hand(own) for _, own in SMALL.groupby("role")])
    for data in (
        couples(SMALL, partner=None, person="id"),
        dm.DyadData(SMALL, person="id", day="day"),
    ):
        assert data.descriptives("x").statistics["icc"].item() == pytest.approx(icc_by_hand(SMALL))


def test_the_table_recovers_a_known_world():
    data = couples(world(1500, 4)).score("scale", ["a", "b", "c"])
    table = shown(data.descriptives(["x", "y"]))
    assert list(table["Variable"]) == ["1. x", "2. y", "3. x", "4. y"]
    # The largest standard errors are .015 within persons, .032 between them, and .014 for an ICC.
    assert np.tril(matrix(table)) == pytest.approx(np.tril(WITHIN), abs=0.06)
    assert np.triu(matrix(table)) == pytest.approx(np.triu(BETWEEN), abs=0.12)
    assert list(table["ICC"].astype(float)) == pytest.approx([0.5, 0.5, 0.8, 0.8], abs=0.05)
    table = shown(data.descriptives("scale"))
    assert list(table["ω within"].astype(float)) == pytest.approx([0.75, 0.75], abs=0.03)


def test_one_occasion_has_pearsons_correlations_and_cronbachs_alpha():
    data = couples(ONCE, day=None).score("scale", ["a", "b", "c"])
    table = shown(data.descriptives(["scale", "y", "years"]), digits=5)
    wide = data.frame.pivot(index="dyad", columns="role", values=["scale", "y", "years"])
    order = [("scale", "F"), ("y", "F"), ("scale", "M"), ("y", "M"), ("years", "F")]
    expected = np.where(np.tri(5), wide[order].corr(), np.nan)[:, :4]
    assert matrix(table) == pytest.approx(expected, abs=1e-5, nan_ok=True)
    items = ONCE.loc[ONCE["role"] == "M", ["a", "b", "c"]]
    alpha = 1.5 * (1 - items.var().sum() / items.sum(axis=1).var())
    assert float(table["α"][2]) == pytest.approx(alpha, abs=1e-5)
    assert "ICC" not in table


def test_exchangeable_members_enter_in_both_orders():
    data = couples(ONCE, day=None, partner=None, person="id")
    table = shown(data.descriptives(["x", "y"]), digits=5)
    own = ONCE[["x", "y"]].to_numpy()
    doubled = np.hstack([own, own.reshape(-1, 2, 2)[:, ::-1].reshape(-1, 2)])
    expected = np.where(np.tri(4), np.corrcoef(doubled.T), np.nan)[:, :2]
    assert matrix(table) == pytest.approx(expected, abs=1e-5, nan_ok=True)


def test_individuals_have_their_own_correlations_and_no_word_of_couples():
    found = dm.DyadData(SMALL, person="id", day="day").descriptives(["x", "y"])
    deviations = SMALL[["x", "y"]] - SMALL.groupby("id")[["x", "y"]].transform("mean")
    assert matrix(shown(found))[1, 0] == pytest.approx(deviations.corr().iloc[1, 0], abs=0.01)
    for text in (repr(found), repr(dm.table(found))):
        assert "couple" not in text.lower()
        assert "partner" not in text.lower()


def test_what_one_role_was_never_asked_stands_under_the_other():
    frame = SMALL.assign(age=SMALL["age"].where(SMALL["role"] == "M"))
    found = couples(frame).descriptives(["x", "age"]).statistics
    assert list(found.index) == ["x[F]", "x[M]", "age[M]"]
    assert list(found.loc["age[M]", ["level", "n"]]) == ["person", 30]


def test_other_coefficients_are_those_of_reliability():
    data = couples(SMALL).score("scale", ["a", "b", "c"])
    found = data.descriptives(["scale", "y"], reliability=["Rc", "RkR"]).statistics
    assert found.loc["scale[M]", "RkR"] == data.reliability("scale").loc["RkR[M]", "estimate"]
    assert "omega_within" not in found


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((["x", "x"],), "each variable once"),
        (([],), "each variable once"),
        ((["xx"],), 'Did you mean "x"'),
        (("x", "RKR"), 'Did you mean "RkR"'),
        (("x", "Rc"), r"score\(\)"),
        (("x", None, 95), "between 0 and 1"),
        ((3,), "names must be"),
    ],
)
def test_wrong_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        couples(SMALL).descriptives(*arguments)


def test_a_table_without_correlations_within_persons_says_what_its_own_are():
    alone = dm.DyadData(SMALL[SMALL["role"] == "F"], person="dyad", day="day")
    printed = " ".join(str(dm.table(alone.descriptives(["y", "age"]))).split())
    assert "Correlations are between persons, and are corrected" in printed
