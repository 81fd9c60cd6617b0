"""A couple's likelihood with latent values and random effects integrated out."""

import numpy as np
import pytest
from dense_diaries import between, by_role, draws_at, pair, stationary
from generators import diary
from scipy import special, stats
from support import couples, model

import dyadmelsm as dm
from dyadmelsm.analysis.loo import latent_couples
from dyadmelsm.analysis.loo.latent_couples import couple_likelihoods

DRAWS = 400
LAG = "y ~ lag(y) + lag(partner(y))"
VALUES = {"Intercept": 3, "lag(y)": 0.4, "lag(partner(y))": 0.2, "sigma": 0.7, "rho": 0.3}
LEVELS = {"sd(Intercept | person)": 0.6, "cor(Intercept[F], Intercept[M] | person)": 0.5}
LAGS = [np.array([[0.4, 0.2], [0.2, 0.4]])]


def assert_estimates(built, draws, expected, error=0.0):
    """Unbiased, within 4.5 standard errors that are small enough to tell."""
    logs = couple_likelihoods(built._design, draws, np.random.SeedSequence(1), guide=draws)
    ratios = np.exp(np.hstack(logs) - np.array(expected)[:, None])
    error = np.hypot(ratios.std(axis=1) / np.sqrt(ratios.shape[1]), error)
    assert error.max() < 0.06
    assert (np.abs(ratios.mean(axis=1) - 1) < 4.5 * error + 1e-6).all(), ratios.mean(axis=1)


def each_couple(built):
    return [rows for _, rows in built.data.frame.groupby("dyad")]


@pytest.fixture(scope="module")
def frame():
    whole = diary(1, couples=6, days=5, inertia=0.4, missing=0.25)
    return whole[(whole["dyad"] != 2) | (whole["role"] == "F")]


def test_normal_answers_equal_dense_algebra(frame):
    built = model(couples(frame), LAG + " + (1 | person)")
    expected = [
        stats.multivariate_normal.logpdf(
            rows["y"] - 3,
            cov=stationary(rows, LAGS, pair(0.7, 0.3)) + between(rows, pair(0.6, 0.5)),
        )
        for rows in each_couple(built)
    ]
    assert_estimates(built, draws_at(built, VALUES | LEVELS, DRAWS), expected)


def test_random_inertia_and_scale_equal_quadrature(frame):
    data = couples(frame)
    built = model(data, "y ~ lag(y) + (0 + lag(y) | dyad)", "sigma ~ (1 | dyad)")
    values = {"Intercept": 3, "lag(y)": 0.2, "sd(lag(y) | dyad)": 0.15, "rho": 0.3}
    values |= {"sd(sigma~Intercept | dyad)": 0.4}
    nodes, weights = np.polynomial.hermite_e.hermegauss(9)
    grid = np.linspace(-4, 4, 33)

    def likelihood(rows):
        total = 0
        for node, weight in zip(nodes, weights / weights.sum(), strict=True):
            cov = stationary(rows, [(0.2 + 0.15 * node) * np.eye(2)], pair(1, 0.3))
            scaled = np.outer(np.exp(-0.4 * grid), rows["y"] - 3)
            density = stats.multivariate_normal.pdf(scaled, cov=cov) / np.exp(0.4 * grid) ** len(
                rows
            )
            total += weight * np.trapezoid(density * stats.norm.pdf(grid), grid)
        return np.log(total)

    assert_estimates(
        built, draws_at(built, values, DRAWS), list(map(likelihood, each_couple(built)))
    )


def test_effects_have_their_prior_given_the_level_of_a_predictor():
    frame = diary(2, couples=6, days=5).assign(x=lambda f: f["x"] + f["w"])
    built = model(couples(frame), "y ~ within(x) + (1 | person)")
    joint = built._design.joint
    draws = draws_at(built, {"Intercept": 3, "within(x)": 0.5, "sigma": 0.7} | LEVELS, DRAWS)
    values, unit = draws.joint.values, joint.groupings[0]
    own = built._design.effects_in_joint
    of_x = [e for e in range(4) if e not in own]
    for role, e, level in zip("FM", own, of_x, strict=True):
        values[:, joint.names.index(f"x~Intercept[{role}]")] = 0
        values[:, unit.cor[e, level]], values[:, unit.effects[level].sd] = 0.4, 1
    values[:, unit.cor[*of_x]] = 0
    draws.joint.effects[..., of_x] = [0.8, -0.5]
    expected = []
    for rows in each_couple(built):
        level = by_role(rows, [0.8, -0.5])
        mean = 3 + 0.5 * (rows["x"] - level) + 0.4 * 0.6 * level
        cov = 0.49 * np.eye(10) + between(rows, pair(0.6, 0.5) - (0.4 * 0.6) ** 2 * np.eye(2))
        expected.append(stats.multivariate_normal.logpdf(rows["y"], mean, cov))
    assert_estimates(built, draws, expected)


@pytest.mark.parametrize("kind", ["rating", "censored", "probit"])
def test_intervals_equal_the_normal_probability_of_their_box(frame, kind):
    y, values = frame["y"], VALUES | LEVELS
    if kind == "probit":
        built = model(
            couples(frame.assign(y=1 * (y > 3))),
            LAG + " + (1 | person)",
            "rho ~ 1",
            family="bernoulli",
            link="probit",
        )
        values = {name: x for name, x in values.items() if name != "sigma"} | {"Intercept": 0.2}
    else:
        answers = (y.round() if kind == "rating" else y).clip(2, 4)
        built = model(couples(frame.assign(y=answers)), LAG + " + (1 | person)", bounds=(2, 4))

    def likelihood(rows):
        y, half = rows["y"].to_numpy(float), 0.5 * (kind == "rating")
        low, high = np.where(y > 2, y - half, -np.inf) - 3, np.where(y < 4, y + half, np.inf) - 3
        if kind == "probit":
            low, high = np.where(y, -0.2, -np.inf), np.where(y, np.inf, -0.2)
        cov = stationary(rows, LAGS, pair(values.get("sigma", 1), 0.3))
        cov, exact = cov + between(rows, pair(0.6, 0.5)), low == high
        seen, across = cov[np.ix_(exact, exact)], cov[np.ix_(exact, ~exact)]
        total = stats.multivariate_normal.logpdf(low[exact], cov=seen) if exact.any() else 0
        if exact.all():
            return total
        weights = np.linalg.solve(seen, across).T
        rest = cov[np.ix_(~exact, ~exact)] - weights @ across
        box = stats.multivariate_normal(weights @ low[exact], rest, seed=1, maxpts=20_000)
        return total + np.log(box.cdf(high[~exact], lower_limit=low[~exact]))

    expected = list(map(likelihood, each_couple(built)))
    assert_estimates(built, draws_at(built, values, DRAWS), expected, error=0.005)


@pytest.mark.parametrize("family", ["poisson", "negativebinomial"])
def test_counts_equal_the_mean_over_whole_latent_diaries(frame, family):
    counts = couples(frame.assign(y=np.exp(frame["y"] - 2.7).round().clip(0, 5)))
    built, rng = model(counts, LAG + " + (1 | person)", family=family), np.random.default_rng(1)
    values = VALUES | LEVELS | {"Intercept": 0.2} | ({} if family == "poisson" else {"alpha": 3})

    def likelihood(rows):
        cov = stationary(rows, LAGS, pair(0.7, 0.3)) + between(rows, pair(0.6, 0.5))
        mean = np.exp(0.2 + rng.multivariate_normal(np.zeros(len(rows)), cov, 100_000))
        each = stats.poisson(mean) if family == "poisson" else stats.nbinom(3, 3 / (3 + mean))
        each = np.exp(each.logpmf(rows["y"].to_numpy(int)).sum(axis=1))
        return np.log(each.mean()), stats.sem(each) / each.mean()

    expected, error = np.transpose(list(map(likelihood, each_couple(built))))
    assert_estimates(built, draws_at(built, values, DRAWS), expected, error)


def test_a_t_with_missed_answers_equals_brute_force():
    frame = diary(5, couples=6, days=3, inertia=0.4).query("day != 2 or role == 'M'")
    frame = frame.query("dyad != 1 or day != 2")
    frame = frame.merge(frame.query("day == 1")[["dyad", "role"]]).drop(columns="x")
    built = model(couples(frame), LAG, family="t", distinguishable=False)
    rng, n = np.random.default_rng(1), 100_000
    shock = stats.multivariate_t(shape=pair(0.7, 0.3), df=5)
    # The start is normal, with the t's variance to first order in 1 / nu.
    first = frame.query("dyad == 1 and day == 1")
    start = stationary(first, LAGS, pair(0.7, 0.3) * (1 + 2 / 5))
    expected, errors = [], []
    for rows in each_couple(built):
        y = rows.pivot(index="day", columns="role", values="y").reindex([1, 2, 3]).to_numpy() - 3
        state, logs = rng.multivariate_normal([0, 0], start, n), np.zeros(n)
        for answers in y:
            guess, missed = 1.5 * rng.standard_t(3, (n, 2)), np.isnan(answers)
            now = np.where(missed, guess, answers)
            logs += shock.logpdf(now - state @ LAGS[0].T)
            logs -= stats.t.logpdf(guess[:, missed], 3, scale=1.5).sum(axis=1)
            state = now
        expected.append(special.logsumexp(logs) - np.log(n))
        errors.append(np.exp(logs - expected[-1]).std() / np.sqrt(n))
    assert_estimates(built, draws_at(built, VALUES | {"nu": 5}, DRAWS), expected, np.array(errors))


def test_an_estimate_that_stays_noisy_is_refused(monkeypatch):
    frame = diary(1, couples=4, days=60).assign(y=lambda f: 1 * (f["y"] > 3))
    built = model(couples(frame), "y ~ lag(y)", family="bernoulli", link="probit")
    monkeypatch.setattr(latent_couples, "_MOST_WORK", 0)
    with pytest.raises(dm.FormulaError, match=r'cannot be estimated precisely.*unit="occasion"'):
        latent_couples.check_estimable(
            built._design, draws_at(built, {"lag(y)": 0.9}, 50), np.random.SeedSequence(1)
        )
