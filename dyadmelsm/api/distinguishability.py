"""Whether the roles need parameters of their own (Kenny, Kashy & Cook, 2006)."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import pandas as pd

from dyadmelsm.analysis.summary import standing_notes
from dyadmelsm.api.model import Model
from dyadmelsm.display.tables import ResultTable
from dyadmelsm.engines.likelihood.bootstrap import SAME_DEVIANCE
from dyadmelsm.engines.likelihood.nesting import Nesting
from dyadmelsm.errors import FormulaError, listing
from dyadmelsm.formula.algebra import INTERCEPT, Term, written
from dyadmelsm.formula.formula import Formula
from dyadmelsm.formula.syntax import parse

if TYPE_CHECKING:
    from dyadmelsm.api.fit import Fit
    from dyadmelsm.api.likelihood_fit import LikelihoodFit

_FULL = "distinguishable"
_BLOCKS = (
    "Each row makes one block equal for the roles, and overall makes all equal. Means are compared "
    "with equal slopes, since they would otherwise depend on where each predictor has its zero."
)


def by_likelihood_ratio(full: "LikelihoodFit", points: int | None = None) -> pd.DataFrame:
    def test(smaller: "LikelihoodFit", larger: "LikelihoodFit", df: int) -> dict[str, float]:
        statistic = smaller.deviance - larger.deviance
        if statistic < -SAME_DEVIANCE:
            raise ValueError(
                "A model with fewer parameters fits better, so a fit stopped at a lesser optimum. "
                'Simplify the random effects, or pass method="loo".'
            )
        p_value = Nesting(df, 0).p_value(statistic)
        return {"deviance": smaller.deviance, "statistic": max(statistic, 0.0), "p_value": p_value}

    note = "Likelihood-ratio tests by ML. A small p value says that the roles differ."
    return _table(full, lambda model: model.fit_ml(points), test, note)


def by_cross_validation(full: "Fit", **sampling: Any) -> pd.DataFrame:
    from dyadmelsm.analysis.loo.cross_validation import default_unit, standard_error

    unit = default_unit(full._design)

    def test(smaller: "Fit", larger: "Fit", df: int) -> dict[str, float]:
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
    return _table(full, lambda model: model.fit(**sampling), test, note)


def check_has_roles(model: Model) -> None:
    if not model._design.roles:
        raise FormulaError(
            "Members have no roles to compare here: they share all parameters. Pass partner= to "
            "DyadData, and leave out distinguishable=False and the role as a predictor."
        )


def _table[F: (Fit, LikelihoodFit)](
    full: F, fit: Callable[[Model], F], test: Callable[[F, F, int], dict[str, float]], note: str
) -> pd.DataFrame:
    check_has_roles(full.model)
    fits, rows = {_FULL: full}, {}
    for block, model, against in _restricted(full.model):
        against = against if against in fits else _FULL
        if (df := fits[against]._design.n_free - model._design.n_free) > 0:
            fits[block] = fit(model)
            found = test(fits[block], fits[against], df)
            rows[block] = {"against": against.replace("slopes", "equal slopes"), "df": df, **found}
    failed = [name for name, each in fits.items() if not each.diagnostics.ok]
    warning = f"NOT CONVERGED. Do not report this: see the fit of {listing(failed)}." * bool(failed)
    order = [name for name in ("overall", "means", "slopes", "variances") if name in rows]
    table = pd.DataFrame([rows[name] for name in order], pd.Index(order, name="block"))
    return ResultTable.of(table, warning, [f"{note} {_BLOCKS}", *standing_notes(full._design)])


def _restricted(model: Model) -> Iterator[tuple[str, Model, str]]:
    """Each block's name, the model with that block equal, and what it is compared with."""
    terms = model.formula.parts["mu"].terms

    def with_mean(mean: list[Term], **options: Any) -> Model:
        side = replace(model.formula.parts["mu"], terms=tuple(mean))
        main = f"{model.formula.left} ~ {written(side)}"
        return model.update(Formula(main, *model.formula.texts[1:]), **options)

    yield "overall", model.update(distinguishable=False), _FULL
    slopes = [replace(term, shared=term.shared or term != INTERCEPT) for term in terms]
    yield "slopes", with_mean(slopes), _FULL
    yield "means", with_mean([replace(term, shared=True) for term in terms]), "slopes"
    # Thresholds belong to a role, so no exchangeable model keeps an ordinal outcome's mean.
    owned = [(p.kind, p.part) for p in model._design.parameters if p.partner]
    if not model._design.family.rising and set(owned) - {("coef", "mu")}:
        role = parse("C(partner)")
        apart = [Term.of(*term.factors, role) for term in terms if not term.shared]
        common = [replace(term, shared=False) for term in terms]
        yield "variances", with_mean([*common, *apart], distinguishable=False), _FULL
