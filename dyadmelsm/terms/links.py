"""Links between a parameter's own scale and the real line.

Every function in this package takes `xp`, which is `numpy` or `pytensor.tensor`, and treats leading
axes as draws.
"""

import operator
from typing import Any

type Array = Any


def _same(value: Array) -> Array:
    return value


def link(name: str, value: Array, xp: Any) -> Array:
    return {"identity": _same, "negative": operator.neg, "log": xp.log, "atanh": xp.arctanh}[name](
        value
    )


def inverse_link(name: str, value: Array, xp: Any) -> Array:
    return {"identity": _same, "negative": operator.neg, "log": xp.exp, "atanh": xp.tanh}[name](
        value
    )
