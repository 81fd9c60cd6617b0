"""Running a second stage, after making the first agree with it."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from dyadmelsm._util.seeds import Seed
from dyadmelsm.analysis.posterior_results import PosteriorResults
from dyadmelsm.analysis.resolved_model import ResolvedModel
from dyadmelsm.analysis.second_stage.later_columns import with_later_columns
from dyadmelsm.analysis.second_stage.regressors import SecondStage
from dyadmelsm.analysis.summary import dropped_rows, sample_size
from dyadmelsm.data.dyad_data import DyadData
from dyadmelsm.display.tables import ResultTable
from dyadmelsm.errors import DataError, listing
from dyadmelsm.formula.formula import Formula
from dyadmelsm.io.readers import Source


def second_stage(
    fit: PosteriorResults,
    formula: str,
    prob: float,
    seed: Seed,
    progressbar: bool,
    data: Source | DyadData | None = None,
) -> pd.DataFrame:
    stage, rng = SecondStage.of(formula, fit.design), np.random.default_rng(fit.seed_or_own(seed))
    spec, joined = with_later_columns(fit.spec, fit.design, stage.names, data)
    stage.check(spec, fit.design)
    notes = ["mu is the person's level, sigma the log of their SD, and rho the couple's Fisher z."]
    model, added = _with_covariates(replace(fit.model, spec=spec), stage)
    if added:
        fit = PosteriorResults.sample(model, rng, progressbar)
        notes.append(f"The diary's model was fitted again with {listing(added, 12)}.")
    table, persons, settled = stage.fit(model.spec, fit.design, fit.draws_for_effects, prob, rng)
    warning = (
        fit.diagnostics.warning
        or "NOT CONVERGED. The effects are too uncertain to tell apart; use fewer." * (not settled)
    )
    notes += [f"{sample_size(persons)}.", *dropped_rows(persons), *joined]
    return ResultTable.of(table, warning, notes, hidden=["kind", "term", "partner"])


def _with_covariates(model: ResolvedModel, stage: SecondStage) -> tuple[ResolvedModel, list[str]]:
    """Effects are shrunk towards what the first stage expects, which must know the covariates."""
    added = []
    for named in stage.effects:
        effect = next(
            e
            for e in model.design.groupings[0].effects
            if (e.part, e.column.label) == (named.part, named.label)
        )
        for term in stage.covariates:
            wrapper = (
                "dyad_mean({})"
                if named.part == "rho"
                else "partner({})"
                if named.of_partner
                else "{}"
            )
            factors = [*map(str, effect.column.term.factors), *map(wrapper.format, term.factors)]
            texts = dict(zip(model.spec.formula.parts, model.spec.formula.texts, strict=True))
            texts[named.part] += f" + {':'.join(factors)}"
            # Refused as collinear where the model holds the covariate already, in another form.
            with suppress(DataError):
                larger = ResolvedModel.of(replace(model.spec, formula=Formula(*texts.values())))
                if larger.design.names != model.design.names:
                    model = larger
                    added.append(f"{':'.join(factors)} in {named.part}")
    return model, added
