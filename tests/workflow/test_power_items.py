"""Plans with prompts and items, and pilots of individuals."""

import numpy as np
import pandas as pd
import pytest

import dyadmelsm as dm
from dyadmelsm.workflow.power import plan


class PlannedError(Exception):
    """Carries the study out of `power` before anything is fitted."""


@pytest.fixture
def study(monkeypatch):
    def stop(tasks, *_):
        raise PlannedError(tasks[0].func.__self__)

    def planned(*arguments, **options):
        with pytest.raises(PlannedError) as caught:
            dm.power(*arguments, **options)
        return caught.value.args[0]

    monkeypatch.setattr(plan, "run_tasks", stop)
    return planned


def frame_of(study, dyads, days):
    return study._model(dyads, days, np.random.default_rng(1)).data.frame


def test_the_items_mean_has_the_reliability_asked_for(study):
    planned = study("y ~ lag(y)", 10, 5, {"lag(y)": 0.6}, items=3, reliability=0.6, beeps=4)
    frame = frame_of(planned, 200, 5)
    assert len(frame) == 200 * 5 * 4 * 2 and set(frame["beep"]) == {1, 2, 3, 4}
    cov = frame[["y_1", "y_2", "y_3"]].cov().to_numpy()
    alpha = 3 / 2 * (1 - np.trace(cov) / cov.sum())
    assert alpha == pytest.approx(0.6, abs=0.045)


def test_one_items_error_counts_what_the_lag_carries_over(study):
    values = study("y ~ lag(y)", 10, 5, {"lag(y)": 0.6}, items=1, reliability=0.8).values
    assert values["error"] ** 2 == pytest.approx(0.2 / 0.8 / (1 - 0.6**2))


def test_items_are_fitted_by_sampling_however_plain_the_mean(study):
    assert study("y ~ x", 10, 5, items=3).method == "nuts"


def test_a_predictor_of_days_stays_through_the_day(study):
    planned = study("y ~ x + w", 10, 3, beeps=4, predictors={"w": {"level": "day"}})
    kinds = frame_of(planned, 10, 3).groupby(["dyad", "person", "day"])[["x", "w"]].nunique()
    assert (kinds == [4, 1]).all(axis=None)


def individuals(beeps):
    keys = pd.MultiIndex.from_product([range(12), range(4), range(1, beeps + 1)])
    frame = keys.to_frame(index=False, name=["id", "day", "beep"])
    frame = frame.assign(w=frame["id"] + np.sin(frame["day"] + frame["id"]))
    frame["y"] = np.random.default_rng(1).normal(frame["id"] % 3)
    data = dm.DyadData(frame, person="id", day="day", beep="beep" if beeps > 1 else None)
    return dm.Model("y ~ w + (1 | person)", data).fit_reml()


@pytest.mark.parametrize(("beeps", "asked", "drawn"), [(1, None, 1), (3, None, 3), (3, 5, 5)])
def test_a_pilot_of_individuals_is_resampled_by_person_and_day(study, beeps, asked, drawn):
    frame = frame_of(study(individuals(beeps), 30, 6, beeps=asked), 30, 6)
    assert len(frame) == 30 * 6 * drawn
    assert (frame.groupby(["id", "day"])["w"].nunique() == 1).all()
    assert (frame.groupby("id")["w"].nunique() == 4).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"reliability": 0.7}, "Pass items="),
        ({"items": 3, "reliability": 1}, "between 0 and 1"),
        ({"items": {"z": 3}}, "no outcome"),
        ({"items": 0}, "items"),
        ({"items": 1}, "Add lag"),
        ({"items": 3, "method": "reml"}, "Leave out method="),
        ({"beeps": 0}, "beeps"),
    ],
)
def test_bad_plans_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        dm.power("y ~ x", 10, 5, **options)


@pytest.mark.parametrize("option", [{"beeps": 3}, {"items": 3}, {"absent": 0.2}])
def test_what_a_pilot_cannot_give_is_refused(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        dm.power(individuals(1), 10, 5, **option)
