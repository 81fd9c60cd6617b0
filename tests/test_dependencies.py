"""pyproject.toml declares whatever the package imports."""

import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions

from support import TESTS

PROJECT = tomllib.loads((TESTS.parent / "pyproject.toml").read_text("utf-8"))["project"]


def distribution(requirement):
    return re.match(r"[\w-]+", requirement)[0].lower().replace("_", "-")


def imported_modules():
    for path in (TESTS.parent / "dyadmelsm").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield node.module


def test_every_import_is_declared():
    # `distributed` is of the extra dask[distributed], and imported only for a user's cluster.
    exempt = {*sys.stdlib_module_names, "dyadmelsm", "distributed"}
    modules = {name.partition(".")[0] for name in imported_modules()} - exempt
    declared, homes = set(map(distribution, PROJECT["dependencies"])), packages_distributions()
    assert "numpy" in modules
    assert {m for m in modules if declared.isdisjoint(map(distribution, homes.get(m, [])))} == set()


def test_libraries_whose_inner_names_are_used_have_an_upper_bound():
    bounded = {distribution(each) for each in PROJECT["dependencies"] if "<" in each}
    assert {"numba", "nutpie"} <= bounded
