"""A printed summary is short, and shows each estimate where its labels say."""

import re

import numpy as np
import pandas as pd
import pytest
from figure_support import DIARY, couples
from support import model

MEAN = "pa ~ within(stress) + within(partner(stress)) + (1 + within(stress) | person)"


@pytest.fixture(scope="module")
def fit():
    return model(couples(), MEAN, "sigma ~ stress", predictors="observed").fit_reml()


def section(text, heading):
    (found,) = (x for x in text.split("\n\n") if x.startswith(heading))
    return found.splitlines()[1:]


def numbers(lines, label):
    """Those of a label, which stand after it or on the next line."""
    after = re.search(rf"^  {re.escape(label)}\s+(.*)", "\n".join(lines), re.M)[1]
    return [float(x.lstrip("<>")) for x in after.split()]


def test_partners_stand_side_by_side(fit):
    table, text = fit.summary(), repr(fit)
    for heading, prefix, term in [
        ("Fixed effects on the mean", "", "within(partner(stress))"),
        ("Fixed effects on log(sigma)", "sigma~", "stress"),
    ]:
        lines = section(text, heading)
        roles = re.findall(r"\w+", lines[0])
        assert sorted(roles) == ["man", "woman"]
        for role, shown in zip(roles, np.reshape(numbers(lines, term), (2, -1)), strict=True):
            row = table.loc[f"{prefix}{term}[{role}]", ["estimate", "std_error", "lower", "upper"]]
            np.testing.assert_allclose(shown[:4], row.astype(float), atol=5e-4)


def test_each_correlation_stands_in_its_cell(fit):
    table = fit.summary()
    _, *lines = section(repr(table), "Correlations of the random effects by person")
    names = [line.split()[1] for line in lines]
    seen = 0
    for name, line in zip(names, lines, strict=True):
        for first, cell in zip(names, line.split()[2:], strict=False):
            row = table.loc[f"cor({first}, {name} | person)"]
            assert float(cell.rstrip("*")) == pytest.approx(row["estimate"], abs=0.005)
            assert cell.endswith("*") == (row["lower"] * row["upper"] > 0)
            seen += 1
    assert seen == 6


@pytest.mark.parametrize("unit", [1e-4, 1e5])
def test_long_names_and_any_unit_fit_the_width_and_keep_their_digits(unit):
    name = "how_much_the_partner_was_felt_to_understand_today"
    frame = DIARY.assign(pa=unit * DIARY["pa"]).rename(columns={"stress": name})
    fitted = model(couples(frame), f"pa ~ {name} + (1 | person)").fit_reml()
    assert max(map(len, repr(fitted).splitlines())) <= 100
    lines = section(repr(fitted), "Fixed effects on the mean")
    role = re.search(r"\w+", lines[0])[0]
    row = fitted.summary().loc[f"{name}[{role}]"]
    assert numbers(lines, name)[0] == pytest.approx(row["estimate"], abs=row["std_error"] / 20)


def test_it_stays_a_dataframe(fit):
    table = fit.summary()
    pd.testing.assert_frame_equal(table.copy(), table)
    for changed in (table.sort_values("estimate"), table.query("kind == 'cor'"), table[["lower"]]):
        names = [line.split("  ")[0] for line in repr(changed).splitlines()[2:]]
        assert [x for x in names if x in table.index] == list(changed.index)


def test_standardised_slopes_have_a_section(fit):
    table = fit.summary(standardised=True)
    lines = section(repr(table), "Fixed effects on the mean, standardised")
    expected = table.loc[[f"within(stress)[{x}]" for x in re.findall(r"\w+", lines[0])]]
    np.testing.assert_allclose(
        numbers(lines, "within(stress)"), expected["standardised"], atol=5e-4
    )
