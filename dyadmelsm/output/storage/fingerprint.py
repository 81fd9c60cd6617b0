"""Whether two designs, or two models, are the same."""

import math
from dataclasses import replace

import numpy as np

from dyadmelsm.design.design import Design
from dyadmelsm.design.priors.resolve import Prior, Priors


def same_model(a: Design, a_priors: Priors, b: Design, b_priors: Priors) -> bool:
    """Whether two models have the same posterior: the same parameters, columns and priors."""
    return (
        (a.names, a.family) == (b.names, b.family)
        and np.array_equal(a.outcome.values, b.outcome.values)
        and np.array_equal(fingerprint(a), fingerprint(b))
        and all(map(_same_prior, a_priors.each, b_priors.each))
        and _joint_values(a) == _joint_values(b)
    )


def _joint_values(design: Design) -> list[tuple[str, bytes]]:
    outcomes = design.joint.outcomes if design.joint else ()
    return [(outcome.name, outcome.values.tobytes()) for outcome in outcomes]


def _same_prior(a: Prior, b: Prior) -> bool:
    """Defaults are computed from the data, so their last digits depend on version and processor."""
    ours, theirs = a.distribution, b.distribution
    return (
        replace(a, distribution=theirs) == b
        and replace(ours, args=theirs.args) == theirs
        and ours.args.keys() == theirs.args.keys()
        and all(math.isclose(value, theirs.args[key]) for key, value in ours.args.items())
    )


def fingerprint(design: Design) -> np.ndarray:
    """The size of every column, and a sum that depends on the order of its rows.

    Format 1 holds these numbers, so for its models they must never change.
    """
    columns: list[np.ndarray] = [
        column.observed for p in design.predictors.values() for column in p.columns
    ]
    for grouping in design.groupings:
        columns += [grouping.level, *(effect.column.observed for effect in grouping.effects)]
        columns += [
            spread.column.values for effect in grouping.effects for spread in effect.spreads
        ]
    weights = np.sin(np.arange(design.n_rows))
    sizes = [(np.abs(column).mean() or 1.0, column) for column in (design.outcome.values, *columns)]
    return np.ravel([(np.log(size), np.mean(column * weights) / size) for size, column in sizes])
