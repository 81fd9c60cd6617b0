"""What each figure shows, and that it can be read."""

import arviz
import matplotlib
import numpy as np
import pytest
from figure_support import DIARY, couples, drawn, faults, person_lines, rough_fit, texts
from matplotlib import pyplot
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import dyadmelsm as dm

matplotlib.use("agg")

LONG = "partner_perceived_daily_$tress_<in_the_evening>_in_$"
ROLES = {"woman": "_first $x^$", "man": "the second member <b> of this couple"}


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")


@pytest.fixture(scope="module")
def fit():
    formula = dm.Formula(
        "pa ~ stress + partner(stress) + shared(relsat) + (1 + stress | person)",
        "sigma ~ within(na) + (1 | person)",
        "rho ~ center(day) + (1 | dyad)",
        "tau_mu ~ years",
    )
    return rough_fit(dm.Model(formula, couples()))


@pytest.fixture(scope="module")
def reml():
    return dm.Model("pa ~ within(na) + (1 + within(na) || person)", couples()).fit_reml()


def words(figure):
    return " ".join(text.get_text() for text in texts(figure)).replace("\n", " ")


def test_coefficients_stand_by_their_labels_in_each_partners_colour(fit):
    ax, table = fit.plot.coefficients("mu", prob=0.8, ax=Figure()), fit.summary(0.8)
    labels = [label.get_text() for label in ax.get_yticklabels()]
    names = {"stress": "stress", "partner's stress": "partner(stress)", "relsat": "relsat"}
    whose = {"#0072B2": "[man]", "#E69F00": "[woman]", "#009E73": ""}
    seen = []
    for points, bars in zip(drawn(ax, "estimate"), drawn(ax, "interval"), strict=True):
        for (x, y), bar in zip(points.get_xydata(), bars.get_segments(), strict=True):
            seen.append(names[labels[round(y)]] + whose[points.get_color()])
            row = table.loc[seen[-1], ["estimate", "lower", "upper"]]
            assert_allclose([x, *bar[:, 0]], row.astype(float))
    assert len(set(seen)) == 5
    assert len({points.get_marker() for points in drawn(ax, "estimate")}) == 3
    every = fit.plot.coefficients(intercepts=True, ax=Figure().subplots())
    count = sum(len(points.get_xdata()) for points in drawn(every, "estimate"))
    assert count == (table["kind"] == "coef").sum()


def cells(ax):
    return {text.get_position()[::-1]: text for text in ax.texts if not text.get_in_layout()}


def test_each_cell_holds_its_correlation(fit):
    ax, table = fit.plot.correlations(prob=0.2, ax=Figure()), fit.summary(0.2)
    order = ["Intercept[man]", "stress[man]", "Intercept[woman]", "stress[woman]"]
    order += ["sigma~Intercept[man]", "sigma~Intercept[woman]", "rho~Intercept"]
    found = cells(ax)
    assert len(found) == 28
    for (i, j), text in found.items():
        name = f"cor({order[j]}, {order[i]} | " if i != j else f"sd({order[i]} | "
        (row,) = table[table.index.str.startswith(name)].itertuples()
        assert float(text.get_text().replace("−", "-")) == pytest.approx(row.estimate, abs=0.005)
        assert (text.get_weight() == "bold") == (i != j and row.lower * row.upper > 0)
    blocks = [text.get_text() for text in ax.texts if text.get_in_layout()]
    assert blocks[1:] == ["Location, woman", "Scale, man", "Scale, woman", "Synchrony, couple"]


def test_a_correlation_that_the_model_leaves_out_is_no_estimate(reml):
    found = cells(reml.plot.correlations(ax=Figure()))
    assert found[1, 0].get_text() == "–"
    exact = reml.summary()["estimate"]["cor(Intercept[man], Intercept[woman] | person)"]
    assert float(found[2, 0].get_text().replace("−", "-")) == round(exact, 2)


@pytest.mark.parametrize("which", ["fit", "reml"])
def test_the_diary_shows_the_predictions_and_leaves_gaps(which, request):
    fit = request.getfixturevalue(which)
    missed = DIARY.query("gender == 'woman'").groupby("couple")["day"].agg(lambda d: d.diff().max())
    couple = missed.idxmax()
    ax = fit.plot.diary(couple, ax=Figure())[1]
    mean, sd = (
        fit.predict(kind=kind).query(f"couple == {couple} and gender == 'woman'").set_index("day")
        for kind in ("mean", "sd")
    )
    answers = DIARY.query(f"couple == {couple} and gender == 'woman'").set_index("day")["pa"]
    assert_allclose(drawn(ax, "answers")[0].get_xydata(), answers[mean.index].reset_index())
    x, y = drawn(ax, "mean")[0].get_data()
    assert_allclose(y[~np.isnan(x)], mean["estimate"].repeat(2))
    runs = drawn(ax, "sd")[0].get_paths()
    assert len(runs) == 1 + np.isnan(y).sum() == 1 + (np.diff(mean.index) > 1).sum() > 1
    for day in range(1, 17):
        centre, spread = mean["estimate"].get(day, 3.5), sd["estimate"].get(day, 1.0)
        for away in (-1.01, -0.99, 0.99, 1.01):
            inside = any(run.contains_point((day, centre + away * spread)) for run in runs)
            assert inside == (day in mean.index and abs(away) < 1)


def test_no_line_crosses_a_night():
    frame = DIARY.assign(day=(DIARY["day"] - 1) // 4, beep=(DIARY["day"] - 1) % 4)
    whole = frame.groupby(["couple", "gender"]).size().xs("man", level="gender").idxmax()
    data = dm.DyadData(frame, dyad="couple", partner="gender", day="day", beep="beep")
    ax = dm.Model("pa ~ (1 | person)", data).fit_reml().plot.diary(whole, "man", ax=Figure())
    assert [int(run.vertices[:, 0].mean()) for run in drawn(ax, "sd")[0].get_paths()] == [
        0,
        1,
        2,
        3,
    ]


def test_synchrony_is_each_couples_rho_on_its_own_days(fit):
    ax, posterior = fit.plot.synchrony(ax=Figure()), fit.idata.posterior
    b, paired = posterior["rho_coef"], DIARY.groupby(["couple", "day"]).size().loc[lambda n: n == 2]
    days = paired.reset_index().groupby("couple")["day"].mean() - DIARY["day"].mean()
    estimates, bars = drawn(ax, "estimate")[0].get_ydata(), drawn(ax, "interval")[0].get_segments()
    assert list(estimates) == sorted(estimates) and len(estimates) == 24
    for label, estimate, bar in zip(ax.get_xticklabels(), estimates, bars, strict=True):
        couple = int(label.get_text())
        z = b.sel(rho_term="Intercept") + b.sel(rho_term="center(day)") * days[couple]
        rho = np.tanh(z + posterior["dyad_effects"].sel(dyad=couple).squeeze()).to_numpy()
        assert estimate == pytest.approx(rho.mean())
        assert_allclose([(rho < end).mean() for end in bar[:, 1]], [0.025, 0.975], atol=0.0051)


def test_comparisons(fit, reml):
    simple = dm.Model("pa ~ (1 | person)", couples())
    table = dm.compare({"simple": simple.fit_ml(), "slopes": reml})
    ax = table.plot(Figure())
    assert_allclose(drawn(ax, "bic")[0].get_offsets()[:, 0], table["bic"] - table["bic"].min())
    assert not faults(ax.figure)
    assert callable(table[["aic"]].plot.bar)

    smaller = rough_fit(simple.on_rows_of(fit.model))
    ax = dm.compare({"simple": smaller, LONG: fit}, unit="occasion").plot(Figure())
    gain = fit.loo().elpd_i - smaller.loo().elpd_i
    centre, error = -abs(gain.sum()), gain.std() * np.sqrt(len(gain))
    assert_allclose(drawn(ax, "estimate")[0].get_offsets()[:, 0], [0, centre])
    assert_allclose(
        drawn(ax, "2 SE")[0].get_segments()[1][:, 0], centre + np.array([-2, 2]) * error
    )
    assert not faults(ax.figure)
    assert "NOT CONVERGED" in words(ax.figure)


def test_the_gallery_is_readable_and_touches_nothing(fit):
    before = dict(matplotlib.rcParams)
    found = list(fit.plot._gallery())
    assert len(found) == 8
    assert not pyplot.get_fignums() and dict(matplotlib.rcParams) == before
    for caption, figure in found:
        assert not faults(figure)
        shown = f"{caption} {words(figure)}"
        assert "NOT CONVERGED" in shown
        assert not [raw for raw in ("~", "tau", "sigma", "within(", "partner(") if raw in shown]


def test_awkward_names_are_neither_clipped_nor_typeset():
    frame = DIARY.assign(
        gender=DIARY["gender"].map(ROLES), couple="$c_" + DIARY["couple"].astype(str) + "^$"
    )
    frame = frame.rename(columns={"stress": LONG, "pa": "$positive_affect^$ in the evening"})
    x, y = f"`{LONG}`", "`$positive_affect^$ in the evening`"
    formula = dm.Formula(
        f"{y} ~ (within({x}) + within(partner({x}))) * relsat + (1 + within({x}) + na | person)",
        f"sigma ~ within({x}) + (1 + within({x}) | person)",
        "rho ~ (1 | dyad)",
        f"tau_sigma ~ between({x})",
    )
    fit = rough_fit(dm.Model(formula, couples(frame)))
    figures = [figure for _, figure in fit.plot._gallery()]
    figures += [
        fit.prior_sensitivity().plot(Figure()),
        couples(frame).describe().plot(Figure()).figure,
    ]
    assert [fault for figure in figures for fault in faults(figure)] == []
    assert r"_first \$x^\$" in words(figures[0])


def test_the_check_for_faults_finds_them():
    figure = Figure()
    for x, text in ((0.5, "one"), (0.5, "two"), (0.99, "three")):
        figure.text(x, 0.5, text)
    assert faults(figure) == ["clipped: three", "overlap: one / two"]


def test_the_users_axes(fit):
    figure = Figure()
    left, right, single = figure.subplots(1, 3)
    assert list(fit.plot.lines("stress", ax=[left, right])) == [left, right]
    assert fit.plot.lines("stress", ax=single) is single
    assert [len(drawn(ax, "persons")) for ax in figure.axes] == [1, 1, 2]
    for name in ("coefficients", "correlations", "diary", "tau", "synchrony", "apim", "ppc"):
        ax = Figure().subplots()
        assert getattr(fit.plot, name)(ax=ax) is ax
        assert "NOT CONVERGED" in ax.get_title()
    assert not pyplot.get_fignums()
    with pytest.raises(ValueError, match="one axes, or 2 for its 2 panels, and ax holds 3"):
        fit.plot.diary(ax=figure.axes)
    assert fit.plot.synchrony().figure.number in pyplot.get_fignums()


def test_a_check_marks_the_data_in_each_panel(fit):
    check = fit.ppc(draws=60)
    figure = check.plot(Figure())
    assert [ax.lines[0].get_xdata()[0] for ax in figure.axes[:-1]] == list(
        check.table["observed"][:-1]
    )
    assert not faults(figure)


def test_own_labels(fit):
    plot = fit.plot.labelled({"pa": "positive affect", "na": "negative affect", "man": "Men"})
    first, _ = plot.lines("na", "sd", ax=Figure())
    assert (first.get_title(), first.get_xlabel()) == ("Men", "negative affect (within person)")
    assert first.get_ylabel() == "Within-person SD of positive affect"
    with pytest.raises(ValueError, match='no term or role "men"'):
        fit.plot.labelled({"men": "Men"})


def test_a_conditional_model_says_so():
    fit = dm.Model("pa ~ partner(pa) + (1 | person)", couples()).fit_reml()
    figures = [figure for _, figure in fit.plot._gallery()]
    assert len(figures) > 2
    assert all("Conditional model" in words(figure) for figure in figures)


def test_gee_has_no_lines_or_correlations_of_persons():
    data = couples(DIARY.assign(y=DIARY["pa"] > 3.5))
    fit = dm.Model("y ~ na + (1 | person)", data, "bernoulli").fit_gee()
    assert not drawn(fit.plot.lines("na", ax=Figure().subplots()), "persons")
    assert len(list(fit.plot._gallery())) == 3


@pytest.mark.parametrize("which", ["fit", "reml"])
def test_a_loaded_fit_draws_the_same(which, request, tmp_path):
    fit = request.getfixturevalue(which)
    fit.save(tmp_path / "fit.nc")
    x = "stress" if which == "fit" else "na"
    found = [f.plot.lines(x, ax=Figure().subplots()) for f in (fit, dm.load(tmp_path / "fit.nc"))]
    assert_allclose(*map(person_lines, found))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda plot: plot.tau(), "tau_sigma ~"),
        (lambda plot: plot.synchrony(), "same rho"),
        (lambda plot: plot.ppc(), r"Use model.fit\(\)"),
        (lambda plot: plot.coefficients("sigma"), 'Those of "mu"'),
        (lambda plot: plot.correlations("day"), 'Choose from "person"'),
        (lambda plot: plot.diary(999), 'no couple "999"'),
        (lambda plot: plot.diary(partner="women"), 'Did you mean "woman"'),
        (lambda plot: plot.lines("na", prob=95), "between 0 and 1"),
    ],
)
def test_a_figure_that_does_not_apply_says_why_and_opens_nothing(reml, call, message):
    with pytest.raises(ValueError, match=message):
        call(reml.plot)
    assert not pyplot.get_fignums()


def test_one_persons_diary_needs_a_calendar():
    women = DIARY.query("gender == 'woman'")
    with pytest.raises(ValueError, match="needs the days"):
        dm.Model("pa ~ (1 | couple)", women).fit_reml().plot.diary()
    data = dm.DyadData(women, dyad="couple", day="day")
    ax = dm.Model("pa ~ (1 | person)", data).fit_reml().plot.diary(3, ax=Figure())
    assert list(drawn(ax, "answers")[0].get_ydata()) == list(women.query("couple == 3")["pa"])


@pytest.mark.parametrize("name", ["trace", "dist", "rank"])
def test_arviz_draws_a_panel_for_each_coefficient(fit, name):
    found = getattr(arviz, f"plot_{name}")(
        fit.idata, var_names=["mu_coef"], coords={"term": ["stress"]}
    )
    assert found.viz["plot"]["mu_coef"].size == 2


def test_power_curves():
    plan = dm.power(
        "y ~ within(partner(x)) * z + (1 | person)",
        dyads=[10, 20],
        days=4,
        effects={"within(partner(x)):z": 0.3, "sd(Intercept | person)": 0.5},
        replicates=5,
        cores=1,
        random_seed=1,
        progressbar=False,
    )
    ax = plan.plot("width", ax=Figure())
    table = plan.table.query("name == 'within(partner(x)):z'")
    assert_allclose(ax.containers[-1][0].get_xydata(), table[["dyads", "width"]])
    assert "partner's x (within person) × z" in words(ax.figure)
    assert not faults(ax.figure)
