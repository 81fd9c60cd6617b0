"""A model's own PyMC model, which is built only when a user asks for it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from dyadmelsm._util.steady import changes_within
from dyadmelsm.analysis.additions import PLAIN_MODEL, check_not_extended, extension_notes
from dyadmelsm.analysis.resolved_model import ResolvedModel
from dyadmelsm.data.dyad_data import DyadData
from dyadmelsm.design.design import Design
from dyadmelsm.design.variables import variables
from dyadmelsm.engines.nuts.draws import Draws, Extension
from dyadmelsm.errors import FormulaError, listing, suggestion, warn

if TYPE_CHECKING:
    from xarray import DataTree

    from dyadmelsm.engines.nuts.added import AddedTerms
    from dyadmelsm.engines.pymc.edits import Editable


@dataclass(eq=False)
class OwnPyMC:
    model: ResolvedModel
    saved: Extension | None = None  # of a loaded fit, whose code is gone
    editable: "Editable | None" = None

    def opened(self) -> "Editable":
        if self.editable is None:
            from dyadmelsm.engines.pymc.edits import Editable

            model = self.model.for_sampling()
            self.editable = Editable(model.design, model.priors)
            if lost := self._lost():
                warn(lost)
        return self.editable

    @property
    def extension(self) -> Extension | None:
        additions = self.editable.additions() if self.editable else None
        return additions.named() if additions else None

    def _lost(self) -> str:
        if not (self.saved and self.saved.changes_density):
            return ""
        present = extension.names if (extension := self.extension) else ()
        lost = [x for x in self.saved.names if x not in (*present, *self.saved.deterministics)]
        if not lost:
            return ""
        return (
            f"A saved fit holds no code, so this model lacks what was added in PyMC: {listing(lost)}. "
            "Add it to pymc_model again, or go without it after `del model.pymc_model`."
        )

    def check_plain(self, what: str, remedy: str = PLAIN_MODEL) -> None:
        for extension in (self.extension, self.saved):
            check_not_extended(extension, what, remedy)

    def terms(self) -> "AddedTerms | None":
        """Compiled, as the PyMC model stands now."""
        if lost := self._lost():
            raise ValueError(lost)
        if self.editable is None:
            return None
        from dyadmelsm.engines.pymc.added_terms import terms_of_edits

        return terms_of_edits(self.editable)

    def draws_of(self, idata: "DataTree") -> Draws:
        """Another sampler's, of the PyMC model as it stands now."""
        from dyadmelsm.engines.pymc.other_runs import draws_of_run

        if lost := self._lost():
            raise ValueError(lost)
        return draws_of_run(self.opened(), idata)

    def replace_outcome(self, distribution: Callable[..., Any]) -> None:
        editable = self.opened()
        editable.replace_outcome(distribution, self._rows(editable.design))

    def _rows(self, design: Design) -> pd.DataFrame:
        data = self.model.spec.data
        return (data.frame if isinstance(data, DyadData) else data).iloc[design.rows]

    def levels(self, dim: str) -> pd.DataFrame:
        design = self.model.for_sampling().design
        labelled, index = variables(design), design.index
        positions = {
            x.dims[0]: design.groupings[x.grouping].level
            for x in labelled.each
            if x.grouping is not None
        }
        of_study = {"dyad": index.dyad, "person": np.unique(index.person, return_inverse=True)[1]}
        if design.dyadic:
            positions |= {name: x for name, x in of_study.items() if name in labelled.coords}
        if dim not in positions:
            raise ValueError(f'The model has no grouping "{dim}". {suggestion(dim, positions)}')
        rows = self._rows(design)
        steady = [not changes_within(column, positions[dim]) for _, column in rows.items()]
        groups = rows.groupby(positions[dim])
        table = groups.first().loc[:, steady].assign(n_rows=groups.size())
        labels = pd.Index(labelled.coords[dim], tupleize_cols=False)
        return table.reindex(range(len(labels))).set_axis(labels)

    @property
    def notes(self) -> list[str]:
        try:
            return [*extension_notes(self.extension), *filter(None, [self._lost()])]
        except FormulaError as error:
            return [str(error)]
