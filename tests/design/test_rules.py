"""The rules for roles, brackets, rho and the conditional model, seen in the table of parameters."""

import numpy as np
import pytest
from generators import PAPER_MODEL, diary, paper_diary
from support import couples, model

import dyadmelsm as dm

FRAME = diary(0, couples=12, days=6, missing=0.1).assign(site=lambda d: d["dyad"] % 3)
DATA = couples(FRAME)


def table(*formulas, data=DATA, **options):
    return model(data, *formulas, **options)._design.table()


def correlations(*formulas, **options):
    return table(*formulas, **options).query("kind == 'cor' and group != 'residual'")


def test_the_papers_model_has_its_counts():
    found = table(*PAPER_MODEL, data=couples(paper_diary(0, 12, 8)[0]))
    counts = found.groupby(
        ["kind", found["part"].where(found["kind"] == "coef", found["group"])]
    ).size()
    assert counts.to_dict() == {
        ("coef", "mu"): 18,
        ("coef", "sigma"): 12,
        ("coef", "tau_sigma"): 8,
        ("sd", "person"): 10,
        ("cor", "person"): 45,
        ("cor", "residual"): 1,
    }
    assert found.index.is_unique


@pytest.mark.parametrize(
    ("formulas", "count"),
    [
        (["y ~ (x | person)"], 6),
        (["y ~ (x || person)"], 2),
        (["y ~ (1 | person) + (0 + x | person)"], 2),
        (["y ~ (1 | person)", "sigma ~ (1 | person)"], 6),
        (["y ~ (1 | person) + (0 + x | person)", "sigma ~ (1 | person)"], 3),
        (["y ~ (1 | p | person) + (0 + x | person)", "sigma ~ (1 | p | person)"], 7),
        (["y ~ (1 | p | person)", "sigma ~ (1 | q | person)"], 2),
        (["y ~ (1 | person)", "sigma ~ (1 | person)", "rho ~ (1 | dyad)"], 10),
        (["y ~ (1 | dyad)", "sigma ~ (1 | dyad)", "rho ~ (1 | dyad)"], 3),
        (["y ~ (x | person) + (1 | dyad)"], 2),
        (["y ~ (1 | dyad/person)"], 0),
        (["y ~ partner(y) + (1 | person)", "sigma ~ (1 | person)"], 2),
        (["y ~ between(partner(y)) + (1 | person)"], 0),
        (["y ~ (1 | person)", "sigma ~ between(y) + (1 | person)"], 2),
        (["y ~ (x | site)", "sigma ~ (1 | site)"], 3),
    ],
)
def test_which_effects_correlate(formulas, count):
    assert len(correlations(*formulas)) == count


def test_rho_is_on_unless_something_takes_its_place():
    once = couples(FRAME.query("day == 1"), day=None)
    for formula, data, on in [
        ("y ~ x", DATA, True),
        ("y ~ (1 | dyad)", DATA, True),
        ("y ~ lag(partner(y))", DATA, True),
        ("y ~ x", once, True),
        ("y ~ within(partner(y))", DATA, False),
        ("y ~ (1 | dyad:day)", DATA, False),
        ("y ~ (1 | dyad)", once, False),
    ]:
        assert ("rho" in table(formula, data=data).index) == on
        if not on:
            with pytest.raises(dm.FormulaError, match="specified twice"):
                model(data, formula, "rho ~ 1")
    assert "rho" not in table("y ~ x", "rho ~ 0").index


def test_a_lone_row_needs_no_predictor_of_rho():
    assert "No rows dropped" in repr(model(DATA, "y ~ 1", "rho ~ dyad_mean(x)"))


@pytest.mark.parametrize(
    ("formulas", "message"),
    [
        (["y ~ 1", "rho ~ x"], "differs between partners .* dyad_mean\\(x\\)"),
        (["y ~ 1", "rho ~ (1 | person)"], "belongs to the couple"),
        (["y ~ partner(y) + (1 | dyad)"], "both express the dependence"),
        (["y ~ (1 | person) + (x | person)"], "stands twice"),
        (["y ~ (w | person)"], "never changes within a person"),
        (["y ~ (1 | partner)"], "group by person"),
        (["y ~ (1 | person:day)"], "one row"),
        (["y ~ (1 | p | person) + (1 | p | site)"], "own ID"),
        (["y ~ (1 | dyad)", "tau_mu ~ w"], "differs between partners"),
        (["y ~ lag(y) + (1 | person)", "tau_mu ~ x"], "no latent mean"),
        (["y ~ lag(y):lag(partner(y))"], "Remove that interaction"),
        (["y ~ (1 | p | person)", "sigma ~ between(y) + (1 | p | person)"], "say the same again"),
    ],
)
def test_unidentified_models_are_refused(formulas, message):
    with pytest.raises((dm.FormulaError, dm.DataError), match=message):
        model(DATA, *formulas)


def test_unavailable_options_are_refused():
    for options in ({"family": "gausian"}, {"link": "log"}, {"priors": "flat"}):
        with pytest.raises(dm.FormulaError):
            model(DATA, "y ~ x", **options)


def test_roles_shared_terms_and_exchangeable_members():
    assert list(table("y ~ shared(x)", "rho ~ 0").index) == [
        "Intercept[F]",
        "x",
        "Intercept[M]",
        "sigma[F]",
        "sigma[M]",
    ]
    assert list(table("y ~ partner + (1 | person)", distinguishable=False).index) == [
        "Intercept",
        "partner[M]",
        "sigma",
        "rho",
        "sd(Intercept | person)",
        "cor(Intercept, Intercept[partner] | person)",
    ]


def test_no_couple_is_dropped_for_its_composition():
    gender = np.select([FRAME["dyad"] <= 3, FRAME["dyad"] <= 5], ["F", "M"], FRAME["role"])
    frame = FRAME.assign(gender=gender).query("dyad != 12 or role == 'F'")
    data = couples(frame, partner="gender", person="role")
    built = model(data, "y ~ composition + (1 | person)")
    assert "exchangeable" in repr(built)
    assert "No rows dropped" in repr(built)
    assert built._design.names[1:4] == [f"composition[{x}]" for x in ("F–M", "F–unknown", "M–M")]
    with pytest.raises(dm.DataError, match="share a role"):
        model(data, "y ~ 1", distinguishable=True)


def test_the_printed_model_names_its_rules():
    printed = " ".join(repr(model(DATA, "y ~ partner(y) + (1 | person)", "sigma ~ x")).split())
    for phrase in (
        "Conditional dyadic",
        "log(sigma) ~ x",
        "rho is off",
        "are independent",
        "x[F] ~ Normal",
    ):
        assert phrase in printed
