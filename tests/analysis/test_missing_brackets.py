"""The note on a predictor of sigma or rho that has no random intercept beside it."""

import re

import numpy as np
import pytest
from generators import diary
from scipy import stats
from support import couples, model, short_fit

import dyadmelsm as dm
from dyadmelsm.analysis.missing_brackets import missing_bracket_notes

FRAME = diary(1, couples=30, days=20, rho=0.3, scale_sd=0.5)
FRAME = FRAME.assign(z=np.random.default_rng(1).standard_normal(30)[FRAME["dyad"].factorize()[0]])
WOMEN, MEAN = FRAME[FRAME["role"] == "F"], "y ~ (1 | person)"


def followed(formulas, note):
    bracket, part = re.search(r"Add (\(.*?\)) to the (\S+) formula", note).groups()
    return [f"{text} + {bracket}" if text.startswith(part) else text for text in formulas]


@pytest.mark.parametrize(
    ("data", "formulas", "bracket"),
    [
        (couples(FRAME), [MEAN, "sigma ~ z"], "(1 | person)"),
        (couples(FRAME), [MEAN, "sigma ~ x + (0 + x | person)"], "(1 | person)"),
        (couples(FRAME), [MEAN, "sigma ~ z + (1 | dyad)"], "(1 | person)"),
        (couples(FRAME), [MEAN, "sigma ~ (1 | person)", "rho ~ z"], "(1 | dyad)"),
        (dm.DyadData(WOMEN, person="dyad", day="day"), [MEAN, "sigma ~ z"], "(1 | person)"),
        (WOMEN.rename(columns={"dyad": "id"}), ["y ~ (1 | id)", "sigma ~ z"], "(1 | id)"),
    ],
)
def test_the_bracket_that_is_named_ends_the_note(data, formulas, bracket):
    (note,) = missing_bracket_notes(model(data, *formulas)._design)
    assert bracket in note
    assert not missing_bracket_notes(model(data, *followed(formulas, note))._design)


@pytest.mark.parametrize(
    ("data", "formulas"),
    [
        (couples(FRAME), [MEAN]),
        (couples(FRAME), ["y ~ lag(y) + (1 | person)"]),
        (couples(FRAME[FRAME["day"] == 1], day=None), ["y ~ 1", "sigma ~ z", "rho ~ z"]),
        (WOMEN, ["y ~ 1", "sigma ~ z"]),
    ],
)
def test_no_note_without_a_predictor_or_repeated_answers(data, formulas):
    assert not missing_bracket_notes(model(data, *formulas)._design)


def test_following_the_note_gives_about_the_error_of_a_regression_of_couples_log_sds():
    formulas, data = [MEAN, "sigma ~ z"], couples(FRAME)
    built = model(data, *formulas, distinguishable=False)
    without = short_fit(built)
    (note,) = missing_bracket_notes(built._design)
    mended = short_fit(model(data, *followed(formulas, note), distinguishable=False))
    compared = dm.compare({"without": without, "mended": mended})
    for table in (without.summary(), without.hypothesis("sigma~z > 0"), without.icc(), compared):
        assert note in " ".join(str(table).split())
    assert "Add (1 |" not in f"{mended.summary()} {built.fit_ml().summary()}"
    log_sds = np.log(FRAME.groupby(["dyad", "role"])["y"].std()).groupby("dyad").mean()
    expected = stats.linregress(FRAME.groupby("dyad")["z"].first(), log_sds).stderr
    assert without.summary().loc["sigma~z", "std_error"] < expected / 2
    assert mended.summary().loc["sigma~z", "std_error"] == pytest.approx(expected, rel=0.3)
