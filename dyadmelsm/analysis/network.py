"""A model as a network. Its nodes are the series: each member's values of each outcome."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pandas as pd

from dyadmelsm.analysis.results import Results
from dyadmelsm.analysis.synchrony import average_rho
from dyadmelsm.design.design import Design
from dyadmelsm.design.other_rows import equations
from dyadmelsm.formula.coding import Column
from dyadmelsm.formula.parts import outcome_of
from dyadmelsm.formula.syntax import Node
from dyadmelsm.formula.transforms import arguments, is_by_day, lag_steps

type Series = tuple[str, int]  # an outcome, and a member

_KEEP_THE_SLOPE = ("within", "center", "scale")


@dataclass(frozen=True)
class Path:
    """A column of an outcome's mean that is one series, on this occasion or `lag` before."""

    cause: str
    outcome: str
    of_partner: bool
    lag: int
    term: str
    names: tuple[str, ...]  # of each member's coefficient
    moderated: bool


@dataclass(frozen=True)
class Edge:
    """It is clear if its interval excludes 0."""

    start: Series
    end: Series
    directed: bool
    size: float
    is_clear: bool


def _read(node: Node, outcomes: Sequence[Node]) -> tuple[Node, bool, int] | None:
    """The outcome that a factor is, whether it is the partner's, and its lag."""
    if node in outcomes:
        return node, False, 0
    if not any(map(node.is_call, ("partner", "lag", *_KEEP_THE_SLOPE))):
        return None
    if not (inner := _read(arguments(node)["x"], outcomes)):
        return None
    steps = lag_steps(node) if node.is_call("lag") else 0
    return inner[0], inner[1] ^ node.is_call("partner"), inner[2] + steps


def _outcomes(results: Results) -> dict[Node, str]:
    return {own.spec.formula.outcome: own.design.outcome.name for own in results.each}


def _in_whole(design: Design, equation: Design) -> list[str]:
    """The names of an outcome's parameters among those of all."""
    names = dict(zip(equation.names, equation.qualified or equation.names, strict=True))
    return [names[name] for name in design.names]


def paths(results: Results) -> Iterator[Path]:
    outcomes = _outcomes(results)
    for own, equation in zip(results.each, equations(results.design), strict=True):
        design, mean = own.design, own.design.predictors["mu"]
        names = _in_whole(design, equation)
        products = {f for c in mean.columns if len(c.term.factors) > 1 for f in c.term.factors}
        for column, coef in zip(mean.columns, mean.coef, strict=True):
            if read := _series_of(column, list(outcomes)):
                cause, both = outcomes[read[0]], tuple(names[place] for place in coef)
                moderated = column.pieces[0].factor in products
                yield Path(cause, design.outcome.name, *read[1:], column.label, both, moderated)


def _series_of(column: Column, outcomes: Sequence[Node]) -> tuple[Node, bool, int] | None:
    return _read(column.pieces[0].factor, outcomes) if len(column.pieces) == 1 else None


def other_terms(results: Results, lagged: bool) -> list[str]:
    """Those of the means that read an outcome's answers, and that no one arrow can stand for."""
    outcomes = list(_outcomes(results))

    def reads(node: Node, in_lag: bool = False) -> bool:
        if node in outcomes:
            return in_lag == lagged
        inner = () if node.is_call("between") and not is_by_day(node) else node.args
        return any(reads(each, in_lag or node.is_call("lag")) for each in inner)

    columns = (c for own in results.each for c in own.design.predictors["mu"].columns)
    others = (c for c in columns if any(map(reads, c.term.factors)) and not _series_of(c, outcomes))
    return list(dict.fromkeys(column.label for column in others))


def members(design: Design) -> range:
    return range(2 if design.has_partners else 1)


def residual_correlations(design: Design) -> dict[tuple[Series, Series], str]:
    """The parameter of each pair of different outcomes' series that has one, both ways round."""
    found = {}
    for p in design.parameters:
        if (p.kind, p.group) != ("cor", "residual") or not p.part2:
            continue
        if design.roles:
            pairs = [(design.roles.index(str(p.partner)), design.roles.index(str(p.partner2)))]
        else:
            pairs = [(member, member ^ (p.partner != p.partner2)) for member in members(design)]
        for i, j in pairs:
            a, b = (outcome_of(p.part), i), (outcome_of(p.part2), j)
            found[a, b] = found[b, a] = p.name
    return found


def standardised(results: Results, lag: int, prob: float) -> pd.DataFrame | None:
    """The summary with these paths in SDs, or None if one of them cannot be.

    A likelihood fit has only the coefficient's own interval. Standardising moves a moderator to its
    mean, where that interval does not hold.
    """
    own = [path for path in paths(results) if path.lag == lag]
    if not own or (not results.is_bayesian and any(path.moderated for path in own)):
        return None
    table = pd.DataFrame(results.standardised_summary(prob))
    names = list({name for path in own for name in path.names})
    if table.loc[names, "standardised"].isna().any():
        return None
    table.loc[names, "estimate"] = table.loc[names, "standardised"]
    for end in ("lower", "upper") if results.is_bayesian else ():
        table.loc[names, end] = table.loc[names, f"standardised_{end}"]
    return table


def edges(results: Results, summary: pd.DataFrame, lag: int, prob: float) -> Iterator[Edge]:
    """The lags of that many occasions; or with 0 the paths and the residual correlations."""

    def edge(start: Series, end: Series, directed: bool, row: pd.Series) -> Edge:
        is_clear = bool(row["lower"] > 0 or row["upper"] < 0)
        return Edge(start, end, directed, float(row["estimate"]), is_clear)

    both = members(results.design)
    for path in (path for path in paths(results) if path.lag == lag):
        for m in both:
            row = summary.loc[path.names[m]]
            yield edge((path.cause, m ^ path.of_partner), (path.outcome, m), True, row)
    for own, equation in zip(results.each, equations(results.design), strict=True):
        design, name = own.design, own.design.outcome.name
        for m in both if lag == 1 and design.ar else ():
            yield edge(
                (name, m), (name, m), True, summary.loc[_in_whole(design, equation)[design.ar[m]]]
            )
        if lag == 0 and "rho" in design.predictors and own.has_effects:
            yield edge((name, 0), (name, 1), False, average_rho(own, prob))
    for (a, b), name in residual_correlations(results.design).items() if lag == 0 else ():
        if a < b:
            yield edge(a, b, False, summary.loc[name])
