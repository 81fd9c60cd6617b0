"""How a result that is a DataFrame says what it is, so that it can go into a paper.

Nothing here speaks of a row's place, so it all stays true when rows are selected or sorted.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import pandas as pd

NO_ROWS = "no rows"  # in `wording`: what stands in a table for which that is a finding


class About(dict[str, Any]):
    """A frame's ``attrs["about"]``. pandas copies that at every step, and writes it as JSON.

    So the items are plain, and the rest stays behind when a frame is stored or pickled. `model` is
    the specification and the design, which hold the user's data. `limits` are the intervals' lower
    ends as they were computed.
    """

    model: tuple[Any, Any] | None = None
    limits: frozenset[float] = frozenset()

    @classmethod
    def of(cls, table: pd.DataFrame) -> Self:
        about = table.attrs.get("about", {})
        return about if isinstance(about, cls) else cls(about if isinstance(about, dict) else {})

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


def _amended(table: pd.DataFrame, **items: Any) -> About:
    """A new one, since other frames may share the old."""
    old = About.of(table)
    new = table.attrs["about"] = About(old | items)
    new.model, new.limits = old.model, old.limits
    return new


def of_model[T: pd.DataFrame](
    table: T, spec: object, design: object, bayesian: bool, later: bool = False
) -> T:
    """The model puts the table's terms into words. `Results.table` calls this.

    `later` says that they are those of a later outcome's regression.
    """
    _amended(table, bayesian=bayesian, later=later).model = spec, design
    return table


def titled[T: pd.DataFrame](
    table: T,
    title: str,
    *names: object,
    prob: float | None = None,
    null: float | None = None,
    rows: Sequence[str] = (),
    wording: Mapping[str, str] | None = None,
    verbatim: Sequence[str] = (),
) -> T:
    """The same table, which `dm.table` and the report can now set.

    Parameters
    ----------
    title, names
        Such as ``"Simple slopes of {}", x``. Each name is put into words, with the user's labels.
    prob
        The probability of the intervals: `lower` and `upper`, or `x_lower` and `x_upper`.
    null
        An estimate is bold if its interval excludes this.
    rows
        The columns that tell the rows apart in a paper. By default the index does.
    wording
        Words for columns' names, and for our own values in those that tell rows apart. Common
        columns have theirs in `output/tables/frames.py`, and a term or variable needs none.
    verbatim
        Names of rows that the user chose, which are not put into other words.
    """
    about = _amended(
        table,
        title=title,
        names=list(map(str, names)),
        prob=None if prob is None else float(prob),
        null=null,
        rows=list(rows),
        index=[name for name in table.index.names if name],
        verbatim=list(verbatim),
        wording=dict(wording or {}),
    )
    if null is not None and "lower" in table:
        about.limits = frozenset(table["lower"].dropna())
    return table
