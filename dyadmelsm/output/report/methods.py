"""A draft of the methods, and its paragraph on the model."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from importlib.metadata import version
from itertools import combinations

import numpy as np

from dyadmelsm.analysis.additions import extension_notes
from dyadmelsm.analysis.measurement import RELIABILITY
from dyadmelsm.analysis.network import paths, residual_correlations
from dyadmelsm.design.design import Design
from dyadmelsm.design.random_effects import Grouping
from dyadmelsm.design.real_time import time_sentences
from dyadmelsm.errors import counted
from dyadmelsm.families.parts import PARTS
from dyadmelsm.formula.coding import RUN_START, Column
from dyadmelsm.formula.parts import kind_of
from dyadmelsm.output.report.estimation import (
    check_sentences,
    estimation_sentences,
    prior_sentences,
)
from dyadmelsm.output.report.handling import centring_sentences, sample_sentences, scale_sentences
from dyadmelsm.output.report.measures import score_sentences
from dyadmelsm.output.report.sections import Checked
from dyadmelsm.output.report.sentences import (
    every,
    for_each,
    pair_noun,
)
from dyadmelsm.output.reported import Reported
from dyadmelsm.output.tables.notes import sigma_in_words
from dyadmelsm.output.tables.record import one_line
from dyadmelsm.output.tables.wording import TableWords
from dyadmelsm.output.text import title

_ROUTES = {
    frozenset([False]): "within a person",
    frozenset([True]): "between partners",
    frozenset([False, True]): "within a person and between partners",
}


def methods(wording: TableWords, checks: Sequence[Checked] = (), saved_by: str = "") -> list[str]:
    """Paragraphs on the model, the data, the priors, the estimation and the checks."""
    paragraphs = [
        [*model_sentences(wording), *extension_notes(wording.fitted.results.extension)],
        [*sample_sentences(wording), *score_sentences(wording)],
        prior_sentences(wording) if wording.fitted.results.is_bayesian else [],
        estimation_sentences(wording, saved_by or version("dyadmelsm")),
        check_sentences(wording, checks),
    ]
    return list(filter(None, (one_line(" ".join(sentences)) for sentences in paragraphs)))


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
    yield from scale_sentences(wording)
    yield from _measurement(wording)
    yield from _roles(wording)
    yield from _fixed(wording)
    yield from centring_sentences(wording)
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
    design = wording.fitted.design

    def of_effects(sentences: Callable[[Grouping, TableWords], Iterator[str]]) -> Iterator[str]:
        return for_each(
            wording, lambda own: (s for g in own.fitted.design.groupings for s in sentences(g, own))
        )

    yield from for_each(wording, scale_sentences)
    yield from for_each(wording, _measurement)
    yield from _roles(wording)
    yield from for_each(wording, _fixed)
    yield from _paths(wording)
    yield from centring_sentences(wording)
    yield from of_effects(_random)
    for grouping in design.groupings:
        yield from _correlated(grouping, design)
    yield from of_effects(_spread)
    yield from for_each(wording, _dependence)
    yield from _residuals(wording)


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
        yield f"It had the offset {every(wording.words.factor(c.term.factors[0].args[0]) for c in offsets)}."
    zero = design.predictors.get("zero")
    if zero and (slopes := _slopes(zero.columns, wording)):
        yield f"The log odds of a zero were predicted by {slopes}."
    scale = design.predictors.get("sigma")
    if scale and (slopes := _slopes(scale.columns, wording)):
        yield f"The log of {sigma_in_words(design)} was predicted by {slopes}."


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
        yield f"There were normally distributed random effects by {wording.group(group)} {by_part}."


def _correlated(grouping: Grouping, design: Design) -> Iterator[str]:
    effects = grouping.effects
    pairs, free = len(effects) * (len(effects) - 1) // 2, int((grouping.cor >= 0).sum()) // 2
    of_couple = design.dyadic and grouping is design.groupings[0]
    these = f"a {pair_noun(design)}'s {len(effects)} effects" if of_couple else "these effects"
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
            which = f"the effects by {wording.group(with_tau[0].group)}"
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
