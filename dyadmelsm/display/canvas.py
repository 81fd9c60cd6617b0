"""The panels of a figure, new or the user's. The colours are Okabe and Ito's, for the colour-blind."""

import re
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

type Target = Axes | Sequence[Axes] | np.ndarray | Figure | None

# Blue and orange are kept for the first and second partner.
BLUE, ORANGE, GREEN, RED, PINK = "#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7"
INK, GREY, PALE = "#222222", "#808080", "#D9D9D9"
SMALL, NORMAL = 9, 10
# Journals ask for half a point, and may print a figure at two thirds of its size.
THIN = 0.8


def plain(text: object, width: int = 1000) -> str:
    """Users' text, wrapped. Matplotlib would read what stands between dollar signs as mathematics."""

    def at_underscores(long: re.Match[str]) -> str:
        return textwrap.fill(long[0].replace("_", "_ "), width).replace(" ", "")

    lines = re.sub(rf"\S{{{width + 1},}}", at_underscores, str(text)).split("\n")
    return "\n".join(_filled(line, width) for line in lines).replace("$", r"\$")


def _filled(line: str, width: int) -> str:
    """A closing remark in brackets stays in one piece, if it can."""
    head, gap, remark = line.rpartition(" (")
    if gap and len(line) > width > max(len(head), len(remark)):
        return f"{head}\n({remark}"
    return textwrap.fill(line, width)


def line_count(labels: Sequence[str]) -> int:
    """The lines of the longest label."""
    return 1 + max((label.count("\n") for label in labels), default=0)


@dataclass(frozen=True, eq=False)
class Canvas:
    """`figure` is set only where the whole figure is ours to arrange."""

    panels: list["Axes"]
    figure: "Figure | None"

    @classmethod
    def of(
        cls,
        target: Target,
        size: tuple[float, float] = (6.4, 4.0),
        count: int = 1,
        columns: int = 1,
        **grid: Any,
    ) -> "Canvas":
        """`count` panels, or the one that the user gave. An empty figure is filled without pyplot."""
        from matplotlib.figure import Figure

        if target is None or isinstance(target, Figure):
            canvas = cls._new(target, size, count, min(columns, count), grid)
        else:
            canvas = cls(_given(target, count), None)
        for panel in canvas.panels:
            panel.spines[["top", "right"]].set_visible(False)
            panel.tick_params(labelsize=SMALL)
        return canvas

    @classmethod
    def _new(
        cls, figure: "Figure | None", size: tuple[float, float], count: int, columns: int, grid: Any
    ) -> "Canvas":
        if figure is None:
            from matplotlib import pyplot

            figure = pyplot.figure()
        elif figure.axes:
            raise ValueError("ax is a figure that has axes already. Pass those to draw on.")
        figure.set_size_inches(size)
        figure.set_layout_engine("constrained", h_pad=0.06, w_pad=0.06)
        panels = list(figure.subplots(-(-count // columns), columns, squeeze=False, **grid).flat)
        for spare in panels[count:]:
            spare.remove()
        return cls(panels[:count], figure)

    def panel(self, number: int) -> "Axes":
        """On a single axes all panels fall together."""
        return self.panels[number % len(self.panels)]

    def legend(self, entries: Mapping[str, Any]) -> None:
        """Each label with its artist, or a tuple of them."""
        if not entries:
            return
        # Matplotlib before 3.10 drops a label that starts with an underscore.
        labels = [plain(" " * label.startswith("_") + label, 60) for label in entries]
        look: Any = {"edgecolor": "none", "framealpha": 0.9, "fontsize": SMALL, "handlelength": 2.6}
        if self.figure is None:
            self.panels[0].legend(list(entries.values()), labels, **look)
            return
        widest = 0.7 + 0.07 * max(len(line) for label in labels for line in label.split("\n"))
        rows = -(-len(labels) // max(1, int(self.figure.get_figwidth() / widest)))
        # A long legend gets room of its own, or the panels would become too low for their labels.
        extra = max(0, rows * line_count(labels) - 2)
        self.figure.set_figheight(self.figure.get_figheight() + 0.22 * extra)
        look |= {"loc": "outside lower center", "ncols": -(-len(labels) // rows)}
        self.figure.legend(list(entries.values()), labels, **look)

    def finish(self, warning: str = "", heading: str = "") -> Any:
        """Puts on top what the reader must know, and returns the one axes or an array of them."""
        text = ". ".join(filter(None, [warning.partition(".")[0], heading]))
        look: Any = {"color": RED if warning else INK, "fontsize": NORMAL}
        if text and self.figure is not None:
            self.figure.suptitle(text, **look)
        elif text:
            first = self.panels[0]
            first.set_title("\n".join(filter(None, [text, first.get_title()])), **look)
        return self.panels[0] if len(self.panels) == 1 else np.array(self.panels)


def _given(target: Target, count: int) -> list["Axes"]:
    from matplotlib.axes import Axes

    panels = list(np.ravel(np.array(target, dtype=object)))
    if not all(isinstance(panel, Axes) for panel in panels):
        raise ValueError(f"ax takes matplotlib axes, not a {type(target).__name__}.")
    if len(panels) not in (1, count):
        many = f", or {count} for its {count} panels" * (count > 1)
        raise ValueError(f"This figure takes one axes{many}, and ax holds {len(panels)}.")
    return panels
