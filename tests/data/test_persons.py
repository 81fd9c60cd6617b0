"""Who is who: persons in several couples, ids that only tell members apart, and individuals."""

import numpy as np
import pandas as pd
import pytest
from support import couples

import dyadmelsm as dm


@pytest.fixture
def clinic():
    """Four therapists with three clients each, over five days."""
    levels = [range(12), ["client", "therapist"], range(5)]
    frame = pd.MultiIndex.from_product(levels, names=["dyad", "role", "day"]).to_frame(index=False)
    frame["site"], frame["case"] = divmod(frame["dyad"], 3)
    frame["who"] = ids(frame, "T" + frame["site"].astype(str), "C" + frame["dyad"].astype(str))
    frame["age"] = ids(frame, 50 + frame["site"], 20 + frame["dyad"])
    return frame.assign(y=np.random.default_rng(0).normal(size=len(frame)))


def ids(frame, therapist, client):
    return therapist.where(frame["role"] == "therapist", client)


def assert_same_persons(data):
    """The real persons are those of the column `who`."""
    found, expected = (pd.factorize(x)[0] for x in (data.index.real_person, data.frame["who"]))
    assert found.tolist() == expected.tolist()


def test_a_therapist_is_one_person(clinic):
    data = couples(clinic, person="who")
    assert_same_persons(data)
    assert data.index.shared_members == (1,)
    assert data.index.real_person_labels(data.index.identity[:4, 1]) == ["T0", "T0", "T0", "T1"]
    assert "12 couples, 16 persons" in repr(data)
    assert "is one person. In 3 couples each: T0, T1, T2 and T3." in repr(data)
    assert data.to_xarray()["person"].sel(dyad=4, partner="therapist") == "T1"


def test_without_roles_the_shared_person_comes_first(clinic):
    frame = clinic.assign(who=clinic["who"].replace({"T0": "A0", "T2": "A2"}))
    data = couples(frame, partner=None, person="who")
    assert_same_persons(data)
    assert data.index.shared_members == (0,)
    assert (data.index.member == 0).tolist() == (data.frame["role"] == "therapist").tolist()
    assert data.index.members.flat[data.index.person].tolist() == data.frame["who"].tolist()


@pytest.mark.parametrize("partner", ["role", None])
def test_codes_for_members_are_no_persons(clinic, partner):
    one_two = ids(clinic, 0 * clinic["day"] + 1, 2)
    in_a_family = ids(clinic, 1 + clinic["dyad"] % 2, 3)
    for codes in (one_two, in_a_family):
        data = couples(clinic.assign(id=codes), partner=partner, person="id")
        assert data.index.identity is None
        assert "24 persons" in repr(data)
        assert "tell members apart" in repr(data)


def test_ambiguous_ids_are_refused_and_each_remedy_works(clinic):
    clients_within_therapist = ids(clinic, 100 + clinic["site"], clinic["case"])
    each_role_from_one = ids(clinic, clinic["site"], 11 - clinic["dyad"])
    therapist_in_both_rows = clinic["site"]
    for numbers in (clients_within_therapist, each_role_from_one, therapist_in_both_rows):
        frame = clinic.assign(id=numbers)
        with pytest.raises(dm.DataError, match="shared="):
            couples(frame, person="id")
        assert_same_persons(couples(frame, person="id", shared="Therapist"))
    crossed = clinic.assign(id=clients_within_therapist)
    assert couples(crossed, person="id", shared=True).index.n_persons == 7
    assert couples(crossed, person="id", shared=True).index.shared_members == (0, 1)
    assert couples(crossed, person="id", shared=False).index.n_persons == 24
    with pytest.raises(dm.DataError, match="names no role"):
        couples(crossed, person="id", shared="doctor")


@pytest.mark.parametrize("person", ["who", None])
def test_couples_that_are_numbered_within_therapist(clinic, person):
    with pytest.raises(dm.DataError, match=r'dyad=\["site", "case"\]'):
        couples(clinic, dyad="case", person=person)
    data = couples(clinic, dyad=["site", "case"], person=person)
    assert data.index.dyad.tolist() == data.frame["dyad"].tolist()
    assert data.index.dyads[4] == "1/1"


def test_derived_data_keep_the_persons(clinic):
    data = couples(clinic, person="who")
    two_therapists = data.query("role == 'therapist' and site < 2")
    ages = clinic[["who", "age"]].drop_duplicates().rename(columns={"age": "years"})
    short = data.assign(role=lambda rows: rows["role"].str[0])
    for derived in (two_therapists, data.join(ages), short, data._with_rows(clinic[5:20])):
        assert derived.index.identity is not None
        assert_same_persons(derived)
    assert data.query("case == 0").index.identity is None
    index = data.index.take(data.index.dyad >= 8).without_empty_dyads()
    assert index.identity_labels[index.identity[:, 1]].tolist() == ["T2", "T3", "T3", "T3"]
    assert np.unique(index.identity).tolist() == list(range(6))


def test_describe_counts_a_therapist_once(clinic):
    frame = clinic.assign(flat=clinic["y"].mask(clinic["who"] == "T1", 3))
    frame["liking"] = frame.groupby(["dyad", "role"])["y"].transform("mean")
    found = couples(frame, person="who").describe(["age", "flat", "liking"])
    assert (found.couples, found.persons, found.compliance) == (12, 16, 1)
    assert found.variables["level"].tolist() == ["person", "occasion", "member"]
    assert found.variables.loc["age", "mean"] == frame.groupby("who")["age"].first().mean()
    assert found.never_vary == {"flat": ["T1"]}


@pytest.mark.parametrize("kind", [float, str, "category", "Int32", object, "{:03}", "{}.0"])
def test_how_keys_are_stored_never_changes_the_index(clinic, kind, tmp_path):
    frame = clinic.assign(
        who=ids(clinic, 100 + clinic["site"], clinic["dyad"]), role=(clinic["role"] == "client") + 1
    )
    expected = couples(frame, person="who").index
    for name in ("dyad", "role", "who", "day"):
        is_layout = isinstance(kind, str) and "{" in kind
        frame[name] = frame[name].map(kind.format) if is_layout else frame[name].astype(kind)
    frame.to_csv(tmp_path / "clinic.csv", index=False)
    for source in (frame, tmp_path / "clinic.csv"):
        found = couples(source, person="who").index
        for name in ("dyad", "member", "clock", "dyads", "members", "roles", "identity"):
            assert np.array_equal(getattr(found, name), getattr(expected, name)), name


def test_decimal_ids_stay_apart(clinic):
    frame = clinic.assign(dyad="1." + (clinic["dyad"] + 1).astype(str))
    assert len(couples(frame).index.dyads) == 12


def test_individuals(clinic):
    frame = clinic.query("role == 'client'").drop(index=2)[["who", "day", "y", "age"]]
    data = dm.DyadData(frame, person="who", day="day")
    data = data.join(pd.DataFrame({"who": ["C0", "C1"], "height": [170, 180]})).query("day < 4")
    found = data.describe()
    assert data.index.individuals
    assert (found.persons, found.compliance) == (12, 47 / 48)
    assert found.variables["level"].tolist() == ["occasion", "person", "person"]
    assert data.to_xarray()["y"].sel(person="C1", day=3) == frame.loc[13, "y"]
    with pytest.raises(dm.DataError, match="needs partners"):
        data.pairwise()
    with pytest.raises(dm.DataError, match="Person C0 has 4 rows") as refusal:
        dm.DyadData(frame, person="who")
    axes = found.plot()
    shown = f"{data} {found} {refusal.value} {axes.get_ylabel()}".lower()
    assert "couple" not in shown
    assert "partner" not in shown
    with pytest.raises(dm.DataError, match="Pass dyad="):
        dm.DyadData(frame, day="day")
