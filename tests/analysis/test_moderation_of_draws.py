"""Moderation, marginal means and pooling in Bayesian fits, against arithmetic on the draws."""

import numpy as np
import pandas as pd
import pytest
from moderation_support import FRAME
from scipy.special import expit
from support import couples, model, short_fit

import dyadmelsm as dm

FORMULAS = "y ~ x * w + place + (1 | person)", "sigma ~ arm * day", "rho ~ arm * day"


def sampled(frame):
    return short_fit(model(couples(frame), *FORMULAS, predictors="observed"))


@pytest.fixture(scope="module")
def fitted():
    return sampled(FRAME)


def draws(fit):
    return pd.DataFrame(fit._results.draws.values, columns=fit._design.names)


def assert_describes(row, values):
    expected = [values.mean(), values.std(ddof=1), *np.quantile(values, [0.025, 0.975])]
    assert row[["estimate", "std_error", "lower", "upper"]].tolist() == pytest.approx(expected)


def test_a_boundary_leaves_the_stated_share_of_draws_beyond_zero(fitted):
    b, table = draws(fitted), fitted.johnson_neyman("x", "w")
    assert set(table["partner"]) == {"F", "M"}
    for row in table.itertuples():
        slopes = b[f"x[{row.partner}]"] + row.boundary * b[f"x:w[{row.partner}]"]
        share = (slopes < 0 if "positive" in (row.below, row.above) else slopes > 0).mean()
        assert share == pytest.approx(0.025, abs=1.01 / len(b))


def test_means_of_each_part_are_functions_of_the_draws(fitted):
    b, at = draws(fitted), {"day": 6}
    pairs = fitted.marginal_means("place").pairs()
    assert_describes(pairs.loc["out - work[M]"], b["place[out][M]"] - b["place[work][M]"])
    for part, role, back in (("sigma", "[F]", np.exp), ("rho", "", np.tanh)):
        terms = ("Intercept", "day", "arm[treated]", "arm[treated]:day")
        each = b[[f"{part}~{term}{role}" for term in terms]]
        control, treated = (back(each @ [1, 6, k, 6 * k]) for k in (0, 1))
        means = fitted.marginal_means("arm", at=at, part=part, scale="response")
        assert_describes(means.iloc[1], treated)
        assert_describes(means.pairs().iloc[0], control - treated)
    with pytest.raises(ValueError, match="no p values"):
        means.pairs("tukey")


def test_a_hurdles_mean_holds_its_zeros():
    frame = FRAME.assign(minutes=np.exp(FRAME["y"] / 3) * FRAME["yes"])
    built = model(frame, "minutes ~ arm", "zero ~ arm + code", family="hurdle_gamma")
    b = draws(fit := short_fit(built))
    zero = b["zero~Intercept"] + b["zero~arm[treated]"] + b["zero~code"] / 2
    expected = expit(-zero) * np.exp(b["Intercept"] + b["arm[treated]"])
    assert_describes(fit.marginal_means("arm", scale="response").loc["treated"], expected)


def test_draws_are_pooled_and_each_fit_is_judged_alone(fitted):
    other = sampled(FRAME.assign(y=FRAME["y"] + 5 * (FRAME["place"] == "out")))
    pooled, both = dm.pool([fitted, other]), pd.concat([draws(fitted), draws(other)])
    row = pooled.summary().loc["place[out][F]"]
    assert_describes(row, both["place[out][F]"])
    assert row["r_hat"] < 1.2
    assert pooled.diagnostics.ok == (fitted.diagnostics.ok and other.diagnostics.ok)
    assert_describes(pooled.slopes("x", at={"w": 6}).iloc[0], both["x[F]"] + 6 * both["x:w[F]"])


def test_a_persons_level_stands_at_its_true_sd_in_both_kinds_of_fit():
    """The levels have an SD of 1. Means of three noisy answers have 1.5, and predicted levels 0.65."""
    rng, persons = np.random.default_rng(0), 400
    levels = rng.normal(size=persons)
    frame = pd.DataFrame({"id": np.repeat(np.arange(persons), 3), "day": [1, 2, 3] * persons})
    level, x = (levels / levels.std())[frame["id"]], rng.normal(size=len(frame))
    frame = frame.assign(x=x, w=level + rng.normal(0, 2, len(x)))
    frame["y"] = 0.5 * x * level + rng.normal(size=persons)[frame["id"]] + rng.normal(size=len(x))
    built = model(dm.DyadData(frame, person="id", day="day"), "y ~ x * between(w) + (1 | person)")
    for fit in (built.fit_reml(), short_fit(built)):
        assert fit.slopes("x")["between(w)"].iloc[-1] == pytest.approx(1, abs=0.25)
