"""Each person's own model: their coefficients, and what each factor is on their average occasion."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import combinations
from math import prod

import numpy as np

from dyadmelsm._util.arrays import Floats, Mask
from dyadmelsm.analysis.pooled_draws import PooledDraws
from dyadmelsm.density.covariance import covariance, level_scales
from dyadmelsm.density.predictors import Coefficients
from dyadmelsm.design.calendar_terms import calendar_rule, person_means
from dyadmelsm.design.design import Design
from dyadmelsm.design.true_means import is_centred, true_means_of
from dyadmelsm.formula.coding import Column, Latent, Piece, Unknown
from dyadmelsm.formula.transforms import linear_form
from dyadmelsm.probability.links import link

type Key = frozenset[str]  # names a product of observed factors that change
type Changing = Key | Latent
type Weight = Callable[[Column], Floats | float]

_POPULATION = 4000  # persons, over whom a likelihood fit's random slopes are averaged
_LONGEST_MEMORY = 0.95


def has_two_levels(design: Design) -> bool:
    """Whether persons, or a plain table's only groups, have several rows."""
    is_nested = design.dyadic or sum(bool(g.effects) for g in design.groupings) == 1
    return is_nested and design.n_rows > len(design.index.person_rows)


def is_deviation(piece: Piece, column: Column) -> bool:
    """Whether it is centred on the person's level."""
    for latent in column.latents:
        if latent.label == piece.label:
            return all(unknown.lag is not None for unknown, _ in latent.weights)
    return any(node.is_call("within") for node in piece.factor.walk())


def missed_variance(design: Design, piece: Piece) -> float:
    """What a factor's variance lacks in a likelihood fit, whose predicted levels are shrunken."""
    means = true_means_of(design)
    if not (means and is_centred(piece.factor)):
        return 0.0
    return means.missed_variance(linear_form(piece.factor, design.learned))


@dataclass(frozen=True, eq=False)
class Observed:
    """An observed factor that changes."""

    centres: Floats  # each person's long-run mean, by their number
    deviations: Floats  # by row, with the variance that they have around that mean


class OwnModels:
    """Arrays are (draws, couples, members), or broadcast to that.

    `design` is the joint one if there is any, so that it holds every outcome and predictor's model.
    """

    def __init__(self, design: Design, draws: PooledDraws) -> None:
        self.draws, self.values, self.effects = draws, draws.values, draws.effects
        if design.joint and draws.joint:
            design, self.values = design.joint, draws.joint.values
            self.effects = draws.joint_effects
        self.design, index = design, design.index
        # A joint design has rows for a second member even where nobody has one.
        self.members = np.arange(1 + (design.steps.paired if design.steps else index.member.any()))
        self.persons = 2 * np.arange(len(index.dyads))[:, None] + self.members
        # An absent member borrows the partner's row, and counts in no average.
        rows = np.full((len(index.dyads), 2), -1)
        rows.flat[index.person[index.first_rows]] = index.first_rows
        self.rows = np.where(rows < 0, rows[:, ::-1], rows)[:, self.members]
        self.shape = (len(self.values), *self.rows.shape)
        self.level = cache(self._level)

    def mask_of(self, design: Design, member: int | None) -> Mask:
        """The persons who have rows in it: of one role, or all."""
        return np.isin(self.persons, design.index.person[design.rows_of(member)])

    def _level(self, unknown: Unknown) -> Floats:
        if self.design.steps is None:
            own = Coefficients(self.design, self.values, self.effects, np).level("mu")
            return own[:, self.rows]
        return self._first_occasion(unknown)[:, self.persons]

    @cached_property
    def _first_occasion(self) -> Callable[[Unknown], Floats]:
        return self.draws.first_occasion(self.design).unknown

    def centre(self, factor: Changing) -> Floats:
        """The person's long-run mean of it."""
        if not isinstance(factor, Latent):
            return self.observed[factor].centres[self.persons]
        levels = (w * self.level(unknown) for unknown, w in factor.weights if unknown.lag is None)
        return sum(levels, np.array(factor.constant))

    def steady(self, column: Column) -> Floats:
        """The product of its factors that never change."""
        levels = (self.centre(latent) for latent in column.latents if latent.steady)
        return prod(levels, start=column.steady[self.rows])

    def at_centre(self, column: Column, apart_from: frozenset[Changing] = frozenset()) -> Floats:
        factors = (x for x in changing(column) if x not in apart_from)
        return prod(map(self.centre, factors), start=self.steady(column))

    def fixed(self, part: str, weight: Weight) -> Floats:
        """The sum of a part's coefficients, each times the weight of its column."""
        predictor, total = self.design.predictors[part], np.zeros(self.shape)
        for column, coef in zip(predictor.columns, predictor.coef, strict=True):
            if np.any(x := weight(column)):
                own = self.values[:, None, coef[self.members]]
                total += x * link(self.design.parameters[coef[0]].link, own, np)
        return total + sum(map(weight, predictor.offsets))

    def own(self, part: str, weight: Weight) -> Floats:
        """The same with the person's random effects."""
        total = self.fixed(part, weight)
        for g, e, x in self._random(part, weight, steady=True):
            total += x * self.effects[g][:, self.design.groupings[g].level[self.rows], e]
        return total

    def random_variance(self, part: str, weight: Weight, steady: bool = True) -> Floats:
        """Of that sum in the population: by the groupings that a person stays in, or the others."""
        total, found = np.zeros(self.shape), list(self._random(part, weight, steady))
        for g in {g for g, _, _ in found}:
            grouping = self.design.groupings[g]
            own = {e: x for group, e, x in found if group == g}
            if any(grouping.effects[e].spreads for e in own):
                scales = level_scales(self.design, grouping, self.values, np)
                own = {e: x * scales[:, grouping.level[self.rows], e] for e, x in own.items()}
            matrix = covariance(grouping, self.values)[:, None, None]
            total += sum(matrix[..., i, j] * own[i] * own[j] for i in own for j in own)
        return total

    def _random(self, part: str, weight: Weight, steady: bool) -> Iterator[tuple[int, int, Floats]]:
        for g, grouping in enumerate(self.design.groupings):
            for e, effect in enumerate(grouping.effects if grouping.steady == steady else ()):
                if effect.part == part and np.any(x := weight(effect.column)):
                    is_theirs = np.array([effect.member in (None, m) for m in self.members])
                    yield g, e, x * is_theirs

    def slopes(self, part: str) -> dict[frozenset[Changing], Floats]:
        """A part as a polynomial in its factors' deviations from their centres."""
        products = dict.fromkeys(
            frozenset(some)
            for factors in map(changing, self.design.columns(part))
            for size in range(len(factors) + 1)
            for some in combinations(factors, size)
        )
        return {x: self.own(part, self.weight_of(x)) for x in (frozenset(), *products)}

    def weight_of(self, factors: frozenset[Changing]) -> Weight:
        """What multiplies the product of these factors' deviations, in each column."""
        return lambda c: self.at_centre(c, factors) if factors <= set(changing(c)) else 0.0

    @cached_property
    def _answered(self) -> Mask:
        steps = self.design.steps
        return steps.is_row if steps else self.design.rows_of(None)

    @cached_property
    def observed(self) -> dict[Key, Observed]:
        columns = (c for part in self.design.predictors for c in self.design.columns(part))
        return {key: self._observed(c) for key, c in {c.key: c for c in columns if c.key}.items()}

    def _observed(self, column: Column) -> Observed:
        index, x = self.design.index.take(self._answered), column.varying[self._answered]
        counts = np.bincount(index.person, minlength=index.members.size)
        # Each person's observed mean takes one degree of freedom from the deviations.
        widening = np.sqrt(len(x) / max(len(x) - len(index.person_rows), 1))
        piece, *others = (piece for piece in column.pieces if piece.label in column.key)
        if not others and is_deviation(piece, column):
            if missed := missed_variance(self.design, piece):
                widening = np.sqrt(1 + missed / x.var())
            return Observed(np.zeros(len(counts)), x * widening)
        average, means = x.mean(), person_means(x, index)
        if calendar_rule(x, index):
            return Observed(np.full(len(counts), average), x - average)
        deviations = (x - means[index.person]) * widening
        # Observed means differ by more than the long-run ones.
        noise = deviations.var() * np.mean(1 / counts[counts > 0])
        shrinkage = np.sqrt(1 - noise / (np.maximum(np.nanvar(means), noise) + 1e-300))
        return Observed(average + shrinkage * np.nan_to_num(means - average), deviations)

    @cached_property
    def observed_covariance(self) -> Floats:
        """(members, keys, members, keys), within persons. It is the same for all of a role."""
        index, size = self.design.index.take(self._answered), len(self.observed)
        x = np.reshape([each.deviations for each in self.observed.values()], (size, len(index)))
        matrix = np.zeros((len(self.members), size) * 2)
        for m in self.members:
            own = index.member == m if self.design.roles else np.ones(len(index), bool)
            matrix[m, :, m] = x[:, own] @ x[:, own].T / max(own.sum(), 1)
            if (own := own & index.paired).any():
                matrix[m, :, 1 - m] = x[:, own] @ x[:, index.partner_row[own]].T / own.sum()
        return matrix

    @cached_property
    def observed_inertia(self) -> Floats:
        """Each key's correlation with itself, one occasion earlier."""
        before = self.design.index.take(self._answered).earlier_row(1)
        pairs = [
            (x.deviations[before >= 0], x.deviations[before[before >= 0]])
            for x in self.observed.values()
        ]
        inertia = [2 * a @ b / (a @ a + b @ b + 1e-300) for a, b in pairs]
        return np.clip(inertia, -_LONGEST_MEMORY, _LONGEST_MEMORY)

    def observed_variance(self, key: Key) -> Floats:
        j = list(self.observed).index(key)
        return self.observed_covariance[self.members, j, self.members, j]


def changing(column: Column) -> list[Changing]:
    latents = [latent for latent in column.latents if not latent.steady]
    return [column.key, *latents] if column.key else [*latents]


def population(design: Design, values: Floats) -> PooledDraws:
    """Each row of parameters several times, with persons spread as it says. Predicted effects are not.

    The persons are a smooth function of the parameters, and have exactly their mean and covariance.
    """
    has_slopes = any(changing(e.column) for g in design.groupings for e in g.effects)
    pairs = -(-_POPULATION // (2 * len(design.index.person_rows)))
    rng, effects = np.random.default_rng(0), []
    values = np.repeat(values, 2 * pairs if has_slopes else 1, axis=0)
    for grouping in design.groupings:
        size = (len(grouping.levels), len(grouping.effects))
        if not (has_slopes and grouping.effects):
            effects.append(np.zeros((len(values), *size)))
            continue
        left, _, right = np.linalg.svd(rng.standard_normal((pairs * size[0], size[1])), False)
        z = (left @ right * np.sqrt(len(left))).reshape(pairs, *size)
        z = np.tile(np.concatenate([z, -z]), (len(values) // (2 * pairs), 1, 1))
        variances, axes = np.linalg.eigh(covariance(grouping, values))
        root = axes * np.sqrt(variances.clip(0))[:, None] @ axes.swapaxes(1, 2)
        effects.append(z @ root * level_scales(design, grouping, values, np))
    return PooledDraws(values, effects)
