"""Rows to predict, set among the fitted ones so that lags and partners can be looked up."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from dyadmelsm._util.arrays import Integers, Mask
from dyadmelsm._util.steady import changes_within
from dyadmelsm.data.dyad_data import DyadData
from dyadmelsm.design.design import Design
from dyadmelsm.design.feedback import Feed, feeds, lag_factors
from dyadmelsm.design.other_rows import Part, on_rows
from dyadmelsm.design.rows import model_rows, used_columns
from dyadmelsm.design.specification import Specification
from dyadmelsm.errors import DataError
from dyadmelsm.formula.outcome import outcome_column
from dyadmelsm.io.columns import categories, column, numbers, respelled
from dyadmelsm.io.readers import Source, read_table

_ASKED = "<position asked>"


@dataclass(frozen=True, eq=False)
class NewRows:
    part: Part
    asked: Integers  # for each row of the part, its position in the new table, or -1 for history
    answered: Mask  # whether any of its outcomes is known
    feeds: list[Feed]
    labels: pd.DataFrame  # the new table's keys, under its own index


def new_rows(spec: Specification, design: Design, source: Source | DyadData) -> NewRows:
    used = used_columns(spec.formula, spec.data)
    fitted = spec.data.frame if isinstance(spec.data, DyadData) else spec.data
    # Among a few new rows, nothing else shows that the id 1.10 is not the number 1.1.
    ids = [name for name in used if not pd.api.types.is_numeric_dtype(fitted[name])]
    new = source.frame if isinstance(source, DyadData) else read_table(source, ids=ids)
    new = respelled(new, used)
    index = source.index if isinstance(source, pd.DataFrame) else new.index
    if not len(new):
        raise DataError("There are no rows to predict. Pass some, or none for the fitted rows.")
    if isinstance(spec.data, DyadData):
        keys = [name for name in spec.data.keys.declared.values() if name in new.columns]
        return _of_pairs(spec, spec.data, design, new, new[keys].set_axis(index))

    # Without its column a grouping's level is new in each row, and the outcome is not needed.
    groups = [f.value for g in design.groupings if g.term for f in g.term.factors]
    absent: dict[str, object] = {
        name: [f"new {i}" for i in range(len(new))] for name in groups if name not in new
    }
    absent |= {
        p.value: np.nan for p in spec.formula.outcome.walk() if p.is_name and p.value not in new
    }
    labels = new[[name for name in dict.fromkeys(groups) if name in new]].set_axis(index)
    rows = model_rows(
        spec.formula,
        new.assign(**absent),
        spec.formula,
        type(design.family),
        design,
        np.ones(len(new), bool),
    )
    return NewRows(
        on_rows(design, rows), rows.positions, ~np.isnan(rows.answers.values), [], labels
    )


def following_days(data: DyadData | pd.DataFrame, design: Design, days: int) -> pd.DataFrame:
    """The keys of each fitted person's next days, counted from the couple's last."""
    if not isinstance(data, DyadData) or data.keys.day is None or data.index.has_beeps:
        raise DataError(
            "days= needs a diary with one answer a day. Pass the rows as data= instead."
        )
    if not isinstance(days, int | np.integer) or days < 1:
        raise ValueError(f"days must be a whole number of at least 1, not {days!r}.")
    keys, frame = data.keys, data.frame
    dated = not pd.api.types.is_numeric_dtype(frame[keys.day])
    when = pd.to_datetime(frame[keys.day], format="ISO8601") if dated else frame[keys.day]
    last = frame.assign(**{str(keys.day): when.groupby(data.index.dyad).transform("max")})
    persons = last.iloc[design.rows][list(keys.declared.values())].drop_duplicates()
    step = pd.Timedelta(days=1) if dated else 1
    ahead = [
        persons.assign(**{str(keys.day): persons[keys.day] + n * step}) for n in range(1, days + 1)
    ]
    return pd.concat(ahead).sort_index(kind="stable").reset_index(drop=True)


def _of_pairs(
    spec: Specification, fitted: DyadData, design: Design, new: pd.DataFrame, labels: pd.DataFrame
) -> NewRows:
    data = _among_fitted(spec, fitted, new)
    frame, index = data.frame, data.index
    asked = frame[_ASKED].fillna(-1).to_numpy(dtype=int)
    names, answered = _outcome_columns(spec), np.zeros(len(frame), bool)
    for name in names:
        answered |= frame[name].notna().to_numpy() if name else True
    wanted = np.isin(index.dyad, index.dyad[asked >= 0]) & ((asked >= 0) | answered)

    # An answer still to come gets a stand-in, which simulation then replaces wherever it feeds.
    linear, held = lag_factors(spec, design)
    to_come = (asked >= 0) & ~answered & bool(linear and not held and not design.conditional)
    if to_come.any():
        answers = numbers(frame[names[0]])
        typical = (
            pd.Series(answers).groupby(index.person).transform("mean").fillna(np.nanmean(answers))
        )
        data = data._with_values(
            frame.assign(**{str(names[0]): np.where(to_come, typical, answers)})
        )
    families = [type(outcome.family) for outcome in design.outcomes]
    while True:
        rows = model_rows(spec.formula, data, spec.formula, families, design, wanted)
        never = to_come.copy()
        never[rows.positions] = False
        stranded = np.zeros(len(frame), bool)
        for use, _ in linear.values():
            stranded |= np.append(never, False)[index.earlier_row(use.lag, use.of_partner)]
        if not (stranded & wanted).any():
            break
        wanted &= ~stranded
    part = on_rows(design, rows)
    lacking = np.isnan([outcome.values for outcome in part.design.outcomes]).all(axis=0)
    known = answered[rows.positions] & ~lacking
    return NewRows(part, asked[rows.positions], known, feeds(part.design, rows, linear), labels)


def _outcome_columns(spec: Specification) -> list[str | None]:
    """Those of a latent outcome are its items'."""
    formulas = spec.formula.each
    items = [x.value for each in formulas for item in each.items for x in item.walk() if x.is_name]
    return [*(outcome_column(each.outcome) for each in formulas if not each.items), *items]


def _among_fitted(spec: Specification, fitted: DyadData, new: pd.DataFrame) -> DyadData:
    """Both tables as one. A column that the new one lacks comes from the same row, or person."""
    keys, old = fitted.keys, fitted.frame
    needed = used_columns(spec.formula, fitted)
    if keys.unit not in new.columns:
        filler = {
            n: old[n].iloc[0] for w, n in keys.declared.items() if w != "partner" and n not in new
        }
        ids = [name for name in (keys.dyad, keys.person) if name in filler]
        new = new.assign(**filler | {key: [f"new {i}" for i in range(len(new))] for key in ids})
    given = [name for name in needed if name in new.columns]
    new = pd.DataFrame(
        {name: column(new, name) for name in dict.fromkeys([*keys.declared.values(), *given])}
    )
    fitted._with_rows(new)

    both = pd.concat([old[needed], new.assign(**{_ASKED: np.arange(len(new))})], ignore_index=True)
    for word, name in keys.declared.items():
        if word in ("dyad", "partner", "person"):
            before, after = (categories(table[name]).rename_categories(str) for table in (old, new))
            both[name] = pd.api.types.union_categoricals(
                [x.as_unordered() for x in (before, after)]
            )
    data = fitted._with_rows(both, duplicates="last")
    first = fitted._with_rows(both, duplicates="first")
    was = first.frame[_ASKED].isna().to_numpy()
    unmoved = np.array_equal(first.index.clock[was], fitted.index.clock)
    if (
        not unmoved
        or not np.array_equal(first.index.member[was], fitted.index.member)
        or data.index.roles != fitted.index.roles
    ):
        raise DataError(
            "The new rows give a fitted person another role or id, or a fitted row another day. "
            "Give roles, ids and days as in the fitted data, with new ids for those who are new."
        )
    frame, outcomes = data.frame, _outcome_columns(spec)
    for name in set(needed) - set(given):
        values = first.frame[name]
        if name not in outcomes and not changes_within(old[name], fitted.index.person):
            values = values.groupby(data.index.person).transform("first")
        frame[name] = values.array
    return data._with_values(frame)
