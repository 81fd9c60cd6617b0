"""What a planned study tests: parameters, hypotheses about them, and the effects of a mediation."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from dyadmelsm.analysis.contrasts import Contrast, hypotheses
from dyadmelsm.analysis.mediation import Mediation, Row
from dyadmelsm.density.parameter_values import named_values
from dyadmelsm.design.design import Design
from dyadmelsm.design.other_rows import equations
from dyadmelsm.errors import FormulaError, suggestion
from dyadmelsm.formula.coding import RUN_START


@dataclass(frozen=True)
class Targets:
    """All by name, since each replicate has a design of its own."""

    parameters: tuple[str, ...] = ()
    statements: Mapping[str, str] = field(default_factory=dict)  # by name, as in hypothesis()
    effects: tuple[str, ...] = ()  # rows of the mediation
    mediation: tuple[Any, ...] = ()  # x, m, y and perhaps at

    @classmethod
    def of(
        cls, design: Design, data: Any, given: Mapping[str, float], test: Any, mediation: Any
    ) -> Self:
        targets = cls(mediation=() if mediation is None else _checked(mediation))
        rows = {row.contrast.name: row for row in targets._rows(design, data)}
        if rows and test is None:
            indirect = (name for name, row in rows.items() if row.labels["effect"] == "indirect")
            return replace(targets, effects=tuple(indirect))
        if isinstance(test, Mapping):
            hypotheses(design, test)
            return replace(targets, statements={str(name): text for name, text in test.items()})
        keys = _listed(given if test is None else test)
        free, statements = design.parameters[: design.n_free], {}
        named: dict[str, float] = {}
        for key in (key for key in dict.fromkeys(keys) if key not in rows):
            try:
                named |= named_values(design, {key: 0.0})
            except FormulaError:
                if _is_statement(design, key):
                    statements[key] = key
                elif rows and ":" in str(key):
                    advice = suggestion(key, [*rows, *design.names])
                    raise FormulaError(f'There is no effect "{key}". {advice}') from None
                else:
                    raise
        levels = ("Intercept", str(RUN_START))
        slopes = [p.name for p in free if p.kind == "coef" and p.term not in levels]
        targets = replace(
            targets,
            parameters=tuple([p.name for p in free if p.name in named] if keys else slopes),
            statements=statements,
            effects=tuple(name for name in rows if name in keys),
        )
        if not targets.names:
            raise FormulaError("There is nothing to test. Name parameters in effects= or test=.")
        return targets

    @property
    def names(self) -> list[str]:
        return [*self.parameters, *self.statements, *self.effects]

    def stated(self, design: Design) -> list[Contrast]:
        return hypotheses(design, self.statements) if self.statements else []

    def derived(
        self, design: Design, data: Any, each: Sequence[Design] | None = None
    ) -> list[Contrast]:
        """Those that are no parameters. `each` has the outcomes' designs as they were fitted."""
        rows = (row.contrast for row in self._rows(design, data, each))
        return [
            *self.stated(design),
            *(contrast for contrast in rows if contrast.name in self.effects),
        ]

    def _rows(self, design: Design, data: Any, each: Sequence[Design] | None = None) -> list[Row]:
        if not self.mediation:
            return []
        x, m, y, *at = self.mediation
        return Mediation.of(design, each or equations(design), data, x, m, y).rows(*at)


def _checked(mediation: Any) -> tuple[Any, ...]:
    if not isinstance(mediation, tuple | list) or len(mediation) not in (3, 4):
        raise ValueError(f'mediation is three names, as in ("x", "m", "y"), not {mediation!r}.')
    for at in mediation[3:]:
        if not isinstance(at, Mapping) or any(value is None for value in at.values()):
            raise ValueError(f'Give the moderators\' values, as in {{"z": [-1, 1]}}, not {at!r}.')
    return tuple(mediation)


def _listed(test: str | Iterable[str]) -> list[str]:
    """Semicolons separate the statements of one string, as in `hypotheses`. A list holds one each."""
    given = test.split(";") if isinstance(test, str) else test
    return [piece.strip() for piece in given if piece.strip()]


def _is_statement(design: Design, key: str) -> bool:
    """One that plainly is meant as a hypothesis raises its own error."""
    try:
        return bool(hypotheses(design, [key]))
    except FormulaError:
        if re.search(r"\s[-+*/<>=]=?\s", key) and ": " not in key:
            raise
        return False
