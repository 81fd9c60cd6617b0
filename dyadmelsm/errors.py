"""The errors and warnings that users see, and the phrases that they share."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches


class DataError(ValueError):
    """The data cannot be used as given. The message names the cause and the remedy."""


class FormulaError(ValueError):
    """A formula or a prior cannot be used as given. The message names the cause and the remedy."""


class ConvergenceWarning(UserWarning):
    """A fit has not converged, and cannot be trusted. `fit.diagnostics` says why."""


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
