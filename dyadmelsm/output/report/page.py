"""The report's sections, put into its template."""

import platform
from collections.abc import Iterable, Sequence
from importlib.metadata import version
from typing import TYPE_CHECKING

from dyadmelsm.analysis.likelihood.diagnostics import criteria_line
from dyadmelsm.analysis.likelihood.results import LikelihoodResults
from dyadmelsm.analysis.summary import standing_notes
from dyadmelsm.engines.nuts.diagnostics import MAX_R_HAT, MIN_ESS, Diagnostics
from dyadmelsm.errors import under_outcomes
from dyadmelsm.output.files import PathLike, write_file
from dyadmelsm.output.report.methods import methods, model_name
from dyadmelsm.output.report.sections import checks_of, sample_lines, variables_sheet
from dyadmelsm.output.reported import Reported
from dyadmelsm.output.tables.build import Options, sheets_of
from dyadmelsm.output.tables.layout import whole_width
from dyadmelsm.output.tables.pictures import Part, Picture, numbered
from dyadmelsm.output.tables.wording import TableWords
from dyadmelsm.output.templating import render
from dyadmelsm.output.text import equations, prior_lines

if TYPE_CHECKING:
    from matplotlib.figure import Figure

ENDINGS = (".html", ".htm")
_LIBRARIES = ("dyadmelsm", "numpy", "scipy", "pandas", "matplotlib")
_SAMPLER_LIBRARIES = ("nutpie", "numba", "arviz-stats")
_SETTINGS = {
    "sampler": "Sampler",
    "seed": "Seed",
    "chains": "Chains",
    "draws": "Draws in each chain",
    "tune": "Warm-up draws in each chain",
    "target_accept": "Target acceptance",
    "max_treedepth": "Maximum tree depth",
}
_GEE = "GEE estimates no random effects and no rho: they only say what the clusters are."


def write_report(
    path: PathLike,
    fitted: Reported,
    options: Options,
    further: Sequence[Part],
    gallery: Iterable[tuple[str, "Figure"]],
    saved_by: str,
) -> None:
    design, diagnostics = fitted.design, fitted.results.diagnostics
    wording, bayesian = (
        TableWords(fitted, options.scale, options.labels),
        fitted.results.is_bayesian,
    )
    prose, checks = wording.phrases.prose, checks_of(wording, options.digits)
    sheets = sheets_of(fitted, options)
    figures = [Picture(figure, caption) for caption, figure in gallery]
    parts = list(numbered([*sheets, *further, *figures]))
    page = render(
        "report.html",
        title=f"{model_name(fitted)} of {wording.outcome}",
        method="Bayesian fit" if fitted.results.is_bayesian else f"{fitted.results.method} fit",
        diagnostics=diagnostics,
        problems=list(map(wording.phrases.name, diagnostics.problems)),
        conditional=design.conditional,
        tables=parts[: len(sheets)],
        further=parts[len(sheets) : len(sheets) + len(further)],
        figures=parts[len(sheets) + len(further) :],
        sample=list(sample_lines(wording)),
        labels=_labels_in_formulas(wording),
        variables=variables_sheet(wording, options.digits),
        equations=equations(fitted.results.spec.formula, design),
        rules=list(map(prose, _rules(fitted))),
        priors=prior_lines(design, fitted.results.priors) if bayesian else [],
        health=_health(diagnostics) if isinstance(diagnostics, Diagnostics) else {},
        remarks=list(map(prose, _remarks(fitted))),
        prior_only=list(map(wording.phrases.name, fitted.results.prior_only)),
        checks=checks,
        methods=methods(wording, checks, saved_by),
        settings={
            label: fitted.results.sampling[key]
            for key, label in _SETTINGS.items()
            if bayesian and key in fitted.results.sampling
        },
        versions={
            **{name: version(name) for name in _LIBRARIES + _SAMPLER_LIBRARIES * bayesian},
            "Python": platform.python_version(),
        },
        saved_by=saved_by,
        width=whole_width,
    )
    write_file(path, lambda: page.encode(errors="replace"))


def _labels_in_formulas(wording: TableWords) -> dict[str, str]:
    """The equations and priors stay as they can be typed, so they need a key."""
    used = {*wording.fitted.results.spec.formula.names, *wording.fitted.design.roles}
    return {name: label for name, label in wording.labels.items() if name in used}


def _rules(fitted: Reported) -> list[str]:
    if fitted.is_fitted_apart:
        return under_outcomes({x.design.outcome.name: x.design.notes for x in fitted.each})
    return [*fitted.design.notes, *([] if fitted.results.has_effects else [_GEE])]


def _health(diagnostics: Diagnostics) -> dict[str, str]:
    table = diagnostics.table
    r_hat, ess = table["r_hat"].max(skipna=False), table.min(skipna=False)
    return {
        "Divergences": f"{diagnostics.divergences:,} (there must be none)",
        "Largest R-hat": f"{r_hat:.3f} (at most {MAX_R_HAT})" if r_hat > 0 else "not defined",
        "Smallest bulk ESS": f"{ess['ess_bulk']:,.0f} (at least {MIN_ESS})",
        "Smallest tail ESS": f"{ess['ess_tail']:,.0f} (at least {MIN_ESS})",
        "Draws at the maximum tree depth": f"{diagnostics.max_depth_hits:,}",
    }


def _remarks(fitted: Reported) -> list[str]:
    standing = [*standing_notes(fitted.design), *fitted.design.notes]
    said = [note for note in fitted.results.notes if note not in standing]
    said += [*fitted.results.sampling.get("earlier_runs", ()), *fitted.results.diagnostics.notes]
    if isinstance(fitted.results, LikelihoodResults):
        said.append(criteria_line(fitted.design, fitted.results.estimate))
    return list(dict.fromkeys(said))
