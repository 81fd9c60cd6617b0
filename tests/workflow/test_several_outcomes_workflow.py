"""Cross-validation, checks and what follows a fit, for several outcomes."""

import numpy as np
import pandas as pd
import pytest
from generators import diary
from support import couples, model, short_fit

import dyadmelsm as dm
from dyadmelsm.analysis import distinguishability
from dyadmelsm.analysis.checks.predictive import LOO_PIT

LAGGED = ("y ~ lag(y) + lag(z) + (1 | person)", "z ~ lag(z) + (1 | person)")


def world(seed, dyads=40, days=12):
    """Yesterday's z raises y, and their residuals correlate. Both are missed, also apart."""
    rng = np.random.default_rng(seed)
    cor = np.kron([[1, 0.4], [0.4, 1]], [[1, 0.3], [0.3, 1]])
    lags, state, states = np.kron([[0.3, 0.4], [0, 0.4]], np.eye(2)), np.zeros((dyads, 4)), []
    for _ in range(20 + days):
        state = state @ lags.T + 0.6 * rng.multivariate_normal(np.zeros(4), cor, dyads)
        states.append(state)
    values = np.stack(states[20:], axis=1) + rng.normal(3, 0.5, (dyads, 1, 4))
    values[rng.random(values.shape) < 0.15] = np.nan
    keys = [range(dyads), range(1, days + 1), ["F", "M"]]
    frame = pd.MultiIndex.from_product(keys, names=["dyad", "day", "role"]).to_frame(index=False)
    return frame.assign(y=values[..., :2].ravel(), z=values[..., 2:].ravel())


@pytest.fixture(scope="module")
def data():
    return couples(world(1))


@pytest.fixture(scope="module")
def right(data):
    return short_fit(model(data, *LAGGED))


@pytest.fixture(scope="module")
def without_cross_lag(data):
    return short_fit(model(data, LAGGED[1], "y ~ lag(y) + (1 | person)"))


def test_checks_find_the_cross_lag_that_is_lacking(right, without_cross_lag):
    check = without_cross_lag.ppc()
    assert check.table.loc[("y", "correlation with lag(z)"), "flagged"]
    assert "add lag(z) to the formula of y" in check.verdict
    table = right.ppc().table
    assert table["flagged"].sum() <= 1
    assert not table.loc[("y", "correlation with lag(z)"), "flagged"]
    assert (table.xs(LOO_PIT, level="statistic")["p_value"] > 1e-4).all()
    assert [panel.get_title() for panel in check.plot().axes] == ["z", "y"]


def test_the_observed_cross_correlations_are_those_of_pandas(data):
    wide = data.frame.pivot(index=["dyad", "day"], columns="role", values=["y", "z"])
    means = wide.groupby("dyad").mean()
    within = wide - wide.groupby("dyad").transform("mean")
    before = within.groupby("dyad").shift()

    def correlation(own, other, roles="FM"):
        return pd.Series(own.to_numpy().ravel()).corr(
            pd.Series(other[list(roles)].to_numpy().ravel())
        )

    expected = {
        ("z", "within(y)"): correlation(within["z"], within["y"]),
        ("z", "within(partner(y))"): correlation(within["z"], within["y"], "MF"),
        ("z", "between(partner(y))"): correlation(means["z"], means["y"], "MF"),
        ("y", "lag(z)"): correlation(within["y"], before["z"]),
        ("z", "lag(partner(y))"): correlation(within["z"], before["y"], "MF"),
        ("y", "lag(partner(y))"): correlation(within["y"], before["y"], "MF"),
    }
    observed = model(data, *LAGGED).prior_predictive(50, random_seed=1).table["observed"]
    for (outcome, term), value in expected.items():
        assert observed[outcome, f"correlation with {term}"] == pytest.approx(value)


def test_fits_are_compared_whatever_the_order_of_their_formulas(right, without_cross_lag):
    for unit in ("occasion", "dyad"):
        table = dm.compare({"without": without_cross_lag, "with": right}, unit=unit)
        assert table.loc["without", "elpd_diff"] < -3 * table.loc["without", "dse"]
    assert right.loo().unit == "occasion"
    with pytest.raises(dm.FormulaError, match="left out together"):
        right.loo("observation")


def test_fits_of_other_outcomes_or_rows_are_not_compared(data, right):
    from dyadmelsm.workflow.compare import check_comparable

    fewer = data.assign(z=data.frame["z"].mask(data.frame["day"] == 3))
    rated = data.assign(z=data.frame["z"].clip(2, 4))
    for a, b, message in (
        (right.model, model(data, LAGGED[0]), '"a" explains y and z, and "b" explains y'),
        (right.model, model(fewer, *LAGGED), "different rows or values of z"),
        (model(rated, *LAGGED), model(rated, *LAGGED, bounds={"z": (2, 4)}), "same family, bounds"),
    ):
        with pytest.raises(ValueError, match=message):
            check_comparable({"a": a._design, "b": b._design})


def test_predictions_come_for_every_outcome_or_one(right):
    every, one = right.predict(), right.predict(outcome="z")
    assert list(every["outcome"].unique()) == ["y", "z"]
    assert "outcome" not in one
    np.testing.assert_allclose(every.query("outcome == 'z'")["estimate"], one["estimate"])
    assert len(right.predict(days=2)) == 2 * 2 * 80
    with pytest.raises(ValueError, match='no outcome "x"'):
        right.predict(outcome="x")


def test_a_saved_fit_gives_the_same_answers(right, tmp_path):
    right.save(tmp_path / "fit.nc")
    loaded = dm.load(tmp_path / "fit.nc")
    for answer in (
        lambda fit: fit.summary(),
        lambda fit: fit.loo().pointwise,
        lambda fit: fit.predict(days=1, kind="response", random_seed=1),
        lambda fit: fit.ppc(50).table,
        lambda fit: fit.model.update().priors,
        lambda fit: fit.model.simulate(random_seed=1).frame[["y", "z"]],
    ):
        pd.testing.assert_frame_equal(answer(loaded), answer(right))


def test_an_earlier_fit_informs_each_outcome_that_it_has(data, right, monkeypatch):
    monkeypatch.setattr(type(right.diagnostics), "ok", True)
    priors = model(couples(world(2)), *LAGGED[::-1]).informed_by(right).priors
    informed = priors.index[priors["source"] == "earlier fit, other data"]
    assert set(informed) == set(right.summary().query("kind == 'coef' and part == 'mu'").index)
    alone = model(data, LAGGED[1]).informed_by(right).priors
    assert alone.loc["lag(z)[F]", "source"] == "earlier fit, same data"
    with pytest.raises(dm.FormulaError, match="say nothing of a gaussian model of day"):
        model(data, "day ~ y").informed_by(right)


def test_equal_roles_are_tested_in_every_outcome(right):
    models = {name: own for name, own, _ in distinguishability._restricted(right.model._resolved)}
    assert {"y~lag(z)", "z~lag(z)", "z~Intercept[F]"} <= set(models["slopes"].design.names)
    assert {"y~Intercept", "z~Intercept"} <= set(models["means"].design.names)
    means = [
        sum(p.kind == "coef" and p.part.startswith("mu") for p in own.design.parameters)
        for own in (models["variances"], right.model._resolved)
    ]
    assert means == [10, 10]


def test_each_outcome_keeps_its_rating_scale(data):
    rated = data.assign(z=data.frame["z"].round().clip(2, 4))
    larger, smaller = model(rated, *LAGGED, "sigma(z) ~ (1 | person)"), model(rated, *LAGGED)

    def scales(built):
        return [(x.family.bounds, x.family.step) for x in built._design.outcomes]

    assert scales(larger)[1] == ((2, 4), 1) != scales(smaller)[1]
    assert scales(smaller.on_rows_of(larger)) == scales(larger)
    assert scales(larger.update(dm.Formula(*LAGGED[::-1]))) == scales(larger)[::-1]
    assert scales(model(rated, LAGGED[1]).on_rows_of(larger)) == scales(larger)[1:]


@pytest.mark.parametrize(
    "call", [dm.Model.to_bambi, dm.MELSMSequence, dm.maximal_model, dm.simplify_random_effects]
)
def test_what_is_for_one_outcome_says_so(data, call):
    with pytest.raises(dm.FormulaError, match=r"one outcome, and this one has several \(y and z\)"):
        call(model(data, *LAGGED))


def test_a_whole_individual_is_called_a_person():
    frame = diary(1, couples=20, days=5).query("role == 'F'")
    fitted = short_fit(model(dm.DyadData(frame, person="dyad", day="day"), "y ~ (1 | person)"))
    assert fitted.loo("person").unit == "person"
    assert "over 20 persons" in repr(fitted.loo("person"))
