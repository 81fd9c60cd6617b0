"""An outcome that is measured with error: by several items, or by one that has a lag."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from dyadmelsm._util.arrays import Floats
from dyadmelsm.design.brackets import Placed
from dyadmelsm.design.design import Design, Item, Outcome
from dyadmelsm.errors import DataError, FormulaError, listing
from dyadmelsm.families.base import FamilyOptions
from dyadmelsm.formula.algebra import INTERCEPT, RightSide, right_side
from dyadmelsm.formula.formula import Formula
from dyadmelsm.formula.items import MAX_ITEMS
from dyadmelsm.formula.outcome import latent_use, uses
from dyadmelsm.formula.parts import own_part
from dyadmelsm.formula.syntax import parse
from dyadmelsm.probability.parameters import Parameter, ParameterTable, with_partner


def is_measured(formula: Formula) -> bool:
    return bool(formula.items) or "error" in formula.parts


def check_measurement(formula: Formula, options: FamilyOptions, is_diary_data: bool) -> None:
    name, mean = formula.outcome, formula.parts["mu"]
    if not is_diary_data:
        raise DataError(
            "Items and error need to know who answered when. Pass dm.DyadData(frame, ...)."
        )
    if options.name != "gaussian" or options.bounds or options.step:
        raise FormulaError(
            f"With items or error, answers are exact numbers with normal error. Leave out family, "
            f'bounds and step for "{name}".'
        )
    if mean.ar:
        raise FormulaError(f"With items or error, write lag({name}) in place of ar(1).")
    for part, factor in ((part, f) for part, side in formula.parts.items() for f in side.factors):
        use = latent_use(factor, name)
        if any(uses(factor, name)) and not (use and part == ("sigma" if use.mean else "mu")):
            raise FormulaError(
                f'"{factor}" would take the answers for the true values of {name}. Write lag({name}) '
                f"or lag(partner({name})) in the mean, or between({name}) in sigma."
            )
    own_lags = (latent_use(factor, name) for factor in mean.factors)
    if len(formula.items) < 3 and not any(x and x.lag and not x.of_partner for x in own_lags):
        raise FormulaError(
            f"With {'two items' if formula.items else 'one item'}, only a lag can tell the true "
            f"variation of {name} from error. Add lag({name}), or use three items or more."
        )


def check_exact(design: Design, what: str, remedy: str) -> None:
    """Refuses what knows nothing of measurement error."""
    if names := [outcome.name for outcome in design.outcomes if outcome.items]:
        raise FormulaError(
            f"{what} takes answers as exact, and this model tells {listing(names)} from measurement "
            f"error. {remedy}."
        )


def item_sides(formula: Formula, placed: Sequence[Placed]) -> dict[str, RightSide]:
    """Each item has the formula of error, and a level of its own where the outcome has one."""
    error = formula.parts.get("error", RightSide((INTERCEPT,)))
    if not formula.items:
        return {"error": error}
    groups = [x.group for x in placed if x.of_unit and INTERCEPT in x.bracket.terms]
    level = right_side(parse(" + ".join(["1", *(f"(1 | {group})" for group in groups)])))
    levels = {own_part("item", str(item)): level for item in formula.items[1:]}
    return levels | {own_part("error", str(item)): error for item in formula.items}


def with_items(
    outcome: Outcome,
    formula: Formula,
    values: Floats | None,
    table: ParameterTable,
    roles: Sequence[str],
) -> Outcome:
    """Adds the loadings to the table. `values` are the items', if there are several."""
    if values is None:
        return replace(
            outcome, items=(Item(outcome.name, "error"),), item_values=outcome.values[:, None]
        )
    if formula.by_role and not roles:
        raise FormulaError("by_role() needs distinguishable members. Remove it.")
    first, *others = formula.items
    items, centre = (
        [Item(str(first), own_part("error", str(first)))],
        float(np.nanmean(values[:, 0])),
    )
    for item in others:
        part = own_part("item", str(item))
        places = tuple(
            table.add(
                Parameter(with_partner(f"loading({item})", role), "other", part, "loading", role)
            )
            for role in (roles if item in formula.by_role else (None, None))
        )
        items.append(Item(str(item), own_part("error", str(item)), part, places, centre))
    return replace(outcome, items=tuple(items), item_values=values)


def _behind_items(outcome: Outcome) -> str:
    names = [item.name for item in outcome.items]
    return (
        f"{outcome.name} is the latent state behind {listing(names, MAX_ITEMS)}, in the units of "
        f"{names[0]}."
    )


def true_state_notes(outcome: Outcome) -> list[str]:
    """For every table of results."""
    if not outcome.items:
        return []
    said = (
        f"Coefficients, SDs and shares of variance of {outcome.name} are those of its true state."
    )
    return [f"{_behind_items(outcome)} {said}" if len(outcome.items) > 1 else said]


def notes_on_items(outcome: Outcome) -> Iterator[str]:
    if len(outcome.items) > 1:
        yield f"{_behind_items(outcome)} A row that lacks an item counts with its other items."
    yield f"sigma is the true variation of {outcome.name}, apart from measurement error."


def check_errors_vary(outcome: Outcome, person: np.ndarray, random_parts: set[str]) -> None:
    """With an SD of their own, somebody whose answers never vary could have one of 0."""
    for item, values in outcome.by_item:
        if item.error not in random_parts:
            continue
        seen = ~np.isnan(values)
        pairs = np.unique(np.column_stack([person[seen], values[seen]]), axis=0)
        kinds = np.bincount(pairs[:, 0].astype(np.intp))
        if flat := int(((kinds == 1) & (np.bincount(person[seen]) > 2)).sum()):
            raise DataError(
                f'"{item.name}" never varies for {flat} of the persons. Their SD of error would be '
                "estimated as 0, and the posterior is improper. Remove the random effect of error."
            )


def qualified_items(outcome: Outcome, parts: Mapping[str, str], first: int) -> Outcome:
    """As one of several outcomes, whose parameters start at `first`."""
    items = (
        replace(x, error=parts[x.error], loading=tuple(place + first for place in x.loading))
        for x in outcome.items
    )
    return replace(outcome, items=tuple(items))
