"""Comparing fits of the same rows: Bayesian ones by LOO, and others by likelihood ratio."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from dyadmelsm._util.arguments import checks_arguments, passed_on
from dyadmelsm._util.replicates import check_count, run_replicates
from dyadmelsm._util.seeds import Seed
from dyadmelsm.analysis.likelihood.diagnostics import bic_count
from dyadmelsm.analysis.loo.cross_validation import (
    CrossValidation,
    blind_spot_notes,
    comparison_unit,
    standard_error,
)
from dyadmelsm.analysis.missing_brackets import missing_bracket_notes
from dyadmelsm.analysis.summary import standing_notes
from dyadmelsm.api.base_fit import BaseFit
from dyadmelsm.api.fit import Fit
from dyadmelsm.api.likelihood_fit import LikelihoodFit
from dyadmelsm.design.design import Design
from dyadmelsm.design.other_rows import equations
from dyadmelsm.engines.likelihood.bootstrap import SAME_DEVIANCE, Simulator, replicate_ratio
from dyadmelsm.engines.likelihood.nesting import nesting, row_order, same_mean
from dyadmelsm.errors import ConvergenceWarning, DataError, FormulaError, listing, warn
from dyadmelsm.output.plots.comparison import Comparison
from dyadmelsm.workflow.same_scale import check_same_scale, on_one_scale

_NO_TEST = {
    "against": None,
    "statistic": np.nan,
    "df": np.nan,
    "p_value": np.nan,
    "distribution": None,
}


@checks_arguments
def compare(fits: Mapping[str, BaseFit], **options: Any) -> Comparison:
    """Compares Bayesian fits by LOO, and likelihood fits by likelihood ratio.

    The result is a DataFrame, whose ``plot()`` draws the comparison.

    Parameters
    ----------
    fits
        Fits of the same rows, by name.
    options
        For Bayesian fits, ``unit`` and ``refit`` as in :meth:`Fit.loo`. For likelihood fits, see
        the page on linear mixed models.
    """
    if any(len(fit._results.imputations) > 1 for fit in fits.values()):
        raise ValueError("Pooled fits have no one likelihood. Compare their pooled.fits in turn.")
    bayesian = {name: fit for name, fit in fits.items() if isinstance(fit, Fit)}
    others = {name: fit for name, fit in fits.items() if isinstance(fit, LikelihoodFit)}
    if bayesian and others:
        raise ValueError("Bayesian and likelihood fits cannot be compared. Fit all models one way.")
    if others:
        return passed_on(compare_likelihood_fits, "compare")(others, **options)
    return passed_on(_compare_by_loo, "compare")(bayesian, **options)


def _compare_by_loo(
    fits: Mapping[str, Fit], unit: str | None = None, refit: bool = False
) -> Comparison:
    fits, refitted = on_one_scale(fits)
    check_comparable({name: fit._design for name, fit in fits.items()})
    results = cross_validate(fits, unit, refit)
    ranked = sorted(results, key=lambda name: -results[name].elpd)
    table = loo_table({name: results[name] for name in ranked}, against=[ranked[0]] * len(ranked))
    legend = "elpd_diff is against the best model, and dse its standard error." + refitted
    return presented(table, fits, results, legend)


def cross_validate(
    fits: Mapping[str, Fit], unit: str | None, refit: bool
) -> dict[str, CrossValidation]:
    designs = [fit._design for fit in fits.values()]
    unit = unit or comparison_unit(designs)
    if not all(_same_points(designs[0], design, unit) for design in designs):
        raise DataError(
            "The fits do not hold the same rows or groups of one table, so their predictions cannot "
            "be paired. Build all models from the same DyadData or DataFrame."
        )
    return {name: fit.loo(unit, refit) for name, fit in fits.items()}


def _same_points(a: Design, b: Design, unit: str) -> bool:
    if a.dyadic or b.dyadic:
        return a.dyadic and b.dyadic
    if unit == "dyad":
        return a.groupings[0].name == b.groupings[0].name
    return np.array_equal(
        a.outcome.values[np.argsort(a.rows)], b.outcome.values[np.argsort(b.rows)]
    )


def loo_table(results: Mapping[str, CrossValidation], against: list[str | None]) -> pd.DataFrame:
    def pointwise(name: str) -> np.ndarray:
        values = results[name].elpd_i
        return (values.sort_index() if values.index.name == "position" else values).to_numpy()

    rows = {}
    for (name, result), other in zip(results.items(), against, strict=True):
        difference = pointwise(name) - (np.nan if other is None else pointwise(other))
        rows[name] = {
            "elpd": result.elpd,
            "se": result.se,
            "p": result.p,
            "elpd_diff": difference.sum(),
            "dse": standard_error(difference),
            "high_k": len(result.high_k),
        }
    return pd.DataFrame.from_dict(rows, "index").rename_axis("model")


def presented(
    table: pd.DataFrame,
    fits: Mapping[str, Fit],
    results: Mapping[str, CrossValidation],
    legend: str,
) -> Comparison:
    conditional = any(fit._design.conditional for fit in fits.values())
    legend += " These are conditional models." if conditional else ""
    last = list(results.values())[-1]
    notes = [
        f"PSIS-LOO by {last.unit}: it predicts {last.predicts}. Higher elpd is better. {legend}"
    ]
    notes += blind_spot_notes([fit._design for fit in fits.values()], last.unit)
    if table["high_k"].any():
        notes.append(
            "high_k counts units whose elpd is too high. fit.loo() names them, and refit=True "
            "corrects them."
        )
    for name, fit in fits.items():
        notes += [f"{name}: {note}" for note in missing_bracket_notes(fit._design)]
    failed = [name for name, result in results.items() if result.not_converged]
    warning = f"NOT CONVERGED. Do not report this: see {listing(failed)}." if failed else ""
    return Comparison.of_models(table, warning, notes, conditional)


def check_comparable(designs: Mapping[str, Design]) -> None:
    if len(designs) < 2:
        raise ValueError('Pass at least two fits by name, as in {"simple": fit1, "full": fit2}.')
    (first, reference), *others = designs.items()
    for name, design in others:
        if design.conditional != reference.conditional:
            conditional, joint = (name, first) if design.conditional else (first, name)
            raise FormulaError(
                f'"{conditional}" is conditional on the partner\'s outcome and "{joint}" is a joint '
                "model, so they predict different things. Compare joint models, with rho in place "
                "of the partner's outcome, or conditional models among themselves."
            )
        check_same_rows({first: reference, name: design})
        check_same_scale({first: reference, name: design})


def check_same_rows(pair: Mapping[str, Design]) -> None:
    (first, a), (second, b) = pair.items()
    if a.has_several_outcomes or b.has_several_outcomes:
        return _check_same_outcomes(pair)
    ours, theirs = (sorted(name for name, _ in x.outcome.as_answered) for x in (a, b))
    if ours != theirs and len(ours + theirs) > 2:
        raise DataError(
            f'"{first}" explains {listing(ours, 12)}, and "{second}" explains {listing(theirs, 12)}. '
            "The likelihood of a latent outcome is that of its items, so it cannot be compared with "
            "that of their score, or of other items. Give both fits the same items."
        )
    if a.dyadic and b.dyadic:
        same = a.n_rows == b.n_rows and np.array_equal(_cells(a), _cells(b), equal_nan=True)
    else:
        same = np.array_equal(np.sort(a.outcome.values), np.sort(b.outcome.values))
    if same:
        return None
    if ours != theirs:
        raise DataError(
            f'"{first}" explains {a.outcome.name} and "{second}" explains {b.outcome.name}. A '
            "likelihood depends on the outcome and its scale, so fits of different outcomes, or of "
            "an outcome and its transform, cannot be compared. Give both the same outcome. To "
            "choose a transform, look at each fit's residuals."
        )
    cause = (
        f'"{first}" ({a.n_rows:,} rows) and "{second}" ({b.n_rows:,} rows) were fitted to different '
        f"rows or values of {a.outcome.name}, so their fits cannot be compared."
    )
    if _table_rows(a) != _table_rows(b) or np.array_equal(np.sort(a.rows), np.sort(b.rows)):
        raise DataError(f"{cause} Fit both to the same data: model.update(data=...).")
    raise DataError(
        f"{cause} Fit both to the rows that the larger model keeps: "
        "smaller.on_rows_of(larger).fit(). If each has predictors that the other lacks, the larger "
        "model is one with all of them."
    )


def _check_same_outcomes(pair: Mapping[str, Design]) -> None:
    (first, a), (second, b) = (
        (name, {own.outcome.name: own for own in equations(x)}) for name, x in pair.items()
    )
    if set(a) != set(b):
        raise DataError(
            f'"{first}" explains {listing(a, 8)}, and "{second}" explains {listing(b, 8)}. A '
            "likelihood is that of all outcomes together, so give both fits a formula for each."
        )
    for name in a:
        check_same_rows({first: a[name], second: b[name]})


def _table_rows(design: Design) -> int:
    return design.n_rows + sum(design.dropped.values())


def _cells(design: Design) -> np.ndarray:
    index, answers = design.index, dict(design.outcome.as_answered)
    return np.stack([index.dyad, index.clock, index.member, *(answers[x] for x in sorted(answers))])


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
    fits, moved = _on_same_levels(dict(sorted(fits.items(), key=lambda x: x[1]._design.n_free)))
    fits, notes = _by_one_method(fits, method)
    notes += moved
    if wrong := [name for name, fit in fits.items() if not fit.diagnostics.ok]:
        name = wrong[0]
        raise ValueError(f'"{name}" has not converged. {fits[name].diagnostics.problems[0]}')
    runs = _Bootstrap(bootstrap, np.random.default_rng(random_seed), cores, progressbar)
    # One count for all, since a plain table and its DyadData count differently.
    count, noun = min(bic_count(fit._design) for fit in fits.values())
    rows = {name: _criteria(fit, count) | _test(name, fits, runs) for name, fit in fits.items()}
    table = pd.DataFrame.from_dict(rows, "index").rename_axis("name")
    notes.append(f"BIC counts {count:,} {noun}.")
    if untested := list(table.index[1:][table["against"].iloc[1:].isna()]):
        notes.append(f"No smaller model is nested in {listing(untested)}: use AIC or BIC there.")
    robust = list(fits.values())[-1]._results.robust_test_notes(table["distribution"])
    notes += robust
    if robust and bootstrap:
        notes.append("p_bootstrap takes all persons to have the same SD: prefer a robust p_value.")
    if singular := [name for name, fit in fits.items() if fit.diagnostics.singular]:
        advice = "" if robust else " The bootstrap is then the safer test."
        notes.append(f"Singular: {listing(singular)}.{advice}")
    design = next(iter(fits.values()))._design
    return Comparison.of_models(table, "", [*notes, *standing_notes(design)], design.conditional)


def _check_likelihoods(fits: Mapping[str, LikelihoodFit]) -> None:
    if wrong := [name for name, fit in fits.items() if fit.method == "GEE"]:
        raise ValueError(
            f'"{wrong[0]}" is a GEE fit, which has no likelihood. Use fit_ml(), or anova().'
        )
    rough = {fit.points for fit in fits.values() if fit._results.estimate.is_rough}
    if rough and len({fit.points for fit in fits.values() if fit.points}) > 1:
        raise ValueError(
            "The fits approximate their likelihoods differently, and some with too few points. "
            "Fit them all with fit_ml(), without points=."
        )


def _on_same_levels(fits: dict[str, LikelihoodFit]) -> tuple[dict[str, LikelihoodFit], list[str]]:
    *smaller, largest = fits
    again = {}
    for name in smaller:
        fit, own = fits[name], fits[name]._results
        if (resolved := own.model.with_levels_of(fits[largest]._results.model)) is not own.model:
            model, points = (
                fit.model._around(resolved),
                fit.points if own.estimate.is_rough else None,
            )
            again[name] = model.fit_reml() if fit.method == "REML" else model.fit_ml(points)
    note = f"{listing(again)}: refitted with the persons' levels that {largest} predicts."
    return fits | again, [note] if again else []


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
        statistics = np.array(
            run_replicates(task, self.count, self.rng, self.cores, self.progressbar, "Bootstrap")
        )
        statistics = statistics[~np.isnan(statistics)]
        if len(statistics) < 0.95 * self.count:
            message = f"Only {len(statistics):,} of {self.count:,} bootstrap replicates converged."
            warn(f"{message} Simplify the larger model.", ConvergenceWarning)
        as_large = (statistics >= smaller.deviance - larger.deviance - SAME_DEVIANCE).sum()
        return {
            "p_bootstrap": (1 + as_large) / (1 + len(statistics)),
            "replicates": len(statistics),
        }


def _test(name: str, fits: Mapping[str, LikelihoodFit], runs: _Bootstrap) -> dict[str, object]:
    names, larger = list(fits), fits[name]
    for other in reversed(names[: names.index(name)]):
        smaller = fits[other]
        if nested := nesting(smaller._results.objective, larger._results.objective):
            statistic = smaller.deviance - larger.deviance
            if statistic < -SAME_DEVIANCE:
                raise ValueError(
                    f'"{name}" fits worse than "{other}", which it should contain, so it stopped '
                    "at a local optimum. Simplify its random effects, or use fit()."
                )
            statistic = max(statistic, 0.0)
            outcome = (other, statistic, nested.df, nested.p_value(statistic), nested.distribution)
            if robust := smaller._results.robust_test(larger._results):
                outcome = (other, robust.statistic, nested.df, robust.p_value, robust.distribution)
            return dict(zip(_NO_TEST, outcome, strict=True)) | runs.test(smaller, larger)
    return dict(_NO_TEST)
