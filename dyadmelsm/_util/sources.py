"""The files that data came from, which no output may replace."""

import hashlib
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

_END = 2**16

_paths: set[Path] = set()
_marks: set[str] = set()


def remember_source(path: Path) -> None:
    _paths.add(path.resolve())
    with suppress(OSError):  # The reader says why a file cannot be read.
        if path.stat().st_size:
            _marks.add(_mark(path))


def forget_source(path: Path) -> None:
    """For a path whose data file was removed, and where an output now stands."""
    _paths.discard(path)


def marks() -> tuple[str, ...]:
    """What a saved fit holds to know these files again, with nothing of their names or places."""
    return tuple(sorted(_marks))


def remember_marks(found: Iterable[str]) -> None:
    _marks.update(found)


def is_source(path: Path) -> bool:
    """Whether the file was read, under any name, or has the content of one that was."""
    if not path.is_file():
        return False
    for source in _paths:
        with suppress(OSError):
            if path.samefile(source):
                return True
    try:
        return _mark(path) in _marks
    except OSError:
        return False


def _mark(path: Path) -> str:
    """A hash of the size and both ends, which is as quick for a large file as for a small one."""
    with path.open("rb") as file:
        start, size = file.read(_END), file.seek(0, os.SEEK_END)
        file.seek(max(size - _END, 0))
        return hashlib.sha256(b"%d:%b%b" % (size, start, file.read())).hexdigest()[:32]
