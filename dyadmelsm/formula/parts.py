"""The names of a model's parts: "sigma" for a sole outcome, and "sigma(na)" for one of several."""


def own_part(kind: str, variable: str) -> str:
    """The name of a part of one of several outcomes, or of a predictor's own model."""
    return f"{kind}({variable})"


def kind_of(part: str) -> str:
    return part.partition("(")[0]


def outcome_of(part: str) -> str:
    """Empty for a part of a sole outcome."""
    return part.partition("(")[2][:-1]


def qualified(part: str, outcome: str) -> str:
    """A sole outcome's part, as one of several. An item's has a name of its own already."""
    return part if outcome_of(part) else own_part(part, outcome)


def unqualified(part: str, outcome: str) -> str:
    return kind_of(part) if outcome_of(part) == outcome else part


def is_location(part: str) -> bool:
    """Whether it is a mean: the outcome's, or an item's."""
    return kind_of(part) in ("mu", "item")


def is_measurement(part: str) -> bool:
    """Whether it is an item's own level, or a log SD of error."""
    return kind_of(part) in ("item", "error")
