"""What the methods' paragraphs share."""

from collections.abc import Callable, Iterable, Iterator

from dyadmelsm.design.design import Design
from dyadmelsm.design.real_persons import FOCAL
from dyadmelsm.errors import listing
from dyadmelsm.formula.syntax import Node
from dyadmelsm.output.tables.wording import TableWords

FAILED = "THE FIT HAS NOT CONVERGED, and its results must not be reported."


def every(items: Iterable[object]) -> str:
    """A list that is never cut short."""
    return listing(dict.fromkeys(items), most=10_000)


def for_each(
    wording: TableWords, sentences: Callable[[TableWords], Iterable[str]]
) -> Iterator[str]:
    """Each sentence once, after the outcomes of which it is true."""
    whose: dict[str, list[str]] = {}
    for own in wording.each:
        for sentence in sentences(own):
            whose.setdefault(sentence, []).append(own.outcome)
    for sentence, names in whose.items():
        which = "each outcome" if len(names) == len(wording.each) else every(names)
        if sentence.startswith("For "):
            yield sentence.replace(", ", f" of {which}, ", 1)
        elif sentence == FAILED:
            yield sentence
        else:
            yield f"For {which}, {sentence[0].lower()}{sentence[1:]}"


def named(name: str, wording: TableWords) -> str:
    """A column, in the user's words."""
    return wording.words.factor(Node("name", name))


def has_occasions(design: Design) -> bool:
    return design.dyadic and design.index.has_days


def pair_noun(design: Design) -> str:
    """A therapist and a client are no couple."""
    is_shared = any(grouping.name == str(FOCAL) for grouping in design.groupings)
    return "dyad" if is_shared else design.unit_noun
