"""From whatever results a user lists to the tables and figures of a document."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace

import pandas as pd

from dyadmelsm.analysis.second_stage.results import SecondStageResults
from dyadmelsm.data.descriptives import Descriptives
from dyadmelsm.display.about import About
from dyadmelsm.output.plots.wording import Words, check_labels
from dyadmelsm.output.tables.build import Options
from dyadmelsm.output.tables.collection import Tables
from dyadmelsm.output.tables.descriptives import descriptives_sheet
from dyadmelsm.output.tables.frames import frame_sheet, words_of
from dyadmelsm.output.tables.pictures import Part, Picture
from dyadmelsm.output.tables.record import Sheet
from dyadmelsm.output.tables.second_stage import second_stage_sheet

# The tables of a fit or of fits by name, with their words; None for anything else.
type OfFits = Callable[[object], tuple[list[Sheet], list[Words]] | None]


def parts_of(
    results: object, options: Options, of_fits: OfFits | None = None, beside: Words | None = None
) -> list[Part]:
    """`results` is one, a list, or a dict that gives each its title.

    A result is a DataFrame, `Tables`, a figure, or an object whose `_exported()` returns results.
    The labels may also be meant for a model that stands `beside` them.
    """
    reader = _Reader(options, of_fits, [beside] if beside else [])
    parts = list(reader.parts(results))
    if reader.vocabularies and None not in reader.vocabularies:
        check_labels(options.labels, list(filter(None, reader.vocabularies)))
    return parts


@dataclass(frozen=True)
class _Reader:
    """`vocabularies` has None for a result without a model, which may know any label."""

    options: Options
    of_fits: OfFits | None
    vocabularies: list[Words | None]

    def parts(self, result: object) -> Iterator[Part]:
        if self.of_fits and (found := self.of_fits(result)):
            self.vocabularies.extend(found[1])
            yield from found[0]
        elif isinstance(result, Tables):
            self.vocabularies.append(None)
            yield from result._parts
        elif isinstance(result, Descriptives):
            self.vocabularies.append(None)
            yield descriptives_sheet(result, self.options.digits, self.options.labels)
        elif isinstance(result, pd.DataFrame | pd.Series):
            yield self._sheet(result)
        elif hasattr(type(result), "_exported"):
            yield from self.parts(result._exported())  # type: ignore[attr-defined]
        elif picture := Picture.of(result):
            yield picture
        elif isinstance(result, Mapping):
            for title, each in result.items():
                yield from _under(title, list(self.parts(each)))
        elif isinstance(result, list | tuple):
            for each in result:
                yield from self.parts(each)
        else:
            raise ValueError(_refusal(result))

    def _sheet(self, result: pd.DataFrame | pd.Series) -> Sheet:
        later = vars(result).get("_results")
        if isinstance(later, SecondStageResults):
            self.vocabularies.append(None)
            return second_stage_sheet(later, result._prob, self.options)
        frame = result if isinstance(result, pd.DataFrame) else _as_frame(result)
        is_named = not self.options.labels.keys().isdisjoint(map(str, frame.index))
        self.vocabularies.append(None if is_named else words_of(frame, self.options.labels))
        return frame_sheet(frame, self.options.digits, self.options.labels)


def _as_frame(series: pd.Series) -> pd.DataFrame:
    """A result's column, or one of its rows."""
    is_row = list(series.index) == series.attrs.get("columns")
    frame = series.to_frame().T.infer_objects() if is_row else series.to_frame()
    if is_row and len(names := About.of(frame).get("index", [])) == frame.index.nlevels:
        frame = frame.rename_axis(names)
    frame.attrs = series.attrs
    return frame


def _under(title: object, parts: list[Part]) -> list[Part]:
    """The user's title replaces one part's own, and stands before those of several."""
    if not isinstance(title, str):
        raise ValueError(f'Each key is a title, as in {{"Simple slopes": slopes}}, not {title!r}.')
    if len(parts) > 1:
        return [replace(x, title=": ".join(filter(None, [title, x.title]))) for x in parts]
    named = (replace(x, name=title) if isinstance(x, Sheet) else x for x in parts)
    return [replace(part, title=title) for part in named]


def _refusal(result: object) -> str:
    kind = type(result).__name__
    remedies = {
        "DyadData": "Pass data.descriptives([...]) for its descriptive statistics.",
        "Model": "Fit it first.",
        "APIM": "Fit it first.",
        "MELSMSequence": "Fit it first.",
        "Plots": "Pass one figure, such as fit.plot.coefficients().",
        "method": "Call it, with brackets, and pass what it returns.",
        "Fit": "Pass fit.table().",
        "LikelihoodFit": "Pass fit.table().",
        "str": "The results come first, and the file's name second.",
    }
    usual = "Pass a fit, a result such as fit.slopes(...), a figure, or a list of them."
    return f"{'An' if kind[0] in 'aeiouAEIOU' else 'A'} {kind} is no table or figure. {remedies.get(kind, usual)}"
