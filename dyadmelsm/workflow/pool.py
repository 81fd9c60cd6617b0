"""Pooling fits to imputed data sets, once they are known to be of one model."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from dyadmelsm._util.arguments import checks_arguments
from dyadmelsm.analysis.moderation.expressions import is_basis
from dyadmelsm.analysis.results import Results
from dyadmelsm.api.base_fit import BaseFit
from dyadmelsm.api.pooled_fit import PooledFit
from dyadmelsm.errors import listing, warn


@checks_arguments
def pool(fits: Iterable[BaseFit] | Mapping[Any, BaseFit]) -> PooledFit:
    """Fits of one model to several imputed data sets, as one fit. See :doc:`imputed-data`.

    Likelihood fits are pooled by Rubin's rules, with Barnard–Rubin degrees of freedom. Bayesian
    fits are pooled by taking equally many draws of each.
    """
    each = list(fits.values() if isinstance(fits, Mapping) else fits)
    if len(each) < 2 or not all(isinstance(x, BaseFit) for x in each):
        raise ValueError("Pass a list of two or more fits, one for each imputed data set.")
    if any(isinstance(fit, PooledFit) for fit in each):
        raise ValueError("One of these is pooled already. Pass its .fits with the others.")
    first, *others = results = [fit._results for fit in each]
    for number, other in enumerate(others, 2):
        if problem := next(_differences(first, other), None):
            raise ValueError(f"Fits 1 and {number} cannot be pooled: {problem}.")
    _check_data_differ(results)
    return PooledFit(each)


def _differences(first: Results, other: Results) -> Iterator[str]:
    """What would make a parameter mean different things, each with its remedy."""
    ours, theirs = first.design, other.design
    if first.method != other.method:
        yield f"one is by {first.method} and one by {other.method}. Fit all in one way"
    names = [[outcome.name for outcome in design.outcomes] for design in (ours, theirs)]
    if names[0] != names[1]:
        yield f"one is of {listing(names[0])} and one of {listing(names[1])}. Use one formula"
    for a, b in zip(ours.outcomes, theirs.outcomes, strict=True):
        if (a.family.name, a.family.link) != (b.family.name, b.family.link):
            yield "their families or links differ. Use one for all"
        if (a.family.bounds, a.family.steps) != (b.family.bounds, b.family.steps):
            yield f"the scale of {a.name} was read differently. Give all the same bounds= and step="
    if ours.names != theirs.names:
        odd = sorted(set(ours.names) ^ set(theirs.names))
        what = f'only one has "{odd[0]}"' if odd else "their parameters are in another order"
        yield f"{what}. Use one formula, and the same categories in each data set"
    if (first.extension, first.added_names) != (other.extension, other.added_names):
        yield "different terms were added to them in PyMC. Add the same to all"
    if (ours.n_rows, len(ours.index.dyads)) != (theirs.n_rows, len(theirs.index.dyads)):
        yield (
            f"one has {ours.n_rows:,} rows and one {theirs.n_rows:,}, or the couples differ. "
            "Imputed data sets hold the same rows"
        )
    if ours.index.interval != theirs.index.interval:
        yield "their lags are for different intervals. Give all the same interval="
    if first.tests != other.tests and first.diagnostics.ok and other.diagnostics.ok:
        yield "their tests differ. Call model_based() on all or on none"
    for (basis, own), (_, its) in zip(_bases(first), _bases(other), strict=True):
        if not np.array_equal(own, its):
            yield (
                f'"{basis}" is another curve in each, since its variable was imputed. Write powers '
                "such as I(x**2)"
            )


def _bases(fit: Results) -> Iterator[tuple[object, np.ndarray]]:
    """Each column of a spline or an orthogonal polynomial."""
    columns = (column for part in fit.design.predictors for column in fit.design.columns(part))
    pieces = (piece for column in columns for piece in column.pieces)
    return ((piece.factor, piece.fitted) for piece in pieces if is_basis(piece.factor))


def _check_data_differ(results: list[Results]) -> None:
    def data(fit: Results) -> Iterator[np.ndarray]:
        design = fit.design
        yield from (answers for outcome in design.outcomes for _, answers in outcome.as_answered)
        yield from (
            column.observed for part in design.predictors for column in design.columns(part)
        )
        yield from (s.column.observed for e in design.groupings[0].effects for s in e.spreads)

    first = list(data(results[0]))
    if all(
        np.array_equal(a, b, equal_nan=True)
        for other in results[1:]
        for a, b in zip(first, data(other), strict=True)
    ):
        warn(
            "The model's variables are the same in all these data sets, so nothing was imputed in "
            "them. If something was, fit each imputed data set, not one of them several times."
        )
