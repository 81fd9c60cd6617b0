"""Writes formatN.tar.xz, for the format of the dyadmelsm that it imports.

The archive holds a saved fit of each model in saved_models.py, and beside it, as JSON, the answers
that the fit gave before it was saved. Once a format is released, never write its archive again.

    python tests/saved/make_fixtures.py
"""

import json
import tarfile
import tempfile
import warnings
from pathlib import Path

import h5py
from saved_models import answers, models

import dyadmelsm as dm


def write(folder: Path) -> None:
    for name, fitted in models().items():
        try:
            fit = fitted()
            fit.save(folder / f"{name}.nc")
        except (dm.DataError, dm.FormulaError) as error:
            print(f"{name}: left out, since this version refuses it. {error}")
            continue
        (folder / f"{name}.json").write_text(json.dumps(answers(fit)), "utf-8")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as scratch:
        write(Path(scratch))
        files = sorted(Path(scratch).iterdir(), key=lambda path: (path.suffix, path.name))
        with h5py.File(files[-1]) as last:
            target = Path(__file__).with_name(
                f"format{last.attrs['dyadmelsm_format'].item()}.tar.xz"
            )
        with tarfile.open(target, "w:xz") as archive:
            for path in files:
                archive.add(path, path.name)
    print(f"Wrote {target.name}: {len(files) // 2} fits.")
