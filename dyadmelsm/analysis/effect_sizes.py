"""Shares of variance. R² follows Nakagawa & Schielzeth (2013), with Johnson's (2014) random slopes."""

from collections.abc import Callable, Sequence
from itertools import combinations_with_replacement
from math import prod

import numpy as np
import pandas as pd

from dyadmelsm._util.arrays import Floats
from dyadmelsm._util.threads import on_all_cores, one_thread
from dyadmelsm.density.covariance import covariance
from dyadmelsm.density.predictors import Coefficients, predicted
from dyadmelsm.design.design import Design
from dyadmelsm.design.other_rows import Part, in_chunks
from dyadmelsm.design.random_effects import Grouping
from dyadmelsm.formula.coding import Column
from dyadmelsm.probability.parameters import with_partner

type Reader = Callable[[Column], Floats]
type Sums = dict[str | None, dict[str, Floats]]


def icc(design: Design, values: Floats) -> pd.DataFrame:
    """Each grouping's share of the variance that the fixed effects leave, for each role.

    The variance within is the average over persons and rows, so it follows the scale model.
    """
    groups = list(
        dict.fromkeys(e.group for g in design.groupings for e in g.effects if e.part == "mu")
    )
    if not groups:
        raise ValueError("The mean has no random effects, so there is no ICC. Add (1 | person).")
    shares: dict[str, Floats] = {}
    for role, parts in _variances(design, values).items():
        total = (
            sum(parts[f"level {group}"] for group in groups) + parts["residual"] + parts["carried"]
        )
        shares |= {
            with_partner(f"icc({group})", role): parts[f"level {group}"] / total for group in groups
        }
    return pd.DataFrame(shares)


def icc_by_person(
    design: Design, values: Floats, effects: Sequence[Floats]
) -> tuple[list[str], Floats]:
    """Labels, and draws of the variance between over that plus the person's own variance within."""
    labels, shares = [], []
    # What differs between a person's days is variance within the person.
    lasting, passing = (
        {f"level {e.group}" for g in design.groupings if g.steady == steady for e in g.effects}
        for steady in (True, False)
    )
    for part in in_chunks(design, len(values), by_couple=True):
        own = part.design
        within = predicted(own, values, part.effects(effects)).sigma ** 2 * _tails(design, values)
        rows = row_variances(own, values)
        between = sum(x for name, x in rows.items() if name in lasting)
        within = within + sum(rows[name] for name in passing if name in rows)
        persons, person = np.unique(own.index.person, return_inverse=True)
        add_up = np.equal.outer(person, np.arange(len(persons)))
        shares.append(between @ add_up / ((between + within + rows["carried"]) @ add_up))
        labels += [
            own.index.person_label(p) if own.dyadic else str(own.index.dyads[p // 2])
            for p in persons
        ]
    return labels, np.hstack(shares)


def r2(design: Design, values: Floats) -> pd.DataFrame:
    """The share of variance that the fixed effects explain, and the fixed and random together."""
    shares: dict[str, Floats] = {}
    for role, parts in _variances(design, values).items():
        fixed = parts["fixed squared"] - parts["fixed"] ** 2
        total = fixed + parts["random"] + parts["residual"]
        shares[with_partner("r2(marginal)", role)] = fixed / total
        shares[with_partner("r2(conditional)", role)] = (fixed + parts["random"]) / total
    return pd.DataFrame(shares)


def total_variance(design: Design, values: Floats, role: str | None = None) -> Floats:
    """Of what mu is the mean of, over all rows or one role's."""
    parts = _variances(design, values, by_role=role is not None)[role]
    return parts["fixed squared"] - parts["fixed"] ** 2 + parts["random"] + parts["residual"]


def average_squared_sd(design: Design, values: Floats, part: str, member: int) -> Floats:
    """Of a part that is a log SD, over the rows of one role, or all if there are no roles."""
    whose, total = member if design.roles else None, np.zeros(len(values))
    for chunk in in_chunks(design, len(values)):
        total += _squared_sd(chunk.design, values, part) @ chunk.design.rows_of(whose)
    return total / design.rows_of(whose).sum()


def _squared_sd(design: Design, values: Floats, part: str) -> Floats:
    """In each row, averaged over the random effects. It is 1 if the model lacks the part."""
    log_sd = np.zeros((len(values), design.n_rows))
    if part in design.predictors:
        log_sd += Coefficients(design, values, [], np).fixed(part, lambda c: c.observed)
    spread = (
        _spread(design, g, values, part, lambda c: c.observed, None) for g in design.groupings
    )
    return np.exp(2 * log_sd + 2 * sum(spread))


def _variances(design: Design, values: Floats, by_role: bool = True) -> Sums:
    """Each quantity's mean over the rows of each role."""
    members: dict[str | None, int | None] = {role: m for m, role in enumerate(design.roles)}
    members = members if members and by_role else {None: None}
    origin = design.outcome.values.mean() * design.family.is_numeric
    counts = [design.rows_of(member).sum() for member in members.values()]

    def shares(part: Part) -> dict[str, Floats]:
        weights = np.column_stack([part.design.rows_of(x) for x in members.values()]) / counts
        return {name: x @ weights for name, x in row_variances(part.design, values, origin).items()}

    with one_thread():
        parts = on_all_cores(shares, in_chunks(design, len(values)))
    means = {name: np.sum([part[name] for part in parts], axis=0) for name in parts[0]}
    return {role: {name: x[:, m] for name, x in means.items()} for m, role in enumerate(members)}


def _tails(design: Design, values: Floats) -> Floats | float:
    return design.family.residual_sd(values) ** 2


def row_variances(design: Design, values: Floats, origin: float = 0.0) -> dict[str, Floats]:
    fixed = Coefficients(design, values, [], np)

    def random(part: str, read: Reader, group: str | None = None) -> Floats:
        start = np.zeros((len(values), design.n_rows))
        return sum((_spread(design, g, values, part, read, group) for g in design.groupings), start)

    def lagged(column: Column) -> Floats:
        lagged = {lag.weights[0][0].variable for lag in column.lags}
        return column.observed * (design.outcome.name in lagged)

    def typical(column: Column) -> Floats:
        averages = [design.latent_average(x) for x in column.latents if not x.steady]
        return prod(averages, start=column.steady_observed * design.average(column))

    mean = fixed.fixed("mu", lambda column: column.observed) - origin
    variances = {
        "fixed": mean,
        "fixed squared": mean**2,
        "random": random("mu", lambda column: column.observed),
        "residual": _squared_sd(design, values, "sigma") * _tails(design, values),
        # What its own lags carry from day to day is variation within the person too.
        "carried": _explained(design, values, lagged),
    }
    groups = {e.group for grouping in design.groupings for e in grouping.effects if e.part == "mu"}
    return variances | {f"level {group}": random("mu", typical, group) for group in groups}


def _explained(design: Design, values: Floats, read: Reader) -> Floats:
    """The variance that the mean's columns add in each row, where `read` gives their deviations."""
    total = Coefficients(design, values, [], np).fixed("mu", read) ** 2
    for grouping in design.groupings:
        total = total + _spread(design, grouping, values, "mu", read, None)
    return total


def _spread(
    design: Design,
    grouping: Grouping,
    values: Floats,
    part: str,
    read: Reader,
    group: str | None,
) -> Floats:
    """The variance that a grouping's effects add to a part in each row."""
    own = [
        (e, x)
        for e, x in enumerate(grouping.effects)
        if x.part == part and group in (None, x.group)
    ]
    if not own:
        return np.zeros(1)
    cov, total = covariance(grouping, values), np.zeros((len(values), design.n_rows))
    columns = {e: read(x.column) * design.rows_of(x.member) for e, x in own}
    steady = []
    for (i, a), (j, b) in combinations_with_replacement(own, 2):
        product = columns[i] * columns[j] * (1 if i == j else 2)
        spreads = [*a.spreads, *b.spreads]
        if product.any() and spreads:
            centred = np.array([s.column.values - s.centre for s in spreads])
            total += (
                cov[:, i, j, None]
                * product
                * np.exp(values[:, [s.slope for s in spreads]] @ centred)
            )
        elif product.any():
            steady.append((cov[:, i, j], product))
    if steady:
        weights, products = map(np.array, zip(*steady, strict=True))
        total += weights.T @ products
    return total
