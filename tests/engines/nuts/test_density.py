"""The compiled density equals the plain PyMC model's, and that equals the textbook formulas."""

from functools import lru_cache

import numpy as np
import pandas as pd
import pytensor
import pytest
from generators import blank, diary
from scipy import stats
from scipy.special import logsumexp
from support import couples, model

import dyadmelsm as dm
from dyadmelsm.density.predictors import log_density, predicted
from dyadmelsm.engines.nuts.pilot import run_pilot
from dyadmelsm.engines.nuts.posterior import Posterior
from dyadmelsm.engines.pymc.free_values import free_parameters, standard_effects, unseen_values
from dyadmelsm.engines.pymc.unknowns import Unknowns
from dyadmelsm.probability.intervals import FAR, Ends, _log_dependence, log_mass


def random_model(seed):
    rng = np.random.default_rng(seed)

    def one_of(*options):
        return options[rng.integers(len(options))]

    frame = diary(seed, couples=one_of(7, 9, 18), days=6, rho=0.3, scale_sd=0.2, missing=0.15)
    frame = frame[(frame["dyad"] != 2) | (frame["role"] == "F")]
    frame = frame.assign(
        site=frame["dyad"] % 3, x=frame["x"] + one_of(0, 5), y=frame["y"] * one_of(1, 100)
    )
    family = one_of("gaussian", "gaussian", "t")
    mean = one_of("x", "x * w", "shared(x) + C(day > 3)", "x:c + group", "0 + x + w", "bs(x, df=3)")
    scale = one_of(
        "1",
        "x",
        "x * c + (1 | person)",
        "(1 + x | person)",
        "(1 | dyad)",
        "(x || person)",
        "x + (1 | day)",
    )
    if seed % 6 == 0:
        groups = one_of("(x | dyad)", "(1 | site/dyad)", "(x | dyad) + (x | day)")
        mean, scale = mean.replace("shared", "I"), scale.replace("person", "dyad")
        return model(frame, f"y ~ {mean} + {groups}", f"sigma ~ {scale}", family=family)

    dynamics = one_of(
        "", "", "ar(1)", "lag(y) * w + lag(partner(y))", "lag(y) + lag(y, 2)", "within(partner(y))"
    )
    latent, conditional = "lag" in dynamics, "within" in dynamics
    slopes = ["(1 + lag(y) | person)"] * 3 * latent
    groups = one_of(
        "(1 | person)",
        "(1 + x | person)",
        "(x || person)",
        "(x | person) + (x | site)",
        "(1 | person) + (1 | day)",
        *slopes,
    )
    if not conditional:
        groups += one_of("", "", " + (1 | dyad)")
    formulas = [f"y ~ {' + '.join(filter(None, [mean, dynamics, groups]))}"]
    formulas.append(
        f"sigma ~ {scale.replace('dyad', 'person') if conditional else scale}"
        + one_of("", "", " + between(y)")
    )
    if not conditional:
        formulas.append(
            "rho ~ "
            + one_of(
                "0", "1", "c + v", "(1 | dyad)", "v + (1 + v | dyad)", "(1 | site)", "(1 | day)"
            )
        )
    if "person" in scale and rng.random() < 0.6:
        formulas.append("tau_sigma ~ " + one_of("c", "w", "shared(c) + x"))
    if rng.random() < 0.4:
        steady = latent or "between" in formulas[1]
        formulas.append("tau_mu ~ " + one_of("w * c", "w" if steady else "w + v"))
    options = {"distinguishable": one_of(None, False), "priors": one_of(None, None, "rast-ferrer")}
    return model(couples(frame), *formulas, family=family, **options)


def free_values(unknowns, posterior, points):
    """The PyMC model's free variables at each of some points of the fast path."""
    sampled = np.array([posterior.sampled(x) for x in points])
    theta = sampled[:, : posterior.design.n_free]
    values, effects = posterior.as_reported(sampled)
    point = free_parameters(unknowns, theta)
    for number, noise in unknowns.noise.items():
        point[noise.name] = standard_effects(unknowns, number, theta, effects[number])
    if unknowns.n_unseen:
        deviations = np.array([posterior.deviations(x) for x in points])
        point["unseen"] = unseen_values(unknowns, values, effects, deviations)
    return [{name: each[n] for name, each in point.items()} for n in range(len(points))]


def unconstrainer(pymc_model):
    """From the free variables' values to PyMC's own point."""
    inputs = {rv.name: rv.type() for rv in pymc_model.free_RVs}
    outputs = {}
    for rv in pymc_model.free_RVs:
        transform, value = pymc_model.rvs_to_transforms[rv], inputs[rv.name]
        outputs[pymc_model.rvs_to_values[rv].name] = (
            transform.forward(value, *rv.owner.inputs) if transform else value
        )
    function = pytensor.function(list(inputs.values()), list(outputs.values()), mode="FAST_COMPILE")
    return lambda point: dict(
        zip(outputs, function(*(point[name] for name in inputs)), strict=True)
    )


def derivative(function, x, step=1e-5):
    return np.array(
        [(function(x + e) - function(x - e)) / (2 * step) for e in step * np.eye(len(x))]
    )


@lru_cache(maxsize=1)
def compiled(pymc_model):
    return pymc_model.compile_logp(mode="FAST_COMPILE", sum=False), unconstrainer(pymc_model)


def assert_equals_pymc(built, seed):
    plain, unconstrain = compiled(built.pymc_model)
    unknowns = Unknowns(built._design, built._priors)

    posterior, rng = Posterior(built._design, built._priors), np.random.default_rng(seed)
    run_pilot(posterior)
    differences = []
    for integrated in (False, False, True)[: 2 + posterior.can_integrate]:
        if integrated:
            posterior.integrate()
        x = rng.normal(0, 0.5, posterior.size)
        # So few rows leave correlations between outcomes wide enough to be impossible together.
        x /= 3 if built._design.coupling else 1
        fast, gradient = posterior.log_density(x)
        assert gradient == pytest.approx(
            derivative(lambda x: posterior.log_density(x)[0], x), rel=1e-5, abs=1e-5
        )
        steps = 1e-5 * np.eye(len(x))
        point, *near = map(
            unconstrain, free_values(unknowns, posterior, [x, *(x + steps), *(x - steps)])
        )
        above, below = np.split(np.array([np.concatenate([*p.values()], None) for p in near]), 2)
        log_jacobian = np.linalg.slogdet((above - below) / 2e-5)[1]
        differences.append(fast - sum(map(np.sum, plain(point))) - log_jacobian)
    assert np.ptp(differences) < 1e-5


@pytest.mark.parametrize("seed", range(14))
def test_fast_density_and_gradient_equal_pymc(seed):
    assert_equals_pymc(random_model(seed), seed)


RATING_MODELS = {
    "logit": ("high ~ x + (1 | dyad)", {"family": "bernoulli"}),
    "probit with rho": ("high ~ x + (1 | person); rho ~ v", {"family": "bernoulli"}),
    "ordinal": ("rating ~ x + (1 | person); sigma ~ x + (1 | person)", {"family": "cumulative"}),
    "ordinal with rho": ("rating ~ x; rho ~ 1", {"family": "cumulative", "distinguishable": False}),
    "censored": ("clipped ~ x + (1 | person); sigma ~ (1 | person)", {"bounds": (2.3, 3.5)}),
    "rounded": ("rating ~ lag(rating) + (1 | person); sigma ~ x", {"bounds": (2, 5)}),
    "poisson": ("count ~ x + (x | person) + (1 | day)", {"family": "poisson"}),
    "negative binomial": ("count ~ x + (1 | person)", {"family": "negativebinomial"}),
}


@pytest.mark.parametrize("name", RATING_MODELS)
def test_other_families_equal_pymc(name):
    frame = diary(1, couples=8, days=6, rho=0.3, missing=0.15)
    y, (formulas, options) = frame["y"], RATING_MODELS[name]
    frame = frame.assign(
        high=y > 3,
        rating=y.round().clip(2, 5),
        clipped=y.clip(2.3, 3.5),
        count=np.exp(y - 2).round(),
    )
    assert_equals_pymc(model(couples(frame), *formulas.split(";"), **options), 1)


def test_every_kind_of_prior_equals_pymc():
    priors = {
        "Intercept[F]": dm.Prior("StudentT", nu=4, mu=3, sigma=2),
        "Intercept[M]": dm.Prior("Uniform", lower=1, upper=9),
        "x[F]": dm.Prior("Laplace", mu=0.3, b=0.5),
        "x[M]": dm.Prior("TruncatedNormal", mu=0.1, sigma=0.5, upper=0.4),
        "w[F]": dm.Prior("HalfNormal", sigma=0.3),
        "w[M]": dm.Prior("Cauchy", alpha=-0.2, beta=2),
        "sigma[F]": dm.Prior("InverseGamma", alpha=3, beta=2),
        "sigma[M]": dm.Prior("Uniform", lower=0, upper=3),
        "sd(Intercept[F] | person)": dm.Prior("Exponential", lam=2),
        "tau(Intercept[M])~Intercept": dm.Prior("Normal", mu=-1, sigma=0.7),
        "sd(x[F] | person)": dm.Prior("Gamma", alpha=2, beta=3),
        "sd(x[M] | person)": dm.Prior("LogNormal", mu=-1, sigma=0.5),
        "cor": dm.Prior("LKJ", eta=3),
        "rho": dm.Prior("Beta", alpha=2, beta=3),
    }
    data = couples(diary(1, couples=8, days=6, rho=0.3).assign(c=lambda d: d["c"] + 2))
    assert_equals_pymc(model(data, "y ~ x + w + (x | person)", "tau_mu ~ c", priors=priors), 1)


def log_likelihood(built, named, effects):
    design = built._design
    values = np.array([named.get(name, np.nan) for name in design.names])
    return log_density(design, predicted(design, values, [effects])).sum()


def test_ar_residuals_are_the_multivariate_normal_of_the_answered_days():
    frame = diary(2, couples=5, days=9, missing=0.3).sort_values(["dyad", "day", "role"])
    built = model(couples(frame), "y ~ ar(1)", "sigma ~ shared(1 + x)")
    phi, rho = {"F": 0.6, "M": -0.3}, 0.5
    named = {
        "Intercept[F]": 3,
        "Intercept[M]": 3,
        "sigma~Intercept": -0.4,
        "sigma~x": 0.2,
        "rho": rho,
    }
    named |= {f"ar(1)[{role}]": value for role, value in phi.items()}
    same_day = rho * np.sqrt((1 - 0.6**2) * (1 - 0.3**2)) / (1 + 0.6 * 0.3)
    expected = 0
    for _, couple in frame.groupby("dyad"):
        rows, sd = list(couple.itertuples()), np.exp(-0.4 + 0.2 * couple["x"].to_numpy())
        cor = [
            [
                (1 if a.role == b.role else same_day)
                * phi[(a if a.day > b.day else b).role] ** abs(a.day - b.day)
                for b in rows
            ]
            for a in rows
        ]
        expected += stats.multivariate_normal.logpdf(couple["y"] - 3, cov=cor * np.outer(sd, sd))
    assert log_likelihood(built, named, np.empty((5, 0))) == pytest.approx(expected, abs=1e-9)


def test_t_with_rho_is_bivariate_and_a_lone_row_marginal():
    frame = diary(3, couples=5, days=6, missing=0.3).sort_values(["dyad", "day", "role"])
    built = model(couples(frame), "y ~ 1", family="t")
    named = {
        "Intercept[F]": 3,
        "Intercept[M]": 2,
        "sigma[F]": 0.5,
        "sigma[M]": 0.8,
        "rho": -0.4,
        "nu": 3.5,
    }
    shape, expected = np.array([[0.25, -0.16], [-0.16, 0.64]]), 0
    for _, day in frame.groupby(["dyad", "day"]):
        who = (day["role"] == "M").to_numpy(dtype=int)
        expected += stats.multivariate_t.logpdf(day["y"], 3 - who, shape[np.ix_(who, who)], df=3.5)
    assert log_likelihood(built, named, np.empty((5, 0))) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("seed", range(4))
def test_swapping_exchangeable_members_leaves_the_density_unchanged(seed):
    rng = np.random.default_rng(seed)
    frame = diary(seed, couples=8, days=6, rho=0.3, missing=0.15)
    frame = frame[(frame["dyad"] != 3) | (frame["role"] == "F") | (frame["day"] > 3)]
    swapped = rng.random(8) < 0.5
    swapped[seed] = True
    other = frame.assign(
        role=frame["role"].where(
            ~swapped[frame["dyad"] - 1], frame["role"].map({"F": "M", "M": "F"})
        )
    )
    formulas = (
        [
            "y ~ x + partner(w) + lag(y) + lag(partner(y)) + (1 + lag(y) | person)",
            "y ~ x + ar(1) + (x | person)",
        ][seed % 2],
        "sigma ~ x + (1 | person)",
        "rho ~ c + (1 | dyad)",
        "tau_mu ~ w",
        "tau_sigma ~ w + x",
    )
    one, two = (
        model(
            couples(f, partner=None, person="role"), *formulas, family=["gaussian", "t"][seed // 2]
        )
        for f in (frame, other)
    )
    pd.testing.assert_frame_equal(one.priors, two.priors)

    posterior = Posterior(one._design, one._priors)
    run_pilot(posterior)
    point = unconstrainer(one.pymc_model)(
        free_values(
            Unknowns(one._design, one._priors), posterior, rng.normal(0, 0.5, (1, posterior.size))
        )[0]
    )
    # A swap turns the members' differences round, and exchanges their unseen values.
    design, turned = posterior.design, dict(point)
    differences = [
        any(loading.sign < 0 for loading in factor.loadings)
        for factor in design.groupings[0].factors
        for _ in range(factor.size)
    ]
    turned["dyad_z"] = np.where(np.outer(swapped, differences), -1, 1) * point["dyad_z"]
    if "unseen" in point:
        cells = np.zeros(design.sampled.shape)
        cells[design.sampled] = point["unseen"]
        source = np.arange(design.n_rows) ^ swapped[design.index.dyad]
        turned["unseen"] = cells[source][two._design.joint.sampled]
    first, second = (built.pymc_model.compile_logp(mode="FAST_COMPILE") for built in (one, two))
    densities = [first(point), second(turned), second({**turned, "dyad_z": point["dyad_z"]})]
    assert densities[0] == pytest.approx(densities[1], abs=1e-8)
    assert abs(densities[0] - densities[2]) > 0.01


# Pairs of answers that rho makes unlikely, on which a chain of the calibration study stuck.


def test_rectangles_far_from_the_diagonal_match_direct_integration():
    rng, n = np.random.default_rng(0), 2000

    def intervals():
        centre, half, kind = rng.normal(0, 2, n), rng.uniform(0.1, 1, n), rng.random(n)
        low = np.where(kind < 0.15, -FAR, centre - half)
        return Ends(low, np.where(kind > 0.85, FAR, centre + half), np.zeros(n, bool))

    own, other, rho = intervals(), intervals(), np.tanh(rng.uniform(-2.3, 2.3, n))
    nodes, weights = (x[:, None] for x in np.polynomial.legendre.leggauss(600))
    low, high, sd = own.low.clip(-12), own.high.clip(max=12), np.sqrt(1 - rho**2)
    x = (low + high) / 2 + (high - low) / 2 * nodes
    given = log_mass((other.low - rho * x) / sd, (other.high - rho * x) / sd, "probit", np)
    exact = logsumexp(given - x**2 / 2, axis=0, b=weights * (high - low) / np.sqrt(8 * np.pi))

    independent = sum(log_mass(ends.low, ends.high, "probit", np) for ends in (own, other))
    found = independent + _log_dependence(own, other, rho, independent, np)
    assert np.mean(exact - independent < -30) > 0.05
    np.testing.assert_allclose(found, exact, rtol=0, atol=1e-4)


@pytest.mark.parametrize("side", [1, -1])
def test_the_samplers_slopes_are_those_of_its_density_there(side):
    rng = np.random.default_rng(0)
    frame = blank(40, 1)
    latent = np.repeat(rng.normal(size=40), 2) * np.tile([1, side], 40) + rng.normal(0, 0.2, 80)
    frame["y"] = np.round(4 + latent).clip(1, 7)
    frame.loc[:1, "y"] = [1, 4 + 3 * side]
    priors = {"rho": dm.Prior("Uniform", lower=0.95 * side - 0.01, upper=0.95 * side + 0.01)}
    assert_equals_pymc(model(couples(frame), "y ~ x", bounds=(1, 7), priors=priors), 1)


@pytest.mark.parametrize("rho", [-0.6, 0.05, 0.35, 0.7, 0.85])
def test_the_kernels_rectangles_match_direct_integration(rho):
    # The last rho is too high for the series, and the one before it takes its greatest length.
    frame = blank(32, 6)
    latent = np.random.default_rng(0).multivariate_normal([0, 0], [[1, rho], [rho, 1]], 32 * 6)
    frame = frame.sort_values(["dyad", "day", "role"]).assign(y=latent.ravel().round().clip(-2, 1))
    built = model(couples(frame), "y ~ 1", bounds=(-2, 1), step=1)
    posterior = Posterior(built._design, built._priors)
    linked = {"Intercept": 0.0, "sigma": 0.0, "rho": np.arctanh(rho)}
    theta = np.array([linked[name.split("[")[0]] for name in built._design.names])

    y = frame["y"].to_numpy().reshape(-1, 2)
    low, high = np.where(y == -2, -9, y - 0.5), np.where(y == 1, 9, y + 0.5)
    nodes, weights = (x[:, None] for x in np.polynomial.legendre.leggauss(100))
    half = (high[:, 0] - low[:, 0]) / 2
    x = low[:, 0] + half * (1 + nodes)
    other = stats.norm(rho * x, np.sqrt(1 - rho**2))
    mass = weights * half * stats.norm.pdf(x) * (other.cdf(high[:, 1]) - other.cdf(low[:, 1]))
    expected = np.log(mass.sum(axis=0)).reshape(32, 6).sum(axis=1)
    np.testing.assert_allclose(posterior.by_couple(theta), expected, rtol=0, atol=1e-7)


def test_the_coordinates_are_nearly_standard_for_persons_at_a_ceiling():
    frame = diary(0, couples=60, days=14, scale_sd=0.4)
    frame["y"] = frame["y"].clip(upper=frame["y"].quantile(0.4))
    built = model(couples(frame), "y ~ (1 | person)", "sigma ~ (1 | person)", step=0)
    posterior = Posterior(built._design, built._priors)
    run_pilot(posterior)
    points = np.random.default_rng(0).normal(size=(40, posterior.size))
    points[:, : built._design.n_free] = 0
    # A standard normal's gradient is minus the point.
    errors = np.array([posterior.log_density(x)[1] + x for x in points])[:, posterior.noise(0)]
    assert np.mean(errors**2) < 0.3
