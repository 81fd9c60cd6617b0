"""Reliability, held to psych, to an ANOVA, to a factor model by brute force and to known truth."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from item_world import ITEMS, KEYS, item_diary, reliability_study, with_gaps
from scipy import optimize

import dyadmelsm as dm

close = np.testing.assert_allclose
FRAME = item_diary(np.random.default_rng(1), 40, 8)
DATA = dm.DyadData(FRAME, **KEYS)
WOMEN = FRAME[FRAME["role"] == "f"]


def individuals(frame, day="day"):
    return dm.DyadData(frame, person="dyad", day=day)


def estimates(data, items=ITEMS, **options):
    return data.reliability(items, **options)["estimate"]


def test_shrout_and_lanes_example_gives_psychs_values():
    path = Path(os.environ.get("DYADMELSM_DATA", ""), "dynamic", "shrout_lane.csv")
    if not (path.exists() or os.environ.get("DYADMELSM_REQUIRE_DATA")):
        pytest.skip("shrout_lane.csv is not in DYADMELSM_DATA.")
    found = estimates(dm.DyadData(path, person="Person", day="Time"), ["Item1", "Item2", "Item3"])
    psych = {"RkF": 0.97, "R1R": 0.60, "RkR": 0.85, "Rc": 0.74, "RkRn": 0.85, "Rcn": 0.65}
    assert found[list(psych)].round(2).to_dict() == psych


def test_a_complete_diary_gives_the_components_of_an_anova():
    y = WOMEN[ITEMS].to_numpy().reshape(40, 8, 4)
    n, k, m = y.shape

    def mean_square(kept, centred):
        effect = y.mean(axis=tuple({0, 1, 2} - set(kept)), keepdims=True)
        for axis in centred:
            effect = effect - effect.mean(axis=axis, keepdims=True)
        df = np.prod([y.shape[axis] - (axis in centred) for axis in kept])
        return (effect**2).sum() * y.size / effect.size / df

    p, t, pt, pi, ti, e = (mean_square(x, x) for x in ([0], [1], [0, 1], [0, 2], [1, 2], [0, 1, 2]))
    level = (p - pt - pi + e) / (k * m) + (pi - e) / k / m
    time, change = (t - pt - ti + e) / (n * m), (pt - e) / m
    days, items = mean_square([0, 1], [1]), mean_square([0, 1, 2], [2])
    expected = {
        "RkF": level / (level + e / (k * m)),
        "R1R": level / (level + time + change + e / m),
        "RkR": level / (level + (time + change + e / m) / k),
        "Rc": change / (change + e / m),
        "RkRn": 1 - days / p,
        "Rcn": 1 - items / days,
    }
    close(estimates(individuals(WOMEN))[list(expected)], list(expected.values()), rtol=1e-8)
    close(estimates(DATA)[[f"{x}[f]" for x in expected]], list(expected.values()), rtol=1e-8)


def test_gappy_diaries_with_missed_items_give_the_truth():
    found = reliability_study(np.random.default_rng(2), 1500, 8)
    error = (found["upper"] - found["lower"]) / 4
    assert len(found) == 12
    assert error.max() < 0.02
    assert (abs(found["estimate"] - found["truth"]) < 4 * error).all()


def test_one_occasion_gives_alpha_and_the_omega_of_a_factor_model():
    frame = item_diary(np.random.default_rng(3), 300, 1).query("role == 'f'")
    covariance, correlation = frame[ITEMS].cov().to_numpy(), frame[ITEMS].corr().to_numpy()
    off = ~np.eye(4, dtype=bool)
    fit = optimize.least_squares(lambda x: (np.outer(x, x) - correlation)[off], [0.5] * 4)
    loadings = fit.x * np.sqrt(np.diag(covariance))
    common = loadings.sum() ** 2
    expected = {
        "alpha": 4 / 3 * (1 - np.trace(covariance) / covariance.sum()),
        "omega": common / (common + np.trace(covariance) - loadings @ loadings),
    }
    assert estimates(individuals(frame, None)).to_dict() == pytest.approx(expected, rel=1e-5)
    # A questionnaire that is joined to a diary of uneven length still counts once.
    copied = frame.loc[frame.index.repeat(1 + frame["dyad"] % 7)].reset_index(drop=True)
    copied["day"] = copied.groupby("dyad").cumcount()
    assert estimates(individuals(copied)).to_dict() == pytest.approx(expected, rel=1e-5)


def test_reversal_is_undone_and_its_lack_is_named():
    mirrored = DATA.assign(b=lambda rows: 6 - rows["b"])
    options = {"reverse": ["b"], "scale": (-20, 26)}
    close(estimates(mirrored, **options), estimates(DATA))
    close(estimates(mirrored.score("s", ITEMS, **options), "s"), estimates(DATA))
    for shown in (mirrored.reliability(ITEMS), mirrored.score("s", ITEMS)):
        assert "b runs against the other items" in repr(shown)
    assert "against" not in repr(DATA.reliability(ITEMS))


def test_intervals_repeat_and_take_a_couple_as_one():
    alone = individuals(WOMEN).reliability(ITEMS)
    pd.testing.assert_frame_equal(alone, individuals(WOMEN).reliability(ITEMS))
    assert "couple" not in repr(alone)
    twins = pd.concat([WOMEN, WOMEN.assign(role="m")], ignore_index=True)
    both = dm.DyadData(twins, dyad="dyad", person="role", day="day").reliability(ITEMS)
    ends = "omega_within", ["lower", "upper"]
    close(both.loc[ends].astype(float), alone.loc[ends].astype(float))


def test_items_that_a_role_lacks_or_that_never_vary():
    lacking = DATA.assign(d=lambda rows: rows["d"].where(rows["role"] == "f"))
    close(estimates(lacking).filter(like="[m]"), estimates(DATA, ITEMS[:3]).filter(like="[m]"))
    assert "no answers to d" in repr(lacking.reliability(ITEMS))
    constant = estimates(DATA.assign(d=0.1))
    assert constant["omega_within[f]"] == pytest.approx(estimates(DATA, ITEMS[:3]).iloc[0])
    one = estimates(individuals(WOMEN.query("dyad == 0")))
    assert list(one.dropna().index) == ["omega_within", "Rc", "Rcn"]


def test_what_has_no_reliability_says_why():
    flat = DATA.assign(a=1.0, b=1.0, none=np.nan)
    for items, words in [
        (["a"], "two items or more"),
        (["a", "a"], "each item once"),
        (["a", "b"], "answers that vary"),
        (["c", "none"], "answered together"),
        (["a", "cc"], "no column"),
    ]:
        with pytest.raises(dm.DataError, match=words):
            flat.reliability(items)
    assert "Reliability" not in repr(flat.score("s", ["a", "b"]).score("t", ["c"]))


def test_a_score_shows_the_coefficients_of_the_rows_that_it_has():
    scored = DATA.score("s", ITEMS)
    early = scored.query("day < 3")
    for data in (scored, early):
        own = estimates(data)
        within = f"omega = {own['omega_within[m]']:.2f}, Rc = {own['Rc[m]']:.2f}"
        assert f'Reliability of "s" (m): within persons {within};' in repr(data)
    assert repr(early).splitlines()[-1] != repr(scored).splitlines()[-1]
    assert "Reliability" not in repr(scored.assign(s=lambda rows: rows["a"]))
    changed = scored.assign(a=0.0)
    assert repr(changed).splitlines()[-1] == repr(scored).splitlines()[-1]
    assert "Reliability" not in repr(changed.query("day < 3"))
    with pytest.raises(dm.DataError, match="gone or have changed"):
        changed.reliability("s")


def test_the_methods_quote_the_scores_that_the_model_uses_also_after_loading(tmp_path):
    data = dm.DyadData(with_gaps(FRAME, ITEMS, np.random.default_rng(4)), **KEYS)
    data = data.score("s", ITEMS).score("t", ["a", "b"]).score("unused", ITEMS[1:])
    fit = dm.Model("s ~ t + (1 | person)", data).fit_reml()
    fit.save(tmp_path / "fit.nc")
    loaded, own = dm.load(tmp_path / "fit.nc"), estimates(data)
    assert not {*ITEMS, "unused"} & set(loaded.model.data.frame.columns)
    assert b"unused" not in (tmp_path / "fit.nc").read_bytes()
    for each in (fit, loaded):
        each.report(tmp_path / "report.html", labels={"t": "Tension"})
        page = " ".join((tmp_path / "report.html").read_text("utf-8").split())
        assert "The score s was the mean of 4 items." in page
        assert "The score Tension was the mean of 2 items." in page
        assert f"(within persons omega = {own['omega_within[f]']:.2f}, Rc" in page
        assert "with every item answered" in page
        assert "The score unused" not in page
        assert "came from a jackknife over couples" in page
