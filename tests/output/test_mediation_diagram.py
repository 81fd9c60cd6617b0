"""The mediation diagram, read back."""

import numpy as np
import pytest
from figure_support import faults
from matplotlib.figure import Figure
from matplotlib.text import Annotation
from mediation_support import APIMEM, mediated_frame
from reading import html_tables
from support import couples, model

import dyadmelsm as dm


@pytest.fixture(scope="module")
def fitted():
    return model(couples(mediated_frame(40), day=None), *APIMEM).fit_reml()


def test_each_arrow_carries_its_own_coefficient(fitted):
    ax = fitted.plot.mediation("x", "m", "y", ax=Figure())
    boxes = {t.get_position(): t.get_text().split("\n") for t in ax.texts if t.get_zorder() == 2}
    arrows = [t for t in ax.texts if isinstance(t, Annotation) and t.arrow_patch]
    labels, summary = [t for t in ax.texts if t.get_zorder() == 4], fitted.summary()
    (rows,) = html_tables(
        dm.table(summary[["estimate", "std_error", "lower", "upper"]])._repr_html_()
    )
    in_table = {name: [row[-3], row[-1]] for name, row in zip(summary.index, rows[1:], strict=True)}
    assert len(arrows) == 12
    for arrow, label in zip(arrows, labels, strict=True):
        (cause, whose), (outcome, role) = boxes[tuple(arrow.xyann)], boxes[tuple(arrow.xy)]
        term = cause if whose == role else f"partner({cause})"
        row = summary.loc[f"{outcome}~{term}[{role}]"]
        shown = float(label.get_text().split()[0].replace("−", "-"))
        assert shown == pytest.approx(row["estimate"], abs=0.005)
        assert label.get_text().split("\n") == in_table[f"{outcome}~{term}[{role}]"]
        assert (arrow.arrow_patch.get_linestyle() == "-") == (row["p_value"] < 0.05)
    indirect = fitted.mediation("x", "m", "y").loc["indirect[b]: actor-actor", "estimate"]
    assert any(f"b, actor-actor: {indirect:.2f}" in text.get_text() for text in ax.texts)
    assert not faults(ax.figure)


def test_each_level_has_a_panel():
    formulas = (
        "m ~ within(x) * z + between(x) + (1 | a | person)",
        "y ~ within(m) + between(m) + (1 | b | person)",
    )
    plot = model(couples(mediated_frame(30, 6)), *formulas, distinguishable=False).fit_reml().plot
    panels = plot.labelled({"m": "mood"}).mediation("x", "m", "y", at={"z": 1}, ax=Figure())
    assert [ax.get_title() for ax in panels] == ["Within persons, z = 1", "Between persons, z = 1"]
    assert "mood" in [text.get_text() for text in panels[0].texts]
    assert np.ndim(plot.mediation("x", "m", "y", "between", ax=Figure())) == 0
    with pytest.raises(ValueError, match="one value of each moderator"):
        plot.mediation("x", "m", "y", at={"z": [0, 1]})
    with pytest.raises(ValueError, match="No path is at level"):
        plot.mediation("x", "m", "y", "couple")


def test_a_likelihood_fit_of_several_outcomes_has_its_report(fitted, tmp_path):
    fitted.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "same-occasion network" in page
    assert "Kenward–Roger standard errors" in page
