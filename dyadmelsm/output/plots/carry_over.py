"""Inertia and cross-lags against the interval."""

from typing import Any

import numpy as np

from dyadmelsm.analysis.carry_over import CarryOver, effects_over, half_lives
from dyadmelsm.analysis.results import Results
from dyadmelsm.display.canvas import Canvas, Target
from dyadmelsm.output.plots.wording import Words, entry_words, interval_words
from dyadmelsm.output.style import mark_of, mark_zero, set_title

_HALF_LIVES, _POINTS = 5, 60
_TITLES = ("Inertia", "Cross-lag from the partner")


def draw_carry_over(fit: Results, words: Words, prob: float, target: Target) -> Canvas:
    """Until little is left, but for 2 to 12 intervals."""
    interval = CarryOver(fit.design).interval
    longest = _HALF_LIVES * half_lives(fit, prob)["estimate"].max()
    hours = np.linspace(0.01, 1, _POINTS) ** 2 * np.clip(longest, 2 * interval, 12 * interval)
    terms = effects_over(fit, hours, prob).groupby("term", sort=False)
    canvas = Canvas.of(target, (7.2 if len(terms) > 1 else 5.2, 3.8), len(terms), 2)
    keys = {}
    for number, (_, table) in enumerate(terms):
        ax = canvas.panel(number)
        for role, own in table.fillna({"partner": ""}).groupby("partner", sort=False):
            mark = mark_of(fit.design, str(role) or None)
            look: Any = {"color": mark.dark, "alpha": 0.2, "lw": 0, "gid": "interval"}
            band = ax.fill_between(hours, own["lower"], own["upper"], **look)
            line = ax.plot(hours, own["estimate"], color=mark.dark, ls=mark.dashes, gid="estimate")
            whose = words.role(str(role)) if role else ""
            keys[entry_words(whose, f"typical, {interval_words(prob)}")] = band, line[0]
        mark_zero(ax, vertical=False)
        ax.set(xlabel="Interval (hours)", ylabel="Slope", xlim=(0, hours[-1]))
        if len(terms) == len(canvas.panels):
            set_title(ax, _TITLES[number])
    canvas.legend(keys)
    return canvas
