"""All that describes a fit with items is about the true state, which these worlds know."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from support import couples, model, short_fit

import dyadmelsm as dm
from dyadmelsm.analysis.distinguishability import _restricted
from dyadmelsm.analysis.missing_brackets import missing_bracket_notes
from dyadmelsm.output.report.methods import methods
from dyadmelsm.output.reported import Reported
from dyadmelsm.output.tables.wording import TableWords

LOADINGS, ERRORS = {"a": 1.0, "b": 0.8, "c": -0.6}, {"a": 1.4, "b": 1.2, "c": 1.0}
ITEMS, MEAN = "s =~ a + b + c", "s ~ lag(s) + within(x) + (1 | person)"
WITHIN = (1 + 0.5**2) / (1 - 0.4**2)  # the state's variance within persons; between them it is 1


def world(n=60, days=16):
    rng, state, steps = np.random.default_rng(1), np.zeros((n, 2)), []
    for _ in range(30 + days):
        x, noise = rng.standard_normal((2, n, 2))
        steps.append((state := 0.4 * state + 0.5 * x + noise, x))
    deviation, x = np.array(steps[30:]).transpose(1, 2, 0, 3)
    true, shape = 3 + deviation + rng.standard_normal((n, 1, 2)), x.shape
    columns = {k: LOADINGS[k] * true + ERRORS[k] * rng.standard_normal(shape) for k in LOADINGS}
    columns |= {"x": x, "true": true, "y": 0.5 * deviation + rng.standard_normal(shape)}
    columns["later"] = np.broadcast_to(rng.standard_normal((n, 1, 2)), shape)
    index = pd.MultiIndex.from_product([range(n), range(days), ["F", "M"]])
    keys = index.to_frame(index=False, name=["dyad", "day", "role"])
    return keys.assign(**{name: values.ravel() for name, values in columns.items()})


FRAME = world()
DATA = couples(FRAME)


def omega(variance):
    true = sum(map(abs, LOADINGS.values())) ** 2 * variance
    return true / (true + sum(sd**2 for sd in ERRORS.values()))


def correlation(item, variance):
    return LOADINGS[item] / np.sqrt(LOADINGS[item] ** 2 + ERRORS[item] ** 2 / variance)


def assert_near(draws, truth, widest):
    assert abs(draws.mean() - truth) < 3.5 * draws.std() < 3.5 * widest


@pytest.fixture(scope="module")
def alone():
    """The data have a column of the latent outcome's name, which holds something else."""
    return short_fit(model(couples(FRAME.assign(s=FRAME.x)), ITEMS, MEAN, distinguishable=False))


@pytest.fixture(scope="module")
def among():
    other = "y ~ within(s) * within(x) + (1 | person)"
    return short_fit(model(DATA, "s =~ a + by_role(b) + c", MEAN, other, "error(s) ~ x"))


def test_reliability_and_true_sds_are_the_worlds(alone):
    draws = alone._results.measurement.draws
    assert_near(draws["reliability", "the items' mean", None], omega(WITHIN), 0.03)
    assert_near(draws["true SD", "within", None], np.sqrt(WITHIN), 0.08)
    assert_near(draws["true SD", "between", None], 1, 0.12)
    for item in LOADINGS:
        assert_near(draws["standardised loading", item, None], correlation(item, WITHIN), 0.03)


def test_standardised_slopes_and_shares_of_variance_leave_out_error(alone):
    table = alone.summary(standardised=True)
    truth = {"within(x)": 0.5 / np.sqrt(WITHIN), "loading(c)": correlation("c", WITHIN)}
    for name, value in truth.items():
        error = (table.standardised_upper - table.standardised_lower)[name] / 4
        assert abs(table.standardised[name] - value) < 3.5 * error < 0.1
    shares = pd.concat([alone.icc(), alone.r2()])
    # The ICC leaves out what x explains on the day itself.
    for name, value in {"r2(within)": 1 - 1 / WITHIN, "icc(person)": 1 / (0.75 + WITHIN)}.items():
        assert abs(shares.estimate[name] - value) < 3.5 * shares.std_error[name] < 0.2
    assert "of its true state" in " ".join(alone.icc().attrs["notes"])


def test_on_one_occasion_slopes_are_in_the_true_sd():
    frame = world(1500, 1).drop(columns="day")
    fit = short_fit(model(couples(frame, day=None), ITEMS, "s ~ x", distinguishable=False))
    row = fit.summary(standardised=True).loc["x"]
    error = (row.standardised_upper - row.standardised_lower) / 4
    assert abs(row.standardised - 0.5 / np.sqrt(1 + WITHIN)) < 3.5 * error < 0.08
    draws = fit._results.measurement.draws
    assert_near(draws["reliability", "the items' mean", None], omega(1 + WITHIN), 0.02)
    slope = fit._results.draws.values[:, fit._design.names.index("x")]
    true = slope * frame.x.std() / draws["true SD", "total", None]
    assert row.standardised == pytest.approx(true.mean(), rel=0.005)


def test_a_latent_moderator_stands_at_its_true_sd(among):
    at = among.slopes("within(x)", outcome="y").index[2].rpartition("= ")[2]
    assert float(at) == pytest.approx(np.sqrt(WITHIN), abs=0.2)  # the rough score's is 1.5


def test_a_latent_mediator_passes_on_its_true_effect(among):
    table = among.mediation("x", "s", "y").filter(like="indirect", axis=0)
    assert len(table) == 2
    assert ((table.estimate - 0.25).abs() < 3.5 * table.std_error).all()


def test_the_measurement_model_comes_last(among):
    names = list(among.summary().index)
    first = names.index("loading(b)[F]")
    assert all("item(" in name or "error(" in name or "loading(" in name for name in names[first:])
    assert not any("item(" in name or "error(" in name for name in names[:first])
    assert "loading(b)[F] - loading(b)[M]" in among.partner_differences().index


@pytest.mark.parametrize("which", ["alone", "among"])
def test_text_tables_and_figures_know_the_items(which, request):
    fit = request.getfixturevalue(which)
    assert "a ~ Normal(s, error)" in repr(fit) and "s =~ a + " in repr(fit.model)
    text = str(fit.table(scale="log-variance", labels={"c": "Tired"}))
    assert "Measurement of the true state" in text and "Own level of Tired" in text
    paragraph = methods(TableWords(Reported.of(fit._results, 0.95, None)))[0]
    assert "latent state behind a, b and c" in paragraph and "reliability within" in paragraph
    assert set(fit.idata.observed_data) - {"y"} == set(LOADINGS)
    for figure in (fit.plot.correlations, fit.plot.network):
        figure(ax=Figure())
    panels = fit.plot.coefficients(intercepts=True, ax=Figure())
    assert "b: Intercept" in [x.get_text() for ax in panels for x in ax.get_yticklabels()]


def test_the_report_describes_the_items_and_checks_the_model(alone, tmp_path):
    alone.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "Measurement of the true state" in page and "item correlation of a and b" in page
    assert "could not be made" not in page


def test_a_figure_of_another_outcome_reads_the_latent_one(among):
    ax = np.ravel(among.plot.lines("within(s)", outcome="y", ax=Figure()))[0]
    assert ax.get_xlabel() == "s (within person)"


def test_a_saved_fit_holds_the_items_and_not_the_hidden_column(alone, tmp_path):
    alone.save(tmp_path / "fit.nc")
    loaded = dm.load(tmp_path / "fit.nc")
    assert set(loaded.model.data.frame) == {"dyad", "day", "role", "x", *LOADINGS}
    assert str(loaded.table()) == str(alone.table())
    assert loaded.model.update().priors.equals(alone.model.priors)


def test_priors_reach_loadings_and_errors():
    normal, half = dm.Prior("Normal", mu=1, sigma=2), dm.Prior("HalfNormal", sigma=1)
    built = model(
        DATA, "s =~ a + by_role(b) + c", MEAN, priors={"loading(b)": normal, "error": half}
    )
    stated = set(built.priors.query("source == 'user'").index)
    kinds = ("loading(b)", "error(a)", "error(b)", "error(c)")
    assert stated == {f"{kind}[{role}]" for kind in kinds for role in "FM"}
    sources = built.update(priors="rast-ferrer").priors["source"]
    assert (sources["error(a)[F]"], sources["sigma[F]"]) == ("default", "rast-ferrer")


def test_apim_writes_the_terms_of_a_latent_outcome():
    written = dm.APIM(dm.Formula(ITEMS, "s ~ lag(s)"), DATA).formula.texts
    assert written == ("s ~ lag(s) + lag(partner(s)) + (1 | person)", "rho ~ 1", ITEMS)


@pytest.mark.parametrize("formulas", [(ITEMS, "s ~ x + (1 | dyad)"), (ITEMS, "s ~ x", "y ~ s")])
@pytest.mark.parametrize(
    "call", ["fit_reml", "fit_ml", "fit_gee", "to_bambi", "distinguishability"]
)
@pytest.mark.filterwarnings("ignore:.*Persons differ")
def test_what_takes_answers_as_exact_refuses(formulas, call):
    with pytest.raises(dm.FormulaError, match="takes answers as exact"):
        getattr(model(DATA, *formulas), call)()


def test_the_sequence_refuses():
    with pytest.raises(dm.FormulaError, match="takes answers as exact"):
        dm.MELSMSequence(model(DATA, ITEMS, MEAN, "sigma ~ (1 | person)"))


def test_roles_that_are_alike_share_their_loadings():
    built = model(DATA, "s =~ a + by_role(b) + c", MEAN)
    blocks = {name: own.design.names for name, own, _ in _restricted(built._resolved)}
    assert "loading(b)" in blocks["overall"] and "loading(b)" in blocks["variances"]
    assert "loading(b)[F]" in blocks["slopes"]


def test_items_that_heap_are_named_without_a_remedy_that_is_refused():
    heaped = couples(FRAME.assign(b=FRAME.b.clip(lower=1)))
    notes = " ".join(model(heaped, ITEMS, MEAN, "sigma ~ (1 | person)")._design.notes)
    assert "not censored: b at 1 (" in notes and "bounds=" not in notes


def test_error_is_asked_for_its_bracket_once():
    def notes(*parts):
        return missing_bracket_notes(model(DATA, ITEMS, MEAN, *parts)._design)

    assert [note.endswith("to the error formula.") for note in notes("error ~ x")] == [True]
    assert "seem more volatile" in notes("sigma ~ (1 | person)")[0]
    assert not notes("sigma ~ (1 | person)", "error ~ x + (1 | person)")
