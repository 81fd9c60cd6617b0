"""The plain record between an optimiser and a fit, with the distributions that its tests use."""

from dataclasses import dataclass

import numpy as np

from dyadmelsm._util.arrays import Floats, Integers, Mask


@dataclass(frozen=True, eq=False)
class Reference:
    """Satterthwaite's approximation or, with an `adjusted` covariance, Kenward and Roger's or a
    corrected sandwich's.

    The matrices are those of working coefficients; the reported ones are `basis` times these.
    """

    places: Integers  # of the coefficients, among all parameters
    basis: Floats
    covariance: Floats
    slopes: Floats  # of the covariance, in each variance parameter
    uncertainty: Floats  # the covariance of the variance parameters
    adjusted: Floats | None = None
    stated_df: float | None = None  # in place of either approximation
    # For a sandwich: the directions that one cluster decides, and which therefore have no error.
    of_one_cluster: Floats | None = None

    @classmethod
    def with_df(cls, places: Integers, basis: Floats, covariance: Floats, df: float) -> "Reference":
        no_slopes = np.empty((0, *covariance.shape))
        return cls(places, basis, covariance, no_slopes, np.empty((0, 0)), stated_df=df)

    @property
    def for_errors(self) -> Floats:
        return self.covariance if self.adjusted is None else self.adjusted

    def variances(self, weights: Floats) -> Floats:
        """Of the contrast in each row."""
        rows = weights @ self.basis
        variances = np.einsum("ij,jk,ik->i", rows, self.for_errors, rows)
        return np.where(self._untestable(rows), np.nan, variances)

    def _untestable(self, rows: Floats) -> Mask:
        if self.of_one_cluster is None:
            return np.zeros(len(rows), bool)
        return ((rows @ self.of_one_cluster.T) ** 2).sum(axis=1) > 1e-8 * (rows**2).sum(axis=1)

    def df(self, weights: Floats) -> Floats:
        """Of the contrast in each row. For one contrast, both methods have this form."""
        return self._df(weights @ self.basis)

    def _df(self, rows: Floats) -> Floats:
        if self.stated_df is not None:
            return np.full(len(rows), self.stated_df)
        change = np.einsum("rij,ij->ir", rows @ self.slopes, rows)
        variance = np.einsum("ij,ij->i", rows @ self.covariance, rows)
        with np.errstate(divide="ignore", invalid="ignore"):
            return 2 * variance**2 / np.einsum("ij,ij->i", change @ self.uncertainty, change)

    def f_test(self, weights: Floats, differences: Floats) -> tuple[float, float]:
        """F and its denominator df, for the rows of `weights` together."""
        rows, size = weights @ self.basis, len(weights)
        if self._untestable(rows).any():
            return np.nan, np.nan
        wald = differences @ np.linalg.solve(rows @ self.for_errors @ rows.T, differences) / size
        if size == 1 or self.stated_df is not None:
            return float(wald), float(self._df(rows)[0])
        if self.adjusted is None:
            return float(wald), self._pooled_df(rows)
        is_sandwich = self.of_one_cluster is not None
        scale, df = self._hotelling(rows) if is_sandwich else self._matched_moments(rows)
        return float(scale * wald), df

    def _pooled_df(self, rows: Floats) -> float:
        """Fai and Cornelius (1996): the F with the mean of the independent squared t's."""
        each = self._df(np.linalg.eigh(rows @ self.covariance @ rows.T)[1].T @ rows)
        if each.min() <= 2:
            return float(each.min())
        return float(2 + len(rows) / (1 / (each - 2)).sum())

    def _spreads(self, rows: Floats) -> tuple[float, float]:
        """How uncertain the rows' covariance is: Kenward and Roger's A1 and A2."""
        relative = np.linalg.solve(rows @ self.covariance @ rows.T, rows @ self.slopes @ rows.T)
        traces = np.trace(relative, axis1=1, axis2=2)
        a1 = traces @ self.uncertainty @ traces
        a2 = (self.uncertainty * np.einsum("iab,jba->ij", relative, relative)).sum()
        return float(a1), float(a2)

    def _hotelling(self, rows: Floats) -> tuple[float, float]:
        """The scale factor and df of T², for the Wishart matrix that varies as much as a sandwich."""
        q = len(rows)
        clusters = 2 * q * (q + 1) / sum(self._spreads(rows))
        df = clusters - q + 1
        return (df / clusters, df) if df > 0 else (np.nan, np.nan)

    def _matched_moments(self, rows: Floats) -> tuple[float, float]:
        """Kenward and Roger's (1997) scale factor and df, in their notation."""
        q, (a1, a2) = len(rows), np.array(self._spreads(rows))
        if np.isclose(a1, q * a2, rtol=1e-9, atol=0):
            # The F test is exact here, and the general form would be 0 / 0 at 2 and 4 df.
            return 1.0, float(2 * q / a2)
        b, g = (a1 + 6 * a2) / (2 * q), ((q + 1) * a1 - (q + 4) * a2) / ((q + 2) * a2)
        c1, c2, c3 = np.array([g, q - g, q + 2 - g]) / (3 * q + 2 * (1 - g))
        rho = ((1 - a2 / q) / (1 - c2 * b)) ** 2 * (1 + c1 * b) / (q * (1 - c3 * b))
        df = 4 + (q + 2) / (q * rho - 1)
        scale = df * (1 - a2 / q) / (df - 2)
        return (float(scale), float(df)) if df > 0 and scale > 0 else (np.nan, np.nan)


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
