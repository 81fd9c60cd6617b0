"""Several outcomes in continuous time: what a fit recovers, what it says, and what counts prompts."""

from dataclasses import replace

import numpy as np
import pytest
from matplotlib.figure import Figure
from real_time_world import SHOCKS, SYSTEM, step_over, system_truth, timed, world
from scipy.optimize import brentq
from support import model

import dyadmelsm as dm
from dyadmelsm.analysis.carry_over import CarryOver, bent_step_notes
from dyadmelsm.analysis.summary import standing_notes
from dyadmelsm.density.one_interval import log_prior_of_lags
from dyadmelsm.density.parameter_values import whole_values
from dyadmelsm.output.storage.fit_files import read_fit, write_fit

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*(Persons|Days) differ", "ignore::dyadmelsm.errors.ConvergenceWarning"
)

LAGS = "lag(y) + lag(partner(y)) + lag(z) + lag(partner(z))"
BOTH = f"y ~ {LAGS} + (1 | person)", f"z ~ {LAGS} + (1 | person)"
TRUTH = system_truth(*step_over(1, SYSTEM, SHOCKS))


@pytest.fixture(scope="module")
def data():
    return timed(world(1, couples=4, days=2, missed=0.15, drift=SYSTEM))


@pytest.fixture(scope="module")
def apart():
    frame = world(2, couples=16, days=5, prompts=12, times="apart", missed=0.1, drift=SYSTEM)
    built = model(timed(frame), *BOTH, interval="1h")
    assert not built.data.index.paired.any()
    return built.fit(200, 150, chains=1, target_accept=0.8, random_seed=1, progressbar=False)


def at_truth(data, **changes):
    design = model(data, *BOTH, interval="1h")._design
    levels = {name: 1 for name in design.names if name.startswith("sd(")}
    return design, whole_values(design, levels | TRUTH | changes)[None]


def test_cross_lags_between_outcomes_are_recovered_from_partners_who_answer_apart(apart):
    table = apart.summary().loc[list(TRUTH)]
    assert (np.abs(table["estimate"] - list(TRUTH.values())) < 4 * table["std_error"]).all()
    assert table.loc["z~lag(partner(y))[M]", "lower"] > 0
    assert (table.loc[["y~lag(z)[F]", "y~lag(z)[M]"], "upper"] < 0).all()
    assert table["ess_bulk"].median() > 50


def test_a_saved_fit_draws_every_pair_against_the_interval(apart, tmp_path):
    apart.save(tmp_path / "fit.nc")
    loaded = dm.load(tmp_path / "fit.nc")
    assert loaded.carry_over().equals(apart.carry_over())
    assert "The half-life of a deviation in y is" in loaded.summary().attrs["notes"][0]
    panels = {ax.get_title(): ax for ax in loaded.plot.carry_over(ax=Figure(), outcome="z")}
    assert list(panels) == ["y → z", "Partner's y → z", "z → z", "Partner's z → z"]
    hours, his = panels["Partner's y → z"].lines[1].get_data()
    assert his == pytest.approx([step_over(x, SYSTEM, SHOCKS)[0][3, 0] for x in hours], abs=0.15)


def test_effects_and_half_lives_are_those_of_the_matrix_exponential(data):
    design, values = at_truth(data)
    carry = CarryOver(design)
    for hours in (0.25, 9):
        expected = system_truth(*step_over(hours, SYSTEM, SHOCKS))
        names = [f"{x.outcome}~{x.term}[{x.role}]" for x in carry.effects]
        found = dict(zip(names, carry.over(values, np.array([hours]))[0], strict=True))
        assert found == pytest.approx({x: expected[x] for x in expected if "~" in x}, abs=1e-5)
    halves = [
        brentq(lambda t, i=i: step_over(t, SYSTEM, SHOCKS)[0][i, i] - 0.5, 0, 5) for i in range(4)
    ]
    assert carry.half_lives(values)[0] == pytest.approx(halves, rel=1e-3)


def test_lags_that_no_process_has_are_kept_out_and_pointed_out(data):
    design, values = at_truth(data)
    assert not bent_step_notes(design, values)
    assert log_prior_of_lags(design, lambda j: values[0, j], np) == 0
    design, values = at_truth(data, **{"y~lag(z)[F]": 0.8, "z~lag(y)[F]": 0.8})
    assert "negative inertia" in bent_step_notes(design, values)[0]
    assert log_prior_of_lags(design, lambda j: values[0, j], np) < -20


def test_simulated_outcomes_follow_each_other_by_the_gap():
    data = timed(world(3, couples=40, days=4, times="apart", drift=SYSTEM))
    built = model(data, f"y ~ {LAGS}", f"z ~ {LAGS}", interval="1h")
    rows = built.simulate(TRUTH, random_seed=1).frame.sort_values(["dyad", "hour"])
    by_day, stationary = (
        rows.groupby(["dyad", "date"], observed=True),
        step_over(99, SYSTEM, SHOCKS)[1],
    )
    his = rows.assign(gap=by_day["hour"].diff(), found=rows["z"] * by_day["y"].shift())
    his = his.query("role == 'M'").dropna()
    expected = [(step_over(gap, SYSTEM, SHOCKS)[0] @ stationary)[3, 0] for gap in his["gap"]]
    assert abs((his["found"] - expected).mean()) < 4 * his["found"].sem() < np.mean(expected)


@pytest.mark.parametrize(
    ("second", "why"),
    [
        ("z ~ lag(z) + lag(y, 2)", "reaches beyond"),
        ("z ~ within(y)", "lacks lag"),
        ("z ~ lag(z) + lag(z):within(y)", "multiplies outcomes"),
        ("z ~ lag(z); sigma(z) ~ within(y)", "sigma of z follows"),
    ],
)
def test_what_cannot_be_continuous_counts_prompts(data, second, why):
    built = model(data, "y ~ lag(y)", *second.split(";"))
    assert any("prompts are the steps of lag(" in note for note in standing_notes(built._design))
    with pytest.raises(dm.FormulaError, match=f"{why}.*Remove interval="):
        built.update(interval="2h")


def test_partners_who_answer_apart_need_lags_in_continuous_time():
    data = timed(world(1, couples=4, days=2, times="apart", drift=SYSTEM))
    with pytest.raises(dm.FormulaError, match="Give each its lag"):
        model(data, "y ~ 1", "z ~ 1")
    with pytest.raises(dm.FormulaError, match="needs continuous time"):
        model(data, *BOTH, interval=False)


def test_a_fit_that_counted_prompts_unasked_keeps_doing_so(data, tmp_path):
    built = model(data, "y ~ lag(y)", "z ~ lag(z) + lag(y)", interval=False)
    built.fit(10, 30, chains=1, random_seed=1, progressbar=False).save(tmp_path / "fit.nc")
    saved = read_fit(tmp_path / "fit.nc")
    write_fit(tmp_path / "old.nc", replace(saved, spec=replace(saved.spec, interval=None)))
    earlier = dm.load(tmp_path / "old.nc").model
    assert not earlier.update(data=data)._design.has_timed_lags
    assert earlier.update(interval=None)._design.has_timed_lags
