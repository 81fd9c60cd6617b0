"""What a fit shows of the variables that were added in PyMC, and what it refuses because of them."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from dyadmelsm._util.arrays import Floats
from dyadmelsm._util.draws import describe_draws, p_direction, pooled
from dyadmelsm.display.tables import ResultTable
from dyadmelsm.engines.nuts.diagnostics import mixing_table
from dyadmelsm.engines.nuts.draws import MOST_LISTED, Draws, Extension
from dyadmelsm.errors import listing

ADDED = "added"  # the `kind` of their rows in the summary
PLAIN_MODEL = "Make a new dm.Model for that, or drop them with `del model.pymc_model`"


def check_not_extended(extension: Extension | None, what: str, remedy: str = PLAIN_MODEL) -> None:
    """For calls that know the model only by its formulas. Deterministics alone do them no harm."""
    if extension and extension.changes_density:
        raise ValueError(
            f"{what} would leave out what was added in PyMC: {listing(extension.names)}. {remedy}."
        )


def check_not_replaced(extension: Extension | None, what: str, remedy: str) -> None:
    if extension and extension.replaced:
        raise ValueError(
            f"{what} needs the distribution of {extension.replaced}, which was replaced in PyMC. "
            f"{remedy}."
        )


def check_can_leave_out(extension: Extension | None, unit: str) -> None:
    """An answer's weight holds whatever else the model has. A couple's integrates over its effects."""
    check_not_replaced(extension, "LOO", "Use pm.compute_log_likelihood and az.loo")
    if extension and extension.reads_effects and unit == "dyad":
        raise ValueError(
            "Leaving out a whole couple or person draws new random effects for them, which would "
            'ignore the terms that were added in PyMC. Pass unit="observation" or "occasion".'
        )


def listed_draws(chains: Draws) -> tuple[list[str], Floats]:
    """The names of their rows in the summary, and (chain, draw, rows)."""
    listed = [x for x in chains.added if x.is_listed]
    columns = [chains.values[..., :0], *(x.columns for x in listed)]
    return [name for x in listed for name in x.names], np.concatenate(columns, axis=-1)


def added_summary(chains: Draws, prob: float) -> pd.DataFrame:
    names, columns = listed_draws(chains)
    if not names:
        return pd.DataFrame()
    terms = [x.name for x in chains.added if x.is_listed for _ in x.names]
    draws = pooled(columns)
    labels = pd.DataFrame({"kind": ADDED, "part": "pymc", "term": terms}, dtype="str")
    table = labels.set_axis(pd.Index(names, name="name")).assign(**describe_draws(draws, prob))
    # A sign that the prior has settled is no finding.
    bounded = [x.is_one_signed for x in chains.added if x.is_listed for _ in x.names]
    direction = np.where(bounded, np.nan, p_direction(draws))
    return pd.concat([table, mixing_table(names, columns)], axis=1).assign(p_direction=direction)


def with_added_rows(summary: ResultTable, added: pd.DataFrame) -> ResultTable:
    if added.empty:
        return summary
    frame, attrs = pd.DataFrame(summary).drop(columns="warning", errors="ignore"), summary.attrs
    table = pd.concat([frame, added]).astype(frame.dtypes)
    return ResultTable.of(table, attrs["warning"], attrs["notes"], attrs["hidden"])


def addition_notes(chains: Draws) -> Iterator[str]:
    yield from extension_notes(chains.extension)
    if large := [x.name for x in chains.added if not x.is_listed]:
        yield f"Not listed, since each has over {MOST_LISTED} numbers: {listing(large)} (fit.idata)."


def extension_notes(extension: Extension | None) -> Iterator[str]:
    if extension is None:
        return
    kinds = {
        "estimated": extension.free,
        "observed": extension.observed,
        "in the log density": extension.potentials,
        "derived": extension.deterministics,
    }
    if added := [f"{listing(names, 12)} ({kind})" for kind, names in kinds.items() if names]:
        yield f"The model was extended in PyMC with {'; '.join(added)}."
    if extension.replaced:
        yield (
            f"The distribution of {extension.replaced} was replaced in PyMC. Probabilities, variances "
            "and standardised values are those that the parameters imply in the original one."
        )
