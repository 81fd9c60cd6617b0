"""Several fits in one table, and any results in one document."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from dyadmelsm._util.arguments import checks_arguments
from dyadmelsm.api.base_fit import BaseFit
from dyadmelsm.output.files import PathLike
from dyadmelsm.output.plots.wording import Words
from dyadmelsm.output.reported import Reported
from dyadmelsm.output.tables.build import KINDS, Options, sheets_of, sheets_of_several
from dyadmelsm.output.tables.collection import Tables, checked_table_target
from dyadmelsm.output.tables.frames import frame_sheet
from dyadmelsm.output.tables.parts import parts_of
from dyadmelsm.output.tables.record import Sheet
from dyadmelsm.workflow.compare import compare
from dyadmelsm.workflow.sequence import SequenceFit

_COMPARISON = "comparison"


@checks_arguments
def table(
    fits: Any,
    path: PathLike | None = None,
    which: str | Sequence[str] | None = None,
    prob: float = 0.95,
    scale: str = "log-sd",
    digits: int = 2,
    labels: Mapping[str, str] | None = None,
    ddf: str | None = None,
) -> Tables:
    """Any results as tables for a paper, alone or in one document with figures.

    Parameters
    ----------
    fits
        A fit; fits by name or a fitted :class:`MELSMSequence`, which stand side by side; any
        result, such as ``fit.slopes("x")`` or your own DataFrame; or a figure. A list of these
        makes one document, and so does a dict, whose keys are then the titles.
    path, digits, labels
        As in :meth:`Fit.table`.
    which, prob, scale, ddf
        As in :meth:`Fit.table`, for fits only: other results keep the numbers that they have. For
        fits side by side, `which` also takes ``"comparison"``, the table of :func:`compare`, which
        by default is there if the fits can be compared.
    """
    options = Options(which, scale, digits, labels or {})
    if path is not None:
        checked_table_target(path)
    made: list[object] = []
    parts = parts_of(fits, options, partial(_of_fits, options, prob, ddf, made))
    if not parts:
        raise ValueError(
            'There is nothing to put in a table. Pass results, or fits as in {"full": fit}.'
        )
    given = {"which": which, "prob": prob != 0.95, "scale": scale != "log-sd", "ddf": ddf}
    if not made and (idle := [name for name, is_given in given.items() if is_given]):
        raise ValueError(
            f"{idle[0]}= is for fits, and other results keep the numbers that they have. Leave it "
            "out, or pass it to the call that made the result."
        )
    return Tables(parts)._written(path)


def _of_fits(
    options: Options, prob: float, ddf: str | None, made: list[object], given: object
) -> tuple[list[Sheet], list[Words]] | None:
    fits: Mapping[str, Any] = given if isinstance(given, Mapping) else {"": given}
    if not fits or not all(isinstance(fit, BaseFit) for fit in fits.values()):
        return None
    made.append(given)
    records = {str(name): Reported.of(fit._results, prob, ddf) for name, fit in fits.items()}
    words = [Words(each.results.spec, each.design) for each in records.values()]
    if given is not fits:
        return sheets_of(records[""], options), words
    sheets: list[Sheet] = []
    for kind in options.kinds([*KINDS, _COMPARISON]):
        if kind != _COMPARISON:
            sheets += sheets_of_several(records, options, kind)
        elif options.which is not None:
            sheets.append(_comparison(fits))
        elif len(fits) > 1:
            sheets = _with_comparison(sheets, fits)
    return sheets, words


def _comparison(fits: Mapping[str, BaseFit]) -> Sheet:
    compared = fits.table if isinstance(fits, SequenceFit) else compare(fits)
    return replace(frame_sheet(compared, 1, {}), name="Comparison")


def _with_comparison(sheets: list[Sheet], fits: Mapping[str, BaseFit]) -> list[Sheet]:
    try:
        return [*sheets, _comparison(fits)]
    except ValueError as error:
        first, *others = sheets
        reason = str(error).partition(". ")[0].removesuffix(".")
        return [replace(first, notes=[*first.notes, f"No comparison is given: {reason}."]), *others]
