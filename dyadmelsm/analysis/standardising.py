"""Coefficients in SDs, and R² within and between persons, as in Mplus (Schuurman et al., 2016).

A coefficient is standardised as if each of its factors had been, so moderators stand at their means.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from math import prod

import numpy as np
import pandas as pd

from dyadmelsm._util.arrays import Floats, Mask
from dyadmelsm._util.draws import describe_draws
from dyadmelsm.analysis.effect_sizes import r2, total_variance
from dyadmelsm.analysis.own_models import (
    OwnModels,
    Weight,
    changing,
    has_two_levels,
    is_deviation,
    missed_variance,
    population,
)
from dyadmelsm.analysis.own_variances import OwnVariances, own_variances
from dyadmelsm.analysis.pooled_draws import PooledDraws
from dyadmelsm.design.calendar_terms import person_means
from dyadmelsm.design.design import Design
from dyadmelsm.design.true_means import is_centred, true_means_of
from dyadmelsm.errors import listing
from dyadmelsm.formula.coding import Column, Latent, Piece
from dyadmelsm.formula.partners import without_partner
from dyadmelsm.formula.parts import kind_of, qualified
from dyadmelsm.formula.transforms import linear_form
from dyadmelsm.probability.parameters import with_partner

WITHIN, BETWEEN, TOTAL = "within", "between", "total"
_CELLS, _LEAST_DRAWS, _MOST_DRAWS = 500_000, 400, 1000  # cells are draws times persons
_ROUNDING = 1e-12
_LEAST_WITHIN = 0.1  # of the variance of a predictor that is not centred
_NOTES = {
    WITHIN: "Terms within persons are in each person's own SDs, averaged over persons.",
    BETWEEN: "Predictors of a random effect, such as the level, are in the SDs between persons.",
}


def share(column: Column, focus: Sequence[Piece], among: Sequence[Piece] | None = None) -> float:
    """What a column's coefficient adds to the average effect of a product of pieces."""
    pieces, labels = column.pieces if among is None else among, {piece.label for piece in focus}
    moderators = [piece for piece in pieces if piece.label not in labels]
    if len(moderators) + len(labels) != len(pieces):
        return 0.0
    if any(_is_around_zero(piece, column) for piece in moderators):
        return 0.0
    return float(np.mean(prod(piece.fitted for piece in moderators)))


def _is_around_zero(piece: Piece, column: Column) -> bool:
    factor = without_partner(piece.factor)
    return is_deviation(piece, column) or factor.is_call("center", "scale", "within", "between")


def _changing(column: Column) -> list[Piece]:
    return [piece for piece in column.pieces if not piece.steady]


def _latent(piece: Piece, column: Column) -> Latent | None:
    return next((latent for latent in column.latents if latent.label == piece.label), None)


class Persons:
    """What all outcomes of a fit share. `draws` has `repeats` rows for each set of parameters."""

    def __init__(self, design: Design, draws: PooledDraws, repeats: int = 1) -> None:
        self.design, self.draws, self.repeats = design, draws, repeats

    @classmethod
    def of_posterior(cls, design: Design, draws: PooledDraws) -> "Persons":
        if not has_two_levels(design):
            return cls(design, draws)
        most = np.clip(_CELLS // len(design.index.person_rows), _LEAST_DRAWS, _MOST_DRAWS)
        return cls(design, draws.thinned(int(most)))

    @classmethod
    def of_population(cls, design: Design, values: Floats) -> "Persons":
        draws = population(design, values)
        return cls(design, draws, len(draws) // len(values))

    @cached_property
    def models(self) -> OwnModels:
        return OwnModels(self.design, self.draws)

    @cached_property
    def variances(self) -> OwnVariances:
        with np.errstate(invalid="ignore", over="ignore"):
            return own_variances(self.models)

    def mean(self, by_person: Floats | float, among: Mask) -> Floats:
        """For each set of parameters, over the persons who have a value."""
        own = np.broadcast_to(by_person, self.models.shape)[:, among]
        own = own.reshape(-1, self.repeats * own.shape[1])
        with np.errstate(invalid="ignore"):
            return np.nansum(own, axis=1) / (~np.isnan(own)).sum(axis=1)

    def variance(self, by_person: Floats | float, among: Mask) -> Floats:
        return np.broadcast_to(by_person, self.models.shape)[:: self.repeats, among].var(axis=1)


class Standardiser:
    """For one outcome. `design` has a draw of its latent factors, and `values` are those of `persons`.

    Results have one number for each row of `values`.
    """

    def __init__(
        self, design: Design, values: Floats, persons: Persons, has_effects: bool = True
    ) -> None:
        self.design, self.values, self.persons = design, values, persons
        self.has_two_levels = has_effects and has_two_levels(design)

    def part(self, kind: str) -> str:
        """Its name among all outcomes."""
        return qualified(kind, self.design.outcome.name) if self.design.qualified else kind

    def among(self, member: int | None) -> Mask:
        return self.persons.models.mask_of(self.design, member if self.design.roles else None)

    def level_of(self, kind: str, column: Column) -> str:
        """Which SDs standardise it."""
        moving = _changing(column)
        if not self.has_two_levels:
            return TOTAL
        if len(moving) < len(column.pieces) and self._is_random(kind, moving):
            return BETWEEN
        return WITHIN if any(self._varies_within(p, column) for p in moving) else TOTAL

    def _varies_within(self, piece: Piece, column: Column) -> bool:
        """Age does not, although some have a birthday during the study."""
        models, index, key = self.persons.models, self.design.index, frozenset([piece.label])
        if is_deviation(piece, column):
            return True
        if latent := _latent(piece, column):
            within = (latent.observed - person_means(latent.observed, index)[index.person]).var()
            return bool(within > _LEAST_WITHIN * latent.observed.var())
        least = _LEAST_WITHIN * piece.sd**2
        return key not in models.observed or bool(models.observed_variance(key).mean() > least)

    def _is_random(self, kind: str, pieces: Sequence[Piece]) -> bool:
        effects = (e for g in self.design.groupings if g.steady for e in g.effects)
        labels = {piece.label for piece in pieces}
        return any(
            e.part == kind and labels == {piece.label for piece in _changing(e.column)}
            for e in effects
        )

    def effect(self, kind: str, column: Column, member: int | None) -> Floats:
        """Of a column of a part, for one role or all."""
        level, moving = self.level_of(kind, column), _changing(column)
        in_sds = kind == "mu" and self.design.family.has_latent_sd
        predictor = self.design.predictors[kind]
        shares = np.array([share(each, column.pieces) for each in predictor.columns])
        places = predictor.coef[shares != 0][:, [0, 1] if member is None else [member]]
        average = self.values[:, places].mean(axis=-1) @ shares[shares != 0]
        if level == TOTAL:
            average = average * prod(self._sd_in_rows(piece, column) for piece in column.pieces)
            return average / self._total_sd if in_sds else average
        persons, among = self.persons, self.among(member)
        steady = (piece for piece in column.pieces if piece.steady)
        average = average * prod(self._sd_between(piece, column, among) for piece in steady)
        if level == BETWEEN:
            if kind == "mu" and not (in_sds or moving):
                return average
            with np.errstate(invalid="ignore"):
                return average / np.sqrt(sum(self._between(kind, moving, member)))
        ratio = prod(self._sd_within(piece, column) for piece in moving)
        if in_sds:
            ratio = ratio / np.sqrt(persons.variances.total[self.design.outcome.name])
        if len(moving) < len(column.pieces):
            return average * persons.mean(ratio, among)
        slopes = persons.models.own(self.part(kind), self._weight(moving))
        return persons.mean(slopes * ratio, among)

    def _weight(self, pieces: Sequence[Piece]) -> Weight:
        """What makes a person's slope on these changing pieces."""
        steady = self.persons.models.steady
        return lambda c: steady(c) * x if (x := share(c, pieces, _changing(c))) else 0.0

    def _between(
        self, kind: str, pieces: Sequence[Piece], member: int | None
    ) -> tuple[Floats, Floats]:
        """The variance of the persons' slopes, or levels: what predictors explain, and the rest."""
        persons, models, part = self.persons, self.persons.models, self.part(kind)
        weight = self._weight(pieces) if pieces else self._of_level(kind)
        among = self.among(member)
        explained = persons.variance(models.fixed(part, weight), among)
        rest = persons.mean(models.random_variance(part, weight), among)
        if pieces:
            return explained, rest
        lacking, absorbed = self._of_missed_levels(kind, member or 0)
        return explained + lacking, np.maximum(rest - absorbed, 0)

    def variance_of_levels(self, member: int) -> Floats | None:
        """Between persons, if they have levels."""
        if not (self.has_two_levels and self._is_random("mu", ())):
            return None
        return np.add(*self._between("mu", (), member))

    def _of_missed_levels(self, kind: str, member: int) -> Floats:
        """A likelihood fit's predicted levels miss some of the true ones. These are the variance
        that the level terms therefore lack, and that which the random intercept takes up.
        """
        means, predictor = true_means_of(self.design), self.design.predictors[kind]
        if means is None:
            return np.zeros(2)
        weights = np.zeros((2, len(self.values), len(means.model.missed)))
        for column, coef in zip(predictor.columns, predictor.coef, strict=True):
            for piece in (piece for piece in column.pieces if is_centred(piece.factor)):
                own = means.inputs.weights(linear_form(piece.factor, self.design.learned), member)
                slope = self.values[:, [coef[member]]] * share(column, [piece])
                weights[0 if piece.steady else 1 :] += slope * own
        return (weights @ means.model.missed * weights).sum(axis=-1)

    def _of_level(self, kind: str) -> Weight:
        """A predictor that is not centred shifts a person's level, and their lags add to that."""
        models, name = self.persons.models, self.design.outcome.name

        def own_lags(column: Column) -> float:
            lags = (x for lag in column.lags for x in lag.weights)
            weight = sum(w for x, w in lags if x.variable == name and not x.of_partner)
            return weight * share(column, [p for p in column.pieces if is_deviation(p, column)])

        inertia = models.fixed(self.part(kind), own_lags)[:, :1] * (kind == "mu")

        def weight(column: Column) -> Floats:
            at_centre = models.at_centre(column)
            if not (changing(column) and inertia.any() and at_centre.any()):
                return at_centre
            if models.design.moves_mean(column.key, column.latents):
                return at_centre
            mean = at_centre.mean(axis=-2, keepdims=True)
            return mean + (at_centre - mean) / (1 - inertia)

        return weight

    def _sd_within(self, piece: Piece, column: Column) -> Floats | float:
        models, key = self.persons.models, frozenset([piece.label])
        if _latent(piece, column):
            return np.sqrt(self.persons.variances.latents[piece.label])
        return np.sqrt(models.observed_variance(key)) if key in models.observed else piece.sd

    def _sd_between(self, piece: Piece, column: Column, among: Mask) -> Floats | float:
        models = self.persons.models
        if latent := _latent(piece, column):
            return np.sqrt(self.persons.variance(models.centre(latent), among))
        variance: Floats | float = piece.sd**2
        for each in (c for part in models.design.predictors for c in models.design.columns(part)):
            if [p.label for p in each.pieces if p.steady and not _latent(p, each)] == [piece.label]:
                variance = each.steady[models.rows][among].var()
                break
        return np.sqrt(variance + missed_variance(self.design, piece))

    def _sd_in_rows(self, piece: Piece, column: Column) -> float:
        if latent := _latent(piece, column):
            return float(latent.observed.std())
        return float(np.sqrt(piece.sd**2 + missed_variance(self.design, piece)))

    @cached_property
    def _total_sd(self) -> Floats | float:
        if self.design.family.is_continuous and not self.design.outcome.items:
            return float(self.design.outcome.values.std())
        return np.sqrt(total_variance(self.design, self.values))

    def _columns(self) -> Iterator[tuple[str, Column, Sequence[int]]]:
        for kind, predictor in self.design.predictors.items():
            for column, coef in zip(predictor.columns, predictor.coef, strict=True):
                if column.pieces:
                    yield kind, column, list(dict.fromkeys(coef))

    def coefficients(self) -> pd.DataFrame:
        """A column for each slope, under its name among all outcomes."""
        names = self.design.qualified or self.design.names
        return pd.DataFrame(
            {
                names[place]: self.effect(kind, column, member if len(places) > 1 else None)
                for kind, column, places in self._columns()
                for member, place in enumerate(places)
            },
            range(len(self.values)),
        )

    def r2(self) -> pd.DataFrame:
        """No column where there are no two levels."""
        shares, name = {}, self.design.outcome.name
        roles: Sequence[str | None] = self.design.roles or (None,)
        for member, role in enumerate(roles if self.has_two_levels else ()):
            among, variances = self.among(member), self.persons.variances
            with np.errstate(invalid="ignore"):
                within = 1 - variances.residual[name] / variances.total[name]
                shares[with_partner("r2(within)", role)] = self.persons.mean(within, among)
                if self._is_random("mu", ()):
                    explained, rest = self._between("mu", (), member)
                    shares[with_partner("r2(between)", role)] = explained / (explained + rest)
        table = pd.DataFrame(shares, range(len(self.values)))
        return table.where(table > _ROUNDING, 0.0)

    def notes(self, columns: Sequence[Column] | None = None) -> list[str]:
        """What the numbers mean: for these columns of the mean, or for all."""
        found = [("mu", c) for c in columns] if columns else [x[:2] for x in self._columns()]
        levels, family = {(kind_of(x), self.level_of(x, c)) for x, c in found}, self.design.family
        used = {level for _, level in levels}
        outcome = "SDs of the outcome" if family.is_continuous else "SDs of the latent value"
        outcome = "SDs of the true state" if self.design.outcome.items else outcome
        outcome = outcome if family.has_latent_sd else f"{family.link} units"
        notes = [f"standardised is in {outcome} for one SD of the predictor."]
        if any(len(column.pieces) > 1 for _, column in found):
            notes.append("Moderators stand at their means.")
        notes += [note for level, note in _NOTES.items() if level in used]
        if TOTAL in used:
            rows = "all rows and both roles" if self.design.roles else "all rows"
            notes.append(f"{'Other' if len(used) > 1 else 'The'} SDs are over {rows}.")
        if kept := sorted({kind for kind, level in levels if kind != "mu" and level != BETWEEN}):
            notes.append(
                f"Terms of {listing(kept)} keep its scale, unless they predict a random effect."
            )
        return notes


def r2_at_estimates(design: Design, values: Floats) -> pd.DataFrame:
    """Every R² of a likelihood fit."""
    persons = Persons.of_population(design, values)
    return r2(design, values).join(Standardiser(design, values, persons).r2())


def describe_standardised(draws: pd.DataFrame, prob: float) -> pd.DataFrame:
    """A likelihood fit has one row, and no interval."""
    if len(draws) == 1:
        return pd.DataFrame({"standardised": draws.iloc[0]})
    # A draw in which nobody is stationary, or a t has no variance, has no value.
    draws = draws[draws.loc[:, draws.notna().any()].notna().all(axis=1)]
    found = describe_draws(draws.to_numpy(), prob)
    ends = {f"standardised_{end}": found[end] for end in ("lower", "upper")}
    return pd.DataFrame({"standardised": found["estimate"], **ends}, draws.columns)
