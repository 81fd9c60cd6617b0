"""Every public call is timed by the speed benchmarks."""

import ast
import inspect

from support import TESTS

import dyadmelsm as dm
from dyadmelsm.output.plots.fit_plots import Plots

# Bambi's own class, and the records that calls return or that they are methods of.
NOT_CALLED = {"Prior", "Fit", "LikelihoodFit", "Power", "Tables"}


def public_calls():
    for name in set(dm.__all__) - NOT_CALLED:
        if not (inspect.isclass(own := getattr(dm, name)) and issubclass(own, Exception)):
            yield f"dm.{name}"
    for kind in (dm.DyadData, dm.Model, dm.Fit, dm.LikelihoodFit, dm.Tables, Plots):
        for name, _ in inspect.getmembers(kind, inspect.isroutine):
            if not name.startswith("_") and callable(getattr(kind, name)):
                yield f"plot.{name}" if kind is Plots else name


def benchmarked():
    """Each method that is called, alone and after `dm` or `plot`."""
    for file in ("calls.py", "inputs.py"):
        source = (TESTS.parent / "benchmarks" / "speed" / file).read_text("utf-8")
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Attribute):
                owner = ast.unparse(node.value)
                if owner == "dm":
                    yield f"dm.{node.attr}"
                else:
                    yield f"plot.{node.attr}" if ".plot" in owner else node.attr


def test_every_public_call_has_a_line_in_the_benchmark_of_calls():
    assert sorted(set(public_calls()) - set(benchmarked())) == []
