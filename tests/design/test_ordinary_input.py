"""Columns as studies have them: roles as numbers, one member's answers, groups without spread."""

import re

import numpy as np
import pandas as pd
import pytest
from generators import diary
from support import couples, model

import dyadmelsm as dm

FRAME = diary(0, couples=16, days=6, missing=0.1).assign(site=lambda d: d["dyad"] % 4)
OF_F = FRAME["role"] == "F"


def deviance(frame, *formulas, **options):
    return model(couples(frame), *formulas, **options).fit_reml().deviance


@pytest.mark.parametrize("codes", [(1, 2), (0, 1), (-1, 1), (1.0, 2.0), ("1", "2"), (False, True)])
def test_how_a_role_is_stored_changes_nothing(codes):
    coded = FRAME.assign(role=np.where(OF_F, *codes))
    for formula in ("y ~ (0 + partner | site)", "y ~ 0 + role + role:x"):
        expected = deviance(FRAME, formula, distinguishable=False)
        assert deviance(coded, formula, distinguishable=False) == pytest.approx(expected)


def test_arithmetic_on_a_role_uses_its_numbers():
    coded = FRAME.assign(role=np.where(OF_F, -1, 1), sign=np.where(OF_F, -1, 1))
    for term in ("I({})", "I({} == 1)", "center({})", "I(2 * partner({}))"):
        found = [
            model(couples(coded), f"y ~ {term.format(name)}", distinguishable=False).fit_reml()
            for name in ("role", "sign")
        ]
        assert np.allclose(*(each.summary()["estimate"] for each in found))


def test_a_couples_number_is_no_slope():
    lettered = FRAME.assign(dyad=FRAME["dyad"].map("c{:02}".format))
    assert deviance(FRAME, "y ~ dyad") == pytest.approx(deviance(lettered, "y ~ dyad"))


@pytest.mark.parametrize(
    "term", ["z", "partner(z)", "within(z)", "lag(z)", "trait", "kind", "(1 | kind)"]
)
def test_one_members_answer_is_the_couples(term):
    whole = diary(1, couples=16, days=6)
    hers = whole["role"] == "F"
    whole["z"] = whole["x"].where(hers).groupby([whole["dyad"], whole["day"]]).transform("first")
    whole = whole.assign(trait=whole["dyad"] % 5, kind=(whole["dyad"] % 3).map("k{}".format))
    if "z" not in term:
        whole = whole.drop(whole.index[hers][::7])  # What never changes outlasts her missed days.
    once = whole.assign(**{name: whole[name].where(hers) for name in ("z", "trait", "kind")})
    built = model(couples(once), f"y ~ {term}")
    assert built.fit_reml().deviance == pytest.approx(deviance(whole, f"y ~ {term}"))
    assert 'Only "F" answered' in repr(built)


def test_the_apim_gives_one_members_answer_no_partner_term():
    built = dm.APIM("y ~ z", couples(FRAME.assign(z=FRAME["x"].where(OF_F))))
    assert built.variables == {"z": "between-dyad"}
    assert 'Only "F" answered' in repr(built)


def test_an_outcome_is_never_lent():
    data = couples(FRAME.assign(y=FRAME["y"].where(OF_F)))
    assert model(data, "y ~ partner(x)", distinguishable=False)._design.n_rows <= OF_F.sum()


@pytest.mark.parametrize("outcome", ["mood", "C(mood)"])
def test_an_ordinal_outcome_needs_an_order(outcome):
    words = np.array(["never", "sometimes", "always"])
    step = np.arange(len(FRAME)) % 3

    def built(mood):
        return model(FRAME.assign(mood=mood), f"{outcome} ~ x", family="cumulative")._design

    for unordered in (words[step], pd.Categorical(words[step])):
        with pytest.raises(dm.DataError, match="has no order"):
            built(unordered)
    for mood in (pd.Categorical(words[step], words, ordered=True), pd.Categorical(step)):
        design = built(mood)
        assert np.array_equal(
            design.outcome.values - design.outcome.values.min(), step[design.rows]
        )


@pytest.mark.parametrize(
    ("y", "sigma", "where"),
    [
        ("y * (site != 2)", "C(site)", 'C(site) is "2"'),
        ("y * (site != 2)", "I(site == 2)", "I(site == 2) is 1"),
        ("y * (site != 2 or role == 'F')", "C(site)", 'is "2" and the role is "M"'),
        ("y * (site != 2) + dyad", "C(site)", 'within a person where C(site) is "2"'),
    ],
)
def test_a_group_without_spread_is_named(y, sigma, where):
    data = couples(FRAME.assign(y=FRAME.eval(y, engine="python")))
    with pytest.raises(dm.DataError, match=re.escape(where)):
        model(data, "y ~ (1 | person)", f"sigma ~ {sigma}")


def test_the_rules_for_individuals_speak_of_no_couples():
    data = dm.DyadData(FRAME[OF_F], person="dyad", day="day")
    built = model(data, "y ~ lag(y) + within(x) + (1 | person)", "sigma ~ (1 | person)")
    assert built._design.notes
    assert not re.search("couple|partner|member|rho", " ".join(built._design.notes), re.IGNORECASE)
    with pytest.raises(dm.DataError, match="about partners"):
        dm.APIM("y ~ x", data)


@pytest.mark.parametrize("term", ["C(rating)", "I(rating == '2')", "partner(C(rating))"])
@pytest.mark.parametrize("odd", [-99, 999, 1_000_000])
def test_a_code_or_a_wild_value_is_no_level(term, odd):
    frame = FRAME.assign(rating=np.arange(len(FRAME)) % 5 + 1)
    frame.loc[frame.index[::20], "rating"] = odd
    with pytest.raises(dm.DataError, match=re.escape(f'missing={{"rating": [{odd}]}}')):
        model(couples(frame), f"y ~ {term}")
    declared = couples(frame, missing={"rating": [odd]})
    assert model(declared, f"y ~ {term}", predictors="observed")._design.dropped
    assert model(couples(frame), "y ~ (1 | rating)")._design.n_rows == len(frame)


def test_a_level_in_another_spelling_is_refused():
    place = np.resize(["home", "work"], len(FRAME))
    place[3] = "Home"
    with pytest.raises(dm.DataError, match="Spell them alike"):
        model(FRAME.assign(place=place), "y ~ place")


def test_ids_with_a_decimal_point_stay_apart(tmp_path):
    frame = FRAME.assign(who="1." + FRAME["dyad"].astype(str))
    frame.to_csv(tmp_path / "all.csv", index=False)
    frame.query("who == '1.10'").head(1).to_csv(tmp_path / "new.csv", index=False)
    fitted = model(tmp_path / "all.csv", "y ~ (1 | who)").fit_reml()
    own = fitted.effects().set_index("level")["estimate"]
    assert len(own) == 16
    assert fitted.predict(tmp_path / "new.csv")["estimate"].item() == pytest.approx(own["1.10"])
