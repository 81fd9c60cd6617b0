"""Inertia and cross-lags against the interval."""

from typing import Any

import numpy as np

from dyadmelsm.analysis.carry_over import CarryOver, effects_over, half_lives, lag_terms
from dyadmelsm.analysis.results import Results
from dyadmelsm.display.canvas import Canvas, Target
from dyadmelsm.output.plots.wording import Words, entry_words, interval_words
from dyadmelsm.output.style import mark_of, mark_zero, set_title

_HALF_LIVES, _POINTS, _MOST_COLUMNS = 5, 60, 4
_TITLES = ("Inertia", "Cross-lag from the partner")


def draw_carry_over(
    fit: Results, words: Words, prob: float, target: Target, outcome: str | None = None
) -> Canvas:
    """Until little is left, but for 2 to 12 intervals. Several outcomes have a panel for each pair."""
    interval, several = CarryOver(fit.design).interval, fit.design.has_several_outcomes
    longest = _HALF_LIVES * half_lives(fit, prob)["estimate"].max()
    hours = np.linspace(0.01, 1, _POINTS) ** 2 * np.clip(longest, 2 * interval, 12 * interval)
    name = None if outcome is None else fit.of_outcome(outcome).design.outcome.name
    effects = effects_over(fit, hours, prob, name)
    terms = effects.groupby(["outcome", "term"] if several else "term", sort=False)
    columns = min(effects["term"].nunique(), _MOST_COLUMNS)
    size = (7.2 if len(terms) > 1 else 5.2, 3.8)
    if several:
        size = (max(2.6 * columns, size[0]), 0.6 + 2.4 * -(-len(terms) // columns))
    canvas = Canvas.of(target, size, len(terms), columns)
    keys = {}
    for number, (key, table) in enumerate(terms):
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
            set_title(ax, _route(words, *key) if several else _TITLES[number])
    canvas.legend(keys)
    return canvas


def _route(words: Words, outcome: str, term: str) -> str:
    source = next(name for name in words.outcome_names if term in lag_terms(name))
    whose = "Partner's " * (term != lag_terms(source)[0])
    return f"{whose}{words.named(source)} → {words.named(outcome)}"
