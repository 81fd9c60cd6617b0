"""The tables, figures and report of several outcomes."""

import warnings
from functools import cache

import numpy as np
import openpyxl
import pytest
from bs4 import BeautifulSoup
from matplotlib.figure import Figure
from reading import html_tables, markdown_as_html, word_tables

import dyadmelsm as dm
from dyadmelsm.analysis.results import NotApplicable
from dyadmelsm.output.tables.layout import pages

DIARY = dm.load_data("diary").query("couple <= 25 and day <= 10")
DIARY = DIARY.assign(fight=(DIARY["stress"] > DIARY["stress"].median()) * 1)
DATA = dm.DyadData(DIARY, dyad="couple", partner="gender", day="day")
ALONE = dm.DyadData(DIARY.query("gender == 'man'"), person="couple", day="day")
PAIR = ("na ~ lag(na) + lag(pa) + (1 | person)", "pa ~ lag(pa) + (1 | person)")
MODELS = {
    "roles": lambda: dm.Model(
        dm.Formula(
            "pa ~ lag(pa) + lag(partner(pa)) + lag(partner(na)) + (1 + lag(pa) | person)",
            "na ~ lag(na) + within(fight) + within(partner(fight)) + (1 | person)",
            "fight ~ (1 | person)",
            "sigma(pa) ~ (1 | person)",
            "rho(pa) ~ (1 | dyad)",
            "tau_mu(na) ~ log(years)",
        ),
        DATA,
        family={"fight": "bernoulli"},
    ),
    "exchangeable": lambda: dm.Model(
        dm.Formula(*PAIR, "rho(pa) ~ (1 | dyad)"), DATA, distinguishable=False
    ),
    "individuals": lambda: dm.Model(dm.Formula(*PAIR), ALONE),
}


@cache
def fitted(name):
    """Too short to converge: these tests ask where the numbers go, not what they are."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return MODELS[name]().fit(draws=50, tune=50, chains=2, random_seed=1, progressbar=False)


def numbers_in(tables, tmp_path):
    tables.save(tmp_path / "t.xlsx")
    cells = (
        x for page in openpyxl.load_workbook(tmp_path / "t.xlsx") for r in page.values for x in r
    )
    return np.array([x for x in cells if isinstance(x, float)])


@pytest.mark.parametrize("name", MODELS)
def test_tables_hold_every_parameter_and_those_between_outcomes_once(name, tmp_path):
    fit = fitted(name)
    summary = fit.summary()
    between = summary["outcome2"].notna() & (summary["outcome"] != summary["outcome2"])
    assert between.any()
    for tables in (fit.table(), dm.table({name: fit})):
        numbers = numbers_in(tables, tmp_path)
        for (row, _), value in summary[["estimate", "lower", "upper"]].stack().items():
            count = np.isclose(numbers, value, 1e-12, 0).sum()
            assert count == 1 if between[row] else count >= 1, row


def cell_of(sheet, section, label, heading, column):
    columns = [(c.text) for c in sheet.head[0].cells for _ in range(c.span)]
    at = list(zip(columns, (c.text for c in sheet.head[1].cells), strict=True)).index(
        (heading, column)
    )
    start = [(row.label, bool(row.cells)) for row in sheet.body].index((section, False))
    return next(row for row in sheet.body[start + 1 :] if row.label == label).cells[at]


def test_a_correlation_stands_where_its_headings_say():
    fit = fitted("roles")
    estimate, sheets = fit.summary()["estimate"], fit.table()._sheets
    residuals, effects = (
        next(s for s in sheets if s.name == f"{x} of outcomes") for x in ("Residuals", "Effects")
    )
    cell = cell_of(residuals, "na", "man", "pa", "woman")
    assert cell.numbers[0].value == estimate["cor(pa[woman], na[man] | residual)"]
    cell = cell_of(effects, "na, location, woman", "Intercept", "pa, location, man", "pa (lag 1)")
    assert cell.numbers[0].value == estimate["cor(pa~lag(pa)[man], na~Intercept[woman] | person)"]
    assert "joins na and fight" in residuals.note
    assert all(len(list(pages(sheet))) == 1 for sheet in sheets)


def test_every_format_has_the_same_tables(tmp_path):
    tables = fitted("roles").table(labels={"pa": "joy [0/1]: a label too long for a tab"})
    for ending in ("docx", "xlsx", "tex", "md", "html"):
        tables.save(tmp_path / f"t.{ending}")
    in_html = html_tables((tmp_path / "t.html").read_text("utf-8"))
    in_markdown = html_tables(markdown_as_html(tmp_path / "t.md"))
    assert in_html[-1][-1] == in_markdown[-1][-1] == word_tables(tmp_path / "t.docx")[-1][-1]
    assert max(map(len, openpyxl.load_workbook(tmp_path / "t.xlsx").sheetnames)) <= 31


def test_a_table_that_one_outcome_has_can_be_asked_for():
    (sheet,) = fitted("roles").table(which="tau")._sheets
    assert sheet.title.endswith("in the model of na")
    with pytest.raises(ValueError, match='no "tau" table'):
        fitted("individuals").table(which="tau")


def drawn(fit, kind, **options):
    ax = fit.plot.network(kind, ax=Figure(), **options)
    return {line.get_gid(): line for line in ax.lines}


def test_arrows_run_from_cause_to_effect():
    fit = fitted("roles")
    assert set(drawn(fit, "temporal")) == {
        *(f"pa[{i}] -> pa[{j}]" for i in (0, 1) for j in (0, 1)),
        *(f"na[{m}] -> na[{m}]" for m in (0, 1)),
        *(f"na[{1 - m}] -> pa[{m}]" for m in (0, 1)),
    }
    same = set(drawn(fit, "same-occasion"))
    assert {x for x in same if "->" in x} == {
        f"fight[{i}] -> na[{j}]" for i in (0, 1) for j in (0, 1)
    }
    assert len(same) == 15  # each pair of the six series


@pytest.mark.parametrize("prob", [0.3, 0.95])
def test_lines_show_each_estimate_and_whether_it_is_clear(prob):
    fit = fitted("roles")
    summary, lines = fit.summary(prob), drawn(fit, "same-occasion", prob=prob)
    roles = ("man", "woman")
    names = {
        f"{other}[{i}] -- pa[{j}]": f"cor(pa[{roles[j]}], {other}[{roles[i]}] | residual)"
        for other in ("na", "fight")
        for i in (0, 1)
        for j in (0, 1)
    } | {"na[0] -- na[1]": "rho(na)"}
    rows = summary.loc[list(names.values())]
    widths = [lines[edge].get_linewidth() for edge in names]
    assert np.corrcoef(widths, rows["estimate"].abs())[0, 1] == pytest.approx(1)
    clear = list(rows["lower"] * rows["upper"] > 0)
    assert [not lines[edge].is_dashed() for edge in names] == clear
    assert [
        edge in drawn(fit, "same-occasion", prob=prob, only_clear=True) for edge in names
    ] == clear


@pytest.mark.parametrize("standardised", [True, False])
def test_an_arrow_has_the_size_of_its_coefficient(standardised):
    fit = fitted("roles")
    sizes = fit.summary(standardised=True)["standardised" if standardised else "estimate"].abs()
    lines = drawn(fit, "temporal", standardised=standardised)
    names = {
        "pa[0] -> pa[0]": "pa~lag(pa)[man]",
        "pa[0] -> pa[1]": "pa~lag(partner(pa))[woman]",
        "na[0] -> pa[1]": "pa~lag(partner(na))[woman]",
        "na[1] -> pa[0]": "pa~lag(partner(na))[man]",
    }
    widths = [lines[edge].get_linewidth() for edge in names]
    assert np.corrcoef(widths, sizes[list(names.values())])[0, 1] == pytest.approx(1)


def test_networks_of_other_designs():
    exchangeable = drawn(fitted("exchangeable"), "same-occasion")
    assert len(exchangeable) == 6
    across = [exchangeable[f"na[{m}] -- pa[{1 - m}]"].get_linewidth() for m in (0, 1)]
    assert across[0] == across[1] != exchangeable["na[0] -- pa[0]"].get_linewidth()
    alone = fitted("individuals")
    assert set(drawn(alone, "temporal")) == {"na[0] -> na[0]", "pa[0] -> na[0]", "pa[0] -> pa[0]"}
    one = dm.Model("pa ~ ar(1) + (1 | person)", DATA).fit_reml()
    assert set(drawn(one, "temporal")) == {"pa[0] -> pa[0]", "pa[1] -> pa[1]"}
    assert set(drawn(one, "same-occasion")) == {"pa[0] -- pa[1]"}
    with pytest.raises(NotApplicable, match="lag of 2"):
        drawn(alone, "temporal", lag=2)
    with pytest.raises(ValueError, match="same-occasion"):
        drawn(alone, "same occasion")


def test_figures_of_one_outcome():
    plot = fitted("roles").plot
    with pytest.raises(ValueError, match="outcome= is one of pa, na and fight"):
        plot.diary(ax=Figure())
    titles = [ax.get_title() for ax in plot.coefficients(ax=Figure())]
    assert titles == ["Location of pa", "Location of na", "Spread of location effects of na"]
    ax = plot.coefficients("mu", outcome="na", ax=Figure())
    shown = np.concatenate([x.get_xdata() for x in ax.lines if x.get_gid() == "estimate"])
    slopes = fitted("roles").summary().query("outcome == 'na' and kind == 'coef' and part == 'mu'")
    assert sorted(shown) == pytest.approx(sorted(slopes.query("term != 'Intercept'")["estimate"]))
    assert "Outcome: na" in ax.figure.get_suptitle()


def test_a_likelihood_fit_reports_each_outcome_on_its_own_rows(tmp_path):
    day = DIARY.query("day == 1")
    day = day.assign(pa=day["pa"].mask(np.arange(len(day)) < 3))
    data = dm.DyadData(day, dyad="couple", partner="gender")
    fit = dm.Model(dm.Formula("na ~ stress", "pa ~ na + partner(na)"), data).fit_reml()
    numbers = numbers_in(fit.table(), tmp_path)
    assert all(np.isclose(numbers, x, 1e-12, 0).any() for x in fit.summary()["estimate"])
    assert len(drawn(fit, "same-occasion")) == 6
    fit.report(tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text("utf-8")
    assert f"For na, the analysis used {len(day)} persons" in page
    assert "3 without pa" in page and "Residuals of pa" in page
    assert "integrated out" not in page


def test_the_report_describes_the_system(tmp_path):
    fitted("roles").report(tmp_path / "r.html", labels={"na": "gloom"})
    page = BeautifulSoup((tmp_path / "r.html").read_text("utf-8"), "html.parser")
    assert page.h1.get_text().endswith("model of pa, gloom and fight")
    methods = page.find(id="methods").get_text()
    for sentence in (
        "We analysed pa, gloom and fight jointly",
        "For fight, the outcome was binary (1 against 0), with the probit link.",
        "Cross-lags ran from gloom to pa, between partners.",
        "same occasion ran from fight to gloom, within a person and between partners.",
        "except where a path joined the outcomes (gloom with fight).",
        "All correlations among a couple's 11 effects",
        "HuangWand(nu=4) (Huang & Wand, 2013)",
    ):
        assert sentence in methods
    captions = page.find(id="figures").get_text()
    for caption in (
        "temporal network",
        "same-occasion network",
        "gloom: The SDs",
        "pa: Each couple's",
    ):
        assert caption in captions
