"""In a joint design, the likelihood of each couple's answers given its predictors.

The predictors' levels and unseen values are each draw's own. The outcome's unseen values are
filtered out, and its random effects are integrated out by importance sampling. The proposal is each
draw's prior times a normal curve that was fitted to the couple's likelihood.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import logsumexp
from threadpoolctl import threadpool_limits

from dyadmelsm._util.arrays import Floats, Integers, Mask
from dyadmelsm._util.threads import on_all_cores
from dyadmelsm.analysis.effects import fixed_coefficients
from dyadmelsm.analysis.pooled_draws import PooledDraws
from dyadmelsm.density.covariance import covariance, level_scales
from dyadmelsm.density.filters import has_particles
from dyadmelsm.design.design import Design
from dyadmelsm.design.other_rows import Part, in_chunks, subset
from dyadmelsm.errors import FormulaError

# Each try's pairs of opposite points for the effects, and particles. A couple gets the next try while
# its estimates are noisier than is good, unless that would take many minutes.
_TRIES = ((2, 4), (4, 16), (16, 32))
_GOOD_NOISE, _MOST_NOISE = 0.5, 0.8
_MOST_WORK = 3e8
_TRIAL_COUPLES, _TRIAL_DRAWS = 3, 200
# A likelihood falls more slowly than its curve, so some points come from a low power of that.
_POWERS, _WIDE_SHARE = (0.9, 0.25), 0.25
_CELLS = 600_000
_POINTS_FOR_A_TERM = 8
_PARTICLES_FOR_CURVE = 16

type Rng = np.random.Generator


@dataclass(frozen=True, eq=False)
class _Curve:
    """For each couple, a log likelihood of about b'slope - b'curvature b / 2 in its coefficients b."""

    slope: Floats
    curvature: Floats


@dataclass(frozen=True, eq=False)
class _Normal:
    """One for each draw and couple. `whiten` is triangular, and `spread` its inverse."""

    centre: Floats
    whiten: Floats
    spread: Floats

    @classmethod
    def of(cls, pull: Floats, precision: Floats) -> "_Normal":
        whiten = np.linalg.cholesky(precision).mT
        spread = np.linalg.inv(whiten)
        return cls(_times(spread, _times(spread.mT, pull)), whiten, spread)

    def point(self, noise: Floats) -> Floats:
        return self.centre + _times(self.spread, noise)

    def noise(self, point: Floats) -> Floats:
        return _times(self.whiten, point - self.centre)

    def log_density(self, point: Floats) -> Floats:
        """Without the constant that the prior has too."""
        scales = np.diagonal(self.whiten, axis1=-2, axis2=-1)
        return (np.log(scales) - 0.5 * self.noise(point) ** 2).sum(axis=-1)


def couple_likelihoods(
    design: Design,
    draws: PooledDraws,
    seed: np.random.SeedSequence,
    couples: Integers | None = None,
    guide: PooledDraws | None = None,
) -> Floats:
    """(2, couples, draws): the logs of two independent estimates.

    Without a `guide`, `draws` is a posterior given these couples. The first estimate then counts each
    draw's own effects among its points, which makes its reciprocal unbiased, as PSIS needs. With
    such a posterior as `guide`, `draws` can be any.
    """
    couples = np.arange(len(design.index.dyads)) if couples is None else couples
    return _tried(design, draws, seed, couples, guide, _MOST_WORK)


def check_estimable(design: Design, draws: PooledDraws, seed: np.random.SeedSequence) -> None:
    """Refuses, by a short trial on the longest diaries, what would take minutes and then be too noisy."""
    rows, few = np.bincount(design.index.dyad), draws.thinned(_TRIAL_DRAWS)
    longest = np.argsort(-rows, kind="stable")[:_TRIAL_COUPLES]
    share = rows[longest].sum() / rows.sum() * len(few) / len(draws)
    if is_too_noisy(_tried(design, few, seed, longest, None, share * _MOST_WORK)).mean() > 0.5:
        raise FormulaError(
            f"The likelihood of a whole {design.unit_noun} cannot be estimated precisely, with so "
            'many effects and latent values to integrate out. Use loo(unit="occasion").'
        )


def is_too_noisy(estimates: Floats) -> Mask:
    return ~(_noise(estimates) <= _MOST_NOISE)


def _tried(
    design: Design,
    draws: PooledDraws,
    seed: np.random.SeedSequence,
    couples: Integers,
    guide: PooledDraws | None,
    most_work: float,
) -> Floats:
    found, left = np.empty((2, len(design.index.dyads), len(draws))), np.sort(couples)
    answers = np.bincount(design.index.dyad) * len(design.outcomes)
    for pairs, particles in _TRIES:
        most = most_work / (len(draws) * pairs * (particles if has_particles(design.joint) else 1))
        if (pairs, particles) != _TRIES[0]:
            left = left[~(_noise(found[:, left]) <= _GOOD_NOISE)]
            if answers[left].sum() > most:
                left = left[is_too_noisy(found[:, left])]
            if not 0 < answers[left].sum() <= most:
                break
        whole = subset(design, np.flatnonzero(np.isin(design.index.dyad, left)))
        parts = list(in_chunks(whole.design, len(draws), _CELLS // len(design.outcomes)))
        estimate = partial(_estimates, draws.on(whole), guide and guide.on(whole), pairs, particles)
        with threadpool_limits(1):
            found[:, left] = np.hstack(on_all_cores(estimate, parts, seed.spawn(len(parts))))
    return found[:, couples]


def _times(matrices: Floats, vectors: Floats) -> Floats:
    return np.einsum("...ij,...j->...i", matrices, vectors)


def _noise(estimates: Floats) -> Floats:
    """About the SD of an estimate's log, but at most 1.4, so that a few tiny ones do not decide it."""
    with np.errstate(invalid="ignore"):
        gaps = np.where(estimates[0] == estimates[1], 0, estimates[0] - estimates[1])
    return np.sqrt(2 * np.mean(np.tanh(gaps / 2) ** 2, axis=-1))


def _estimates(
    draws: PooledDraws,
    guide: PooledDraws | None,
    pairs: int,
    particles: int,
    part: Part,
    seed: np.random.SeedSequence,
) -> Floats:
    design, draws, rng = part.design, draws.on(part), np.random.default_rng(seed)
    size = len(design.groupings[0].effects)
    if not size:
        return np.array([_given_effects(design, draws, pairs * particles, rng).T for _ in range(2)])
    curve = _curve(design, guide.on(part) if guide else draws, rng)
    mean, root = _prior(design, draws)
    # In z, where effects = mean + root z and the prior is standard normal.
    curvature = root.mT @ curve.curvature @ root
    pull = curve.slope - _times(curve.curvature, mean + fixed_coefficients(design, draws))
    near, wide = (
        _Normal.of(p * _times(root.mT, pull), np.eye(size) + p * curvature) for p in _POWERS
    )
    logs = []
    for pair in range(2 * pairs):
        noise, is_wide = rng.standard_normal(mean.shape), rng.random(mean.shape[:2]) < _WIDE_SHARE
        if guide is None and not pair:
            own = np.linalg.solve(root, (draws.effects[0] - mean)[..., None])[..., 0]
            is_wide = np.log(rng.random(is_wide.shape)) < (
                np.log(_WIDE_SHARE) + wide.log_density(own) - _mixed(near, wide, own)
            )
            noise = np.where(is_wide[..., None], wide.noise(own), near.noise(own))
        for signed in (noise, -noise):
            z = np.where(is_wide[..., None], wide.point(signed), near.point(signed))
            moved = _with_effects(design, draws, mean + _times(root, z))
            ratio = -0.5 * (z**2).sum(axis=-1) - _mixed(near, wide, z)
            logs.append((_given_effects(design, moved, particles, rng) + ratio).T)
    return logsumexp(np.split(np.array(logs), 2), axis=1) - np.log(2 * pairs)


def _mixed(near: _Normal, wide: _Normal, z: Floats) -> Floats:
    return np.logaddexp(
        np.log1p(-_WIDE_SHARE) + near.log_density(z), np.log(_WIDE_SHARE) + wide.log_density(z)
    )


def _given_effects(design: Design, draws: PooledDraws, particles: int, rng: Rng) -> Floats:
    """(draws, couples). A series that overflows has no likelihood."""
    with np.errstate(all="ignore"):
        logs = draws.couple_likelihoods(design, particles, rng)
    return np.where(np.isfinite(logs), logs, -np.inf)


def _with_effects(design: Design, draws: PooledDraws, effects: Floats) -> PooledDraws:
    assert draws.joint is not None
    every = draws.joint.effects.copy()
    every[..., design.effects_in_joint] = effects
    return PooledDraws(
        draws.values, [effects, *draws.effects[1:]], replace(draws.joint, effects=every)
    )


def _prior(design: Design, draws: PooledDraws) -> tuple[Floats, Floats]:
    """The mean of the outcome's effects given the predictors' levels, and a root of their covariance."""
    assert design.joint is not None and draws.joint is not None
    unit, values, own = design.joint.groupings[0], draws.joint.values, design.effects_in_joint
    levels = [e for e in range(len(unit.effects)) if e not in own]
    order, n = [*levels, *own], len(levels)
    correlation = covariance(unit, values, standardised=True)[:, order][..., order]
    root = np.linalg.cholesky(correlation + 1e-10 * np.eye(len(order)))[:, None]
    sd = values[:, None, [e.sd for e in unit.effects]] * level_scales(
        design.joint, unit, values, np
    )
    noise = _times(np.linalg.inv(root[..., :n, :n]), (draws.joint.effects / sd)[..., levels])
    return sd[..., own] * _times(root[..., n:, :n], noise), sd[..., own, None] * root[..., n:, n:]


def _curve(design: Design, draws: PooledDraws, rng: Rng) -> _Curve:
    """By least squares where the couple's effects lie, with all else at its posterior mean."""
    effects, size = draws.effects[0], draws.effects[0].shape[-1]
    mean = effects.mean(axis=0)
    centred = (effects - mean).transpose(1, 2, 0)
    root = np.linalg.cholesky(centred @ centred.mT / len(effects))
    i, j = np.tril_indices(size)
    z = rng.standard_normal((_POINTS_FOR_A_TERM * (len(i) + size + 8), size))
    typical = draws.averaged()
    points = typical.take(np.zeros(len(z), np.intp))
    points = _with_effects(design, points, mean + _times(root, z[:, None]))
    logs = _given_effects(design, points, _PARTICLES_FOR_CURVE, rng)
    # A few points far down, as where an inertia passes 1, must not bend the curve near its top.
    logs = np.maximum(logs - np.median(logs, axis=0), -1e4)
    weights = np.exp(np.minimum(logs, 0) / (4 + size))
    columns = np.column_stack([z[:, i] * z[:, j], z, np.ones(len(z))])
    terms = np.array(
        [
            np.linalg.solve((columns.T * w) @ columns, (w * y) @ columns)
            for w, y in zip(weights.T, logs.T, strict=True)
        ]
    )
    square = np.zeros((len(mean), size, size))
    square[:, i, j] = terms[:, : len(i)]
    eigenvalues, vectors = np.linalg.eigh(-square - square.mT)
    back = np.linalg.inv(root)
    curvature = back.mT @ (vectors * np.maximum(eigenvalues, 0)[:, None]) @ vectors.mT @ back
    whole = mean + fixed_coefficients(design, typical)[0]
    return _Curve(_times(back.mT, terms[:, len(i) : -1]) + _times(curvature, whole), curvature)
