"""Writing a fit in today's format, and reading one in any."""

from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

from dyadmelsm._util import sources
from dyadmelsm.errors import DataError
from dyadmelsm.output.files import PathLike, checked_target, write_file
from dyadmelsm.output.storage import checksum, format2
from dyadmelsm.output.storage.kept_columns import Keep, with_kept_columns
from dyadmelsm.output.storage.records import UnknownRecordError
from dyadmelsm.output.storage.saved_fit import SavedFit

ENDINGS = (".nc", ".nc4", ".netcdf", ".cdf", ".h5", ".hdf5", "")


def write_fit(path: PathLike, saved: SavedFit, keep: Keep = None) -> None:
    checked_target(path, ENDINGS)
    spec = with_kept_columns(saved.spec, keep)
    saved = replace(
        saved,
        spec=spec,
        each=tuple(replace(own, spec=replace(own.spec, data=spec.data)) for own in saved.each),
        version=version("dyadmelsm"),
        sources=sources.marks(),
    )
    write_file(path, lambda: format2.file_content(saved), read_back=format2.read)


def read_fit(path: PathLike) -> SavedFit:
    source = Path(path).expanduser()
    if not source.is_file():
        raise FileNotFoundError(f'There is no file "{source}". Check the path.')
    not_ours = (
        f'"{source}" is not a saved fit, or it is damaged. Load a file that fit.save() wrote, or '
        "another copy of this one."
    )
    if checksum.is_whole(source):
        read = _read_current
    elif checksum.predates_checksums(source):
        from dyadmelsm.output.storage import format1

        read = format1.read
    else:
        raise DataError(not_ours)
    try:
        saved = read(source)
    except (DataError, ImportError, MemoryError):
        raise
    except Exception as error:  # Each library has errors of its own for a damaged file.
        raise DataError(not_ours) from error
    sources.remember_marks(saved.sources)
    return saved


def _read_current(path: Path) -> SavedFit:
    number, saved_by = format2.written_by(path)
    too_new = f'"{path}" was saved by dyadmelsm {saved_by}. Upgrade to open it.'
    if number > format2.FORMAT:
        raise DataError(too_new)
    try:
        return format2.read(path)
    except UnknownRecordError as error:
        raise DataError(too_new) from error
