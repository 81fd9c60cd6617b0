"""Interaction plots, Johnson–Neyman regions and surfaces: what they draw, and the report's list."""

import numpy as np
import pytest
from figure_support import drawn, faults, texts
from matplotlib.figure import Figure
from moderation_support import FRAME, STORED, by_role
from support import couples, model

from dyadmelsm.analysis.moderation.interactions import interactions
from dyadmelsm.output.plots.fit_plots import contents

LABELS = {"y": "closeness", "x": "stress", "w": "trust", "F": "Women", "treated": "Therapy"}


def words(figure):
    return " ".join(text.get_text().replace("\n", " ") for text in texts(figure))


@pytest.fixture(scope="module")
def roles():
    return by_role("place + x * w")


def test_lines_are_emmeans_means():
    fitted = model(FRAME, "y ~ place * arm + x * w + code + log(years) + (1 + x | id)").fit_reml()
    ax = fitted.plot.interaction("place", "arm", ax=Figure())
    found = np.concatenate([line.get_ydata() for line in drawn(ax, "line")])
    assert found == pytest.approx(STORED["linear"]["by"]["means"]["estimate"], abs=1e-4)
    ends = np.concatenate([bars.get_segments() for bars in drawn(ax, "interval")])[..., 1]
    assert ends[:, 1] == pytest.approx(STORED["linear"]["by"]["means"]["upper"], abs=1e-4)


def test_lines_have_the_simple_slopes_over_each_roles_own_range(roles):
    panels = roles.plot.interaction("x", "w", at={"w": [4, 6]}, ax=Figure())
    lines = [line.get_xydata() for ax in panels for line in drawn(ax, "line")]
    slopes = [np.polyfit(*line.T, 1)[0] for line in lines]
    assert slopes == pytest.approx(STORED["roles"]["slopes"]["estimate"], abs=1e-4)
    women = FRAME.query("role == 'F'")["x"]
    assert lines[0][[0, -1], 0].tolist() == [women.min(), women.max()]
    assert "w = 40 (outside the data)" in words(
        roles.plot.interaction("x", "w", at={"w": 40}, ax=Figure())[0].figure
    )


def test_sds_and_correlations_are_drawn_as_such():
    formulas = "y ~ 1 + (1 | person)", "sigma ~ arm * day", "rho ~ arm * day"
    fitted = model(couples(FRAME), *formulas).fit_reml()
    b = fitted.summary()["estimate"]
    for part, role, back in (("sigma", "[F]", np.exp), ("rho", "", np.tanh)):
        ax = np.ravel(fitted.plot.interaction("day", "arm", part=part, ax=Figure()))[0]
        day, y = drawn(ax, "line")[0].get_data()
        assert y == pytest.approx(
            back(b[f"{part}~Intercept{role}"] + b[f"{part}~day{role}"] * np.array(day))
        )


def test_regions_are_cut_at_the_tables_boundaries(roles):
    table = roles.johnson_neyman("x", "w").query("in_range")
    for role, ax in zip("FM", roles.plot.johnson_neyman("x", "w", ax=Figure()), strict=True):
        expected = table.loc[table["partner"] == role, "boundary"].tolist()
        assert [line.get_xdata()[0] for line in drawn(ax, "boundary")] == pytest.approx(expected)
        assert {f"{x:.2f}" for x in expected} <= {text.get_text() for text in ax.texts}
        clear = drawn(ax, "positive")[0].get_paths()[0].vertices
        assert clear[:, 0].min() == pytest.approx(expected[-1]) and clear[:, 1].min() > -1e-6


def test_a_surfaces_contours_are_the_polynomials():
    fitted = model(FRAME, "y ~ center(x) * w + I(x**2) + I(w**2)").fit_reml()
    edges = fitted.plot.surface("x", "w", ax=Figure()).collections[1]
    middle = len(edges.levels) // 2
    x, w = edges.get_paths()[middle].vertices.T
    found = fitted.predict(FRAME.iloc[: len(x)].assign(x=x, w=w))["estimate"]
    assert found.to_numpy() == pytest.approx(edges.levels[middle], abs=0.01)


def test_figures_are_readable_and_in_the_users_words():
    plot = by_role("arm * (x * w + I(x**2) + I(w**2))").plot.labelled(LABELS)
    for draw in (plot.interaction, plot.johnson_neyman, plot.surface):
        options = {"at": {"x": 3}} if draw == plot.johnson_neyman else {}
        panels = draw("x", "w", ax=Figure(), **options)
        said = words(panels[0].figure)
        assert len(panels) == 4 and not faults(panels[0].figure)
        assert all(label in said for label in LABELS.values())


def test_the_report_lists_each_highest_interaction():
    formulas = (
        "y ~ w * arm * within(x) + code * place + I(day**2) + (1 | person)",
        "sigma ~ arm * day",
    )
    fitted = model(couples(FRAME), *formulas, predictors="observed").fit_reml()
    found = list(interactions(fitted._results))
    assert [(own.part, str(own.x), *map(str, own.moderators)) for own in found] == [
        ("mu", "place", "code"),
        ("mu", "within(x)", "arm", "w"),
        ("sigma", "day", "arm"),
    ]
    captions = [
        x
        for x, method, _ in contents(fitted._results, fitted.plot._words, 0.95)
        if method == "interaction"
    ]
    assert len(captions) == 3 and "SD of y against day, by arm" in captions[2]


def test_wrong_arguments(roles):
    for x, by, options, message in (
        ("x", "place", {}, "no interaction"),
        ("x", "x", {}, "both"),
        ("x", "wait", {}, "not a term"),
        ("x", "w", {"part": "sd"}, 'no part "sd"'),
        ("x", "w", {"at": {"w": list(range(9))}}, "over 8 lines"),
        ("x", "w", {"at": {"x": 3}}, "both ends"),
        ("x", "w", {"ax": Figure().subplots()}, "2 panels"),
    ):
        with pytest.raises(ValueError, match=message):
            roles.plot.interaction(x, by, **options)
