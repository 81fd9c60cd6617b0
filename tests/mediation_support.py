"""The models that the tests of mediation share."""

import numpy as np
import pandas as pd
from support import public_data

import dyadmelsm as dm

ACITELLI = (
    "tension ~ other_pos + partner(other_pos)",
    "satisfaction ~ other_pos + partner(other_pos) + tension + partner(tension)",
)
APIMEM = "m ~ x + partner(x)", "y ~ x + partner(x) + m + partner(m)"


def acitelli():
    frame = public_data("acitelli")
    frame["gender"] = frame["gender"].map({-1: "wife", 1: "husband"})
    return dm.DyadData(frame, dyad="cuplid", partner="gender")


def diary_frame(shape, **columns):
    """Of arrays by couple, day and member."""
    dyad, day, member = np.indices(shape).reshape(3, -1)
    values = {name: np.broadcast_to(x, shape).ravel() for name, x in columns.items()}
    return pd.DataFrame({"dyad": dyad, "day": day, "role": np.take(["a", "b"], member), **values})


def mediated_frame(couples, days=1, seed=0):
    """x moves the own m by .5, and m the own y by .4 and the partner's by .2."""
    rng, shape = np.random.default_rng(seed), (couples, days, 2)

    def noise():
        level = rng.normal(size=(couples, 1, 2)) * (days > 1)
        return level + rng.normal(size=shape) + rng.normal(0, 0.6, (couples, days, 1))

    x, z = noise(), rng.normal(size=(couples, 1, 2))
    m = 0.5 * x + noise()
    return diary_frame(shape, x=x, z=z, m=m, y=0.4 * m + 0.2 * m[..., ::-1] + noise())
