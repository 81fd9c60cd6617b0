"""Writing a file so that neither the data nor an earlier file is lost."""

import os
import stat
import uuid
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path

from dyadmelsm._util.sources import forget_source, is_source
from dyadmelsm.errors import listing

type PathLike = str | os.PathLike[str]
type Content = Callable[[], bytes | memoryview]

_CHUNK = 2**20


def checked_target(path: PathLike, endings: Collection[str] = ()) -> Path:
    """The path, if a file with one of these endings (or with any) may be written there."""
    target = Path(path).expanduser()
    linked = target.resolve() if target.is_symlink() else target
    if endings and target.suffix.lower() not in endings:
        known = listing(filter(None, endings))
        raise ValueError(f'Cannot write "{target}": the endings known are {known}.')
    if is_source(target):
        raise ValueError(f'"{target}" holds your data, and would be lost. Choose another name.')
    if linked.suffix.lower() not in ("", target.suffix.lower()):
        raise ValueError(f'"{target}" is a link to "{linked}", of another format. Choose another.')
    if not linked.parent.is_dir():
        raise FileNotFoundError(f'There is no folder "{linked.parent}". Create it first.')
    if target.is_dir():
        raise IsADirectoryError(f'"{target}" is a folder. Name a file.')
    if not os.access(linked.parent, os.W_OK):
        raise PermissionError(f'The folder "{linked.parent}" is read-only. Choose another.')
    return target


def write_file(
    path: PathLike, content: Content, read_back: Callable[[Path], object] | None = None
) -> None:
    """Writes beside the target, and takes its place only once the disk gives the same bytes back.

    `content` is a function, so that its bytes are freed before `read_back` tries the file.
    """
    named = checked_target(path)
    target = named.resolve()
    partial = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        _write(partial, content(), _earlier(target))
        if read_back:
            read_back(partial)
        partial.replace(target)
    except OSError as error:
        raise _naming(named, error) from error
    finally:
        with suppress(OSError):
            partial.unlink()
    forget_source(target)


def _earlier(target: Path) -> os.stat_result | None:
    if not target.exists():
        return None
    if not target.is_file():
        raise OSError("it is no ordinary file")
    if not os.access(target, os.W_OK):
        raise PermissionError("it is read-only")
    return target.stat()


def _write(path: Path, content: bytes | memoryview, earlier: os.stat_result | None) -> None:
    # What replaces a private file is never open to others, not even while it is written.
    path.touch(0o600 if earlier else 0o666, exist_ok=False)
    with path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    with path.open("rb") as file:
        starts = range(0, len(content) + 1, _CHUNK)
        if any(file.read(_CHUNK) != bytes(content[at : at + _CHUNK]) for at in starts):
            raise OSError("the disk gave back other bytes than were written")
    if earlier:
        _copy_permissions(earlier, path)


def _copy_permissions(earlier: os.stat_result, path: Path) -> None:
    if hasattr(os, "chown"):
        for owner in (-1, earlier.st_uid):
            with suppress(OSError):  # Only root may give a file away.
                os.chown(path, owner, earlier.st_gid)
    if path.stat().st_mode != earlier.st_mode:
        path.chmod(stat.S_IMODE(earlier.st_mode))


def _naming(target: Path, error: OSError) -> OSError:
    """The same kind of error, about the user's file instead of the partial one."""
    remedy = "Choose another place."
    if isinstance(error, PermissionError):
        remedy = "Close it if another program has it open, or choose another name."
    named = type(error)(f'Cannot write "{target}": {error.strerror or error}. {remedy}')
    named.errno = error.errno
    return named
