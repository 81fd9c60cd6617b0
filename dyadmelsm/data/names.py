"""Column names as people type them: "Pos Affect", "pos_affect" and "pos.affect" are one name."""

import re
import unicodedata
from collections.abc import Hashable, Iterable

import pandas as pd


def trimmed(name: object) -> str:
    """A header without outer spaces, and with each accent in one piece with its letter."""
    return unicodedata.normalize("NFC", " ".join(str(name).replace("\ufeff", "").split()))


def folded(name: object) -> str:
    return re.sub(r"[\s._]+", "_", trimmed(name).casefold()).strip("_")


def spelled_as(name: Hashable, known: Iterable[Hashable]) -> Hashable:
    """The known name that `name` means; itself if there is none, or more than one."""
    alike = [other for other in known if folded(other) == folded(name)]
    return alike[0] if len(alike) == 1 else name


def respellings(columns: pd.Index, names: Iterable[Hashable]) -> dict[Hashable, Hashable]:
    """The renaming that gives columns the spelling in which they are asked for."""
    asked = list(names)
    found = {spelled_as(name, columns): name for name in asked if name not in columns}
    return {old: new for old, new in found.items() if old not in asked}


def respelled(frame: pd.DataFrame, names: Iterable[Hashable]) -> pd.DataFrame:
    return frame.rename(columns=respellings(frame.columns, names))


def unused_name(name: str, taken: Iterable[Hashable]) -> str:
    """`name`, with as many underscores added as make it new."""
    known = set(taken)
    while name in known:
        name += "_"
    return name
