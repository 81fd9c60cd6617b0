"""Separation: predictors that foretell some outcomes without error, so that no estimate is finite."""

import numpy as np

from dyadmelsm._util.arrays import Floats, Integers
from dyadmelsm.design.design import Design
from dyadmelsm.design.matrices import parameter_matrix
from dyadmelsm.errors import listing

_NEWTON_STEPS = 20
_TINY = 1e-7


def separation(design: Design) -> str:
    """The cause and the remedy in words, or nothing if the outcome is not separated."""
    name, extremes = f'"{design.outcome.name}"', design.family.extremes(design.outcome.answers)
    found = "" if extremes is None else _of_part(design, "mu", extremes, name)
    if not found and "zero" in design.predictors:
        is_zero = np.where(design.outcome.values == 0, 1, -1)
        found = _of_part(design, "zero", is_zero, f"whether {name} is 0")
    return found


def _of_part(design: Design, part: str, extremes: Integers, what: str) -> str:
    if not design.predictors[part].columns:
        return ""
    places, x = parameter_matrix(design, part)
    basis = np.linalg.qr(x)[0] * np.sqrt(len(x))
    binary = extremes.all()
    if (
        _logit_converges(basis, (extremes > 0).astype(float))
        if binary
        else _has_full_rank(basis[extremes == 0])
    ):
        return ""
    if not (foretold := _foretold(basis, extremes)):
        return ""
    terms = [j for j, place in enumerate(places) if design.parameters[place].term != "Intercept"]
    needed = list(range(len(places)))
    for j in reversed(terms):
        fewer = [i for i in needed if i != j]
        if fewer and _foretold(np.linalg.qr(x[:, fewer])[0] * np.sqrt(len(x)), extremes):
            needed = fewer
    names = [f'"{design.names[places[j]]}"' for j in needed if j in terms]
    return (
        f"Separation: {what} is predicted without error by {listing(names)} in "
        f"{'all' if foretold == len(x) else 'some of the'} {len(x):,} rows, so the likelihood has no "
        "maximum. Remove the term, merge its rare levels, or use fit(), where the prior alone "
        "limits its coefficient."
    )


def _has_full_rank(x: Floats) -> bool:
    return len(x) >= x.shape[1] and np.linalg.svdvals(x)[-1] > _TINY


def _logit_converges(x: Floats, y: Floats) -> bool:
    """Under separation Newton's steps never shrink. This spares most data the linear program."""
    eta = np.zeros(len(y))
    for _ in range(_NEWTON_STEPS):
        p = (1 + np.tanh(eta / 2)) / 2
        information = x.T @ (x * (p * (1 - p))[:, None])
        if np.linalg.eigvalsh(information)[0] < _TINY:
            return False
        step = np.linalg.solve(information, x.T @ (y - p))
        if np.abs(step).max() < 1e-4:
            return True
        eta += x @ step
    return False


def _foretold(x: Floats, extremes: Integers) -> int:
    """How many rows gain along a direction in which none loses (Albert & Anderson, 1984)."""
    from scipy.optimize import linprog

    signed = x * np.where(extremes < 0, -1, 1)[:, None]
    # An answer that is at neither extreme loses whichever way its mean moves.
    rows = np.vstack([signed, -x[extremes == 0]])
    found = linprog(-rows.sum(axis=0), -rows, np.zeros(len(rows)), bounds=(-1, 1))
    return int((signed @ found.x > 100 * _TINY).sum()) if found.success else 0
