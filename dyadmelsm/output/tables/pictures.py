"""A figure as every writer takes it, and its place among the tables."""

import base64
import io
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from dyadmelsm.output.tables.record import Sheet, one_line

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PRINT_DPI, _PAGE_DPI, _SCREEN_DPI = 300, 150, 96


@dataclass(frozen=True, eq=False)
class Picture:
    figure: "Figure"
    title: str = ""

    def __post_init__(self) -> None:
        object.__setattr__(self, "title", one_line(self.title))

    @classmethod
    def of(cls, drawn: object) -> "Picture | None":
        """From a matplotlib figure, or from the one or several axes that a plot returned."""
        first = drawn.flat[0] if isinstance(drawn, np.ndarray) and drawn.size else drawn
        if not any(kind.__module__ == "matplotlib.artist" for kind in type(first).__mro__):
            return None
        figure = getattr(first, "figure", None)
        return None if figure is None else cls(figure.figure)  # past any subfigure

    def inches(self, most_wide: float = np.inf, most_high: float = np.inf) -> tuple[float, float]:
        width, height = self.figure.get_size_inches()
        factor = min(1, most_wide / width, most_high / height)
        return float(factor * width), float(factor * height)

    @property
    def pixels(self) -> tuple[int, int]:
        """Its size on a screen."""
        width, height = self.inches()
        return round(_SCREEN_DPI * width), round(_SCREEN_DPI * height)

    def content(self, ending: str = "png", dpi: int = _PRINT_DPI) -> bytes:
        from matplotlib import rc_context

        buffer = io.BytesIO()
        metadata = {"png": {"Software": None}, "pdf": {"CreationDate": None}}[ending]
        # The user's own settings could crop it to another size than the page expects, and
        # journals refuse the Type 3 fonts that matplotlib writes by default.
        with rc_context({"savefig.bbox": "standard", "pdf.fonttype": 42}):
            self.figure.savefig(buffer, format=ending, dpi=dpi, metadata=metadata)
        return buffer.getvalue()

    @property
    def source(self) -> str:
        """For a page that needs no other file."""
        return "data:image/png;base64," + base64.b64encode(self.content(dpi=_PAGE_DPI)).decode()


type Part = Sheet | Picture


def numbered(parts: Iterable[Part]) -> Iterator[tuple[int, Part]]:
    """Tables and figures are counted apart."""
    counts: Counter[type] = Counter()
    for part in parts:
        counts[type(part)] += 1
        yield counts[type(part)], part
