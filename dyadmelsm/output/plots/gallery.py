"""Which figures a report shows, and their captions."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from dyadmelsm.analysis.curves import KINDS, has_own_lines, tau_factors
from dyadmelsm.analysis.focus import factors_of, variables_of
from dyadmelsm.analysis.results import Results
from dyadmelsm.design.design import Design
from dyadmelsm.errors import FormulaError
from dyadmelsm.formula.syntax import Node
from dyadmelsm.output.plots.correlations import correlated_groupings
from dyadmelsm.output.plots.curves import centre_words
from dyadmelsm.output.plots.wording import Words, interval_words

type Entry = tuple[str, str, dict[str, Any]]

_MOST_OF_A_KIND = 3


def contents(fit: Results, words: Words, prob: float) -> Iterator[Entry]:
    """Each caption, with the method of ``fit.plot`` and its arguments. Some may not apply."""
    design, interval, at = fit.design, interval_words(prob), {"prob": prob}
    yield f"The coefficients, with {interval}s.", "coefficients", at
    with suppress(FormulaError):
        for term in fit.apim(prob)["term"].unique()[:_MOST_OF_A_KIND]:
            caption = f"Actor and partner effects of {words.terms[term]}."
            yield (
                f"{caption} An arrow is dashed if its interval holds 0.",
                "apim",
                {"term": term, **at},
            )
    for kind in KINDS:
        yield from (_lines(fit, words, x, kind, prob) for x in _predictors(design, KINDS[kind]))
    for grouping, name in {g: name for name, g in correlated_groupings(fit).items()}.items():
        groups = " and ".join(dict.fromkeys(effect.group for effect in grouping.effects))
        caption = f"Correlations of the random effects by {groups}, with their SDs on the diagonal."
        yield caption, "correlations", {"group": name, **at}
    for x in variables_of(tau_factors(design))[:_MOST_OF_A_KIND]:
        caption = f"The SDs of the random effects against {words.factor(x)}, with {interval}s."
        yield caption, "tau", {"x": str(x), **at}
    yield f"Each couple's residual correlation, with its {interval}.", "synchrony", at
    caption = "The answers and fitted values of the couple with the median number of answers."
    yield f"{caption} A gap is an occasion that was missed, or lacks a predictor.", "diary", {}
    if any(grouping.effects for grouping in design.groupings):
        yield "The first random effect under no, partial and complete pooling.", "shrinkage", {}


def _predictors(design: Design, part: str) -> list[Node]:
    """Those with random slopes; or else those that change within a person; or else any."""
    random = [e.column for g in design.groupings if g.steady for e in g.effects if e.part == part]
    fixed = design.predictors[part].columns
    changing = [c for c in fixed if len(c.pieces) == 1 and (c.key or c.latent)]
    found = factors_of(random) or factors_of(changing) or factors_of(fixed)
    return variables_of(found)[:_MOST_OF_A_KIND]


def _lines(fit: Results, words: Words, x: Node, kind: str, prob: float) -> Entry:
    own = f"each {words.unit}'s values and " * has_own_lines(fit, KINDS[kind])
    caption = (
        f"{words.answer(kind)} against {words.factor(x)}: {own}the {centre_words(fit, kind)} one, "
        f"with its {interval_words(prob)}. Other predictors are held at their averages."
    )
    return caption, "lines", {"x": str(x), "kind": kind, "prob": prob}
