"""Steps and ends: what they mean, and how they are read from the answers."""

import re
from dataclasses import replace
from math import inf

import numpy as np
import pytest
from generators import diary
from scipy import stats
from support import couples, fit, model, short_fit

import dyadmelsm as dm
from dyadmelsm.families.base import Predicted
from dyadmelsm.families.gaussian import Gaussian
from dyadmelsm.families.rating_scale import RatingScale
from dyadmelsm.families.student import Student
from dyadmelsm.workflow.power.plan import _from_pilot
from dyadmelsm.workflow.same_scale import check_same_scale

MELSM = ("y ~ x + (1 | person)", "sigma ~ (1 | person)")
LOGS = tuple(np.log(np.arange(1, 8)))
SCALES = {
    "exact": RatingScale(),
    "floor": RatingScale((1, inf)),
    "ceiling": RatingScale((-inf, 2)),
    "ends": RatingScale((1, 2)),
    "steps": RatingScale(step=1, origin=0.25),
    "steps from a floor": RatingScale((1, inf), 1, 1),
    "steps to a ceiling": RatingScale((-inf, 2), 1, 2),
    "item": RatingScale((1, 5), 1, 1),
    "fine": RatingScale((0, 2), 0.001),
    "logs": RatingScale((0, LOGS[-1]), 0.4, 0, LOGS),
}


@pytest.mark.parametrize("scale", SCALES.values(), ids=SCALES)
@pytest.mark.parametrize("nu", [None, 3.0])
def test_the_mean_is_that_of_the_answers(scale, nu):
    family = Gaussian(link="identity") if nu is None else Student(link="identity", nu=0)
    family, mu, sd = family.on(scale), np.array([0.3, 1.2, 2.4]), np.array([0.5, 0.2, 1.0])
    rows = Predicted({"mu": mu, "sigma": np.log(sd)}, np.array([nu or 0]), np.zeros(3, int))
    quantiles = (np.arange(50_000) + 0.5) / 50_000
    residuals = (stats.norm if nu is None else stats.t(nu)).ppf(quantiles)
    answers = family.draw(rows, residuals[:, None], np.random.default_rng(0))
    assert family.mean(rows) == pytest.approx(answers.mean(axis=0), abs=1e-3)


@pytest.mark.parametrize("scale", SCALES.values(), ids=SCALES)
def test_a_latent_value_lies_in_the_interval_of_its_answer(scale):
    latent = np.random.default_rng(0).normal(1, 2, 2000)
    low, high = scale.interval(scale.answer(latent))
    assert ((low <= latent) & (latent <= high)).all()


def test_the_cuts_of_a_logged_item_are_near_the_logs_of_its_own():
    cuts = SCALES["logs"].interval(np.array(LOGS))[1][:-1]
    assert np.exp(cuts) == pytest.approx(np.arange(1.5, 7), abs=0.03)


def scale_of(frame, *formulas, **options):
    return model(couples(frame), *(formulas or MELSM), **options)._design.family.scale


def latent(seed=1, **options):
    frame = diary(seed, couples=60, days=14, **options)
    return frame, ((frame["y"] - frame["y"].mean()) / frame["y"].std()).to_numpy()


def item(seed=1):
    """From 1 to 5, with about a third at the floor."""
    frame, z = latent(seed)
    return frame.assign(y=np.clip(np.round(2 + 1.2 * z), 1, 5))


@pytest.mark.parametrize("stray", [1, 3, 2.5, 1.01, 1 - 1e-12, 0, 0.75, 6])
def test_one_changed_answer_leaves_the_scale_as_it_is(stray):
    frame = item()
    frame.iloc[7, frame.columns.get_loc("y")] = stray
    scale = scale_of(frame)
    assert (scale.bounds, scale.step, scale.marks) == ((1, 5), 1, ())
    assert scale.interval(np.array([min(stray, 1), 2]))[1] == pytest.approx([1.5, 2.5])


@pytest.mark.parametrize("beyond", [[], [-0.3], [-0.3, -2.0]])
def test_a_heap_of_continuous_answers_is_censored(beyond):
    frame, z = latent()
    y = np.maximum(z + 1.5, 0)
    y[: len(beyond)] = beyond
    assert scale_of(frame.assign(y=y)) == RatingScale((0, inf))


@pytest.mark.parametrize("items", [3, 4, 5])
@pytest.mark.parametrize("decimals", [2, 16])
def test_means_of_items_keep_their_step_when_some_are_missing(items, decimals):
    (frame, z), rng = latent(), np.random.default_rng(0)
    answers = np.clip(np.round(2 + z[:, None] + rng.normal(0, 0.6, (len(z), items))), 1, 5)
    answers[rng.random(len(z)) < 0.08, 0] = np.nan
    scale = scale_of(frame.assign(y=np.nanmean(answers, axis=1).round(decimals)))
    assert (scale.bounds[0], scale.marks) == (1, ())
    assert scale.step == pytest.approx(1 / items, rel=0.005)


def test_steps_follow_a_transformed_item():
    built = model(couples(item()), "log(y) ~ x + (1 | person)", MELSM[1])
    assert built._design.family.marks == pytest.approx(LOGS[:5])
    assert "uneven steps of 0.223 to 0.693" in " ".join(repr(built).split())
    frame = item().assign(y=lambda d: np.log(d["y"]))
    for options in ({}, {"step": LOGS[:5]}):
        drawn = model(couples(frame), *MELSM, **options).simulate(random_seed=1).frame["y"]
        assert np.abs(drawn.to_numpy()[:, None] - LOGS[:5]).min(axis=1).max() < 1e-12


def test_a_fine_grid_is_exact_unless_somebody_hardly_varies():
    frame, z = latent()
    frame["y"] = np.round(50 + 25 * z)
    assert scale_of(frame) == RatingScale()
    own = frame.index[
        (frame["dyad"] == frame["dyad"].iloc[0]) & (frame["role"] == frame["role"].iloc[0])
    ]
    for last in (50, 51):
        frame.loc[own, "y"] = [50] * (len(own) - 1) + [last]
        assert scale_of(frame).step == 1


@pytest.mark.parametrize("outcome", ["pa", "na", "stress"])
def test_continuous_answers_stay_exact(outcome):
    data = dm.DyadData(dm.load_data("diary"), dyad="couple", partner="gender", day="day")
    assert model(data, f"{outcome} ~ (1 | person)", MELSM[1])._design.family.is_normal


@pytest.mark.parametrize(
    ("formulas", "options", "bounds", "step"),
    [
        (MELSM[:1], {}, (-inf, inf), 0),
        ((MELSM[0], "sigma ~ x"), {}, (1, 5), 1),
        ((MELSM[0], "sigma ~ x"), {"bounds": False}, (-inf, inf), 0),
        ((MELSM[0], "sigma ~ x"), {"step": 0}, (1, 5), 0),
        (MELSM, {"bounds": (None, None)}, (-inf, inf), 1),
        (MELSM, {"bounds": False, "step": 1}, (-inf, inf), 1),
        (MELSM, {"bounds": (1, 7)}, (1, 7), 1),
        (("y ~ lag(y) + (1 | person)", MELSM[1]), {}, (1, 5), 1),
    ],
)
def test_what_is_given_stands(formulas, options, bounds, step):
    scale = scale_of(item(), *formulas, **options)
    assert (scale.bounds, scale.step) == (bounds, step)


def test_format_1_keeps_ratings_exact():
    spec = model(couples(item()), MELSM[0], "sigma ~ x")._spec
    assert replace(spec, rules=1, predictors="observed").design().family.is_normal


def test_likelihood_fits_are_exact_and_say_so(tmp_path):
    built = model(couples(item()), MELSM[0], "sigma ~ x")
    fitted = built.fit_reml()
    assert fitted.deviance == built.update(bounds=False).fit_reml().deviance
    without_sigma = model(couples(item()), MELSM[0]).fit_ml()
    for table in (fitted.summary(), fitted.table(), without_sigma.summary()):
        assert "taken as exact, not censored" in " ".join(repr(table).split())
    assert built.simulate(fitted, random_seed=1).frame["y"].nunique() > 100
    fitted.save(tmp_path / "fit.nc")
    again = dm.load(tmp_path / "fit.nc").model
    assert again._resolved.for_sampling().design.family == built._design.family
    with pytest.raises(dm.FormulaError, match="random effects in sigma"):
        model(couples(item()), *MELSM).fit_reml()
    with pytest.raises(dm.FormulaError, match=r"update\(bounds=False\)"):
        built.to_bambi()


def test_derived_models_keep_the_scale():
    frame = item()
    frame.iloc[7, frame.columns.get_loc("y")] = 0
    final = model(couples(frame), *MELSM)
    smaller = final.update(MELSM[0])
    derived = [
        smaller,
        smaller.update(data=couples(item(2))),
        model(couples(frame), MELSM[0]).on_rows_of(final),
        *dm.MELSMSequence(final).models.values(),
    ]
    assert {(each._design.family.bounds, each._design.family.step) for each in derived} == {
        ((1, 5), 1)
    }
    assert smaller.fit_reml().deviance == model(couples(frame), MELSM[0]).fit_reml().deviance


def test_a_tie_that_only_the_final_model_minds_gives_the_sequence_steps():
    frame = latent()[0].query("day <= 2").copy()
    frame.loc[frame["dyad"] == frame["dyad"].iloc[0], "y"] = 3.0
    models = dm.MELSMSequence(model(couples(frame), *MELSM)).models.values()
    assert len({each._design.family.step for each in models} - {0}) == 1
    assert all(each._design.family.step for each in models)


def test_compare_gives_a_model_without_sigma_the_others_scale():
    data = couples(item().query("day <= 4"))
    mixed, melsm = (fit(data, "y ~ x", *more) for more in ([], ["sigma ~ x"]))
    table = dm.compare({"mixed": mixed, "melsm": melsm})
    assert "mixed: refitted with the rating scale of melsm" in " ".join(repr(table).split())
    assert table["elpd_diff"].abs().max() < 10  # a density would be hundreds away
    with pytest.raises(dm.FormulaError, match=r"earlier model bounds=\(1.0, 5.0\)"):
        melsm.model.informed_by(mixed)


@pytest.mark.parametrize("outcome", ["y", "log(y)", "I(y + 9 * (x > 2.9))"])
@pytest.mark.parametrize("options", [{}, {"step": 0}])
def test_the_remedy_for_an_exact_fit_works(outcome, options):
    formulas, data = (f"{outcome} ~ 1", "sigma ~ x"), couples(item())
    exact, other = model(data, *formulas, bounds=False), model(data, *formulas, **options)
    with pytest.raises(dm.FormulaError, match='Fit "exact" again') as error:
        check_same_scale({"exact": exact._design, "other": other._design})
    mended = eval("exact" + re.search(r"\.update\(.*\)(?=\.fit)", str(error.value))[0])
    y = other._design.outcome.values
    assert np.allclose(mended._design.family.interval(y), other._design.family.interval(y))


def test_a_study_planned_from_a_pilot_keeps_its_uneven_steps():
    frame = item().query("day <= 4").assign(y=lambda d: np.log(d["y"]))
    pilot = short_fit(model(couples(frame), "y ~ x", "sigma ~ x"))
    source = _from_pilot(pilot._results, {}, None, {}).source(20, 4, np.random.default_rng(0))
    assert source.design.family.scale.marks == pytest.approx(LOGS[:5])
    assert source.design.family.bounds == pytest.approx((0, LOGS[4]))
