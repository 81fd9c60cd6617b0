"""The formula language: what it means, and that nothing in it is ever ignored."""

import formulae
import numpy as np
import pandas as pd
import pytest
from generators import diary
from support import couples, model

import dyadmelsm as dm


def terms(text):
    return {frozenset(map(str, term.factors)) for term in dm.Formula(text).parts["mu"].terms}


def columns(data, text, **options):
    """The mean's columns, under the rows' names in the user's table."""
    built = model(data, text, **options, predictors="observed")
    design, frame = built._design, getattr(built.data, "frame", built.data)
    found = {column.label: column.values for column in design.predictors["mu"].columns}
    return pd.DataFrame(found, frame.index[design.rows]).sort_index()


@pytest.mark.parametrize("seed", range(40))
def test_term_algebra_agrees_with_formulae(seed):
    rng = np.random.default_rng(seed)
    names = iter(rng.permutation(list("abcdefgh")))

    def expression(depth):
        if depth == 0 or rng.random() < 0.2:
            return next(names)
        return f"({expression(depth - 1)} {rng.choice(['+', '*', ':'])} {expression(depth - 1)})"

    text = f"y ~ {expression(3)}"
    expected = [t.name.split(":") for t in formulae.model_description(text).common_terms]
    assert terms(text) == {frozenset(t) - {"Intercept"} for t in expected}


@pytest.mark.parametrize(
    ("text", "same"),
    [
        ("y ~ a/b", "y ~ a + a:b"),
        ("y ~ (a + b + c)^2", "y ~ a*b*c - a:b:c"),
        ("y ~ a - 1", "y ~ 0 + a"),
        ("y ~ -1 + a", "y ~ a + 0"),
        ("y~a:b+b:a", "y ~ 1 + a : b"),
    ],
)
def test_spellings(text, same):
    assert terms(text) == terms(same)


@pytest.mark.parametrize(
    ("formulas", "message"),
    [
        (["y ~ x w"], 'found "w" at character 7'),
        (["y ~ x +"], "found the end"),
        (["y ~ (x"], 'expected "\\)"'),
        (["y ~ x; w"], 'found ";"'),
        (["y x"], "expected an operator"),
        (["y ~ x ~ w"], "one ~"),
        (["y + x ~ w"], "one column"),
        (["y ~ x^2"], "I\\(x\\^2\\)"),
        (["y ~ x*x"], "I\\(x\\*\\*2\\)"),
        (["y ~ 2*x"], "not a term"),
        (["y ~ x - w"], "not there"),
        (["y ~ x | person"], "out of place"),
        (["y ~ x:(1 | person)"], "out of place"),
        (["y ~ x - (1 | person)"], "out of place"),
        (["y ~ (1 | a | b | person)"], "not a random-effects term"),
        (["y ~ (0 | person)"], "no effects"),
        (["y ~ (1 | log(x))"], "group by columns"),
        (["y ~ shared(x):w"], "interaction"),
        (["y ~ ar(2)"], "ar\\(1\\)"),
        (["y ~ lag(x, 0)"], "whole number"),
        (["y ~ lag(x, 1, 2)"], "too many"),
        (["y ~ center(x, scale=True)"], "unexpected keyword"),
        (["y ~ witin(x)"], 'Did you mean "within"'),
        (["y ~ __import__('os')"], "not available"),
        (["y ~ " + "(" * 99 + "x" + ")" * 99], "nest"),
        (["y ~ x", "sigam ~ x"], 'Did you mean "sigma"'),
        (["y ~ x", "sigma ~ x", "sigma ~ w"], "two formulas"),
        (["y ~ x", "sigma ~ ar(1)"], "Move it"),
        (["y ~ x", "sigma ~ lag(y)"], "center\\(lag\\(y\\)\\)"),
        (["y ~ within(y)"], "predict itself"),
        (["y ~ between(y)"], "predict itself"),
        (["y ~ dyad_mean(y)"], "predict itself"),
        (["y ~ (1 | person)", "tau_mu ~ (1 | dyad)"], "no random effects"),
        (["y ~ (1 | person)", "tau_sigma ~ c"], "has none by person"),
    ],
)
def test_refused_formulas(formulas, message):
    with pytest.raises(dm.FormulaError, match=message):
        model(couples(diary(0, couples=6, days=5)), *formulas)


def test_a_bambi_formula_does_as_well():
    import bambi

    data, texts = couples(diary(0)), ("y ~ x + (1|person)", "sigma ~ x")
    assert repr(dm.Model(bambi.Formula(*texts), data)) == repr(model(data, *texts))


@pytest.mark.parametrize("seed", range(8))
def test_transforms_equal_pandas_on_shuffled_data_with_gaps(seed):
    frame = diary(seed, couples=9, days=8, missing=0.25).sample(frac=1, random_state=seed)
    key, person = ["dyad", "role", "day"], ["dyad", "role"]
    other = frame.assign(role=frame["role"].map({"F": "M", "M": "F"}))
    means, persons = frame.groupby(person)["x"].transform("mean"), frame.groupby(person).first()

    def looked_up(table, values, days=0):
        known = table[key].assign(day=table["day"] + days, value=values)
        return frame[key].merge(known, how="left")["value"].set_axis(frame.index)

    lag = looked_up(frame, frame["x"], 1)
    couple = frame.groupby("dyad")["c"].first()
    expected = {
        "lag(x)": lag,
        "lag(x, 2)": looked_up(frame, frame["x"], 2),
        "partner(x)": looked_up(other, frame["x"]),
        "lag(partner(x))": looked_up(other, frame["x"], 1),
        "partner(lag(x))": looked_up(other, frame["x"], 1),
        "within(x)": frame["x"] - means,
        "within(partner(x))": looked_up(other, frame["x"] - means),
        "within(lag(x))": lag - lag.groupby([frame["dyad"], frame["role"]]).transform("mean"),
        "between(x)": means - frame.groupby(person)["x"].mean().mean(),
        "partner(w)": other.join(persons["w"], on=person, rsuffix="_other")["w_other"],
        "center(x)": frame["x"] - frame["x"].mean(),
        "center(w)": frame["w"] - persons["w"].mean(),
        "scale(c)": (frame["c"] - couple.mean()) / couple.std(),
        "dyad_mean(x)": (frame["x"] + looked_up(other, frame["x"])) / 2,
        "I(-x**2 / 2 + log(day))": -(frame["x"] ** 2) / 2 + np.log(frame["day"]),
        "I(group == 'b')": (frame["group"] == "b") * 1.0,
    }
    for term, values in expected.items():
        found = columns(couples(frame), f"y ~ {term}")[term]
        pd.testing.assert_series_equal(found, values.dropna().sort_index(), check_names=False)


def test_blank_rows_for_missed_days_change_nothing():
    full = diary(1, couples=9, days=8)
    missed = np.random.default_rng(1).random(len(full)) < 0.25
    blank = full.assign(y=full["y"].mask(missed), x=full["x"].mask(missed))
    text = (
        "y ~ within(lag(y)) + within(partner(x)) + between(partner(x)) + center(lag(x)) + center(w)"
    )
    pd.testing.assert_frame_equal(*(columns(couples(f), text) for f in (blank, full[~missed])))
    one, other = (model(couples(f), text)._design.joint for f in (blank, full[~missed]))
    assert one.names == other.names
    for ours, theirs in zip(one.outcomes, other.outcomes, strict=True):
        np.testing.assert_array_equal(ours.values, theirs.values)


def test_transforms_come_before_incomplete_rows_are_dropped():
    frame = diary(2).assign(v=lambda d: d["v"].mask(d["x"] > 1))
    found = columns(frame, "y ~ center(x) + v")["center(x)"]
    assert found.to_numpy() == pytest.approx((frame["x"] - frame["x"].mean())[frame["x"] <= 1])


def test_a_lag_never_jumps_a_gap():
    frame = diary(3, days=10).query("day <= 6 or day == 10")
    kept = columns(couples(frame), "y ~ lag(x)").index
    assert sorted(frame.loc[kept, "day"].unique()) == [2, 3, 4, 5, 6]
    assert model(couples(frame), "y ~ lag(x)")._design.n_rows == len(frame)


@pytest.mark.parametrize(
    "text",
    [
        "y ~ k * x",
        "y ~ 0 + k + k:x",
        "y ~ C(k, Sum) + group",
        "y ~ C(k, Treatment('q'))",
        "y ~ bs(x, df=4) + poly(w, 2)",
    ],
)
def test_coding_equals_formulae(text):
    frame = diary(4).assign(k=lambda d: np.array(list("pqr"))[d["day"] % 3])
    expected = formulae.design_matrices(text, frame).common.design_matrix
    assert columns(frame, text).to_numpy() == pytest.approx(expected)


def test_categories_keep_their_order_and_print_their_reference():
    frame = diary(5).assign(group=lambda d: pd.Categorical(d["group"], ["b", "unused", "a"]))
    assert list(columns(frame, "y ~ group")) == ["Intercept", "group[a]"]
    assert 'reference level of group is "b"' in repr(model(frame, "y ~ group"))
    assert "reference level" not in repr(model(frame, "y ~ 0 + group"))


def test_awkward_names_work():
    frame = diary(6).rename(columns={"x": "my x (%)", "w": "Größe.", "c": "class"})
    found = columns(frame, "y ~ `my x (%)` + center(Größe.) + class")
    assert found.iloc[:, 1].equals(frame["my x (%)"])
    assert found.shape[1] == 4


@pytest.mark.parametrize("intercept", ["", "0 + "])
@pytest.mark.parametrize("contrast", ["Treatment", 'Treatment("b")', "Sum", 'Sum("a")'])
def test_categories_are_coded_as_by_formulae(intercept, contrast):
    from formulae import design_matrices

    frame = pd.DataFrame({"g": list("abcd") * 3, "y": np.arange(12.0) ** 2})
    text = f"y ~ {intercept}C(g, {contrast})"
    design = dm.Model(text, frame)._design
    columns, theirs = design.predictors["mu"].columns, design_matrices(text, frame).common
    theirs = theirs.as_dataframe().iloc[design.rows]
    assert np.array_equal(np.column_stack([column.values for column in columns]), theirs)
    assert [c.label.split(")")[-1] for c in columns] == [name.split(")")[-1] for name in theirs]
