"""Sampling again, with more care, while the diagnostics ask for it."""

from dataclasses import dataclass, replace

import numpy as np

from dyadmelsm._util.arrays import Floats
from dyadmelsm._util.draws import pooled
from dyadmelsm._util.seeds import Seed, whole_seed
from dyadmelsm.design.design import Design
from dyadmelsm.design.priors.resolve import Priors
from dyadmelsm.engines.nuts.added import AddedTerms
from dyadmelsm.engines.nuts.diagnostics import Diagnostics, diagnose
from dyadmelsm.engines.nuts.draws import Draws
from dyadmelsm.engines.nuts.sampling import is_sparse, sample
from dyadmelsm.engines.nuts.settings import Request, Settings
from dyadmelsm.errors import counted


def sample_until_sound(
    design: Design,
    priors: Priors,
    request: Request,
    random_seed: Seed,
    progressbar: bool,
    terms: AddedTerms | None = None,
) -> tuple[Draws, Diagnostics]:
    """The last run alone is kept; its record tells of the others."""
    seed, settings = (
        whole_seed(random_seed),
        request.first(
            is_sparse(design) or bool(terms and terms.needs_care), len(design.index.dyads)
        ),
    )
    seeds, seconds = np.random.SeedSequence(seed), 0.0
    earlier: list[str] = []
    label = f"Sampling {counted(settings.chains, 'chain')}"
    while True:
        shown = label if progressbar else None
        draws = sample(design, priors, settings, seeds.spawn(1)[0], shown, terms)
        seconds += draws.record["seconds"]
        record = {**draws.record, "seconds": seconds, "seed": seed, "earlier_runs": earlier}
        draws = replace(draws, record=record)
        diagnostics = diagnose(design, priors, draws)
        steps = float(draws.statistics["n_steps"].mean())
        # With one chain no number of draws would give an R-hat.
        mixed = diagnostics.mixed or settings.chains == 1
        least_ess = diagnostics.table["ess_bulk"].min(skipna=False)
        following = request.after(settings, diagnostics.divergences > 0, mixed, steps, least_ess)
        if following is None:
            return draws, diagnostics
        earlier = [*earlier, _account(settings, diagnostics)]
        label = (
            "Again, with more draws"
            if following.draws > settings.draws
            else "Again, with smaller steps"
        )
        settings = following


@dataclass(frozen=True, eq=False)
class Refit:
    """Fits other rows by default settings. The seeds of all refits follow from `seed`."""

    priors: Priors
    request: Request
    seed: int
    progressbar: bool

    def __call__(self, design: Design, rng: np.random.Generator) -> tuple[Draws, bool]:
        """The draws, and whether they converged."""
        found, diagnostics = sample_until_sound(design, self.priors, self.request, rng, False)
        return found, diagnostics.ok


def refitter(priors: Priors, draws: Draws, progressbar: bool) -> Refit:
    request = Request(None, None, 4, None, None, draws.record.get("max_treedepth", 10))
    return Refit(priors, request, int(draws.record["seed"]), progressbar)


def _account(settings: Settings, diagnostics: Diagnostics) -> str:
    return (
        f"An earlier run ({settings.draws:,} draws a chain, target_accept {settings.target_accept:g}) "
        f"was discarded: {counted(diagnostics.divergences, 'divergence')}, R-hat up to "
        f"{diagnostics.table['r_hat'].max():.3f}, ESS down to "
        f"{diagnostics.table[['ess_bulk', 'ess_tail']].min(axis=None):,.0f}."
    )


_MOST_RUNS = 3


@dataclass(frozen=True, eq=False)
class ShortRun:
    draws: Floats  # (draws, parameters)
    ess: Floats  # bulk, which is low too where chains disagree
    divergences: int

    def interval(self, prob: float) -> Floats:
        # Weibull's positions make an interval of few draws cover as often as it says.
        return np.quantile(self.draws, [(1 - prob) / 2, (1 + prob) / 2], axis=0, method="weibull")


def short_run(
    design: Design,
    priors: Priors,
    rng: np.random.Generator,
    chains: int,
    draws: int,
    least_ess: float,
) -> ShortRun:
    """On one core. As in `fit`, a run that diverges or is worth too few draws is repeated."""
    from arviz_stats.base import array_stats

    request = Request(None, None, chains, 1, None, 10)
    settings = replace(request.first(is_sparse(design), len(design.index.dyads)), draws=draws)
    for seed in np.random.SeedSequence(whole_seed(rng)).spawn(_MOST_RUNS):
        run = sample(design, priors, settings, seed, None)
        ess = array_stats.ess(np.ascontiguousarray(np.moveaxis(run.values, -1, 0)))
        divergences = int(run.statistics["diverging"].sum())
        mixed, steps = bool(ess.min() >= least_ess), float(run.statistics["n_steps"].mean())
        if (following := request.after(settings, divergences > 0, mixed, steps, ess.min())) is None:
            break
        settings = following
    return ShortRun(pooled(run.values), ess, divergences)
