"""A file's last bytes are the SHA-256 of all before them. netCDF readers pass over them."""

import hashlib
import io
import mmap
from pathlib import Path

# The name of an attribute, by which a file that has lost its end still shows that it had one.
ATTRIBUTE = "dyadmelsm_checksum"
_START = b"\nsha256:"
_LENGTH = len(_START) + 64
_CHUNK = 2**20


def append_checksum(file: io.BytesIO) -> None:
    digest = hashlib.sha256(file.getbuffer()).hexdigest()
    file.seek(0, io.SEEK_END)
    file.write(_START + digest.encode())


def is_whole(path: Path) -> bool:
    length, digest = path.stat().st_size - _LENGTH, hashlib.sha256()
    with path.open("rb") as file:
        for start in range(0, length, _CHUNK):
            digest.update(file.read(min(_CHUNK, length - start)))
        return file.read() == _START + digest.hexdigest().encode()


def predates_checksums(path: Path) -> bool:
    """Whether the bytes are those of format 1. HDF5 is not asked, since damage can crash it."""
    if path.stat().st_size < _LENGTH:
        return False
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        has_checksum = _START in content[-_LENGTH:] or content.find(ATTRIBUTE.encode()) >= 0
        return not has_checksum and content.find(b"prior_bases") >= 0
