"""What a fit gives, and how it behaves when things go wrong."""

import signal
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from generators import diary
from support import couples, fit, model

import dyadmelsm as dm
from dyadmelsm.engines.nuts.diagnostics import diagnose
from dyadmelsm.engines.nuts.settings import Request

FRAME = diary(0, couples=40, days=30, slope=0.3, rho=0.3, scale_sd=0.3, missing=0.1)
FORMULAS = ("y ~ x + w + (1 | person)", "sigma ~ (1 | person)")


@pytest.fixture(scope="module")
def fitted():
    return fit(couples(FRAME), *FORMULAS)


def test_the_summary_has_its_fixed_columns_and_is_of_the_draws(fitted):
    table = fitted.summary(prob=0.9)
    labels = "kind part term partner part2 term2 partner2 group"
    assert (
        " ".join(table)
        == f"{labels} estimate std_error lower upper r_hat ess_bulk ess_tail p_direction"
    )
    assert table.index.name == "name"
    draws = fitted.idata.posterior["mu_coef"].sel(term="w", partner="M").to_numpy()
    expected = [draws.mean(), draws.std(ddof=1), *np.quantile(draws, [0.05, 0.95])]
    assert table.loc["w[M]", ["estimate", "std_error", "lower", "upper"]].tolist() == pytest.approx(
        expected
    )
    assert table.loc["rho", ["kind", "part", "group"]].tolist() == ["cor", "rho", "residual"]
    with pytest.raises(ValueError, match="between 0 and 1"):
        fitted.summary(prob=95)


def test_arviz_reads_the_draws_and_agrees_on_the_diagnostics(fitted):
    import arviz as az

    theirs = az.summary(fitted.idata, var_names="rho", round_to="none", ci_prob=0.95).iloc[0]
    assert fitted.summary().loc["rho", ["r_hat", "ess_bulk"]].tolist() == pytest.approx(
        [theirs["r_hat"], theirs["ess_bulk"]]
    )
    assert {"dyad", "partner", "person", "day", "term"} <= set(fitted.idata.posterior.dims)
    row = FRAME.iloc[100]
    assert (
        fitted.idata.observed_data["y"].sel(dyad=row["dyad"], partner=row["role"], day=row["day"])
        == row["y"]
    )


def test_effects_are_each_persons_own(fitted):
    truth = (
        FRAME.groupby(["dyad", "role"])[["level", "log_sd"]]
        .first()
        .add_prefix("true_")
        .rename_axis(["dyad", "partner"])
    )
    for part, column in (("mu", "true_level"), ("sigma", "true_log_sd")):
        own = fitted.effects().query(f"part == '{part}'").join(truth, on=["dyad", "partner"])
        assert len(own) == 80
        assert own[column].between(own["lower"], own["upper"]).mean() > 0.85
        assert own["estimate"].corr(own[column]) > 0.8
    drawn = fitted.idata.posterior["person_effects"].sel(
        person="7:M", person_effect="sigma~Intercept"
    )
    assert own.set_index("person").loc["7:M", "deviation"] == pytest.approx(float(drawn.mean()))


def test_a_seed_gives_the_same_draws_on_any_cores_and_in_any_row_order(fitted):
    messy = pd.concat([FRAME, FRAME.iloc[:1].assign(day=99, y=np.nan)]).sample(
        frac=1, random_state=0
    )
    again = model(couples(messy), *FORMULAS).fit(random_seed=1, cores=1, progressbar=False)
    assert again.idata.posterior.equals(fitted.idata.posterior)
    assert not fit(couples(FRAME), *FORMULAS, seed=2).idata.posterior.equals(fitted.idata.posterior)
    plain, shuffled = (fit(frame, "y ~ x + (1 | dyad)").summary() for frame in (FRAME, messy))
    pd.testing.assert_frame_equal(plain, shuffled, check_exact=True)


def test_options_take_effect_or_are_refused(fitted, capsys):
    other = fitted.model.fit(draws=1500, chains=3, target_accept=0.97, random_seed=1)
    assert "Sampling 3 chains: 100%" in capsys.readouterr().err
    assert dict(other.idata.sample_stats.sizes) == {"chain": 3, "draw": 1500}
    assert (
        other.idata.sample_stats["step_size"].mean()
        < 0.8 * fitted.idata.sample_stats["step_size"].mean()
    )
    for options in ({"draws": 0}, {"chains": 1.5}, {"target_accept": 1}, {"random_seed": "a"}):
        with pytest.raises(ValueError, match=next(iter(options))):
            fitted.model.fit(**options)
    with pytest.raises(TypeError, match="init"):
        fitted.model.fit(init="jitter")


def test_a_fit_that_has_not_converged_says_so_everywhere(fitted, tmp_path):
    with pytest.warns(dm.ConvergenceWarning, match="tree depth"):
        poor = fitted.model.fit(draws=40, max_treedepth=1, random_seed=1, progressbar=False)
    poor.save(tmp_path / "poor.nc")
    for shown in (poor, dm.load(tmp_path / "poor.nc")):
        assert not shown.diagnostics.ok
        table = shown.summary()
        for text in (
            repr(shown),
            repr(shown.diagnostics),
            repr(table),
            repr(table.head(2)),
            table._repr_html_(),
            table.to_csv(),
            repr(shown.effects()),
            shown.idata.attrs["status"],
        ):
            assert "NOT CONVERGED" in text
    assert "NOT CONVERGED" not in repr(fitted) + repr(fitted.summary())


def test_each_fault_in_the_draws_raises_its_alarm(fitted):
    design, draws = fitted._design, fitted._draws

    def problems(**changes):
        return " ".join(diagnose(design, fitted.model._priors, replace(draws, **changes)).problems)

    one_chain = (np.arange(4) == 0)[:, None, None]
    with_nan = draws.values.copy()
    with_nan[0, 0, 1] = np.nan
    assert problems() == ""
    assert "R-hat is above 1.01 for x[F]" in problems(values=with_nan)
    assert "R-hat is above" in problems(values=draws.values + 0.05 * one_chain)
    assert "random effects of dyad" in problems(effects=(draws.effects[0] + one_chain[..., None],))
    assert "1 of 4,000 draws diverged" in problems(
        statistics={**draws.statistics, "diverging": np.arange(4000).reshape(4, -1) == 5}
    )


def test_a_run_that_mixes_too_slowly_is_repeated_and_reported(fitted):
    with pytest.warns(dm.ConvergenceWarning):
        hobbled = fitted.model.fit(
            max_treedepth=1, target_accept=0.99, random_seed=1, progressbar=False
        )
    assert hobbled.sampling["draws"] == 6000
    assert "An earlier run (1,000 draws a chain" in repr(hobbled.diagnostics)


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_ctrl_c_never_passes_for_a_finished_fit():
    script = (
        "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "import dyadmelsm as dm\n"
        "dm.Model('pa ~ na + (1 | couple)', dm.load_data()).fit(tune=10**5, target_accept=0.99999)\n"
        "print('finished')"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdout=-1, stderr=-1, text=True) as child:
        while "draws/s" not in (line := child.stderr.readline()) or " 0/" in line:
            assert child.poll() is None
        child.send_signal(signal.SIGINT)
        out, err = child.communicate(timeout=120)
    assert "KeyboardInterrupt" in err
    assert "finished" not in out


def test_another_formula_compiles_nothing(fitted):
    from numba.core import event

    with event.install_recorder("numba:compile") as recorder:
        fit(couples(diary(1, days=30)), "y ~ x * c + (x | person)", "rho ~ c", family="t")
    assert not recorder.buffer


def test_building_a_model_imports_nothing_heavy():
    script = (
        "import sys, dyadmelsm as dm; repr(dm.Model('pa ~ na + (1 | couple)', dm.load_data()))\n"
        "print({'pymc', 'arviz', 'bambi', 'numba', 'nutpie', 'xarray', 'scipy.stats',"
        " 'matplotlib'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


def test_users_text_stays_text_in_html():
    frame = FRAME.assign(role=FRAME["role"].replace("F", "<script>"))
    shown = fit(couples(frame), "y ~ 1").summary()._repr_html_()
    assert "<script>" not in shown
    assert "&lt;script&gt;" in shown


def test_a_run_that_is_only_short_is_repeated_without_the_costly_settings():
    request = Request(None, None, 4, None, None, 10)
    first = request.first(sparse=False, units=274)
    short, stuck = (request.after(first, False, False, 15, ess) for ess in (350, 12))
    assert short == replace(first, draws=3000)
    assert (stuck.draws, stuck.integrated) == (3000, True)
