"""The plain record between an optimiser and a fit."""

from dataclasses import dataclass

from dyadmelsm._util.arrays import Floats
from dyadmelsm.engines.likelihood.reference import Reference

ROUGH = 0.01


@dataclass(frozen=True, eq=False)
class Estimate:
    """Parameters are in the order of the design's table, on the scale on which they are reported.

    A correlation with an effect whose SD is zero is NaN, as is the covariance of any parameter on
    its boundary.
    """

    method: str  # "REML", "ML" or "GEE"
    values: Floats
    covariance: Floats
    log_likelihood: float
    effects: tuple[Floats, ...]  # each grouping's conditional modes, as (levels, effects)
    reference: Reference  # how tests of the mean's coefficients get their df
    problems: tuple[str, ...]  # why the numbers cannot be trusted
    singular: tuple[str, ...]  # each covariance matrix on its boundary, in words
    singular_terms: tuple[str, ...]  # the SDs of the effects that put it there
    points: int = 0  # of the quadrature, if there was one
    error: float = 0.0  # how far more points move the deviance
    notes: tuple[str, ...] = ()  # what to know of how it was found

    @property
    def restricted(self) -> bool:
        return self.method == "REML"

    @property
    def is_rough(self) -> bool:
        """Whether more quadrature points would change the deviance by an amount that matters."""
        return self.error > ROUGH

    @property
    def deviance(self) -> float:
        return -2 * self.log_likelihood
