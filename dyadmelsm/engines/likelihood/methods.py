"""Which likelihood a design and a method call for."""

from typing import Any

from dyadmelsm.design.design import Design
from dyadmelsm.engines.likelihood.estimate import Estimate
from dyadmelsm.engines.likelihood.gee import estimate_gee
from dyadmelsm.engines.likelihood.generalised import estimate_generalised, finer, integrated
from dyadmelsm.engines.likelihood.integrated import Integrated
from dyadmelsm.engines.likelihood.linear import estimate_linear, linear_marginal
from dyadmelsm.engines.likelihood.marginal import Marginal
from dyadmelsm.engines.likelihood.optimum import Objective


def estimate_by(
    design: Design, method: str, points: int | None, **of_gee: Any
) -> tuple[Estimate, Marginal | None]:
    """With a linear model's marginal, which is costly to build again."""
    if method == "GEE":
        return estimate_gee(design, **of_gee), None
    if method == "ML" and design.family.engine == "generalised":
        return estimate_generalised(integrated(design, points), add_points=points is None), None
    marginal = linear_marginal(design, method == "REML")
    return estimate_linear(marginal), marginal


def objective_of(design: Design, estimate: Estimate) -> Objective:
    if estimate.method == "GEE":
        return Integrated(design, with_effects=False)
    if design.family.engine != "generalised":
        return linear_marginal(design, estimate.restricted)
    model = integrated(design, estimate.points or None)
    return model if estimate.is_rough else finer(model)
