"""Finding the least deviance, showing that it was found, and saying whether it is singular."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize

from dyadmelsm._util.arrays import Floats
from dyadmelsm.engines.likelihood.columns import Random
from dyadmelsm.engines.likelihood.integrated import Integrated
from dyadmelsm.engines.likelihood.marginal import Marginal
from dyadmelsm.errors import counted, listing

type Objective = Marginal | Integrated

MAX_ITERATIONS = 1000
MAX_ROUNDS = 25
# An SD below this share of the residual's is zero. It is also lme4's limit for a singular fit.
ZERO = 1e-4
_STEP = 2e-4
_FLAT = 1e-6
_NEAR = 1e-7
_VANISHED = 1e-6  # of a gradient
# Below this gradient, times the root of the rows, a line search sees only the deviance's rounding.
_ROUNDED = 1e-6
_SETTLED, _CONVERGED = 1e-17, 1e-6
_OTHER_STARTS = ((0.1, 0.8), (3.0, -0.5))
_REFUSED = 1e30


@dataclass(frozen=True, eq=False)
class Optimum:
    """A point with the deviance's curvature there, split into eigenvalues and their directions."""

    point: Floats
    deviance: float
    gradient: Floats
    curvatures: Floats
    directions: Floats

    @classmethod
    def at(cls, marginal: Objective, point: Floats) -> "Optimum":
        hessian = slopes(lambda x: guarded(x, marginal)[1], point)
        curvatures, directions = np.linalg.eigh((hessian + hessian.T) / 2)
        return cls(point, *guarded(point, marginal), curvatures, directions)

    def moved(self, marginal: Objective, point: Floats) -> "Optimum":
        """After a tiny step the curvature is the same to all the digits that it has."""
        if not self.is_near(marginal, point):
            return Optimum.at(marginal, point)
        deviance, gradient = guarded(point, marginal)
        return replace(self, point=point, deviance=deviance, gradient=gradient)

    def is_near(self, marginal: Objective, point: Floats) -> bool:
        return bool(np.abs((point - self.point) * marginal.units).max() <= _NEAR)

    @property
    def inverse_hessian(self) -> Floats:
        curved = self.curvatures > _FLAT
        return self.directions[:, curved] / self.curvatures[curved] @ self.directions[:, curved].T

    @property
    def flat_directions(self) -> Floats:
        return self.directions[:, np.abs(self.curvatures) <= _FLAT]

    @property
    def shortfall(self) -> float:
        """How much further the deviance would fall, by its quadratic approximation."""
        along = self.gradient @ self.directions
        return float((along**2 / np.maximum(np.abs(self.curvatures), _FLAT)).sum() / 2)

    @property
    def is_saddle(self) -> bool:
        return bool(self.curvatures[0] < -100 * _FLAT)

    @property
    def converged(self) -> bool:
        return self.deviance < _REFUSED and self.shortfall < _CONVERGED and not self.is_saddle


def slopes(function: Callable[[Floats], Floats], point: Floats) -> Floats:
    """Central differences, with the point's coordinates along the first axis."""
    steps = _STEP * np.eye(len(point))
    return np.array([(function(point + h) - function(point - h)) / (2 * _STEP) for h in steps])


def guarded(point: Floats, marginal: Objective) -> tuple[float, Floats]:
    """A line search backs away from a huge value, but gives up at NaN."""
    deviance, gradient = marginal.deviance(point)
    if np.isfinite(deviance + gradient.sum()):
        return deviance, gradient
    return _REFUSED, np.zeros(len(point))


@np.errstate(all="ignore")
def descend(marginal: Objective, start: Floats, tolerance: float) -> tuple[Floats, float, bool]:
    """The point, its deviance, and whether the gradient vanished there."""
    searched = max(tolerance, _ROUNDED * np.sqrt(marginal.design.n_rows))
    options = {"gtol": searched, "ftol": 0, "maxiter": MAX_ITERATIONS, "maxcor": 30}
    found = minimize(guarded, start, (marginal,), "L-BFGS-B", jac=True, options=options)
    point, deviance, gradient = found.x, found.fun, found.jac
    if tolerance < np.abs(gradient).max() <= searched:
        point, deviance, gradient = _whole_steps(
            marginal, point, deviance, gradient, found.hess_inv.todense(), tolerance
        )
    return point, deviance, deviance < _REFUSED and np.abs(gradient).max() < 10 * tolerance


@np.errstate(all="ignore")
def find_optimum(marginal: Objective, start: Floats | None = None) -> Optimum:
    if start is None:
        start = marginal.start()
    if isinstance(marginal, Marginal):
        # The curvatures are near 1, whereas a line search would begin with a step of length 1.
        start = _whole_steps(marginal, start, *guarded(start, marginal), np.eye(len(start)))[0]
    best = polish(marginal, descend(marginal, start, _VANISHED)[0])
    # A second optimum mostly comes with a first on the boundary, or where carry-over and random
    # intercepts compete for the same dependence.
    if not best.converged or is_singular(marginal, best.point) or marginal.design.ar:
        for ratio, carry in _OTHER_STARTS:
            point, deviance, _ = descend(marginal, marginal.start(ratio, carry), 1e-4)
            if deviance < best.deviance - _CONVERGED:
                best = polish(marginal, point)
    return best


@np.errstate(all="ignore")
def approach(marginal: Objective, guide: Optimum) -> Floats:
    """From the optimum of a cheaper approximation, which lends its curvature."""
    here = guarded(guide.point, marginal)
    return _whole_steps(marginal, guide.point, *here, guide.inverse_hessian)[0]


def _whole_steps(
    marginal: Objective,
    point: Floats,
    deviance: float,
    gradient: Floats,
    inverse: Floats,
    tolerance: float = _VANISHED,
) -> tuple[Floats, float, Floats]:
    """BFGS from this inverse Hessian, without a line search and for as long as that goes down."""
    for _ in range(MAX_ROUNDS):
        step = -inverse @ gradient
        if np.abs(gradient).max() < tolerance:
            break
        lower, after = guarded(point + step, marginal)
        along = step @ (after - gradient)
        if lower > deviance + _CONVERGED or not along > 0:
            break
        update = np.eye(len(step)) - np.outer(step, after - gradient) / along
        inverse = update @ inverse @ update.T + np.outer(step, step) / along
        point, deviance, gradient = point + step, lower, after
    return point, deviance, gradient


def polish(marginal: Objective, point: Floats) -> Optimum:
    """Newton's steps, and a new descent from wherever they do not help."""
    now = Optimum.at(marginal, snapped(marginal, point))
    for _ in range(MAX_ROUNDS):
        if now.shortfall < _SETTLED and not now.is_saddle:
            break
        point = now.point - now.inverse_hessian @ now.gradient
        highest = now.deviance + _CONVERGED / 10
        rises = not now.is_near(marginal, point) and guarded(point, marginal)[0] > highest
        if now.is_saddle or rises:
            off_saddle = now.point + 0.3 * now.is_saddle * now.directions[:, 0]
            point = descend(marginal, off_saddle, _VANISHED)[0]
        then, now = now, now.moved(marginal, snapped(marginal, point))
        if now.deviance > then.deviance - 1e-10 and now.shortfall > then.shortfall / 2:
            return min(then, now, key=lambda each: (not each.converged, each.deviance))
    return now


def snapped(marginal: Objective, point: Floats) -> Floats:
    """With exact zeros for what has all but reached the boundary."""
    tiny = np.abs(point * marginal.units) < ZERO / 100
    return np.where(tiny & (np.arange(len(point)) < marginal.n_theta), 0.0, point)


def is_singular(marginal: Objective, point: Floats) -> bool:
    pairs = zip(marginal.randoms, marginal.thetas(point), strict=True)
    return any(np.linalg.svdvals(random.root(theta))[-1] < ZERO for random, theta in pairs)


AT_ONE = 1 - 1e-7


def singular_blocks(marginal: Objective, point: Floats) -> Iterator[tuple[str, list[str]]]:
    """For each singular covariance matrix: a sentence, and the SDs of the effects involved."""
    values, names = marginal.variance_values(point), marginal.design.names
    for random, theta in zip(marginal.randoms, marginal.thetas(point), strict=True):
        effects, cor = random.grouping.effects, random.grouping.cor
        linked = (cor >= 0) | np.eye(len(cor), dtype=bool)
        for inside in map(np.flatnonzero, np.unique(linked, axis=0)[::-1]):
            rank, involved = _dependence(random, theta, inside)
            sds = list(dict.fromkeys(names[effects[i].sd] for i in involved))
            places = np.unique(cor[np.ix_(involved, involved)])
            perfect = [names[p] for p in places[places >= 0] if abs(values[p]) > AT_ONE]
            if rank == 0:
                yield f"{listing(sds)} {'is' if len(sds) == 1 else 'are'} zero.", sds
            elif rank < len(inside):
                sentence = (
                    f"The {len(inside)} correlated {effects[inside[0]].group} effects vary in only "
                    f"{counted(rank, 'direction')}, which involves {listing(sds, most=12)}."
                )
                yield sentence + f" At ±1: {listing(perfect)}." * bool(perfect), sds


def _dependence(random: Random, theta: Floats, inside: np.ndarray) -> tuple[int, np.ndarray]:
    """A block's rank, and the effects that take part in a combination that does not vary."""
    vectors, sizes, _ = np.linalg.svd(random.root(theta)[inside], full_matrices=False)
    basis = random.basis[np.ix_(inside, inside)]
    still = np.linalg.solve(basis.T, vectors[:, sizes < ZERO])
    share = np.linalg.norm(still * np.linalg.norm(basis, axis=1)[:, None], axis=1)
    return int((sizes >= ZERO).sum()), inside[share > 0.05 * share.max()]
