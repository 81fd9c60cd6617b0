"""The model as an ordinary PyMC model, with non-centred effects. The fast path is held equal to it."""

from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from dyadmelsm._util.pytensor_notices import silence_notices
from dyadmelsm.density.predictors import predicted
from dyadmelsm.density.simulation import walk
from dyadmelsm.design.design import Design
from dyadmelsm.design.priors.resolve import Priors
from dyadmelsm.engines.pymc.latent_process import LatentProcess, answer_density
from dyadmelsm.engines.pymc.parameters import Parameters
from dyadmelsm.engines.pymc.pieces import Pieces
from dyadmelsm.engines.pymc.unknowns import Answered, Unknowns
from dyadmelsm.families.base import Predicted


def build_pymc_model(design: Design, priors: Priors) -> pm.Model:
    silence_notices()
    unknowns = Unknowns(design, priors)
    with pm.Model(coords=unknowns.coords) as model:
        parameters = Parameters(unknowns)
        for name, (dims, values) in unknowns.data.items():
            pm.Data(name, values, dims=dims)
        if design.joint:
            LatentProcess(unknowns, parameters.values.whole(), parameters.effects).observe()
        else:
            rows = predicted(design, parameters.values, parameters.effects, pt)
            _observe(unknowns.answers[0], design, rows)
    return model


def _observe(answers: Answered, design: Design, rows: Predicted) -> None:
    family, shared = design.family, {"observed": answers.values, "dims": answers.dim}
    if rows.rho is None and not design.ar and family.in_pymc(answers.name, rows, **shared):
        return
    # The family's own parameters and ar(1), which no linear predictor holds.
    own = [
        place
        for place, parameter in enumerate(design.parameters)
        if parameter.kind not in ("coef", "sd", "cor") and not parameter.kind.startswith("tau")
    ]

    def logp(y: Any, values: Any, *parts: Any) -> Any:
        every = Pieces(len(design.parameters))
        every.add(own, values)
        return answer_density(design, rows_at(every, parts, rows.xp), y)

    def random(values: Any, *parts: Any, rng: np.random.Generator, size: Any) -> np.ndarray:
        every = np.zeros(len(design.parameters))
        every[own] = values[: len(own)]
        return walk(design, rows_at(every, parts, np), rng).response

    def rows_at(values: Any, parts: Any, xp: Any) -> Predicted:
        return replace(rows, parts=dict(zip(rows.parts, parts, strict=True)), values=values, xp=xp)

    # Joint over the rows in its draws. Its density is by row, each given those before it.
    pm.CustomDist(
        answers.name,
        rows.values[own or [-1]],
        *rows.parts.values(),
        logp=logp,
        random=random,
        signature=f"(p){',(n)' * len(rows.parts)}->(n)",
        class_name=type(family).__name__,
        **shared,
    )
