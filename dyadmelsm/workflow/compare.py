"""Comparing fits of the same rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from dyadmelsm.analysis.comparable import check_comparable
from dyadmelsm.analysis.loo.cross_validation import CrossValidation, default_unit, standard_error
from dyadmelsm.api.base_fit import BaseFit
from dyadmelsm.api.fit import Fit
from dyadmelsm.api.likelihood_fit import LikelihoodFit
from dyadmelsm.design.design import Design
from dyadmelsm.errors import DataError, listing
from dyadmelsm.output.plots.comparison import Comparison
from dyadmelsm.workflow.likelihood_ratio import compare_likelihood_fits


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
    if not isinstance(fits, Mapping) or not all(isinstance(fit, BaseFit) for fit in fits.values()):
        raise ValueError('Pass the fits by name, as in {"simple": fit1, "full": fit2}.')
    bayesian = {name: fit for name, fit in fits.items() if isinstance(fit, Fit)}
    others = {name: fit for name, fit in fits.items() if isinstance(fit, LikelihoodFit)}
    if bayesian and others:
        raise ValueError("Bayesian and likelihood fits cannot be compared. Fit all models one way.")
    if others:
        return compare_likelihood_fits(others, **options)
    return _compare_by_loo(bayesian, **options)


def _compare_by_loo(
    fits: Mapping[str, Fit], unit: str | None = None, refit: bool = False
) -> Comparison:
    check_comparable({name: fit._design for name, fit in fits.items()})
    results = cross_validate(fits, unit, refit)
    ranked = sorted(results, key=lambda name: -results[name].elpd)
    table = loo_table({name: results[name] for name in ranked}, against=[ranked[0]] * len(ranked))
    legend = "elpd_diff is against the best model, and dse its standard error."
    return presented(table, fits, results, legend)


def cross_validate(
    fits: Mapping[str, Fit], unit: str | None, refit: bool
) -> dict[str, CrossValidation]:
    designs = [fit._design for fit in fits.values()]
    defaults = {default_unit(design) for design in designs}
    unit = unit or next(
        choice for choice in ("dyad", "occasion", "observation") if choice in defaults
    )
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
    legend += " These are conditional models." * conditional
    last = list(results.values())[-1]
    notes = [
        f"PSIS-LOO by {last.unit}: it predicts {last.predicts}. Higher elpd is better. {legend}"
    ]
    if table["high_k"].any():
        notes.append(
            "high_k counts units whose elpd is too high. fit.loo() names them, and refit=True mends them."
        )
    failed = [name for name, result in results.items() if result.not_converged]
    warning = f"NOT CONVERGED. Do not report this: see {listing(failed)}." * bool(failed)
    return Comparison.of_models(table, warning, notes, conditional)
