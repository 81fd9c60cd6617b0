"""Whether the roles need parameters of their own (Kenny, Kashy & Cook, 2006)."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from dyadmelsm.analysis.likelihood.results import LikelihoodResults
from dyadmelsm.analysis.loo.cross_validation import (
    blind_spot_notes,
    standard_error,
    unit_between_persons,
)
from dyadmelsm.analysis.missing_brackets import missing_bracket_notes
from dyadmelsm.analysis.posterior_results import PosteriorResults
from dyadmelsm.analysis.resolved_model import ResolvedModel
from dyadmelsm.analysis.results import Results
from dyadmelsm.analysis.summary import standing_notes
from dyadmelsm.design.measurement import check_exact
from dyadmelsm.display.about import of_model
from dyadmelsm.display.tables import ResultTable
from dyadmelsm.engines.likelihood.bootstrap import SAME_DEVIANCE
from dyadmelsm.engines.likelihood.nesting import Nesting
from dyadmelsm.engines.likelihood.robust import RobustTest
from dyadmelsm.errors import FormulaError, listing
from dyadmelsm.formula.algebra import INTERCEPT, Term, written
from dyadmelsm.formula.formula import Formula
from dyadmelsm.formula.items import with_shared_loadings
from dyadmelsm.formula.parts import kind_of
from dyadmelsm.formula.syntax import parse

_FULL = "distinguishable"
_BLOCKS = (
    "Each row makes one block equal for the roles, and overall makes all equal. Means are compared "
    "with equal slopes, since they would otherwise depend on where each predictor has its zero."
)


def by_likelihood_ratio(
    model: ResolvedModel, points: int | None = None, robust: bool = True
) -> pd.DataFrame:
    def test(smaller: LikelihoodResults, larger: LikelihoodResults, df: int) -> dict[str, Any]:
        statistic = smaller.estimate.deviance - larger.estimate.deviance
        if statistic < -SAME_DEVIANCE:
            raise ValueError(
                "A model with fewer parameters fits better, so a fit stopped at a local optimum. "
                'Simplify the random effects, or pass method="loo".'
            )
        plain = Nesting(df, 0)
        found = smaller.robust_test(larger) if robust else None
        found = found or RobustTest(
            max(statistic, 0.0), plain.p_value(statistic), plain.distribution
        )
        return {"deviance": smaller.estimate.deviance, **found._asdict()}

    def notes(table: pd.DataFrame) -> list[str]:
        robust = full.robust_test_notes(table.get("distribution", ()))
        kind = "Tests of ML fits" if robust else "Likelihood-ratio tests by ML"
        return [f"{kind}. A small p value says that the roles differ.", *robust]

    check_has_roles(model)
    check_exact(model.design, "A likelihood-ratio test", 'Pass method="loo"')
    fit = partial(LikelihoodResults.optimise, method="ML", points=points)
    full = fit(model)
    return _table(full, fit, test, notes)


def by_cross_validation(
    full: PosteriorResults, fit: Callable[[ResolvedModel], PosteriorResults]
) -> pd.DataFrame:

    check_has_roles(full.model)
    unit = full.loo(unit_between_persons(full.design)).unit  # a refusal comes before any refit
    designs = [full.design]

    def test(smaller: PosteriorResults, larger: PosteriorResults, df: int) -> dict[str, float]:
        designs.append(smaller.design)
        own, other = smaller.loo(unit), larger.loo(unit)
        difference = own.elpd_i.to_numpy() - other.elpd_i.to_numpy()
        return {
            "elpd": own.elpd,
            "elpd_diff": difference.sum(),
            "dse": standard_error(difference),
            "high_k": max(len(own.high_k), len(other.high_k)),
        }

    note = (
        f"PSIS-LOO by {unit}. An elpd_diff more than about two dse below zero says that the roles "
        "differ. high_k counts units whose elpd is unreliable."
    )

    def notes(_: pd.DataFrame) -> list[str]:
        return [note, *blind_spot_notes(designs, unit), *missing_bracket_notes(full.design)]

    return _table(full, fit, test, notes)


def check_has_roles(model: ResolvedModel) -> None:
    if not model.design.roles:
        raise FormulaError(
            "Members have no roles to compare here: they share all parameters. Pass partner= to "
            "DyadData, and leave out distinguishable=False and the role as a predictor."
        )


def _table[F: Results](
    full: F,
    fit: Callable[[ResolvedModel], F],
    test: Callable[[F, F, int], dict[str, Any]],
    notes: Callable[[pd.DataFrame], list[str]],
) -> pd.DataFrame:
    check_has_roles(full.model)
    fits, rows = {_FULL: full}, {}
    for block, model, against in _restricted(full.model):
        against = against if against in fits else _FULL
        if (df := fits[against].design.n_free - model.design.n_free) > 0:
            fits[block] = fit(model)
            outcome = test(fits[block], fits[against], df)
            rows[block] = {
                "against": against.replace("slopes", "equal slopes"),
                "df": df,
                **outcome,
            }
    failed = [name for name, each in fits.items() if not each.diagnostics.ok]
    warning = (
        f"NOT CONVERGED. Do not report this: see the fit of {listing(failed)}." if failed else ""
    )
    order = [name for name in ("overall", "means", "slopes", "variances") if name in rows]
    table = pd.DataFrame([rows[name] for name in order], pd.Index(order, name="block"))
    legend = [*notes(table), _BLOCKS]
    if any(len(outcome.items) > 1 for outcome in full.design.outcomes):
        legend.append("The items' levels, loadings and errors count among the variances.")
    table = ResultTable.of(table, warning, [" ".join(legend), *standing_notes(full.design)])
    return of_model(table, full.spec, full.design, full.is_bayesian)


def _restricted(model: ResolvedModel) -> Iterator[tuple[str, ResolvedModel, str]]:
    """Each block's name, the model with that block equal, and what it is compared with."""

    def changed(**options: Any) -> ResolvedModel:
        spec = replace(model.spec, **options)
        if spec.distinguishable is False and any(own.by_role for own in spec.formula.each):
            spec = replace(spec, formula=Formula(*map(with_shared_loadings, spec.formula.texts)))
        return ResolvedModel.of(spec)

    def with_means(
        rewrite: Callable[[Sequence[Term]], list[Term]], **options: Any
    ) -> ResolvedModel:
        formula, means = model.spec.formula, {}
        for own in formula.each:
            side = replace(own.parts["mu"], terms=tuple(rewrite(own.parts["mu"].terms)))
            means[own.texts[0]] = f"{own.left} ~ {written(side)}"
        return changed(formula=Formula(*(means.get(x, x) for x in formula.texts)), **options)

    def with_role(terms: Sequence[Term]) -> list[Term]:
        apart = [Term.of(*term.factors, parse("C(partner)")) for term in terms if not term.shared]
        return [*(replace(term, shared=False) for term in terms), *apart]

    yield "overall", changed(distinguishable=False), _FULL
    slopes = with_means(
        lambda terms: [replace(x, shared=x.shared or x != INTERCEPT) for x in terms]
    )
    yield "slopes", slopes, _FULL
    yield "means", with_means(lambda terms: [replace(x, shared=True) for x in terms]), "slopes"
    # Thresholds belong to a role, so no exchangeable model keeps an ordinal outcome's mean.
    owned = {(p.kind, kind_of(p.part)) for p in model.design.parameters if p.partner}
    if not any(x.family.rising for x in model.design.outcomes) and owned - {("coef", "mu")}:
        yield "variances", with_means(with_role, distinguishable=False), _FULL
