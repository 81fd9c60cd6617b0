"""What tables and the report need of a fit, whichever way it was estimated."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from dyadmelsm._util.arrays import Floats
from dyadmelsm.analysis.likelihood.diagnostics import LikelihoodDiagnostics
from dyadmelsm.design.design import Design
from dyadmelsm.design.priors.resolve import Priors
from dyadmelsm.design.specification import Specification
from dyadmelsm.engines.likelihood.estimate import Estimate
from dyadmelsm.engines.nuts.diagnostics import Diagnostics


@dataclass(frozen=True, eq=False)
class Fitted:
    """A Bayesian fit has `draws`; a likelihood fit has an `estimate`, and says how it `tests`."""

    spec: Specification
    design: Design
    priors: Priors
    diagnostics: Diagnostics | LikelihoodDiagnostics
    notes: list[str]  # what goes with any of its tables
    prob: float
    summary: pd.DataFrame
    apim: Callable[[], pd.DataFrame]
    draws: Floats | None = None
    sampling: Mapping[str, Any] = field(default_factory=dict)
    estimate: Estimate | None = None
    tests: str = ""

    @property
    def level(self) -> str:
        return f"{100 * self.prob:g}%"

    @property
    def converged(self) -> bool:
        return self.diagnostics.ok

    @property
    def prior_only(self) -> tuple[str, ...]:
        return self.diagnostics.prior_only if isinstance(self.diagnostics, Diagnostics) else ()

    @property
    def is_gee(self) -> bool:
        return self.estimate is not None and self.estimate.method == "GEE"
