"""The parameters and effects as labelled arrays: the same in `pymc_model` and in `idata`."""

import re
from dataclasses import dataclass

import numpy as np

from dyadmelsm._util.arrays import Floats, Integers
from dyadmelsm.design.design import Design
from dyadmelsm.design.random_effects import Grouping
from dyadmelsm.families.parts import PARTS
from dyadmelsm.formula.parts import kind_of
from dyadmelsm.probability.parameters import coefficient_name


@dataclass(frozen=True, eq=False)
class Variable:
    """`take` picks from the parameters, or from one grouping's flattened (levels, effects)."""

    name: str
    dims: tuple[str, ...]
    take: Integers
    grouping: int | None = None


@dataclass(frozen=True, eq=False)
class Variables:
    coords: dict[str, list[object]]
    each: list[Variable]


def identifier(name: str) -> str:
    return re.sub(r"\W", "_", name)


def variables(design: Design) -> Variables:
    found = Variables(_study_coords(design), [])
    _add_predictors(design, found)
    listed = {int(place) for variable in found.each for place in variable.take.flat}
    by_name: dict[str, list[int]] = {}
    for place, parameter in enumerate(design.parameters):
        if place not in listed:
            name = kind_of(parameter.part) if parameter.kind == "coef" else parameter.kind
            name = "loading" if (name, parameter.term) == ("other", "loading") else name
            by_name.setdefault(name, []).append(place)
    for name, places in by_name.items():
        found.coords[f"{name}_name"] = [design.names[place] for place in places]
        found.each.append(Variable(name, (f"{name}_name",), np.array(places)))
    for number, grouping in enumerate(design.groupings):
        _add_effects(design, number, grouping, found)
    return found


def answer_grid(design: Design, values: Floats) -> tuple[tuple[str, ...], np.ndarray]:
    """The rows' values by couple, member and occasion, with NaN for no answer; or by row."""
    if not design.dyadic:
        return ("row",), values
    index, coords = design.index, _study_coords(design)
    at = {"dyad": index.dyad, "partner": index.member, "day": index.day, "beep": index.beep}
    if index.individuals:
        at = {"person": index.person, **at}
    dims = tuple(dim for dim in at if dim in coords)
    grid = np.full([len(coords[dim]) for dim in dims], np.nan)
    grid[*(np.unique(at[dim], return_inverse=True)[1] for dim in dims)] = values
    return dims, grid


def _study_coords(design: Design) -> dict[str, list[object]]:
    if not design.dyadic:
        return {}
    index = design.index
    coords: dict[str, list[object]] = {
        "dyad": list(index.dyads),
        "partner": list(index.roles or ("first", "second")),
        "person": [index.person_label(person) for person in np.unique(index.person)],
    }
    if index.individuals:
        del coords["dyad"], coords["partner"]
    if index.has_days:
        coords["day"] = np.unique(index.day).tolist()
    if index.has_beeps:
        coords["beep"] = np.unique(index.beep).tolist()
    return coords


def _add_predictors(design: Design, found: Variables) -> None:
    for part, predictor in design.predictors.items():
        by_role = bool(design.roles) and not PARTS[kind_of(part)].of_couple
        coef, role = (predictor.coef, ("partner",)) if by_role else (predictor.coef[:, 0], ())
        linear = np.array([design.parameters[p].kind == "coef" for p in predictor.coef[:, 0]], bool)
        part = identifier(part).rstrip("_")
        if not linear.all():
            found.each.append(Variable(part, role, np.asarray(coef[0])))
        if linear.any():
            term = "term" if part == "mu" else f"{part}_term"
            found.coords[term] = [predictor.columns[j].label for j in np.flatnonzero(linear)]
            found.each.append(Variable(f"{part}_coef", (term, *role), coef[linear]))


def _add_effects(design: Design, number: int, grouping: Grouping, found: Variables) -> None:
    k = len(grouping.effects)
    for group in dict.fromkeys(effect.group for effect in grouping.effects):
        own = [(e, effect) for e, effect in enumerate(grouping.effects) if effect.group == group]
        name = dim = identifier(group)
        if design.dyadic and number == 0 and own[0][1].member is not None:
            dim, persons = "person", np.unique(design.index.person)
            by_member = np.array(
                [[e for e, x in own if x.member == m] for m in np.unique(persons % 2)]
            )
            take = (persons // 2 * k)[:, None] + by_member[persons % 2 % len(by_member)]
            first = [x for _, x in own if x.member == 0]
            terms = [coefficient_name(x.part, x.column.label, None) for x in first]
        else:
            if not (design.has_partners and number == 0):
                taken = {*found.coords, *(v.name for v in found.each), "chain", "draw", "row"}
                dim = f"{name}_level" if name in taken else name
                found.coords[dim] = list(grouping.levels)
            take = k * np.arange(len(grouping.levels))[:, None] + [e for e, _ in own]
            terms = [effect.name for _, effect in own]
        found.coords[f"{name}_effect"] = list(terms)
        found.each.append(Variable(f"{name}_effects", (dim, f"{name}_effect"), take, number))
