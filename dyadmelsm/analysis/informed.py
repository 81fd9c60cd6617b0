"""Priors centred on an earlier fit."""

import numpy as np
import pandas as pd

from dyadmelsm._util.arrays import Floats
from dyadmelsm.analysis.resolved_model import ResolvedModel
from dyadmelsm.analysis.results import Results
from dyadmelsm.design.design import Design
from dyadmelsm.design.matrices import reduced_fixed
from dyadmelsm.design.outcome_rules import HEAP_THAT_MOVES_MEANS, exact_heaps
from dyadmelsm.design.priors.resolve import Priors, Stated
from dyadmelsm.design.priors.stated import USER
from dyadmelsm.errors import FormulaError
from dyadmelsm.probability.distributions import Distribution

# So wide, a prior from the same data adds at most 1% to the posterior's precision.
LEAST_WIDTH = 10


def informed_by(model: ResolvedModel, earlier: Results, sd: float | None) -> dict[str, Stated]:
    """The model's stated priors with those from an earlier fit. The user's own stay."""
    if not earlier.is_bayesian:
        raise ValueError("Only a posterior can inform priors. Pass the result of fit().")
    if not earlier.diagnostics.ok:
        raise ValueError(
            "That fit has not converged, so it cannot inform priors. See its diagnostics."
        )
    _check_same_meaning(model.design, earlier.design)
    informed = informed_priors(
        model.design, model.priors, earlier.design, earlier.priors, earlier.draws.values, sd
    )
    stated = model.spec.stated
    return {**stated, **informed, **{k: v for k, v in stated.items() if v.source == USER}}


def _check_same_meaning(design: Design, earlier: Design) -> None:
    """Coefficients of heaped answers are not those of the latent value behind them."""
    for exact, other in ((earlier, design), (design, earlier)):
        heaps = exact_heaps(exact)
        is_heaped = heaps.at_end(exact.outcome.values).mean() >= HEAP_THAT_MOVES_MEANS
        if is_heaped and exact.family.is_continuous and np.isfinite(other.family.bounds).any():
            ends = tuple(end if np.isfinite(end) else None for end in other.family.bounds)
            raise FormulaError(
                "One of the two models censors the answers that heap at an end, and the other takes "
                "them as exact, so their coefficients mean different things. Give the "
                f"{'earlier model' if exact is earlier else 'new model'} bounds={ends}, or both bounds=False."
            )


def informed_priors(
    design: Design,
    priors: Priors,
    earlier: Design,
    earlier_priors: Priors,
    values: Floats,
    sd: float | None,
) -> dict[str, Stated]:
    """Normal priors for the coefficients that both models have."""
    if (design.outcome.name, design.family.name) != (earlier.outcome.name, earlier.family.name):
        raise FormulaError(
            f"The earlier fit is a {earlier.family.name} model of {earlier.outcome.name}, so its coefficients "
            f"say nothing of a {design.family.name} model of {design.outcome.name}. Pass a fit of the same."
        )
    if sd is not None and not sd > 0:
        raise ValueError(f"sd must be above 0, not {sd!r}.")
    same = shares_answers(design, earlier)
    source = "earlier fit, same data" if same else "earlier fit, other data"
    drift = _drift(design, priors, earlier).add(_drift(earlier, earlier_priors, design)).dropna()
    informed = {}
    for name, shift in drift.items():
        draws = values[:, earlier.names.index(name)]
        width = max(LEAST_WIDTH * draws.std(), sd or 0) if same else sd or draws.std()
        informed[name] = Stated(
            Distribution.of("Normal", mu=draws.mean(), sigma=np.hypot(width, shift)), source
        )
    return informed


def _drift(design: Design, priors: Priors, other: Design) -> pd.Series:
    """How far each coefficient may move when terms that the other model lacks are taken out.

    That is 0 with centred predictors; with uncentred ones an intercept changes its meaning.
    """
    drifts = {}
    for part in (part for part, predictor in design.predictors.items() if predictor.columns):
        reduced = reduced_fixed(design, part)
        basis = reduced.centring()[0]
        lacking = np.array([design.names[place] not in other.names for place in reduced.parameters])
        sizes = np.diag(priors.axes)[reduced.parameters] * lacking
        for place, shift in zip(reduced.parameters, np.abs(basis) @ sizes, strict=True):
            if design.parameters[place].kind == "coef":
                drifts[design.names[place]] = shift
    return pd.Series(drifts, dtype=float)


def shares_answers(one: Design, other: Design) -> bool:
    """Whether two models were fitted to the same answers, in whole or in part. In doubt, yes."""
    if one.dyadic and other.dyadic:
        both = _answers(one).merge(_answers(other), on=["dyad", "clock", "member"])
        if len(both) and (both["y_x"] == both["y_y"]).mean() > 0.9:
            return True
    # Ids may have been changed, so the values alone count too.
    counts = pd.concat(
        [pd.Series(design.outcome.values).value_counts() for design in (one, other)], axis=1
    ).fillna(0)
    common = counts.min(axis=1).sum() / counts.sum().min()
    continuous = len(counts) > 0.9 * counts.max(axis=1).sum()
    return bool(common == 1 or (continuous and common > 0.05))


def _answers(design: Design) -> pd.DataFrame:
    index = design.index
    dyad = index.dyads.map(str)[index.dyad]
    return pd.DataFrame(
        {"dyad": dyad, "clock": index.clock, "member": index.member, "y": design.outcome.values}
    )
