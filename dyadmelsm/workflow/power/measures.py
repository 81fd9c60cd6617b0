"""What the replicates of a planned study say: power, bias, coverage and width."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import betaincinv, stdtrit

from dyadmelsm._util.arrays import Floats, Mask
from dyadmelsm.probability.parameters import Parameter

MEASURES = ("power", "bias", "coverage", "width")


def measures(
    records: np.ndarray, parameters: Sequence[Parameter], truth: Sequence[float]
) -> pd.DataFrame:
    """One design's table. A replicate that failed has detected nothing, and enters nothing else."""
    fitted, rows = records["problem"] == "", []
    for j, (parameter, value) in enumerate(zip(parameters, truth, strict=True)):
        estimate, lower, upper = records["found"][fitted, j].T
        # An SD's interval never holds 0, so it tests nothing.
        detected = np.pad((lower > 0) | (upper < 0), (0, (~fitted).sum()))
        found = {
            "power": _share(detected[: 0 if parameter.link == "log" else None]),
            "bias": _mean(estimate - value),
            "coverage": _share((lower <= value) & (value <= upper)),
            "width": _mean(upper - lower),
        }
        row = {"name": parameter.name, "value": value}
        for measure, three in found.items():
            row |= zip((measure, f"{measure}_lower", f"{measure}_upper"), three, strict=True)
        counts = {"failed": (~fitted).sum(), "singular": records["edge"][fitted].sum()}
        rows.append(row | counts | {"no_interval": (~np.isfinite(upper - lower)).sum()})
    return pd.DataFrame(rows)


def _share(hits: Mask) -> tuple[float, float, float]:
    """With Clopper and Pearson's 95% interval."""
    k, n = int(hits.sum()), len(hits)
    if not n:
        return np.nan, np.nan, np.nan
    lower = betaincinv(k, n - k + 1, 0.025) if k else 0.0
    return k / n, lower, betaincinv(k + 1, n - k, 0.975) if k < n else 1.0


def _mean(values: Floats) -> tuple[float, float, float]:
    values = values[np.isfinite(values)]
    if (n := len(values)) < 2:
        return values[0] if n else np.nan, np.nan, np.nan
    half = stdtrit(n - 1, 0.975) * values.std(ddof=1) / np.sqrt(n)
    return values.mean(), values.mean() - half, values.mean() + half


def smallest_designs(table: pd.DataFrame, target: float) -> pd.DataFrame:
    """For each effect, and for all at once, the design with the fewest answers that reaches it."""
    real = table[(table["value"] != 0) & table["power"].notna()]
    columns = ["dyads", "days", "power", "power_lower", "power_upper"]
    groups = dict(list(real.groupby("name", sort=False)))
    if len(groups) > 1:
        groups["each of them"] = real.loc[real.groupby(["dyads", "days"])["power"].idxmin()]
    rows = {}
    for name, own in groups.items():
        enough = own[own["power"] >= target].assign(size=lambda x: x["dyads"] * x["days"])
        best = enough.sort_values(["size", "dyads"])[columns].to_numpy(float)
        rows[name] = best[0] if len(best) else np.full(len(columns), np.nan)
    found = pd.DataFrame.from_dict(rows, "index", columns=columns).rename_axis("name")
    return found.astype({"dyads": "Int64", "days": "Int64"})
