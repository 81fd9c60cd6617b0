"""Whether models speak of the same answers, so that their fits can be compared."""

from collections.abc import Mapping

import numpy as np

from dyadmelsm.design.design import Design
from dyadmelsm.errors import DataError, FormulaError


def check_comparable(designs: Mapping[str, Design]) -> None:
    if len(designs) < 2:
        raise ValueError('Pass at least two fits by name, as in {"simple": fit1, "full": fit2}.')
    (first, reference), *others = designs.items()
    for name, design in others:
        if design.conditional != reference.conditional:
            conditional, joint = (name, first) if design.conditional else (first, name)
            raise FormulaError(
                f'"{conditional}" is conditional on the partner\'s outcome and "{joint}" is a joint '
                "model, so they predict different things. Compare joint models, with rho in place "
                "of the partner's outcome, or conditional models among themselves."
            )
        check_same_rows({first: reference, name: design})
        if _measure(design) != _measure(reference):
            raise FormulaError(
                f'"{first}" and "{name}" do not give each answer the same kind of likelihood: a '
                "density cannot be compared with the probability of a step or a censored end. Give "
                "both the same bounds= and step=."
            )


def _measure(design: Design) -> bytes:
    """Which answers have a density, rather than a probability."""
    return design.family.has_density(np.sort(design.outcome.values)).tobytes()


def check_same_rows(pair: Mapping[str, Design]) -> None:
    (first, a), (second, b) = pair.items()
    if a.dyadic and b.dyadic:
        same = a.n_rows == b.n_rows and np.array_equal(_cells(a), _cells(b))
    else:
        same = np.array_equal(np.sort(a.outcome.values), np.sort(b.outcome.values))
    if same:
        return
    if a.outcome.name != b.outcome.name:
        raise DataError(
            f'"{first}" explains {a.outcome.name} and "{second}" explains {b.outcome.name}. A '
            "likelihood depends on the outcome and its scale, so fits of different outcomes, or of "
            "an outcome and its transform, cannot be compared. Give both the same outcome. To "
            "choose a transform, look at each fit's residuals."
        )
    found = (
        f'"{first}" ({a.n_rows:,} rows) and "{second}" ({b.n_rows:,} rows) were fitted to different '
        f"rows or values of {a.outcome.name}, so their fits cannot be compared."
    )
    if _table_rows(a) != _table_rows(b) or np.array_equal(np.sort(a.rows), np.sort(b.rows)):
        raise DataError(f"{found} Fit both to the same data: model.update(data=...).")
    raise DataError(
        f"{found} Fit both to the rows that the larger model keeps: "
        "smaller.on_rows_of(larger).fit(). If each has predictors that the other lacks, the larger "
        "model is one with all of them."
    )


def _table_rows(design: Design) -> int:
    return design.n_rows + sum(design.dropped.values())


def _cells(design: Design) -> np.ndarray:
    index = design.index
    return np.stack([index.dyad, index.clock, index.member, design.outcome.values])
