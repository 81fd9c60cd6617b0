"""A later outcome's regression, against the same regression on the true effects."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special
from support import couples, fit
from world import pair

import dyadmelsm as dm
from dyadmelsm.analysis.second_stage.later_formula import effect_called
from dyadmelsm.formula.syntax import parse


def world(seed, count):
    """The level goes with the log SD, with `w`, which the diary's model has, and with `z`."""
    rng = np.random.default_rng(seed)

    def noise(r=0.0):
        return pair(rng, (count,), r)

    own, w = noise(0.3), noise(0.2)
    s = 0.6 * own + 0.8 * noise()
    level, z = 3 + own + 0.8 * w, 0.7 * own + 0.7 * noise()
    apart = 0.8 * s.sum(axis=1, keepdims=True) + rng.standard_normal((count, 1)) > 1
    columns = {
        "mu": level,
        "sigma": 0.3 * s,
        "w": w,
        "z": z,
        "group": np.where(noise() > 0, "b", "a"),
        "follows_level": 0.6 * own - 0.36 * s + 0.7 * noise(0.3),
        "follows_partner": 0.8 * s[:, ::-1] + 0.7 * noise(0.7),
        "follows_w": level - 2 * w + 0.5 * noise(0.3),
        "follows_z": level + z + 0.5 * noise(0.3),
        "moderated": 0.5 * s * (level - 3) + 0.5 * s * z + noise(0.3),
        "by_role": level * [1.0, 0.2] + s + 0.7 * noise(0.3),
        "ill": np.where(0.6 * s + 0.5 * own + noise(0.4) > 0.5, "yes", "no"),
        "apart": np.repeat(apart, 2, axis=1).astype(int),
        "theirs": np.repeat(level[:, :1] + 0.5 * noise()[:, :1], 2, axis=1),
    }
    keys = {"dyad": np.repeat(np.arange(count), 2), "role": np.tile(["F", "M"], count)}
    persons = pd.DataFrame(keys | {name: values.ravel() for name, values in columns.items()})
    y = level[:, None] + np.exp(0.3 * s)[:, None] * pair(rng, (count, 10), 0.3)
    dyad, day, role = np.indices(y.shape).reshape(3, -1)
    diary = persons.drop(columns=["mu", "sigma"]).iloc[2 * dyad + role]
    return persons, diary.assign(day=day, y=y.ravel()).reset_index(drop=True)


DIARY = "y ~ w + (1 | person)", "sigma ~ (1 | person)"


@pytest.fixture(scope="module")
def alike():
    persons, frame = world(1, 400)
    return persons, fit(couples(frame), *DIARY, distinguishable=False)


@pytest.fixture(scope="module")
def by_role():
    """Partners' residual correlation is the same in every couple."""
    persons, frame = world(2, 150)
    return persons, fit(couples(frame), *DIARY, "rho ~ (1 | dyad)")


def stage(diary, formula, **options):
    return diary.second_stage(formula, progressbar=False, **options)


def least_squares(y, x):
    x = x.assign(Intercept=1.0)
    return pd.Series(np.linalg.lstsq(x, y)[0], x.columns)


def probit(y, x):
    x = x.assign(Intercept=1.0)
    signed = x.to_numpy() * np.where(y, 1, -1)[:, None]
    found = optimize.minimize(lambda b: -special.log_ndtr(signed @ b).sum(), np.zeros(x.shape[1]))
    return pd.Series(found.x, x.columns)


def assert_near(result, truth):
    """Both share the later outcome's own noise, so they differ by less than a standard error."""
    assert result.diagnostics.ok
    rows = result.loc[truth.index]
    distances = (rows["estimate"] - truth) / rows["std_error"]
    assert (distances.abs() < 3).all(), distances


@pytest.mark.parametrize(
    ("outcome", "terms"),
    [
        ("follows_level", ["sigma"]),
        ("follows_partner", ["sigma"]),
        ("follows_w", ["sigma"]),
        ("follows_z", ["sigma", "z"]),
    ],
)
def test_a_slope_takes_nothing_from_what_the_formula_leaves_out(alike, outcome, terms):
    persons, diary = alike
    result = stage(diary, f"{outcome} ~ {' + '.join(terms)}")
    truth = least_squares(persons[outcome], persons[terms])
    left = (persons[outcome] - persons.assign(Intercept=1.0)[truth.index] @ truth).to_numpy()
    truth["residual SD"] = left.std()
    truth["residual correlation"] = np.corrcoef(left[::2], left[1::2])[0, 1]
    assert_near(result, truth)
    assert result.loc["sigma", "std_error"] < 0.3


def test_effects_interact_with_each_other_and_with_covariates(alike):
    persons, diary = alike
    result = stage(diary, "moderated ~ sigma * mu + sigma * z")
    x = persons[["sigma", "mu", "z"]]
    x = x.assign(**{f"sigma:{name}": x["sigma"] * x[name] for name in ("mu", "z")})
    truth = least_squares(persons["moderated"], x)
    assert_near(result, truth)
    assert (result.loc[["sigma:mu", "sigma:z"], "std_error"] < 0.35).all()

    b = result["estimate"]
    slope = result.slopes("sigma", at={"mu": 4, "z": 1})["estimate"].item()
    assert slope == pytest.approx(b["sigma"] + 4 * b["sigma:mu"] + b["sigma:z"])
    usual = result.slopes("sigma", at={"z": 0})["estimate"]
    assert usual.diff().iloc[1] == pytest.approx(b["sigma:mu"] * persons["mu"].std(), rel=0.05)


def test_two_values_get_a_probit_and_the_couples_outcome_counts_once(alike):
    persons, diary = alike
    ill = stage(diary, "ill ~ sigma")
    assert_near(ill, probit(persons["ill"] == "yes", persons[["sigma"]]))
    assert "ill = yes" in repr(ill)
    assert list(ill.index) == ["Intercept", "sigma", "residual correlation"]
    standardised = ill.summary(standardised=True).loc["sigma", "standardised"]
    assert standardised == pytest.approx(0.9 / np.sqrt(1 + 0.9**2 + 0.4**2), abs=0.12)

    apart, once = stage(diary, "apart ~ sigma"), persons.groupby("dyad")[["apart", "sigma"]].mean()
    assert_near(apart, probit(once["apart"] == 1, once[["sigma"]]))
    assert list(apart.index) == ["Intercept", "sigma"]
    # No probit of 400 couples knows its intercept better than this.
    assert apart.loc["Intercept", "std_error"] > np.sqrt(np.pi / 2 / 400)


def test_a_couples_outcome_has_a_slope_on_each_role(by_role):
    persons, diary = by_role
    wide = persons.pivot(index="dyad", columns="role", values=["mu", "z", "theirs"])
    wide.columns = [f"{name}[{role}]" for name, role in wide.columns]
    truth = least_squares(wide["theirs[F]"], wide[["mu[F]", "mu[M]", "z[F]", "z[M]"]])
    result = stage(diary, "theirs ~ mu + z")
    assert_near(result, truth)
    assert "150 couples: the members' outcome counts once" in repr(result)
    assert "level of y (M)" in repr(result.table())


@pytest.fixture(scope="module")
def with_roles(by_role):
    persons, diary = by_role
    table = persons[["dyad", "role", "by_role"]].rename(columns={"by_role": "later"})
    table.loc[::11, "later"] = np.nan
    result = stage(diary, "later ~ mu + shared(sigma) + shared(rho)", prob=0.9, data=table)
    return persons.assign(later=table["later"]).dropna(), result


def test_roles_share_only_what_is_shared(with_roles):
    persons, result = with_roles
    x = pd.DataFrame({f"mu[{role}]": persons["mu"] * (persons["role"] == role) for role in "FM"})
    x = x.assign(sigma=persons["sigma"], is_first=1.0 * (persons["role"] == "F"))
    truth = least_squares(persons["later"], x)[["mu[F]", "mu[M]", "sigma"]]
    assert_near(result, truth)
    assert "28 rows dropped: 28 without later" in repr(result)

    difference = result.partner_differences().loc["mu[F] - mu[M]"]
    assert abs(difference["estimate"] - 0.8) < 3.5 * difference["std_error"] < 0.8
    asked = result.hypothesis("mu[F] > mu[M]").iloc[0]
    assert asked["lower"] == pytest.approx(difference["lower"])
    assert asked["probability"] > 0.99
    assert list(result.slopes("sigma").index) == ["sigma"]

    row = result.summary(standardised=True).loc["sigma"]
    unit = persons["sigma"].std() / persons["later"].std()
    assert row["standardised"] == pytest.approx(row["estimate"] * unit, rel=0.2)


def test_an_effect_that_is_hardly_measured_is_named(with_roles):
    result = with_roles[1]
    assert result.diagnostics.poorly_measured == ("rho",)
    # Ten days leave a log SD an error variance of 1/18; given the level, the true ones have .07.
    assert 0.4 < result.loc["sigma", "reliability"] < 0.75
    for shown in (result, result.hypothesis("rho > 0"), result.diagnostics):
        assert "too poorly to predict anything: rho (" in " ".join(repr(shown).split())
    assert "predict anything: synchrony (Fisher z) in y (" in " ".join(repr(result.table()).split())


def test_the_result_is_a_frame_and_writes_tables(with_roles, tmp_path):
    result = with_roles[1]
    assert isinstance(result, pd.DataFrame)
    pd.testing.assert_frame_equal(result, result.summary())
    assert result.round(2).estimate["sigma"] == round(result.loc["sigma", "estimate"], 2)
    assert (result.summary(0.99)["lower"] < result["lower"]).all()
    assert repr(pickle.loads(pickle.dumps(result)).table()) == repr(result.table())

    for ending in ("docx", "xlsx", "tex"):
        result.table(tmp_path / f"later.{ending}", labels={"sigma": "Volatility"})
    assert "Volatility (shared)" in (tmp_path / "later.tex").read_text("utf-8")
    cells = pd.read_excel(tmp_path / "later.xlsx", header=None, engine="openpyxl").set_index(0)
    assert cells.loc["level of y", 1] == pytest.approx(result.loc["mu[F]", "estimate"])
    with pytest.raises(ValueError, match='Did you mean "sigma"'):
        result.table(labels={"sigmas": "Volatility"})


def test_a_diary_that_has_not_converged_marks_every_table():
    frame = world(3, 40)[1]
    model = dm.Model("y ~ (1 | person)", couples(frame), distinguishable=False)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", dm.ConvergenceWarning)
        result = stage(model.fit(40, 100, random_seed=1, progressbar=False), "follows_z ~ mu")
    assert not result.diagnostics.ok
    assert "In the diary's fit" in repr(result.diagnostics)
    for shown in (result, result.hypothesis("mu > 0"), result.table()):
        assert "NOT CONVERGED" in repr(shown)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("by_role ~ z", "names no effect"),
        ("by_role ~ mu(w)", "no random effect"),
        ("by_role ~ log(sigma)", "transforms"),
        ("by_role ~ partner(rho)", "same for both"),
        ("by_role ~ mu + (1 | dyad)", "no random effects"),
        ("by_role ~ mu + center(mu)", "collinear"),
        ("by_role ~ mu + role", "collinear"),
        ("theirs ~ mu + partner(mu)", "belongs to the couple"),
        ("C(w) ~ mu", "Name the event"),
        ("y ~ mu", "changes within"),
    ],
)
def test_errors_name_the_cause(by_role, formula, message):
    with pytest.raises(ValueError, match=message):
        stage(by_role[1], formula)


def test_an_effect_may_be_called_with_its_outcome(by_role):
    design = by_role[1]._design
    assert effect_called(parse("sigma(y)"), design) == ("sigma", "Intercept")
    assert effect_called(parse("sigma"), design) == ("sigma", "Intercept")
