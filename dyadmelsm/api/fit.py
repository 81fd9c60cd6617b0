"""A Bayesian fit."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from dyadmelsm._util.arrays import Floats
from dyadmelsm._util.draws import pooled, thinned
from dyadmelsm._util.seeds import Seed
from dyadmelsm.analysis import answers, apim, binary, contrasts, effect_sizes
from dyadmelsm.analysis.checks.check import Check
from dyadmelsm.analysis.effects import effects_table
from dyadmelsm.analysis.estimates import Estimates
from dyadmelsm.analysis.inference_data import inference_data
from dyadmelsm.analysis.loo import cross_validation
from dyadmelsm.analysis.loo.cross_validation import CrossValidation
from dyadmelsm.analysis.prediction import Prediction
from dyadmelsm.analysis.summary import posterior_summary, scale_notes, standing_notes
from dyadmelsm.analysis.synchrony import implied_slopes
from dyadmelsm.api.model import Model
from dyadmelsm.api.publishing import Publishable
from dyadmelsm.data.dyad_data import DyadData
from dyadmelsm.design.design import LABELS
from dyadmelsm.display.sections import Displayed, Section
from dyadmelsm.display.tables import ResultTable, number
from dyadmelsm.engines.nuts.diagnostics import Diagnostics, diagnose
from dyadmelsm.engines.nuts.draws import Draws
from dyadmelsm.engines.nuts.retries import refitter
from dyadmelsm.io.readers import Source
from dyadmelsm.output import checks, storage
from dyadmelsm.output.plots.fit_plots import Plots
from dyadmelsm.output.text import equations, title

if TYPE_CHECKING:
    from dyadmelsm.api.likelihood_fit import LikelihoodFit

type Rope = float | tuple[float, float] | None

_CELLS = 20_000_000


class Fit(Publishable, Displayed):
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
        self._loo: dict[str, CrossValidation] = {}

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
        every = [*notes, *self.model._remarks, *standing_notes(self._design)]
        return ResultTable.of(frame, self.diagnostics.warning, every, hidden)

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
        return self._table(
            answers.named_draws_table(implied_slopes(self._design, self._values), prob)
        )

    def hypothesis(
        self, text: str | Sequence[str], prob: float = 0.95, rope: Rope = None
    ) -> pd.DataFrame:
        """Statements about parameters by name, such as ``"x[woman] > x[man]"``.

        The estimate is the left side minus the right. ``probability`` is that of an inequality, and
        ``p_rope`` that of a difference within `rope`, a half-width or ``(lower, upper)``.
        """
        return self._contrasts(contrasts.hypotheses(self._design, text), prob, rope)

    def partner_differences(self, prob: float = 0.95, rope: Rope = None) -> pd.DataFrame:
        """The first role's parameter minus the second's, for each that both have."""
        return self._contrasts(contrasts.partner_differences(self._design), prob, rope)

    def slopes(
        self, x: str, at: Mapping[str, Any] | None = None, prob: float = 0.95, rope: Rope = None
    ) -> pd.DataFrame:
        """The slope of term `x` at values of the terms that it interacts with.

        `at` maps such a term, as written, to values in its own units. By default they are its mean
        and one SD to either side, or each of its levels.
        """
        return self._contrasts(contrasts.slopes(self.model._spec, self._design, x, at), prob, rope)

    def _contrasts(self, found: list[contrasts.Contrast], prob: float, rope: Rope) -> pd.DataFrame:
        return self._table(answers.contrast_table(found, self._values, prob, rope))

    def _thinned(self, cells: int) -> tuple[Floats, list[Floats]]:
        """At least 1,000 evenly spaced draws, and more while draws times rows stay under `cells`."""
        kept = thinned(len(self._values), max(1000, cells // self._design.n_rows))
        return self._values[kept], [effects[kept] for effects in self._effects]

    def icc(self, by: str | None = None, prob: float = 0.95) -> pd.DataFrame:
        """The share of the unexplained variance that lies between persons, or other groups.

        With ``by="person"``, each person's own, from their own variance within.
        """
        values, effects = self._thinned(_CELLS)
        if by not in (None, "person"):
            raise ValueError(f'by is None or "person", not {by!r}.')
        shares = effect_sizes.icc(self._design, values)
        if by:
            labels, draws = effect_sizes.icc_by_person(self._design, values, effects)
            shares = pd.DataFrame(draws, columns=labels)
        return self._table(answers.named_draws_table(shares, prob))

    def r2(self, prob: float = 0.95) -> pd.DataFrame:
        """The share of variance that fixed effects explain (marginal), and with random ones."""
        return self._table(
            answers.named_draws_table(effect_sizes.r2(self._design, self._thinned(_CELLS)[0]), prob)
        )

    @property
    def _has_effects(self) -> bool:
        return any(e.part == "mu" for g in self._design.groupings for e in g.effects)

    def odds_ratios(self, prob: float = 0.95) -> pd.DataFrame:
        """The exponentials of a logit model's posterior means, and of their intervals."""
        table, note = binary.odds_ratios(self._design, self.summary(prob), self._has_effects)
        return self._table(table, [note], ["term", "partner"])

    def probabilities(
        self, at: Mapping[str, Any] | None = None, prob: float = 0.95
    ) -> pd.DataFrame:
        """A binary outcome's probability for a typical couple, and averaged over couples.

        `at` maps terms, as written, to values. Other numbers are held at their means, and other
        categories take each level.
        """
        asked = binary.Probabilities.of(self._design, at, self._has_effects)
        return self._table(answers.named_draws_table(asked(self._values), prob), asked.notes)

    def apim(self, prob: float = 0.95) -> pd.DataFrame:
        """Actor and partner effects, their sum and difference, their ratio k, and its pattern."""
        describe = partial(answers.contrast_table, values=self._values, prob=prob, rope=None)
        table, notes = apim.apim_table(self._design, describe, prob, self._values)
        return self._table(table, notes, apim.LABELS)

    def distinguishability(self, progressbar: bool = True) -> pd.DataFrame:
        """Whether the roles differ, overall and by block, by LOO. It fits up to four more models."""
        from dyadmelsm.api.distinguishability import by_cross_validation

        return by_cross_validation(self, random_seed=self.sampling["seed"], progressbar=progressbar)

    @property
    def plot(self) -> Plots:
        """Figures, such as ``fit.plot.lines("x")`` and ``fit.plot.coefficients()``."""
        found = Estimates(self.model._spec, self._design, self._values, self._effects)
        return Plots(found, self.diagnostics.warning, self.summary, self.apim, _ppc=self.ppc)

    def predict(
        self,
        data: Source | DyadData | None = None,
        kind: str = "mean",
        days: int | None = None,
        prob: float = 0.95,
        random_seed: Seed = None,
    ) -> pd.DataFrame:
        """Predictions with intervals, one for each row.

        Parameters
        ----------
        data
            Rows of known or new couples; by default the fitted ones. A new couple's random effects
            are drawn from the population. Columns that are left out are taken from the same fitted
            row or, if they never change, from the same person.
        kind
            The ``"mean"``, the within-person ``"sd"``, a new ``"response"``, or the ``"latent"``
            mean: on the link's scale, and before a rating scale's steps and ends.
        days
            In place of `data`: so many days after each couple's last, each feeding on those before.
        """
        prediction = Prediction.of(self.model._spec, self._design, data, days)
        rng = np.random.default_rng(random_seed)
        table = answers.prediction_table(prediction, kind, self._values, self._effects, rng, prob)
        return self._table(table, prediction.notes)

    def ppc(self, draws: int = 400, random_seed: Seed = None) -> Check:
        """Diaries replicated from the posterior, beside the real one; and LOO-PIT.

        Without a seed it takes the fit's, so the verdict is the same each time.
        """
        seed = self.sampling["seed"] if random_seed is None else random_seed
        kept = thinned(len(self._values), checks.checked_draws(draws))
        drawn = (self._values[kept], [effects[kept] for effects in self._effects])
        return checks.posterior_check(
            self.model._spec, self._design, drawn, self._thinned(0), seed, self._table
        )

    def prior_sensitivity(self) -> Check:
        """How much each posterior moves when priors or likelihood are slightly power-scaled."""
        spec, priors = self.model._spec, self.model._priors
        return checks.sensitivity_check(spec, self._design, priors, self._draws, self._table)

    def loo(
        self, unit: str | None = None, refit: bool = False, progressbar: bool = True
    ) -> CrossValidation:
        """Leave-one-out cross-validation, by Pareto-smoothed importance sampling.

        Parameters
        ----------
        unit
            What to leave out: an ``"occasion"`` of a couple (the default with ``rho``), one
            ``"observation"`` (otherwise), or a whole ``"dyad"`` (the default for one occasion).
        refit
            Whether to fit again without each unit whose Pareto k is too high.
        """
        design, priors = self._design, self.model._priors
        unit = unit or cross_validation.default_unit(design)
        if unit not in self._loo:
            found = cross_validation.loo(design, priors, self._draws, unit)
            self._loo[unit] = replace(found, not_converged=self.diagnostics.warning)
        found = self._loo[unit]
        if refit and found.warning:
            points = np.flatnonzero(~(found.pareto_k <= found.good_k))
            return cross_validation.with_refits(
                found, design, priors, points, refitter(priors, self._draws, progressbar)
            )
        return found

    def kfold(self, k: int = 10, progressbar: bool = True) -> CrossValidation:
        """Cross-validation by fitting again without each of `k` folds of whole couples."""
        priors = self.model._priors
        return cross_validation.kfold(
            self._design, priors, self._draws, k, refitter(priors, self._draws, progressbar)
        )

    def second_stage(
        self, formula: str, prob: float = 0.95, random_seed: Seed = None, progressbar: bool = True
    ) -> pd.DataFrame:
        """A later outcome, regressed on each person's own effects with their uncertainty.

        In the formula ``mu``, ``sigma`` and ``rho`` are the person's level, log SD and Fisher z;
        ``mu(x)`` is their slope on x, and ``partner(sigma)`` the partner's log SD. For example,
        ``"later ~ mu + sigma + baseline"``. With covariates the diary's model is fitted again, with
        them as predictors of these effects, since their coefficients would be biased otherwise.
        """
        from dyadmelsm.api.second_stage import second_stage

        return second_stage(
            self,
            formula,
            prob,
            self.sampling["seed"] if random_seed is None else random_seed,
            progressbar,
        )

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

    def _sections(self) -> list[Section]:
        record = self.sampling
        run = f"{record['chains']} chains of {record['draws']:,} draws, seed {record['seed']}."
        lines = [*standing_notes(self._design), run, self.diagnostics.verdict]
        return [Section(title(self._design), lines, equations(self.model.formula, self._design))]


def load(path: storage.PathLike) -> "Fit | LikelihoodFit":
    """Reads a fit that :meth:`Fit.save` wrote, in this or any earlier version. It runs no code."""
    groups = storage.read_groups(path)
    model = Model._of(*storage.load_model(groups["/model"]))
    if "/estimate" in groups:
        from dyadmelsm.api.likelihood_fit import LikelihoodFit

        fit: Fit | LikelihoodFit = LikelihoodFit._from_groups(model, groups)
    else:
        fit = Fit(model, storage.load_draws(groups, model._design))
    fit._saved_by = groups["/"].attrs["dyadmelsm_version"]
    return fit
