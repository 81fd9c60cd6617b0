"""The default prior of correlations, against SciPy's inverse Wishart."""

import numpy as np
import pytest
from generators import diary
from scipy import stats
from support import couples, model

import dyadmelsm as dm
from dyadmelsm.density.parameter_values import draw_parameters
from dyadmelsm.probability.huang_wand import HuangWand

DRAWS = 4000


def whole(size, nu=4):
    return HuangWand(nu, size, *np.tril_indices(size, -1))


def correlations(prior, numbers):
    root = prior.root(numbers, np)
    return (root @ root.mT)[..., prior.rows, prior.columns]


def test_draws_are_the_correlations_of_an_inverse_wishart_matrix():
    rng, prior = np.random.default_rng(1), whole(5)
    ours = correlations(prior, prior.draw((DRAWS,), rng))
    matrices = stats.invwishart(4 + 5 - 1, np.eye(5)).rvs(DRAWS, random_state=rng)
    sd = np.sqrt(np.diagonal(matrices, axis1=1, axis2=2))
    theirs = (matrices / sd[:, None] / sd[..., None])[:, prior.rows, prior.columns]
    for statistic in (lambda r: r[:, -1], lambda r: r[:, :3].prod(1), lambda r: (r**2).sum(1)):
        assert stats.ks_2samp(statistic(ours), statistic(theirs)).pvalue > 1e-4


def test_both_densities_are_that_of_the_draws():
    prior, rng = whole(4, nu=3), np.random.default_rng(2)
    gaps = []
    for x in prior.draw((5,), rng):
        slopes = np.sinh(x)
        columns = [
            stats.multivariate_t(shape=np.eye(3 - j) / (3 + j), df=3 + j).logpdf(
                slopes[prior.columns == j]
            )
            for j in range(3)
        ]
        steps = 1e-6 * np.eye(len(x))
        jacobian = (correlations(prior, x + steps) - correlations(prior, x - steps)) / 2e-6
        of_matrix = prior.log_density_of_matrix(x) + np.linalg.slogdet(jacobian)[1]
        own = prior.log_density(x, np)
        gaps.append([own - sum(columns) - np.log(np.cosh(x)).sum(), own - of_matrix])
    assert np.ptp(gaps, axis=0).max() < 1e-6


@pytest.mark.parametrize("distinguishable", [True, False])
def test_a_correlations_prior_does_not_depend_on_the_other_effects(distinguishable):
    data = couples(diary(1))

    def prior_sd(name, *formulas, priors=None):
        built = model(data, *formulas, distinguishable=distinguishable, priors=priors)
        draws = draw_parameters(built._design, built._priors, DRAWS, np.random.default_rng(3))
        return draws[:, built._design.names.index(name)].std()

    role = "[F]" if distinguishable else ""
    name = f"cor(Intercept{role}, sigma~Intercept{role} | person)"
    few = ["y ~ (1 | person)", "sigma ~ (1 | person)"]
    many = ["y ~ (1 + center(x) + center(v) | person)", "sigma ~ (1 + center(x) | person)"]
    assert prior_sd(name, *many) == pytest.approx(prior_sd(name, *few), abs=0.025)
    lkj = {"cor": dm.Prior("LKJ", eta=2)}
    assert prior_sd(name, *many, priors=lkj) < prior_sd(name, *few, priors=lkj) - 0.05
