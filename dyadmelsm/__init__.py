"""Mixed-effects location scale models for couples and other pairs."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from dyadmelsm.errors import ArgumentError, ConvergenceWarning, DataError, FormulaError

if TYPE_CHECKING:
    from bambi import Prior

    from dyadmelsm.analysis.interdependence import interdependence
    from dyadmelsm.api.apim import APIM
    from dyadmelsm.api.fit import Fit
    from dyadmelsm.api.likelihood_fit import LikelihoodFit
    from dyadmelsm.api.load import load
    from dyadmelsm.api.model import Model
    from dyadmelsm.data.datasets.examples import load_data
    from dyadmelsm.data.dyad_data import DyadData
    from dyadmelsm.formula.formula import Formula
    from dyadmelsm.io.readers import read_table
    from dyadmelsm.output.tables.collection import Tables
    from dyadmelsm.workflow.compare import compare
    from dyadmelsm.workflow.pool import pool
    from dyadmelsm.workflow.power.plan import power
    from dyadmelsm.workflow.power.result import Power
    from dyadmelsm.workflow.random_structure import maximal_model, simplify_random_effects
    from dyadmelsm.workflow.sequence import MELSMSequence
    from dyadmelsm.workflow.side_by_side import table

# Imported on first use: PyMC, ArviZ and Bambi take seconds, and many calls need none of them.
_HOMES = {
    "APIM": "dyadmelsm.api.apim",
    "DyadData": "dyadmelsm.data.dyad_data",
    "Fit": "dyadmelsm.api.fit",
    "Formula": "dyadmelsm.formula.formula",
    "LikelihoodFit": "dyadmelsm.api.likelihood_fit",
    "MELSMSequence": "dyadmelsm.workflow.sequence",
    "Model": "dyadmelsm.api.model",
    "compare": "dyadmelsm.workflow.compare",
    "Prior": "bambi",
    "interdependence": "dyadmelsm.analysis.interdependence",
    "load": "dyadmelsm.api.load",
    "load_data": "dyadmelsm.data.datasets.examples",
    "maximal_model": "dyadmelsm.workflow.random_structure",
    "pool": "dyadmelsm.workflow.pool",
    "power": "dyadmelsm.workflow.power.plan",
    "Power": "dyadmelsm.workflow.power.result",
    "read_table": "dyadmelsm.io.readers",
    "simplify_random_effects": "dyadmelsm.workflow.random_structure",
    "table": "dyadmelsm.workflow.side_by_side",
    "Tables": "dyadmelsm.output.tables.collection",
}

__all__ = [
    "APIM",
    "ArgumentError",
    "ConvergenceWarning",
    "DataError",
    "DyadData",
    "Fit",
    "Formula",
    "FormulaError",
    "LikelihoodFit",
    "MELSMSequence",
    "Model",
    "Power",
    "Prior",
    "Tables",
    "compare",
    "interdependence",
    "load",
    "load_data",
    "maximal_model",
    "pool",
    "power",
    "read_table",
    "simplify_random_effects",
    "table",
]


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if name == "Prior":
        import_module("dyadmelsm._util.pytensor_notices").silence_notices()
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
