"""The result of a power analysis, to print and to plot."""

from dataclasses import dataclass
from itertools import cycle
from typing import TYPE_CHECKING, Any

import pandas as pd

from dyadmelsm.display.canvas import GREEN, GREY, INK, PINK, RED, Canvas, Target
from dyadmelsm.display.sections import Displayed, Section
from dyadmelsm.display.tables import ResultTable
from dyadmelsm.errors import suggestion
from dyadmelsm.output.plots.wording import name_words
from dyadmelsm.workflow.power.measures import MEASURES, smallest_designs

if TYPE_CHECKING:
    from matplotlib.axes import Axes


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

    def smallest(self, target: float | None = None) -> pd.DataFrame:
        """For each effect, the design with the fewest answers whose power reaches the target."""
        target = self.target if target is None else target
        if not 0 < target < 1:
            raise ValueError(f"target is a power between 0 and 1, such as 0.8, not {target!r}.")
        found = smallest_designs(pd.DataFrame(self.table), target)
        notes = {
            "<NA>: no design that was tried reaches it. Try larger ones.": found["power"].isna(),
            "Where power_lower is under the target, more replicates may change the answer.": (
                found["power_lower"] < target
            ),
        }
        return ResultTable.of(found, notes=[note for note, where in notes.items() if where.any()])

    def plot(self, measure: str = "power", ax: Target = None) -> "Axes":
        """Curves over the number of couples, with Monte Carlo intervals."""
        if measure not in MEASURES:
            raise ValueError(f"There is no measure {measure!r}. {suggestion(measure, MEASURES)}")
        return draw_power(pd.DataFrame(self.table), measure, self.target, ax).finish()

    def _sections(self) -> list[Section]:
        found = [
            Section("Assumed", self.assumptions),
            Section(table=self.assumed, formats={"float_format": "{:.3g}".format}),
            Section(table=self.table),
        ]
        if len(self.failures):
            found.append(
                Section("Failed replicates", table=self.failures, formats={"index": False})
            )
        if len(smallest := self.smallest()):
            found.append(Section(f"Smallest design with power {self.target:g}", table=smallest))
        return found


_LABELS = {"width": "Width of the interval"}


def draw_power(table: pd.DataFrame, measure: str, goal: float, target: Target) -> Canvas:
    table = table.dropna(subset=measure)
    by_days = table["dyads"].nunique() == 1 < table["days"].nunique()
    x, other, unit = ("days", "dyads", "couples") if by_days else ("dyads", "days", "days")
    curves = table.sort_values(x).groupby(["name", other])
    canvas, keys = Canvas.of(target, (6.4, 4.2)), {}
    ax, names = canvas.panels[0], table["name"].unique()
    colours = dict(zip(names, cycle([GREEN, INK, PINK, RED, GREY])))
    markers = dict(zip(names, cycle("D^voPXs")))
    dashes = dict(zip(table[other].unique(), cycle(["-", "--", ":", "-."])))
    for (name, fixed), own in curves:
        label = name_words(name) + f", {fixed} {unit}" * (len(dashes) > 1)
        errors = own[[f"{measure}_lower", f"{measure}_upper"]].sub(own[measure], axis=0).abs()
        look: Any = {"color": colours[name], "linestyle": dashes[fixed], "marker": markers[name]}
        keys[label] = ax.errorbar(own[x], own[measure], errors.to_numpy().T, capsize=2, **look)
    if measure == "power":
        ax.axhline(goal, color=GREY, linewidth=1, zorder=0)
        ax.set_ylim(0, 1.02)
    ax.set_xlabel("Days" if by_days else "Couples")
    ax.set_ylabel(_LABELS.get(measure, measure.capitalize()))
    if table[x].nunique() <= 8:
        ax.set_xticks(table[x].unique())
    canvas.legend(keys)
    return canvas
