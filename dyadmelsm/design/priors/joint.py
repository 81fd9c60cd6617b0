"""The priors of a joint design: the user's as they are, and defaults for the predictors' models."""

from dataclasses import replace

import numpy as np

from dyadmelsm._util.arrays import Floats, Integers
from dyadmelsm.design.calendar_terms import person_means
from dyadmelsm.design.design import Design, Predictor
from dyadmelsm.design.priors.resolve import DEFAULT, Prior, Priors, matrix_prior
from dyadmelsm.design.random_effects import Effect
from dyadmelsm.formula.coding import Column
from dyadmelsm.probability.distributions import Distribution

_INERTIA_SD = 0.5
_USUAL_LEVEL_SD = 0.45  # of the predictor's whole SD


def system_of(design: Design, priors: Priors) -> tuple[Design, Priors]:
    """What an engine samples: the joint design if there is one."""
    design.check_not_retired()
    if design.joint is None:
        return design, priors
    return design.joint, _JointResolver(design, design.joint, priors).priors()


class _JointResolver:
    def __init__(self, design: Design, joint: Design, priors: Priors) -> None:
        self.design, self.joint, self.public = design, joint, priors
        self.each = dict(enumerate(priors.each))
        self.means: dict[int, Floats] = {}  # by person, of what each predictor's terms leave
        own = slice(design.n_free)
        self.weights, self.axes = np.eye(joint.n_free), np.eye(joint.n_free)
        self.start = np.zeros(joint.n_free)
        self.weights[own, own], self.axes[own, own], self.start[own] = (
            priors.weights,
            priors.axes,
            priors.start,
        )

    def priors(self) -> Priors:
        joint, unit = self.joint, self.joint.groupings[0]
        for k in joint.modelled:
            self._predictor(k)
        for effect in unit.effects:
            if effect.sd not in self.each:
                self._level(effect)
        for factor in unit.factors:
            own = [self.each[p] for p in factor.partials if p in self.each]
            prior = own[0].distribution if own else matrix_prior(joint)
            for place in {*factor.partials} - {*self.each, -1}:
                self._put(place, 0.0, prior.name, **prior.args)
        prior = matrix_prior(joint)
        for place in set(range(joint.n_free)) - set(self.each):
            self._put(place, 0.0, prior.name, **prior.args)
        basis, at = np.eye(len(unit.effects)), self.design.effects_in_joint
        basis[np.ix_(at, at)] = self.public.bases[0]
        return replace(
            self.public,
            each=tuple(self.each[place] for place in range(joint.n_free)),
            weights=self.weights,
            bases=(basis, *self.public.bases[1:]),
            start=self.start,
            axes=self.axes,
        )

    def _put(self, place: int, start: float, name: str, **args: float) -> None:
        parameter = self.joint.parameters[place]
        self.each[place] = Prior(
            Distribution.of(name, **args), DEFAULT, parameter.link, parameter.name
        )
        self.start[place] = start

    def _predictor(self, k: int) -> None:
        """Priors as wide as the predictor, and a start at rough least-squares estimates."""
        joint, index, outcome = self.joint, self.joint.index, self.joint.outcomes[k]
        predictor, total = joint.predictors[joint.part_of("mu", k)], _sd(outcome.values)
        residuals = np.full(joint.n_rows, np.nan)
        for intercept, *slopes in np.unique(predictor.coef, axis=1).T:
            rows = predictor.used & (predictor.coef[0, index.member] == intercept)
            rows = rows if rows.any() else predictor.used
            y, centre = outcome.values[rows], float(outcome.values[rows].mean())
            x = np.reshape([c.observed[rows] for c in predictor.columns[1:]], (-1, len(y))).T
            estimates = np.linalg.lstsq(x - x.mean(axis=0), y - centre)[0]
            residuals[rows] = y - centre - (x - x.mean(axis=0)) @ estimates
            self._put(
                intercept,
                centre - x.mean(axis=0) @ estimates,
                "Normal",
                mu=centre,
                sigma=2.5 * total,
            )
            self.axes[intercept, intercept] = total
            for place, column, own, estimate in zip(
                slopes, predictor.columns[1:], x.T, estimates, strict=True
            ):
                sd = _INERTIA_SD if column is inertia_column(predictor) else total / _sd(own)
                self._put(place, estimate, "Normal", sigma=sd)
                self.weights[intercept, place] = own.mean()
                self.axes[place, place], self.axes[intercept, place] = sd, -sd * own.mean()
        self.means[k] = person_means(residuals, index)
        if not outcome.steady:
            seen = index.person[predictor.used]
            freedom = max(len(seen) - len(np.unique(seen)), 1) / len(seen)
            residuals = (residuals - self.means[k][index.person]) / np.sqrt(freedom)
        log_sd, pairs = float(np.log(_sd(residuals))), residuals.reshape(-1, 2)
        products = np.nan_to_num(pairs.prod(axis=1))
        rho = np.clip(
            products.sum() / max(np.count_nonzero(products), 1) / _sd(residuals) ** 2, -0.9, 0.9
        )
        for kind, start, centre in (("sigma", log_sd, log_sd), ("rho", np.arctanh(rho), 0.0)):
            own_part = joint.predictors.get(joint.part_of(kind, k))
            for place in own_part.coef.ravel().tolist() if own_part else ():
                self._put(place, start, "Normal", mu=centre, sigma=1)

    def _level(self, effect: Effect) -> None:
        joint, k = self.joint, self.joint.predictors[effect.part].outcome
        total, counts = (
            _sd(joint.outcomes[k].values),
            np.bincount(joint.index.person[joint.seen(k)]),
        )
        noise = variance_of_mean(joint, k, self.start, 0, counts[counts > 0]).mean()
        between = np.sqrt(max(_sd(self.means[k]) ** 2 - noise, 0.01 * total**2))
        if joint.outcomes[k].name not in self.design.predicting_levels:
            self._put(effect.sd, np.log(between), "HalfStudentT", nu=4, sigma=total)
            return
        # Levels that hardly differ could have any slope, so these are kept from an SD of 0.
        centre = np.log(_USUAL_LEVEL_SD * total)
        self._put(effect.sd, np.log(between), "LogNormal", mu=centre, sigma=0.5)


def _sd(values: Floats) -> float:
    return float(np.nanstd(values)) or 1.0


def inertia_column(predictor: Predictor) -> Column | None:
    """Of a predictor's own model."""
    lags = (c for c in predictor.columns for x in c.latents if x.weights[0][0].lag == 1)
    return next(lags, None)


def variance_of_mean(
    joint: Design, k: int, values: Floats, member: int, counts: Integers
) -> Floats:
    """About how far the mean of so many of a predictor's values lies from the person's level."""
    mean = joint.predictors[joint.part_of("mu", k)]
    inertia: Floats | float = 0.0
    if column := inertia_column(mean):
        inertia = values[..., [mean.coef[mean.columns.index(column), member]]].clip(-0.9, 0.9)
    variance = np.exp(
        2 * values[..., [joint.predictors[joint.part_of("sigma", k)].coef[0, member]]]
    )
    return variance * np.minimum(1 / (counts * (1 - inertia) ** 2), 1 / (1 - inertia**2))
