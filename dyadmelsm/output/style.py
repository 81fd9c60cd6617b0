"""What colours and shapes stand for, the same in every figure."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from dyadmelsm.design.design import Design
from dyadmelsm.display.canvas import (
    BLUE,
    GREEN,
    GREY,
    INK,
    NORMAL,
    ORANGE,
    RED,
    THIN,
    Canvas,
    plain,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D


@dataclass(frozen=True)
class Mark:
    """Partners differ in shape and dashes too, for print in black and white."""

    colour: str
    dark: str
    marker: str
    dashes: Any

    def key(self, line: bool = True, point: bool = True) -> "Line2D":
        """Its entry in a legend."""
        from matplotlib.lines import Line2D

        look: Any = {"linestyle": self.dashes if line else "", "marker": self.marker * point}
        return Line2D([], [], color=self.colour, markersize=5, **look)


MEMBERS = Mark(BLUE, "#003552", "o", "-"), Mark(ORANGE, "#5C3D00", "s", "--")
EVERYONE = Mark(GREEN, "#003D2C", "D", "-")


def mark_of(design: Design, role: object) -> Mark:
    return MEMBERS[design.roles.index(role)] if role in design.roles else EVERYONE


def verdict_colour(flagged: bool) -> str:
    return RED if flagged else INK


def axes(ax: "Axes | None" = None, size: tuple[float, float] = (6.4, 4.0)) -> "Axes":
    """The user's axes or new ones, without the top and right frame."""
    return Canvas.of(ax, size).panels[0]


def set_title(ax: "Axes", text: object, width: int = 36) -> None:
    ax.set_title(plain(text, width), fontsize=NORMAL)


def mark_zero(ax: "Axes", vertical: bool = True) -> None:
    (ax.axvline if vertical else ax.axhline)(0, color=GREY, linewidth=THIN, zorder=0)


def label_rows(ax: "Axes", labels: list[str]) -> None:
    """Names for the rows 0, 1, 2, from the top down."""
    ax.set_yticks(range(len(labels)), labels)
    ax.set_ylim(len(labels) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
