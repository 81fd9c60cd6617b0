"""How one outcome may read another that has a level for each day or burst.

That level is part of the moving mean. So paths and lags read only the deviations from it, and what
two outcomes' days have in common is the correlation of their random effects.
"""

from collections.abc import Iterator

from dyadmelsm.design.brackets import alike
from dyadmelsm.design.design import Design
from dyadmelsm.design.random_effects import Grouping
from dyadmelsm.errors import FormulaError, listing
from dyadmelsm.formula.algebra import INTERCEPT
from dyadmelsm.formula.coding import Column, Latent
from dyadmelsm.formula.parts import kind_of
from dyadmelsm.formula.transforms import is_by_day


def passing_levels(system: Design, outcome: str) -> Iterator[tuple[Grouping, int]]:
    """Its mean's random intercepts that change within a person: each grouping, and the effect."""
    for grouping in (grouping for grouping in system.groupings if not grouping.steady):
        for e, effect in enumerate(grouping.effects):
            of_mean = kind_of(effect.part) == "mu" and system.outcome_of(effect.part) == outcome
            if of_mean and effect.column.term == INTERCEPT:
                yield grouping, e


def levels_under_lags(design: Design) -> list[str]:
    """The groupings, such as person:day, on whose random intercepts lags are centred too."""
    lagged = dict.fromkeys(x.weights[0][0].variable for x in design.latents if x.is_lag)
    levels = (level for name in lagged for level in passing_levels(design, name))
    return list(dict.fromkeys(grouping.effects[e].group for grouping, e in levels))


def readings(system: Design) -> Iterator[tuple[str, Latent, str, bool]]:
    """Each factor that reads an outcome's deviations: its part, itself, that outcome's name, and
    whether it is written as within(x, day).
    """
    names = [outcome.name for outcome in system.outcomes]
    for part in system.predictors:
        for column in system.columns(part):
            for latent in (latent for latent in column.latents if not latent.steady):
                if (name := latent.weights[0][0].variable) in names:
                    yield part, latent, name, _is_by_day(column, latent)


def _is_by_day(column: Column, latent: Latent) -> bool:
    factor = next(piece.factor for piece in column.pieces if piece.label == latent.label)
    return any(map(is_by_day, factor.walk()))


def check_readings(system: Design) -> None:
    index = system.index
    for part, latent, name, by_day in readings(system):
        levels = list(passing_levels(system, name))
        if by_day and not any(
            (grouping.effects[e].member is not None or not system.has_partners)
            and alike(grouping.level, index.days_of(index.dyad))
            for grouping, e in levels
        ):
            raise FormulaError(
                f'"{latent.label}" is a deviation from the day\'s level of {name}, whose formula has '
                f"none. Add (1 | person:day) to it, or write within({name})."
            )
        lags = [unknown.lag for unknown, _ in latent.weights]
        for grouping, e in levels:
            group = grouping.effects[e].group
            if None in lags:
                raise FormulaError(
                    f'"{latent.label}" would hold the {group} effects of {name}. Write within({name}), '
                    f"the deviation from them, and between({name}) in its place."
                )
            reader = system.outcome_of(part)
            own = [i for each, i in passing_levels(system, reader) if each is grouping]
            is_path = kind_of(part) == "mu" and 0 in lags and not by_day
            if is_path and not (grouping.cor[e, own] >= 0).any():
                raise FormulaError(
                    f'"{latent.label}" leaves out the {group} effects of {name}, which then could not '
                    f"reach {reader}. Give both formulas (1 | {group}), so that these effects correlate."
                )


def notes_on_readings(system: Design) -> list[str]:
    """For every table of several outcomes."""
    if not system.has_several_outcomes:
        return []
    sources: dict[str, dict[str, None]] = {}
    lacking = []
    for part, _, name, _ in readings(system):
        reader = system.outcome_of(part)
        own = [grouping for grouping, _ in passing_levels(system, reader)]
        for grouping, e in passing_levels(system, name) if name != reader else ():
            group = grouping.effects[e].group
            sources.setdefault(group, {})[name] = None
            if kind_of(part) == "mu" and grouping not in own:
                lacking.append(
                    f"{reader} follows {name}, but has no {group} effects itself. If it varies at "
                    f"that level too, the inertia of {name} and its effect on {reader} are biased. "
                    f"Add (1 | {group}) to the formula of {reader}."
                )
    meanings = [
        f"Paths and cross-lags from {listing(names, 8)} are effects of deviations from the {group} "
        f"level. The correlations of the {group} effects show how those levels go together."
        for group, names in sources.items()
    ]
    return [*meanings, *dict.fromkeys(lacking)]
