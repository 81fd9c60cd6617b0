"""Draws from the priors."""

import numpy as np

from dyadmelsm.data.columns import Floats
from dyadmelsm.design.design import Design
from dyadmelsm.design.priors import Priors, partial_shapes
from dyadmelsm.terms.covariance import reported, root_from_partials
from dyadmelsm.terms.links import link


def draw_parameters(design: Design, priors: Priors, n: int, rng: np.random.Generator) -> Floats:
    """(n, parameters). Each prior gives its n evenly spaced quantiles, in an order of its own."""
    shares = (np.arange(n) + 0.5) / n
    quantiles: dict[object, Floats] = {}
    combined = np.empty((design.n_free, n))
    with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
        for j, (prior, shape) in enumerate(
            zip(priors.each, partial_shapes(design, priors), strict=True)
        ):
            key = (shape.name, *shape.args.values(), prior.link)
            if key not in quantiles:
                frozen = shape.frozen()
                low, high = frozen.cdf(prior.support)
                quantiles[key] = link(prior.link, frozen.ppf(low + shares * (high - low)), np)
            combined[j] = rng.permutation(quantiles[key])
        theta = np.linalg.solve(priors.weights, combined).T
        return reported(design, priors, theta, lambda f: root_from_partials(theta, f), np)
