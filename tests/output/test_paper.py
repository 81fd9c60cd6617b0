"""The manual's example: from an SPSS file to one Word file."""

import os
import re
import shutil
from pathlib import Path

import docx
import pytest
from matplotlib import pyplot
from reading import word_tables
from support import TESTS, public_data


def test_kashys_file_gives_a_papers_tables_and_figure(tmp_path, monkeypatch):
    source = Path(os.environ.get("DYADMELSM_DATA", "")).resolve() / "as-saved" / "kash.sav"
    if not source.is_file() and not os.environ.get("DYADMELSM_REQUIRE_DATA"):
        pytest.skip("The folder of DYADMELSM_DATA holds no kash.sav.")
    shutil.copyfile(source, tmp_path / source.name)
    monkeypatch.chdir(tmp_path)
    page, names = (TESTS.parent / "docs" / "tables.md").read_text("utf-8"), {}
    exec(re.findall(r"```python\n(.*?)```", page, re.DOTALL)[0], names)
    pyplot.close("all")

    document = docx.Document("paper.docx")
    texts = [paragraph.text for paragraph in document.paragraphs]
    titles = [texts[n + 1] for n, text in enumerate(texts) if re.match(r"(Table|Figure) \d$", text)]
    assert titles == [
        "Descriptive statistics and correlations",
        "Coefficients in the model of satisfaction",
        "Actor and partner effects in the model of satisfaction",
        "Simple slopes of conflict (within person)",
        "Satisfaction by conflict and avoidance",
    ]
    assert len(document.inline_shapes) == 1
    first, coefficients, _, slopes = tables = word_tables("paper.docx")
    assert not re.search("ASATISF|AConflict|CAAvoid|within\\(", str([texts, tables]))

    kashy = public_data("kashy")
    women = kashy.loc[kashy["role"] == "woman", "satisfaction"]
    (row,) = (row for row in first if row[0] == "4. satisfaction")
    assert list(map(float, row[2:4])) == pytest.approx([women.mean(), women.std()], abs=0.01)
    assert "partner's conflict (within person) × avoidance" in [row[0] for row in coefficients]

    estimate = names["fit"].summary()["estimate"]
    role, at, slope = (slopes[0].index(name) for name in ("Role", "avoidance", "Estimate"))
    assert len(slopes) == 1 + 2 * 3
    for row in slopes[1:]:
        whose = {"Men": "man", "Women": "woman"}[row[role]]
        value, found = (float(row[column].replace("−", "-")) for column in (at, slope))
        main, change = (estimate[f"within(AConflict){x}[{whose}]"] for x in ("", ":CAAvoid"))
        assert found == pytest.approx(main + value * change, abs=0.006)
