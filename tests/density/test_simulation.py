"""Simulated data against the moments that their parameters imply, computed with pandas."""

import numpy as np
import pandas as pd
import pytest
from generators import blank
from scipy import linalg, special
from support import couples, model

import dyadmelsm as dm


def wide(data):
    """(couples, days, members)."""
    return data.to_xarray()["y"].transpose("dyad", "day", "partner").to_numpy()


def assert_mean(samples, expected):
    """`samples` holds one independent value for each couple."""
    error = np.std(samples, ddof=1) / np.sqrt(len(samples))
    assert abs(np.mean(samples) - expected) < 4 * error
    assert 4 * error < abs(expected)


def test_a_melsm_has_the_moments_of_its_parameters():
    frame = blank(4000, 4)
    before = frame.copy()
    melsm = model(couples(frame), "y ~ x + (1 | person)", "sigma ~ (1 | person)")
    values = {
        "x": 0.5,
        "x[b]": -0.3,
        "sigma~Intercept": -0.5,
        "1|person": 0.8,
        "sigma~1|person": 0.3,
        "rho": 0.4,
        "cor(Intercept[a], Intercept[b] | person)": 0.5,
        "cor(Intercept[a], sigma~Intercept[a] | person)": -0.6,
    }
    x = frame["x"].to_numpy().reshape(4000, 4, 2)
    e = wide(melsm.simulate(values, random_seed=1)) - x * [0.5, -0.3]
    change = (e[:, 0] - e[:, 1]) / np.sqrt(2)
    variance = np.exp(2 * -0.5 + 2 * 0.3**2)
    assert_mean(e[:, 0, 1] * e[:, 1, 1], 0.8**2)
    assert_mean(e[:, 0, 0] * e[:, 1, 1], 0.5 * 0.8**2)
    assert_mean(change[:, 0] ** 2, variance)
    assert_mean(change[:, 0] * change[:, 1], 0.4 * np.exp(2 * -0.5 + 0.3**2))
    # Stein's lemma: E[u exp(2s)] = 2 cov(u, s) E[exp(2s)].
    assert_mean(e[:, 2:, 0].mean(axis=1) * change[:, 0] ** 2, 2 * -0.6 * 0.8 * 0.3 * variance)
    pd.testing.assert_frame_equal(frame, before)


def test_lags_follow_the_simulated_past_through_skipped_days():
    lagged = model(couples(blank(4000, 3)), "y ~ lag(y) + lag(partner(y))", "rho ~ 0")
    values = {"Intercept": 2, "lag(y)": 0.6, "lag(partner(y))[a]": 0.3, "sigma": 1}
    e = wide(lagged.simulate(values, compliance=0.7, random_seed=1)) - 2
    skipped = np.isnan(e[:, 1, 0])
    step = np.array([[0.6, 0.3], [0, 0.6]])
    stationary = linalg.solve_discrete_lyapunov(step, np.eye(2))
    for product, expected in [
        (e[:, 0, 0] ** 2, stationary[0, 0]),
        (e[:, 1, 0] * e[:, 0, 0], (step @ stationary)[0, 0]),
        (e[:, 1, 0] * e[:, 0, 1], (step @ stationary)[0, 1]),
        ((e[:, 2, 0] * e[:, 0, 0])[skipped], (step @ step @ stationary)[0, 0]),
    ]:
        assert_mean(product[~np.isnan(product)], expected)


@pytest.mark.parametrize(
    ("options", "answers", "values", "statistic", "expected"),
    [
        ({"family": "bernoulli"}, ["no", "yes"], {}, lambda y: y == "yes", special.expit(0.7)),
        ({"family": "poisson"}, [0, 1, 5], {}, lambda y: y == 0, np.exp(-np.exp(0.7))),
        (
            {"family": "negativebinomial"},
            [0, 1, 5],
            {"alpha": 2},
            lambda y: y == 0,
            (2 / (2 + np.exp(0.7))) ** 2,
        ),
        ({"family": "t"}, None, {"nu": 3, "sigma": 1}, lambda y: y > 2.7, special.stdtr(3, -2)),
        ({"bounds": (1, 3)}, [1, 2, 3], {"sigma": 1}, lambda y: y == 1, special.ndtr(0.8)),
        (
            {"family": "cumulative"},
            [2, 4, 8],
            {"threshold(2|4)": -1, "threshold(4|8)": 0.5},
            lambda y: y == 4,
            special.expit(0.5) - special.expit(-1),
        ),
    ],
)
def test_each_family_answers_in_its_own_codes(options, answers, values, statistic, expected):
    level = {} if options.get("family") == "cumulative" else {"Intercept": 0.7}
    data = model(couples(blank(3000, 1, answers)), "y ~ 1", **options).simulate(
        level | values, random_seed=1
    )
    assert_mean(statistic(data.frame["y"]).groupby(data.frame["dyad"]).mean(), expected)


def test_dropout_and_absent_partners():
    plain = model(couples(blank(3000, 5)), "y ~ 1")
    there = ~np.isnan(wide(plain.simulate({"sigma": 1}, dropout=0.4, absent=0.2, random_seed=1)))
    assert there[:, 0].any(axis=1).all()
    assert (np.diff(there.astype(int), axis=1) <= 0).all()
    assert_mean(there[:, 0].sum(axis=1) == 1, 0.2)
    assert_mean(~there[:, 4].any(axis=1), 0.4)
    assert_mean(~there[:, 1].any(axis=1), 0.1)


def test_from_the_prior_and_from_a_fit():
    frame = blank(300, 2)
    frame.loc[0, "x"] = np.nan
    priors = {"x": dm.Prior("Normal", mu=4, sigma=0.01)}
    linear = dm.Model("y ~ x", frame, priors=priors)
    data, values = linear.simulate(random_seed=1, return_parameters=True)
    assert values["x"] == pytest.approx(4, abs=0.04)
    assert data["y"].isna().tolist() == frame["x"].isna().tolist()
    fitted = dm.Model("y ~ x", data).fit_reml()
    table = fitted.summary()
    assert ((table["estimate"] - values).abs() < 4 * table["std_error"]).all()
    again, used = linear.simulate(fitted, random_seed=2, return_parameters=True)
    assert used.to_dict() == table["estimate"].to_dict()
    pd.testing.assert_frame_equal(again, linear.simulate(used, random_seed=2))


@pytest.mark.parametrize(
    ("formula", "values", "message"),
    [
        ("y ~ partner(y)", "prior", "conditional model"),
        ("exp(y) ~ x", "prior", "is computed"),
        ("y ~ I(lag(y)**2)", "prior", "cannot follow"),
        ("y ~ x", {"xx": 1}, 'Did you mean "x"'),
        ("y ~ x + (1 | person)", {"sigma": 1}, r'no value for "sd\(Intercept\[a\]'),
        ("y ~ x", {"sigma": -1}, "must be positive"),
        ("y ~ x", {"sigma": 1, "rho": 1}, "between -1 and 1"),
        ("y ~ (x | person)", {"sigma": 1, "group_specific": 1, "cor": -0.5}, "at once"),
    ],
)
def test_what_cannot_be_simulated_is_refused(formula, values, message):
    with pytest.raises(dm.FormulaError, match=message):
        model(couples(blank(20, 6)), formula).simulate(values)
