"""A small model for every registered family, made only of what the family says of itself."""

import numpy as np
from generators import diary
from support import couples, model

from dyadmelsm.families import FAMILIES
from dyadmelsm.families.base import FamilyOptions

FAMILIES_AND_LINKS = [(name, link) for name, kind in FAMILIES.items() for link in kind.links]


def example_model(name, link=None, extra="", bracket=" + (1 | person)"):
    kind, rng = FAMILIES[name], np.random.default_rng(1)
    frame = diary(1, couples=8, days=6, missing=0.15)
    frame["y"] = rng.choice(kind.examples(FamilyOptions(name)), len(frame))
    frame["n"] = rng.integers(1, 9, len(frame))
    left = "p(y, n)" if kind.has_trials else "y"
    formulas = [f"{left} ~ x + offset(0.3 * w){bracket}{extra}"]
    formulas += [f"{part} ~ x{bracket}" for part in kind.parts if part not in ("mu", "rho")]
    return model(couples(frame), *formulas, "rho ~ 0", family=name, link=link)
