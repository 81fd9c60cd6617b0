"""A draft methods paragraph: what the model is, and how this fit estimated it."""

from collections.abc import Callable, Iterable, Iterator
from itertools import combinations

import numpy as np

from dyadmelsm.analysis.likelihood.results import LikelihoodResults
from dyadmelsm.analysis.measurement import RELIABILITY
from dyadmelsm.analysis.network import paths, residual_correlations
from dyadmelsm.data.dyad_data import DyadData
from dyadmelsm.design.design import Design, Grouping
from dyadmelsm.design.priors.resolve import DEFAULT
from dyadmelsm.design.priors.stated import PAPER, USER
from dyadmelsm.design.real_time import meanings_in_time, time_sentences
from dyadmelsm.engines.nuts.diagnostics import Diagnostics
from dyadmelsm.errors import counted, listing
from dyadmelsm.families.parts import PARTS
from dyadmelsm.formula.coding import RUN_START, Column
from dyadmelsm.formula.parts import kind_of
from dyadmelsm.formula.transforms import is_by_day
from dyadmelsm.output.latent_text import has_true_means, latent_sentences
from dyadmelsm.output.report.measures import score_sentences
from dyadmelsm.output.reported import Reported
from dyadmelsm.output.tables.notes import SINGULAR, for_readers, reference_levels, sigma_in_words
from dyadmelsm.output.tables.record import one_line
from dyadmelsm.output.tables.wording import TableWords
from dyadmelsm.output.text import huang_wand_notes, title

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
_ROUTES = {
    frozenset([False]): "within a person",
    frozenset([True]): "between partners",
    frozenset([False, True]): "within a person and between partners",
}
_APART = "The likelihood was a product over the outcomes, so we maximised each factor on its own."
_FAILED = "THE FIT HAS NOT CONVERGED, and its results must not be reported."

_TRANSFORMS = {
    "partner": "partner(x) is the other member's value on the same occasion",
    "lag": "lag(x) is an earlier occasion's value by the calendar",
    "within": "within(x) is the deviation from the person's observed mean",
    "between": "between(x) is the person's mean, centred on the mean of persons",
    "center": "center(x) is centred on its mean, taken at the variable's own level",
    "scale": "scale(x) is standardised",
    "dyad_mean": "dyad_mean(x) is the mean of the two members",
}
_BY_DAY = {
    "within": "within(x, day) is the deviation from the day's level",
    "between": "between(x, day) is the day's level, as a deviation from the person's",
}
_ON_TRUE_MEANS = {
    "within": "within(x) is the deviation from the person's true level",
    "between": "between(x) is that level, centred on the mean of persons",
}


def methods(wording: TableWords) -> list[str]:
    """A paragraph on the model, and one on its estimation."""
    fitted = wording.fitted
    if isinstance(fitted.results.diagnostics, Diagnostics):
        how = [*_priors(fitted), *_sampler(fitted), *_mixing(fitted, fitted.results.diagnostics)]
    elif fitted.is_fitted_apart:
        how = [_APART, *_for_each(wording, _likelihood)]
    else:
        how = list(_likelihood(wording))
    what = [*model_sentences(wording), *score_sentences(wording)]
    return [one_line(" ".join(sentences)) for sentences in (what, how)]


def _priors(fitted: Reported) -> Iterator[str]:
    parameters = {parameter.name: parameter for parameter in fitted.design.parameters}
    by_source: dict[str, dict[str, list]] = {}
    for prior in fitted.results.priors.each:
        p = parameters[prior.name]
        kind = _KINDS.get(p.kind, "thresholds" if p.link in ("gap", "negative") else p.term)
        kind = "loadings" if kind == "loading" else kind
        if p.group == "residual":
            kind = "SDs of error" if kind_of(p.part) == "error" else f"residual {kind}"
        by_source.setdefault(prior.source, {}).setdefault(kind, []).append(prior.distribution)
    for source, kinds in by_source.items():
        phrases = []
        for kind, distributions in kinds.items():
            # A few are given in full, and many by their families.
            whole = list(dict.fromkeys(map(str, distributions)))
            shown = whole if len(whole) <= 2 else dict.fromkeys(each.name for each in distributions)
            phrases.append(f"{' or '.join(shown)} for {kind}")
        subject = _SOURCES.get(source, f"Priors centred on an {source.replace(',', ' to')}")
        yield f"{subject} were {'; '.join(phrases)}."
    if fitted.results.priors.table(fitted.design)["centred"].any():
        yield "The default priors apply with the predictors centred."
    yield from huang_wand_notes(fitted.results.priors)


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
        yield f"For {counted(len(fitted.results.prior_only), 'parameter')} the posterior was nearly the prior."


def _likelihood(wording: TableWords) -> Iterator[str]:
    fitted = wording.fitted
    assert isinstance(fitted.results, LikelihoodResults)
    estimate = fitted.results.estimate
    yield f"We estimated the model by {_METHODS[estimate.method]} in the Python package dyadmelsm."
    for note in for_readers(estimate.notes):
        note = note.replace(", as asked.", ".")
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
        yield f"{SINGULAR.removesuffix('.')}, which involves {every(estimate.singular_terms)}."
    if not fitted.results.diagnostics.ok:
        yield _FAILED


def _is_rule(note: str) -> bool:
    return note.startswith(("Adaptive Gauss", "The Laplace"))


def every(items: Iterable[object]) -> str:
    """A list that is never cut short."""
    return listing(dict.fromkeys(items), most=10_000)


def model_name(fitted: Reported) -> str:
    if not fitted.results.has_effects:
        return f"{'conditional ' if fitted.design.conditional else ''}population-averaged model".capitalize()
    names = every(outcome.name for outcome in fitted.design.outcomes)
    return title(fitted.design).removesuffix(f" of {names}")


def model_sentences(wording: TableWords) -> Iterator[str]:
    fitted, design = wording.fitted, wording.fitted.design
    name = model_name(fitted)
    if design.has_several_outcomes:
        yield f"We analysed {wording.outcome} jointly, with a {name.lower()}."
        yield from _system(wording)
        return
    family = design.family.wording(design.outcome.name)
    if not (family.adjective and name.startswith(family.adjective)):
        name = name[0].lower() + name[1:]
    source = " (Rast & Ferrer, 2018)" if design.has_partners and "location scale" in name else ""
    yield f"We analysed {wording.outcome} with a {name}{source}."
    yield from _sample(fitted)
    yield from family.methods
    yield from _measurement(wording)
    yield from _roles(wording)
    yield from _fixed(wording)
    yield from _terms(wording)
    if fitted.results.has_effects:
        for grouping in design.groupings:
            yield from _random(grouping, wording)
            yield from _correlated(grouping, design)
            yield from _spread(grouping, wording)
        yield from _dependence(wording)
    if design.conditional:
        yield (
            "Because the partner's outcome is a predictor, the model is conditional: it describes "
            "each person given the partner, and is not a joint distribution of the couple."
        )


def _system(wording: TableWords) -> Iterator[str]:
    fitted, design = wording.fitted, wording.fitted.design

    def of_effects(sentences: Callable[[Grouping, TableWords], Iterator[str]]) -> Iterator[str]:
        return _for_each(
            wording, lambda own: (s for g in own.fitted.design.groupings for s in sentences(g, own))
        )

    apart = fitted.is_fitted_apart
    yield from _for_each(wording, lambda own: _sample(own.fitted)) if apart else _sample(fitted)
    yield from _for_each(wording, lambda own: own.words.family.methods)
    yield from _for_each(wording, _measurement)
    yield from _roles(wording)
    yield from _for_each(wording, _fixed)
    yield from _paths(wording)
    yield from _terms(wording)
    if apart:
        yield from _for_each(wording, lambda own: latent_sentences(own.fitted.design, own.term))
    yield from of_effects(_random)
    for grouping in design.groupings:
        yield from _correlated(grouping, design)
    yield from of_effects(_spread)
    yield from _for_each(wording, _dependence)
    yield from _residuals(wording)


def _for_each(
    wording: TableWords, sentences: Callable[[TableWords], Iterable[str]]
) -> Iterator[str]:
    """Each sentence once, after the outcomes of which it is true."""
    whose: dict[str, list[str]] = {}
    for own in wording.each:
        for sentence in sentences(own):
            whose.setdefault(sentence, []).append(own.outcome)
    for sentence, names in whose.items():
        which = "each outcome" if len(names) == len(wording.each) else every(names)
        if sentence.startswith("For "):
            yield sentence.replace(", ", f" of {which}, ", 1)
        elif sentence == _FAILED:
            yield sentence
        else:
            yield f"For {which}, {sentence[0].lower()}{sentence[1:]}"


def _paths(wording: TableWords) -> Iterator[str]:
    design = wording.fitted.design
    crossing = [path for path in paths(wording.fitted.results) if path.cause != path.outcome]
    on_one = "Paths on the same occasion" if design.index.has_days else "Paths"
    for kind, lagged in (("Cross-lags", True), (on_one, False)):
        routes: dict[str, set[bool]] = {}
        for path in (path for path in crossing if (path.lag > 0) == lagged):
            route = f"from {wording.named(path.cause)} to {wording.named(path.outcome)}"
            routes.setdefault(route, set()).add(path.of_partner)
        by_whom: dict[str, list[str]] = {}
        for route, whose in routes.items():
            how = f", {_ROUTES[frozenset(whose)]}" if design.has_partners else ""
            by_whom.setdefault(how, []).append(route)
        for how, own in by_whom.items():
            is_all = len(own) == len(wording.each) * (len(wording.each) - 1)
            yield f"{kind} ran {'from each outcome to every other' if is_all else every(own)}{how}."


def _residuals(wording: TableWords) -> Iterator[str]:
    design = wording.fitted.design
    free = {(a[0], b[0]) for a, b in residual_correlations(design)}
    pairs = list(combinations(wording.words.outcome_names, 2))
    joined = [pair for pair in pairs if pair not in free]
    listed = "; ".join(" with ".join(map(wording.named, pair)) for pair in joined)
    if len(joined) == len(pairs):
        yield "Different outcomes' residuals were uncorrelated, given the paths between them."
        return
    across = ", within and between partners" if design.has_partners else ""
    but = f", except where a path joined the outcomes ({listed})" if joined else ""
    yield f"Different outcomes' residuals were allowed to correlate{across}{but}."


def _sample(fitted: Reported) -> Iterator[str]:
    design, index, data = fitted.design, fitted.design.index, fitted.results.spec.data
    if design.dyadic:
        units = f" from {counted(index.n_persons, 'person')}"
        if design.has_partners:
            units += f" in {counted(len(index.dyads), 'couple')}"
    else:
        levels = [f"{len(g.levels):,} levels of {g.name}" for g in design.groupings if g.effects]
        units = f" in {every(levels)}" if levels else ""
    yield f"The analysis used {counted(design.n_rows, 'observation')}{units}."
    if design.has_several_outcomes and any(np.isnan(x.values).any() for x in design.outcomes):
        answers = (f"{np.isfinite(x.values).sum():,} had {x.name}" for x in design.outcomes)
        yield f"Of these, {every(answers)}."
    if design.dropped:
        reasons = every(f"{n:,} without {name}" for name, n in design.dropped.items())
        lost = len(design.dropped_dyads)
        couples = f", and with them {counted(lost, f'whole {design.unit_noun}')}" if lost else ""
        rows = counted(sum(design.dropped.values()), "incomplete row")
        yield f"We dropped {rows} ({reasons}){couples}."
    else:
        yield "No row was dropped for missing values."
    if isinstance(data, DyadData) and data.duplicates_dropped:
        yield f"Before that we removed {counted(data.duplicates_dropped, 'duplicate row')}."


def _measurement(wording: TableWords) -> Iterator[str]:
    fitted, design = wording.fitted, wording.fitted.design
    if (measurement := fitted.results.measurement) is None:
        return
    items, outcome = design.outcome.items, design.outcome
    names = [wording.words.item(item.name) for item in items]
    if outcome.item_values is not None and len(items) > 1:
        yield (
            f"The outcome was the latent state behind {every(names)}, with the loading of "
            f"{names[0]} fixed at 1, an intercept for each other item, and independent normal errors."
        )
        if design.roles:
            own = every(n for n, x in zip(names, items, strict=True) if len(set(x.loading)) > 1)
            yield f"The roles shared their loadings{own and ', except for '}{own}."
        if missed := int(np.isnan(outcome.item_values).sum()):
            yield f"Rows that lacked some items stayed in ({counted(missed, 'missed answer')})."
    else:
        yield "Each answer was a true state plus normal error, which only carry-over told apart."
    if slopes := _slopes(design.predictors[items[0].error].columns, wording):
        yield f"The log SD of {"each item's " if items[1:] else ''}error was predicted by {slopes}."
    where = " within persons" if measurement.is_within else ""
    score = measurement.score if items[1:] else "an answer"
    value = measurement.in_words(RELIABILITY, measurement.score, wording.role)
    yield f"The model implied a reliability{where} of {value} for {score}."


def _roles(wording: TableWords) -> Iterator[str]:
    design = wording.fitted.design
    if design.roles:
        columns = [c for predictor in design.predictors.values() for c in predictor.columns]
        columns += [s.column for effect in design.groupings[0].effects for s in effect.spreads]
        shared = [wording.term(column.label) for column in columns if column.term.shared]
        but = f", except where shared ({every(shared)})" if shared else ""
        roles = every(map(wording.role, design.roles))
        yield f"Members were distinguished by role ({roles}), each with its own coefficients{but}."
    elif design.has_partners:
        yield "Members were treated as exchangeable, with one set of parameters for both."


def _slopes(columns: Iterable[Column], wording: TableWords) -> str:
    own = (c for c in columns if c.term.factors and RUN_START not in c.term.factors)
    return every(wording.term(column.label) for column in own)


def _fixed(wording: TableWords) -> Iterator[str]:
    design = wording.fitted.design
    slopes = _slopes(design.predictors["mu"].columns, wording)
    yield (
        f"The location was predicted by {slopes}." if slopes else "The location had no predictors."
    )
    if offsets := design.predictors["mu"].offsets:
        yield f"It had the offset {every(c.term.factors[0].args[0] for c in offsets)}."
    zero = design.predictors.get("zero")
    if zero and (slopes := _slopes(zero.columns, wording)):
        yield f"The log odds of a zero were predicted by {slopes}."
    scale = design.predictors.get("sigma")
    if scale and (slopes := _slopes(scale.columns, wording)):
        yield f"The log of {sigma_in_words(design)} was predicted by {slopes}."


def _terms(wording: TableWords) -> Iterator[str]:
    fitted, design = wording.fitted, wording.fitted.design
    nodes = [piece for factor in fitted.results.spec.formula.factors for piece in factor.walk()]
    true_means = any(has_true_means(own.design) for own in fitted.each)
    meanings = _TRANSFORMS | (_ON_TRUE_MEANS if true_means else {}) | meanings_in_time(design.index)
    called = {(node.value, is_by_day(node)) for node in nodes if node.kind == "call"}
    used = [text for name, text in meanings.items() if (name, False) in called]
    used += [text for name, text in _BY_DAY.items() if (name, True) in called]
    if used and not wording.labels:
        yield f"In these terms, {'; '.join(used)}."
    columns = [column for part in design.predictors for column in design.columns(part)]
    if not fitted.is_fitted_apart:
        yield from latent_sentences(design, wording.term)
    if any(RUN_START in column.term.factors for column in columns):
        yield "Occasions without an earlier answer stayed in, with no lag and a scale of their own."
    yield from dict.fromkeys(x for own in wording.each for x in reference_levels(own.fitted.design))


def _random(grouping: Grouping, wording: TableWords) -> Iterator[str]:
    effects, parts = grouping.effects, {name: part.phrase for name, part in PARTS.items()}
    for group in dict.fromkeys(effect.group for effect in effects):
        terms = {
            name: every(
                wording.term(e.column.label) if e.column.term.factors else "intercept"
                for e in effects
                if (e.group, kind_of(e.part)) == (group, part)
            )
            for part, name in parts.items()
        }
        by_part = every(f"for {name} ({listed})" for name, listed in terms.items() if listed)
        yield f"There were normally distributed random effects by {group} {by_part}."


def _correlated(grouping: Grouping, design: Design) -> Iterator[str]:
    effects = grouping.effects
    pairs, free = len(effects) * (len(effects) - 1) // 2, int((grouping.cor >= 0).sum()) // 2
    of_couple = design.dyadic and grouping is design.groupings[0]
    these = f"a {design.unit_noun}'s {len(effects)} effects" if of_couple else "these effects"
    these += ", over all outcomes," if design.has_several_outcomes else ""
    if pairs == free == 1:
        yield f"The correlation of {these} was estimated."
    elif pairs and free == pairs:
        yield f"All correlations among {these} were estimated."
    elif free:
        yield f"Of the {pairs} correlations among {these.removesuffix(',')}, {pairs - free} were fixed at zero."
    elif pairs:
        yield f"All correlations among {these} were fixed at zero."


def _spread(grouping: Grouping, wording: TableWords) -> Iterator[str]:
    for part in ("mu", "sigma"):
        with_tau = [effect for effect in grouping.effects if effect.part == part and effect.spreads]
        if slopes := _slopes((s.column for e in with_tau for s in e.spreads), wording):
            which = f"the effects by {with_tau[0].group}"
            yield f"For {PARTS[part].phrase}, the log SDs of {which} were predicted by {slopes}."


def _dependence(wording: TableWords) -> Iterator[str]:
    design = wording.fitted.design
    if rho := design.predictors.get("rho"):
        slopes = _slopes(rho.columns, wording)
        predicted = (
            f", with the Fisher z of that correlation predicted by {slopes}" if slopes else ""
        )
        occasion = " on the same occasion" if design.index.has_days else ""
        occasion = " at the same moment" if design.index.interval else occasion
        yield f"Partners' residuals{occasion} were allowed to correlate{predicted}."
    elif design.has_partners and design.family.is_numeric:
        yield "No correlation between partners' residuals was estimated."
    if design.ar:
        time = "in continuous" if design.index.interval else "over calendar"
        yield f"Residuals followed a first-order autoregression {time} time."
    yield from time_sentences(design)
