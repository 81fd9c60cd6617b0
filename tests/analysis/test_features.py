"""The features that predictive checks compare, gathered whole and a few couples at a time."""

import numpy as np
import pandas as pd
import pytest
from generators import diary
from scipy import stats
from support import couples, model

from dyadmelsm.analysis.checks import predictive
from dyadmelsm.analysis.checks.features import Features
from dyadmelsm.analysis.pooled_draws import PooledDraws
from dyadmelsm.density.parameter_values import named_values, whole_values
from dyadmelsm.design.other_rows import in_chunks

FRAME = diary(3, couples=12, days=9, inertia=0.3, rho=0.4, scale_sd=0.35, missing=0.2)


def in_parts(design, rows):
    features, tallies = Features(design), []
    for part in (each.design for each in in_chunks(design, 1, rows)):
        answers = [x.values if x.item_values is None else x.item_values for x in part.outcomes]
        seen = [~np.isnan(x.values) for x in part.outcomes]
        tallies.append(
            features.tally(part, [y[at][None] for y, at in zip(answers, seen, strict=True)])
        )
    assert len(tallies) > 2
    return features.table(tallies).iloc[0].dropna()


@pytest.mark.parametrize("rows", [1, 50])
def test_features_gathered_in_parts_are_those_that_pandas_finds(rows):
    wide = FRAME.pivot(index=["dyad", "day"], columns="role", values="y")
    wide = wide.reindex(pd.MultiIndex.from_product(wide.index.levels))
    means, sds = wide.groupby("dyad").mean(), wide.groupby("dyad").std()
    deviations = wide - wide.groupby("dyad").transform("mean")
    expected = {
        "mean of person means": means.stack().mean(),
        "SD of person means": means.stack().std(ddof=0),
        "mean of person SDs": sds.stack().mean(),
        "SD of person SDs": sds.stack().std(ddof=0),
        "correlation of person means and SDs": means.stack().corr(sds.stack()),
        "partner correlation of means": means.corr().iloc[0, 1],
        "partner correlation": deviations.corr().iloc[0, 1],
        "lag-1 correlation": deviations.stack().corr(deviations.groupby("dyad").shift().stack()),
        "skew": stats.skew(deviations.stack().dropna()),
        "share at floor": 1 / FRAME["y"].count(),
        "share at ceiling": 1 / FRAME["y"].count(),
    }
    found = in_parts(model(couples(FRAME), "y ~ (1 | person)")._design, rows)
    assert found.to_dict() == pytest.approx(expected)


@pytest.mark.parametrize(
    "formulas",
    [("y ~ (1 | person)", "a ~ lag(y) + (1 | person)"), ("f ~ (1 | person)", "f =~ y + a + b")],
)
def test_a_couple_without_one_outcome_or_item_leaves_the_features_as_they_are(formulas):
    noise = np.random.default_rng(0).normal(size=(2, len(FRAME)))
    frame = FRAME.assign(a=FRAME["y"] + noise[0], b=FRAME["y"] + noise[1])
    frame["a"] = frame["a"].mask(frame["dyad"] == frame["dyad"].min())
    design = model(couples(frame), *formulas)._design
    assert in_parts(design, 1).to_dict() == pytest.approx(Features(design).observed().to_dict())


def test_replicates_of_a_split_diary_follow_their_own_past_and_share_crossed_effects(monkeypatch):
    """Were the days' effects drawn anew in each part, the mean would vary far less."""
    built = model(couples(FRAME), "y ~ I(lag(y)) + (1 | day)", "rho ~ 0")
    design = built._design
    truth = {"I(lag(y))": 0.8, "sigma": 1, "sd(Intercept | day)": 1}
    draws = PooledDraws(np.tile(whole_values(design, named_values(design, truth)), (400, 1)), ())

    def replicated(seed):
        seeds = np.random.SeedSequence(seed)
        return predictive.replicate(built._spec, design, draws, seeds, of_priors=True).replicated

    whole = replicated(1)
    monkeypatch.setattr(predictive, "best_cells", lambda _: 3000)
    split = replicated(2)
    for statistic in ("mean of person means", "mean of person SDs", "lag-1 correlation"):
        assert stats.ks_2samp(whole[statistic], split[statistic]).pvalue > 1e-5
