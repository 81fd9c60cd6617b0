"""The methods paragraph's sentences on the scores that a model uses."""

from collections.abc import Iterator

from dyadmelsm.data.dyad_data import DyadData
from dyadmelsm.errors import counted
from dyadmelsm.output.report.sentences import named
from dyadmelsm.output.tables.wording import TableWords

_SOURCES = "Cranford et al. (2006) and Geldhof et al. (2014)"


def score_sentences(wording: TableWords) -> Iterator[str]:
    spec = wording.fitted.results.spec
    scores = spec.data._scores if isinstance(spec.data, DyadData) else {}
    for name in dict.fromkeys(spec.formula.names):
        if (score := scores.get(name)) is None or not score.coefficients:
            continue
        items = score.items
        mirrored = f", {len(items.reverse)} of them reversed" if items.reverse else ""
        yield f"The score {named(name, wording)} was the mean of {counted(len(items.names), 'item')}{mirrored}."
        whose = " and ".join(
            f"for {wording.role(role)} ({score.in_words(role)})"
            if role
            else f"({score.in_words(role)})"
            for role in score.coefficients
        )
        complete = " with every item answered" if score.incomplete else ""
        is_diary = any("Rc" in own for own in score.coefficients.values())
        method = f", following {_SOURCES}" if is_diary else ""
        yield f"We estimated its reliability{complete} {whose}{method}."
