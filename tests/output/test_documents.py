"""Any result as a table, alone or with others and with figures, read back from each format."""

import json
import pickle
import zipfile

import docx
import numpy as np
import openpyxl
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from matplotlib.figure import Figure
from matplotlib.text import Text
from reading import compiled, html_tables, markdown_as_html, sheets, word_tables
from support import model

import dyadmelsm as dm
from dyadmelsm.display.canvas import THIN

DIARY = dm.load_data("diary").query("couple <= 20 and day <= 6")
DATA = dm.DyadData(DIARY, dyad="couple", partner="gender", day="day")
LABELS = {"stress": "strain", "pa": "mood", "man": "Men", "woman": "Women"}
ODD = r"=1+1 <b>a_b</b> & 5% $x$ {0} \input"


@pytest.fixture(scope="module")
def fit():
    return model(DATA, "pa ~ stress + within(partner(stress)) + day + (1 | person)").fit_reml()


@pytest.fixture(scope="module")
def several():
    once = dm.DyadData(DIARY.query("day == 2"), dyad="couple", partner="gender")
    return model(once, "na ~ stress", "pa ~ na + partner(na)").fit_reml()


def page(result, **options):
    return BeautifulSoup(dm.table(result, **options)._repr_html_(), "html.parser")


def rows(result, **options):
    return html_tables(str(page(result, **options)))[0]


def test_every_result_has_a_title_and_all_its_numbers(fit, several, tmp_path):
    smaller = model(DATA, "pa ~ stress + (1 | person)").on_rows_of(fit.model).fit_ml()
    binary = model(DATA.assign(high=DATA.frame["pa"] > 3), "high ~ stress", family="bernoulli")
    results = [
        *(call() for own in (fit, several) for call in (own.summary, own.anova, own.r2)),
        *(call() for call in (fit.partner_differences, fit.icc, fit.effects, fit.shrinkage)),
        fit.hypothesis("stress[man] > stress[woman]"),
        several.mediation("stress", "na", "pa"),
        several.apim(),
        binary.fit_gee().odds_ratios(),
        dm.compare({"smaller": smaller, "larger": fit}),
        DATA.correlations(["pa", "na"]),
        DATA.descriptives("pa").statistics,
    ]
    dm.table(results, tmp_path / "all.xlsx")
    book = openpyxl.load_workbook(tmp_path / "all.xlsx")
    for result, sheet in zip(results, book, strict=True):
        assert len(sheet["A1"].value.partition(". ")[2]) > 5
        found = np.array([x for row in sheet.values for x in row if isinstance(x, int | float)])
        numbers = result.select_dtypes(float).drop(columns="log_likelihood", errors="ignore")
        expected = numbers.to_numpy()[np.isfinite(numbers.to_numpy())]
        assert np.isclose(expected[:, None], found, 1e-13, 0).any(axis=1).all(), sheet.title


def test_a_sorted_selection_keeps_each_rows_words_and_numbers(fit):
    table = fit.hypothesis(["stress[man] = 0", "within(partner(stress))[woman]", "day[man]"], 0.9)
    chosen = table.iloc[:2].sort_values("estimate", ascending=False)
    words = {
        "stress[man] = 0": ["strain = 0", "Men"],
        "within(partner(stress))[woman]": ["partner's strain (within person)", "Women"],
    }
    for frame in (chosen, chosen.reset_index(), chosen.drop(columns="df")):
        head, *body = rows(frame, labels=LABELS)
        assert head[:5] == ["Contrast", "Role", "Estimate", "SE", "90% CI"]
        for row, (name, estimate) in zip(body, chosen["estimate"].items(), strict=True):
            assert row[:2] == words[name]
            assert float(row[2].replace("−", "-")) == pytest.approx(estimate, abs=0.005)
    assert rows(table.loc["day[man]"])[1][:2] == ["day", "man"]


def test_a_contrasts_name_stays_as_it_was_given(fit):
    name = "stress by day - woman [man]"
    assert rows(fit.hypothesis({name: "day[man]"}), labels=LABELS)[1][0] == name


def test_a_difference_says_whose_is_taken_from_whose(fit):
    differences, estimate = rows(fit.partner_differences(), labels=LABELS), fit.summary().estimate
    (row,) = (row for row in differences if row[0] == "strain")
    expected = estimate["stress[man]"] - estimate["stress[woman]"]
    assert row[1] == "Men − Women"
    assert float(row[2].replace("−", "-")) == pytest.approx(expected, abs=0.005)


def test_bold_follows_the_interval_until_the_numbers_are_changed(fit):
    table = fit.hypothesis(["Intercept[man]", "stress[man] - stress[woman]", "sigma[man] < 100"])
    clear = (table["lower"] > 0) | (table["upper"] < 0)
    assert list(clear) == [True, False, True]
    assert len(page(table[::-1]).select("td b")) == 2
    assert not page(np.exp(table[["estimate", "lower", "upper"]])).select("td b")


def test_a_failure_to_converge_outlasts_selecting_and_joining(fit):
    table = type(fit.icc()).of(fit.icc(), "NOT CONVERGED. Do not report these numbers.")
    for frame in (table[["estimate"]], pd.concat([table, fit.r2()])):
        assert "NOT CONVERGED" in page(frame).get_text()


def test_a_frame_of_ones_own_keeps_its_words():
    own = {"name": ["within(x) - y"], "partner": ["Kim"], "warning": ["late"]}
    assert rows(pd.DataFrame(own)) == [list(own), ["within(x) - y", "Kim", "late"]]


def test_a_result_carries_no_data_into_a_pickle_or_json(fit):
    table = fit.icc()
    assert len(pickle.dumps(table)) < 5000
    assert json.loads(json.dumps(table.attrs))["about"]["title"] == "Intraclass correlations"
    assert rows(pickle.loads(pickle.dumps(table)))[1][-1] == rows(table)[1][-1]


def test_labels_reach_the_notes_and_leave_our_own_words(fit, several):
    labels = {**LABELS, "day": "Wave", "couple": "ID"}
    for result in (fit, fit.icc(), several.mediation("stress", "na", "pa")):
        text = page(result, labels=labels).get_text(" ")
        assert "strain" in text
        assert not {"stress", "pa", "ID"} & set(text.replace(".", " ").replace(";", " ").split())
    assert "without partner's strain (within person)" in page(fit, labels=labels).get_text()


@pytest.fixture(scope="module")
def document(fit):
    figure = fit.plot.coefficients(ax=Figure())
    own = pd.DataFrame({ODD: [ODD, "b"], "count": [3, 4], "tiny": [7.2e-4, 7.2e-9]})
    return dm.table([fit.icc(), {ODD: figure}, {ODD: own}, fit.hypothesis({ODD: "day[man]"})])


def test_word_has_tables_and_figures_in_order(document, tmp_path):
    document.save(tmp_path / "d.docx")
    read = docx.Document(tmp_path / "d.docx")
    texts = [paragraph.text for paragraph in read.paragraphs]
    captions = [text for text in texts if text.startswith(("Table", "Figure"))]
    assert captions == ["Table 1", "Figure 1", "Table 2", "Table 3"]
    assert texts.count(ODD) == 2
    assert read.inline_shapes[0].width.inches <= 6.5
    _, own, named = word_tables(tmp_path / "d.docx")
    assert own == [[ODD, "count", "tiny"], [ODD, "3", "0.001"], ["b", "4", "7.20×10⁻⁹"]]
    assert named[1][0] == ODD


def test_a_workbook_has_the_figure_and_no_formula_and_can_be_written_again(document, tmp_path):
    for _ in range(2):
        document.save(tmp_path / "d.xlsx")
    book = openpyxl.load_workbook(tmp_path / "d.xlsx")
    assert {cell.data_type for sheet in book for row in sheet for cell in row} == {"s", "n"}
    assert [ODD, 3, 7.2e-4] in list(sheets(tmp_path / "d.xlsx").values())[2]
    assert "xl/media/image1.png" in zipfile.ZipFile(tmp_path / "d.xlsx").namelist()


def test_pages_show_the_figure_and_no_markup_of_the_users(document, tmp_path):
    for name in ("d.html", "my file.md"):
        document.save(tmp_path / name)
    for text in (
        (tmp_path / "d.html").read_text("utf-8"),
        markdown_as_html(tmp_path / "my file.md"),
    ):
        soup = BeautifulSoup(text, "html.parser")
        assert soup.get_text().count(ODD) == 5
        assert len(soup.select("img")) == 1
    assert (tmp_path / soup.img["src"]).read_bytes().startswith(b"\x89PNG")


def test_latex_compiles_with_its_figure(document, tmp_path):
    document.save(tmp_path / "d.tex")
    assert (tmp_path / "d-figure1.pdf").read_bytes().startswith(b"%PDF")
    text = " ".join(compiled(tmp_path / "d.tex").split())
    assert f"Figure 1: {ODD}" in text.replace("a b", "a_b")
    assert "7.20×10−9" in text


def test_figures_have_no_hairlines_and_no_exponents(fit, several):
    small = DIARY.query("day == 2").assign(stress=lambda x: 1000 * x["stress"])
    apim = dm.APIM("pa ~ stress", dm.DyadData(small, dyad="couple", partner="gender")).fit_reml()
    plots = [apim.plot.apim, fit.plot.shrinkage, fit.plot.correlations]
    figures = [plot(ax=Figure()).figure for plot in plots]
    figures.append(several.plot.network("same-occasion", ax=Figure()).figure)
    for figure in figures:
        drawn = [line for ax in figure.axes for line in (*ax.lines, *ax.collections)]
        lines = [line for line in drawn if type(line).__name__ in ("Line2D", "LineCollection")]
        assert all(np.min(line.get_linewidth()) >= THIN >= 0.75 for line in lines)
        assert not any("e-0" in text.get_text() for text in figure.findobj(Text))
    actor = rows(apim, which="apim")[3][1]
    assert actor.lstrip("−").startswith("0.000")
    assert any(text.get_text().startswith(f"{actor}\n") for text in figures[0].findobj(Text))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: dm.table("paper.docx"), "results come first"),
        (lambda fit: dm.table(fit.icc), "Call it"),
        (lambda fit: dm.table([fit.model]), "Fit it first"),
        (lambda fit: dm.table(DATA), "descriptives"),
        (lambda fit: dm.table([]), "There is nothing"),
        (lambda fit: dm.table(fit.icc().query("estimate > 1")), "no rows"),
        (lambda fit: dm.table({1: fit.icc()}), "key is a title"),
        (lambda fit: dm.table(fit.icc(), fit.r2()), "path must be"),
        (lambda fit: dm.table(fit.icc(), prob=0.9), "prob= is for fits"),
        (lambda fit: dm.table(fit.icc(), labels="mood"), "labels must be a dict"),
        (lambda fit: dm.table(fit.icc(), labels={"stres": "x"}), 'Did you mean "stress"'),
        (lambda fit: fit.table(labels={1: "Men"}), "key of labels is text"),
    ],
)
def test_wrong_arguments_get_our_errors(fit, call, message):
    with pytest.raises(ValueError, match=message):
        call(fit)
