"""What the diary's fit knows of each couple's effects, as a normal distribution."""

from dataclasses import dataclass

import numpy as np

from dyadmelsm._util.arrays import Floats, Integers
from dyadmelsm._util.draws import thinned
from dyadmelsm.analysis.effects import OwnCoefficients, latent_levels, own_coefficients
from dyadmelsm.analysis.pooled_draws import PooledDraws
from dyadmelsm.analysis.second_stage.later_formula import EffectKey, Named, key_of
from dyadmelsm.design.design import Design
from dyadmelsm.design.random_effects import Effect
from dyadmelsm.formula.coding import Column

# With fewer, the regression of effects on parameters would pass noise off as knowledge.
_DRAWS_PER_PARAMETER = 50
_KEPT_DRAWS = 200


@dataclass(frozen=True, eq=False)
class Expected:
    """What a person's time-invariant predictors add to one effect in the diary's model."""

    key: EffectKey
    values: Floats  # (2, couples)
    is_latent: bool  # whether observed means stand in for latent levels
    predictors: list[Floats]  # the columns behind the values, in the same shape


@dataclass(frozen=True, eq=False)
class DiaryEffects:
    """Given draw d of the parameters, the effects have `means(d)` and `covariance`."""

    slots: dict[EffectKey, tuple[int, int]]  # each member's; the same for a couple's effect
    mean: Floats  # (slots, couples)
    scores: Floats  # (draws, parameters), orthonormal
    loadings: Floats  # (parameters, slots, couples)
    covariance: Floats  # (slots, slots, couples)
    draws: Floats  # some of the fit's own: (draws, slots, couples)
    expected: list[Expected]

    @classmethod
    def of(cls, design: Design, draws: PooledDraws, couples: Integers) -> "DiaryEffects":
        slots, effects = _effects(design, draws, couples)
        mean, n = effects.mean(axis=0), len(effects)
        centred = (effects - mean).reshape(n, -1)
        scores = _scores(draws.values[:, : design.n_free], centred)
        loadings = scores.T @ centred
        left = (centred - scores @ loadings).reshape(effects.shape).transpose(2, 1, 0).copy()
        covariance = left @ left.swapaxes(1, 2) / (n - 1 - scores.shape[1])
        return cls(
            slots,
            mean,
            scores,
            loadings.reshape(-1, *mean.shape),
            np.ascontiguousarray(covariance.transpose(1, 2, 0)),
            effects[thinned(n, _KEPT_DRAWS)],
            _expected(design, draws.values.mean(axis=0), couples),
        )

    def means(self, draws: Integers) -> Floats:
        return self.mean + np.tensordot(self.scores[draws], self.loadings, 1)

    def slots_of(self, named: Named) -> list[int]:
        return list(self.slots[named.key][:: -1 if named.of_partner else 1])


def _effects(
    design: Design, draws: PooledDraws, couples: Integers
) -> tuple[dict[EffectKey, tuple[int, int]], Floats]:
    unit = design.groupings[0]
    found: dict[EffectKey, dict[int | None, list[Floats]]] = {}
    for own in own_coefficients(design, draws.values, draws.effects, latent_levels(design, draws)):
        if own.effect in unit.effects:
            drawn = draws.effects[0][:, :, unit.effects.index(own.effect)]
            members = found.setdefault(key_of(own.effect), {})
            members.setdefault(own.effect.member, []).append(_for_all(own, drawn)[:, couples])
    slots = {}
    columns: list[Floats] = []
    for key, members in found.items():
        # A person's coefficient holds the couple's effect already.
        each = [members[m] for m in (0, 1) if m in members] or [members[None]]
        slots[key] = len(columns), len(columns) + len(each) - 1
        columns += [np.mean(by_role, axis=0) for by_role in each]
    return slots, np.stack(columns, axis=1)


def _for_all(own: OwnCoefficients, drawn: Floats) -> Floats:
    """An absent partner's coefficient is the average person's, plus their own random effect."""
    if not len(own.levels):
        return drawn
    found = drawn + (own.coefficient - own.deviation).mean(axis=1, keepdims=True)
    found[:, own.levels] = own.coefficient
    return found


def _scores(parameters: Floats, effects: Floats) -> Floats:
    """A basis of the parameters that move the effects most."""
    parameters = parameters[:, np.ptp(parameters, axis=0) > 0]
    standard = (parameters - parameters.mean(axis=0)) / parameters.std(axis=0)
    influence = (standard.T @ effects) ** 2 @ (1 / effects.var(axis=0))
    most = max(1, len(parameters) // _DRAWS_PER_PARAMETER)
    return np.linalg.qr(standard[:, np.argsort(-influence)[:most]])[0]


def _expected(design: Design, values: Floats, couples: Integers) -> list[Expected]:
    def by_member(by_row: Floats | float) -> Floats:
        table = np.full((2, len(design.index.dyads)), np.nan)
        table[design.index.member, design.index.dyad] = by_row
        return table[:, couples]

    found = []
    for key, effect in {key_of(e): e for e in design.groupings[0].effects}.items():
        predictor = design.predictors[effect.part]
        for is_latent in (True, False):
            moderators = [
                (by_member(column.steady_observed), values[coef, None])
                for column, coef in zip(predictor.columns, predictor.coef, strict=True)
                if _moderates(design, column, effect)
                and any(latent.steady for latent in column.latents) == is_latent
            ]
            own = sum((x * slopes for x, slopes in moderators), by_member(0.0))
            if any(len(np.unique(row[~np.isnan(row)])) > 1 for row in own):
                found.append(Expected(key, own, is_latent, [x for x, _ in moderators]))
    return found


def _moderates(design: Design, column: Column, effect: Effect) -> bool:
    """Not if it is made of the diary's answers, which are no knowledge from outside them."""
    changing = tuple(latent for latent in column.latents if not latent.steady)
    if (column.key, changing) != (effect.column.key, effect.column.latents):
        return False
    steady = (piece.factor for piece in column.pieces if piece.steady)
    names = {str(node) for factor in steady for node in factor.walk()}
    return names.isdisjoint(outcome.name for outcome in design.outcomes)
