"""The table of parameters."""

import numpy as np
import pandas as pd

from dyadmelsm._util.arrays import Floats
from dyadmelsm._util.draws import describe_draws, p_direction, pooled
from dyadmelsm.design.day_levels import day_level_notes
from dyadmelsm.design.design import Design
from dyadmelsm.design.measurement import true_state_notes
from dyadmelsm.design.other_rows import equations
from dyadmelsm.design.outcome_periods import notes_on_readings
from dyadmelsm.design.outcome_rules import heap_notes
from dyadmelsm.design.real_time import time_notes
from dyadmelsm.errors import counted, listing, under_outcomes
from dyadmelsm.formula.outcome import uses
from dyadmelsm.formula.parts import is_measurement, kind_of
from dyadmelsm.formula.scope import COUPLES_OUTCOME
from dyadmelsm.formula.syntax import parse

_KINDS = ("coef", "sd", "cor", "other")


def in_reading_order(table: pd.DataFrame) -> pd.DataFrame:
    """Coefficients part by part, then SDs, correlations and the rest.

    A measurement model follows in the same order, but with its loadings first.
    """
    of_items = table["part"].map(is_measurement) | table["part2"].fillna("").map(is_measurement)
    kind = table["kind"].map(_KINDS.index).mask(of_items & (table["kind"] == "other"), -1)
    is_tau = table["part"].str.startswith("tau_")
    return table.iloc[np.lexsort((is_tau, kind, of_items))]


def posterior_summary(
    design: Design, values: Floats, mixing: pd.DataFrame, prob: float
) -> pd.DataFrame:
    draws, labels = pooled(values), design.table()
    # The sign of an SD, or of nu, is no finding.
    signed = np.array([parameter.link != "log" for parameter in design.parameters])
    direction = np.where(signed, p_direction(draws), np.nan)
    table = labels.assign(**describe_draws(draws, prob)).join(mixing).assign(p_direction=direction)
    return in_reading_order(table)


def sample_size(design: Design) -> str:
    index = design.index
    if design.learned.get(COUPLES_OUTCOME):
        rows = counted(len(index), "row")
        return f"{counted(len(index.dyads), design.unit_noun)}, {rows}: the members' outcome counts once"
    if design.dyadic:
        units = [counted(index.n_persons, "person")]
        if not index.individuals:
            units.insert(0, counted(len(index.dyads), "couple"))
    else:
        units = [f"{len(g.levels):,} levels of {g.name}" for g in design.groupings if g.effects]
    size = ", ".join([*units, counted(len(index), "row")])
    if not any(np.isnan(outcome.values).any() for outcome in design.outcomes):
        return size
    answers = (f"{np.isfinite(x.values).sum():,} with {x.name}" for x in design.outcomes)
    return f"{size} ({', '.join(answers)})"


def dropped_rows(design: Design) -> list[str]:
    if not design.dropped:
        return []
    reasons = listing((f"{n:,} without {name}" for name, n in design.dropped.items()), most=20)
    lines = [f"{counted(sum(design.dropped.values()), 'row')} dropped: {reasons}."]
    if len(design.dropped_dyads):
        lost = design.dropped_dyads
        lines.append(f"{counted(len(lost), design.unit_noun)} dropped whole: {listing(lost)}.")
    return lines


def standing_notes(design: Design) -> list[str]:
    """What must go with any table of a model's results."""
    if design.has_several_outcomes:
        own = under_outcomes({x.outcome.name: _notes_on_outcome(x) for x in equations(design)})
    else:
        own = _notes_on_outcome(design)
    true = (note for outcome in design.outcomes for note in true_state_notes(outcome))
    own += notes_on_readings(design)
    return [*true, *own, *time_notes(design), f"{sample_size(design)}.", *dropped_rows(design)]


def _notes_on_outcome(design: Design) -> list[str]:
    conditional = (
        ["Conditional model: each outcome is given the partner's."] if design.conditional else []
    )
    return [
        *conditional,
        *design.family.wording(design.outcome.name).standing,
        *heap_notes(design),
        *lag_notes(design),
        *day_level_notes(design),
    ]


def lag_notes(design: Design) -> list[str]:
    notes, outcome = [], parse(design.outcome.name)
    if design.has_retired_lags:
        notes.append(
            "Fitted with lags that began anew after each missed occasion, which can bias the SDs "
            "and correlations of the levels, trends and rho."
        )
    factors = dict.fromkeys(
        f for column in design.predictors["mu"].columns for f in column.term.factors
    )
    centred = [
        factor
        for factor in factors
        if any(
            p.is_call("within") and any(use.lag for use in uses(p, outcome)) for p in factor.walk()
        )
    ]
    if centred and not design.conditional:
        notes.append(
            f"Biased: {listing(centred)} centres a lag on the observed mean, which pulls its "
            "coefficient down in a short diary."
        )
    latent = {latent.label for latent in design.latents}
    as_given = [
        factor
        for factor in factors
        if factor not in centred
        and str(factor) not in latent
        and any(use.lag and not use.of_partner for use in uses(factor, outcome))
    ]
    has_levels = any(effect.part == "mu" for effect in design.groupings[0].effects)
    if as_given and has_levels and not design.conditional:
        notes.append(
            f"Biased: {listing(as_given)} takes the first answer as unrelated to the random "
            "intercept, which pushes its coefficient up in a short diary."
        )
    return notes


def scale_notes(design: Design) -> list[str]:
    parts = {kind_of(x.part) for x in design.parameters if x.kind == "coef"}
    scale = design.family.wording(design.outcome.name).sigma or "SD"
    notes = {
        "sigma": f"sigma~ is the log of the within-person {scale}.",
        "mu": (
            f"Coefficients of the mean are on the {design.family.link} scale."
            if not design.family.is_numeric
            else ""
        ),
        "item": "item(...)~ is an item's mean where the state is at the first item's mean.",
        "error": f"error{'(...)' if design.outcome.items[1:] else ''}~ is the log SD of error.",
        "zero": "zero~ is the log odds of a zero; the mean's coefficients are those of the other answers.",
        "rho": "rho~ is the Fisher z of the partners' residual correlation.",
        "tau_mu": "tau(...)~ is the log SD of that random effect.",
        "tau_sigma": "tau(...)~ is the log SD of that random effect.",
    }
    return list(dict.fromkeys(note for part, note in notes.items() if part in parts and note))
