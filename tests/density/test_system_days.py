"""Several outcomes with a level for each day, against dense algebra."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from dense_diaries import draws_at, given
from dense_system import FORMULAS, OUTCOMES, VALUES, blank_diary, moments, series
from generators import ROLES
from prompts import diary, two
from scipy import stats
from support import couples, model

import dyadmelsm as dm
from dyadmelsm.analysis.loo.pointwise import log_likelihood
from dyadmelsm.analysis.summary import standing_notes
from dyadmelsm.design.other_rows import equations, subset

DAY = " + (1 | person:day)"
NAMES = [f"{outcome}~Intercept[{role}]" for outcome in OUTCOMES for role in ROLES]
DAY_SD = np.array([0.9, 0.6, 0.8, 1.1, 0.7, 0.5])
DAY_COR = 0.6 ** np.abs(np.subtract.outer(range(6), range(6)))


def prompted(days=3):
    """The dense diary's days as prompts. Couple 1 has no answer of b on its first day."""
    each = (blank_diary(day, 3, 4, 0.2).rename(columns={"day": "beep"}) for day in range(days))
    frame = pd.concat([one.assign(day=day) for day, one in enumerate(each)], ignore_index=True)
    frame["b"] = frame["b"].mask((frame["dyad"] == 1) & (frame["day"] == 0))
    frame = frame.dropna(how="all", subset=OUTCOMES)
    texts = [text.replace("day", "beep").replace("(b)", "(b, day)") + DAY for text in FORMULAS]
    built = model(couples(frame, beep="beep"), *texts)
    values = {k.replace("day", "beep").replace("n(b)", "n(b, day)"): x for k, x in VALUES.items()}
    for i, name in enumerate(NAMES):
        values[f"sd({name} | person:day)"] = DAY_SD[i]
        for j, other in enumerate(NAMES):
            if (cor := f"cor({name}, {other} | person:day)") in built._design.names:
                values[cor] = DAY_COR[i, j]
    long = frame.melt(["dyad", "day", "beep", "role"], OUTCOMES, "outcome", "y").dropna()
    return built, values, long.rename(columns={"day": "date", "beep": "day"})


def days_levels(design, draws, rows):
    """Of these cells of one couple and day, in the first draw."""
    days = design.groupings[1]
    level = days.levels.get_loc(f"{rows['dyad'].iloc[0]}:{rows['date'].iloc[0]}")
    order = [[effect.name for effect in days.effects].index(name) for name in NAMES]
    return draws.effects[1][0, level, order][series(rows)]


def test_each_occasion_has_its_density_given_the_days_levels():
    built, values, long = prompted()
    design, draws, expected = built._design, draws_at(built, values, 1), []
    for _, rows in long.groupby(["dyad", "date"]):
        so_far = []
        for part in (rows[rows["day"] <= beep] for beep in np.unique(rows["day"])):
            mean, cov = moments(part)
            mean = mean + days_levels(design, draws, part)
            so_far.append(stats.multivariate_normal.logpdf(part["y"], mean, cov))
        expected += list(np.diff(so_far, prepend=0))
    found = log_likelihood(subset(design, np.arange(design.n_rows)), draws, "occasion")
    np.testing.assert_allclose(found[:, 0], expected, atol=1e-5)


def test_new_answers_have_the_dense_covariance():
    built, values, long = prompted(days=2)
    design, count = built._design, 4000
    drawn = draws_at(built, values, count).new_answers(design, [], np.random.default_rng(0))
    by_name = dict(zip((x.name for x in design.outcomes), drawn, strict=True))
    long = long.sort_values(["outcome", "dyad", "date", "day", "role"])
    first = (long["dyad"] == 1).to_numpy()
    rows, answers = long[first], np.hstack([by_name[name] for name in OUTCOMES])[:, first]
    mean, cov = moments(rows)
    cov += (DAY_COR * np.outer(DAY_SD, DAY_SD))[np.ix_(series(rows), series(rows))]
    cov *= np.equal.outer(*[rows["date"].to_numpy()] * 2)
    white = np.linalg.solve(np.linalg.cholesky(cov), (answers - mean).T)
    assert np.abs(white @ white.T / count - np.eye(len(rows))).max() < 5 * np.sqrt(2 / count)


def test_one_outcomes_share_still_reads_the_others_days():
    """Of c, for a later couple alone, whose days then have other numbers than in the whole."""
    built, values, long = prompted()
    design = built._design
    own = next(each for each in equations(design) if each.outcome.name == "c")
    whole = draws_at(built, values, 1)
    draws = type(whole)(
        whole.values[:, own.places_in(design)],
        [x[..., own.effects_in(design, n)] for n, x in enumerate(whole.effects)],
        replace(whole.joint, others=tuple(whole.effects[1:])),
    )
    part, expected = subset(own, np.flatnonzero(own.index.dyad == 1)), []
    for _, rows in long[long["dyad"] == 2].groupby("date"):
        rows = rows.sort_values(["day", "role"])
        mean, cov = moments(rows)
        mean, beep, is_c = mean + days_levels(design, whole, rows), rows["day"], rows.outcome == "c"
        for at in np.flatnonzero(is_c):
            known = np.flatnonzero((beep < beep.iloc[at]) | ((beep == beep.iloc[at]) & ~is_c))
            expected.append(given(mean, cov, rows["y"].to_numpy(), known, at)[0])
    np.testing.assert_allclose(draws.on(part).predicted(part.design).mu[0], expected, atol=1e-5)


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    m, y = two(rng, (2, 12, 4, 4), 0.3) + two(rng, (2, 12, 4, 1), 0.3) + two(rng, (2, 12, 1, 1), 0)
    frame = diary(rng, 0.1, y=y + 0.5 * m, m=m)
    return couples(frame.assign(burst=frame["day"] // 2), beep="beep")


@pytest.mark.parametrize(
    ("of_m", "of_y", "message"),
    [
        ("(1 | person)", "within(m, day)", r"Add \(1 \| person:day\) to it"),
        ("(1 | person:burst)", "within(m, day)", r"Add \(1 \| person:day\) to it"),
        ("(1 | person:day)", "m + (1 | person:day)", "would hold the person:day effects"),
        ("(1 | person:burst)", "within(m)", r"Give both formulas \(1 \| person:burst\)"),
        ("(1 | person:day)", "between(m, day)", "their link between days"),
        ("(1 | person:day)", "(1 | dyad:role:day)", "the same grouping"),
        ("(1 | person)", "lag(m) + (0 + lag(m) | person:day)", "Remove that random slope"),
    ],
)
def test_what_would_misread_a_days_level_is_refused(data, of_m, of_y, message):
    with pytest.raises(dm.FormulaError, match=message):
        model(data, f"m ~ {of_m}", f"y ~ {of_y}")


def test_by_likelihood_each_outcome_is_fitted_as_if_alone(data):
    texts = [
        f"{start} (1 | {k} | person) + (1 | {k}{k} | person:day)"
        for k, start in (("a", "m ~"), ("b", "y ~ within(m, day) +"))
    ]
    both = model(data, *texts, distinguishable=False).fit_reml()
    alone = model(data, texts[1], distinguishable=False).fit_reml()
    name = "sd({}Intercept | person:day)"
    assert both.summary().loc[name.format("y~"), "estimate"] == pytest.approx(
        alone.summary().loc[name.format(""), "estimate"]
    )
    with pytest.raises(dm.FormulaError, match=r"write within\(m, day\)"):
        model(data, "m ~ (1 | person:day)", "y ~ within(m) + (1 | person:day)").fit_reml()


@pytest.mark.parametrize("bracket", ["", DAY])
def test_tables_say_if_only_the_cause_has_a_days_level(data, bracket):
    built = model(data, f"m ~ (1 | person){DAY}", f"y ~ lag(m) + (1 | person){bracket}")
    notes = " ".join(standing_notes(built._design))
    assert "from m are effects of deviations from the person:day level" in notes
    assert ("Add (1 | person:day) to the formula of y" in notes) == (not bracket)


@pytest.mark.filterwarnings("ignore::dyadmelsm.ConvergenceWarning")
def test_a_saved_fit_has_each_outcomes_days(data, tmp_path):
    """The first couple lacks y on its first day, and z has no day's level."""
    gappy = data.assign(y=lambda f: f["y"].mask(f["dyad"] + f["day"] == 0), z=lambda f: f["m"] ** 2)
    texts = f"m ~ (1 | person){DAY}", f"y ~ within(m){DAY}", "z ~ lag(y)"
    built = model(gappy, *texts, distinguishable=False)
    fit = built.fit(20, 40, chains=1, random_seed=1, progressbar=False)
    fit.save(tmp_path / "days.nc")
    loaded = dm.load(tmp_path / "days.nc")
    pd.testing.assert_frame_equal(loaded.effects(), fit.effects())
    days = loaded.effects().query("group == 'person:day'").groupby("outcome").size()
    assert days.to_dict() == {"m": 12 * 4 * 2, "y": 12 * 4 * 2 - 2}
    assert loaded.icc().index.tolist() == [
        ("m", "icc(person)"),
        ("m", "icc(person:day)"),
        ("y", "icc(person:day)"),
    ]
    assert loaded.plot.lines("lag(y)", outcome="z").lines
