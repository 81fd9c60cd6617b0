"""The errors and warnings that users see, and the phrases that they share."""

import os
import warnings
from collections.abc import Iterable, Mapping
from difflib import get_close_matches

# What an ArgumentError calls a class, and its remedy where one class is passed for another.
NOUNS = {
    "BaseFit": "a fit",
    "Fit": "a Bayesian fit",
    "LikelihoodFit": "a likelihood fit",
    "Model": "a model",
    "DyadData": "a DyadData",
    "DataFrame": "a DataFrame",
    "Series": "a Series",
    "Formula": "a Formula",
    "Generator": "a NumPy Generator",
}
_FIT_FIRST = "Fit it first, as in model.fit()."
_BY_NAME = 'Pass the fits by name, as in {"simple": fit1, "full": fit2}.'
_NEEDS_COUPLES = "This needs to know the couples: pass dm.DyadData(frame, dyad=..., partner=...)."
REMEDIES = {
    ("Model", "BaseFit"): _FIT_FIRST,
    ("Model", "Fit"): _FIT_FIRST,
    ("BaseFit", "Model"): "Pass fit.model.",
    ("BaseFit", "Mapping"): _BY_NAME,
    ("LikelihoodFit", "Fit"): "Use model.fit().",
    ("DataFrame", "DyadData"): _NEEDS_COUPLES,
    ("DyadData", "DataFrame"): "Pass data.frame.",
    ("Series", "str"): "Pass the column's name.",
}


class DataError(ValueError):
    """The data cannot be used as given. The message names the cause and the remedy."""


class FormulaError(ValueError):
    """A formula or a prior cannot be used as given. The message names the cause and the remedy."""


class ArgumentError(TypeError, ValueError):
    """An argument is of the wrong type, or the call has none of that name."""


class ConvergenceWarning(UserWarning):
    """A fit has not converged, and cannot be trusted. `fit.diagnostics` says why."""


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warns at the user's own line, however deep in the package this is called."""
    warnings.warn(message, category, skip_file_prefixes=(os.path.dirname(__file__) + os.sep,))


def listing(items: Iterable[object], most: int = 6) -> str:
    """Items as a phrase, cut short after `most`: "a, b and c"."""
    words = [str(item) for item in items]
    if len(words) > most:
        words = [*words[:most], f"{len(words) - most:,} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def counted(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def suggestion(name: object, known: Iterable[object]) -> str:
    """A sentence that offers the nearest known name, or else lists them."""
    by_lower = {str(option).lower(): f'"{option}"' for option in known}
    nearest = get_close_matches(str(name).lower(), by_lower, n=1)
    if nearest:
        return f"Did you mean {by_lower[nearest[0]]}?"
    return f"Choose from {listing(by_lower.values(), most=12)}."


def under_outcomes(notes: Mapping[str, Iterable[str]]) -> list[str]:
    """Each outcome's notes, once each. One that does not hold for all names its outcomes."""
    whose: dict[str, list[str]] = {}
    for outcome, own in notes.items():
        for note in dict.fromkeys(own):
            whose.setdefault(note, []).append(outcome)
    return [
        note if len(x) == len(notes) else f"{', '.join(x)}: {note}" for note, x in whose.items()
    ]
