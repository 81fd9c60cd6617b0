"""The files that data came from, which no output may replace."""

from pathlib import Path

_read: set[Path] = set()


def remember_source(path: Path) -> None:
    _read.add(path.resolve())
