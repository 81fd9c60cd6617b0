"""What a planned study's replicates say of power, bias and coverage, to print and to plot."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import betaincinv, stdtrit

from dyadmelsm._util.arguments import checks_arguments
from dyadmelsm._util.arrays import Floats, Mask
from dyadmelsm.display.about import About, titled
from dyadmelsm.display.canvas import GREEN, GREY, INK, PINK, RED, Canvas, Target
from dyadmelsm.display.sections import Displayed, Section
from dyadmelsm.display.tables import ResultTable
from dyadmelsm.errors import suggestion
from dyadmelsm.output.plots.wording import name_words

MEASURES = ("power", "bias", "coverage", "width")

_LABELS = {"width": "Width of the interval"}


def measures(
    records: np.ndarray, relations: Mapping[str, str | None], truth: Sequence[float]
) -> pd.DataFrame:
    """One design's table. A replicate that failed has detected nothing, and enters nothing else.

    `relations` has the =, < or > by which each row is tested against 0, or None if it is not.
    """
    fitted, rows = records["problem"] == "", []
    for j, ((name, claim), value) in enumerate(zip(relations.items(), truth, strict=True)):
        estimate, lower, upper = records["found"][fitted, j].T
        beyond = ((lower > 0) & (claim != "<")) | ((upper < 0) & (claim != ">"))
        detected = np.pad(beyond, (0, (~fitted).sum()))
        by_measure = {
            "power": _share(detected if claim else detected[:0]),
            "bias": _mean(estimate - value),
            "coverage": _share((lower <= value) & (value <= upper)),
            "width": _mean(upper - lower),
        }
        row = {"name": name, "value": value}
        for measure, three in by_measure.items():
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
    designs = pd.DataFrame.from_dict(rows, "index", columns=columns).rename_axis("name")
    return designs.astype({"dyads": "Int64", "days": "Int64"})


if TYPE_CHECKING:
    from matplotlib.axes import Axes


@checks_arguments
@dataclass(frozen=True, eq=False, repr=False)
class Power(Displayed):
    """What :func:`power` found. Printing it shows all of this.

    Attributes
    ----------
    table
        One row for each design and parameter: ``power``, ``bias``, ``coverage`` and ``width``, each
        with the ends of a 95% Monte Carlo interval; and how many replicates ``failed``, were
        ``singular``, or gave ``no_interval``.
    assumed, assumptions
        The true value of every parameter with its source; and all else that was assumed.
    failures
        How many replicates of each design failed for which reason.
    estimates
        Each replicate's estimate and interval.
    """

    table: pd.DataFrame
    assumed: pd.DataFrame
    assumptions: tuple[str, ...]
    failures: pd.DataFrame
    estimates: pd.DataFrame
    method: str
    target: float
    random_seed: int
    units: str = "couples"  # what `dyads` counts

    def __post_init__(self) -> None:
        rows, wording = ["name", "dyads", "days"], self._wording
        titled(self.table, "Power", prob=0.95, rows=rows, wording=wording)
        titled(self.assumed, "Assumed values", wording=wording)

    @property
    def _wording(self) -> dict[str, str]:
        named = {"name": "Parameter", "value": "True value", "power_lower": "the lower limit"}
        return named | {"dyads": self.units.capitalize()}

    def _exported(self) -> list[pd.DataFrame]:
        table = self.table.copy()
        interval = "CI is the Monte Carlo interval of the power."
        table.attrs["notes"] = [*self.assumptions, interval, *table.attrs["notes"][1:]]
        return [table, self.assumed]

    def smallest(self, target: float | None = None) -> pd.DataFrame:
        """For each effect, the design with the fewest answers whose power reaches the target."""
        target = self.target if target is None else target
        if not 0 < target < 1:
            raise ValueError(f"target is a power between 0 and 1, such as 0.8, not {target!r}.")
        designs = smallest_designs(pd.DataFrame(self.table), target)
        notes = {
            "<NA>: no design that was tried reaches it. Try larger ones.": designs["power"].isna(),
            "Where power_lower is under the target, more replicates may change the answer.": (
                designs["power_lower"] < target
            ),
        }
        table = ResultTable.of(designs, notes=[note for note, at in notes.items() if at.any()])
        table.attrs["about"] = About.of(self.table)
        title = f"Smallest designs with a power of {target:g}"
        return titled(table, title, prob=0.95, wording=self._wording)

    def plot(self, measure: str = "power", ax: Target = None) -> "Axes":
        """Curves over the number of couples, with Monte Carlo intervals."""
        if measure not in MEASURES:
            raise ValueError(f"There is no measure {measure!r}. {suggestion(measure, MEASURES)}")
        return draw_power(pd.DataFrame(self.table), measure, self.target, ax, self.units).finish()

    def _sections(self) -> list[Section]:
        sentences = [
            Section("Assumed", self.assumptions),
            Section(table=self.assumed, formats={"float_format": "{:.3g}".format}),
            Section(table=self.table),
        ]
        if len(self.failures):
            sentences.append(
                Section("Failed replicates", table=self.failures, formats={"index": False})
            )
        if len(smallest := self.smallest()):
            sentences.append(Section(f"Smallest design with power {self.target:g}", table=smallest))
        return sentences


def draw_power(
    table: pd.DataFrame, measure: str, goal: float, target: Target, units: str
) -> Canvas:
    table = table.dropna(subset=measure)
    by_days = table["dyads"].nunique() == 1 < table["days"].nunique()
    x, other, unit = ("days", "dyads", units) if by_days else ("dyads", "days", "days")
    curves = table.sort_values(x).groupby(["name", other])
    canvas, keys = Canvas.of(target, (6.4, 4.2)), {}
    ax, names = canvas.panels[0], table["name"].unique()
    colours = dict(zip(names, cycle([GREEN, INK, PINK, RED, GREY])))
    markers = dict(zip(names, cycle("D^voPXs")))
    dashes = dict(zip(table[other].unique(), cycle(["-", "--", ":", "-."])))
    for (name, fixed), own in curves:
        words = name if ": " in name else name_words(name)
        label = words + (f", {fixed} {unit}" if len(dashes) > 1 else "")
        errors = own[[f"{measure}_lower", f"{measure}_upper"]].sub(own[measure], axis=0).abs()
        look: Any = {"color": colours[name], "linestyle": dashes[fixed], "marker": markers[name]}
        keys[label] = ax.errorbar(own[x], own[measure], errors.to_numpy().T, capsize=2, **look)
    if measure == "power":
        ax.axhline(goal, color=GREY, linewidth=1, zorder=0)
        ax.set_ylim(0, 1.02)
    ax.set_xlabel("Days" if by_days else units.capitalize())
    ax.set_ylabel(_LABELS.get(measure, measure.capitalize()))
    if table[x].nunique() <= 8:
        ax.set_xticks(table[x].unique())
    canvas.legend(keys)
    return canvas
