"""The results of sampling: every table is a summary of draws."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from dyadmelsm._util.arrays import Floats, Integers
from dyadmelsm._util.draws import check_probability, describe_draws, p_direction, pooled
from dyadmelsm._util.seeds import Seed
from dyadmelsm.analysis import additions, apim, effect_sizes
from dyadmelsm.analysis.carry_over import bent_step_notes, half_life_notes
from dyadmelsm.analysis.contrasts import Contrast, Function, Statements, hypotheses
from dyadmelsm.analysis.day_level_error import day_level_error_notes
from dyadmelsm.analysis.effects import effects_table, latent_levels
from dyadmelsm.analysis.loo import cross_validation
from dyadmelsm.analysis.loo.cross_validation import CrossValidation
from dyadmelsm.analysis.missing_brackets import missing_bracket_notes
from dyadmelsm.analysis.pooled_draws import PooledDraws
from dyadmelsm.analysis.prediction import Prediction
from dyadmelsm.analysis.resolved_model import ResolvedModel
from dyadmelsm.analysis.results import InverseLink, Quantities, Results
from dyadmelsm.analysis.standardising import Persons, Standardiser
from dyadmelsm.analysis.stationarity import stationarity_notes
from dyadmelsm.analysis.summary import posterior_summary, scale_notes, standing_notes
from dyadmelsm.analysis.synchrony import implied_slopes
from dyadmelsm.design.design import LABELS, Design
from dyadmelsm.display.tables import number
from dyadmelsm.engines.nuts.diagnostics import Diagnostics, diagnose
from dyadmelsm.engines.nuts.draws import Draws
from dyadmelsm.engines.nuts.settings import Request
from dyadmelsm.errors import ConvergenceWarning, under_outcomes, warn

if TYPE_CHECKING:
    from dyadmelsm.engines.nuts.added import AddedTerms
    from dyadmelsm.engines.nuts.retries import Refit

type Rope = float | tuple[float, float] | None

# Shares of variance take as many draws as keep draws times rows under this.
_CELLS = 20_000_000
_LEAST_DRAWS = 1000
_IMPUTATIONS = 25
_DEFAULT_REQUEST = Request()


class PosteriorResults(Results):
    """`chains` is what the sampler left, and `draws` the same with the chains pooled."""

    is_bayesian = True
    method = "NUTS"
    diagnostics: Diagnostics

    def __init__(
        self, model: ResolvedModel, chains: Draws, diagnostics: Diagnostics | None = None
    ) -> None:
        super().__init__(model)
        self.chains, self.draws = chains, PooledDraws.of(chains)
        self.diagnostics = diagnostics or diagnose(self.design, self.priors, chains)
        self.extension = chains.extension
        self.added_names = [y for x in chains.added if x.is_listed for y in (x.name, *x.names)]
        self._loo: dict[str, CrossValidation] = {}

    @classmethod
    def sample(
        cls,
        model: ResolvedModel,
        seed: Seed,
        progressbar: bool,
        request: Request = _DEFAULT_REQUEST,
        terms: "AddedTerms | None" = None,
    ) -> Self:

        from dyadmelsm.engines.nuts.retries import sample_until_sound

        model = model.for_sampling()
        chains, diagnostics = sample_until_sound(
            model.design, model.priors, request, seed, progressbar, terms
        )
        if not diagnostics.ok:
            warn(repr(diagnostics), ConvergenceWarning)
        return cls(model, chains, diagnostics)

    @classmethod
    def of_run(cls, model: ResolvedModel, chains: Draws) -> Self:
        results = cls(model.for_sampling(), chains)
        if not results.diagnostics.ok:
            warn(repr(results.diagnostics), ConvergenceWarning)
        return results

    @cached_property
    def draws_for_rows(self) -> PooledDraws:
        return PooledDraws.with_unseen(self.chains)

    @cached_property
    def persons(self) -> Persons:
        return Persons.of_posterior(self.design, self.draws_for_rows)

    @cached_property
    def standardiser(self) -> Standardiser:
        persons = self.persons
        values = persons.draws.values[:, self.design.places_in(persons.design)]
        return Standardiser(self.draws_for_rows.imputed(self.design), values, persons)

    @property
    def draws_for_effects(self) -> PooledDraws:
        """All, unless a person's coefficients rest on latent levels, which fewer draws keep."""
        has_levels = any(latent.steady for latent in self.design.latents)
        return self.draws_for_rows if has_levels else self.draws

    @property
    def sampling(self) -> dict[str, Any]:
        return dict(self.chains.record)

    @property
    def prior_only(self) -> tuple[str, ...]:
        return self.diagnostics.prior_only

    @property
    def notes(self) -> list[str]:
        return [
            *self.model.remarks,
            *missing_bracket_notes(self.design),
            *self._unsettled,
            *standing_notes(self.design),
            *self._day_level_error,
            *additions.addition_notes(self.chains),
        ]

    @cached_property
    def _day_level_error(self) -> list[str]:
        return day_level_error_notes(self.model, self.draws.values)

    @cached_property
    def _unsettled(self) -> list[str]:
        bent = bent_step_notes(self.design, self.draws.values)
        return [*stationarity_notes(self.design, self.draws_for_rows), *bent]

    @property
    def overview(self) -> list[str]:
        record = self.sampling
        source = f"by {record['sampler']}" if "sampler" in record else f"seed {record['seed']}"
        run = f"{record['chains']} chains of {record['draws']:,} draws, {source}."
        doubts = [*self.model.unmodelled, *self._unsettled, *additions.addition_notes(self.chains)]
        return [*doubts, *standing_notes(self.design), run, self.diagnostics.verdict]

    @property
    def has_effects_in_mean(self) -> bool:
        return any(e.part == "mu" for g in self.design.groupings for e in g.effects)

    def seed_or_own(self, seed: Seed) -> Seed:
        return self.sampling["seed"] if seed is None else seed

    def tested_by(self, ddf: str | None) -> Self:
        if ddf is not None:
            raise ValueError("ddf is for likelihood fits. Leave it out.")
        return self

    def summary(self, prob: float) -> pd.DataFrame:
        table = posterior_summary(self.design, self.chains.values, self.diagnostics.table, prob)
        notes = [
            f"Posterior means and SDs, with {100 * prob:g}% intervals.",
            *scale_notes(self.design),
            *half_life_notes(self.design, self.draws.values),
        ]
        implied = [*self._slope_notes(), *self.reliability_notes]
        return self.table(table, [" ".join(notes), *implied, *self.diagnostics.notes], LABELS)

    def added_summary(self, prob: float) -> pd.DataFrame:
        return additions.added_summary(self.chains, prob)

    @property
    def reliability_notes(self) -> list[str]:
        each = {x.design.outcome.name: x.measurement for x in self.each}
        return under_outcomes({name: [x.reliability_note] if x else [] for name, x in each.items()})

    def _slope_notes(self) -> list[str]:
        if "rho" not in self.design.predictors:
            return []
        means = implied_slopes(self.design, self.draws.values).mean()
        slopes = ", ".join(f"{name} {number(mean)}" for name, mean in means.items())
        return [f"Same-occasion slopes that rho implies (fit.implied_slopes()): {slopes}."]

    def implied_slopes(self, prob: float) -> pd.DataFrame:
        return self.table(named_draws_table(implied_slopes(self.design, self.draws.values), prob))

    def contrasts(self, contrasts: list[Contrast], prob: float, rope: Rope = None) -> pd.DataFrame:
        return self.table(contrast_table(contrasts, self.draws.values, prob, rope))

    def hypotheses(self, text: Statements, prob: float, rope: Rope) -> pd.DataFrame:
        """They may name the variables that were added in PyMC."""
        names, added = additions.listed_draws(self.chains)
        values = np.hstack([self.draws.values, pooled(added)]) if names else self.draws.values
        return self.table(contrast_table(hypotheses(self.design, text, names), values, prob, rope))

    def apim(self, prob: float) -> pd.DataFrame:
        describe = partial(contrast_table, values=self.draws.values, prob=prob, rope=None)
        table, notes = apim.apim_table(self.standardiser, describe, prob, self.draws.values)
        return self.table(table, notes, apim.LABELS)

    def effects(self, prob: float) -> pd.DataFrame:
        design, draws = self.design, self.draws_for_effects
        table = effects_table(
            design, draws.values, draws.effects, prob, latent_levels(design, draws)
        )
        return self.table(table, hidden=["dyad", "person"])

    def icc(self, prob: float, by: str | None = None) -> pd.DataFrame:
        if by not in (None, "person"):
            raise ValueError(f'by is None or "person", not {by!r}.')
        shares = []
        for design, draws in self._imputations():
            own = effect_sizes.icc(design, draws.values)
            if by:
                labels, each = effect_sizes.icc_by_person(design, draws.values, draws.effects)
                own = pd.DataFrame(each, columns=labels)
            shares.append(own)
        return self.table(named_draws_table(pd.concat(shares), prob))

    def r2(self, prob: float) -> pd.DataFrame:
        shares = [effect_sizes.r2(design, draws.values) for design, draws in self._imputations()]
        each = (pd.concat(shares), self.standardiser.r2())
        return self.table(pd.concat([named_draws_table(x, prob) for x in each if not x.empty]))

    def _imputations(self) -> Iterator[tuple[Design, PooledDraws]]:
        """Sets of draws, each with one draw of the latent factors: stand-ins have other variances."""
        draws = self.draws_for_rows.thinned(max(_LEAST_DRAWS, _CELLS // self.design.n_rows))
        sets = min(_IMPUTATIONS, len(draws)) if draws.joint else 1
        for own in map(draws.take, np.array_split(np.arange(len(draws)), sets)):
            yield own.imputed(self.design), own

    def interval(self, linked: Function, back: InverseLink, prob: float) -> Floats:
        check_probability(prob)
        values, ends = self.draws.values, [(1 - prob) / 2, (1 + prob) / 2]
        # Without interpolation, since a t distribution's SD is infinite in some draws.
        return np.quantile(back(values, linked(values)), ends, axis=0, method="inverted_cdf")

    def _proportions(self, function: Quantities, prob: float, notes: Iterable[str]) -> pd.DataFrame:
        return self.table(named_draws_table(function(self.draws.values), prob), notes)

    def _predicted(self, asked: Prediction, kind: str, prob: float, seed: Seed) -> pd.DataFrame:
        pieces: list[pd.DataFrame] = []

        def summarise(positions: Integers, draws: Floats) -> None:
            pieces.append(pd.DataFrame(describe_draws(draws, prob), positions))

        asked.in_chunks(kind, self.draws_for_rows, np.random.default_rng(seed), summarise)
        found = pd.concat(pieces).reindex(range(len(asked.labels)))
        return asked.labels.assign(**{name: found[name].to_numpy() for name in found})

    def loo(
        self, unit: str | None = None, refit: bool = False, progressbar: bool = True
    ) -> CrossValidation:
        design, priors = self.design, self.priors
        unit = cross_validation.unit_asked(design, unit)
        additions.check_can_leave_out(self.extension, unit)
        if unit not in self._loo:
            result = cross_validation.loo(design, priors, self.chains, unit)
            self._loo[unit] = replace(result, not_converged=self.diagnostics.warning)
        result = self._loo[unit]
        if refit and result.warning:
            points = np.flatnonzero(~(result.pareto_k <= result.good_k))
            return cross_validation.with_refits(
                result, design, priors, self.chains, points, self._refit(progressbar)
            )
        return result

    def kfold(self, k: int, progressbar: bool) -> CrossValidation:
        return cross_validation.kfold(
            self.design, self.priors, self.chains, k, self._refit(progressbar)
        )

    def _refit(self, progressbar: bool) -> "Refit":
        remedy = "Use loo() without refit="
        additions.check_not_extended(self.extension, "A refit on other rows", remedy)
        from dyadmelsm.engines.nuts.retries import refitter

        return refitter(self.priors, self.chains, progressbar)


def with_rope(results: Results, rope: Rope) -> dict[str, Rope]:
    """The options of `contrasts`, for a call that serves both kinds of fit."""
    if rope is not None and not results.is_bayesian:
        raise ValueError("rope is for Bayesian fits. Leave it out.")
    return {} if rope is None else {"rope": rope}


def named_draws_table(draws: pd.DataFrame, prob: float) -> pd.DataFrame:
    return pd.DataFrame(describe_draws(draws.to_numpy(), prob), draws.columns.rename("name"))


def contrast_table(
    contrasts: list[Contrast], values: Floats, prob: float, rope: Rope
) -> pd.DataFrame:
    draws = np.column_stack([contrast.function(values) for contrast in contrasts])
    table = named_draws_table(pd.DataFrame(draws, columns=[c.name for c in contrasts]), prob)
    table["p_direction"] = p_direction(draws)
    signs = np.array([{">": 1, "<": -1}.get(contrast.relation, 0) for contrast in contrasts])
    if signs.any():
        table["probability"] = np.where(signs != 0, (draws * signs > 0).mean(axis=0), np.nan)
    if rope is not None:
        low, high = (-rope, rope) if isinstance(rope, int | float) else rope
        if not low < high:
            raise ValueError(f"rope is a half-width above 0, or (lower, upper), not {rope!r}.")
        table["p_rope"] = ((low <= draws) & (draws <= high)).mean(axis=0)
    return table
