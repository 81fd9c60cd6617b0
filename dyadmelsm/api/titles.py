"""The titles of the results that fits give, the same for every kind of fit."""

from collections.abc import Callable, Mapping
from functools import wraps
from inspect import signature
from typing import Any

import pandas as pd

from dyadmelsm.display.about import titled

_OF_LEVELS = {"rows": ["group", "level", "part", "term"]}
_OF_PARAMETERS = {"wording": {"name": "Parameter"}}
_OF_SHARES = {"wording": {"name": "Coefficient"}}
_POOLING = {
    "fixed": "Fixed effect",
    "deviation": "Random effect",
    "unpooled_deviation": "Unpooled deviation",
}
_TITLES: dict[str, dict[str, Any]] = {
    "anova": {"title": "F tests"},
    "apim": {"title": "Actor and partner effects"},
    "bootstrap": {"title": "Parametric bootstrap", **_OF_PARAMETERS},
    "carry_over": {"title": "Carry-over in continuous time"},
    "distinguishability": {"title": "Tests of distinguishability"},
    "effects": {"title": "Individual coefficients", **_OF_LEVELS, "wording": _POOLING},
    "hypothesis": {"title": "Contrasts", "null": 0, "wording": {"name": "Contrast"}},
    "icc": {"title": "Intraclass correlations", **_OF_SHARES},
    "implied_slopes": {"title": "Same-occasion slopes that synchrony implies", "null": 0},
    "odds_ratios": {"title": "Odds ratios", "null": 1, "wording": {"estimate": "Odds ratio"}},
    "partner_differences": {"title": "Differences between partners", "null": 0, **_OF_PARAMETERS},
    "predict": {"title": "Predictions"},
    "probabilities": {"title": "Fitted probabilities", "wording": {"name": "Probability"}},
    "profile": {"title": "Profile-likelihood intervals", **_OF_PARAMETERS},
    "r2": {"title": "Explained variance", **_OF_SHARES},
    "shrinkage": {
        "title": "Coefficients under no, partial and complete pooling",
        "rows": ["group", "level", "term"],
        "wording": _POOLING,
    },
    "summary": {"title": "Estimates", **_OF_PARAMETERS},
    "variance_test": {"title": "Test of independence", **_OF_PARAMETERS},
}


def with_title[**P](method: Callable[P, pd.DataFrame]) -> Callable[P, pd.DataFrame]:
    """Gives what a method returns the title under the method's name, and the call's `prob`."""
    about, parameters = _TITLES[method.__name__], signature(method)

    @wraps(method)
    def call(*args: P.args, **kwargs: P.kwargs) -> pd.DataFrame:
        table = method(*args, **kwargs)
        bound = parameters.bind(*args, **kwargs)
        bound.apply_defaults()
        # A later outcome's methods take their fit's.
        prob = bound.arguments.get("prob") or getattr(args[0], "_prob", None)
        text = bound.arguments.get("text")
        named = list(table.index) if isinstance(text, Mapping) else []
        return titled(table, prob=prob, verbatim=named, **about)

    return call
