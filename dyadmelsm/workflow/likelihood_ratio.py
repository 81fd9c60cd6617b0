"""Likelihood fits side by side, each tested against the largest one that it contains."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from dyadmelsm._util.replicates import check_count, run_replicates
from dyadmelsm._util.seeds import Seed
from dyadmelsm.analysis.comparable import check_comparable
from dyadmelsm.analysis.likelihood.diagnostics import bic_count
from dyadmelsm.analysis.summary import standing_notes
from dyadmelsm.api.likelihood_fit import LikelihoodFit
from dyadmelsm.engines.likelihood.bootstrap import SAME_DEVIANCE, Simulator, replicate_ratio
from dyadmelsm.engines.likelihood.nesting import nesting, row_order, same_mean
from dyadmelsm.errors import ConvergenceWarning, listing
from dyadmelsm.output.plots.comparison import Comparison

_NO_TEST = {
    "against": None,
    "statistic": np.nan,
    "df": np.nan,
    "p_value": np.nan,
    "distribution": None,
}


def compare_likelihood_fits(
    fits: Mapping[str, LikelihoodFit],
    method: str | None = None,
    bootstrap: int | None = None,
    random_seed: Seed = None,
    cores: int | None = None,
    progressbar: bool = True,
) -> Comparison:
    """Information criteria and likelihood-ratio tests, from the smallest model to the largest.

    Parameters
    ----------
    fits
        Fits to the same rows, by name.
    method
        ``"ml"`` or ``"reml"``. By default REML fits with the same fixed effects are compared as
        they are, and all others by ML, refitted where necessary.
    bootstrap
        How many data sets to simulate from the smaller model of each test, for ``p_bootstrap``.
    random_seed, cores, progressbar
        For the bootstrap. The same seed gives the same result on any number of cores.
    """
    if bootstrap is not None:
        check_count("bootstrap", bootstrap)
    check_comparable({name: fit._design for name, fit in fits.items()})
    _check_likelihoods(fits)
    fits, notes = _by_one_method(
        dict(sorted(fits.items(), key=lambda x: x[1]._design.n_free)), method
    )
    for name in (name for name, fit in fits.items() if not fit.diagnostics.ok):
        raise ValueError(f'"{name}" has not converged. {fits[name].diagnostics.problems[0]}')
    runs = _Bootstrap(bootstrap, np.random.default_rng(random_seed), cores, progressbar)
    # One count for all, since a plain table and its DyadData count differently.
    count, noun = min(bic_count(fit._design) for fit in fits.values())
    rows = {name: _criteria(fit, count) | _test(name, fits, runs) for name, fit in fits.items()}
    table = pd.DataFrame.from_dict(rows, "index").rename_axis("name")
    notes.append(f"BIC counts {count:,} {noun}.")
    if untested := list(table.index[1:][table["against"].iloc[1:].isna()]):
        notes.append(f"No smaller model is nested in {listing(untested)}: use AIC or BIC there.")
    if singular := [name for name, fit in fits.items() if fit.diagnostics.singular]:
        notes.append(f"Singular: {listing(singular)}. The bootstrap is then the safer test.")
    design = next(iter(fits.values()))._design
    return Comparison.of_models(table, "", [*notes, *standing_notes(design)], design.conditional)


def _check_likelihoods(fits: Mapping[str, LikelihoodFit]) -> None:
    for name in (name for name, fit in fits.items() if fit.method == "GEE"):
        raise ValueError(
            f'"{name}" is a GEE fit, which has no likelihood. Use fit_ml(), or anova().'
        )
    rough = {fit.points for fit in fits.values() if fit._results.estimate.is_rough}
    if rough and len({fit.points for fit in fits.values() if fit.points}) > 1:
        raise ValueError(
            "The fits approximate their likelihoods differently, and some with too few points. "
            "Fit them all with fit_ml(), without points=."
        )


def _by_one_method(
    fits: dict[str, LikelihoodFit], method: str | None
) -> tuple[dict[str, LikelihoodFit], list[str]]:
    first, *others = fits.values()
    alike = all(same_mean(first._results.objective, other._results.objective) for other in others)
    usual = "REML" if alike and all(fit.method == "REML" for fit in fits.values()) else "ML"
    wanted = usual if method is None else str(method).upper()
    if wanted not in ("ML", "REML"):
        raise ValueError(f'method is "ml" or "reml", not {method!r}.')
    if wanted == "REML" and not alike:
        raise ValueError('REML cannot compare models whose fixed effects differ. Pass method="ml".')
    changed = [name for name, fit in fits.items() if fit.method != wanted]
    notes = [f"Compared by {wanted}."]
    if changed:
        why = "" if alike else ", since the fixed effects differ"
        notes.append(f"{listing(changed)}: refitted by {wanted}{why}.")
    models = {name: fits[name].model for name in changed}
    again = {name: m.fit_reml() if wanted == "REML" else m.fit_ml() for name, m in models.items()}
    return fits | again, notes


def _criteria(fit: LikelihoodFit, count: int) -> dict[str, object]:
    size = fit._design.n_free
    return {
        "method": fit.method,
        "parameters": size,
        "log_likelihood": fit.log_likelihood,
        "deviance": fit.deviance,
        "aic": fit.aic,
        "bic": fit.deviance + size * np.log(count),
    }


@dataclass(frozen=True)
class _Bootstrap:
    count: int | None
    rng: np.random.Generator
    cores: int | None
    progressbar: bool

    def test(self, smaller: LikelihoodFit, larger: LikelihoodFit) -> dict[str, object]:
        if self.count is None:
            return {}
        smaller._results.require_bootstrap()
        larger._results.require_bootstrap()
        simulate = Simulator.of(
            smaller._results.linear("bootstrap"), smaller._results.estimate.values
        )
        order = row_order(smaller._design, larger._design)
        task = partial(replicate_ratio, simulate, larger._results.linear("bootstrap"), order)
        found = np.array(
            run_replicates(task, self.count, self.rng, self.cores, self.progressbar, "Bootstrap")
        )
        found = found[~np.isnan(found)]
        if len(found) < 0.95 * self.count:
            message = f"Only {len(found):,} of {self.count:,} bootstrap replicates converged."
            warnings.warn(f"{message} Simplify the larger model.", ConvergenceWarning, stacklevel=2)
        as_large = (found >= smaller.deviance - larger.deviance - SAME_DEVIANCE).sum()
        return {"p_bootstrap": (1 + as_large) / (1 + len(found)), "replicates": len(found)}


def _test(name: str, fits: Mapping[str, LikelihoodFit], runs: _Bootstrap) -> dict[str, object]:
    names, larger = list(fits), fits[name]
    for other in reversed(names[: names.index(name)]):
        smaller = fits[other]
        if nested := nesting(smaller._results.objective, larger._results.objective):
            statistic = smaller.deviance - larger.deviance
            if statistic < -SAME_DEVIANCE:
                raise ValueError(
                    f'"{name}" fits worse than "{other}", which it should contain, so it stopped '
                    "at a lesser optimum. Simplify its random effects, or use fit()."
                )
            statistic = max(statistic, 0.0)
            found = (other, statistic, nested.df, nested.p_value(statistic), nested.distribution)
            return dict(zip(_NO_TEST, found, strict=True)) | runs.test(smaller, larger)
    return dict(_NO_TEST)
