"""Compiled code is kept where it can be, and runs where it cannot."""

import errno
import runpy

import pytest
from numba import config
from numba.core.caching import IndexDataCacheFile
from support import TESTS

from dyadmelsm.kernels.compiling import announced

SOURCE = """
from numba import types
from dyadmelsm.kernels.compiling import cached, entry

@entry(types.float64(types.float64))
def doubled(x):
    return 2 * x

@cached
def halved(x):
    return x / 2
"""


@pytest.fixture
def compiles(tmp_path, monkeypatch, capsys):
    """Runs the source as a new process would. Gives what it said of compiling."""
    monkeypatch.setattr(config, "CACHE_DIR", "")
    (tmp_path / "source.py").write_text(SOURCE)

    def run():
        with announced():
            functions = runpy.run_path(str(tmp_path / "source.py"), run_name="__main__")
            assert functions["doubled"]().ctypes(3.0) == 6
            assert functions["halved"](3.0) == 1.5
        return capsys.readouterr().err

    return run


def test_a_second_run_compiles_nothing(compiles):
    assert "kept for later fits" in compiles()
    assert compiles() == ""


def test_without_a_writable_folder_it_runs_and_names_the_remedy(compiles, tmp_path, monkeypatch):
    # Not even root can make a folder inside a file.
    monkeypatch.setattr(config, "CACHE_DIR", str(tmp_path / "source.py" / "cache"))
    monkeypatch.setattr(config, "CACHE_LOCATOR_CLASSES", "UserProvidedCacheLocator")
    assert "set NUMBA_CACHE_DIR" in compiles()
    assert "set NUMBA_CACHE_DIR" in compiles()


@pytest.mark.parametrize(("step", "code"), [("save", errno.ENOSPC), ("load", errno.EACCES)])
def test_a_full_disk_or_an_unreadable_cache_stops_nothing(compiles, monkeypatch, step, code):
    def fail(*_):
        raise OSError(code, "refused")

    monkeypatch.setattr(IndexDataCacheFile, step, fail)
    assert "Compiling" in compiles()
    assert "Compiling" in compiles()


def test_nothing_else_asks_numba_for_its_cache():
    sources = (TESTS.parent / "dyadmelsm").rglob("*.py")
    asking = [path.name for path in sources if "cache=True" in path.read_text("utf-8")]
    assert asking == ["compiling.py"]
