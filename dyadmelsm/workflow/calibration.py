"""Simulation-based calibration: draw from the prior, simulate, fit, and rank the truth.

If the sampler is right, the ranks are uniform (Talts, Betancourt, Simpson, Vehtari & Gelman, 2018).
They are held to simultaneous bands for their distribution function (Säilynoja, Bürkner & Vehtari,
2022).
"""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pandas as pd
from scipy import stats

from dyadmelsm._util.arrays import Floats, Integers
from dyadmelsm.analysis.simulation import DataSimulator, prior_draw
from dyadmelsm.api.model import Model
from dyadmelsm.design.design import Design
from dyadmelsm.design.kept_scales import fixed_to
from dyadmelsm.design.priors.resolve import Priors
from dyadmelsm.engines.nuts.retries import short_run
from dyadmelsm.errors import DataError

KEPT = 99
LEAST_ESS = KEPT / 2
POINTS = np.arange(5, KEPT + 1, 5) / (KEPT + 1)
COLUMNS = ("truth", "rank", "mean", "lower", "upper", "ess", "divergences")
_FIRST_THINNING = 4


@dataclass(frozen=True, eq=False)
class Replicate:
    """One replicate, as (COLUMNS, parameters). Data that the model refuses give NaN.

    The priors stay those of `model`: defaults would otherwise move with each simulated outcome.
    """

    model: Model
    source: DataSimulator
    fitted_priors: Priors

    @classmethod
    def of(cls, model: Model, fitted_priors: Priors | None = None) -> "Replicate":
        return cls(
            model, DataSimulator.of(model._spec, model._design), fitted_priors or model._priors
        )

    def __call__(self, rng: np.random.Generator) -> Floats:
        truth = prior_draw(self.model._resolved, rng)
        try:
            spec, data = self.model._spec, self.source.draw(truth, rng)
            family = fixed_to(spec, self.model._design)
            design = _centred_like(
                replace(spec, data=data, family=family).design(), self.model._design
            )
        except DataError:
            # Choosing by the data alone leaves the posterior, and so the ranks, as they are.
            return np.full((len(COLUMNS), len(truth)), np.nan)
        run = short_run(design, self.fitted_priors, rng, 1, KEPT * _FIRST_THINNING, LEAST_ESS)
        ranks = (run.draws[:: len(run.draws) // KEPT] < truth).sum(axis=0)
        summary = [run.draws.mean(axis=0), *run.interval(0.95), run.ess]
        return np.array([truth, ranks, *summary, np.full(len(truth), run.divergences)])


def _centred_like(design: Design, model: Design) -> Design:
    """An item's intercept is taken at the first item's mean, which must not move with the data."""
    if not (design.joint and model.joint and any(x.items for x in design.outcomes)):
        return design
    pairs = zip(design.joint.outcomes, model.joint.outcomes, strict=True)
    outcomes = tuple(replace(own, items=theirs.items) for own, theirs in pairs)
    return replace(design, joint=replace(design.joint, outcomes=outcomes))


def rank_counts(ranks: Floats) -> Integers:
    """(POINTS, parameters): how many replicates' ranks lie in the lowest such share of all ranks."""
    return (ranks < np.round(POINTS * (KEPT + 1))[:, None, None]).sum(axis=1)


@cache
def band(replicates: int, parameters: int, alpha: float = 0.05) -> tuple[Floats, Floats]:
    """Limits that all counts of all parameters keep, with a chance of at least 1 - alpha."""
    low, high = np.log(alpha / parameters / len(POINTS)), np.log(alpha / parameters)
    for _ in range(12):
        middle = (low + high) / 2
        holds = (
            _chance_inside(replicates, *_pointwise(replicates, middle)) >= 1 - alpha / parameters
        )
        low, high = (middle, high) if holds else (low, middle)
    return _pointwise(replicates, low)


def _pointwise(replicates: int, log_level: float) -> tuple[Floats, Floats]:
    return stats.binom.interval(1 - np.exp(log_level), replicates, POINTS)


def _chance_inside(replicates: int, lower: Floats, upper: Floats) -> float:
    """Exactly: from one point to the next, the count grows by a binomial share of those left."""
    counts, chances, last = np.zeros(1), np.ones(1), 0.0
    for point, low, high in zip(POINTS, lower, upper, strict=True):
        allowed = np.arange(low, high + 1)
        share = (point - last) / (1 - last)
        chances = stats.binom.pmf(allowed[:, None] - counts, replicates - counts, share) @ chances
        counts, last = allowed, point
    return float(chances.sum())


@dataclass(frozen=True, eq=False)
class Calibration:
    """`results` is (replicates, COLUMNS, parameters); `alpha` the chance of any false alarm."""

    names: list[str]
    results: Floats
    alpha: float = 0.05

    @property
    def refused(self) -> int:
        return int(np.isnan(self.results[:, 0, 0]).sum())

    def column(self, name: str) -> Floats:
        return self.results[~np.isnan(self.results[:, 0, 0]), COLUMNS.index(name)]

    @property
    def band(self) -> tuple[Floats, Floats]:
        replicates, parameters = self.column("rank").shape
        return band(replicates, parameters, self.alpha)

    @property
    def table(self) -> pd.DataFrame:
        """`learnt` tells a posterior from the prior, whose ranks would be uniform too."""
        truth, counts = self.column("truth"), rank_counts(self.column("rank")).T
        lower, upper = self.band
        covered = (self.column("lower") <= truth) & (truth <= self.column("upper"))
        columns = {
            "inside": ((lower <= counts) & (counts <= upper)).all(axis=1),
            "coverage": covered.mean(axis=0),
            "learnt": pd.DataFrame(truth).corrwith(pd.DataFrame(self.column("mean"))).to_numpy(),
        }
        return pd.DataFrame(columns, pd.Index(self.names, name="name"))
