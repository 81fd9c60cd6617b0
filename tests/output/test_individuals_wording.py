"""Nothing that is shown of individuals speaks of couples."""

import html
import re

import pytest
from generators import diary
from matplotlib.text import Text
from support import model

import dyadmelsm as dm

FRAME = diary(0, couples=16, days=8).query("role == 'F'").rename(columns={"dyad": "id"})
FRAME = FRAME[["id", "day", "x", "y"]].assign(place=["home", "work"] * (len(FRAME) // 2))
FRAME = FRAME.assign(place=FRAME["place"].mask(FRAME["id"] == FRAME["id"].min()))
DATA = dm.DyadData(FRAME, person="id", day="day")
OF_PAIRS = re.compile(r"(?i).{0,40}(?:couple|dyad(?!melsm|Data)|partner|member|exchangeab).{0,40}")


def texts(fit, folder):
    fit.report(folder / "report.html")
    page = (folder / "report.html").read_text("utf-8")
    yield html.unescape(re.sub(r'(?s)base64,[^"]*|<style.*?</style>', "", page))
    for _, figure in fit.plot._gallery():
        yield from (text.get_text() for text in figure.findobj(Text))
    yield from (fit, fit.model, fit.summary(), fit.effects(), fit.table(), fit.predict())
    yield dm.compare({"one": fit, "other": fit})
    with pytest.raises(ValueError, match='no person "99"'):
        fit.plot.diary(99)


def assert_no_couples(shown):
    assert [found for each in shown for found in OF_PAIRS.findall(str(each))] == []


def test_the_data_and_a_likelihood_fit(tmp_path):
    fit = model(DATA, "y ~ x + place + (1 + x | person)").fit_reml()
    assert "1 person dropped whole" in str(fit.model)
    assert_no_couples([DATA, DATA.describe(), fit.anova(), *texts(fit, tmp_path)])


def test_changed_tables_warnings_and_probabilities():
    with pytest.warns(UserWarning, match="daily noise"):
        fit = model(DATA, "y ~ within(x) + between(x) + (1 | person)").fit_reml()
    binary = model(DATA, "I(y > 3) ~ x + (1 | person)", family="bernoulli").fit_ml()
    changed = fit.summary().reset_index(), fit.anova().assign(checked=True)
    assert_no_couples([*changed, binary.odds_ratios(), binary.probabilities()])


@pytest.mark.filterwarnings("ignore::dyadmelsm.ConvergenceWarning")
def test_a_bayesian_fit(tmp_path):
    formulas = "y ~ lag(y) + within(x) + between(x) + place + (1 | person)", "sigma ~ (1 | person)"
    fit = model(DATA, *formulas).fit(50, 50, 2, random_seed=1, progressbar=False)
    checks = fit.loo(), fit.loo("person"), fit.ppc(50)
    assert_no_couples([fit.diagnostics, fit.idata, *checks, *texts(fit, tmp_path)])
    answers = FRAME.dropna().pivot(index="id", columns="day", values="y")
    assert fit.idata["observed_data"]["y"].to_numpy() == pytest.approx(answers.to_numpy())
