"""A model's formulas, parsed."""

from dyadmelsm.errors import FormulaError, suggestion
from dyadmelsm.formula.algebra import INTERCEPT, RightSide, right_side
from dyadmelsm.formula.syntax import Node, parse

OTHER_PARTS = ("sigma", "zero", "rho", "tau_mu", "tau_sigma")


class Formula:
    """The formula of the mean, then any of ``sigma``, ``zero``, ``rho``, ``tau_mu`` and ``tau_sigma``.

    >>> Formula("y ~ x + (1 | person)", "sigma ~ x + (1 | person)")
    Formula('y ~ x + (1 | person)', 'sigma ~ x + (1 | person)')
    """

    def __init__(self, main: str, *others: str) -> None:
        self.left, mean = _sides(main)
        self.outcome, self.trials = _successes_and_trials(self.left)
        self.texts = tuple(" ".join(text.split()) for text in (main, *others))
        if not (self.outcome.is_name or self.outcome.kind == "call"):
            raise FormulaError(f'The outcome "{self.outcome}" must be one column, or I(...).')
        self.parts: dict[str, RightSide] = {"mu": mean}
        for text in others:
            left, right = _sides(text)
            _check_part(str(left), right, self.parts)
            self.parts[str(left)] = right

    @property
    def factors(self) -> list[Node]:
        return list(dict.fromkeys(f for side in self.parts.values() for f in side.factors))

    @property
    def grouping_names(self) -> list[str]:
        groups = (f for side in self.parts.values() for b in side.brackets for f in b.group.factors)
        return [piece.value for node in groups for piece in node.walk() if piece.is_name]

    @property
    def names(self) -> list[str]:
        """Every name that may stand for a column."""
        pieces = (piece for node in (self.left, *self.factors) for piece in node.walk())
        return [*(piece.value for piece in pieces if piece.is_name), *self.grouping_names]

    def __repr__(self) -> str:
        return f"Formula({', '.join(map(repr, self.texts))})"

    def __str__(self) -> str:
        return "\n".join(self.texts)


def as_formula(formula: object) -> Formula:
    """A Formula from itself, a string or a `bambi.Formula`."""
    if isinstance(formula, Formula):
        return formula
    if hasattr(formula, "main") and hasattr(formula, "additionals"):
        return Formula(formula.main, *formula.additionals)
    if isinstance(formula, str):
        return Formula(formula)
    raise FormulaError(
        f"A formula is a string or a dm.Formula(main, *others), not a {type(formula).__name__}."
    )


def _sides(text: str) -> tuple[Node, RightSide]:
    if not isinstance(text, str):
        raise FormulaError(
            f"Pass each formula as a string of its own, not a {type(text).__name__}."
        )
    tree = parse(text)
    if not tree.is_operator("~") or tree.args[0].is_operator("~"):
        raise FormulaError(f'"{text}" must have one ~, as in "y ~ x".')
    return tree.args[0], right_side(tree.args[1])


def _successes_and_trials(left: Node) -> tuple[Node, Node | None]:
    if not left.is_call("p", "prop", "proportion"):
        return left, None
    if len(left.args) != 2 or any(arg.kind == "keyword" for arg in left.args):
        raise FormulaError(f'"{left}" takes the successes and then the trials, as in p(k, n).')
    return left.args[0], left.args[1]


def _check_part(part: str, right: RightSide, earlier: dict[str, RightSide]) -> None:
    if part not in OTHER_PARTS:
        raise FormulaError(f'"{part}" is not a part of the model. {suggestion(part, OTHER_PARTS)}')
    if part in earlier:
        raise FormulaError(f'There are two formulas for "{part}". Join them into one.')
    if right.ar:
        raise FormulaError(f'ar(1) stands in the formula of "{part}". Move it to the mean\'s.')
    if right.offsets:
        raise FormulaError(f'An offset stands in the formula of "{part}". Only the mean takes one.')
    if part == "zero" and not right.terms:
        raise FormulaError('"zero ~ 0" would fix the share of zeros at a half. Keep the intercept.')
    if part == "sigma" and not right.terms:
        raise FormulaError('"sigma ~ 0" would fix the typical SD at 1. Keep the intercept.')
    if part.startswith("tau_") and (right.brackets or INTERCEPT not in right.terms):
        raise FormulaError(f'"{part}" keeps its intercept and takes no brackets: "{part} ~ x".')
