"""Items and measurement error: Mplus's results, simulated worlds, and what is refused."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from generators import diary
from support import couples, model

import dyadmelsm as dm
from dyadmelsm.engines.nuts.retries import short_run


def draws_of(built):
    run = short_run(built._design, built._priors, np.random.default_rng(1), 1, 400, 20)
    return pd.DataFrame(run.draws, columns=built._design.names)


def world(seed, n, days, inertia=0.6, log_sd=0.0):
    """True states, which begin long before the first day; and the keys of their rows."""
    rng, state, states = np.random.default_rng(seed), np.zeros((n, 2)), []
    for _ in range(40 + days):
        noise = rng.multivariate_normal([0, 0], [[1, 0.3], [0.3, 1]], n)
        states.append(state := inertia * state + np.exp(log_sd) * noise)
    true = np.stack(states[40:], axis=1) + rng.standard_normal((n, 1, 2))
    index = pd.MultiIndex.from_product([range(n), range(days), ["F", "M"]])
    return rng, true, index.to_frame(index=False, name=["dyad", "day", "role"])


def assert_near(draws, truth):
    errors = (draws[list(truth)].mean() - pd.Series(truth)) / draws[list(truth)].std()
    assert (errors.abs() < 3.5).all(), errors


def test_an_inertia_is_recovered_at_a_reliability_of_six_tenths():
    rng, true, keys = world(1, 100, 28)
    error = np.sqrt(0.4 / 0.6 / (1 - 0.6**2))
    frame = keys.assign(y=(true + error * rng.standard_normal(true.shape)).ravel())
    data = couples(frame.sample(frac=0.85, random_state=1))
    draws = draws_of(model(data, "y ~ lag(y) + (1 | person)", "error ~ 1", distinguishable=False))
    assert_near(draws, {"lag(y)": 0.6, "sigma": 1, "error": error, "rho": 0.3})
    assert draws["lag(y)"].std() < 0.05


def test_persons_who_differ_in_error_do_not_seem_to_differ_in_volatility():
    z = np.random.default_rng(0).standard_normal((60, 2))
    rng, true, keys = world(2, 60, 24, inertia=0.4, log_sd=0.3 * z)
    care = np.exp(0.4 * rng.standard_normal((60, 1, 2)))
    items = {
        name: (loading * true + 0.8 * care * rng.standard_normal(true.shape)).ravel()
        for name, loading in {"a": 1, "b": 0.8, "c": -0.7}.items()
    }
    frame = keys.assign(**items, z=np.broadcast_to(z[:, None], true.shape).ravel())
    frame[list(items)] = frame[list(items)].mask(rng.random((len(frame), 3)) < 0.1)
    formulas = ["y =~ a + b + c", "y ~ lag(y) + (1 | person)", "sigma ~ z + (1 || person)"]
    draws = draws_of(
        model(couples(frame), *formulas, "error ~ (1 | person)", distinguishable=False)
    )
    truth = {"sigma~z": 0.3, "lag(y)": 0.4, "loading(b)": 0.8, "loading(c)": -0.7}
    assert_near(draws, truth | {"sd(error(a)~Intercept | person)": 0.4})
    assert draws["sigma~z"].std() < 0.05
    assert draws["sd(sigma~Intercept | person)"].mean() < 0.15


def test_geschwinds_latent_state_equals_mplus():
    """Half a posterior SD for a slope, and one for a variance. Mplus's levels are the items' whole."""
    folder = Path(os.environ.get("DYADMELSM_DATA", "")) / "dynamic"
    if not (folder / "geschwind.csv").exists():
        pytest.skip("Geschwind et al.'s (2011) data are not in DYADMELSM_DATA.")
    data = dm.DyadData(folder / "geschwind.csv", person="subjn", day="time")
    built = model(data, "state =~ worry + fear + sad", "state ~ lag(state) + (1 | person)")
    run = short_run(built._design, built._priors, np.random.default_rng(1), 1, 1000, 200)
    x = pd.DataFrame(run.draws, columns=built._design.names)
    mplus = pd.read_csv(folder / "geschwind_mplus.csv").drop_duplicates(["level", "block", "name"])
    mplus = mplus.set_index(["level", "block", "name"])["median"].sort_index()
    slopes = {("ETA ON", "ETA&1"): x["lag(state)"]}
    variances = {("within", "Residual Variances", "ETA"): x["sigma"] ** 2}
    variances["between", "Variances", "THETA1"] = (sd := x["sd(Intercept | person)"]) ** 2
    for number, item in enumerate(["worry", "fear", "sad"], start=1):
        variances["within", "Residual Variances", item.upper()] = x[f"error({item})"] ** 2
        if number > 1:
            slopes["ETA BY", item.upper()] = loading = x[f"loading({item})"]
            own = x[f"sd(item({item})~Intercept | person)"]
            shared = 2 * loading * sd * own * x[f"cor(Intercept, item({item})~Intercept | person)"]
            variances["between", "Variances", f"THETA{number}"] = (
                (loading * sd) ** 2 + own**2 + shared
            )
    for share, found in ((0.5, {("within", *key): x for key, x in slopes.items()}), (1, variances)):
        for key, draws in found.items():
            # The short run's own error comes on top: three Monte Carlo errors of a median.
            allowed = share + 3 * 1.25 / np.sqrt(run.ess.min())
            assert abs(draws.median() - mplus[key]) < allowed * draws.std(), key


def items():
    frame = diary(1, couples=8, days=6)
    return couples(frame.assign(a=frame["y"] + frame["x"], b=frame["y"] - frame["x"] ** 2, one=1.0))


def test_loadings_are_shared_unless_asked():
    names = model(items(), "s =~ y + a + by_role(b)", "s ~ (1 | person)")._design.names
    assert {"loading(a)", "loading(b)[F]", "loading(b)[M]", "error(y)[F]"} <= set(names)
    assert "sd(item(a)~Intercept[M] | person)" in names
    assert not [name for name in names if "item(y)" in name]


@pytest.mark.parametrize(
    ("formulas", "options", "message"),
    [
        (["y ~ x", "error ~ 1"], {}, "Add lag\\(y\\)"),
        (["s =~ y + a", "s ~ 1"], {}, "two items"),
        (["s =~ y + a + b"], {}, "no formula"),
        (["s =~ y", "s ~ lag(s)"], {}, "2 to 12 items"),
        (["s =~ y + a + a", "s ~ 1"], {}, "stands twice"),
        (["s =~ by_role(y) + a + b", "s ~ 1"], {}, "loading of 1"),
        (["s =~ y + a + one", "s ~ 1"], {}, "never varies"),
        (["s =~ y + a + b", "s ~ a"], {}, "no other place"),
        (["s =~ y + a + b", "s ~ within(lag(s))"], {}, "true values"),
        (["s =~ y + a + b", "s ~ 1", "sigma ~ lag(s)"], {}, "true values"),
        (["s =~ y + a + b", "s ~ 1"], {"family": "t"}, "normal error"),
        (["s =~ y + a + b", "s ~ ar(1)"], {}, "write lag\\(s\\)"),
        (["s =~ y + a + by_role(b)", "s ~ 1"], {"distinguishable": False}, "by_role"),
    ],
)
def test_what_cannot_be_identified_is_refused(formulas, options, message):
    with pytest.raises((dm.FormulaError, dm.DataError), match=message):
        model(items(), *formulas, **options)
