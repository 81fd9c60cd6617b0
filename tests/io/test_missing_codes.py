"""Codes and wild values are refused, honest tails pass, and each remedy leads to the right data."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from generators import diary
from support import couples, model

import dyadmelsm as dm
from dyadmelsm.io.missing import (
    answers,
    refuse_codes_among_levels,
    refuse_misspelled_levels,
    undeclared_codes,
)
from dyadmelsm.io.readers import read_keyed


@pytest.fixture
def frame():
    table = diary(0, couples=10, days=10)[["dyad", "role", "day", "y", "x"]]
    return table.assign(rating=table.index % 7 + 1)


def remedies(call):
    """Each value of missing= that the refusal offers."""
    with pytest.raises(dm.DataError) as refusal:
        call()
    return [json.loads(text) for text in re.findall(r"missing=(\{.*?\})", str(refusal.value))]


def mean(data):
    return dm.Model("rating ~ 1", data).fit_ml().summary()["estimate"].iloc[0]


@pytest.mark.parametrize("value", [-99, -9, 99, 999, -999, 55, 1000000])
def test_a_code_or_wild_value_is_never_averaged_in(frame, value):
    frame = frame.assign(rating=frame["rating"].mask(frame.index == 5, value))
    data = couples(frame)
    for use in (
        lambda: model(data, "rating ~ x"),
        lambda: model(data, "y ~ within(partner(rating))"),
        lambda: model(frame, "y ~ rating"),
        lambda: data.score("total", ["rating"]),
        lambda: data.assign(half=lambda d: d["rating"] / 2),
        data.describe,
    ):
        with pytest.raises(dm.DataError, match=f'"rating" holds "{value}" in row 5'):
            use()
    recoded = data.assign(rating=lambda d: d["rating"].replace(value, np.nan))
    assert "1 without rating" in repr(model(recoded, "rating ~ x"))


@pytest.mark.parametrize(
    ("low", "high", "codes"),
    [
        (-50, 50, [-999]),
        (-50, 50, [-99]),
        (-100, 100, [-9999]),
        (0, 600, [9999]),
        (0, 600, [999]),
        (1, 7, [-9, -8]),
        (1, 7, [77, 88, 99]),
        (0, 24, [99]),
        (0, 100, [-99, -1]),
        (-1, 1, [-99]),
        (1, 7, [-99, 1000000]),
        (1, 7, [-1000000, 20000]),
    ],
)
def test_both_remedies_lead_to_the_data_that_were_meant(frame, tmp_path, low, high, codes):
    true = np.linspace(low, high, len(frame)).round()
    is_coded = np.arange(len(frame)) % 30 == 7
    frame = frame.assign(rating=np.where(is_coded, np.resize(np.repeat(codes, 30), 200), true))
    frame = frame.assign(other=codes[0])
    declare, keep = remedies(lambda: mean(frame))
    assert (declare, keep) == ({"rating": codes}, {"rating": []})
    frame.to_csv(tmp_path / "diary.csv", index=False)
    for source in (frame, tmp_path / "diary.csv"):
        assert mean(dm.read_table(source, missing=declare)) == pytest.approx(true[~is_coded].mean())
        assert mean(dm.read_table(source, missing=keep)) == pytest.approx(frame["rating"].mean())
        for missing, meant in ((declare, true[~is_coded]), (keep, frame["rating"])):
            found = couples(source, missing=missing).describe().variables["mean"]
            assert found[["rating", "other"]].tolist() == pytest.approx([meant.mean(), codes[0]])
    assert not frame.attrs


def test_a_true_value_is_kept_in_that_column_alone_and_in_later_steps(frame):
    wild = frame["rating"].mask(frame.index == 5, 1e6)
    data = couples(frame.assign(Rating=wild, rating=None, z=wild).drop(columns="rating"))
    data = couples(data.frame, missing={"rating": []}).query("day < 9").assign(one=1)
    fit = model(data, "y ~ rating").fit_ml()
    assert len(fit.predict()) == len(data.frame)
    with pytest.raises(dm.DataError, match='"z" holds'):
        model(data, "y ~ z")


def test_words_among_numbers_can_be_declared_or_made_categories(frame, tmp_path):
    halves = frame["rating"] + 0.5
    words = np.resize(["skipped", "?", *[""] * 8], len(frame))
    written = halves.astype(str).str.replace(".", ",").mask(words != "", words)
    frame.assign(rating=written, y=1, x=2).to_csv(tmp_path / "diary.csv", sep=";", index=False)
    (declare,) = remedies(lambda: mean(tmp_path / "diary.csv"))
    assert sorted(declare["rating"]) == ["?", "skipped"]
    table = dm.read_table(tmp_path / "diary.csv", missing=declare)
    assert mean(table) == pytest.approx(halves[words == ""].mean())
    mixed = frame.assign(kids=np.resize(["0", "1", "2+"], len(frame)))
    with pytest.raises(dm.DataError, match=r"C\(kids\)"):
        model(mixed, "y ~ kids")
    assert sum("kids" in name for name in model(mixed, "y ~ C(kids)").fit_ml().summary().index) == 2


@pytest.mark.parametrize("dtype", [float, str, "category"])
def test_a_code_among_levels(dtype):
    table = pd.DataFrame({"region": [1, 2, 3, -99, 2, 1]}).astype(dtype)
    declare, keep = remedies(lambda: refuse_codes_among_levels(table["region"]))
    for missing, levels in ((declare, 3), (keep, 4)):
        region = dm.read_table(table, missing=missing)["region"]
        refuse_codes_among_levels(region)
        assert region.nunique() == levels


@pytest.mark.parametrize("slip", ["Home", "home.", "ｈｏｍｅ"])
def test_a_level_in_another_spelling(slip):
    table = pd.DataFrame({"place": ["home", "home ", slip, "work", None]})
    (keep,) = remedies(lambda: refuse_misspelled_levels(table["place"]))
    refuse_misspelled_levels(dm.read_table(table, missing=keep)["place"])
    refuse_misspelled_levels(table["place"].replace(slip, "home"))


def test_a_wide_table_hands_on_the_codes_of_its_long_variables():
    wide = pd.DataFrame({"pa_f": [1, -9], "pa_m": [-9, 2], "age": [30, 999]})
    table = read_keyed(wide, [], missing={"pa": [-9], "age": [999]}, is_wide=True)
    assert table.other_codes == {"pa": [-9]}
    assert table.frame.isna().sum().tolist() == [0, 0, 1]


def test_a_real_99_passes():
    n = np.arange(80)
    for others in (18 + n % 60, n % 30, 20 + n % 10, 100 - n % 3, n - 40):
        assert answers(pd.Series([*others, 99]))[-1] == 99


HONEST = {
    "incomes": lambda rng, n: rng.lognormal(10, 1.5, n).round(),
    "wealth": lambda rng, n: 1000 * rng.pareto(1.5, n),
    "drinks": lambda rng, n: rng.negative_binomial(0.3, 0.15, n),
    "rare events": lambda rng, n: rng.poisson(0.05, n),
    "reaction times": lambda rng, n: (250 + rng.lognormal(5.5, 1, n)).round(),
    "minutes": lambda rng, n: (rng.random(n) < 0.15) * 5 * np.ceil(rng.lognormal(1.5, 1.2, n)),
    "sliders near 0": lambda rng, n: (100 * rng.beta(0.3, 4, n)).round(),
    "changes": lambda rng, n: (3 * rng.standard_t(4, n)).round(),
}


@pytest.mark.parametrize("kind", HONEST)
def test_honest_tails_pass(kind):
    rng = np.random.default_rng(0)
    samples = [HONEST[kind](rng, n).astype(float) for n in (40, 200, 3000) for _ in range(150)]
    assert np.mean([bool(undeclared_codes(pd.Series(x), x)) for x in samples]) < 0.02


@pytest.mark.parametrize(("top", "codes"), [(5, [9]), (7, [9]), (5, [8, 9]), (7, [-1])])
def test_a_short_code_beside_a_well_used_scale_is_found(top, codes):
    ratings = np.append(np.random.default_rng(0).integers(1, top + 1, 600), codes)
    assert undeclared_codes(pd.Series(ratings), ratings.astype(float)) == codes


def test_the_gaps_in_a_thin_tail_are_no_sign_of_a_code():
    rng = np.random.default_rng(0)
    counts = [rng.negative_binomial(2, p, 1000) for p in rng.uniform(0.5, 0.9, 300)]
    years = np.repeat([1, 2, 3, 4, 5, 5, 4, 9], 60)
    for values in (*counts, years, rng.integers(0, 10, 600), rng.integers(-1, 4, 600)):
        assert undeclared_codes(pd.Series(values), values.astype(float)) == []
