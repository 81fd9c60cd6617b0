"""A comparison of models, as a table that can be drawn."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from dyadmelsm._util.arguments import checks_arguments
from dyadmelsm.display.about import titled
from dyadmelsm.display.canvas import GREEN, INK, PINK, Canvas, Target, line_count, plain
from dyadmelsm.display.tables import ResultTable
from dyadmelsm.output.style import label_rows, mark_zero

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@checks_arguments
class Comparison(ResultTable):
    """What :func:`compare` returns: an ordinary DataFrame, but for its figure."""

    @classmethod
    def of_models(
        cls, frame: pd.DataFrame, warning: str, notes: list[str], conditional: bool
    ) -> "Comparison":
        table = cls.of(frame, warning, notes)
        table.attrs["conditional"] = conditional
        wording = {"name": "Model", "p": "Effective parameters"}
        return titled(table, "Comparison of the models", wording=wording)

    def plot(self, ax: Target = None) -> "Axes":
        """Differences in elpd with their standard errors, or in AIC and BIC."""
        labels = [plain(name, 32) for name in self.index]
        canvas = Canvas.of(ax, (6.4, 1.5 + (0.2 + 0.15 * line_count(labels)) * len(self)))
        panel = canvas.panels[0]
        canvas.legend(self._elpd(panel) if "elpd" in self else self._criteria(panel))
        label_rows(panel, labels)
        mark_zero(panel)
        panel.locator_params(axis="x", nbins=6)
        return canvas.finish(
            self.attrs["warning"], ("Conditional models" if self.attrs["conditional"] else "")
        )

    def _elpd(self, panel: "Axes") -> dict[str, Any]:
        y, gain, error = np.arange(len(self)), self["elpd_diff"].fillna(0), self["dse"].fillna(0)
        doubtful, keys = (self["high_k"] > 0).to_numpy(), {}
        for times, width in ((1, 3.0), (2, 1.0)):
            ends = gain - times * error, gain + times * error
            keys[f"± {times} SE"] = panel.hlines(y, *ends, INK, linewidth=width, gid=f"{times} SE")
        faces = np.where(doubtful, "white", INK)
        panel.scatter(gain, y, 40, faces, edgecolors=INK, zorder=3, gid="estimate")
        against = "the model above" if self["elpd_diff"].isna().any() else "the best model"
        panel.set_xlabel(f"Difference in elpd from {against}\n(higher is better)")
        if doubtful.any():
            return keys | {"High Pareto k": panel.plot([], [], "o", color=INK, mfc="white")[0]}
        return keys

    def _criteria(self, panel: "Axes") -> dict[str, Any]:
        keys = {}
        for name, look, shift in (("aic", (GREEN, "D"), -0.1), ("bic", (PINK, "^"), 0.1)):
            loss, y = self[name] - self[name].min(), np.arange(len(self)) + shift
            keys[name.upper()] = panel.scatter(loss, y, 36, look[0], marker=look[1], gid=name)
        panel.set_xlabel("Difference from the best model (lower is better)")
        return keys
