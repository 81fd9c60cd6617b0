"""A quick approximation to the posterior, which the sampler's coordinates are then fitted to.

It alternates between a quadratic for each level's likelihood and a Newton step for the
hyperparameters. The result is frozen before sampling, so a poor pilot costs speed and nothing else.
"""

from contextlib import suppress

import numpy as np

from dyadmelsm._util.arrays import Floats
from dyadmelsm.engines.nuts.hyper_layout import axes, centre, rescale_sds
from dyadmelsm.engines.nuts.posterior import Posterior

_MOST_ROUNDS = 60
_PATIENCE = 5
_POINTS_FOR_CURVATURE = 4
_STEP = 1e-5
_LONGEST, _LONGEST_IN_SDS, _MOST_HALVINGS = 1.5, 3.0, 6
_STEPS_A_ROUND, _LEAST_GAIN = 5, 1.0
# Stands for a log density that is not finite, so that a round with such a point still beats none.
_IMPOSSIBLE = -1e12
_SIGNS: Floats = np.array([-1.0, 1.0])


def run_pilot(posterior: Posterior) -> None:
    """Leaves the best approximation that it met, so a round that goes astray does no harm."""
    pilot, model = _Pilot(posterior), posterior.model
    state = [model.hyper.centre, model.hyper.whitening, model.hyper.limits]
    state += [
        x for g in model.groupings for x in (g.c_hat, g.g_hat, g.g_scaled, g.H, g.G, g.tilting_hat)
    ]
    with np.errstate(all="ignore"), suppress(np.linalg.LinAlgError):
        best, kept, stalled = -np.inf, [x.copy() for x in state], 0
        for _ in range(3):
            pilot.refit_unit()
        for _ in range(_MOST_ROUNDS):
            for number in range(1, len(model.groupings)):
                pilot.refit_other(number)
            distance = max(pilot.newton_step(), pilot.refit_unit())
            quality = pilot.quality()
            stalled = 0 if quality > best + 0.5 + posterior.kept / 1000 else stalled + 1
            if quality > best:
                best, kept = quality, [x.copy() for x in state]
            if stalled == _PATIENCE or (stalled and distance < 1):
                break
    for array, values in zip(state, kept, strict=True):
        array[:] = values
    rescale_sds(model.hyper, for_sampling=True)


def _signs(k: int) -> Floats:
    """Rows of ±1 in opposite pairs, with the means and covariances of k standard normals."""
    hadamard: np.ndarray = np.ones((1, 1))
    while len(hadamard) < max(k, 2):
        hadamard = np.kron([[1, 1], [1, -1]], hadamard)
    return np.stack([hadamard, -hadamard], axis=1).reshape(-1, len(hadamard))[:, :k]


def _positive(curvature: Floats) -> Floats:
    """Symmetric matrices with their negative eigenvalues turned round; zero where not finite."""
    curvature = np.where(np.isfinite(curvature).all(axis=(1, 2), keepdims=True), curvature, 0)
    values, vectors = np.linalg.eigh((curvature + curvature.transpose(0, 2, 1)) / 2)
    return vectors * np.abs(values)[:, None, :] @ vectors.transpose(0, 2, 1)


class _Pilot:
    def __init__(self, posterior: Posterior) -> None:
        self.posterior, self.hyper = posterior, posterior.model.hyper
        # The same pilot for every seed, so that the density is a property of the model.
        self.rng = np.random.default_rng(0)
        self.first_axes = axes(self.hyper).copy()
        self.probe = self.rng.choice(_SIGNS, posterior.size)
        self.probe[: len(self.first_axes)] = 0
        self.checks = self.rng.choice(_SIGNS, (8, posterior.size))
        # Unseen values stay at their forecasts: noise from the prior would blur what they predict.
        self.probe[posterior.kept :] = self.checks[:, posterior.kept :] = 0
        self.fresh = True
        self.z = np.zeros_like(posterior.model.groupings[0].u)  # the anchors' effects, in SDs

    def quality(self) -> float:
        """The evidence lower bound of the approximation, from a few fixed points."""
        densities = [self.posterior.log_density(x)[0] for x in (*self.checks, *-self.checks)]
        mean = np.fmax(densities, _IMPOSSIBLE).mean()
        return float(mean + np.linalg.slogdet(axes(self.hyper))[1])

    def _points(self, number: int, signs: Floats) -> Floats:
        points = np.zeros((len(signs), self.posterior.size))
        points[:, self.posterior.noise(number)] = signs.reshape(len(signs), -1)
        return points

    def _unit_coef(self, x: Floats) -> Floats:
        self.posterior.sampled(x)
        return self.posterior.model.groupings[0].coef.copy()

    def refit_unit(self) -> float:
        """Moves each couple's anchor to its mode. Returns how far they moved, in posterior SDs."""
        posterior, unit = self.posterior, self.posterior.model.groupings[0]
        k, split = len(unit.sd), unit.location_columns
        if not k:
            return 0.0
        batches, scales = posterior.layout.batches[0], posterior.layout.column_scales
        signs = np.repeat(_signs(k)[:, None], len(batches.seat), axis=1)
        spread = np.array([self._unit_coef(x) for x in self._points(0, signs)])
        spread -= spread.mean(axis=0)
        step = np.nan_to_num(
            self._unit_coef(np.zeros(posterior.size)) - unit.c_hat, posinf=0, neginf=0
        )
        if self.fresh:
            spread[:], self.fresh = 0, False
        else:
            # A quadratic says little about a log SD that is far off.
            length = np.abs(step[:, split:] / scales[split:, None]).sum(axis=1, keepdims=True)
            step[:, split:] /= np.maximum(length, 1)
            step *= self._share_of_step()
        unit.c_hat += step

        curvature = np.zeros((len(batches.seat), len(scales), len(scales)))
        if np.diff(unit.entries < split).any():
            # Ratings have entries between the mean and the SD: see docs/change-of-variables.md.
            unit.g_hat[:], curvature = self._quadratic(slice(None), spread)
            by = unit.scaled_by[:split]
            across = batches.pack(curvature[:, np.arange(split), by])
            unit.g_scaled[:] = across - unit.g_hat[:, :split]
        else:
            # The mean's quadratic holds at the anchor's SD, which sharpening then adjusts for. That
            # of the SD is averaged over the means, as in REML.
            of_mean = spread * (np.arange(len(scales)) < split)[:, None]
            for side, points in ((slice(split), of_mean), (slice(split, None), spread)):
                if len(unit.B_at[:, 1][(unit.B_at[:, 1] < split) == (side.stop == split)]):
                    unit.g_hat[:, side], curvature[:, side, side] = self._quadratic(side, points)
            unit.g_scaled[:] = unit.g_hat[:, :split]
        unit.H[:] = batches.pack(curvature[:, *unit.entries.T])
        self._tilt()
        moved = np.einsum("li,lij,lj->l", batches.unpack(step), curvature, batches.unpack(step))
        return float(np.sqrt(moved.mean()))

    def _share_of_step(self) -> Floats:
        """Of the way to each couple's mode, which the unit holds now.

        With lags the likelihood is no quadratic, and an anchor where they explode would never return.
        """
        unit = self.posterior.model.groupings[0]
        way = np.nan_to_num(unit.u / np.exp(self.hyper.theta[unit.sd])[:, None]) - self.z
        share = 1 / np.maximum(np.abs(way).max(axis=1, keepdims=True) / _LONGEST_IN_SDS, 1)
        self.z += share * way
        return share

    def _tilt(self) -> None:
        """Finds the slopes of the gradient at the anchor in the parameters that are no columns."""
        unit, theta = self.posterior.model.groupings[0], self.hyper.theta
        unit.tilting_hat[:] = theta[unit.tilting]
        gradient = self.posterior.likelihood_gradient(unit.c_hat)
        for p, place in enumerate(unit.tilting):
            theta[place] += _STEP
            change = self.posterior.likelihood_gradient(unit.c_hat) - gradient
            theta[place] = unit.tilting_hat[p]
            unit.G[:, p] = np.nan_to_num(change[:, unit.tilted] / _STEP, posinf=0, neginf=0)

    def _quadratic(self, side: slice, points: Floats) -> tuple[Floats, Floats]:
        """The average gradient and curvature of these columns over points around the anchor."""
        posterior, anchor = self.posterior, self.posterior.model.groupings[0].c_hat
        scales = posterior.layout.column_scales
        gradients = [posterior.likelihood_gradient(anchor + point)[:, side] for point in points]
        columns = []
        for nudge in _STEP * np.diag(scales)[side, :, None]:
            changes = [
                gradient - posterior.likelihood_gradient(anchor + point + nudge)[:, side]
                for point, gradient in zip(points[:_POINTS_FOR_CURVATURE], gradients, strict=False)
            ]
            columns.append(posterior.layout.batches[0].unpack(np.mean(changes, axis=0)))
        curvature = _positive(np.stack(columns, axis=-1) * scales[side, None] / _STEP)
        gradient = np.nan_to_num(np.mean(gradients, axis=0), posinf=0, neginf=0)
        return gradient, curvature / np.outer(scales[side], scales[side])

    def refit_other(self, number: int) -> None:
        """Regresses each level's gradient on its coefficients, while the unit's effects adjust."""
        posterior, grouping = self.posterior, self.posterior.model.groupings[number]
        batches, k = posterior.layout.batches[number], len(grouping.sd)
        whitened = axes(self.hyper).copy()
        axes(self.hyper)[:] = np.eye(len(self.first_axes))
        centre(self.hyper)[len(self.hyper.theta) :] = 0
        # Random signs by level keep the other levels' moves from adding up.
        flips = self.rng.choice(_SIGNS / 2, (max(1, 16 // k), 1, len(batches.seat), 1))
        signs = (flips * _signs(k)[:, None]).reshape(-1, len(batches.seat), k)
        seen = []
        for x in self._points(number, signs):
            posterior.log_density(x)
            seen.append([batches.unpack(grouping.coef), batches.unpack(grouping.coef_bar)])
        coef, gradient = np.transpose(seen, (1, 2, 0, 3))
        axes(self.hyper)[:] = whitened
        if np.isfinite(seen).all():
            moves = coef - coef.mean(axis=1, keepdims=True)
            scales = np.sqrt(np.mean(moves**2, axis=1, keepdims=True))
            slopes = np.linalg.pinv(moves / scales) @ (gradient * scales)
            curvature = _positive(-slopes) / scales / scales.transpose(0, 2, 1)
            grouping.c_hat[:] = batches.pack(coef.mean(axis=1))
            grouping.g_hat[:] = batches.pack(gradient.mean(axis=1))
            grouping.H[:] = batches.pack(curvature[:, *grouping.entries.T])

    def _objective(self, move: Floats) -> tuple[float, Floats]:
        """The log density and its gradient, averaged over a pair of opposite draws of the effects."""
        results: list[tuple[float, Floats]] = []
        for x in (self.probe.copy(), -self.probe):
            x[: len(move)] = move
            results.append(self.posterior.log_density(x))
        (one, gradient), (other, other_gradient) = results
        return (one + other) / 2, (gradient + other_gradient)[: len(move)] / 2

    def newton_step(self) -> float:
        """Moves the centre and whitens the axes. Returns the step's size in posterior SDs."""
        size = len(self.first_axes)
        gradient = self._objective(np.zeros(size))[1]
        curvature = [(gradient - self._objective(_STEP * e)[1]) / _STEP for e in np.eye(size)]
        if not np.isfinite(curvature).all():
            return np.inf

        # In units of the first axes, which are about as wide as the priors.
        to_first = np.linalg.solve(self.first_axes, axes(self.hyper))
        from_first = np.linalg.inv(to_first)
        precision = from_first.T @ (np.add(curvature, np.transpose(curvature)) / 2) @ from_first
        widths = 1 / np.sqrt(np.abs(np.diag(precision)) + 0.1)
        values, vectors = np.linalg.eigh(precision * np.outer(widths, widths))
        values = np.maximum(np.abs(values), 0.1 * widths**2 @ vectors**2)
        root = widths[:, None] * (vectors / np.sqrt(values) @ vectors.T)

        axes(self.hyper)[:] = self.first_axes @ root

        whitened_step = root.T @ from_first.T @ gradient
        # A step costs far less than the curvature, so one curvature serves several.
        for _ in range(_STEPS_A_ROUND):
            if self._climb(root) < _LEAST_GAIN:
                break
        rescale_sds(self.hyper, for_sampling=False)
        return float(np.sqrt(np.mean(whitened_step**2) + np.max(whitened_step**2)))

    def _climb(self, root: Floats) -> float:
        """Moves the centre up the gradient, and returns the gain. `root` is the axes in the first."""
        value, gradient = self._objective(np.zeros(len(root)))
        step = root @ gradient
        # A step that is too long in some directions is cut in those alone, or shortened as a whole.
        steps = [step.clip(-_LONGEST, _LONGEST), step / max(1, np.abs(step).max() / _LONGEST)]
        best, taken = value, np.zeros(len(root))
        for move in np.linalg.solve(root, np.unique(steps, axis=0).T).T:
            before = -np.inf
            for halved in range(_MOST_HALVINGS):
                reached = np.nan_to_num(self._objective(move / 2**halved)[0], nan=-np.inf)
                if reached > best:
                    best, taken = reached, move / 2**halved
                if value < before >= reached:
                    break
                before = reached
        centre(self.hyper)[:] += axes(self.hyper) @ taken
        return best - value
