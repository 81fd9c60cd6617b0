"""The methods' sentences on the priors, the estimation and the checks."""

from collections.abc import Iterator, Sequence

import numpy as np

from dyadmelsm.analysis.likelihood.results import LikelihoodResults
from dyadmelsm.analysis.summary import lag_notes
from dyadmelsm.design.priors.resolve import DEFAULT
from dyadmelsm.design.priors.stated import PAPER, USER
from dyadmelsm.engines.nuts.diagnostics import Diagnostics
from dyadmelsm.errors import counted
from dyadmelsm.families.parts import PARTS
from dyadmelsm.formula.parts import kind_of
from dyadmelsm.output.report.sections import Checked
from dyadmelsm.output.report.sentences import FAILED, every, for_each
from dyadmelsm.output.reported import Reported
from dyadmelsm.output.tables.notes import SINGULAR, for_readers
from dyadmelsm.output.tables.wording import TableWords
from dyadmelsm.output.text import huang_wand_notes
from dyadmelsm.probability.distributions import Distribution
from dyadmelsm.probability.parameters import Parameter

_SOURCES = {
    DEFAULT: "The package's default priors, which scale with the data,",
    PAPER: "The priors of Rast and Ferrer (2018)",
    USER: "Priors of our own choice",
}
_METHODS = {
    "REML": "restricted maximum likelihood (REML)",
    "ML": "maximum likelihood",
    "GEE": "generalised estimating equations (GEE)",
}
_APART = "The likelihood was a product over the outcomes, so we maximised each factor on its own."
_PARTS = {name: part.phrase for name, part in PARTS.items()} | {
    "tau_mu": "the random effects' log SDs",
    "tau_sigma": "the random effects' log SDs",
}


def prior_sentences(wording: TableWords) -> Iterator[str]:
    design, priors = wording.fitted.design, wording.fitted.results.priors
    parameters = {parameter.name: parameter for parameter in design.parameters}
    by_source: dict[str, dict[str, list[Distribution]]] = {}
    for prior in priors.each:
        kind = _kind(parameters[prior.name], prior.source == USER, wording)
        by_source.setdefault(prior.source, {}).setdefault(kind, []).append(prior.distribution)
    for source, kinds in by_source.items():
        phrases = (f"{_with_scales(each)} for {kind}" for kind, each in kinds.items())
        subject = _SOURCES.get(source, f"Priors centred on an {source.replace(',', ' to')}")
        yield f"{subject} were {'; '.join(phrases)}."
    if priors.table(design)["centred"].any():
        yield "The default priors apply with the predictors centred."
    yield from huang_wand_notes(priors)


def _kind(p: Parameter, by_term: bool, wording: TableWords) -> str:
    """The parameters whose priors are given together."""
    part = _PARTS.get(kind_of(p.part), p.part)
    if p.group == "residual":
        if kind_of(p.part) == "error":
            return "SDs of error"
        return "residual SDs" if p.kind == "sd" else "residual correlations"
    if p.kind == "coef" and p.term == "Intercept":
        return f"intercepts of {part}"
    if p.kind == "coef":
        return f"slopes of {wording.term(p.term)} on {part}" if by_term else f"slopes on {part}"
    if p.kind in ("sd", "cor"):
        is_sd = p.kind == "sd"
        return f"SDs of random effects on {part}" if is_sd else "correlations of random effects"
    if p.link in ("gap", "negative") or p.name.startswith("threshold("):
        return "the gaps between thresholds" if p.link == "gap" else "thresholds"
    return "loadings" if p.term == "loading" else p.term


def _with_scales(distributions: Sequence[Distribution]) -> str:
    """An argument that differs between the parameters is given by its range."""
    by_name: dict[str, dict[str, list[float]]] = {}
    for each in (each for each in distributions if each.is_usual):
        arguments = by_name.setdefault(each.name, {})
        for key, value in each.args.items():
            if np.isfinite(value):
                arguments.setdefault(key, []).append(value)

    def span(values: list[float]) -> str:
        return " to ".join(dict.fromkeys(f"{end(values):.3g}" for end in (min, max)))

    usual = (
        f"{name}({', '.join(f'{key}={span(values)}' for key, values in arguments.items())})"
        for name, arguments in by_name.items()
    )
    return " or ".join([*usual, *dict.fromkeys(str(x) for x in distributions if not x.is_usual)])


def estimation_sentences(wording: TableWords, version: str) -> Iterator[str]:
    fitted, package = wording.fitted, f"the Python package dyadmelsm, version {version}"
    if isinstance(fitted.results.diagnostics, Diagnostics):
        yield from _sampler(fitted, package)
        yield from _mixing(fitted, fitted.results.diagnostics)
    elif fitted.is_fitted_apart:
        yield _APART
        yield from for_each(wording, lambda own: _likelihood(own, package))
    else:
        yield from _likelihood(wording, package)


def check_sentences(wording: TableWords, checks: Sequence[Checked]) -> Iterator[str]:
    """What each check found, and each doubt that the fit has printed."""
    results = wording.fitted.results
    yield from (check.finding for check in checks if check.finding)
    doubts = [note for own in results.each for note in lag_notes(own.design)]
    if results.has_effects:
        doubts += results.model.unmodelled
    doubts += getattr(results.diagnostics, "remarks", ())
    for doubt in for_readers(dict.fromkeys(doubts)):
        # What follows the first sentence is advice to the analyst.
        first = doubt.partition(". ")[0].removesuffix(".")
        yield f"The package warned: “{wording.phrases.prose(first)}.”"


def _sampler(fitted: Reported, package: str) -> Iterator[str]:
    run = fitted.results.sampling
    if "sampler" in run:
        yield (
            f"We built the model in {package}, and sampled its posterior with {run['sampler']}, "
            f"using {counted(run['chains'], 'chain')} of {run['draws']:,} draws."
        )
        return
    yield (
        f"We sampled the posterior with the No-U-Turn sampler in {package}, using "
        f"{counted(run['chains'], 'chain')} of {run['draws']:,} draws after {run['tune']:,} warm-up "
        f"draws each (target acceptance {run['target_accept']:g}, maximum tree depth "
        f"{run['max_treedepth']}, seed {run['seed']})."
    )
    if earlier := len(run.get("earlier_runs", ())):
        yield f"We discarded {counted(earlier, 'earlier run')} for divergences or slow mixing."


def _mixing(fitted: Reported, diagnostics: Diagnostics) -> Iterator[str]:
    table = diagnostics.table
    worst = table["r_hat"].max(skipna=False)
    r_hat = f"the largest R-hat was {worst:.3f}" if worst > 0 else "R-hat was not defined"
    yield (
        f"The run had {counted(diagnostics.divergences, 'divergent transition')}, {r_hat}, and the "
        f"smallest effective sample sizes were {table['ess_bulk'].min():,.0f} (bulk) and "
        f"{table['ess_tail'].min():,.0f} (tail)."
    )
    if not diagnostics.ok:
        yield FAILED
    yield f"We report posterior means with equal-tailed {fitted.level} credible intervals."
    if fitted.results.prior_only:
        yield f"For {counted(len(fitted.results.prior_only), 'parameter')} the posterior was nearly the prior."


def _likelihood(wording: TableWords, package: str) -> Iterator[str]:
    fitted = wording.fitted
    assert isinstance(fitted.results, LikelihoodResults)
    estimate = fitted.results.estimate
    yield f"We estimated the model by {_METHODS[estimate.method]} in {package}."
    for note in for_readers(estimate.notes):
        note = wording.phrases.prose(note.replace(", as asked.", "."))
        yield f"We integrated by {note[0].lower()}{note[1:]}" if _is_rule(note) else note
    tests = fitted.results.tests.partition("; ")[2].removesuffix(".")
    if method := tests.partition(" by ")[2]:
        adjusted = "standard errors and " if method.startswith("Kenward") else ""
        tests = f"t tests of the location's coefficients with {method} {adjusted}degrees of freedom"
    yield f"We report {fitted.level} confidence intervals and {tests}."
    if unit := fitted.results.tests.partition("robust by ")[2].partition(";")[0]:
        over = f"{unit}s" if unit in ("couple", "person") else f"the levels of {unit}"
        yield f"Standard errors of the residuals' parameters came from a jackknife over {over}."
    if estimate.singular:
        terms = every(map(wording.phrases.name, estimate.singular_terms))
        yield f"{SINGULAR.removesuffix('.')}, which involves {terms}."
    if not fitted.results.diagnostics.ok:
        yield FAILED


def _is_rule(note: str) -> bool:
    return note.startswith(("Adaptive Gauss", "The Laplace"))
