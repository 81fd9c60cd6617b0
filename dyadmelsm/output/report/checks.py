"""The report's checks: a Bayesian fit's own, and the residuals of a linear model."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from matplotlib.figure import Figure
from scipy.special import ndtri

from dyadmelsm.analysis.checks.check import Check
from dyadmelsm.analysis.posterior_results import PosteriorResults
from dyadmelsm.analysis.results import Results
from dyadmelsm.display.canvas import BLUE, GREY
from dyadmelsm.output.checks import posterior_check, sensitivity_check
from dyadmelsm.output.report.images import Image
from dyadmelsm.output.style import axes
from dyadmelsm.output.tables.frames import sheet_of_frame
from dyadmelsm.output.tables.record import Sheet

_HEADINGS = {
    "observed": "Observed",
    "replicated": "Expected",
    "lower": "2.5%",
    "upper": "97.5%",
    "prior": "Prior",
    "likelihood": "Likelihood",
    "flagged": "Flagged",
    "diagnosis": "Diagnosis",
}
_MOST_ROWS = 20
_RESIDUALS = (
    "Each answer minus its fitted mean, random effects included, over the residual SD. A funnel on "
    "the left calls for a model of sigma, and a bend on the right for another family."
)


@dataclass(frozen=True)
class Checked:
    title: str
    verdict: list[str]
    image: Image | None = None
    sheet: Sheet | None = None


def checks_of(results: Results, digits: int) -> list[Checked]:
    if isinstance(results, PosteriorResults):
        return [
            _checked("Posterior predictive check", partial(posterior_check, results), digits),
            _checked("Prior sensitivity", partial(sensitivity_check, results), digits),
        ]
    if results.design.family.is_numeric and results.diagnostics.ok:
        return [_residuals(results)]
    return []


def _checked(title: str, make: Callable[[], Check], digits: int) -> Checked:
    """Of a long table only the flagged rows are shown."""
    try:
        check = make()
    except ValueError as error:
        return Checked(title, [f"This check could not be made. {error}"])
    table = check.table
    if len(table) > _MOST_ROWS:
        table, title = table[table["flagged"]], f"{title}: what is flagged"
    stub = "Parameter" if table.index.name == "name" else "Statistic"
    sheet = sheet_of_frame(table, title, stub, _HEADINGS, digits + 1) if len(table) else None
    verdict = [line.removeprefix("- ") for line in check.verdict.splitlines()]
    return Checked(check.title, verdict, Image.of(check.title, check.plot(ax=Figure())), sheet)


def _residuals(results: Results) -> Checked:
    # Predictions come in the order of the user's table.
    y = results.design.outcome.values[np.argsort(results.design.rows)]
    mean, sd = (
        results.predict(None, kind, None, 0.95, 0)["estimate"].to_numpy() for kind in ("mean", "sd")
    )
    residuals, normal = (y - mean) / sd, ndtri((np.arange(len(y)) + 0.5) / len(y))
    figure = Figure((8, 3.4), layout="constrained")
    left, right = map(axes, figure.subplots(1, 2))
    dots: dict = {"color": BLUE, "markersize": 3, "markeredgewidth": 0}
    left.plot(mean, residuals, "o", alpha=float(np.clip(15 / np.sqrt(len(y)), 0.1, 0.8)), **dots)
    left.axhline(0, color=GREY)
    left.set(xlabel="Fitted mean", ylabel="Standardised residual")
    right.axline((0, 0), slope=residuals.std(), color=GREY)
    right.plot(normal, np.sort(residuals), "o", **dots)
    right.set(xlabel="Normal quantile", ylabel="Standardised residual, sorted")
    return Checked("Residuals", [_RESIDUALS], Image.of("Residuals", figure))
