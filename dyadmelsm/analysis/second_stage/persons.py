"""The later outcome and the covariates of each person of the diary."""

from dataclasses import dataclass, replace

import numpy as np

from dyadmelsm._util.arrays import Floats, Integers, Mask
from dyadmelsm._util.steady import changes_within
from dyadmelsm.analysis.second_stage.later_formula import LaterFormula
from dyadmelsm.data.dyad_data import DyadData
from dyadmelsm.design.design import Design
from dyadmelsm.design.specification import Specification
from dyadmelsm.errors import DataError, counted, listing
from dyadmelsm.formula.scope import COUPLES_OUTCOME, Scope, Value
from dyadmelsm.formula.syntax import Node
from dyadmelsm.formula.transforms import evaluate

_COUPLE, _MEMBER, _PERSON = (f"{key} of the diary" for key in ("couple", "member", "person"))
_LEAST_PAIRS = 5  # fewer can agree by chance


def by_member(values: Floats) -> Floats:
    """From one value a person to (2, couples)."""
    return values.reshape(-1, 2).T


@dataclass(frozen=True, eq=False)
class Persons:
    """Values have a place for both members of each couple that has a complete row."""

    couples: Integers  # among the diary's
    y: Floats  # (2, couples), NaN in rows that are left out
    covariates: dict[Node, Value]
    of_couples: bool  # whether the outcome is the couple's
    event: str | None  # of a binary outcome, whose y is then 0 or 1
    notes: list[str]

    @property
    def used(self) -> Mask:
        return ~np.isnan(self.y)

    @classmethod
    def of(cls, formula: LaterFormula, spec: Specification, design: Design) -> "Persons":
        values, is_there = _evaluated(formula, spec, design)
        name, notes = str(formula.outcome), []
        shared = [node for node, value in values.items() if _is_couples(value, design)]
        for node in shared:
            if not values[node].partners_agree:
                notes.append(f"Only one role has {node}, so it is taken as the couple's.")
            values[node] = _for_both(values[node])
        of_couples = formula.outcome in shared

        lacks = {str(node): value.missing for node, value in values.items()}
        if of_couples:
            lacks = {what: gaps.reshape(-1, 2).any(axis=1) for what, gaps in lacks.items()}
            used, lost = _complete(lacks, np.ones(len(design.index.dyads), bool), "couple")
            used = np.repeat(used, 2)
        else:
            if not design.learned.get(COUPLES_OUTCOME):
                lacks["a diary"] = ~np.isin(np.arange(len(is_there)), design.index.person)
            used, lost = _complete(lacks, is_there, "row")

        y, event = _outcome(name, values[formula.outcome], used)
        couples = np.flatnonzero(used.reshape(-1, 2).any(axis=1))
        kept = np.arange(len(used)).reshape(-1, 2)[couples].ravel()
        y = by_member(y[kept])
        _check_varies(name, y, () if of_couples else design.roles)
        size = counted(int(used.sum()), "person")
        if of_couples:
            size = f"{counted(len(couples), 'couple')}: the members' outcome counts once"
        elif design.has_partners:
            size = f"{counted(len(couples), 'couple')}, {size}"
        elif not design.dyadic:
            size = f"{len(couples):,} levels of {design.groupings[0].name}"
        covariates = {node: values[node].take(kept) for node in formula.covariates}
        return cls(couples, y, covariates, of_couples, event, [f"{size}.", *lost, *notes])


def _evaluated(
    formula: LaterFormula, spec: Specification, design: Design
) -> tuple[dict[Node, Value], Mask]:
    """The outcome and each covariate; and whether the data have that person at all."""
    data, index = spec.data, design.index
    if isinstance(data, DyadData):
        # A later outcome may stand in a row that the diary's model dropped.
        couple = index.dyads.get_indexer(data.index.dyads)[data.index.dyad]
        frame, person = data.frame[couple >= 0], (2 * couple + data.index.member)[couple >= 0]
    else:
        frame, person = data.iloc[design.rows], index.person
    names = [name for name in formula.names if name in frame]
    for name in names:
        if changes_within(frame[name], person):
            raise DataError(
                f'"{name}" changes within a person, but a second stage has one row for each. '
                "Summarise it first."
            )
    table = frame[names].groupby(person).first()
    who = table.index.to_numpy()
    table = table.reset_index(drop=True).assign(
        **{_COUPLE: who // 2, _MEMBER: np.take(["a", "b"], who % 2), _PERSON: who}
    )
    scope = Scope(table)
    if design.has_partners:
        scope = Scope.of(DyadData(table, dyad=_COUPLE, partner=_MEMBER))
    elif design.dyadic:
        scope = Scope.of(DyadData(table, person=_COUPLE))
    slots = np.full(2 * len(index.dyads), -1)
    slots[scope.frame[_PERSON].to_numpy()] = np.arange(scope.n_slots)[scope.slots]
    nodes = [formula.outcome, *formula.covariates]
    return {node: evaluate(scope, node).take(slots) for node in nodes}, slots >= 0


def _is_couples(value: Value, design: Design) -> bool:
    """Whether partners always agree on it, or one role never has it."""
    if not design.has_partners:
        return False
    known = ~value.missing.reshape(-1, 2)
    if design.roles and known.any(axis=0).sum() == 1:
        return True
    enough = min(_LEAST_PAIRS, int(known.any(axis=1).sum()))
    return value.partners_agree and len(value.pairs[0]) >= enough


def _for_both(value: Value) -> Value:
    data = np.repeat(np.fmax(value.data[::2], value.data[1::2]), 2, axis=0)
    return replace(value, data=data, counts=np.repeat(value.counts[::2] | value.counts[1::2], 2))


def _complete(lacks: dict[str, Mask], rows: Mask, noun: str) -> tuple[Mask, list[str]]:
    """The rows that lack nothing, and a note on the others."""
    used, reasons = rows, []
    for name, gaps in lacks.items():
        if count := int((used & gaps).sum()):
            reasons.append(f"{count:,} without {name}")
        used = used & ~gaps
    if not used.any():
        raise DataError(f"No rows are left: {listing(reasons)}. Check these columns.")
    lost = counted(int(rows.sum() - used.sum()), noun)
    return used, [f"{lost} dropped: {listing(reasons, most=20)}."] if reasons else []


def _outcome(name: str, value: Value, used: Mask) -> tuple[Floats, str | None]:
    """An outcome with two values is binary, and the higher or later one is its event."""
    if value.data.ndim > 1:
        raise DataError(f'The outcome "{name}" has several columns. Name one.')
    found = np.unique(value.data[used])
    labels = [value.levels[int(x)] if value.levels else f"{x:g}" for x in found[:7]]
    if len(found) == 2:
        return np.where(used, value.data == found[1], np.nan), labels[1]
    if value.levels and len(found) > 2:
        raise DataError(
            f'A later outcome is a number or has two values, and "{name}" has the categories '
            f'{listing(labels)}. Name the event, as in I({name} == "{labels[0]}").'
        )
    return np.where(used, value.data, np.nan), None


def _check_varies(name: str, y: Floats, roles: tuple[str, ...]) -> None:
    owners = {"": y.ravel()} | {f' for "{role}"': y[m] for m, role in enumerate(roles)}
    for whose, own in owners.items():
        if len(np.unique(own[~np.isnan(own)])) < 2:
            raise DataError(
                f'The outcome "{name}" never varies{whose} in the complete rows, so there is '
                "nothing to explain. Check the columns."
            )
