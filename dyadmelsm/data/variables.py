"""How one variable varies: between couples, between persons and from one occasion to the next."""

import numpy as np
import pandas as pd

from dyadmelsm._util.arrays import Floats
from dyadmelsm.data.index import Index


def level_of(values: Floats, index: Index) -> str:
    """The largest unit within which the variable never changes."""
    for level, groups in (("couple", index.dyad), ("person", index.person)):
        if pd.Series(values).groupby(groups).nunique().max() <= 1:
            return level
    return "occasion"


def never_varying(values: Floats, index: Index) -> list[str]:
    """The persons who gave two or more answers, all alike."""
    persons = pd.Series(values).groupby(index.person).agg(["count", "min", "max"])
    flat = persons.index[(persons["count"] > 1) & (persons["min"] == persons["max"])]
    return [index.person_label(person) for person in flat]


def statistics(values: Floats, index: Index, level: str) -> dict[str, float]:
    """Counts, means and shares are over the variable's own units: couples, persons or rows."""
    series = pd.Series(values)
    groups = {"couple": index.dyad, "person": index.person}.get(level)
    units = (series if groups is None else series.groupby(groups).first()).dropna()
    found = {
        "n": len(units),
        "mean": units.mean(),
        "sd": units.std(),
        "min": units.min(),
        "max": units.max(),
        "floor": (units == units.min()).mean(),
        "ceiling": (units == units.max()).mean(),
    }
    means = series.groupby(index.person).mean().reindex(range(index.members.size)).to_numpy()
    if level != "couple":
        found["r_between"] = _correlation(means[::2], means[1::2], bool(index.roles))
    if level == "occasion":
        deviation = values - means[index.person]
        first = (index.member == 0) & (index.partner_row >= 0)
        pairs = deviation[first], deviation[index.partner_row[first]]
        found |= {"icc": _icc(series, index), "r_within": _correlation(*pairs, bool(index.roles))}
    return found


def _correlation(first: Floats, second: Floats, has_roles: bool) -> float:
    """Pearson's; without roles each pair enters in both orders (Griffin & Gonzalez, 1995)."""
    both = ~np.isnan(first + second)
    if both.sum() < 3:
        return np.nan
    first, second = first[both], second[both]
    if not has_roles:
        first, second = np.r_[first, second], np.r_[second, first]
    return np.corrcoef(first, second)[0, 1] if np.ptp(first) and np.ptp(second) else np.nan


def _icc(values: pd.Series, index: Index) -> float:
    """The one-way ANOVA estimate for unequal groups, with any difference between roles removed."""
    known = values.notna().to_numpy()
    values, person = values[known], index.person[known]
    role = index.member[known] * bool(index.roles)
    own, of_role = (values.groupby(groups).transform("mean") for groups in (person, role))
    sizes = values.groupby([role, person]).size()
    df_between = len(sizes) - len(set(role))
    if df_between < 1:
        return np.nan
    within = ((values - own) ** 2).sum() / (len(values) - len(sizes))
    between = ((own - of_role) ** 2).sum() / df_between
    crowding = ((sizes**2).groupby(level=0).sum() / sizes.groupby(level=0).sum()).sum()
    variance = (between - within) * df_between / (len(values) - crowding)
    return variance / (variance + within)
