"""Links between a parameter's own scale and the real line.

Every function in this package takes `xp`, which is `numpy` or `pytensor.tensor`, and treats leading
axes as draws.
"""

import operator
from importlib import import_module
from types import SimpleNamespace
from typing import Any

import numpy as np

type Array = Any


def _same(value: Array) -> Array:
    return value


def link(name: str, value: Array, xp: Any) -> Array:
    if name == "logit":
        return xp.log(value) - xp.log1p(-value)
    return {"identity": _same, "negative": operator.neg, "log": xp.log, "atanh": xp.arctanh}[name](
        value
    )


def inverse_link(name: str, value: Array, xp: Any) -> Array:
    if name == "logit":
        return 1 / (1 + xp.exp(-value))
    return {"identity": _same, "negative": operator.neg, "log": xp.exp, "atanh": xp.tanh}[name](
        value
    )


def special(xp: Any) -> Any:
    """Special functions under SciPy's names."""
    if xp is np:
        return import_module("scipy.special")
    from pymc.distributions.dist_math import normal_lcdf

    return SimpleNamespace(
        gammaln=xp.gammaln, logsumexp=xp.logsumexp, log_ndtr=lambda z: normal_lcdf(0, 1, z)
    )
