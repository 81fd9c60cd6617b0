"""Every registered family's kernel equals its PyMC model, with an offset and all its parts."""

import numpy as np
import pytest
from family_support import FAMILIES_AND_LINKS, example_model
from test_density import assert_equals_pymc

from dyadmelsm.analysis.loo.pointwise import log_likelihood
from dyadmelsm.design.other_rows import subset
from dyadmelsm.engines.nuts.couple_likelihood import CoupleLikelihood
from dyadmelsm.families import FAMILIES


@pytest.mark.parametrize(("name", "link"), FAMILIES_AND_LINKS)
def test_each_kernel_equals_pymc(name, link):
    assert_equals_pymc(example_model(name, link, " + (1 | day)"), 1)


@pytest.mark.parametrize(
    ("name", "extra"),
    [
        ("gaussian", " + lag(y)"),
        ("gaussian", " + ar(1)"),
        ("hurdle_negativebinomial", " + offset(-12 * I(x > 0))"),
    ],
)
def test_offsets_beside_lags_and_with_tiny_means(name, extra):
    assert_equals_pymc(example_model(name, extra=extra), 1)


@pytest.mark.filterwarnings("ignore::dyadmelsm.errors.ConvergenceWarning")
@pytest.mark.parametrize("name", FAMILIES)
def test_with_its_constants_each_kernel_sums_a_couples_rows(name):
    built = example_model(name, bracket="")
    fitted = built.fit(draws=50, chains=2, random_seed=1, progressbar=False)
    design, seed = built._design, np.random.SeedSequence(0)
    found = CoupleLikelihood(design, built._priors).estimate(fitted._draws, 1, seed)
    rows = log_likelihood(subset(design, np.arange(design.n_rows)), fitted._results.draws, "dyad")
    assert np.abs(found.T - rows).max() < 1e-8
