"""Predictors whose days differ, among several prompts a day."""

import numpy as np
import pytest
from day_world import WITHIN, DayWorld
from support import assert_recovers, couples, model, short_fit

import dyadmelsm as dm
from dyadmelsm.analysis.likelihood.level_error import level_shifts
from dyadmelsm.design.true_means import true_means_of

DAYS = "(1 | person) + (1 | person:day)"
PARTS = f"within(x) + between(x) + {DAYS}"


def built(frame, terms=PARTS, **options):
    return model(couples(frame, beep="beep"), f"y ~ {terms}", distinguishable=False, **options)


def modelled(design):
    return [outcome.name for outcome in design.joint.outcomes[1:]]


def predicted(design):
    means = true_means_of(design)
    return [str(x) for x in means.inputs.predicted] if means else []


def test_a_predictor_asked_once_a_day_moves_the_mean():
    frame = DayWorld(40, days=8, prompts=4, of_prompts=0, inertia=0.3).diary(0)
    once = built(frame, f"lag(y) + {PARTS}")
    assert (modelled(once._design), predicted(once._design)) == ([], ["x"])
    assert_recovers(short_fit(once), {"within(x)": WITHIN, "between(x)": 0, "lag(y)": 0.3})


def test_where_days_differ_both_engines_have_the_same_levels():
    data = couples(DayWorld(40).diary(1), beep="beep")
    resolved = model(data, f"y ~ lag(y) + within(partner(x)) + {PARTS}")._resolved
    design = resolved.design
    assert modelled(design) == ["within(x)"]
    assert not design.dropped
    # A level of the deviations would reach y without its carry-over.
    own = design.joint.predictors[design.joint.part_of("mu", 1)]
    assert [column.label for column in own.columns] == ["Intercept", "lag(within(x))"]
    of_reml = model(data, f"y ~ {PARTS}")._resolved.for_likelihood().design
    one, other = (
        next(c.values for c in each.columns("mu") if c.label == "between(x)")
        for each in (design, of_reml)
    )
    assert one == pytest.approx(other)


def test_several_outcomes_have_the_levels_of_one():
    frame = DayWorld(40).diary(1)
    frame["z"] = np.random.default_rng(0).normal(size=len(frame))
    both = model(couples(frame, beep="beep"), f"y ~ {PARTS}", "z ~ 1", distinguishable=False)
    one, several = (
        design.predictors[part].columns[2].values
        for design, part in ((built(frame)._design, "mu"), (both._design, "mu(y)"))
    )
    assert predicted(both._design) == ["x"]
    assert several == pytest.approx(one)


@pytest.mark.parametrize(
    ("world", "terms"),
    [
        (DayWorld(60, of_days=0), PARTS),
        (DayWorld(60, prompts=2), PARTS),
        (DayWorld(60), f"within(x) + {DAYS}"),
    ],
)
def test_the_latent_level_stays_where_nothing_speaks_against_it(world, terms):
    design = built(world.diary(2), terms)._design
    assert (modelled(design), predicted(design)) == (["x"], [])


def test_another_predictor_keeps_a_latent_level_without_the_day_in_it():
    frame = DayWorld(30, days=8, of_prompts=0).diary(3)
    frame["z"] = np.random.default_rng(0).normal(size=len(frame)) + frame.dyad % 3
    design = built(frame, f"within(z) + between(z) + {PARTS}")._design
    assert (modelled(design), predicted(design)) == (["z"], ["x"])
    own = design.joint.predictors[design.joint.part_of("mu", 1)]
    assert "within(x)" not in [column.label for column in own.columns]


def test_a_value_at_one_prompt_a_day_is_not_shrunk():
    frame = DayWorld(100, days=8, prompts=3, of_prompts=0, missed=0).diary(4)
    frame["x"] = frame.x.where(frame.beep == 0)
    fit = built(frame, f"between(x, day) + between(x) + {DAYS}").fit_reml()
    assert_recovers(fit, {"between(x, day)": WITHIN, "between(x)": 0})


def test_the_days_levels_are_uncertain_without_the_persons_too():
    resolved = built(DayWorld(20).diary(5), f"between(x, day) + {DAYS}")._resolved
    design = resolved.design
    shifts = level_shifts(resolved.spec, design, np.ones(len(design.names)))
    assert np.linalg.norm(shifts[:, design.names.index("between(x, day)")]) > 0.005


@pytest.mark.parametrize("within", ["within(x)", "between(x, day)"])
def test_less_than_a_week_of_days_is_no_weekly_cycle(within):
    frame = DayWorld(600, days=4, prompts=2, of_prompts=0).diary(6)
    fit = built(frame, f"{within} + between(x) + {DAYS}").fit_reml()
    assert_recovers(fit, {within: WITHIN, "between(x)": 0})
    with_observed_means = WITHIN * 0.25 / (0.25 + 0.6**2)
    assert 3.5 * fit.summary().loc["between(x)", "std_error"] < with_observed_means


def test_a_persons_weekdays_still_follow_the_calendar():
    frame = DayWorld(10, days=14, prompts=2).diary(7)
    frame["x"] = 1.0 * ((frame.day + frame.dyad) % 7 > 4)
    assert not predicted(built(frame)._design)


def test_the_days_value_holds_on_missed_prompts():
    frame = DayWorld(20, of_prompts=0, missed=0.3).diary(8)
    of_day = frame.groupby(["dyad", "day", "role"]).x.first()
    partners = zip(frame.dyad, frame.day, frame.role.map({"a": "b", "b": "a"}), strict=True)
    expected = of_day.reindex(list(partners)).dropna().to_numpy()
    design = built(frame, f"partner(x) + {DAYS}")._design
    assert design.columns("mu")[1].values == pytest.approx(expected)
    assert built(frame, f"partner(x) + {DAYS}", predictors="observed")._design.n_rows < len(
        expected
    )


def test_an_apim_parts_a_predictor_asked_once_a_day(tmp_path):
    frame = DayWorld(20, of_prompts=0).diary(9)
    fit = dm.APIM("y ~ x", couples(frame, beep="beep"), distinguishable=False).fit_reml()
    assert predicted(fit._design) == ["x"]
    fit.save(tmp_path / "fit.nc")
    new = frame.query("dyad == 0").assign(dyad=99)
    loaded, own = (each.predict(new)["estimate"] for each in (dm.load(tmp_path / "fit.nc"), fit))
    assert own.notna().all()
    assert loaded.to_numpy() == pytest.approx(own.to_numpy())
