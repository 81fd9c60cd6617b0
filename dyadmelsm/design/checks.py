"""Models that the data cannot identify are refused here, before anything is compiled."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from dyadmelsm._util.arrays import Integers, nests
from dyadmelsm.design.design import Design
from dyadmelsm.design.matrices import Reduced, reduced_effects, reduced_fixed, reduced_tau
from dyadmelsm.design.random_effects import Effect, Grouping
from dyadmelsm.design.rows import Rows
from dyadmelsm.errors import DataError, FormulaError, listing
from dyadmelsm.formula import one_sided
from dyadmelsm.formula.algebra import INTERCEPT
from dyadmelsm.formula.coding import Column
from dyadmelsm.formula.transforms import arguments


def check(design: Design, row_names: pd.Index) -> None:
    for part, predictor in design.predictors.items():
        if predictor.columns:
            _check_rank(design, part, reduced_fixed(design, part))
    if "rho" in design.predictors:
        _check_rho(design, row_names)
    for grouping in design.groupings:
        for group, part in dict.fromkeys((e.group, e.part) for e in grouping.effects):
            effects = [e for e in grouping.effects if (e.group, e.part) == (group, part)]
            _check_effects(design, grouping, effects)
    _check_tau(design)
    if design.ar and not (design.index.earlier_row(1) >= 0).any():
        raise DataError(
            "ar(1) needs answers on successive occasions, and nobody has any. Number the occasions "
            "1, 2, 3, or remove ar(1)."
        )


def check_outcome_varies(rows: Rows, roles: tuple[str, ...]) -> None:
    answers = rows.answers
    owners = {"": np.ones(len(rows.index), bool)}
    owners |= {f' for "{role}"': rows.index.member_masks[m] for m, role in enumerate(roles)}
    for whose, own in owners.items():
        first = answers.values[own.argmax()]
        if (answers.values[own] == first).all():
            value = answers.levels[int(first)] if answers.levels else f"{first:g}"
            raise DataError(
                f'The outcome "{answers.name}" never varies{whose}: it is {value} in every row, so '
                "there is nothing to explain. Check the column."
            )


def _check_rank(design: Design, where: str, reduced: Reduced) -> None:
    found = reduced.first_redundant()
    if found is None:
        return
    target, others = found
    label, parameter = reduced.columns[target].label, design.parameters[reduced.parameters[target]]
    whose = f' for "{parameter.partner}"' if parameter.partner else ""
    causes = [reduced.columns[other] for other in others]
    term = reduced.columns[target].term
    categorical = [isinstance(piece.coding, Mapping) for piece in reduced.columns[target].pieces]
    if whose and where in design.predictors and sum(categorical) > 1 and not causes:
        raise DataError(
            f'No row has "{label}"{whose}, so that role can have no coefficient for it in {where}. '
            f"Merge rare levels, or give both roles the same ones: write shared({term}) for {term}."
        )
    if all(column.term == INTERCEPT for column in causes):
        hint = " Each role has its own coefficients unless distinguishable=False." if whose else ""
        raise DataError(f'"{label}" in {where} is constant{whose}. Remove the term.{hint}')
    names = dict.fromkeys(f'"{column.label}"' for column in causes)
    used = {n.value for factor in term.factors for n in factor.walk() if n.is_name}
    lent = "".join(f" {each}" for each in one_sided.among(design.learned) if each.name in used)
    raise DataError(
        f'"{label}" in {where} is collinear with {listing(names)}{whose}: the data cannot tell '
        f"their effects apart.{lent} Remove one of these terms."
    )


def _check_rho(design: Design, row_names: pd.Index) -> None:
    both = np.flatnonzero(design.index.paired)
    rows, partners = both[::2], both[1::2]
    columns = list(design.predictors["rho"].columns)
    for grouping in design.groupings:
        effects = [effect for effect in grouping.effects if effect.part == "rho"]
        columns += [effect.column for effect in effects]
        if not effects:
            continue
        split = (grouping.level[rows] != grouping.level[partners]).any()
        if split or effects[0].member is not None:
            raise FormulaError(
                f"rho belongs to the couple, so it cannot vary by {effects[0].group}. Group by dyad."
            )
    for column in (column for column in columns if column.term != INTERCEPT):
        values = column.observed
        if design.index.interval and not design.index.together and (column.key or column.latents):
            raise FormulaError(
                "Partners answer at times of their own, so rho takes only complete, "
                f'time-invariant predictors of the couple. Remove "{column.label}" from it.'
            )
        differs = np.abs(values[rows] - values[partners]) > 1e-12 * np.abs(values).max()
        if differs.any():
            pair = row_names[[rows[differs][0], partners[differs][0]]]
            raise DataError(
                f'"{column.label}" differs between partners (rows {listing(pair)}), but rho has one '
                f"value for both. Use the couple's value, such as {_of_couple(column)}."
            )


def _of_couple(column: Column) -> str:
    """The column's term, written with the means of both members."""
    factors = []
    for piece in column.pieces:
        factor = str(piece.factor)
        if isinstance(piece.coding, Mapping):
            level = max(piece.coding, key=piece.coding.__getitem__)
            factors.append(f'dyad_mean(I({factor} == "{level}"))')
        elif piece.coding is not None:
            x = str(arguments(piece.factor)["x"])
            factors.append(factor.replace(f"({x}", f"(dyad_mean({x})", 1))
        else:
            factors.append(f"dyad_mean({factor})")
    return ":".join(factors)


def _check_effects(design: Design, grouping: Grouping, effects: list[Effect]) -> None:
    index, group, part = design.index, effects[0].group, effects[0].part
    used = design.predictors[part].used
    _check_rank(
        design, f"the random effects by {group} of {part}", reduced_effects(design, effects)
    )

    level = grouping.level
    if effects[0].member is not None:
        level = index.person if grouping.term is None else 2 * level + index.member
    if len(grouping.levels) < 2:
        raise DataError(f'"{group}" has one level, so it has no SD. Remove its random effects.')
    # Only whether it exceeds two matters, which the average often settles.
    most_rows = 3 if len(level) > 2 * (level.max() + 1) else np.bincount(level).max()
    slopes = [effect.column.label for effect in effects if effect.column.term != INTERCEPT]
    if slopes and (most_rows == 1 or (most_rows <= 2 and nests(level, index.occasion))):
        raise FormulaError(
            f'A random slope on "{slopes[0]}" needs repeated occasions, and each {group} has one. '
            "Remove that random slope."
        )
    # A count has no residual of its own, so an effect for each row can stand in for one.
    if most_rows == 1 and part != "rho" and (design.family.has_residual or part != "mu"):
        raise FormulaError(
            f"Each {group} has one row, so its random effects cannot be told from the residual. "
            "Remove them, or pass day= if the data are repeated."
        )
    if part == "rho" and np.bincount(level[used]).max() <= 2:
        raise FormulaError(
            f"Each {group} has one occasion, which cannot show a rho of its own. Remove the random "
            "effect of rho."
        )
    if any(effect.column.term == INTERCEPT for effect in effects):
        _check_slopes_vary(effects, level)
    for effect in effects:
        if effect.column.latents and not grouping.steady:
            raise FormulaError(
                f'"{effect.column.label}" is centred on a person\'s latent mean, and a person has '
                f"several levels of {group}. Remove that random slope."
            )


def _check_slopes_vary(effects: list[Effect], level: Integers) -> None:
    for effect in effects:
        column = effect.column
        if column.term != INTERCEPT and nests(level, column.observed):
            raise FormulaError(
                f'"{column.label}" never changes within a {effect.group}, so no {effect.group} can '
                "have a slope on it. Remove that random slope. To let the random effects' SD "
                f"depend on it, write tau_{effect.part} ~ {column.term}."
            )


def _check_tau(design: Design) -> None:
    unit, index = design.groupings[0], design.index
    for part in ("mu", "sigma"):
        effects = [effect for effect in unit.effects if effect.part == part and effect.spreads]
        if not effects:
            continue
        _check_rank(design, f"tau_{part}", reduced_tau(design, effects[0]))
        for spread in effects[0].spreads:
            label = spread.column.label
            if effects[0].member is None and not (
                spread.by_occasion or nests(index.dyad, spread.column.values)
            ):
                raise DataError(
                    f'"{label}" differs between partners, but tau_{part} scales an effect of the '
                    f"couple. Use the couple's value, such as {_of_couple(spread.column)}."
                )
            if spread.by_occasion and part == "mu" and design.has_latent_mean:
                raise FormulaError(
                    f'With "{label}" in tau_mu a person\'s mean changes by occasion, so there is no '
                    "latent mean to centre on. Use a time-invariant predictor."
                )
