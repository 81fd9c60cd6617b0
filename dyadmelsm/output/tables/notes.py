"""What a reader must be told under each table."""

import re
from collections.abc import Iterable, Iterator

from dyadmelsm.analysis.binary import odds_ratios
from dyadmelsm.analysis.summary import sample_size
from dyadmelsm.design.aliasing import notes_on_aliases
from dyadmelsm.design.design import Design
from dyadmelsm.formula.coding import RUN_START
from dyadmelsm.formula.parts import kind_of
from dyadmelsm.output.reported import Reported
from dyadmelsm.output.tables.wording import LOG_SD, LOG_VARIANCE, SD_RATIO, TableWords

NOT_CONVERGED = "NOT CONVERGED. Do not report these numbers."
SHARED = "A shared parameter holds for both partners, and is shown under each."
MATRIX = "SDs are on the diagonal, correlations below it, and the correlations' intervals above it."
INTERVALS_BELOW = "Each interval stands below its correlation."
SINGULAR = "The fit is singular: a covariance matrix of random effects lies on its boundary."
_CALL = re.compile(
    r"\b(?:fit|dm)[._]\w+\(|\bfit\(\)|Leave out points=|\bat= |^In the diary's model,"
)
_ASIDE = re.compile(r" \(fit\.[\w.]+(?:\(\))?\)|; [^.;]*(?:\b(?:fit|dm)| )\.\w+[^.;]*(?=\.)")
_LATENT = re.compile(r"is centred on the latent|is the latent person mean")
_CENTRED, _MOST_LAGS = " is centred on the latent person mean.", 2
_SPREAD = {
    LOG_SD: "Scale coefficients are on the log of {0}.",
    SD_RATIO: "Scale coefficients are exponentiated: an intercept is {0} where all predictors are "
    "0, and a slope is the factor by which one unit multiplies it.",
    LOG_VARIANCE: "Scale coefficients are on the log of the square of {0} (Hedeker's metric).",
}
_TAU = {
    LOG_SD: "Coefficients are on the log of each random effect's SD.",
    SD_RATIO: "Coefficients are exponentiated: an intercept is the random effect's SD where all "
    "predictors are 0, and a slope is the factor by which one unit multiplies it.",
    LOG_VARIANCE: "Coefficients are on the log of each random effect's variance (Hedeker's metric).",
}


def for_readers(notes: Iterable[str]) -> list[str]:
    """Without the remarks and sentences that tell the analyst what to call, or explain a formula."""
    sentences = (re.split(r"(?<=\.) (?=[A-Z\d]|fit\.)", _ASIDE.sub("", note)) for note in notes)
    kept = (" ".join(s for s in each if not _CALL.search(s)) for each in sentences)
    return list(filter(None, kept))


def with_headings(note: str) -> str:
    """A note that was written for the screen, where columns have their names in the frame."""
    note = re.sub(r"(^|\. )standardised ", r"\1Std. ", note)
    note = note.replace("<NA>:", "A blank row:")
    return note.replace(". pattern ", ". Pattern ").replace("The role in brackets", "The role")


def notes_of(table: str, wording: TableWords, apim_notes: Iterable[str] = ()) -> list[str]:
    fitted = wording.fitted
    own = {
        "coefficients": lambda: _coefficients(wording),
        "odds": lambda: _odds(fitted),
        "sds": lambda: _random(wording),
        "correlations": lambda: [*_random(wording), *_exchangeable(fitted.design)],
        "tau": lambda: [_TAU[wording.scale], *_scale_effects(wording), *_of_terms(fitted.design)],
        "measurement": lambda: _measurement(wording),
        "added": lambda: (),
        "apim": lambda: _apim((n for n in apim_notes if n not in fitted.results.notes), fitted),
    }
    said = [_method(fitted, table), *own[table](), *_standing(fitted.results.notes)]
    return list(map(wording.phrases.prose, said))


def notes_between(table: str, wording: TableWords) -> list[str]:
    """For the correlations between outcomes, of their "residuals" or their "effects"."""
    fitted, each = wording.fitted, [own.fitted.design for own in wording.each]
    said = [_method(fitted, "correlations")]
    if table == "residuals":
        if any("rho" in design.predictors for design in each):
            said.append("Partners' correlation on one outcome is among its coefficients.")
        if any(p.part == "rho" and p.kind != "cor" for x in each for p in x.parameters):
            said.append("Where that varies, these correlations are given at its average.")
        if not all(design.family.is_continuous for design in each):
            said.append("The residuals of ratings and categories are those of their latent values.")
        said += [note for note in fitted.design.notes if note.startswith("A path on the same")]
    else:
        said.append("Each outcome's SDs and own correlations are in its own tables.")
    said += [*_exchangeable(fitted.design), f"{sample_size(fitted.design)}."]
    return list(map(wording.phrases.prose, said))


def _standing(notes: Iterable[str]) -> list[str]:
    return for_readers(SINGULAR if note.startswith("Singular fit.") else note for note in notes)


def _method(fitted: Reported, table: str) -> str:
    if fitted.results.is_bayesian:
        centre = "the exponentials of posterior means" if table == "odds" else "posterior means"
        return f"Estimates are {centre}; CrI is the equal-tailed {fitted.level} credible interval."
    if table in ("sds", "correlations"):
        return (
            f"{fitted.results.method} estimates. CI is the {fitted.level} Wald interval of the log "
            "SD or Fisher z, transformed back, which is rough with few groups."
        )
    return f"{fitted.results.tests} CI is the {fitted.level} confidence interval."


def _coefficients(wording: TableWords) -> Iterator[str]:
    fitted, design = wording.fitted, wording.fitted.design
    kinds = {(p.kind, p.part) for p in design.parameters if p.group in (None, "residual")}
    if design.has_partners and not design.roles:
        yield "Members are exchangeable, and share all parameters."
    if ("coef", "sigma") in kinds or (("sd", "sigma") in kinds and wording.scale == LOG_VARIANCE):
        yield _SPREAD[wording.scale].format(sigma_in_words(design))
    if ("coef", "rho") in kinds:
        yield "Synchrony coefficients are on the Fisher z of the partners' residual correlation."
    if design.ar and "rho" in design.predictors:
        yield "With autocorrelation, that correlation is between each occasion's new residuals."
    yield from design.family.wording(design.outcome.name).coefficients
    if any(RUN_START in c.term.factors for p in design.predictors.values() for c in p.columns):
        yield "The first answer of a run, at the start or after a gap, has its own scale."
    if not fitted.results.is_bayesian and kinds - {("coef", "mu")} and design.family.is_numeric:
        yield "Other parameters have Wald intervals, an SD on its log and a correlation on its Fisher z."
    yield from _of_terms(design)


def _measurement(wording: TableWords) -> Iterator[str]:
    design, measurement = wording.fitted.design, wording.fitted.results.measurement
    assert measurement is not None
    if len(items := design.outcome.items) > 1:
        yield (
            f"An item's own level is its mean where the state is {items[1].centre:.4g}, the first "
            "item's mean. A standardised loading is the item's correlation with the state."
        )
    errors = (p for p in design.parameters if kind_of(p.part) == "error")
    if wording.scale == LOG_VARIANCE or any(p.kind == "coef" for p in errors):
        yield _SPREAD[wording.scale].format("the SD of error").replace("Scale", "Error")
    score = "; the mean is of all items, with reversed ones turned" if len(items) > 1 else ""
    yield f"Reliability is true variance over true plus error variance{score}."
    if measurement.is_within:
        yield "Values within persons are each person's own in the long run, averaged over persons."


def sigma_in_words(design: Design) -> str:
    if own := design.family.wording(design.outcome.name).sigma:
        return f"the {own}"
    if not design.family.is_numeric:
        return "the latent value's residual scale"
    kind = "within-person" if design.dyadic and design.index.has_days else "residual"
    return f"the true {kind} SD" if design.outcome.items else f"the {kind} SD"


def reference_levels(design: Design) -> list[str]:
    return [note for note in design.notes if note.startswith("The reference level of")]


def _of_terms(design: Design) -> list[str]:
    latent = list(filter(_LATENT.search, design.notes))
    if len(centred := [note for note in latent if note.endswith(_CENTRED)]) > _MOST_LAGS:
        latent = [f"Each lagged outcome{_CENTRED}", *(x for x in latent if x not in centred)]
    return [*reference_levels(design), *notes_on_aliases(design), *latent]


def _odds(fitted: Reported) -> list[str]:
    design = fitted.design
    within = fitted.results.has_effects and any(
        e.part == "mu" for g in design.groupings for e in g.effects
    )
    higher = design.family.wording(design.outcome.name).odds
    return [odds_ratios(design, fitted.summary, within)[1], *higher, *_of_terms(design)]


def _scale_effects(wording: TableWords) -> list[str]:
    design = wording.fitted.design
    squared = "the square of " if wording.scale == LOG_VARIANCE else ""
    kinds = {kind_of(e.part) for g in design.groupings for e in g.effects}
    notes = {
        "sigma": f"Random effects of the scale add to the log of {squared}{sigma_in_words(design)}.",
        "error": f"Random effects of error add to the log of {squared}its SD.",
        "item": "An item's own level is how persons differ in it beyond their level of the state.",
    }
    return [note for kind, note in notes.items() if kind in kinds]


def _random(wording: TableWords) -> list[str]:
    with_tau = any(effect.spreads for effect in wording.fitted.design.groupings[0].effects)
    average = ["An SD that has predictors is given at their averages."] if with_tau else []
    return [*_scale_effects(wording), *average]


def _exchangeable(design: Design) -> list[str]:
    return (
        ["Members are exchangeable: swapping them changes nothing."]
        if design.has_partners and not design.roles
        else []
    )


def _apim(notes: Iterable[str], fitted: Reported) -> Iterator[str]:
    if fitted.design.roles:
        yield "The role is that of the person whose outcome it is."
    for note in for_readers(notes):
        if note != fitted.results.tests and not note.startswith("The role in brackets"):
            yield with_headings(note)
    yield from _of_terms(fitted.design)
