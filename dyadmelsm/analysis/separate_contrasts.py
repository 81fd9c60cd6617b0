"""Functions of the parameters of independent fits, such as the product of two paths."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from dyadmelsm._util.arrays import Floats, Integers, Mask
from dyadmelsm._util.draws import check_probability
from dyadmelsm.analysis.contrasts import Contrast, Function, parameter
from dyadmelsm.analysis.likelihood.results import LikelihoodResults
from dyadmelsm.analysis.likelihood.wald import covariance_of, sided_tests
from dyadmelsm.engines.likelihood.estimate import Estimate

DRAWS = 200_000  # a limit's own error is then under 1% of the standard error
_CHUNK = 20_000
_SIDES = {"=": 0, ">": 1, "<": -1}


@dataclass(frozen=True, eq=False)
class SeparateContrasts:
    """`places` has each fit's parameters among those of the whole `estimate`.

    Each fit gives its own share of a function's variance, with degrees of freedom. A function of
    several fits' coefficients that is not linear gets a Monte Carlo interval (Preacher & Selig, 2012).
    """

    each: Sequence[LikelihoodResults]
    places: Sequence[Integers]
    estimate: Estimate

    @cached_property
    def _centre(self) -> Floats:
        return np.nan_to_num(self.estimate.values)

    def table(
        self, contrasts: Sequence[Contrast], prob: float, draws: int = DRAWS
    ) -> tuple[pd.DataFrame, list[str]]:
        """With its notes."""
        check_probability(prob)
        reads, is_curved = map(
            np.array, zip(*(self._probed(c.function) for c in contrasts), strict=True)
        )
        touches = np.column_stack([reads[:, places].any(axis=1) for places in self.places])
        shares = [self._share(k, contrasts, prob) for k in range(len(self.each))]
        variances = np.where(touches, np.column_stack([x["std_error"] ** 2 for x in shares]), 0)
        dfs = np.where(touches, np.column_stack([x["df"] for x in shares]), np.inf)
        # A correlation that is undefined makes the estimate so, in its own fit's share.
        estimate = np.mean([x["estimate"] for x in shares], axis=0)
        side = np.array([_SIDES[contrast.relation] for contrast in contrasts])
        table = _tests(contrasts, estimate, variances, dfs, prob)
        of_means = ~np.delete(reads, self.estimate.reference.places, axis=1).any(axis=1)
        simulated = (
            is_curved & of_means & (touches.sum(axis=1) > 1) & np.isfinite(table["std_error"])
        )
        notes = ["The p value of a statement with < or > is one-sided."] if side.any() else []
        if np.isinf(table["df"][~simulated]).any():
            notes.append("Infinite df mark z tests by the delta method.")
        if not simulated.any():
            return table, notes
        noise = self._noise(reads[simulated].any(axis=0), draws)
        for row in np.flatnonzero(simulated).tolist():
            found = self._simulated(contrasts[row].function, noise, dfs[row])
            # As if one more draw fell on each side, so that no p value is 0.
            below, above = ((1 + x.sum()) / (1 + draws) for x in (found <= 0, found >= 0))
            p_value = {0: min(1, 2 * below, 2 * above), 1: below, -1: above}[side[row]]
            limits = np.quantile(found, [(1 - prob) / 2, (1 + prob) / 2])
            table.iloc[row, 2:] = [*limits, np.nan, np.nan, p_value]
        notes.append(
            f"Products of paths have Monte Carlo intervals and p values from {draws:,} draws, and "
            "standard errors by the delta method."
        )
        return table, notes

    def _probed(self, function: Function) -> tuple[Mask, bool]:
        """Which parameters it reads, and whether it is curved in them."""
        centre, errors = self._centre, np.sqrt(np.abs(np.diag(self.estimate.covariance)))
        steps = np.where(errors > 0, errors, 1e-3) * np.random.default_rng(0).uniform(
            0.1, 0.2, len(centre)
        )
        points = np.vstack([centre, centre + steps, centre - steps, centre + np.diag(steps)])
        with np.errstate(all="ignore"):
            middle, up, down, *each = function(points)
        return np.array(each) != middle, not abs(up + down - 2 * middle) <= 1e-9 * abs(up - down)

    def _share(self, k: int, contrasts: Sequence[Contrast], prob: float) -> pd.DataFrame:
        """As functions of one fit's parameters, with the others at their estimates."""

        def of_own(contrast: Contrast) -> Contrast:
            def function(own: Floats) -> Floats:
                values = np.tile(self._centre, (len(own), 1))
                values[:, self.places[k]] = own
                return contrast.function(values)

            return Contrast(contrast.name, function)

        return self.each[k].contrasts([of_own(contrast) for contrast in contrasts], prob)

    def _noise(self, needed: Mask, draws: int) -> list[tuple[Integers, Floats]]:
        """For each fit, the places needed and normal draws with the covariance of its own tests."""
        rng, noise = np.random.default_rng(0), []
        for own, places in zip(self.each, self.places, strict=True):
            used = np.flatnonzero(needed[places])
            root = _covariance_root(own, used) if len(used) else np.empty((0, 0))
            noise.append((places[used], root @ rng.standard_normal((len(used), draws))))
        return noise

    def _simulated(
        self, function: Function, noise: Sequence[tuple[Integers, Floats]], dfs: Floats
    ) -> Floats:
        """Each fit's coefficients follow a t distribution, with the df that it has for this function."""
        rng, draws, found = np.random.default_rng(1), noise[0][1].shape[1], []
        values = np.tile(self._centre[:, None], min(draws, _CHUNK))
        for start in range(0, draws, _CHUNK):
            size = min(_CHUNK, draws - start)
            for (places, normal), df in zip(noise, dfs, strict=True):
                stretch = np.sqrt(df / rng.chisquare(df, size)) if np.isfinite(df) else 1.0
                values[places, :size] = (
                    self._centre[places, None] + normal[:, start : start + size] * stretch
                )
            found.append(function(values[:, :size].T))
        return np.concatenate(found)


def _tests(
    contrasts: Sequence[Contrast], estimate: Floats, variances: Floats, dfs: Floats, prob: float
) -> pd.DataFrame:
    """Of sums of independent shares, with Satterthwaite's df."""
    variance = variances.sum(axis=1)
    with np.errstate(divide="ignore", invalid="ignore"):
        df = variance**2 / (variances**2 / dfs).sum(axis=1)
        return sided_tests(contrasts, estimate, np.sqrt(variance), df, prob)


def _covariance_root(own: LikelihoodResults, places: Integers) -> Floats:
    size = np.sqrt(np.diag(own.estimate.covariance)[places])
    covariance = covariance_of(own.contrasts, list(map(parameter, places)), size)
    spread, directions = np.linalg.eigh(covariance / np.outer(size, size))
    # The symmetric root, which unlike the directions is the same on every processor.
    return size[:, None] * (directions * np.sqrt(spread.clip(0))) @ directions.T
