"""Rast & Ferrer's (2018) sequence of models, derived from the final one."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dyadmelsm._util.arguments import checks_arguments
from dyadmelsm.analysis.posterior_results import PosteriorResults
from dyadmelsm.api.fit import Fit
from dyadmelsm.api.load import load
from dyadmelsm.api.model import Model
from dyadmelsm.design.measurement import check_exact
from dyadmelsm.design.priors.stated import PAPER
from dyadmelsm.display.canvas import Target
from dyadmelsm.display.sections import Displayed, Section
from dyadmelsm.errors import DataError, FormulaError
from dyadmelsm.formula.formula import Formula
from dyadmelsm.output.files import PathLike, checked_target
from dyadmelsm.output.plots.comparison import Comparison
from dyadmelsm.output.storage.fingerprint import same_model
from dyadmelsm.output.storage.kept_columns import Keep, kept_names
from dyadmelsm.workflow.compare import cross_validate, loo_table, presented

_PAPERS_WIDTH = 0.5
_NO_EFFECT_ON_DRAWS = ("cores", "progressbar")


@checks_arguments
@dataclass(frozen=True, eq=False, repr=False)
class SequenceFit(Mapping[str, Fit], Displayed):
    """The fits by name, and the table that compares them.

    Attributes
    ----------
    table
        The paper's Table 1: deviance (-2 × elpd), PSIS-LOO with its SE, and each model's
        difference from the one before.
    reused
        The fits that were read from the folder.
    """

    fits: dict[str, Fit]
    table: Comparison
    reused: tuple[str, ...]

    def __getitem__(self, name: str) -> Fit:
        return self.fits[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.fits)

    def __len__(self) -> int:
        return len(self.fits)

    def plot(self, ax: Target = None) -> Any:
        """Each model's gain in elpd over the one before, with its standard error."""
        return self.table.plot(ax)

    def _sections(self) -> list[Section]:
        return [Section(table=self.table)]


@checks_arguments
class MELSMSequence(Displayed):
    """The empty, mixed, MELSM 1, 2 and 3 models, all on the final model's rows.

    A step that would repeat the one before is left out.

    Attributes
    ----------
    models
        The models by name.
    """

    def __init__(self, model: Model) -> None:
        remedy = "Fit your own steps, and use dm.compare"
        model._pymc.check_plain("The sequence", remedy)
        model._design.check_one_outcome("The sequence", remedy)
        check_exact(model._design, "The sequence", remedy)
        final = model._resolved
        final = final.for_sampling() if final.spec.family.for_likelihood else final
        spec = replace(final.spec, rows_of=final.spec.rows_of or model.formula)
        has_scale = final.design.family.is_numeric and final.design.family.is_coarse
        self.models: dict[str, Model] = {}
        seen = []
        for name, formula in _steps(model).items():
            step = Model._built(replace(spec, formula=formula))
            if has_scale:
                # The steps and ends that the final model needs hold for all, or LOO could not compare.
                step = Model._around(step._resolved.with_scale_of(final))
            if step._design.names not in seen:
                self.models[name] = step
                seen.append(step._design.names)

    def fit(
        self,
        folder: PathLike | None = None,
        unit: str | None = None,
        keep: Keep = None,
        **options: Any,
    ) -> SequenceFit:
        """Fits each model from where the last one ended; MELSM 3 takes its priors from the last.

        Parameters
        ----------
        folder
            Where to keep each finished fit. A later call fits again only those whose data,
            formulas, priors or options changed, or that did not converge.
        unit
            As in :meth:`Fit.loo`.
        keep
            As in :meth:`Fit.save`: the columns that the folder's files hold beside the models' own.
        options
            As in :meth:`Model.fit`.
        """
        asked = {
            key: repr(value) for key, value in options.items() if key not in _NO_EFFECT_ON_DRAWS
        }
        paths = self._paths(folder)
        if keep is not None and not paths:
            raise ValueError("keep= names columns for the files of folder=. Pass folder= as well.")
        columns = kept_names(next(iter(self.models.values()))._spec, keep)
        fits: dict[str, Fit] = {}
        reused = []
        for name, model in self.models.items():
            model._pymc.check_plain("The sequence", "Fit your own steps, and use dm.compare")
            if fits:
                model = _following(model, list(fits.values())[-1], informed=name == "MELSM 3")
            fit = _kept(paths[name], model, asked) if paths else None
            if fit:
                reused.append(name)
            # A fit that is reused is written again if its file holds other columns than asked.
            is_saved = fit is not None and set(_columns(fit.model)) == set(columns)
            fit = fit or model.fit(**options)
            chains = replace(fit._draws, record={**fit.sampling, "asked": asked})
            fits[name] = Fit(model, PosteriorResults(model._resolved, chains, fit.diagnostics))
            if paths and not is_saved:
                fits[name].save(paths[name], columns)
        return SequenceFit(fits, _table(fits, unit), tuple(reused))

    def _paths(self, folder: PathLike | None) -> dict[str, Path]:
        if folder is None:
            return {}
        place = Path(folder).expanduser()
        if place.is_file():
            raise NotADirectoryError(f'"{place}" is a file. Name a folder.')
        place.mkdir(parents=True, exist_ok=True)
        return {
            name: checked_target(place / f"{name.replace(' ', '_').lower()}.nc")
            for name in self.models
        }

    def _sections(self) -> list[Section]:
        return [Section(name, code=model.formula.texts) for name, model in self.models.items()]


def _steps(model: Model) -> dict[str, Formula]:
    formula, design = model.formula, model._design
    text = dict(zip(formula.parts, formula.texts, strict=True))

    def intercepts(part: str) -> str:
        brackets = formula.parts[part].brackets if part in formula.parts else ()
        return "".join(dict.fromkeys(f" + (1 | {bracket.group})" for bracket in brackets))

    if not intercepts("sigma"):
        raise FormulaError(
            "The sequence leads up to a MELSM, and this model has no random effect in sigma. Add "
            '"sigma ~ (1 | person)", or compare models of your own with dm.compare.'
        )
    rho = (
        [text["rho"]]
        if "rho" in text
        else ["rho ~ 0"] * (design.dyadic and "rho" not in design.predictors)
    )
    offsets = "".join(f" + {offset}" for offset in formula.parts["mu"].offsets)
    return {
        "empty": Formula(f"{formula.left} ~ 1{offsets}{intercepts('mu')}", *rho),
        "mixed": Formula(text["mu"], *rho),
        "MELSM 1": Formula(text["mu"], f"sigma ~ 1{intercepts('sigma')}", *rho),
        "MELSM 2": Formula(text["mu"], text["sigma"], *rho),
        "MELSM 3": formula,
    }


def _following(model: Model, earlier: Fit, informed: bool) -> Model:
    """The model with its pilot's start, and maybe its priors, at the earlier fit's estimates."""
    if not earlier.diagnostics.ok:
        return model
    if informed:
        from_paper = any(prior.source == PAPER for prior in model._spec.stated.values())
        model = model.informed_by(earlier, _PAPERS_WIDTH if from_paper else None)
    design, before, start = model._design, earlier._design, model._priors.start.copy()
    theta = earlier._draws.theta.mean(axis=(0, 1))
    for part, predictor in design.predictors.items():
        ours, theirs = predictor.coef.ravel(), before.predictors[part].coef.ravel()
        if np.array_equal(np.take(design.names, ours), np.take(before.names, theirs)):
            start[ours] = theta[theirs]
    return Model._of(model._spec, design, replace(model._priors, start=start))


def _columns(model: Model) -> pd.Index:
    data = model.data
    return (data if isinstance(data, pd.DataFrame) else data.frame).columns


def _kept(path: Path, model: Model, asked: dict[str, str]) -> Fit | None:
    try:
        fit = load(path)
    except FileNotFoundError:
        return None
    if not isinstance(fit, Fit) or "asked" not in fit.sampling:
        raise DataError(
            f'"{path}" is not from a sequence, and would be overwritten. Choose another folder.'
        )
    same = model._spec.rules == fit.model._spec.rules and same_model(
        model._design, model._priors, fit._design, fit.model._priors
    )
    return fit if same and fit.sampling["asked"] == asked and fit.diagnostics.ok else None


def _table(fits: dict[str, Fit], unit: str | None) -> Comparison:
    results = cross_validate(fits, unit, refit=False)
    table = loo_table(results, against=[None, *list(fits)[:-1]])
    table.insert(0, "deviance", -2 * table["elpd"])
    legend = (
        "deviance is -2 × elpd; elpd_diff is against the model above, and dse its standard error."
    )
    return presented(table, fits, results, legend)
