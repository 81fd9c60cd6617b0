"""The lines of means and SDs, against arithmetic by hand and against predict()."""

import numpy as np
import pandas as pd
import pytest
from figure_support import DIARY, couples, drawn, person_lines, population, rough_fit
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import special, stats

import dyadmelsm as dm

PERSON = ["couple", "gender"]
WOMEN = DIARY.query("gender == 'woman'")


def lines(fit, x, **options):
    return fit.plot.lines(x, ax=Figure().subplots(), **options)


def own(fit, part, term, role="woman"):
    table = fit.effects()
    chosen = (table["part"] == part) & (table["term"] == term) & (table["partner"] == role)
    return table[chosen].set_index("dyad")


@pytest.fixture(scope="module")
def melsm():
    formula = dm.Formula(
        "pa ~ (lag(pa) + within(stress)) * center(relsat) + (1 + lag(pa) + within(stress) | person)",
        "sigma ~ na * relsat + (1 + na | person)",
        "tau_sigma ~ log(years)",
    )
    return rough_fit(dm.Model(formula, couples()))


def test_a_person_has_their_own_slope_with_its_moderator_over_their_own_range(melsm):
    found = person_lines(lines(melsm, "stress", partner="woman"))
    level, slope = (own(melsm, "mu", t)["estimate"] for t in ("Intercept", "within(stress)"))
    assert len(found) == 24
    for line, (couple, rows) in zip(found, WOMEN.groupby("couple"), strict=True):
        x = rows["stress"] - rows["stress"].mean()
        assert_allclose(line[[0, -1], 0], [x.min(), x.max()])
        assert_allclose(line[:, 1], level[couple] + slope[couple] * line[:, 0])


def test_a_latent_lag_runs_from_the_latent_mean(melsm):
    found = person_lines(lines(melsm, "lag(pa)", partner="woman"))
    level, slope = (own(melsm, "mu", t)["estimate"] for t in ("Intercept", "lag(pa)"))
    for line, (couple, rows) in zip(found, WOMEN.groupby("couple"), strict=True):
        before = rows["pa"][(rows["day"] + 1).isin(rows["day"])] - level[couple]
        assert_allclose(line[[0, -1], 0], [before.min(), before.max()])
        assert_allclose(line[:, 1], level[couple] + slope[couple] * line[:, 0])


def test_sds_are_exponential_and_leave_out_the_start_of_a_run(melsm):
    ax = lines(melsm, "na", kind="sd", partner="woman")
    level, slope = (own(melsm, "sigma", t)["estimate"] for t in ("Intercept", "na"))
    for line, couple in zip(person_lines(ax), level.index, strict=True):
        assert_allclose(line[:, 1], np.exp(level[couple] + slope[couple] * line[:, 0]))

    x, y, lower, upper = population(ax)
    b = melsm.idata.posterior["sigma_coef"].sel(partner="woman").stack(n=("chain", "draw"))
    b, relsat = b.to_pandas().T, WOMEN.groupby("couple")["relsat"].first().mean()
    log_sd = np.outer(b["na"] + relsat * b["na:relsat"], x)
    log_sd += (b["Intercept"] + relsat * b["relsat"]).to_numpy()[:, None]
    assert_allclose(x[[0, -1]], [WOMEN["na"].min(), WOMEN["na"].max()])
    assert_allclose(y, np.exp(log_sd.mean(axis=0)))
    for end, share in ((lower, 0.025), (upper, 0.975)):
        assert_allclose((np.exp(log_sd) < end).mean(axis=0), share, atol=1.01 / len(b))


def test_a_predictor_that_never_changes_gives_points(melsm):
    points = drawn(lines(melsm, "relsat", partner="woman"), "persons")[0].get_offsets()
    assert_allclose(points[:, 0], WOMEN.groupby("couple")["relsat"].first())
    assert_allclose(points[:, 1], own(melsm, "mu", "Intercept")["estimate"])


def test_the_between_person_sd_follows_the_tau_formula(melsm):
    estimate = melsm.summary()["estimate"]
    panels = melsm.plot.tau(ax=Figure())
    for ax, effect in zip(panels, ("Intercept", "na"), strict=True):
        for number, role in enumerate(("man", "woman")):
            x, y, lower, upper = population(ax, number)
            a, b = (f"tau(sigma~{effect}[{role}])~{term}" for term in ("Intercept", "log(years)"))
            assert_allclose(x[[0, -1]], [DIARY["years"].min(), DIARY["years"].max()])
            assert_allclose(y, np.exp(estimate[a]) * x ** estimate[b])
            assert ((lower < y) & (y < upper)).all()
    x, y, *_ = population(melsm.plot.tau("log(years)", "sigma~na", ax=Figure().subplots()), 1)
    assert_allclose(y, np.exp(estimate[a] + estimate[b] * x))


def predicted(fit, frame, x, line, kind="mean"):
    """The average prediction for these rows, with x at a few of the line's points."""
    at = line[[0, 7, -1]]
    found = [fit.predict(frame.assign(**{x: value}), kind)["estimate"].mean() for value in at[:, 0]]
    return at[:, 1], found


@pytest.mark.parametrize(
    "terms",
    [
        "bs(na, df=4) * relsat",
        "poly(na, 2) + stress",
        "scale(na) + I(na**2) + log(na):stress",
        "I(na * stress) + I(na > 2) + C(day > 8) * center(na)",
    ],
)
def test_every_term_of_the_predictor_moves_with_it(terms):
    fit = dm.Model(f"pa ~ {terms} + (1 | person)", couples()).fit_reml()
    line = person_lines(lines(fit, "na", partner="woman"))[4]
    assert_allclose(*predicted(fit, WOMEN.query("couple == 5"), "na", line))


def test_an_occasions_tau_predictor_stretches_the_persons_effect():
    model = dm.Model(dm.Formula("pa ~ na + (1 | person)", "tau_mu ~ na"), couples())
    fit = rough_fit(model)
    b, effect = fit.summary()["estimate"], own(fit, "mu", "Intercept")["deviation"][1]
    x, y = person_lines(lines(fit, "na", partner="woman"))[0].T
    stretch = np.exp(b["tau(Intercept[woman])~na"] * (x - WOMEN["na"].mean()))
    assert_allclose(y, b["Intercept[woman]"] + b["na[woman]"] * x + effect * stretch)


def test_exchangeable_members_share_one_panel_and_one_line():
    model = dm.Model("pa ~ na + gender + (1 | person)", couples(), distinguishable=False)
    fit = model.fit_reml()
    ax = fit.plot.lines("na", ax=Figure())
    rows = DIARY.query("couple == 2 and gender == 'woman'")
    assert len(person_lines(ax)) == 48
    assert_allclose(*predicted(fit, rows, "na", person_lines(ax)[3]))
    x, y, lower, upper = population(ax)
    exact = fit.hypothesis(f"Intercept + 0.5 * gender[woman] + {float(x[3])!r} * na = 0").iloc[0]
    assert_allclose([y[3], lower[3], upper[3]], exact[["estimate", "lower", "upper"]].astype(float))
    with pytest.raises(ValueError, match="no roles"):
        lines(fit, "na", partner="woman")


def test_a_regression_has_the_textbook_band():
    frame = DIARY.head(30).sample(frac=1, random_state=0)
    ax = lines(dm.Model("pa ~ na", frame).fit_reml(), "na", prob=0.9)
    x, y, lower, upper = population(ax)
    line, spread = stats.linregress(frame["na"], frame["pa"]), frame["na"].var(ddof=0)
    half = stats.t.ppf(0.95, 28) * line.stderr * np.sqrt(spread + (x - frame["na"].mean()) ** 2)
    assert_allclose(y, line.intercept + line.slope * x)
    assert_allclose([lower, upper], [y - half, y + half], rtol=1e-5)
    assert not drawn(ax, "persons")


def test_a_plain_table_in_any_order_with_crossed_groups():
    frame = WOMEN.sample(frac=1, random_state=0)
    fit = dm.Model("pa ~ na + (1 + na | couple) + (1 | day)", frame).fit_reml()
    effects = fit.effects().query("group == 'couple' and level == '1'")["estimate"]
    x, y = person_lines(lines(fit, "na"))[0].T
    assert_allclose(x[[0, -1]], frame.query("couple == 1")["na"].agg(["min", "max"]))
    assert_allclose(y, effects.iloc[0] + effects.iloc[1] * x)


def test_the_one_person_model_with_t_residuals():
    formula = dm.Formula("pa ~ 1 + (1 | couple)", "sigma ~ within(na) + (1 | couple)")
    fit = rough_fit(dm.Model(formula, WOMEN, family="t"))
    b, level = fit.summary()["estimate"], fit.effects().query("part == 'sigma'")["estimate"].iloc[0]
    x, y = person_lines(lines(fit, "na", kind="sd"))[0].T
    assert_allclose(y, stats.t.std(b["nu"], scale=np.exp(level + b["sigma~within(na)"] * x)))


@pytest.mark.parametrize(
    ("family", "link", "inverse"),
    [
        ("bernoulli", "logit", special.expit),
        ("bernoulli", "probit", special.ndtr),
        ("poisson", None, np.exp),
    ],
)
def test_links(family, link, inverse):
    y = (DIARY["pa"] > 3.5) * 1 if family == "bernoulli" else (DIARY["pa"] ** 2 / 4).round()
    fit = dm.Model("y ~ na + (1 | dyad)", couples(DIARY.assign(y=y)), family, link).fit_ml()
    ax, b = lines(fit, "na", partner="woman"), fit.summary()["estimate"]
    x, y = person_lines(ax)[0].T
    assert_allclose(y, inverse(own(fit, "mu", "Intercept")["estimate"][1] + b["na[woman]"] * x))
    x, y, lower, upper = population(ax)
    exact = fit.hypothesis(f"Intercept[woman] + {float(x[0])!r} * na[woman] = 0").iloc[0]
    ends = inverse(exact[["estimate", "lower", "upper"]].astype(float))
    assert_allclose([y[0], lower[0], upper[0]], ends)
    with pytest.raises(ValueError, match="no SD of its own"):
        lines(fit, "na", kind="sd")


def test_an_ordinal_mean_uses_each_roles_thresholds():
    frame = DIARY.assign(y=DIARY["pa"].round().clip(3, 5))
    fit = rough_fit(dm.Model("y ~ center(na)", couples(frame), "cumulative"))
    table = fit.summary().query("partner == 'woman'")
    cuts = table["estimate"][table.index.str.startswith("threshold")].to_numpy()
    x, y, *_ = population(lines(fit, "center(na)", partner="woman"))
    latent = table["estimate"]["center(na)[woman]"] * x
    assert_allclose(y, 3 + special.expit(latent[:, None] - cuts).sum(axis=1))


def test_a_censored_mean_follows_the_sd_too():
    frame = DIARY.assign(pa=DIARY["pa"].clip(upper=4))
    model = dm.Model(
        dm.Formula("pa ~ na", "sigma ~ na", "rho ~ 0"), couples(frame), bounds=(None, 4), step=0
    )
    fit = rough_fit(model)
    b = fit.summary()["estimate"]
    x, y, *_ = population(lines(fit, "na", partner="man"))
    for at, found in zip(x[::12], y[::12], strict=True):
        mu, log_sd = (b[f"{p}Intercept[man]"] + b[f"{p}na[man]"] * at for p in ("", "sigma~"))
        latent = stats.norm(mu, np.exp(log_sd))
        assert found == pytest.approx(latent.expect(lambda v: v, ub=4) + 4 * latent.sf(4))


def test_categories():
    frame = DIARY.assign(time=pd.cut(DIARY["day"], [0, 5, 10, 16], labels=["early", "mid", "late"]))
    frame = frame.query("couple > 1 or time != 'mid'")
    fit = dm.Model("pa ~ C(time, Sum) + (1 | person)", couples(frame)).fit_reml()
    ax = lines(fit, "time", partner="woman")
    assert [label.get_text() for label in ax.get_xticklabels()] == ["early", "mid", "late"]
    rows = frame.query("couple == 1 and gender == 'woman'")
    means = fit.predict(rows)["estimate"].groupby(rows["time"], observed=True).mean()
    assert_allclose(person_lines(ax)[0], np.column_stack([[0, 2], means]))


@pytest.mark.parametrize(
    ("terms", "x", "kind", "message"),
    [
        ("stress", "stres", "mean", 'not a predictor of the mean. Did you mean "stress"'),
        ("stress", "stress", "sd", "not a predictor of the SD"),
        ("stress", "stress", "variance", 'kind is "mean" or "sd"'),
        ("within(na) + between(na)", "na", "mean", "Name one of these"),
        ("within(na) + I(na**2)", "within(na)", "mean", "cannot be held constant"),
    ],
)
def test_lines_that_cannot_be_drawn(terms, x, kind, message):
    fit = dm.Model(f"pa ~ {terms} + (1 | person)", couples()).fit_reml()
    with pytest.raises(ValueError, match=message):
        lines(fit, x, kind=kind)


def test_a_term_that_is_undefined_along_the_line_stops_only_that_figure():
    frame = DIARY.assign(high=DIARY["stress"] + DIARY["na"])
    fit = dm.Model("pa ~ log(high - stress) + (1 | person)", couples(frame)).fit_reml()
    with pytest.raises(ValueError, match="has no value in some rows"):
        lines(fit, "stress")
    assert list(fit.plot._gallery())
