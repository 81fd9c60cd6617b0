"""ArviZ's own functions on `fit.to_arviz()`."""

import numpy as np
import pytest
from generators import diary
from support import couples, model, tiny_fit

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def random_model(seed):
    """The kind of outcome goes round with the seed, and its terms are drawn."""
    rng = np.random.default_rng(seed)

    def one_of(*options):
        return options[rng.integers(len(options))]

    kind = seed % 6
    frame = diary(seed, couples=20 if kind == 5 else 7, days=1 if kind == 5 else 4, missing=0.1)
    y = frame["y"]
    frame = frame.assign(high=y > 3, count=np.exp(y - 2).round(), z=y + rng.normal(size=len(y)))
    mean = one_of("x", "x * w", "within(x) + between(x)") + one_of("", " + (1 | person)")
    dynamics = one_of("ar(1)", "lag(y)", "lag(y) + lag(partner(y))")
    formulas, family = [
        ([f"y ~ {mean}", one_of("sigma ~ (1 | person)", "rho ~ 0")], one_of("gaussian", "t")),
        ([f"y ~ {mean} + {dynamics}"], "gaussian"),
        ([f"count ~ {mean}"], one_of("poisson", "negativebinomial")),
        ([f"high ~ {mean}", "z ~ 1"], {"high": "bernoulli"}),
        (["s =~ y + z + x", "s ~ " + one_of("w", "lag(s)")], "gaussian"),
        (["high ~ x + (1 | dyad)"], "bernoulli"),
    ][kind]
    data = couples(frame, day=None) if kind == 5 else couples(frame)
    return model(data, *formulas, family=family, distinguishable=one_of(None, False))


@pytest.fixture(scope="module")
def melsm():
    frame = diary(0, couples=10, days=5, slope=0.8, rho=0.3, missing=0.1)
    return tiny_fit(model(couples(frame), "y ~ x + (1 | person)", "sigma ~ x"), draws=200)


@pytest.mark.parametrize("seed", range(6))
def test_arviz_loo_equals_ours(seed):
    import arviz_stats

    fitted = tiny_fit(random_model(seed), max_treedepth=5)
    tree, ours = fitted.to_arviz(), fitted.loo()
    theirs = arviz_stats.loo(tree, reff=1, pointwise=True)
    assert theirs.elpd_i.to_numpy() == pytest.approx(ours.elpd_i.to_numpy(), abs=1e-8)
    assert theirs.se == pytest.approx(ours.se)
    for name, real in tree["observed_data"].items():
        new = tree["posterior_predictive"][name]
        assert new.dims == ("chain", "draw", *real.dims)
        assert abs(new.median() - real.median()) <= 2.1 * real.std()
        assert np.isfinite(new).all()


def test_rows_are_labelled_and_replicates_follow_them(melsm):
    tree, frame = melsm.to_arviz("observation"), melsm.model.data.frame
    real = tree["observed_data"].to_dataset().to_dataframe().rename(columns={"partner": "role"})
    both = real.merge(frame, on=["dyad", "role", "day"], validate="1:1")
    assert both["y_x"].tolist() == both["y_y"].tolist()
    new = tree["posterior_predictive"]["y"].mean(["chain", "draw"])
    assert new.to_numpy() == pytest.approx(melsm.predict()["estimate"].to_numpy(), abs=0.25)
    assert tree["log_likelihood"]["y"].dims == ("chain", "draw", "row")


def test_arviz_finds_the_same_sensitivity(melsm):
    import arviz_stats

    ours, tree = melsm.prior_sensitivity().table, melsm.to_arviz()
    for group in ("prior", "likelihood"):
        theirs = arviz_stats.psense(tree, ["sd"], group=group, alphas=(1 / 1.01, 1.01))["sd"]
        names = theirs["sd_name"].to_numpy()
        # ArviZ smooths a longer tail of the weights, by their effective sample size.
        assert theirs.to_numpy() == pytest.approx(ours.loc[names, group].to_numpy(), rel=0.05)


def test_memory_is_bounded_and_replicates_give_way_first(melsm):
    def megabytes(tree):
        drawn = (x for group in tree.values() for x in group.values() if "draw" in x.dims)
        return sum(x.nbytes for x in drawn) / 1e6

    whole = melsm.to_arviz()
    bound = 0.95 * megabytes(whole)
    smaller = melsm.to_arviz(megabytes=bound)
    assert megabytes(smaller) <= bound
    assert smaller["log_likelihood"].equals(whole["log_likelihood"])
    with pytest.warns(UserWarning, match="Monte Carlo error"):
        small = melsm.to_arviz(megabytes=bound / 2)
    assert megabytes(small) <= bound / 2
    kept = small["posterior"]["draw"]
    assert small["log_likelihood"]["y"].equals(whole["log_likelihood"]["y"].sel(draw=kept))
    with pytest.raises(ValueError, match="cannot hold one draw"):
        melsm.to_arviz(megabytes=1e-4)
