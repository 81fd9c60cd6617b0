"""The methods' sentences on the sample, missing data, rating scales and centring."""

from collections.abc import Iterable, Iterator

import numpy as np

from dyadmelsm.data.dyad_data import DyadData
from dyadmelsm.design.day_levels import day_level_notes
from dyadmelsm.design.design import Design
from dyadmelsm.design.outcome_rules import heap_notes
from dyadmelsm.design.true_means import true_means_of
from dyadmelsm.errors import counted
from dyadmelsm.formula.coding import RUN_START
from dyadmelsm.formula.scope import COUPLES_OUTCOME
from dyadmelsm.formula.syntax import Node
from dyadmelsm.formula.transforms import arguments, is_by_day
from dyadmelsm.output.latent_text import latent_sentences, missing_sentences
from dyadmelsm.output.report.sentences import every, for_each, has_occasions, pair_noun
from dyadmelsm.output.reported import Reported
from dyadmelsm.output.tables.notes import reference_levels
from dyadmelsm.output.tables.wording import TableWords

# By function, and whether it is by day.
_CENTRING = {
    ("within", False): "Within-person terms of {} were deviations from the person's MEAN.",
    ("between", False): "Between-person terms of {} were the person's MEAN, grand-mean centred.",
    ("within", True): "Within-day terms of {} were deviations from the day's level.",
    ("between", True): "Between-day terms of {} were the day's level minus the person's.",
    ("center", False): "We centred {} on the grand mean.",
    ("scale", False): "We standardised {}.",
    ("dyad_mean", False): "We averaged {} over the two members.",
}


def sample_sentences(wording: TableWords) -> Iterator[str]:
    fitted, design = wording.fitted, wording.fitted.design
    if fitted.is_fitted_apart:
        yield from for_each(wording, _sample)
    else:
        yield from _sample(wording)
        yield from missing_sentences(design, wording.words.item)
    if has_occasions(design):
        strength = "" if fitted.results.has_effects else "completely "
        unless = ", unless the added terms explain them" if fitted.results.extension else ""
        yield f"The analysis takes any missed occasions as missing {strength}at random{unless}."


def _sample(wording: TableWords) -> Iterator[str]:
    fitted = wording.fitted
    design, index, data = fitted.design, fitted.design.index, fitted.results.spec.data
    size, noun = counted(design.n_rows, "observation"), pair_noun(design)
    is_of_couples = design.learned.get(COUPLES_OUTCOME)
    if is_of_couples:
        size += f" of {counted(len(index.dyads), noun)}, whose members shared the outcome"
    elif design.dyadic:
        persons = counted(index.n_persons, "person")
        size = persons if index.n_persons == design.n_rows else f"{size} from {persons}"
        size += f" in {counted(len(index.dyads), noun)}" if design.has_partners else ""
    elif groupings := [grouping for grouping in design.groupings if grouping.effects]:
        size += " in " + every(
            f"{len(g.levels):,} levels of {wording.group(g.name)}" for g in groupings
        )
    yield f"The analysis used {size}."
    if has_occasions(design):
        rows = np.unique(index.person, return_counts=True)[1]
        spread = f" (from {rows.min()} to {rows.max()})" if np.ptp(rows) else ""
        yield f"The median {noun if is_of_couples else 'person'} had {np.median(rows):g} observations{spread}."
    alone = 2 * len(index.dyads) - len(np.unique(index.person))
    if design.has_partners and alone and not is_of_couples:
        yield f"In {counted(alone, noun)} only one member had data."
    if design.has_several_outcomes and any(np.isnan(x.values).any() for x in design.outcomes):
        answers = (
            f"{np.isfinite(x.values).sum():,} had {wording.named(x.name)}" for x in design.outcomes
        )
        yield f"Of the observations, {every(answers)}."
    if design.dropped:
        reasons = every(
            f"{n:,} without {wording.phrases.name(x)}" for x, n in design.dropped.items()
        )
        lost = len(design.dropped_dyads)
        whole = f", and with them {counted(lost, f'whole {noun}')}" if lost else ""
        incomplete = counted(sum(design.dropped.values()), "incomplete row")
        yield f"We dropped {incomplete} ({reasons}){whole}."
    else:
        yield "No row was dropped for missing values."
    if isinstance(data, DyadData) and data.duplicates_dropped:
        yield f"Before that we removed {counted(data.duplicates_dropped, 'duplicate row')}."


def scale_sentences(wording: TableWords) -> Iterator[str]:
    """How the answers to one outcome were taken."""
    design = wording.fitted.design
    family, y = design.family, design.outcome.values
    yield from wording.words.family.methods
    if not family.is_numeric:
        return
    if family.is_coarse and np.isfinite(family.bounds).any():
        is_censored = (y <= family.bounds[0]) | (y >= family.bounds[1])
        yield f"That was {is_censored.sum() / np.isfinite(y).sum():.1%} of the answers."
    if not family.is_coarse and len(design.outcome.items) < 2:
        yield f"Answers ran from {np.nanmin(y):.4g} to {np.nanmax(y):.4g}, and were treated as continuous."
    for note in heap_notes(design):
        yield wording.phrases.prose(f"{note.partition('. ')[0]}.")


def centring_sentences(wording: TableWords) -> Iterator[str]:
    fitted, design = wording.fitted, wording.fitted.design
    centred: dict[str, list[str]] = {}
    for factor in fitted.results.spec.formula.factors:
        for node in (piece for piece in factor.walk() if piece.kind == "call"):
            if sentence := _CENTRING.get((node.value, is_by_day(node))):
                variable = _own(arguments(node)["x"])
                mean = "latent" if _has_latent_mean(fitted, factor, variable) else "observed"
                centred.setdefault(sentence.replace("MEAN", f"{mean} mean"), []).append(
                    wording.words.factor(variable)
                )
    yield from (sentence.format(every(names)) for sentence, names in centred.items())
    by_day = (note for own in fitted.each for note in day_level_notes(own.design))
    yield from map(wording.phrases.prose, dict.fromkeys(by_day))
    if names := every(wording.words.factor(_own(node)) for node in _uncentred(fitted)):
        yield f"We entered {names} without centring."
    yield from _of_other_rows(design, fitted.results.spec.formula.factors)
    if fitted.is_fitted_apart:
        yield from for_each(
            wording, lambda own: latent_sentences(own.fitted.design, own.phrases.name)
        )
    else:
        yield from latent_sentences(design, wording.phrases.name)
    columns = [column for part in design.predictors for column in design.columns(part)]
    if any(RUN_START in column.term.factors for column in columns):
        yield "Occasions without an earlier answer stayed in, with no lag and a scale of their own."
    levels = (x for own in fitted.each for x in reference_levels(own.design))
    yield from map(wording.phrases.prose, dict.fromkeys(levels))


def _has_latent_mean(fitted: Reported, factor: Node, variable: Node) -> bool:
    """Whether it is sampled, or predicted beforehand."""
    for design in (own.design for own in fitted.each):
        predicted = means.inputs.predicted if (means := true_means_of(design)) else ()
        if variable in predicted or any(x.label == str(factor) for x in design.latents):
            return True
    return False


def _own(node: Node) -> Node:
    """A variable is centred alike for both members, and at every lag."""
    return _own(arguments(node)["x"]) if node.is_call("partner", "lag") else node


def _uncentred(fitted: Reported) -> Iterator[Node]:
    """The numeric columns that are predictors as they stand."""
    for own in fitted.each:
        centred = {latent.label for latent in own.design.latents if latent.is_lag}
        for column in (x for part in own.design.predictors.values() for x in part.columns):
            for piece in column.pieces:
                factor = piece.factor
                is_plain = _own(factor).is_name and factor != RUN_START
                if is_plain and piece.coding is None and str(factor) not in centred:
                    yield factor


def _of_other_rows(design: Design, factors: Iterable[Node]) -> Iterator[str]:
    index = design.index
    calls = {node.value for factor in factors for node in factor.walk() if node.kind == "call"}
    if "partner" in calls and has_occasions(design):
        yield (
            "The partner's values were those of the same occasion."
            if index.together
            else "Partners answered at different times."
        )
    if "lag" in calls and not index.interval:
        yield "Lags counted the scheduled occasions, answered or not."
