"""Format 2: the fit's objects as they are, in a netCDF file."""

import io
import json
import math
from itertools import accumulate
from pathlib import Path
from typing import Any

import h5netcdf
import h5py
import numpy as np

from dyadmelsm.analysis.inference_data import SAMPLE
from dyadmelsm.engines.nuts.draws import Draws
from dyadmelsm.output.storage import checksum, graph
from dyadmelsm.output.storage.saved_fit import SavedFit

FORMAT = 2
_ALIGNMENT = 64

type _Variables = dict[str, tuple[tuple[str, ...], np.ndarray]]


def file_content(saved: SavedFit) -> memoryview:
    """Built in memory, since HDF5 can end the process when a disk is full."""
    variables = _variables(saved)
    nodes, arrays = graph.encode(saved, [array for _, array in variables.values()])
    packed = arrays[len(variables) :]
    starts = [0, *accumulate(-(-array.nbytes // _ALIGNMENT) * _ALIGNMENT for array in packed)]
    places = [[start, a.dtype.str, a.shape] for start, a in zip(starts[:-1], packed, strict=True)]
    described = {"variables": list(variables), "arrays": places, "nodes": nodes}
    text = json.dumps(described, separators=(",", ":"), allow_nan=False).encode()
    variables["model/objects"] = ("character",), np.frombuffer(text, np.uint8)

    buffer = io.BytesIO()
    with h5netcdf.File(buffer, "w") as file:
        file.attrs["dyadmelsm_format"] = FORMAT
        file.attrs["dyadmelsm_version"] = saved.version
        file.attrs[checksum.ATTRIBUTE] = "The file ends with the SHA-256 of all before it."
        file.attrs["status"] = saved.diagnostics.verdict if saved.diagnostics else ""
        for path, (dimensions, array) in variables.items():
            _create(file, path, dimensions, array.shape, array.dtype)[...] = array
        names = np.array([_printable(name) for name in saved.design.names], object)
        group = next(iter(variables)).partition("/")[0]
        _create(file, f"{group}/name", ("name",), names.shape, h5py.string_dtype())[...] = names
        _create(file, "model/arrays", ("byte",), (starts[-1],), np.uint8)
    # h5netcdf is slow to write many small pieces.
    with h5py.File(buffer, "r+") as file:
        target = file["model/arrays"]
        for start, array in zip(starts[:-1], packed, strict=True):
            target[start : start + array.nbytes] = graph.as_bytes(array)
    checksum.append_checksum(buffer)
    return buffer.getbuffer()


def _printable(name: str) -> str:
    """HDF5 takes no null character. These names are for other programs: the nodes have the true."""
    return name.replace("\0", "").encode(errors="replace").decode()


def _variables(saved: SavedFit) -> _Variables:
    """The arrays that other programs may want, under the names that format 1 gave them."""
    result = saved.result
    found: _Variables
    if isinstance(result, Draws):
        group, sample = "posterior", tuple(SAMPLE)
        found = {
            "posterior/parameter": ((*sample, "name"), result.values),
            "posterior/theta": ((*sample, "free"), result.theta),
        }
        for name, values in result.statistics.items():
            if values.dtype.kind in "iuf":  # netCDF has no booleans
                found[f"sample_stats/{name}"] = sample, values
    else:
        group, sample = "estimate", ()
        found = {
            "estimate/parameter": (("name",), result.values),
            "estimate/covariance": (("name", "name_again"), result.covariance),
        }
    for n, effects in enumerate(result.effects):
        if effects.size:
            found[f"{group}/effects_{n}"] = (*sample, f"level_{n}", f"effect_{n}"), effects
    return found


def _create(
    file: h5netcdf.File, path: str, dimensions: tuple[str, ...], shape: tuple[int, ...], dtype: Any
) -> h5netcdf.Variable:
    group_name, name = path.split("/", 1)
    group = file[group_name] if group_name in file else file.create_group(group_name)
    for dimension, size in zip(dimensions, shape, strict=True):
        if dimension not in group.dimensions:
            group.dimensions[dimension] = size
    return group.create_variable(name, dimensions, dtype)


def written_by(path: Path) -> tuple[int, str]:
    """The format, and the version of the package. Every later format must keep these two."""
    with h5py.File(path, "r", locking=False) as file:
        number, version = (np.ravel(file.attrs[f"dyadmelsm_{k}"])[0] for k in ("format", "version"))
    return int(number), version.decode() if isinstance(version, bytes) else str(version)


def read(path: Path) -> SavedFit:
    with h5py.File(path, "r", locking=False) as file:
        described = json.loads(file["model/objects"][...].tobytes())
        arrays = [file[name][...] for name in described["variables"]]
        packed = file["model/arrays"][...]
    for start, dtype, shape in described["arrays"]:
        arrays.append(np.frombuffer(packed, dtype, math.prod(shape), start).reshape(shape))
    return graph.decode(described["nodes"], arrays)
