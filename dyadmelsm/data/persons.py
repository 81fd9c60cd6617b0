"""Whose row each is: its couple, which member, and who belongs to several couples."""

from dataclasses import replace

import numpy as np
import pandas as pd

from dyadmelsm._util.arrays import Integers
from dyadmelsm.data.index import Index
from dyadmelsm.data.keys import Keys, identity, key_categories
from dyadmelsm.errors import DataError, listing

# More ids than these are no codes for the members of a family.
_MOST_MEMBER_CODES = 6


def index_of_persons(frame: pd.DataFrame, keys: Keys) -> tuple[Index, Keys]:
    """An index of the rows as they stand, without a clock, and the keys with `shared` settled."""
    unit = key_categories(frame, keys.unit)
    dyads, dyad = unit.categories, unit.codes.astype(np.intp)
    role = None if keys.partner is None else key_categories(frame, keys.partner)
    who = _who(frame, keys, dyad, role)
    by_role = keys.person is None or isinstance(keys.shared, str)
    member = _members(dyad, dyads, role if by_role and role is not None else who, keys)
    roles: tuple[str, ...] = ()
    if role is not None:
        _check_steady(frame, keys, 2 * dyad + member, who, role)
        if len(role.categories) == 2 and _told_apart(dyad, member, role):
            member, roles = role.codes.astype(np.intp), tuple(map(str, role.categories))
    ids = _by_member(who.codes, dyad, member)
    index = Index(
        dyad,
        member,
        np.zeros_like(dyad),
        dyads,
        _labels(who, ids),
        roles,
        has_days=False,
        has_beeps=False,
        individuals=keys.dyad is None,
    )
    if keys.person is None or index.individuals:
        return index, replace(keys, shared=False)
    role_names = None if role is None else _labels(role, _by_member(role.codes, dyad, member))
    if keys.shared is None:
        keys = replace(keys, shared=_inferred_sharing(index, ids, role_names, keys))
    return _with_identities(index, ids, role_names, keys), keys


def named_role(frame: pd.DataFrame, keys: Keys) -> str:
    """The role that `shared=` names, as the data spell it."""
    roles = key_categories(frame, str(keys.partner)).categories
    for role in roles:
        if identity(role) == identity(keys.shared):
            return str(role)
    raise DataError(f'shared="{keys.shared}" names no role. The roles are {listing(roles)}.')


def sharing_in_words(index: Index, keys: Keys) -> str | None:
    """How ids that stand in several couples were read, if there are any."""
    if keys.person is None or index.individuals:
        return None
    if index.identity is None:
        if pd.Series(index.members.ravel()).dropna().is_unique:
            return None
        return f'The ids in "{keys.person}" tell members apart: nobody is in two couples.'
    couples = np.bincount(index.identity[index.identity >= 0])
    several = np.flatnonzero(couples > 1)
    low, high = couples[several].min(), couples[several].max()
    return (
        f'An id in "{keys.person}" is one person. In {low if low == high else f"{low} to {high}"} '
        f"couples each: {listing(index.real_person_labels(several))}."
    )


def _who(
    frame: pd.DataFrame, keys: Keys, dyad: Integers, role: pd.Categorical | None
) -> pd.Categorical:
    if keys.person is not None:
        return key_categories(frame, keys.person)
    if role is not None:
        return role
    if keys.day is not None or keys.time is not None:
        return pd.Categorical(np.ones_like(dyad))
    # With nothing to tell members apart, a single occasion's rows are the members.
    return pd.Categorical(frame.groupby(dyad).cumcount().to_numpy() + 1)


def _by_member(codes: np.ndarray, dyad: Integers, member: Integers) -> Integers:
    table = np.full((dyad.max() + 1, 2), -1)
    table[dyad, member] = codes
    return table


def _labels(values: pd.Categorical, codes: Integers) -> np.ndarray:
    return np.append(np.asarray(values.categories, dtype=object), np.array([None]))[codes]


def _members(dyad: Integers, dyads: pd.Index, who: pd.Categorical, keys: Keys) -> Integers:
    codes = pd.Series(who.codes).groupby(dyad)
    member = who.codes != codes.transform("min").to_numpy()
    third = member & (who.codes != codes.transform("max").to_numpy())
    if not third.any():
        return member.astype(np.intp)
    crowded = dyad[third.argmax()]
    names = [f'"{name}"' for name in who[dyad == crowded].unique()]
    if keys.person is None and keys.partner is None:
        raise DataError(
            f"Couple {dyads[crowded]} has {len(names)} rows, but a couple has two members. "
            "For repeated answers pass day=, with partner= or person=."
        )
    raise DataError(
        f"Couple {dyads[crowded]} has {len(names)} members: {listing(names)}. A couple has at "
        f'most two. Correct column "{_who_column(keys)}" or column "{keys.dyad}". '
        f"{keys.advice_on_nested_ids}"
    )


def _who_column(keys: Keys) -> str | None:
    return keys.partner if isinstance(keys.shared, str) else keys.person or keys.partner


def _told_apart(dyad: Integers, member: Integers, role: pd.Categorical) -> bool:
    by_role, by_member = (len(np.unique(2 * dyad + each)) for each in (role.codes, member))
    return by_role == by_member


def _check_steady(
    frame: pd.DataFrame, keys: Keys, person: Integers, who: pd.Categorical, role: pd.Categorical
) -> None:
    """Each member has one role and one id."""
    _, first, place = np.unique(person, return_index=True, return_inverse=True)
    first_row = first[place]
    changed = (role.codes != role.codes[first_row]) | (who.codes != who.codes[first_row])
    if not changed.any():
        return
    row = int(changed.argmax())
    before, couple = int(first_row[row]), frame[keys.unit].iloc[row]
    if who[row] != who[before]:
        raise DataError(
            f'Couple {couple} has two persons as "{role[row]}": {who[before]}, and {who[row]} in '
            f'row {frame.index[row]}. Correct column "{keys.person}" or column "{keys.dyad}".'
        )
    raise DataError(
        f'Person {who[row]} of couple {couple} is "{role[before]}", but "{role[row]}" in row '
        f'{frame.index[row]}. A role cannot change: correct column "{keys.partner}". If '
        f'"{keys.person}" names the one who is in several couples, such as a therapist, pass that '
        "role as shared=."
    )


def _inferred_sharing(
    index: Index, ids: Integers, role_names: np.ndarray | None, keys: Keys
) -> bool | str:
    """Whether an id in several couples is one person, and if only one role has such, that role."""
    present = ids >= 0
    couples = np.bincount(ids[present])
    repeated = present & (couples[ids] > 1)
    if not repeated.any() or _are_member_codes(ids, role_names):
        return False
    whole = present.all(axis=1)
    otherwise_unique = 2 * repeated[whole].all(axis=1).sum() <= whole.sum()
    if otherwise_unique and role_names is None:
        return True
    if otherwise_unique and role_names is not None:
        # One id under two roles may be two persons, since each role may be numbered from 1.
        roles = pd.Series(role_names[repeated]).groupby(ids[repeated])
        if roles.nunique().max() == 1:
            sides = roles.first().unique()
            return str(sides[0]) if len(sides) == 1 and index.roles else True
    commonest = ids == couples.argmax()
    by_role = ""
    if index.roles:
        role = index.roles[int(commonest.sum(axis=0).argmax())]
        by_role = f' If that holds for one role only, name it, as in shared="{role}".'
    raise DataError(
        f'In "{keys.person}", "{index.members[commonest][0]}" stands in couples '
        f"{listing(index.dyads[commonest.any(axis=1)])}, and the ids do not show whether that is "
        f"one person. Pass shared=True if an id is the same person in every couple.{by_role} Pass "
        "shared=False if ids only tell a couple's members apart."
    )


def _are_member_codes(ids: Integers, role_names: np.ndarray | None) -> bool:
    """Such as 1 and 2, or mother, father and child."""
    present = ids >= 0
    count = len(np.unique(ids[present]))
    if count <= 2:
        return True
    if (
        role_names is not None
        and pd.Series(ids[present]).groupby(role_names[present]).nunique().max() == 1
    ):
        return True
    pairs = np.sort(ids[present.all(axis=1)])
    return count <= _MOST_MEMBER_CODES and 2 * len(np.unique(pairs, axis=0)) < len(pairs)


def _with_identities(
    index: Index, ids: Integers, role_names: np.ndarray | None, keys: Keys
) -> Index:
    if not keys.shared:
        return index
    present, members = ids >= 0, index.members
    by_id = present
    if isinstance(keys.shared, str) and role_names is not None:
        by_id = present & (role_names.astype(str) == keys.shared)
        # Where both rows carry the therapist's id, the client goes by the role.
        members = np.where(present & ~by_id & (ids == ids[:, ::-1]), role_names, members)
    own_number = ids.max() + 1 + np.arange(ids.size).reshape(ids.shape)
    numbers = np.where(by_id, ids, np.where(present, own_number, -1))
    member = index.member
    if not index.roles:
        couples = np.where(present, np.bincount(numbers[present])[numbers], 0)
        swapped = couples[:, 1] > couples[:, 0]
        member = member ^ swapped[index.dyad]
        numbers, members, by_id = (
            np.where(swapped[:, None], each[:, ::-1], each) for each in (numbers, members, by_id)
        )
    index = replace(index, member=member, members=members)
    labels = np.empty(numbers.max() + 1, object)
    there = np.flatnonzero(numbers >= 0)
    labels[numbers.flat[there]] = index.person_labels(there)
    labels[numbers[by_id]] = members[by_id].astype(str)
    return index.with_identity(numbers, pd.Index(labels))
