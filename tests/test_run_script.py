"""Which Python `./run` installs with, among Pythons that pose as other versions and platforms."""

import shutil
import subprocess
import sys

import pytest
from support import TESTS

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="./run is a shell script")

# It runs a check as the Python that it poses as, and makes a venv that holds a copy of itself.
POSING = """#!{python} -S
import pathlib, platform, shutil, sys, sysconfig
if sys.argv[1] == "-c":
    sys.version_info = {version}
    platform.system, platform.machine = lambda: {system!r}, lambda: {processor!r}
    platform.libc_ver = lambda: ({libc!r}, "")
    sysconfig.get_config_var = lambda name: {free_threaded}
    exec(sys.argv[2])
elif "venv" in sys.argv:
    pathlib.Path(".venv/bin").mkdir(parents=True, exist_ok=True)
    shutil.copy(__file__, ".venv/bin/python")
elif "pip" in sys.argv:
    print("installed with", {version})
"""
LINUX = {"system": "Linux", "processor": "x86_64", "libc": "glibc", "free_threaded": 0}


def pose(path, version, **platform):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(POSING.format(python=sys.executable, version=version, **LINUX | platform))
    path.chmod(0o755)


@pytest.fixture
def run(tmp_path):
    for name in ("run", "pyproject.toml"):
        shutil.copy(TESTS.parent / name, tmp_path)
    (tmp_path / "bin").mkdir()
    for tool in ("bash", "cmp", "cp", "dirname"):
        (tmp_path / "bin" / tool).symlink_to(shutil.which(tool))
    variables = {"PATH": str(tmp_path / "bin"), "HOME": str(tmp_path)}
    return lambda: subprocess.run(
        [tmp_path / "run", "example"], env=variables, capture_output=True, text=True
    )


@pytest.mark.parametrize("first", [(3, 11, 7), (3, 15, 0)])
@pytest.mark.parametrize("good", ["bin/python3.14", ".pyenv/versions/3.14.2/bin/python"])
def test_a_python_that_is_too_old_or_too_new_is_passed_over(run, tmp_path, first, good):
    pose(tmp_path / "bin/python3", first)
    pose(tmp_path / good, (3, 14, 2))
    assert run().stdout == "installed with (3, 14, 2)\n"
    again = run()
    assert (again.returncode, again.stdout) == (0, "")


@pytest.mark.parametrize(
    "platform", [{"processor": "aarch64"}, {"system": "Darwin", "processor": "arm64", "libc": ""}]
)
def test_other_platforms_with_wheels(run, tmp_path, platform):
    pose(tmp_path / "bin/python3", (3, 12, 0), **platform)
    assert run().stdout == "installed with (3, 12, 0)\n"


@pytest.mark.parametrize(
    "platform",
    [{"system": "Darwin"}, {"libc": "musl"}, {"processor": "i686"}, {"free_threaded": 1}],
)
def test_without_wheels_it_says_so_and_installs_nothing(run, tmp_path, platform):
    pose(tmp_path / "bin/python3", (3, 13, 0), **platform)
    done = run()
    assert done.returncode == 1
    assert "Install Python 3.12, 3.13 or 3.14" in done.stderr
    assert not (tmp_path / ".venv").exists()


def test_a_venv_left_by_the_wrong_python_is_made_anew(run, tmp_path):
    pose(tmp_path / ".venv/bin/python", (3, 15, 0))
    pose(tmp_path / "bin/python3.12", (3, 12, 1))
    assert run().stdout == "installed with (3, 12, 1)\n"
