"""The commands give what the same calls give in Python, and fail in one line."""

import subprocess
import sys
from importlib.metadata import entry_points
from pathlib import Path

import pandas as pd
import pytest
from reading import word_tables
from support import model

import dyadmelsm as dm
from dyadmelsm.command_line.main import main

DIARY = dm.load_data("diary").query("couple <= 30 and day <= 8")
DIARY = DIARY.assign(high=(DIARY["pa"] > 3.5) * 1)
DATA = dm.DyadData(DIARY, dyad="couple", partner="gender", day="day")
KEYS = ["--dyad", "couple", "--partner", "gender", "--day", "day"]
FORMULA = "pa ~ stress + (1 | person)"
PARTED = "pa ~ within(na) + between(na) + (1 | person)"
FIT = ["fit", "diary.csv", *KEYS, "--formula", FORMULA]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    DIARY.to_csv("diary.csv", index=False)
    return tmp_path


def assert_saved(expected):
    pd.testing.assert_frame_equal(dm.load("fit.nc").summary(), expected.summary())


def test_describe_prints_the_description(capsys):
    assert main(["describe", "diary.csv", *KEYS]) == 0
    assert repr(DATA.describe()) in capsys.readouterr().out


@pytest.mark.parametrize(("shared", "persons"), [("woman", 33), ("no", 60)])
def test_shared_says_who_is_one_person(shared, persons, capsys):
    pairs = DIARY.groupby("couple").ngroup()
    who = (pairs // 10).where(DIARY["gender"] == "woman", 10 + pairs % 10)
    DIARY.assign(who=who).to_csv("diary.csv", index=False)
    assert main(["describe", "diary.csv", *KEYS, "--person", "who", "--shared", shared]) == 0
    assert f"30 couples, {persons} persons" in capsys.readouterr().out


def test_fit_writes_what_python_would(folder, capsys):
    outputs = ["--table", "t.docx", "--table", "t.md", "--save", "fit.nc", "--report", "r.html"]
    assert main([*FIT, "--formula", "sigma ~ na", "--seed", "3", "--prob", ".9", *outputs]) == 0
    expected = model(DATA, FORMULA, "sigma ~ na").fit(random_seed=3)
    assert_saved(expected)
    expected.table("expected.docx", prob=0.9)
    estimates = repr(expected.summary(0.9)).rpartition("\n\n")[0]
    assert " 5% " in estimates and estimates in capsys.readouterr().out
    assert word_tables("t.docx") == word_tables("expected.docx")
    assert "90% CrI" in (folder / "t.md").read_text("utf-8")
    assert "seed 3" in (folder / "r.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (
            [*KEYS, "--formula", "pa ~ na", "--apim", "--exchangeable", "--method", "reml"],
            lambda: dm.APIM("pa ~ na", DATA, distinguishable=False).fit_reml(),
        ),
        (
            [*KEYS, "--formula", FORMULA, "--query", "day <= 4", "--method", "ml"],
            lambda: model(DATA.query("day <= 4"), FORMULA).fit_ml(),
        ),
        (
            [*KEYS, "--formula=high ~ na", "--family=bernoulli", "--link=probit", "--method=gee"],
            lambda: model(DATA, "high ~ na", family="bernoulli", link="probit").fit_gee(),
        ),
        (
            [*KEYS, "--formula", PARTED, "--predictors", "observed", "--method", "reml"],
            lambda: model(DATA, PARTED, predictors="observed").fit_reml(),
        ),
        (
            ["--formula", "pa ~ na + (1 | couple)", "--method", "reml"],
            lambda: model(DIARY, "pa ~ na + (1 | couple)").fit_reml(),
        ),
    ],
)
def test_options_reach_the_model(options, expected, capsys):
    assert main(["fit", "diary.csv", *options, "--save", "fit.nc", "--quiet"]) == 0
    assert capsys.readouterr().out == ""
    assert_saved(expected())


def test_a_wide_file_with_missing_codes_and_a_second_file():
    wide = DIARY.pivot(index=["couple", "day"], columns="gender", values=["pa", "stress"])
    wide.columns = [f"{role[0]}_{name}" for name, role in wide.columns]
    wide.fillna(-99).to_csv("wide.csv", sep=";", decimal=",")
    DIARY[["couple", "years"]].drop_duplicates().to_csv("years.csv", index=False)
    data = ["wide.csv", "--dyad", "couple", "--day", "day", "--missing", "-99", "--decimal", ","]
    data += ["--wide", "woman=w_{var}", "--wide", "man=m_{var}", "--join", "years.csv"]
    formula = f"{FORMULA} + years"
    assert main(["fit", *data, "--formula", formula, "--method=reml", "--save=fit.nc"]) == 0
    found, expected = dm.load("fit.nc"), model(DATA, formula).fit_reml()
    assert found.deviance == pytest.approx(expected.deviance)
    name = ("stress[woman]", "estimate")
    assert found.summary().loc[name] == pytest.approx(expected.summary().loc[name], rel=1e-4)


@pytest.mark.filterwarnings("always::dyadmelsm.errors.ConvergenceWarning")
def test_an_unconverged_fit_has_its_own_exit_code(folder, capsys):
    short = ["--draws", "20", "--tune", "30", "--chains", "2", "--bounds", "none", "9"]
    assert main([*FIT, *short, "--quiet", "--table", "t.md", "--save", "fit.nc"]) == 3
    assert "warning: NOT CONVERGED" in capsys.readouterr().err
    assert "NOT CONVERGED" in (folder / "t.md").read_text("utf-8")
    assert dm.load("fit.nc").idata.posterior.sizes["draw"] == 20


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--formula", "sigma ~ stres"], 'Did you mean "stress"'),
        (["--dyad", "pair"], '"pair"'),
        (["--family", "normal"], 'no family "normal"'),
        (["--join", "absent.csv"], "There is no file"),
        (["--table", "t.pdf"], ".docx"),
        (["--report", "absent/r.html"], "There is no folder"),
        (["--save", "diary.csv"], ".nc"),
        (["--table", "t.md", "--table", "./t.md"], "two outputs"),
        (["--save", "fit.xlsx"], ".nc"),
        (["--save", "fit.nc", "--keep", "stres"], 'Did you mean "stress"'),
        (["--scale", "ratio"], "sd-ratio"),
        (["--prob", "95"], "between 0 and 1"),
    ],
)
def test_an_error_is_one_line_and_comes_before_the_fit(options, message, capsys, monkeypatch):
    monkeypatch.setattr(dm.Model, "fit", lambda *_, **__: pytest.fail("The fit was started."))
    assert main([*FIT, *options]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("dyadmelsm: error: ")
    assert message in line


@pytest.mark.parametrize("quiet", [[], ["--quiet"]])
def test_a_locked_table_loses_nothing_else(quiet, folder, capsys, monkeypatch):
    replace = Path.replace

    def unless_locked(path, target):
        if target.name == "open.docx":
            raise PermissionError(13, "Permission denied")
        return replace(path, target)

    monkeypatch.setattr(Path, "replace", unless_locked)
    outputs = ["--table", "open.docx", "--table", "t.md", "--save", "fit.nc", "--keep", "na"]
    assert main([*FIT, "--method", "reml", *outputs, *quiet]) == 1
    printed, expected = capsys.readouterr(), model(DATA, FORMULA).fit_reml()
    assert repr(expected) in printed.out
    assert "Wrote t.md" in printed.out
    assert "open.docx" not in printed.out
    assert 'Cannot write "open.docx"' in printed.err
    assert_saved(expected)
    assert "na" in dm.load("fit.nc").model.data.frame
    assert {path.name for path in folder.iterdir()} == {"diary.csv", "t.md", "fit.nc"}


def test_the_clock_s_settings_and_individuals_reach_the_data(capsys):
    women = DIARY.query("gender == 'woman'")
    sent = pd.Timestamp("2024-05-01 02:00", tz="UTC") + pd.to_timedelta(women["day"], "D")
    women.assign(sent=sent).to_csv("women.csv", index=False)
    keys = ["--person", "couple", "--time", "sent", "--tz", "America/Chicago", "--day-starts", "3"]
    assert main(["describe", "women.csv", *keys]) == 0
    data = dm.DyadData(
        "women.csv", person="couple", time="sent", tz="America/Chicago", day_starts=3
    )
    assert repr(data) in capsys.readouterr().out


def test_the_input_is_never_overwritten(folder, capsys):
    DIARY.to_excel("diary.xlsx", index=False)
    before = (folder / "diary.xlsx").read_bytes()
    assert main(["fit", "diary.xlsx", *FIT[2:], "--table", str(folder / "diary.xlsx")]) == 1
    assert "holds your data" in capsys.readouterr().err
    assert (folder / "diary.xlsx").read_bytes() == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([*FIT, "--method", "reml", "--seed", "0"], "--seed goes with --method bayes"),
        ([*FIT, "--ddf", "satterthwaite"], "--ddf goes with --method reml"),
        (["fit", "diary.csv", "--day", "day", "--formula", FORMULA], "--dyad"),
        (["describe", "diary.csv"], "--dyad"),
        ([*FIT, "--keep", "na"], "Give --save"),
        ([*FIT, "--wide", "w_{var}"], "Leave out --partner"),
    ],
)
def test_an_option_that_would_have_no_effect_is_refused(arguments, message, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(arguments)
    assert message in capsys.readouterr().err


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "dyadmelsm", "fit", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--formula" in done.stdout
    assert "argparse" in done.stderr
    assert "numpy" not in done.stderr
    assert entry_points(group="console_scripts")["dyadmelsm"].load() is main


def test_exact_stands_for_bounds_false(folder):
    arguments = [*FIT, "--method=reml", "--exact", "--quiet", "--save=fit.nc"]
    assert main(arguments) == 0
    assert dm.load("fit.nc").model._spec.family.bounds is False


@pytest.mark.filterwarnings("ignore::dyadmelsm.errors.ConvergenceWarning")
def test_each_outcome_has_its_own_family_and_scale():
    rated = DIARY.assign(pa=DIARY["pa"].round().clip(2, 5))
    rated.to_csv("diary.csv", index=False)
    formulas = ("pa ~ (1 | person)", "na ~ (1 | person)", "high ~ 1")
    words = [word for formula in formulas for word in ("--formula", formula)]
    words += ["--family", "high=bernoulli", "--bounds", "pa=2", "none", "--step", "pa=1"]
    words += ["--draws", "20", "--tune", "20", "--chains", "1", "--save", "fit.nc", "--quiet"]
    assert main(["fit", "diary.csv", *KEYS, *words]) == 3
    expected = model(
        dm.DyadData(rated, dyad="couple", partner="gender", day="day"),
        *formulas,
        family={"high": "bernoulli"},
        bounds={"pa": (2, None)},
        step={"pa": 1},
    )
    assert repr(dm.load("fit.nc").model) == repr(expected)


def test_a_value_without_an_outcome_is_for_the_others(monkeypatch):
    def record(formula, data, **options):
        raise SystemExit(options)

    monkeypatch.setattr(dm, "Model", record)
    with pytest.raises(SystemExit) as stop:
        main([*FIT, "--formula", "na ~ 1", "--bounds", "na=-1", "9", "--exact"])
    assert stop.value.code == {"bounds": {"pa": False, "na": (-1, 9)}}


def test_options_by_outcome_are_checked(capsys):
    assert main([*FIT, "--family", "na=bernoulli"]) == 1
    assert '"na", which is no outcome' in capsys.readouterr().err
    with pytest.raises(SystemExit):
        main([*FIT, "--step", "pa=1", "--step", "pa=2"])
    assert 'another --step for "pa"' in capsys.readouterr().err


@pytest.mark.parametrize("keys", [KEYS, []])
def test_a_true_value_that_looks_like_a_code_can_be_kept(keys, capsys):
    drinks = pd.Series(range(len(DIARY)), DIARY.index) % 15
    DIARY.assign(drinks=drinks.mask(drinks.index == drinks.index[5], 66)).to_csv("diary.csv")
    words = ["fit", "diary.csv", *keys, "--formula", "pa ~ drinks + (1 | couple)"]
    words += ["--method", "reml", "--missing", "-99", "--save", "fit.nc"]
    assert main(words) == 1
    assert "--trust COLUMN" in capsys.readouterr().err
    assert main([*words, "--trust", "drinks"]) == 0
    saved = dm.load("fit.nc").model.data
    assert (saved.frame if keys else saved)["drinks"].max() == 66
