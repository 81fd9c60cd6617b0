"""Each couple's residual correlation."""

import numpy as np

from dyadmelsm.analysis.results import Results
from dyadmelsm.analysis.synchrony import rho_by_couple
from dyadmelsm.display.canvas import Canvas, Target, plain
from dyadmelsm.output.plots.wording import interval_words
from dyadmelsm.output.style import EVERYONE, mark_zero

_MOST_LABELS = 36


def draw_synchrony(fit: Results, prob: float, target: Target) -> Canvas:
    table = rho_by_couple(fit, prob).sort_values("estimate", kind="stable")
    x, few = np.arange(len(table)), len(table) <= _MOST_LABELS
    names = [str(name) for name in table.index]
    canvas = Canvas.of(target, (7.2, 3.8 + 0.07 * max(map(len, names)) * few))
    ax, mark = canvas.panels[0], EVERYONE
    width = np.clip(150 / len(x), 0.5, 1.6)
    bars = ax.vlines(
        x, table["lower"], table["upper"], mark.colour, lw=width, alpha=0.6, gid="interval"
    )
    points = ax.plot(
        x, table["estimate"].to_numpy(), "o", color=mark.dark, ms=2.6 * width, gid="estimate"
    )
    mark_zero(ax, vertical=False)
    upright = few and sum(map(len, names)) + len(names) > 80
    ax.set_xticks(x if few else [], list(map(plain, names)) * few, rotation=90 * upright)
    ax.set(
        xlabel=f"{len(x):,} couples, in order of synchrony", ylabel="Partners' residual correlation"
    )
    canvas.legend({"Each couple": points[0], interval_words(prob): bars})
    return canvas
