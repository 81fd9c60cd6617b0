"""The names of a model's parts: "sigma" for a sole outcome, and "sigma(na)" for one of several."""


def own_part(kind: str, variable: str) -> str:
    """The name of a part of one of several outcomes, or of a predictor's own model."""
    return f"{kind}({variable})"


def kind_of(part: str) -> str:
    return part.partition("(")[0]


def outcome_of(part: str) -> str:
    """Empty for a part of a sole outcome."""
    return part.partition("(")[2][:-1]
