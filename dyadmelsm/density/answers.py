"""From the latent scale to answers as people give them."""

import numpy as np
from scipy import special

from dyadmelsm._util.arrays import Floats, Integers
from dyadmelsm.density.observation import Observation, cut_points


def _categories(rows: Observation, at: Integers) -> tuple[Floats, Floats] | None:
    """The possible answers and the thresholds between them, (..., rows, thresholds); if discrete."""
    design, response = rows.design, rows.design.response
    if response.labels:
        cuts = cut_points(design, rows.values, np)[..., design.index.member[at], 1:-1]
        return np.array(response.codes), cuts
    if response.step and np.isfinite(response.bounds).all():
        low, high = response.bounds
        codes = np.linspace(low, high, max(2, round((high - low) / response.step) + 1))
        return codes, (codes[1:] + codes[:-1]) / 2
    return None


def drawn(
    rows: Observation, at: Integers, mu: Floats, sigma: Floats, z: Floats, rng: np.random.Generator
) -> Floats:
    """The answers of the rows `at`, for standardised residuals z."""
    response = rows.design.response
    if response.link == "log":
        mean, alpha = np.exp(np.minimum(mu, 30)), rows.alpha(at)
        return rng.poisson(
            mean if alpha is None else np.minimum(rng.gamma(alpha, mean / alpha), 1e15)
        ).astype(float)
    if response.link == "logit":
        z = special.log_ndtr(z) - special.log_ndtr(-z)
    latent = mu + sigma * z
    if response.labels and (found := _categories(rows, at)):
        return found[0][(latent[..., None] > found[1]).sum(axis=-1)]
    if response.step:
        origin = rows.design.y[0] if np.isinf(response.bounds[0]) else response.bounds[0]
        latent = origin + response.step * np.round((latent - origin) / response.step)
    return np.clip(latent, *response.bounds)


def expected(rows: Observation, at: Integers, mu: Floats, sigma: Floats) -> Floats:
    """The mean answer: for a binary outcome the probability of the event."""
    response = rows.design.response
    if response.link == "log":
        return np.exp(mu)
    if found := _categories(rows, at):
        codes, cuts = found
        share = special.expit if response.link == "logit" else special.ndtr
        return codes[0] + sum(
            step * share((mu - cuts[..., k]) / sigma) for k, step in enumerate(np.diff(codes))
        )
    mean = mu
    for sign, end in zip((1, -1), response.bounds, strict=True):
        if np.isfinite(end):
            beyond = sign * (end - mu) / sigma
            mean = mean + sign * sigma * (
                beyond * special.ndtr(beyond) + np.exp(-(beyond**2) / 2) / np.sqrt(2 * np.pi)
            )
    return mean
