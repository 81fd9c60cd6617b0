"""Priors centred on an earlier fit."""

import numpy as np
import pandas as pd

from dyadmelsm.analysis.resolved_model import ResolvedModel
from dyadmelsm.analysis.results import Results
from dyadmelsm.design.design import Design
from dyadmelsm.design.matrices import reduced_fixed
from dyadmelsm.design.outcome_rules import HEAP_THAT_MOVES_MEANS, exact_heaps
from dyadmelsm.design.priors.resolve import Priors, Stated
from dyadmelsm.design.priors.stated import USER
from dyadmelsm.design.real_time import check_same_interval
from dyadmelsm.errors import FormulaError, listing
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
    check_same_interval(model.design, earlier.design)
    pairs, informed = _same_outcomes(model, earlier), dict[str, Stated]()
    same = any(shares_answers(own.design, theirs.design) for own, theirs in pairs)
    for own, theirs in pairs:
        _check_same_meaning(own.design, theirs.design)
        names = dict(zip(own.design.names, own.design.qualified or own.design.names, strict=True))
        informed |= {names[k]: x for k, x in _informed_priors(own, theirs, same, sd).items()}
    stated = model.spec.stated
    return {**stated, **informed, **{k: v for k, v in stated.items() if v.source == USER}}


def _same_outcomes(model: ResolvedModel, earlier: Results) -> list[tuple[ResolvedModel, Results]]:
    """Each outcome that both have, in the one and in the other."""
    ours, theirs = (
        {f"a {x.design.family.name} model of {x.design.outcome.name}": x for x in model.each},
        {f"a {x.design.family.name} model of {x.design.outcome.name}": x for x in earlier.each},
    )
    if not (both := [(ours[name], theirs[name]) for name in ours if name in theirs]):
        raise FormulaError(
            f"The earlier fit is {listing(theirs, 8)}, so its coefficients say nothing of "
            f"{listing(ours, 8)}. Pass a fit of the same."
        )
    return both


def _check_same_meaning(design: Design, earlier: Design) -> None:
    """Coefficients of heaped answers are not those of the latent value behind them."""
    ours, theirs = (
        f"the true state behind {x.items[0].name}" if x.items else "the answers, with their error"
        for x in (design.outcome, earlier.outcome)
    )
    if ours != theirs:
        raise FormulaError(
            f"The earlier fit is of {theirs}, and the new model of {ours}, so their coefficients "
            "mean different things. Give both the same first item, or both an error formula."
        )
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


def _informed_priors(
    model: ResolvedModel, fit: Results, same: bool, sd: float | None
) -> dict[str, Stated]:
    """Normal priors for the coefficients that both models have, of the `same` data or of others."""
    design, earlier = model.design, fit.design
    if sd is not None and not sd > 0:
        raise ValueError(f"sd must be above 0, not {sd!r}.")
    source = "earlier fit, same data" if same else "earlier fit, other data"
    drift = _drift(design, model.priors, earlier).add(_drift(earlier, fit.priors, design)).dropna()
    informed = {}
    for name, shift in drift.items():
        draws = fit.draws.values[:, earlier.names.index(name)]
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
        [pd.Series(design.outcome.as_answered[0][1]).value_counts() for design in (one, other)],
        axis=1,
    ).fillna(0)
    common = counts.min(axis=1).sum() / counts.sum().min()
    continuous = len(counts) > 0.9 * counts.max(axis=1).sum()
    return bool(common == 1 or (continuous and common > 0.05))


def _answers(design: Design) -> pd.DataFrame:
    index = design.index
    dyad = index.dyads.map(str)[index.dyad]
    y = design.outcome.as_answered[0][1]  # a score of items would change with the sample
    return pd.DataFrame(
        {"dyad": dyad, "clock": index.clock, "member": index.member, "y": y}
    ).dropna()
