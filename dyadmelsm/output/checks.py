"""Checks as records that can be printed and plotted."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import pandas as pd

from dyadmelsm._util.arrays import Floats
from dyadmelsm._util.seeds import Seed, whole_seed
from dyadmelsm.analysis.checks import sensitivity
from dyadmelsm.analysis.checks.check import Check
from dyadmelsm.density.parameter_values import draw_parameters
from dyadmelsm.design.design import Design
from dyadmelsm.design.priors.resolve import Priors
from dyadmelsm.design.specification import Specification
from dyadmelsm.display.tables import ResultTable
from dyadmelsm.engines.nuts.draws import Draws
from dyadmelsm.output.plots.checks import draw_replication, draw_sensitivity
from dyadmelsm.output.plots.wording import Words

type Drawn = tuple[Floats, Sequence[Floats]]
type Presenter = Callable[[pd.DataFrame], pd.DataFrame]

_LEAST_DRAWS = 50


def checked_draws(draws: int) -> int:
    if not isinstance(draws, int) or draws < _LEAST_DRAWS:
        raise ValueError(f"draws must be a whole number of at least {_LEAST_DRAWS}, not {draws!r}.")
    return draws


def prior_check(
    spec: Specification, design: Design, priors: Priors, draws: int, seed: Seed
) -> Check:
    from dyadmelsm.analysis.checks import predictive

    first, second = np.random.SeedSequence(whole_seed(seed)).spawn(2)
    values = draw_parameters(design, priors, checked_draws(draws), np.random.default_rng(first))
    found = predictive.replicate(spec, design, values, None, second)
    verdict = predictive.prior_verdict(found)
    return Check(
        "Prior predictive check",
        ResultTable.of(found.table),
        verdict,
        partial(draw_replication, found),
        design.conditional,
    )


def posterior_check(
    spec: Specification,
    design: Design,
    for_series: Drawn,
    for_pit: Drawn,
    seed: Seed,
    present: Presenter,
) -> Check:
    from dyadmelsm.analysis.checks import predictive

    first, second = np.random.SeedSequence(whole_seed(seed)).spawn(2)
    found = predictive.with_loo_pit(
        predictive.replicate(spec, design, *for_series, first), design, *for_pit, second
    )
    verdict = predictive.posterior_verdict(found, design)
    return Check(
        "Posterior predictive check",
        present(found.table),
        verdict,
        partial(draw_replication, found),
        design.conditional,
    )


def sensitivity_check(
    spec: Specification, design: Design, priors: Priors, draws: Draws, present: Presenter
) -> Check:
    table = sensitivity.sensitivity(design, priors, draws)
    verdict, draw = sensitivity.verdict(table), partial(draw_sensitivity, Words(spec, design))
    return Check("Prior sensitivity", present(table), verdict, draw, design.conditional)
