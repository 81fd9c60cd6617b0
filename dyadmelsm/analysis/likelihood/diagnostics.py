"""Whether an estimate can be trusted, and its information criteria."""

from dataclasses import dataclass

import numpy as np

from dyadmelsm.design.design import Design
from dyadmelsm.display.sections import Section
from dyadmelsm.display.tables import Verdict
from dyadmelsm.engines.likelihood.estimate import Estimate


@dataclass(frozen=True, repr=False)
class LikelihoodDiagnostics(Verdict):
    """The optimiser's verdict.

    Attributes
    ----------
    problems
        Each reason not to trust the estimates, with its remedy.
    singular
        Each covariance matrix of random effects that lies on its boundary, in words. Such a fit is
        a true optimum, so this does not affect `ok`.
    singular_terms
        The SDs of the effects involved.
    remarks
        What else to know, such as that partners' outcomes are negatively dependent.
    """

    problems: tuple[str, ...]
    singular: tuple[str, ...]
    singular_terms: tuple[str, ...]
    remarks: tuple[str, ...] = ()

    @property
    def verdict(self) -> str:
        return self.warning or "Converged: no nearby values fit better."

    @property
    def notes(self) -> list[str]:
        singular = (
            f"Singular fit. {' '.join(self.singular)} The data do not support all these random "
            "effects; for a linear model dm.simplify_random_effects(model) shows whether the fixed "
            "effects depend on them."
        )
        return [*([singular] if self.singular else []), *self.remarks]

    def _sections(self) -> list[Section]:
        first = self.verdict if self.ok else "NOT CONVERGED. Do not report this fit."
        return [Section(lines=[first, *(f"- {p}" for p in self.problems), *self.notes])]


def bic_count(design: Design) -> tuple[int, str]:
    """Couples, as in SAS, for dyadic data; rows, as in lme4, for a plain table."""
    if design.dyadic:
        return len(design.index.dyads), f"{design.unit_noun}s"
    return design.n_rows, "rows"


def criteria(design: Design, estimate: Estimate) -> dict[str, float]:
    k, n, deviance = design.n_free, design.n_rows, estimate.deviance
    return {
        "aic": deviance + 2 * k,
        "aicc": deviance + 2 * k * n / (n - k - 1) if n > k + 1 else np.nan,
        "bic": deviance + k * float(np.log(bic_count(design)[0])),
    }


def criteria_line(design: Design, estimate: Estimate) -> str:
    if estimate.method == "GEE":
        return "GEE has no likelihood, so no AIC or BIC."
    values, (count, noun) = criteria(design, estimate), bic_count(design)
    return (
        f"{estimate.method} deviance (-2LL) {estimate.deviance:.1f}, AIC {values['aic']:.1f}, AICC "
        f"{values['aicc']:.1f}, BIC {values['bic']:.1f} (counting {count:,} {noun})."
    )
