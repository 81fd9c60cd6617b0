"""Several fits in one table."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from dyadmelsm.api.base_fit import BaseFit
from dyadmelsm.output.files import PathLike, checked_target
from dyadmelsm.output.reported import Reported
from dyadmelsm.output.tables.build import KINDS, Options, comparison_sheet, sheets_of_several
from dyadmelsm.output.tables.collection import ENDINGS, Tables
from dyadmelsm.output.tables.record import Sheet
from dyadmelsm.workflow.compare import compare
from dyadmelsm.workflow.sequence import SequenceFit

_COMPARISON = "comparison"


def table(
    fits: Mapping[str, BaseFit],
    path: PathLike | None = None,
    which: str | Sequence[str] | None = None,
    prob: float = 0.95,
    scale: str = "log-sd",
    digits: int = 2,
    labels: Mapping[str, str] | None = None,
    ddf: str | None = None,
) -> Tables:
    """Fits side by side, by name, or those of a fitted :class:`MELSMSequence`.

    The arguments are those of :meth:`Fit.table`. `which` also takes ``"comparison"``, the table
    of :func:`compare`, which by default is there if the fits can be compared.
    """
    if not (isinstance(fits, Mapping) and fits) or not all(
        isinstance(fit, BaseFit) for fit in fits.values()
    ):
        raise ValueError('Pass fits by name, as in {"simple": fit1, "full": fit2}.')
    options = Options(which, scale, digits, labels or {})
    kinds = options.kinds([*KINDS, _COMPARISON])
    if path is not None:
        checked_target(path, ENDINGS)
    records = {str(name): Reported.of(fit._results, prob, ddf) for name, fit in fits.items()}
    sheets: list[Sheet] = []
    for kind in kinds:
        if kind != _COMPARISON:
            sheets += sheets_of_several(records, options, kind)
        elif which is not None:
            sheets.append(_comparison(fits))
        elif len(fits) > 1:
            sheets = _with_comparison(sheets, fits)
    tables = Tables(sheets)
    if path is not None:
        tables.save(path)
    return tables


def _comparison(fits: Mapping[str, BaseFit]) -> Sheet:
    return comparison_sheet(fits.table if isinstance(fits, SequenceFit) else compare(fits))


def _with_comparison(sheets: list[Sheet], fits: Mapping[str, BaseFit]) -> list[Sheet]:
    try:
        return [*sheets, _comparison(fits)]
    except ValueError as error:
        first, *others = sheets
        reason = str(error).partition(". ")[0].removesuffix(".")
        return [replace(first, notes=[*first.notes, f"No comparison is given: {reason}."]), *others]
