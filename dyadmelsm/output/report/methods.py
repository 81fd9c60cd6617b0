"""A draft methods paragraph, written from what this fit did."""

from collections.abc import Iterator

from dyadmelsm.analysis.likelihood.results import LikelihoodResults
from dyadmelsm.design.priors.resolve import DEFAULT
from dyadmelsm.design.priors.stated import PAPER, USER
from dyadmelsm.engines.likelihood.estimate import Estimate
from dyadmelsm.engines.nuts.diagnostics import Diagnostics
from dyadmelsm.errors import counted
from dyadmelsm.output.report.methods_model import every, model_sentences
from dyadmelsm.output.reported import Reported
from dyadmelsm.output.tables.notes import SINGULAR, for_readers
from dyadmelsm.output.tables.record import one_line
from dyadmelsm.output.tables.wording import Wording

_SOURCES = {
    DEFAULT: "The package's default priors, which scale with the data,",
    PAPER: "The priors of Rast and Ferrer (2018)",
    USER: "Priors of our own choice",
}
_KINDS = {"coef": "coefficients", "sd": "SDs", "cor": "correlations"}
_METHODS = {
    "REML": "restricted maximum likelihood (REML)",
    "ML": "maximum likelihood",
    "GEE": "generalised estimating equations (GEE)",
}
_FAILED = "THE FIT HAS NOT CONVERGED, and its results must not be reported."


def methods(wording: Wording) -> list[str]:
    """A paragraph on the model, and one on its estimation."""
    fitted = wording.fitted
    if isinstance(fitted.results.diagnostics, Diagnostics):
        how = [*_priors(fitted), *_sampler(fitted), *_mixing(fitted, fitted.results.diagnostics)]
    elif isinstance(fitted.results, LikelihoodResults):
        how = list(_likelihood(fitted, fitted.results.estimate))
    return [one_line(" ".join(sentences)) for sentences in (model_sentences(wording), how)]


def _priors(fitted: Reported) -> Iterator[str]:
    parameters = {parameter.name: parameter for parameter in fitted.design.parameters}
    by_source: dict[str, dict[str, list]] = {}
    for prior in fitted.results.priors.each:
        p = parameters[prior.name]
        kind = _KINDS.get(p.kind, "thresholds" if p.link in ("gap", "negative") else p.term)
        kind = f"residual {kind}" if p.group == "residual" else kind
        by_source.setdefault(prior.source, {}).setdefault(kind, []).append(prior.distribution)
    for source, kinds in by_source.items():
        phrases = []
        for kind, found in kinds.items():
            # A few are given in full, and many by their families.
            whole = list(dict.fromkeys(map(str, found)))
            shown = whole if len(whole) <= 2 else dict.fromkeys(each.name for each in found)
            phrases.append(f"{' or '.join(shown)} for {kind}")
        subject = _SOURCES.get(source, f"Priors centred on an {source.replace(',', ' to')}")
        yield f"{subject} were {'; '.join(phrases)}."
    if fitted.results.priors.table(fitted.design)["centred"].any():
        yield "The default priors apply with the predictors centred."


def _sampler(fitted: Reported) -> Iterator[str]:
    run = fitted.results.sampling
    yield (
        "We sampled the posterior with the No-U-Turn sampler in the Python package dyadmelsm, using "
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
        yield _FAILED
    yield f"We report posterior means with equal-tailed {fitted.level} credible intervals."
    if fitted.results.prior_only:
        yield f"For {counted(len(fitted.results.prior_only), 'parameter')} the posterior was about the prior."


def _likelihood(fitted: Reported, estimate: Estimate) -> Iterator[str]:
    yield f"We estimated the model by {_METHODS[estimate.method]} in the Python package dyadmelsm."
    for note in for_readers(estimate.notes):
        note = note.replace(", as asked.", ".")
        yield f"We integrated by {note[0].lower()}{note[1:]}" if _is_rule(note) else note
    tests = fitted.results.tests.partition("; ")[2].removesuffix(".")
    if method := tests.partition(" by ")[2]:
        adjusted = "standard errors and " * method.startswith("Kenward")
        tests = f"t tests of the location's coefficients with {method} {adjusted}degrees of freedom"
    yield f"We report {fitted.level} confidence intervals and {tests}."
    if estimate.singular:
        yield f"{SINGULAR.removesuffix('.')}, which involves {every(estimate.singular_terms)}."
    if not fitted.results.diagnostics.ok:
        yield _FAILED


def _is_rule(note: str) -> bool:
    return note.startswith(("Adaptive Gauss", "The Laplace"))
