"""What to try where a model misses a feature of the data, leaving out what it has already."""

from dyadmelsm.design.design import Design

LOO_PIT = "LOO-PIT distance"
_NOTHING_LEFT = "the usual remedy is in the model already, so report this, or look for a predictor"


def advice(design: Design, statistic: str) -> str:
    family, unit = design.family, design.groupings[0]
    random = {effect.part for grouping in design.groupings for effect in grouping.effects}
    exact, with_rho = family.is_normal, "rho" in design.predictors
    may_pair = not design.conditional and family.has_residual
    lagged = any(f"lag({design.outcome.name}" in c.label for c in design.predictors["mu"].columns)
    means = [(e, effect.member) for e, effect in enumerate(unit.effects) if effect.part == "mu"]
    linked = any(m is None or (m != n and unit.cor[e, f] >= 0) for e, m in means for f, n in means)

    mean = ["check the formula of the mean"]
    scale = ["add (1 | person) to sigma"] * (family.has_scale and "sigma" not in random)
    tails = ['try family="t"'] * exact
    ends = ["try bounds="] * exact + ['try family="cumulative"'] * family.is_numeric
    remedies = {
        "mean": mean,
        "SD": ["check the formula of sigma"] * family.has_scale,
        "mean of person means": mean,
        "SD of person means": ["add (1 | person) to the mean"] * ("mu" not in random),
        "mean of person SDs": scale + tails,
        "SD of person SDs": scale,
        "correlation of person means and SDs": scale + ends,
        "partner correlation of means": ["let the partners' random effects correlate"]
        * (not linked and not design.conditional),
        "partner correlation": ["add rho ~ 1"] * (may_pair and not with_rho)
        + ["let rho differ between couples with rho ~ (1 | dyad)"]
        * (may_pair and "rho" not in random)
        + ["add (1 | dyad:day)"] * (not family.has_residual),
        "lag-1 correlation": ["add a lag of the outcome"] * (not lagged and not design.ar)
        + ["try ar(1)"] * (family.is_continuous and not lagged and not design.ar),
        "skew": ends + ["transform the outcome"] * family.is_continuous,
        "share at floor": ends,
        "share at ceiling": ends,
        LOO_PIT: tails + scale,
    }
    return ", or ".join(remedies[statistic]) or _NOTHING_LEFT
