"""GEE's correction for few clusters, held to its definition and to exact tests."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import dyadmelsm as dm

close = np.testing.assert_allclose
pytestmark = pytest.mark.filterwarnings("ignore:y is overdispersed")


def counts(sizes, seed=1):
    rng = np.random.default_rng(seed)
    group = np.arange(len(sizes)).repeat(sizes)
    x, (z, level) = rng.normal(size=len(group)), rng.normal(size=(2, len(sizes)))[:, group]
    y = rng.poisson(np.exp(1 + 0.3 * x + 0.5 * level))
    return pd.DataFrame({"group": group, "x": x, "z": z, "y": y, "yes": 1 * (y > 2)})


def test_the_errors_are_mancl_and_derouens_by_their_own_matrices():
    frame = counts([2, 9, 5, 3, 12, 7, 4, 6, 8, 1, 5, 10])
    fit = dm.Model("yes ~ x + z + (1 | group)", frame, family="bernoulli").fit_gee()
    table, x = fit.summary(), frame.assign(one=1.0)[["one", "x", "z"]].to_numpy()
    mean = special.expit(x @ table["estimate"])
    sd, error = np.sqrt(mean * (1 - mean)), frame["yes"].to_numpy() - mean
    group, pearson = frame["group"].to_numpy(), error / sd
    same = group[:, None] == group
    pairs = same & ~np.eye(len(x), dtype=bool)
    alpha = np.outer(pearson, pearson)[pairs].mean() / (pearson**2).mean()
    d = x * sd[:, None] ** 2
    weighted = d.T @ np.linalg.inv(np.outer(sd, sd) * (np.eye(len(x)) + alpha * pairs))
    bread = np.linalg.inv(weighted @ d)
    inflated = np.linalg.solve(np.eye(len(x)) - same * (d @ bread @ weighted), error)
    covariance = bread @ weighted @ (same * np.outer(inflated, inflated)) @ weighted.T @ bread
    close(table["std_error"], np.sqrt(np.diag(covariance)), rtol=1e-7)
    predicted = fit.predict(kind="latent")["std_error"]
    close(predicted, np.sqrt(np.einsum("ij,jk,ik->i", x, covariance, x)), rtol=1e-5)


def test_a_mean_has_the_error_of_the_clusters_means_and_a_rare_group_few_df():
    frame = counts([6] * 30).assign(rare=lambda rows: 1 * (rows["group"] < 3))
    means = frame.groupby("group")["y"].mean()
    row = dm.Model("y ~ 1 + (1 | group)", frame, family="poisson").fit_gee().summary().iloc[0]
    close(row["std_error"], stats.sem(means) / means.mean() * np.sqrt(30 / 29))
    close(row["df"], 30)
    fit = dm.Model("y ~ rare + (1 | group)", frame, family="poisson").fit_gee()
    close(fit.hypothesis("Intercept + rare = 0")["df"], 3)
    close(fit.summary().loc["Intercept", "df"], 27)


def test_a_joint_test_within_equal_clusters_has_hotellings_df():
    frame = counts([6] * 12).assign(kind=list("abc") * 24)
    row = dm.Model("y ~ kind + (1 | group)", frame, family="poisson").fit_gee().anova().iloc[0]
    close([row["num_df"], row["df"]], [2, 12 - 2 + 1])


def test_what_one_cluster_decides_is_not_tested():
    frame = counts([6] * 12).assign(lone=lambda rows: 1 * (rows["group"] == 0))
    fit = dm.Model("y ~ x + lone + (1 | group)", frame, family="poisson").fit_gee()
    assert list(fit.summary()["p_value"].isna()) == [False, False, True]
    assert list(fit.anova()["p_value"].isna()) == [False, True]
    assert "No standard error for lone: it rests on one cluster." in repr(fit.summary())


@pytest.mark.parametrize("corrected", [True, False])
def test_a_saved_fit_keeps_its_kind_of_errors(corrected, tmp_path):
    model = dm.Model("y ~ x + z + (1 | group)", counts([6] * 12), family="poisson")
    fit = model.fit_gee(corrected=corrected)
    fit.save(tmp_path / "fit.nc")
    again = dm.load(tmp_path / "fit.nc").summary()
    assert repr(again) == repr(fit.summary())
    assert ("Mancl" in repr(again)) == np.isfinite(again["df"]).all() == corrected
