"""A Bayesian fit."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import pandas as pd
import xarray as xr

from dyadmelsm.api.model import Model
from dyadmelsm.bayes.draws import Draws
from dyadmelsm.design.design import LABELS
from dyadmelsm.output import storage
from dyadmelsm.output.text import equations, title
from dyadmelsm.results.diagnostics import Diagnostics, diagnose
from dyadmelsm.results.effects import effects_table
from dyadmelsm.results.inference_data import inference_data
from dyadmelsm.results.summary import posterior_summary, scale_notes, standing_notes
from dyadmelsm.results.synchrony import implied_slopes
from dyadmelsm.results.tables import Table, describe_draws, number, pooled, wrapped


class Fit:
    """The posterior of a model, from :meth:`Model.fit` or :func:`load`.

    Attributes
    ----------
    model
        The :class:`Model` that was fitted.
    diagnostics
        ``.ok``, and each problem in words with its remedy.
    """

    def __init__(self, model: Model, draws: Draws, diagnostics: Diagnostics | None = None) -> None:
        self.model, self._design, self._draws = model, model._design, draws
        self.diagnostics = diagnostics or diagnose(self._design, model._priors, draws)
        self._values = pooled(draws.values)
        self._effects = [pooled(effects) for effects in draws.effects]

    @property
    def sampling(self) -> dict[str, Any]:
        """The settings of the run that was kept, its ``seed``, and the ``seconds`` of all runs."""
        return dict(self._draws.record)

    @cached_property
    def idata(self) -> xr.DataTree:
        """The draws, the sampler's statistics and the outcome, for ArviZ."""
        status = " ".join([f"{title(self._design)}.", self.diagnostics.verdict])
        return inference_data(self._design, self._draws, status)

    def _table(
        self, frame: pd.DataFrame, notes: Iterable[str] = (), hidden: Iterable[str] = ()
    ) -> pd.DataFrame:
        return Table.of(
            frame, self.diagnostics.warning, [*notes, *standing_notes(self._design)], hidden
        )

    def summary(self, prob: float = 0.95) -> pd.DataFrame:
        """One row for each parameter: posterior mean, SD and equal-tailed interval, unrounded."""
        table = posterior_summary(self._design, self._draws.values, self.diagnostics.table, prob)
        notes = [
            f"Posterior means and SDs, with {100 * prob:g}% intervals.",
            *scale_notes(self._design),
        ]
        return self._table(
            table, [" ".join(notes), *self._slope_notes(), *self.diagnostics.notes], LABELS
        )

    def effects(self, prob: float = 0.95) -> pd.DataFrame:
        """Each person's or group's own coefficients, with intervals.

        ``estimate`` is the whole coefficient: the fixed effect, what the person's steady predictors
        add to it, and the random effect. ``deviation`` is the random effect alone.
        """
        table = effects_table(self._design, self._values, self._effects, prob)
        return self._table(table, hidden=["dyad", "person"])

    def implied_slopes(self, prob: float = 0.95) -> pd.DataFrame:
        """The slope on the partner's same-day outcome that ``rho`` implies, with no influence at all.

        It is rho × own SD / partner's SD, for a couple at the average of every predictor.
        """
        slopes = implied_slopes(self._design, self._values)
        table = pd.DataFrame(describe_draws(slopes.to_numpy(), prob), slopes.columns.rename("name"))
        return self._table(table)

    def _slope_notes(self) -> list[str]:
        if "rho" not in self._design.predictors:
            return []
        means = implied_slopes(self._design, self._values).mean()
        slopes = ", ".join(f"{name} {number(mean)}" for name, mean in means.items())
        return [f"Same-occasion slopes that rho implies (fit.implied_slopes()): {slopes}."]

    def save(self, path: storage.PathLike) -> None:
        """Writes one netCDF file, which holds the data too. :func:`load` reads it."""
        model = self.model
        storage.save_fit(
            path, model._spec, self._design, model._priors, self._draws, self.diagnostics.verdict
        )

    def __repr__(self) -> str:
        record = self.sampling
        run = f"{record['chains']} chains of {record['draws']:,} draws, seed {record['seed']}."
        lines = [title(self._design), *wrapped(equations(self.model.formula, self._design), "  ")]
        lines += wrapped([*standing_notes(self._design), run, self.diagnostics.verdict])
        return "\n".join(lines)


def load(path: storage.PathLike) -> Fit:
    """Reads a fit that :meth:`Fit.save` wrote, in this or any earlier version. It runs no code."""
    groups = storage.read_groups(path)
    model = Model._of(*storage.load_model(groups["/model"]))
    return Fit(model, storage.load_draws(groups, model._design))
