"""Which random effects are correlated with which: the rules for brackets."""

from collections import Counter
from dataclasses import dataclass, replace
from itertools import product

from dyadmelsm._util.arrays import Integers, nests
from dyadmelsm.design.periods import OF_COUPLE
from dyadmelsm.design.rows import Rows
from dyadmelsm.errors import FormulaError
from dyadmelsm.formula.algebra import INTERCEPT, Bracket, Term
from dyadmelsm.formula.coding import Column
from dyadmelsm.formula.parts import kind_of
from dyadmelsm.formula.scope import Levels


@dataclass(frozen=True, eq=False)
class Placed:
    """A bracket in its part, with its grouping resolved and its terms coded."""

    part: str
    bracket: Bracket
    group: str
    levels: Levels
    columns: tuple[Column, ...]
    per_member: bool  # whether each member has effects of their own
    of_unit: bool
    of_both: bool = False  # outside the unit: whether a level has effects on both members
    label: str = ""  # the group's name in results, if it is another

    @property
    def name(self) -> str:
        return self.label or self.group


@dataclass(frozen=True)
class Block:
    """Columns whose effects share a correlation matrix, between partners too if `joined`."""

    entries: tuple[tuple[Placed, Column], ...]
    joined: bool = True


def alike(a: Integers, b: Integers) -> bool:
    """Whether two groupings divide the rows in the same way."""
    return nests(a, b) and nests(b, a)


def place(
    part: str, bracket: Bracket, columns: tuple[Column, ...], rows: Rows, word: str | None
) -> Placed:
    """`word` is "person" or "dyad" where the grouping is that, "" for another of pairs' data."""
    levels = rows.groups[bracket.group]
    if word:
        units = Levels(rows.index.dyad, rows.index.dyads)
        return Placed(part, bracket, word, units, columns, word == "person", of_unit=True)
    if word is None:
        return Placed(
            part, bracket, str(bracket.group), levels, columns, False, bracket.group == rows.unit
        )
    period = rows.learned.get((OF_COUPLE, bracket.group))
    if isinstance(period, Term) and not nests(rows.groups[period].codes, rows.index.member):
        name, bracket = str(bracket.group), replace(bracket, group=period)
        return Placed(part, bracket, name, rows.groups[period], columns, True, False, of_both=True)
    # A level that never holds both members has an SD for each role.
    per_member = bool(rows.index.roles) and nests(levels.codes, rows.index.person)
    return Placed(part, bracket, str(bracket.group), levels, columns, per_member, of_unit=False)


def blocks(
    placed: list[Placed], apart: str | None, latent_scale: bool, notes: list[str]
) -> list[Block]:
    """The blocks of one grouping. `apart` is the reason, if any, why partners are independent."""
    stated = Counter((item.part, item.group, c.label) for item in placed for c in item.columns)
    for part, group, label in (key for key, count in stated.items() if count > 1):
        raise FormulaError(
            f'"{label}" stands twice in the random effects by {group} of {part}. Remove one, as in '
            f"(1 | {group}) + (0 + x | {group})."
        )
    if apart is None and _shared_terms(placed):
        apart = "the dyad effects hold what they have in common"
    if apart and any(item.group == "person" for item in placed):
        notes.append(f"Partners' own random effects are independent, since {apart}.")
    elif apart and placed and placed[0].of_both:
        notes.append(f"Partners' {placed[0].name} effects are independent, since {apart}.")

    sets: dict[object, list[tuple[Placed, Column]]] = {}
    for item in placed:
        for column in item.columns:
            key = _matrix(item, placed, bool(apart), latent_scale)
            sets.setdefault(key if item.bracket.correlated else column, []).append((item, column))
    found = [Block(tuple(entries)) for entries in sets.values()]
    found = [replace(b, joined=_holds_both(b.entries[0][0]) and not apart) for b in found]
    for block in found:
        _check(block, apart, latent_scale)
        parts = list(dict.fromkeys(item.part for item, _ in block.entries))
        if len(parts) > 1:
            group = block.entries[0][0].name
            notes.append(f"The {group} effects of {', '.join(parts)} share one correlation matrix.")
    return found


def _holds_both(item: Placed) -> bool:
    return item.of_unit or item.of_both


def held_in_common(items: list[Placed], placed: list[Placed]) -> str | None:
    """Why partners' effects on a day are independent, if the couple's day has the same ones."""
    for item, other in product(items, placed):
        same = item.part == other.part and set(item.bracket.terms) & set(other.bracket.terms)
        rivals = item.of_both and not (other.per_member or other.of_unit)
        if same and rivals and alike(item.levels.codes, other.levels.codes):
            return f"the {other.group} effects hold what they have in common"
    return None


def _shared_terms(placed: list[Placed]) -> bool:
    def terms(group: str) -> set[tuple[str, str]]:
        return {(p.part, c.label) for p in placed if p.group == group for c in p.columns}

    return any(item.per_member for item in placed) and bool(terms("dyad") & terms("person"))


def _matrix(item: Placed, placed: list[Placed], apart: bool, latent_scale: bool) -> object:
    """A key that is equal for the brackets of one correlation matrix."""
    if item.bracket.id is not None:
        return ("id", item.bracket.id)
    in_part = Counter((other.part, other.group) for other in placed)
    joining = [
        other
        for other in placed
        if in_part[other.part, other.group] == 1 and other.bracket.correlated
    ]
    named = any(other.bracket.id is not None for other in placed)
    if named or item not in joining or (latent_scale and item.part == "sigma"):
        return item
    if (
        kind_of(item.part) == "rho"
        and not apart
        and any(other.group == "person" for other in joining)
    ):
        return "person"
    return item.group


def _check(block: Block, apart: str | None, latent_scale: bool) -> None:
    items = list(dict.fromkeys(item for item, _ in block.entries))
    texts = " and ".join(f'"{item.bracket.text}"' for item in items)
    if apart and len({item.per_member for item in items}) > 1:
        raise FormulaError(
            f"{texts} cannot share an ID: partners' own effects are independent, since {apart}. "
            "Give the dyad term another ID."
        )
    intercepts = {item.part for item, column in block.entries if column.term == INTERCEPT}
    if latent_scale and {"mu", "sigma"} <= intercepts:
        raise FormulaError(
            f"{texts} cannot share an ID: the latent mean in sigma already links level and "
            "variability, and their correlation would say the same again. Remove the ID."
        )


def check_groupings_differ(by_name: dict[str, list[Placed]]) -> None:
    """Refuses an ID that spans groupings, and two groupings that are the same."""
    owners: dict[str, str] = {}
    earlier: list[Placed] = []
    for name, items in by_name.items():
        for item in items:
            if item.bracket.id and owners.setdefault(item.bracket.id, name) != name:
                raise FormulaError(
                    f'The ID "{item.bracket.id}" stands with {owners[item.bracket.id]} and with '
                    f"{name}. Only effects of one grouping can correlate: give each its own ID."
                )
            for other in earlier:
                a, b = item.levels.codes, other.levels.codes
                twice = item.part == other.part and set(item.bracket.terms) & set(
                    other.bracket.terms
                )
                if twice and item.per_member == other.per_member and alike(a, b):
                    raise FormulaError(
                        f'"{item.group}" and "{other.group}" divide the rows alike, so one variance '
                        "would be specified twice. Remove one of the two."
                    )
        earlier += items
