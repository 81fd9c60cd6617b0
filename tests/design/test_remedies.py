"""Each refusal of a formula, and what happens to someone who does what it says."""

import re

import numpy as np
import pytest
from generators import diary
from support import couples, model

import dyadmelsm as dm

FRAME = diary(0, couples=12, days=8)
RNG, N = np.random.default_rng(0), len(FRAME)
FRAME = FRAME.assign(
    z=RNG.normal(size=N),
    age=lambda d: RNG.normal(size=26)[2 * d["dyad"] + (d["role"] == "M")],
    years=lambda d: RNG.normal(size=13)[d["dyad"]],
    place=RNG.choice(["home", "out", "work"], N),
    company=RNG.choice(["alone", "others"], N),
    mood=RNG.choice(["low", "middle", "high"], N),
    yes=RNG.integers(0, 2, N),
    count=RNG.integers(0, 5, N),
    group=lambda d: d["dyad"] < 5,
    flat=lambda d: d["y"] * d["group"],
    pain=lambda d: d["x"].where(d["role"] == "F"),
)
DATA, PLAIN = couples(FRAME), {"data": FRAME}
ONCE = {"data": couples(FRAME.query("day == 1"), day=None)}
ONE_EMPTY = {"data": DATA.query("not (role == 'F' and place == 'out' and company == 'others')")}
ALONE = {"data": dm.DyadData(FRAME.query("role == 'F'"), person="dyad", day="day")}
BINARY, COUNTS, ORDINAL = ({"family": name} for name in ("bernoulli", "poisson", "cumulative"))
EXCHANGEABLE = {"distinguishable": False}
P = "(1 | person)"

# What was written, its options, the advice; then what follows the advice, and its options.
REMEDIES = [
    ("y ~ ar(1)", PLAIN, "day=...", "y ~ ar(1)", {}),
    ("y ~ 1; rho ~ 1", PLAIN, "dyad=..., partner=...", "y ~ 1; rho ~ 1", {}),
    ("y ~ lag(x)", PLAIN, "person=..., day=...", "y ~ lag(x)", ALONE),
    ("y ~ 1; rho ~ 1", ALONE, "Remove it", "y ~ 1", ALONE),
    ("y ~ shared(x)", ALONE, "Remove it", "y ~ x", ALONE),
    ("y ~ partner(x)", ALONE, "pass dyad=", "y ~ partner(x)", {}),
    ("y ~ (1 | role)", {}, "group by person", f"y ~ {P}", {}),
    ("y ~ role", {}, "distinguishable=False", "y ~ role", EXCHANGEABLE),
    ("y ~ partner(y) + (1 | dyad)", {}, "Group by person", f"y ~ partner(y) + {P}", {}),
    ("y ~ (1 | dyad:day); rho ~ 1", {}, "Keep one", "y ~ (1 | dyad:day)", {}),
    ("y ~ 1; tau_mu ~ age", {}, f"Add {P}", f"y ~ {P}; tau_mu ~ age", {}),
    ("y ~ 1; tau_mu ~ age", ONCE, "Remove tau_mu", "y ~ 1", ONCE),
    ("y ~ (1 | dyad); tau_sigma ~ years", PLAIN, "Add (1 | dyad)",
     "y ~ (1 | dyad); sigma ~ (1 | dyad); tau_sigma ~ years", PLAIN),
    (f"y ~ {P} + (x | person)", {}, "(0 + x | person)", f"y ~ {P} + (0 + x | person)", {}),
    ("y ~ (1 | a | person) + (1 | a | dyad)", {}, "another ID",
     "y ~ (1 | a | person) + (1 | b | dyad)", {}),
    ("y ~ (1 | a | person); sigma ~ between(y) + (1 | a | person)", {}, "Remove the ID",
     f"y ~ {P}; sigma ~ between(y) + {P}", {}),
    ("y ~ (1 | a | person) + (1 | a | day)", {}, "its own ID",
     "y ~ (1 | a | person) + (1 | b | day)", {}),
    (f"y ~ 1; rho ~ {P}", {}, "Group by dyad", "y ~ 1; rho ~ (1 | dyad)", {}),
    ("y ~ 1; rho ~ x", {}, "dyad_mean(x)", "y ~ 1; rho ~ dyad_mean(x)", {}),
    ("y ~ 1; rho ~ place", {}, 'dyad_mean(I(place == "out"))',
     'y ~ 1; rho ~ dyad_mean(I(place == "out"))', {}),
    ("y ~ 1; rho ~ years + years:x", {}, "dyad_mean(years):dyad_mean(x)",
     "y ~ 1; rho ~ years + dyad_mean(years):dyad_mean(x)", {}),
    ("y ~ 1; rho ~ poly(x, 2)", {}, "poly(dyad_mean(x), 2)", "y ~ 1; rho ~ poly(dyad_mean(x), 2)", {}),
    ("y ~ (1 | dyad); tau_mu ~ age", {}, "dyad_mean(age)",
     "y ~ (1 | dyad); tau_mu ~ dyad_mean(age)", {}),
    ("y ~ (age | person)", {}, "tau_mu ~ age", f"y ~ {P}; tau_mu ~ age", {}),
    (f"y ~ {P}", ONCE, "Remove the", "y ~ 1", ONCE),
    ("y ~ (x | dyad)", ONCE, "Remove that random slope", "y ~ (1 | dyad)", ONCE),
    ("y ~ 1; rho ~ (1 | dyad)", ONCE, "Remove the", "y ~ 1; rho ~ 1", ONCE),
    ("y ~ (lag(y) | place)", {}, "Remove that random slope", "y ~ lag(y) + (1 | place)", {}),
    (f"y ~ lag(y) + {P}; tau_mu ~ x", {}, "time-invariant", f"y ~ lag(y) + {P}; tau_mu ~ age", {}),
    ("y ~ lag(y):lag(partner(y))", {}, "Remove that interaction", "y ~ lag(y) + lag(partner(y))", {}),
    ("y ~ 1; sigma ~ lag(y)", {}, "center(lag(y))", "y ~ 1; sigma ~ center(lag(y))", {}),
    (f"y ~ {P}; sigma ~ y", {}, "sigma ~ between(y)", f"y ~ {P}; sigma ~ between(y)", {}),
    ("yes ~ ar(1)", BINARY, "Use lag(yes)", "yes ~ lag(yes)", BINARY),
    ("y ~ lag(y) + ar(1)", {}, "lag(y) + lag(y, 2)", "y ~ lag(y) + lag(y, 2)", {}),
    ("yes ~ 1; rho ~ 1", BINARY | {"link": "logit"}, 'link="probit"', "yes ~ 1; rho ~ 1",
     BINARY | {"link": "probit"}),
    ("count ~ 1; rho ~ 1", COUNTS, "(1 | dyad:day) in the mean", "count ~ (1 | dyad:day)", COUNTS),
    ("count ~ 1; sigma ~ x", COUNTS, "Remove the formula", "count ~ 1", COUNTS),
    ("count ~ offset(lag(count))", COUNTS, "a predictor instead, as in I(lag(count))",
     "count ~ I(lag(count))", COUNTS),
    ("mood ~ 1", ORDINAL, 'C(mood, levels=["low", "middle", "high"])',
     'C(mood, levels=["low", "middle", "high"]) ~ 1', ORDINAL),
    ("y ~ log(place)", {}, 'I(place == "home")', 'y ~ I(place == "home")', {}),
    ("y ~ within(poly(x, 2))", {}, "outermost", "y ~ poly(within(x), 2)", {}),
    ("y ~ poly(x, 1000000)", {}, "3 to 5", "y ~ poly(x, 3)", {}),
    ("y ~ bs(x, df=1000000000)", {}, "3 to 5", "y ~ bs(x, df=3)", {}),
    ("y ~ x:x", {}, "I(x**2)", "y ~ I(x**2)", {}),
    ("y ~ shared(x):z", {}, "shared(x * z)", "y ~ shared(x * z)", {}),
    ("y ~ (shared(x) | person)", {}, "group by dyad", "y ~ (x | dyad)", {}),
    ("y ~ pain + partner(pain)", {}, 'Only "F" answered pain', "y ~ pain", {}),
    ("y ~ place * company", ONE_EMPTY, "shared(place:company)",
     "y ~ place + company + shared(place:company)", ONE_EMPTY),
    (f"flat ~ group + {P}; sigma ~ group", {}, 'remove "group" from the formula of sigma',
     f"flat ~ group + {P}; sigma ~ 1", {}),
]  # fmt: skip


def built(text, options):
    return dm.Model(dm.Formula(*text.split("; ")), **{"data": DATA, **options})


@pytest.mark.parametrize(
    ("wrong", "options", "advice", "right", "new_options"), REMEDIES, ids=[r[0] for r in REMEDIES]
)
def test_a_remedy_leads_to_a_model(wrong, options, advice, right, new_options):
    with pytest.raises((dm.FormulaError, dm.DataError), match=re.escape(advice)):
        built(wrong, options)
    assert built(right, new_options)._design.n_rows


def compared(*models):
    return dm.compare({str(n): each.fit_ml() for n, each in enumerate(models)})


@pytest.mark.parametrize("data", [FRAME, DATA])
def test_an_outcome_and_its_transform_are_not_sent_to_other_rows(data):
    with pytest.raises(dm.DataError, match="transform") as refusal:
        compared(model(data, "y ~ x"), model(data, "exp(y) ~ x"))
    assert "on_rows_of" not in str(refusal.value)


def test_the_remedies_for_different_rows():
    gaps = FRAME.assign(x=FRAME["x"].mask(FRAME["day"] == 2), z=FRAME["z"].mask(FRAME["day"] == 3))
    none, with_x, with_z, both = (model(gaps, f"y ~ {t}") for t in ("1", "x", "z", "x + z"))
    with pytest.raises(dm.DataError, match="on_rows_of"):
        compared(none, with_x)
    assert len(compared(none.on_rows_of(with_x), with_x)) == 2
    with pytest.raises(dm.DataError, match="one with all of them"):
        compared(with_x, with_z)
    assert len(compared(with_x.on_rows_of(both), with_z.on_rows_of(both))) == 2
    fewer = model(FRAME[10:], "y ~ 1")
    with pytest.raises(dm.DataError, match=re.escape("update(data=")):
        compared(fewer, model(FRAME, "y ~ x"))
    assert len(compared(fewer.update(data=FRAME), model(FRAME, "y ~ x"))) == 2
