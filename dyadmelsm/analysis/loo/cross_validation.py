"""Predictive accuracy by leaving out an answer, an occasion or a couple.

The estimates follow Vehtari, Gelman & Gabry (2017).
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from dyadmelsm._util.arrays import Floats, Integers, nests
from dyadmelsm._util.replicates import run_tasks
from dyadmelsm.analysis.loo.latent_couples import check_estimable, couple_likelihoods, is_too_noisy
from dyadmelsm.analysis.loo.pointwise import (
    log_likelihood,
    over_chunks,
    point_labels,
    point_of_rows,
    two_estimates,
)
from dyadmelsm.analysis.loo.psis import good_k, smoothed_weights
from dyadmelsm.analysis.pooled_draws import PooledDraws
from dyadmelsm.density.filters import is_filtered
from dyadmelsm.design.design import Design
from dyadmelsm.design.other_rows import Part, subset
from dyadmelsm.design.priors.resolve import Priors
from dyadmelsm.display.about import titled
from dyadmelsm.display.sections import printable
from dyadmelsm.display.tables import ResultTable, wrapped
from dyadmelsm.engines.nuts.draws import Draws
from dyadmelsm.errors import FormulaError, counted, listing, suggestion

if TYPE_CHECKING:
    from dyadmelsm.engines.nuts.retries import Refit

PREDICTS = {
    "observation": "one answer of a known person, given the partner's on that occasion",
    "occasion": "both partners' answers on one occasion, for a known couple",
    "dyad": "all answers of a new couple, with its random effects integrated out",
}
_PLAIN = {"observation": "one row of known groups", "dyad": "all rows of a new level of {}"}
_INDIVIDUALS = {
    "observation": "one answer of a known person",
    "occasion": "one answer of a known person",
    "dyad": "all answers of a new person, with their random effects integrated out",
}
_PAIRS_OF_NOISE = 4


@dataclass(frozen=True, eq=False)
class CrossValidation:
    """Expected log predictive density: higher is better.

    Attributes
    ----------
    unit, predicts
        What was left out, and what the result therefore speaks of.
    pointwise
        For each unit its ``elpd``, its effective number of parameters ``p``, and its ``pareto_k``,
        which is 0 where the model was fitted again without it, and infinite where a couple's
        likelihood could not be estimated precisely.
    """

    unit: str
    predicts: str
    method: str
    pointwise: pd.DataFrame
    good_k: float
    not_converged: str = ""

    @property
    def elpd(self) -> float:
        return float(self.elpd_i.sum(skipna=False))

    @property
    def se(self) -> float:
        return standard_error(self.elpd_i.to_numpy())

    @property
    def p(self) -> float:
        """The effective number of parameters."""
        return float(self.pointwise["p"].sum())

    @property
    def elpd_i(self) -> pd.Series:
        return self.pointwise["elpd"]

    @property
    def pareto_k(self) -> pd.Series:
        return self.pointwise["pareto_k"]

    @property
    def high_k(self) -> pd.DataFrame:
        """The units whose estimate cannot be trusted, the worst first."""
        return self.pointwise[~(self.pareto_k <= self.good_k)].sort_values(
            "pareto_k", ascending=False
        )

    @property
    def warning(self) -> bool:
        return bool(len(self.high_k))

    def _exported(self) -> pd.DataFrame:
        row = {"elpd": self.elpd, "se": self.se, "p": self.p, "high_k": len(self.high_k)}
        frame = pd.DataFrame([row], pd.Index([self.method], name="method"))
        note = f"Over {counted(len(self.pointwise), self.unit)}. It predicts {self.predicts}."
        high = f"high_k counts those with a Pareto k above {self.good_k:.2f}."
        table = ResultTable.of(frame, self.not_converged, [note, high])
        return titled(table, "Cross-validation", wording={"p": "Effective parameters"})

    def __repr__(self) -> str:
        lines = [
            f"{self.method} over {counted(len(self.pointwise), self.unit)}. It predicts {self.predicts}.",
            f"elpd {self.elpd:.1f} (SE {self.se:.1f}), effective parameters {self.p:.1f}.",
        ]
        if self.warning:
            keys = self.high_k.index.to_frame().head(5).to_dict("records")
            named = [" ".join(f"{name} {value}" for name, value in key.items()) for key in keys]
            lines.append(
                f"Pareto k is above {self.good_k:.2f} for {counted(len(self.high_k), self.unit)}, so "
                f"elpd is too high there. The worst: {listing(named)}; .high_k lists all. Use "
                "loo(refit=True) to fit again without each, or kfold()."
            )
        return printable("\n".join(wrapped([*filter(None, [self.not_converged]), *lines])))


def standard_error(pointwise: Floats) -> float:
    return float(np.sqrt(len(pointwise) * np.var(pointwise, ddof=1)))


def default_unit(design: Design) -> str:
    if design.conditional or not design.dyadic:
        return "observation"
    if len(design.index.grid) == 2 * len(design.index.dyads):
        return "dyad"
    return (
        "occasion" if "rho" in design.predictors or design.has_several_outcomes else "observation"
    )


def unit_asked(design: Design, unit: str | None) -> str:
    """An individual stands in the design as a couple of one."""
    if unit == "person" and design.index.individuals:
        return "dyad"
    return unit or default_unit(design)


def unit_between_persons(design: Design) -> str:
    """The couple, where it can be left out. A known couple's own effects hide what sets it apart."""
    if not design.dyadic:
        return default_unit(design)
    try:
        check_unit(design, "dyad")
    except ValueError:
        return default_unit(design)
    return "dyad"


def comparison_unit(designs: Sequence[Design]) -> str:
    """The smallest unit that can see all that these models differ in."""
    units = {default_unit(design) for design in designs}
    if len({_between_persons(design) for design in designs}) > 1:
        wanted = {unit_between_persons(design) for design in designs}
        units |= wanted if len(wanted) == 1 else set()
    return next(choice for choice in ("dyad", "occasion", "observation") if choice in units)


def blind_spot_notes(designs: Sequence[Design], unit: str) -> list[str]:
    """If the models differ in what only leaving out whole couples would show."""
    if unit == "dyad" or not designs[0].dyadic or len(set(map(_between_persons, designs))) < 2:
        return []
    return [
        f"By {unit}, a known {designs[0].unit_noun}'s random effects stand in for what sets persons "
        "apart, so elpd hardly sees how the models differ between persons. Judge those terms by "
        "their intervals."
    ]


def _between_persons(design: Design) -> frozenset[str]:
    """The parameters for which a known couple's random effects could stand in."""
    names, effects = set(), design.groupings[0].effects
    for part, predictor in design.predictors.items():
        own = [effect.column.key for effect in effects if effect.part == part]
        for column, places in zip(predictor.columns, predictor.coef, strict=True):
            if column.key in own:
                names |= {design.names[place] for place in places}
    names |= {design.names[spread.slope] for effect in effects for spread in effect.spreads}
    correlations = design.groupings[0].cor
    return frozenset(names | {design.names[place] for place in correlations[correlations >= 0]})


def check_unit(design: Design, unit: str) -> None:
    if unit not in PREDICTS:
        smallest = "occasion" if design.has_several_outcomes else "observation"
        units = (smallest, "person") if design.index.individuals else PREDICTS
        raise ValueError(f"unit cannot be {unit!r}. {suggestion(unit, units)}")
    if unit == "observation" and design.has_several_outcomes:
        raise FormulaError('Several outcomes are left out together. Use unit="occasion".')
    if unit != "observation" and design.conditional:
        raise FormulaError(
            f'A conditional model has no joint density for a couple, so unit="{unit}" has no '
            'meaning. Use unit="observation", or a joint model with rho.'
        )
    if not design.dyadic and (
        unit == "occasion" or (unit == "dyad" and not design.groupings[0].effects)
    ):
        raise FormulaError(f'unit="{unit}" needs DyadData. Use unit="observation".')
    for grouping in design.groupings[1:] if unit == "dyad" else ():
        if nests(grouping.level, design.index.dyad):
            raise FormulaError(
                f"The effects of {grouping.name} cannot be integrated out with the couple's. Use "
                'unit="occasion", or let rho take their place.'
            )


def loo(design: Design, priors: Priors, draws: Draws, unit: str) -> CrossValidation:
    check_unit(design, unit)

    def leave_out(first: Floats, second: Floats | None) -> Floats:
        found = _leave_out(first, second)
        if unit == "dyad" and design.joint:
            found[is_too_noisy(np.array([first, second])), 2] = np.inf
        return found

    chunks = _over_points(design, priors, draws, unit, leave_out)
    count = len(draws.joint.draws) if draws.joint else draws.values[..., 0].size
    return _result(design, unit, "PSIS-LOO", np.vstack(chunks), count)


def log_likelihoods(design: Design, priors: Priors, draws: Draws, unit: str) -> list[Floats]:
    """Chunks of (points, draws), from which plain PSIS gives the elpd of `loo`.

    Noise in an estimated likelihood would bias that, so each point's logs are moved by the bias.
    """

    def unbiased(first: Floats, second: Floats | None) -> Floats:
        if second is None:
            return first
        return first + (_leave_out(first, second) - _leave_out(first))[:, :1]

    return _over_points(design, priors, draws, unit, unbiased)


def _over_points(
    design: Design,
    priors: Priors,
    draws: Draws,
    unit: str,
    function: Callable[[Floats, Floats | None], Floats],
) -> list[Floats]:
    """`function` takes some points' log likelihoods, and a second estimate if they are not exact."""
    pooled = PooledDraws.with_unseen(draws)
    if unit == "dyad" and design.joint:
        check_estimable(design, pooled, _seeds(draws))
        return [function(*couple_likelihoods(design, pooled, _seeds(draws)))]
    if unit == "dyad":
        from dyadmelsm.engines.nuts.couple_likelihood import CoupleLikelihood

        # Two independent estimates: noise in the weights then cancels instead of biasing the mean.
        couples, seeds = CoupleLikelihood(design, priors), _seeds(draws).spawn(2)
        return [function(*(couples.estimate(draws, _PAIRS_OF_NOISE, seed).T for seed in seeds))]
    return over_chunks(
        design, len(pooled), lambda part: function(*two_estimates(part, pooled, unit))
    )


def _seeds(draws: Draws) -> np.random.SeedSequence:
    return np.random.SeedSequence([draws.record["seed"], 1])


def _leave_out(for_weights: Floats, to_average: Floats | None = None) -> Floats:
    """For each point: elpd, p and k."""
    weights, k = smoothed_weights(-for_weights)
    logs = for_weights if to_average is None else to_average
    largest = logs.max(axis=1)
    density = np.exp(logs - largest[:, None])
    elpd = np.log(np.einsum("ij,ij->i", weights, density))
    return np.column_stack([elpd + largest, np.log(density.mean(axis=1)) - elpd, k])


def _result(
    design: Design, unit: str, method: str, estimates: Floats, draws: int
) -> CrossValidation:
    pointwise = pd.DataFrame(estimates, point_labels(design, unit), ["elpd", "p", "pareto_k"])
    predicts = PREDICTS[unit] if design.dyadic else _PLAIN[unit].format(design.groupings[0].name)
    if design.index.individuals:
        predicts = _INDIVIDUALS[unit]
    if design.has_several_outcomes and unit == "occasion":
        predicts = f"all answers of a known {design.unit_noun} on one occasion"
    if any(len(outcome.items) > 1 for outcome in design.outcomes):
        predicts = predicts.replace("one answer", "one occasion's items")
    lagged = design.ar or any(
        "lag(" in c.label for part in design.predictors for c in design.columns(part)
    )
    predicts += ", with earlier answers known" if lagged and unit != "dyad" else ""
    if unit == "dyad" and design.joint and design.joint.modelled:
        predicts += ", given its predictors"
    unit = "person" if unit == "dyad" and design.index.individuals else unit
    return CrossValidation(unit, predicts, method, pointwise, good_k(draws))


def with_refits(
    result: CrossValidation,
    design: Design,
    priors: Priors,
    draws: Draws,
    points: Integers,
    refit: "Refit",
) -> CrossValidation:
    """The result with these points' estimates made exact."""
    (exact, k), converged = _held_out(
        design,
        priors,
        draws,
        unit_asked(design, result.unit),
        [np.array([p]) for p in points],
        refit,
    )
    table = result.pointwise.to_numpy(copy=True)
    table[points] = np.column_stack(
        [exact[points], table[points, :2].sum(axis=1) - exact[points], k[points]]
    )
    method = f"PSIS-LOO with {counted(len(points), 'exact refit')}"
    return _flagged(
        replace(result, method=method, pointwise=pd.DataFrame(table, *result.pointwise.axes)),
        converged,
    )


def kfold(design: Design, priors: Priors, draws: Draws, k: int, refit: "Refit") -> CrossValidation:
    """Folds of whole couples, the same for every model of the same rows."""
    check_unit(design, "dyad")
    couples = len(design.index.dyads)
    if not isinstance(k, int) or not 2 <= k <= couples:
        raise ValueError(f"k must be a whole number from 2 to {couples}, not {k!r}.")
    folds = np.array_split(np.random.default_rng(0).permutation(couples), k)
    if design.joint:
        check_estimable(design, PooledDraws.with_unseen(draws), _seeds(draws))
    within = _of_couples(design, priors, draws, np.arange(couples), draws)[0]
    (exact, pareto_k), converged = _held_out(design, priors, draws, "dyad", folds, refit)
    estimates = np.column_stack([exact, within - exact, pareto_k])
    return _flagged(
        _result(design, "dyad", f"{k}-fold cross-validation", estimates, draws.values[..., 0].size),
        converged,
    )


def _flagged(result: CrossValidation, converged: bool) -> CrossValidation:
    return (
        result
        if converged
        else replace(result, not_converged="NOT CONVERGED: a refit failed its diagnostics.")
    )


def _log_mean(logs: Floats) -> Floats:
    return logsumexp(logs, axis=-1) - np.log(logs.shape[-1])


def _of_couples(
    design: Design, priors: Priors, draws: Draws, couples: Integers, whole: Draws
) -> Floats:
    """Their log predictive density under `draws`, and its k. `whole` is the posterior given all couples."""
    if design.joint:
        own, guide = PooledDraws.with_unseen(draws), PooledDraws.with_unseen(whole)
        logs = couple_likelihoods(design, own, _seeds(draws), couples, guide)
        return np.array([_log_mean(np.hstack(list(logs))), np.where(is_too_noisy(logs), np.inf, 0)])
    from dyadmelsm.engines.nuts.couple_likelihood import CoupleLikelihood

    logs = CoupleLikelihood(design, priors).estimate(draws, 1, _seeds(draws)).T[couples]
    return np.array([_log_mean(logs), 0 * couples])


def _held_out(
    design: Design, priors: Priors, whole: Draws, unit: str, folds: list[Integers], refit: "Refit"
) -> tuple[Floats, bool]:
    tasks = [partial(_without, design, priors, whole, unit, fold, refit) for fold in folds]
    results = run_tasks(tasks, refit.seed, progressbar=refit.progressbar, description="Refits")
    exact = np.full((2, point_of_rows(design, unit).max() + 1), np.nan)
    for fold, (own, _) in zip(folds, results, strict=True):
        exact[:, fold] = own
    return exact, all(converged for _, converged in results)


def _without(
    design: Design,
    priors: Priors,
    whole: Draws,
    unit: str,
    fold: Integers,
    refit: "Refit",
    rng: np.random.Generator,
) -> tuple[Floats, bool]:
    """The elpd and k of a fold's points under a fit to the others, and whether that converged."""
    left_out = np.isin(point_of_rows(design, unit), fold)
    others = subset(design, np.flatnonzero(~left_out), keep_levels=True).design
    draws, converged = refit(others, rng)
    if unit != "dyad":
        return np.array([[_predicted(design, left_out, draws, unit)], [0]]), converged
    return _of_couples(design, priors, draws, fold, whole), converged


def _predicted(design: Design, left_out: np.ndarray, draws: Draws, unit: str) -> float:
    pooled = PooledDraws.with_unseen(draws)
    couple = design.index.dyad == design.index.dyad[left_out.argmax()]
    part = subset(design, np.flatnonzero(couple))
    own = log_likelihood(part, pooled, unit)[
        point_of_rows(part.design, unit)[left_out[couple].argmax()]
    ]
    is_exact = is_filtered(design.joint) or (design.ar and design.family.is_continuous)
    if not is_exact or left_out[couple].all():
        return float(_log_mean(own))

    def whole(rows: Part) -> Floats:
        return log_likelihood(rows, pooled, "dyad")[0]

    # The refit saw a gap, where the couple's next residual should still know the one left out.
    weights = whole(part) - own - whole(subset(design, np.flatnonzero(couple & ~left_out)))
    return float(logsumexp(weights + own) - logsumexp(weights))
