"""Each format, read back: the same numbers, and the user's text still text."""

import subprocess
import sys

import docx
import numpy as np
import openpyxl
import pytest
from bs4 import BeautifulSoup
from reading import ODD_COLUMN, ODD_ROLES, compiled, html_tables, markdown_as_html, word_tables
from support import model

import dyadmelsm as dm

SIGNS = r"a_b & 5% $x$ #1 ~ ^ \ <i> | *y* {z} [0]"
LABELS = {"na": SIGNS, "relsat": "=1+1", "years": "[αβ Δ é ß ł − 漢]", "day": "two\nlines\x07"}
DIARY = dm.load_data("diary").query("couple <= 30 and day <= 8")


@pytest.fixture(scope="module")
def fit():
    frame = DIARY.rename(columns={"stress": ODD_COLUMN})
    frame["gender"] = np.where(frame["gender"] == "man", *ODD_ROLES)
    data = dm.DyadData(frame, dyad="couple", partner="gender", day="day")
    return model(data, f"pa ~ `{ODD_COLUMN}` + na + relsat + years + day + (1 | person)").fit_reml()


def written(fit, path):
    fit.table(path, labels=LABELS)
    return path


READERS = {
    ".docx": word_tables,
    ".html": lambda path: html_tables(path.read_text("utf-8")),
    ".md": lambda path: html_tables(markdown_as_html(path)),
}


@pytest.mark.parametrize("ending", READERS)
def test_text_stays_text_beside_its_numbers(fit, ending, tmp_path):
    table = READERS[ending](written(fit, tmp_path / f"t{ending}"))[0]
    rows = {row[0].strip(): row[1:] for row in table}
    assert {SIGNS, "=1+1", LABELS["years"], "two lines"} <= set(rows)
    assert any(ODD_COLUMN in label for label in rows)
    assert all(any(role in cell for cell in table[0]) for role in ODD_ROLES)
    for start, role in zip((0, 5), sorted(ODD_ROLES), strict=True):
        one = fit.summary().loc[f"na[{role}]"]
        expected = "{estimate:.2f}|{std_error:.2f}|[{lower:.2f}, {upper:.2f}]|{df:.1f}".format(
            **one
        )
        assert "|".join(rows[SIGNS][start : start + 4]) == expected.replace("-", "−")


def test_no_label_becomes_markup(fit, tmp_path):
    pages = [
        written(fit, tmp_path / "t.html").read_text("utf-8"),
        markdown_as_html(written(fit, tmp_path / "t.md")),
        fit.table(labels=LABELS)._repr_html_(),
    ]
    for page in pages:
        soup = BeautifulSoup(page, "html.parser")
        assert not soup.select("script, th b, th i, td i, td em")
        assert ODD_COLUMN in soup.get_text()


def test_a_workbook_holds_numbers_and_no_formula(fit, tmp_path):
    book = openpyxl.load_workbook(written(fit, tmp_path / "t.xlsx"))
    cells = [cell for sheet in book for row in sheet.iter_rows() for cell in row]
    assert {cell.data_type for cell in cells} == {"s", "n"}
    assert sum(cell.value == "=1+1" for cell in cells) >= 2
    _, estimate, *_ = next(row for row in book.active.iter_rows() if row[0].value == SIGNS)
    expected = fit.summary().loc[f"na[{min(ODD_ROLES)}]", "estimate"]
    assert estimate.value == pytest.approx(expected, rel=1e-14)
    assert estimate.number_format == "0.00;-0.00"


def test_bold_marks_the_intervals_that_exclude_zero(fit, tmp_path):
    soup = BeautifulSoup(fit.table(which="coefficients")._repr_html_(), "html.parser")
    summary = fit.summary().query("kind == 'coef' and term != 'Intercept' or name == 'rho'")
    clear = summary.loc[summary["p_value"] < 0.05, "estimate"]
    bold = {float(each.get_text().replace("−", "-")) for each in soup.select("td b")}
    assert 0 < len(clear) < len(summary)
    assert sorted(bold) == pytest.approx(sorted(clear), abs=0.005)


def test_latex_compiles_alone_and_within_a_manuscript(fit, tmp_path):
    text = " ".join(compiled(written(fit, tmp_path / "t.tex")).split())
    for piece in (*SIGNS.split(), "=1+1", "αβ", "é ß ł −", "[U+6F22]", "<script>a&b_c"):
        assert piece in text
    paper = tmp_path / "paper.tex"
    paper.write_text(
        r"\documentclass{article}\usepackage[T1]{fontenc}"
        r"\usepackage{lmodern,array,booktabs,longtable,pdflscape}"
        r"\begin{document}Before \input{t} After \input{t} End\end{document}"
    )
    words = compiled(paper).split()
    assert {"Before", "After", "End"} <= set(words)
    assert words.count("AICC") == 2


def test_wide_and_long_tables_are_parted_to_fit_the_page(tmp_path):
    long_name = "a_very_long_name" + "x" * 60
    built = model(DIARY.assign(**{long_name: DIARY["na"]}), f"pa ~ {long_name} + C(couple) * day")
    fit = built.fit_ml()
    tables = dm.table({f"Model {n}": fit for n in range(7)}, which="coefficients")
    tables.save(tmp_path / "t.tex")
    tables.save(tmp_path / "t.docx")
    text, parts = compiled(tmp_path / "t.tex"), word_tables(tmp_path / "t.docx")
    assert all(f"Model {n}" in text for n in range(7))
    assert "(continued)" in text
    assert "Table 2" not in text
    assert sum(len(part[0]) - 1 for part in parts) == 7 * 4
    document = docx.Document(tmp_path / "t.docx")
    for section, table in zip(document.sections, document.tables, strict=True):
        room = section.page_width - section.left_margin - section.right_margin
        assert sum(column.width for column in table.columns) == pytest.approx(room, rel=0.01)


def test_a_failed_write_leaves_the_earlier_file_whole(fit, tmp_path, monkeypatch):
    path = written(fit, tmp_path / "t.xlsx")
    before = path.read_bytes()

    def fail_halfway(_, partial):
        partial.write(b"half")
        raise OSError("The disk is full.")

    monkeypatch.setattr(openpyxl.Workbook, "save", fail_halfway)
    with pytest.raises(OSError, match="full"):
        fit.table(path)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [before]
    with pytest.raises(FileNotFoundError, match="Create it first"):
        fit.table(tmp_path / "absent" / "t.md")


def test_a_fit_imports_no_document_library():
    code = (
        "import sys, dyadmelsm as dm; dm.Model('pa ~ na', dm.load_data()).fit_ml().table();"
        "print(*{'docx', 'openpyxl', 'matplotlib'} & set(sys.modules))"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert done.stdout.split() == []
