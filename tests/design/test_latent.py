"""Which predictors get a model of their own, which rows stay, and the limits."""

import numpy as np
import pytest
from generators import diary
from support import couples, model
from world import INERTIA_OF_X, World

import dyadmelsm as dm
from dyadmelsm.analysis.summary import standing_notes
from dyadmelsm.design.new_data import new_rows
from dyadmelsm.design.predictor_estimates import with_predictor_models


@pytest.fixture(scope="module")
def frame():
    rng, rows = np.random.default_rng(1), diary(1, couples=12, days=20, missing=0.2)
    return rows.assign(
        gappy=rng.standard_normal(len(rows)) + rows["w"].mask(rng.random(len(rows)) < 0.2),
        event=(rows["x"] > 0).astype(float).mask(rng.random(len(rows)) < 0.2),
        baseline=rows["w"].mask(rows["dyad"] == 3),
        weekend=((rows["day"] + rows["dyad"]) % 7 > 4).astype(float),
        since=rows["day"] + 3 * rows["dyad"],
    )


def modelled(built):
    joint = built._design.joint
    return [outcome.name for outcome in joint.outcomes[1:]] if joint else None


@pytest.mark.parametrize(
    ("formulas", "expected"),
    [
        ("y ~ x + w + day + (1 | person); sigma ~ x + (1 | person)", None),
        ("y ~ within(x) + (1 | person)", ["x"]),
        ("y ~ partner(x) + (1 | person)", ["x"]),
        ("y ~ lag(y) + x + w + (1 | person)", ["x"]),
        ("y ~ lag(y) + day + I(day**2) + weekend + since + (1 | person)", []),
        ("y ~ x * event + (1 | person)", ["event"]),
        ("y ~ (1 | person); sigma ~ gappy", ["gappy"]),
        ("y ~ (1 | person); rho ~ dyad_mean(gappy)", ["gappy"]),
        ("y ~ gappy * baseline + (1 | person)", ["baseline", "gappy"]),
    ],
)
def test_every_answer_stays_and_only_predictors_that_need_it_get_a_model(frame, formulas, expected):
    built = model(couples(frame), *formulas.split(";"))
    assert modelled(built) == expected
    assert built._design.n_rows == len(frame)


def test_observed_predictors_take_complete_rows_and_count_the_rest(frame):
    built = model(couples(frame), "y ~ gappy + between(x) + (1 | person)", predictors="observed")
    assert modelled(built) is None
    assert built._design.n_rows == frame["gappy"].count()
    assert sum(built._design.dropped.values()) == frame["gappy"].isna().sum()


def test_a_model_on_the_rows_of_an_observed_one_drops_what_that_drops(frame):
    larger = model(couples(frame), "y ~ gappy + (1 | person)", predictors="observed")
    smaller = model(couples(frame), "y ~ (1 | person)").on_rows_of(larger)
    assert smaller._design.n_rows == larger._design.n_rows


def test_a_trend_runs_through_the_missed_days_of_a_few_new_rows(frame):
    built = model(couples(frame), "y ~ lag(y) * day + (1 | person)")
    few = frame[(frame["dyad"] == 1) & frame["day"].isin([2, 3, 9])].assign(dyad=99)
    joint = new_rows(built._spec, built._design, few).part.design.joint
    day = next(column for column in joint.predictors["mu"].columns if column.label == "day")
    assert day.values[~joint.steps.is_start][::2] == pytest.approx(np.arange(2, 10))


@pytest.mark.parametrize("term", ["lag(y)", "within(lag(y))", "center(lag(y))", "I(lag(y))"])
def test_tables_call_an_observed_lag_biased(frame, term):
    notes = standing_notes(model(couples(frame), f"y ~ {term} + (1 | person)")._design)
    assert any(note.startswith(f"Biased: {term}") for note in notes) == (term != "lag(y)")


def test_simulating_takes_the_predictors_own_inertia_and_levels():
    world = World(couples=1500, days=7, icc_of_x=0.4)
    data = couples(world.diary(1))
    design = model(data, "y ~ within(x) + between(x) + (1 | person)", distinguishable=False)._design
    values = with_predictor_models(design, np.ones((1, len(design.names))))[0]
    found, joint = dict(zip(design.joint.names, values, strict=True)), design.joint.groupings[0]
    first, second = (e for e, effect in enumerate(joint.effects) if effect.part == "mu(x)")
    assert found["x~lag(x)"] == pytest.approx(INERTIA_OF_X, abs=0.06)
    assert np.exp(found["sigma(x)~Intercept"]) == pytest.approx(np.sqrt(0.6 * 0.84), abs=0.03)
    assert values[joint.effects[first].sd] == pytest.approx(np.sqrt(0.4), abs=0.06)
    assert values[joint.cor[first, second]] == pytest.approx(0.3, abs=0.13)


@pytest.mark.parametrize(
    ("terms", "message"),
    [("lag(y, 17)", "16 occasions back at most"), ("lag(y, 16) + lag(x, 9)", "the limit is 48")],
)
def test_too_long_a_memory_is_refused(frame, terms, message):
    with pytest.raises(dm.FormulaError, match=message):
        model(couples(frame), f"y ~ {terms} + (1 | person)")
