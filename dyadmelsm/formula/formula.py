"""A model's formulas, parsed."""

from difflib import get_close_matches

from dyadmelsm._util.arguments import checks_arguments
from dyadmelsm.errors import FormulaError, suggestion
from dyadmelsm.formula.algebra import INTERCEPT, RightSide, right_side
from dyadmelsm.formula.items import is_scale, measured, read_items
from dyadmelsm.formula.parts import own_part
from dyadmelsm.formula.syntax import Node, parse

OTHER_PARTS = ("sigma", "error", "zero", "rho", "tau_mu", "tau_sigma")
_NO_PARTS = ("mu", "tau", "nu", "alpha")
MAX_OUTCOMES = 8


@checks_arguments
class Formula:
    """The formula of the mean, then any of ``sigma``, ``zero``, ``rho``, ``tau_mu`` and ``tau_sigma``.

    A further formula with a column on the left adds an outcome. ``sigma(y) ~ ...`` is then the part
    of the outcome ``y``, and a bare ``sigma ~ ...`` that of each outcome without one of its own.
    ``y =~ a + b + c`` makes ``y`` the latent state behind these items, and ``error ~ ...`` is the
    log SD of measurement error.

    >>> Formula("y ~ x + (1 | person)", "sigma ~ x + (1 | person)")
    Formula('y ~ x + (1 | person)', 'sigma ~ x + (1 | person)')
    """

    equations: tuple["Formula", ...] = ()  # each of several outcomes' formulas, as if it were alone

    items: tuple[Node, ...] = ()  # that measure the outcome, if it is latent
    by_role: tuple[Node, ...] = ()  # those of them whose loading differs by role

    def __init__(self, main: str, *others: str) -> None:
        scales = [text for text in (main, *others) if is_scale(text)]
        if scales:
            main, *rest = _with_means(scales, [x for x in (main, *others) if not is_scale(x)])
            others = tuple(rest)
        self.left, mean = _sides(main)
        self.outcome, self.trials = _successes_and_trials(self.left)
        if not (self.outcome.is_name or self.outcome.kind == "call"):
            raise FormulaError(f'The outcome "{self.outcome}" must be one column, or I(...).')
        sides = [_sides(text) for text in others]
        self.texts = tuple(" ".join(text.split()) for text in (main, *others))
        self.parts: dict[str, RightSide] = {"mu": mean}
        self.equations = _equations(self.texts, scales)
        self.texts += tuple(" ".join(text.split()) for text in scales)
        self.items, self.by_role = (), ()
        if scales and not self.equations:
            self.items, self.by_role = read_items(scales[0])
        if self.equations:
            self.parts = {
                own_part(part, str(each.outcome)): side
                for each in self.equations
                for part, side in each.parts.items()
            }
        for left, right in () if self.equations else sides:
            _check_part(left.value, right, self.parts)
            self.parts[left.value] = right

    @property
    def each(self) -> tuple["Formula", ...]:
        """A formula for each outcome."""
        return self.equations or (self,)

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
        lefts = [node for each in self.each for node in (each.left, *each.items)]
        pieces = (piece for node in (*lefts, *self.factors) for piece in node.walk())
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


def _with_means(scales: list[str], texts: list[str]) -> list[str]:
    """The other formulas, once each latent outcome is known to have one."""
    outcomes, names = [str(_sides(text)[0]) for text in texts], [*map(measured, scales)]
    for name in names:
        if names.count(name) > 1:
            raise FormulaError(f'There are two lists of items for "{name}". Join them into one.')
        if name not in outcomes:
            raise FormulaError(
                f'"{name}" has items and no formula. Add "{name} ~ 1 + (1 | person)".'
            )
    return texts


def _equations(texts: tuple[str, ...], scales: list[str]) -> tuple[Formula, ...]:
    """Each outcome's formulas, if there are several outcomes."""
    lefts = [_sides(text)[0] for text in texts]
    means: dict[str, str] = {}
    for number, (left, text) in enumerate(zip(lefts, texts, strict=True)):
        if number and _is_part(left):
            continue
        if (name := str(_successes_and_trials(left)[0])) in means:
            raise FormulaError(f'There are two formulas for "{name}". Join them into one.')
        means[name] = text
    if len(means) > MAX_OUTCOMES:
        raise FormulaError(
            f"There are {len(means)} outcomes; the limit is {MAX_OUTCOMES}. Remove some formulas."
        )
    parts = [(left, text) for left, text in zip(lefts, texts, strict=True)][1:]
    parts = [(left, text) for left, text in parts if _is_part(left)]
    for left, _ in parts:
        if not left.is_name and (len(left.args) != 1 or str(left.args[0]) not in means):
            asked = ", ".join(map(str, left.args))
            raise FormulaError(f'In "{left}", "{asked}" is no outcome. {suggestion(asked, means)}')
    if len(means) == 1:
        return ()

    def of_outcome(name: str) -> list[str]:
        own = [(left, text) for left, text in parts if left.args and str(left.args[0]) == name]
        named = {left.value for left, _ in own}
        own += [(left, text) for left, text in parts if left.is_name and left.value not in named]
        return [*(text for _, text in own), *(text for text in scales if measured(text) == name)]

    return tuple(Formula(text, *of_outcome(name)) for name, text in means.items())


def _is_part(left: Node) -> bool:
    """Or else it is an outcome. A name that is nearly a part's is taken for a slip."""
    if left.kind == "call" and not left.is_call(*OTHER_PARTS):
        return False
    name = str(left.value)
    if name not in OTHER_PARTS and get_close_matches(name, (*OTHER_PARTS, *_NO_PARTS), cutoff=0.8):
        raise FormulaError(
            f'"{name}" is not a part of the model. {suggestion(name, OTHER_PARTS)} If it is a '
            "further outcome, put its formula first."
        )
    return name in OTHER_PARTS


def _successes_and_trials(left: Node) -> tuple[Node, Node | None]:
    if not left.is_call("p", "prop", "proportion"):
        return left, None
    if len(left.args) != 2 or any(arg.kind == "keyword" for arg in left.args):
        raise FormulaError(f'"{left}" takes the successes and then the trials, as in p(k, n).')
    return left.args[0], left.args[1]


def _check_part(part: str, right: RightSide, earlier: dict[str, RightSide]) -> None:
    if part in earlier:
        raise FormulaError(f'There are two formulas for "{part}". Join them into one.')
    if right.ar:
        raise FormulaError(f'ar(1) stands in the formula of "{part}". Move it to the mean\'s.')
    if right.offsets:
        raise FormulaError(f'An offset stands in the formula of "{part}". Only the mean takes one.')
    if part == "zero" and not right.terms:
        raise FormulaError('"zero ~ 0" would fix the share of zeros at a half. Keep the intercept.')
    if part in ("sigma", "error") and not right.terms:
        raise FormulaError(f'"{part} ~ 0" would fix the typical SD at 1. Keep the intercept.')
    if part.startswith("tau_") and (right.brackets or INTERCEPT not in right.terms):
        raise FormulaError(
            f'"{part}" keeps its intercept and takes no random effects: "{part} ~ x".'
        )
