"""The actor–partner interdependence model."""

from collections.abc import Mapping
from typing import Any, Self

from dyadmelsm._util.arguments import checks_arguments
from dyadmelsm.analysis.resolved_model import ResolvedModel
from dyadmelsm.api.model import Model
from dyadmelsm.data.dyad_data import DyadData
from dyadmelsm.design.apim_formula import write_apim
from dyadmelsm.display.sections import printable
from dyadmelsm.display.tables import wrapped
from dyadmelsm.errors import warn
from dyadmelsm.families import FAMILIES, family_options
from dyadmelsm.formula.formula import Formula, as_formula

_ROLE_AS_PREDICTOR = "The role is a predictor, so the members share all other coefficients."


@checks_arguments
class APIM(Model):
    """A :class:`Model` that adds the partner terms and the dependence itself.

    Each predictor that varies both within and between couples gets a ``partner(...)`` term, also in
    its interactions. In a diary such a predictor is first parted into ``within(...)`` and
    ``between(...)``. Unless the formula has random effects for the couple or the person, the dependence
    is ``rho`` for a continuous outcome and ``(1 | dyad)`` for any other; a diary gets
    ``(1 | person)``. Printing the model shows the formula that it wrote.

    It takes the arguments of :class:`Model`, those after ``family`` by name. The data must be a :class:`DyadData`.

    Attributes
    ----------
    variables
        Whether each predictor is ``"between-dyad"``, ``"within-dyad"`` or ``"mixed"``.
    """

    def __init__(
        self, formula: Formula | str | Any, data: DyadData, family: str = "gaussian", **options: Any
    ) -> None:
        continuous = FAMILIES[family_options(family).name].is_numeric
        written = write_apim(as_formula(formula), data, continuous)
        self.variables, self._notes = written.kinds, [*written.notes, *written.doubts]
        if written.uses_role and options.get("distinguishable") is None and data.index.roles:
            options["distinguishable"] = False
            self._notes.append(_ROLE_AS_PREDICTOR)
        for doubt in written.doubts:
            warn(doubt)
        super().__init__(written.formula, data, family, **options)

    @property
    def _written(self) -> tuple[Mapping[str, str], tuple[str, ...]]:
        """What a saved fit needs to be an APIM again."""
        return self.variables, tuple(self._notes)

    @classmethod
    def _restored(
        cls, resolved: ResolvedModel, variables: Mapping[str, str], notes: tuple[str, ...]
    ) -> Self:
        model = cls._around(resolved)
        model.variables, model._notes = dict(variables), list(notes)
        return model

    def __repr__(self) -> str:
        kinds = [f"{name}: {kind}" for name, kind in self.variables.items()]
        lines = ["Actor–partner interdependence model", "", "Formula written"]
        lines += [f"  {text}" for text in self.formula.texts]
        lines += ["", "Variables", *wrapped([*kinds, *self._notes], "  ")]
        return printable("\n".join([*lines, "", super().__repr__()]))
