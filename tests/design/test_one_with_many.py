"""Persons in several dyads, against nlme, published output and known truth."""

import json
import os
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import REFERENCE, model

import dyadmelsm as dm

FRAME = pd.read_csv(REFERENCE / "one_with_many_diary.csv")
NLME = json.loads((REFERENCE / "aliased.json").read_text())["one_with_many"]
OWN_IDS = FRAME.assign(
    who=lambda d: np.where(
        d["role"] == "therapist", "T" + d["focal"].astype(str), "C" + d["dyad"].astype(str)
    )
).drop(columns="focal")


def declared(frame, **keys):
    return dm.DyadData(frame, **{"dyad": "dyad", "partner": "role", "day": "day", **keys})


DATA = declared(FRAME, person="focal", shared="therapist")
BY_OWN_IDS = declared(OWN_IDS, person="who")


def groups(built):
    table = built._design.table().query("kind == 'sd' and group != 'residual'")
    return table.groupby(["part", "group"]).size().to_dict()


def test_a_diary_agrees_with_nlme():
    fitted = model(DATA, "y ~ x + (1 | person)").fit_reml()
    names = [f"{term}[{role}]" for term in ("Intercept", "x") for role in ("client", "therapist")]
    table = fitted.summary(ddf="satterthwaite").loc[names]
    assert fitted.deviance == pytest.approx(NLME["deviance"], abs=1e-4)
    assert table["estimate"].tolist() == pytest.approx(NLME["coef"], abs=1e-4)
    assert table["std_error"].tolist() == pytest.approx(NLME["se"], abs=1e-4)


def test_each_way_to_write_it_is_one_model():
    whole = "dyad != 5"  # Its therapist has no row, and so no id among the persons' own.
    own, both = BY_OWN_IDS.query(whole), DATA.query(whole)
    named = own.assign(therapist=both.frame["focal"].to_numpy())
    ways = [
        model(both, "y ~ (1 | person)"),
        model(own, "y ~ (1 | who)"),
        model(own, "y ~ (1 | dyad:partner)"),
        model(named, "y ~ (1 | person) + (1 | therapist)"),
        model(named, "y ~ (1 | person) + (0 + partner | therapist)"),
        dm.APIM("y ~ 1", own),
    ]
    deviances = [way.fit_reml().deviance for way in ways]
    assert deviances == pytest.approx([deviances[0]] * len(ways), abs=1e-4)


def test_the_mothers_and_relatives_agree_with_spss():
    path = Path(os.environ.get("DYADMELSM_DATA", ""), "as-saved", "one_with_many.csv")
    if not (path.exists() or os.environ.get("DYADMELSM_REQUIRE_DATA")):
        pytest.skip("needs the public data")
    data = dm.DyadData(path, dyad="dyadid", partner="role", person="focalid", shared=2)
    found = model(data, "outcome ~ 1").fit_reml().summary()["estimate"]
    sds = ["sigma[1]", "sigma[2]", "sd(Intercept[2] | focal)", "sd(Intercept[1] | focal)"]
    correlations = ["rho", "cor(Intercept[1], Intercept[2] | focal)"]
    published = [0.423155, 0.549234, 0.060898, 0.208409, 0.239029, 0.698818]
    assert [*found[sds] ** 2, *found[correlations]] == pytest.approx(published, abs=2e-5)


def test_a_predictor_of_therapists_gets_the_t_test_of_their_means():
    rng = np.random.default_rng(0)
    frame = pd.MultiIndex.from_product([range(60), ["client", "therapist"]], names=["dyad", "role"])
    frame = frame.to_frame(index=False).eval("focal = dyad // 5").eval("trained = focal % 2")
    member = 1 * (frame["role"] == "therapist")
    frame["y"] = 2 * rng.normal(size=(12, 2))[frame["focal"], member] + rng.normal(size=120)
    data = declared(frame, day=None, person="focal", shared="therapist")
    table = model(data, "y ~ trained").fit_reml().summary()
    for role, rows in frame.groupby("role"):
        means = rows.groupby("focal")["y"].mean().to_numpy()
        exact = stats.ttest_ind(means[1::2], means[::2]).pvalue
        assert table.loc[f"trained[{role}]", "p_value"] == pytest.approx(exact, rel=1e-3)


def test_brackets_span_dyads_in_the_mean_and_in_sigma():
    melsm = model(DATA, "y ~ (1 | a | person)", "sigma ~ (1 | a | person)")
    assert groups(melsm) == {(p, g): 2 for p in ("mu", "sigma") for g in ("focal", "person:dyad")}
    assert (melsm._design.table().query("group == 'focal'")["kind"] == "cor").sum() == 6
    assert groups(model(DATA, "y ~ (1 | dyad)")) == {("mu", "dyad"): 1, ("mu", "focal"): 2}
    trait = DATA.assign(age=lambda d: d["dyad"] % 7)
    assert groups(model(trait, "y ~ (age | person)")) == {
        ("mu", "focal"): 4,
        ("mu", "person:dyad"): 2,
    }


def test_exchangeable_members_share_the_focal_sd():
    whole = OWN_IDS.query("dyad != 5")
    by_ids = model(declared(whole, partner=None, person="who"), "y ~ (1 | person)")
    by_roles = model(declared(whole, person="who"), "y ~ (1 | person)", distinguishable=False)
    assert groups(by_ids) == {("mu", "focal"): 1, ("mu", "person:dyad"): 1}
    assert by_ids.fit_reml().deviance == pytest.approx(by_roles.fit_reml().deviance, abs=1e-4)


def test_in_a_round_robin_each_person_has_an_actor_and_a_partner_effect():
    rng = np.random.default_rng(0)
    pairs = np.array([p for g in range(0, 30, 6) for p in combinations(range(g, g + 6), 2)])
    who, other = pairs.ravel(), pairs[:, ::-1].ravel()
    y = rng.normal(size=30)[who] + rng.normal(size=30)[other] + rng.normal(size=len(who))
    frame = pd.DataFrame({"dyad": np.arange(len(who)) // 2, "who": who, "other": other, "y": y})
    data = dm.DyadData(frame, dyad="dyad", person="who", shared=True)
    by_hand = model(frame, "y ~ (1 | who) + (1 | other)").fit_reml()
    found = model(data, "y ~ 1", "rho ~ 0").fit_reml()
    assert found.deviance == pytest.approx(by_hand.deviance, abs=1e-4)


def test_a_new_client_of_a_known_therapist_gets_that_therapists_effect():
    fitted = model(BY_OWN_IDS, "y ~ (1 | person)").fit_reml()
    new = pd.DataFrame(
        {"dyad": 99, "role": ["client", "therapist"], "who": ["C99", "T2"], "day": 1}
    )
    own = fitted.effects().query("group == 'focal' and level == 'T2'").sort_values("partner")
    assert fitted.predict(new)["estimate"].tolist() == pytest.approx(own["estimate"].tolist())


def test_one_person_in_two_couples_among_many_is_said_and_left():
    frame = OWN_IDS.assign(who=lambda d: d["role"] + d["dyad"].astype(str))
    frame["who"] = frame["who"].replace("therapist2", "therapist1")
    built = model(declared(frame, person="who"), "y ~ (1 | person)")
    assert groups(built) == {("mu", "person"): 2}
    assert "Too few persons are in several dyads" in repr(built)


def test_the_first_rules_know_no_focal_person():
    old = replace(model(DATA, "y ~ (1 | person)")._spec, rules=1).design()
    assert [grouping.name for grouping in old.groupings] == ["dyad"]


def test_a_persons_level_in_a_dyad_holds_the_focal_effect():
    data = BY_OWN_IDS.query("dyad != 5")
    fitted = model(data, "y ~ (1 | person)").fit_reml()
    own = fitted.effects().query("group == 'person:dyad'").sort_values(["dyad", "partner"])
    predicted = fitted.predict().groupby(["dyad", "role"])["estimate"].first()
    assert own["estimate"].tolist() == pytest.approx(predicted.tolist())
    assert f"{data.frame['who'].nunique()} persons" in repr(fitted.summary())
