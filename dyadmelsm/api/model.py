"""The model that users build."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
import pandas as pd

from dyadmelsm._util.arguments import checks_arguments, passed_on
from dyadmelsm.analysis.own_pymc import OwnPyMC
from dyadmelsm.analysis.resolved_model import ResolvedModel
from dyadmelsm.api.titles import with_title
from dyadmelsm.data.dyad_data import DyadData
from dyadmelsm.design.design import Design
from dyadmelsm.design.kept_scales import still_reading
from dyadmelsm.design.measurement import check_exact
from dyadmelsm.design.priors.resolve import Priors, Stated
from dyadmelsm.design.priors.stated import carried, stated_priors
from dyadmelsm.design.real_time import as_interval
from dyadmelsm.design.specification import Specification
from dyadmelsm.display.about import of_model, titled
from dyadmelsm.display.sections import Displayed, Section
from dyadmelsm.display.tables import ResultTable
from dyadmelsm.engines.nuts.settings import Request
from dyadmelsm.errors import FormulaError, warn
from dyadmelsm.families.by_outcome import kept_arguments, options_by_outcome
from dyadmelsm.formula.formula import Formula, as_formula
from dyadmelsm.io.columns import respelled
from dyadmelsm.io.readers import Source, read_table
from dyadmelsm.output.text import model_sections

if TYPE_CHECKING:
    import bambi
    import pymc
    from xarray import DataTree

    from dyadmelsm.analysis.checks.check import Check
    from dyadmelsm.api.fit import Fit
    from dyadmelsm.api.likelihood_fit import LikelihoodFit

type Bounds = tuple[float | None, float | None] | Literal[False]
type Step = float | Sequence[float]


@checks_arguments
class Model(Displayed):
    """A mixed-effects location scale model. Once made, only its :attr:`pymc_model` can change.

    Parameters
    ----------
    formula
        A :class:`Formula`, a single string, or a ``bambi.Formula``.
    data
        A :class:`DyadData`, or a plain DataFrame, for which the formula means what it does in lme4.
    family
        The outcome's distribution: ``"gaussian"``, or another of those in :doc:`equations`. With
        :doc:`several outcomes <several-outcomes>` this, `link`, `bounds` and `step` may be dicts by
        outcome.
    link
        For binary, binomial and ordinal outcomes ``"logit"`` (the default) or ``"probit"`` (with ``rho``).
    priors
        A dict from terms or parameters' names to ``dm.Prior``, or ``"rast-ferrer"``.
    distinguishable
        Whether each role has its own parameters. By default it has, if two roles tell the members
        of every couple apart.
    bounds
        The ends of a rating scale. Answers there are censored. By default, in a model with a
        ``sigma`` or ``tau_sigma`` formula, :meth:`fit` reads ends and steps from the answers.
        ``False`` takes answers as exact.
    step
        The distance between a rating scale's possible answers, or a list of them if it is uneven.
        0 takes answers between the ends as exact.
    predictors
        With ``"latent"``, ``between(x)`` is a person's true level and ``within(x)`` the deviation
        from it, and :meth:`fit` drops no answer for lack of a numeric predictor. ``"observed"``
        takes observed means and complete rows, as nlme does.
    interval
        With ``time=`` and unequal gaps, ``lag(y)`` and ``ar(1)`` run in :doc:`continuous time
        <continuous-time>`, and are reported for this interval, such as ``"1h"``: by default the
        median gap. ``False`` counts prompts instead.
    """

    def __init__(
        self,
        formula: Formula | str | Any,
        data: DyadData | Source,
        family: str | Mapping[str, str] = "gaussian",
        link: str | Mapping[str, str | None] | None = None,
        priors: dict[str, Any] | str | None = None,
        distinguishable: bool | None = None,
        bounds: Bounds | Mapping[str, Bounds | None] | None = None,
        step: Step | Mapping[str, Step | None] | None = None,
        predictors: str = "latent",
        interval: str | timedelta | Literal[False] | None = None,
    ) -> None:
        formula = as_formula(formula)
        outcome = options_by_outcome(formula, family=family, link=link, bounds=bounds, step=step)
        table = data if isinstance(data, DyadData) else read_table(data, ids=formula.grouping_names)
        names = formula.names
        table = table._respelled(names) if isinstance(table, DyadData) else respelled(table, names)
        if predictors not in ("latent", "observed"):
            raise FormulaError(f'predictors is "latent" or "observed", not {predictors!r}.')
        spec = Specification(formula, table, outcome, distinguishable, {}, predictors=predictors)
        spec = replace(spec, interval=as_interval(interval))
        design = spec.design()
        self._hold(ResolvedModel.with_priors(spec, design, stated_priors(design, priors)))
        for remark in filter(None, (self._resolved.separation, *self._resolved.unmodelled)):
            warn(remark)

    @classmethod
    def _around(cls, resolved: ResolvedModel) -> Self:
        model = cls.__new__(cls)
        model._hold(resolved)
        return model

    @classmethod
    def _of(cls, spec: Specification, design: Design, priors: Priors) -> Self:
        return cls._around(ResolvedModel(spec, design, priors))

    @classmethod
    def _built(cls, spec: Specification) -> Self:
        return cls._around(ResolvedModel.of(spec))

    def _hold(self, resolved: ResolvedModel) -> None:
        self._resolved, self._pymc = resolved, OwnPyMC(resolved)
        self._spec, self._design, self._priors = resolved.spec, resolved.design, resolved.priors

    def _with(self, stated: Mapping[str, Stated]) -> "Model":
        return Model._around(ResolvedModel.with_priors(self._spec, self._design, stated))

    @property
    def formula(self) -> Formula:
        return self._spec.formula

    @property
    def data(self) -> DyadData | pd.DataFrame:
        data = self._spec.data
        return data if isinstance(data, DyadData) else data.copy(deep=False)

    @property
    def family(self) -> str | dict[str, str]:
        """By outcome, if several have different ones."""
        names = {str(own.formula.outcome): own.family.name for own in self._spec.each}
        return names if len(set(names.values())) > 1 else self._spec.family.name

    @property
    def priors(self) -> pd.DataFrame:
        """The prior of each free parameter, where it came from, and whether it is ``centred``."""
        table = ResultTable.of(self._priors.table(self._design))
        return titled(
            of_model(table, self._resolved.spec, self._design, True),
            "Priors",
            wording={"name": "Parameter"},
        )

    @property
    def pymc_model(self) -> "pymc.Model":
        """The same model in plain PyMC. :meth:`fit` samples it with :doc:`all that you add <pymc>`.

        ``del model.pymc_model`` drops your additions.
        """
        return self._pymc.opened().model

    @pymc_model.setter
    def pymc_model(self, _: Any) -> None:
        raise AttributeError(
            "pymc_model cannot be set. Add to it inside `with model.pymc_model:`, or sample your "
            "own PyMC model with pm.sample."
        )

    @pymc_model.deleter
    def pymc_model(self) -> None:
        self._pymc = OwnPyMC(self._resolved)

    def levels(self, grouping: str = "person") -> pd.DataFrame:
        """A row for each person, ``"dyad"`` or other level, in the order of :attr:`pymc_model`'s effects.

        It has the data's columns that are constant within a level, and ``n_rows``, the number of
        rows that the model has for it.
        """
        return self._pymc.levels(grouping)

    def replace_outcome(self, distribution: Callable[..., Any]) -> None:
        """Gives the answers in :attr:`pymc_model` :doc:`another distribution <pymc>`.

        `distribution` returns it without a name, as ``pm.Bernoulli.dist(p=...)`` does, and may make
        new variables. By name it takes each part of the model, row by row: ``mu`` and ``zero`` on
        their link's scale, the SD ``sigma``, and the correlation ``rho``. It may also take ``data``,
        those rows as a DataFrame, and a binomial's ``trials``.
        """
        self._pymc.replace_outcome(distribution)

    def fit(
        self,
        draws: int | None = None,
        tune: int | None = None,
        chains: int = Request.chains,
        cores: int | None = None,
        random_seed: int | np.random.Generator | None = None,
        progressbar: bool = True,
        target_accept: float | None = None,
        max_treedepth: int = Request.max_treedepth,
    ) -> "Fit[Self]":
        """Samples the posterior with NUTS.

        A run that diverges or mixes too slowly is repeated with smaller steps or more draws, and
        the diagnostics say so. Settings that you pass are never changed.

        Parameters
        ----------
        draws, tune
            Draws to keep (1,000) and warm-up draws (200, or 400 for sparse data) in each chain.
        chains, cores
            Chains, and how many run at once: by default one on each core.
        random_seed
            The same seed gives the same draws, on any number of cores.
        progressbar
            Whether to show progress.
        target_accept, max_treedepth
            NUTS's acceptance rate (0.8, or 0.9 for sparse data) and its limit on doublings.
        """
        request = Request(draws, tune, chains, cores, target_accept, max_treedepth)
        from dyadmelsm.analysis.system_results import posterior_kind
        from dyadmelsm.api.fit import Fit

        kind = posterior_kind(self._design)
        terms = self._pymc.terms()
        return Fit(self, kind.sample(self._resolved, random_seed, progressbar, request, terms))

    def fit_from(self, idata: "DataTree") -> "Fit[Self]":
        """The fit that another sampler's run of :attr:`pymc_model` gives, such as ``pm.sample``'s."""
        from dyadmelsm.analysis.system_results import posterior_kind
        from dyadmelsm.api.fit import Fit

        kind = posterior_kind(self._design)
        return Fit(self, kind.of_run(self._resolved, self._pymc.draws_of(idata)))

    def update(
        self,
        formula: Formula | str | Any = None,
        data: DyadData | Source | None = None,
        **options: Any,
    ) -> "Model":
        """A new model, with these arguments of :class:`Model` changed.

        Stated priors are kept, unless ``priors`` is passed, for the parameters that remain. So is
        a rating scale that this model reads from the answers, even if the ``sigma`` formula goes.
        """
        self._pymc.check_plain("update()")
        spec = self._spec
        formula = as_formula(formula or spec.formula)
        arguments = kept_arguments(spec.formula, spec.family, formula, options.get("family"))
        predictors = "observed" if spec.predictors == "observed" else "latent"
        arguments["interval"] = spec.interval and timedelta(hours=spec.interval)
        arguments |= {"distinguishable": spec.distinguishable, "predictors": predictors, **options}
        model = Model(formula, spec.data if data is None else data, **arguments)
        kept: dict[str, Any] = {"rows_of": spec.rows_of} if data is None and spec.rows_of else {}
        if (family := still_reading(model._spec, spec)) != model._spec.family:
            kept["family"] = family
        if kept:
            model = Model._built(replace(model._spec, **kept))
        return model if "priors" in options else model._with(carried(spec.stated, model._design))

    def informed_by(self, fit: "Fit", sd: float | None = None) -> "Model":
        """A new model whose coefficients have normal priors around an earlier fit's estimates.

        If that fit used other data, a prior is as wide as its posterior, or `sd`. If it used the
        same, a prior is at least ten posterior SDs wide, so that the data do not count twice.
        Priors that you stated stay.
        """
        from dyadmelsm.analysis.informed import informed_by

        self._pymc.check_plain("informed_by()")
        return self._with(informed_by(self._resolved, fit._results, sd))

    def prior_predictive(self, draws: int = 400, random_seed: int | None = None) -> "Check":
        """Diaries simulated from the priors alone, beside the real one."""
        from dyadmelsm.output.checks import prior_check

        self._pymc.check_plain("prior_predictive()", "Use pm.sample_prior_predictive")
        return prior_check(self._resolved, draws, random_seed)

    def simulate(
        self,
        parameters: "Mapping[str, float] | pd.Series | Fit | LikelihoodFit | str" = "prior",
        compliance: float = 1.0,
        dropout: float = 0.0,
        absent: float = 0.0,
        random_seed: int | np.random.Generator | None = None,
        return_parameters: bool = False,
    ) -> Any:
        """The model's data with new random effects and new answers.

        Parameters
        ----------
        parameters
            Values by name, where coefficients and correlations that are left out are 0; a fit, for
            its estimates or one posterior draw; or ``"prior"``, for one draw from the priors.
        compliance, dropout, absent
            The chances that a person answers an occasion, that a couple stops early, and that one
            member never takes part.
        return_parameters
            Whether to return the values that were used too, after the data.
        """
        from dyadmelsm.analysis.simulation import Attendance, simulate
        from dyadmelsm.api.base_fit import BaseFit

        self._pymc.check_plain("simulate()", "Use pm.do and pm.sample_prior_predictive")
        attendance = Attendance(compliance, dropout, absent)
        given = parameters._results if isinstance(parameters, BaseFit) else parameters
        # A likelihood fit's estimates are those of exact answers, not of a latent value.
        is_exact = (
            isinstance(parameters, BaseFit) and parameters._results.spec.family.for_likelihood
        )
        model = self._resolved.with_exact_answers() if is_exact else self._resolved
        data, values = simulate(model, given, attendance, random_seed)
        return (data, values) if return_parameters else data

    def to_bambi(self) -> "bambi.Model":
        """The same model in Bambi. It cannot have ``rho``, ``tau``, ``ar``, latent means or
        correlated random effects."""
        from dyadmelsm.engines.pymc.bambi_model import build_bambi_model

        self._pymc.check_plain("Bambi")
        check_exact(self._design, "Bambi", "Use model.pymc_model")
        self._design.check_one_outcome("Bambi", "Use model.pymc_model")
        family = self._design.family
        if family.is_numeric and family.is_coarse and self._spec.family.leaves_scale_open:
            raise FormulaError(
                "Bambi cannot express the steps or ends that these answers have. model.pymc_model "
                "has them; model.update(bounds=False).to_bambi() takes the answers as exact."
            )
        return build_bambi_model(self._design, self._priors)

    def on_rows_of(self, larger: "Model") -> "Model":
        """This model on only the rows that a model with more variables keeps, for comparing them.

        It takes that model's `predictors` too, which decide the rows, and its rating scale.
        """
        self._pymc.check_plain("on_rows_of()")
        rows_of, predictors = larger._spec.rows_of or larger.formula, larger._spec.predictors
        model = ResolvedModel.of(replace(self._spec, rows_of=rows_of, predictors=predictors))
        return Model._around(model.with_scale_of(larger._resolved))

    def fit_reml(self) -> "LikelihoodFit[Self]":
        """Fits a linear mixed model by restricted maximum likelihood.

        Several outcomes are fitted one at a time, :doc:`where that is the same model <mediation>`.
        """
        from dyadmelsm.analysis.separate_fits import likelihood_kind
        from dyadmelsm.api.likelihood_fit import LikelihoodFit

        self._pymc.check_plain("fit_reml()", "Use fit()")
        kind = likelihood_kind(self._design)
        return LikelihoodFit(self, kind.optimise(self._resolved, "REML"))

    def fit_ml(self, points: int | None = None) -> "LikelihoodFit[Self]":
        """Fits by maximum likelihood, if the family has it; the error says which do.

        Parameters
        ----------
        points
            For a binary outcome or a count, the adaptive Gauss–Hermite points for each random
            effect; 1 is the Laplace approximation. By default points are added until the deviance
            stops moving. Other likelihoods are exact, and need none.
        """
        from dyadmelsm.analysis.separate_fits import likelihood_kind
        from dyadmelsm.api.likelihood_fit import LikelihoodFit

        self._pymc.check_plain("fit_ml()", "Use fit()")
        kind = likelihood_kind(self._design)
        return LikelihoodFit(self, kind.optimise(self._resolved, "ML", points))

    def fit_gee(
        self, correlation: str = "exchangeable", corrected: bool = True
    ) -> "LikelihoodFit[Self]":
        """Fits a binary outcome or a count by estimating equations, with robust standard errors.

        The coefficients are averages over the population. The couple is the cluster, and the working
        `correlation`, ``"exchangeable"`` or ``"independence"``, stands in for random effects and ``rho``.
        The errors have Mancl and DeRouen's (2001) correction for few clusters, with t tests;
        ``corrected=False`` gives the plain sandwich and z tests, as geepack and GENMOD do.
        """
        from dyadmelsm.analysis.separate_fits import likelihood_kind
        from dyadmelsm.api.likelihood_fit import LikelihoodFit

        self._pymc.check_plain("fit_gee()", "Use fit()")
        kind = likelihood_kind(self._design)
        results = kind.optimise(self._resolved, "GEE", correlation=correlation, corrected=corrected)
        return LikelihoodFit(self, results)

    @with_title
    def distinguishability(self, method: str = "ml", **options: Any) -> pd.DataFrame:
        """Whether the roles differ: overall, and in their means, slopes and variances.

        `method` is ``"ml"`` for likelihood-ratio tests, or ``"loo"`` for cross-validation of
        Bayesian fits. `options` go to :meth:`fit_ml` or :meth:`fit`.
        """
        from dyadmelsm.analysis import distinguishability as tests

        self._pymc.check_plain("distinguishability()")
        if method not in ("ml", "loo"):
            raise ValueError(f'method is "ml" or "loo", not {method!r}.')
        if method == "ml":
            by_ratio = passed_on(tests.by_likelihood_ratio, "distinguishability")
            return by_ratio(self._resolved, **options)
        tests.check_has_roles(self._resolved)
        return tests.by_cross_validation(
            self.fit(**options)._results, lambda model: Model._around(model).fit(**options)._results
        )

    def _sections(self) -> list[Section]:
        sections = model_sections(self.formula, self._design, self._priors)
        if added := self._pymc.notes:
            sections.append(Section("Added in PyMC", added))
        if remarks := self._resolved.remarks:
            sections.append(Section("Take care", remarks))
        return sections
