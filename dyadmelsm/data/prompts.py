"""From the times of a day's rows to its numbered prompts.

Partners' stamps that are close become one occasion. Occasions are then numbered on a schedule, so
that a prompt which both missed leaves a gap. A schedule is a few cuts of the day into windows that
hold one occasion each. That covers fixed times, and random times within blocks.
Partners who answer at times of their own share no prompts, and their answers are numbered in order.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from dyadmelsm._util.arrays import Floats, Integers, Mask
from dyadmelsm.data.calendar import hour_in_words
from dyadmelsm.errors import listing

_MINUTE = 1 / 60
_GAP_IF_UNKNOWN = 3.0
_AT_ONCE = 1 / 30  # of the usual gap: partners' stamps this close are always one occasion
_APART = (
    "Partners answer at times of their own. partner(x) is the partner's latest answer of that day, "
    "and beep counts the answers of both."
)


@dataclass(frozen=True, eq=False)
class Stamps:
    """Each row's couple, member, day, and hours since that day began."""

    dyad: Integers
    member: Integers
    day: Integers
    hour: Floats

    def table(self) -> pd.DataFrame:
        """The rows by person, day and hour, with the `gap` since that person's last of the day."""
        rows = pd.DataFrame(vars(self)).sort_values(["dyad", "day", "member", "hour"])
        rows["couple_day"] = rows.groupby(["dyad", "day"]).ngroup()
        rows["gap"] = rows.groupby(["couple_day", "member"])["hour"].diff()
        return rows


@dataclass(frozen=True, eq=False)
class Prompts:
    beep: Integers
    schedule: tuple[float, ...] | None  # the cuts, if the whole study shares them
    together: bool  # whether partners' stamps are closer than chance would put them
    note: str


def once_a_day(stamps: Stamps) -> bool:
    """Whether this is a daily diary, if with a few second entries."""
    days = stamps.table().groupby(["couple_day", "member"])["hour"].agg(["size", "min", "max"])
    length = days["max"] - days["min"]
    several = (length > 15 * _MINUTE) | ((days["size"] > 3) & (length > 0))
    return bool(several.mean() <= 0.05 and (length == 0).mean() > 0.5)


def numbered(
    stamps: Stamps,
    day_starts: float,
    schedule: tuple[float, ...] | None = None,
    together: bool | None = None,
) -> Prompts:
    """`schedule` and `together` are read from the stamps, unless earlier rows settled them."""
    rows = stamps.table()
    gaps = rows["gap"][rows["gap"] > 0]
    usual = float(gaps.median()) if len(gaps) else _GAP_IF_UNKNOWN
    is_new = ~(rows["gap"] <= _longest_repeat(gaps, usual))
    rows["answer"] = is_new.cumsum()
    answers = rows[is_new].set_index("answer").sort_values(["couple_day", "hour"])
    with_last, together = _paired(answers, usual, together)
    answers["occasion"] = np.cumsum(~with_last) - 1
    occasions = answers.groupby("occasion").agg(
        dyad=("dyad", "first"),
        couple_day=("couple_day", "first"),
        hour=("hour", "mean"),
        member=("member", "mean"),
    )
    by_day = occasions.groupby("couple_day")
    occasions["before"] = by_day["hour"].shift()
    # One partner's answer and then the other's, which may be a late answer to the same prompt.
    occasions["may_be_late"] = (by_day["member"].diff().abs() == 1) & (
        occasions["hour"] - occasions["before"] < usual / 2
    )
    of_row = answers["occasion"].loc[rows["answer"].sort_index()].to_numpy()
    if not together:
        return Prompts(by_day.cumcount().to_numpy()[of_row] + 1, None, together, _APART)
    cuts = _shared_schedule(occasions) if schedule is None else np.array(schedule)
    if cuts is None:
        beep, note = _without_shared_schedule(occasions)
    else:
        beep = _on_schedule(occasions, cuts)
        times = occasions["hour"].groupby(beep).median()[: len(cuts) + 1] + day_starts
        note = f"Prompts: {len(cuts) + 1:,} a day, near {listing(map(hour_in_words, times), 12)}."
    return Prompts(beep[of_row], None if cuts is None else tuple(cuts.tolist()), together, note)


def _longest_repeat(gaps: pd.Series, usual: float) -> float:
    """A form sent twice leaves a tiny gap. Random times do too, but more that are a bit longer."""
    tiny = min(usual / 20, 5 * _MINUTE)
    is_set_apart = (gaps <= tiny).sum() > gaps.between(tiny, usual / 3, "right").sum()
    return tiny if is_set_apart else 0.0


def _paired(answers: pd.DataFrame, usual: float, together: bool | None) -> tuple[Mask, bool]:
    """Whether each answer is of one occasion with the last, and whether partners keep together."""
    by_day = answers.groupby("couple_day")
    distance = by_day["hour"].diff().where(by_day["member"].diff() != 0).fillna(np.inf).to_numpy()
    earlier, later = np.r_[np.inf, distance[:-1]], np.r_[distance[1:], np.inf]
    nearest = (distance < earlier) & (distance <= later) & (distance <= usual / 2)
    if not nearest.any():
        alone = answers.groupby("dyad")["member"].nunique().max() < 2
        return nearest, bool(alone) if together is None else together
    median, upper = np.quantile(distance[nearest], [0.5, 0.75])
    # Where stamps agree to the second, two that are half an hour apart are of different prompts.
    short = np.fmin(answers["gap"].quantile(0.05), usual)
    paired = nearest & (distance <= max(min(10 * upper, short / 2), 3 * upper, usual * _AT_ONCE))
    on_shared_days = (by_day["member"].transform("nunique") == 2).sum()
    if together is None:
        # Unrelated schedules put the nearest stamps about a quarter of the gap apart.
        together = bool(median <= usual / 8 and 2 * paired.sum() >= 0.2 * on_shared_days)
    return paired if together else nearest & (distance <= usual * _AT_ONCE), together


def _shared_schedule(occasions: pd.DataFrame) -> Floats | None:
    counts = occasions.groupby("couple_day").size()
    # An extra prompt on one day in a hundred makes no window of its own.
    spare = len(counts) // 100
    cuts = _cuts(occasions, spare)
    windows = len(cuts) + 1
    if (counts >= windows).sum() > spare and windows <= 4 * counts.mean():
        return cuts
    # Hardly anyone has a full day. Either many prompts were missed, or each has other windows.
    hours = occasions["hour"].to_numpy()
    window = pd.Series(np.searchsorted(cuts, hours))
    if window.groupby(occasions["dyad"]).nunique().median() < 0.9 * windows:
        return None
    return cuts if windows <= counts.max() or _stand_apart(hours, cuts) else None


def _cuts(occasions: pd.DataFrame, spare: int = 0) -> Floats:
    """The fewest cuts that part each day's occasions, each in the widest pause open to it."""
    hours, before = occasions["hour"].to_numpy(), occasions["before"].to_numpy()
    apart = ~np.isnan(before) & ~occasions["may_be_late"].to_numpy()
    starts, ends = before[apart], hours[apart]
    latest = _latest_cuts(starts, ends, spare)
    if spare and len(strict := _latest_cuts(starts, ends, 0)) == len(latest):
        latest, spare = strict, 0
    earliest = -_latest_cuts(-ends, -starts, spare)[::-1]
    times, cuts = np.unique(hours), []
    for low, high in zip(*np.searchsorted(times, [earliest, latest]), strict=True):
        widest = low + np.diff(times[low : high + 1]).argmax()
        cuts.append(times[widest : widest + 2].mean())
    return np.unique(cuts)


def _latest_cuts(starts: Floats, ends: Floats, spare: int) -> Floats:
    """Greedy interval stabbing: a window ends before it would hold over `spare` whole intervals."""
    order = np.argsort(ends)
    cuts, held = [-np.inf], 0
    for start, end in zip(starts[order].tolist(), ends[order].tolist(), strict=True):
        held += start >= cuts[-1]
        if held > spare:
            cuts.append(end)
            held = 0
    return np.array(cuts[1:])


def _stand_apart(hours: Floats, cuts: Floats) -> bool:
    """Whether the pauses between windows are longer than the windows, but for a few stragglers."""
    times = np.sort(hours)
    ends = np.r_[0, np.searchsorted(times, cuts), len(times)]
    stragglers = np.diff(ends) // 20
    first, last = times[ends[:-1] + stragglers], times[ends[1:] - 1 - stragglers]
    width, pause = last - first, first[1:] - last[:-1]
    return bool((pause > np.maximum(width[1:], width[:-1])).all())


def _on_schedule(occasions: pd.DataFrame, cuts: Floats) -> Integers:
    window = pd.Series(np.searchsorted(cuts, occasions["hour"]) + 1, occasions.index)
    late = occasions["may_be_late"] & (window.diff() == 0)
    late &= ~late.shift(fill_value=False)
    return _in_windows(window, ~late, occasions["couple_day"], len(cuts) + 1)


def _in_windows(
    window: pd.Series, is_new: pd.Series, day: pd.Series, windows: int | pd.Series
) -> Integers:
    """The windows' numbers. Where two occasions share one, they spread into the free ones."""
    rank = is_new.groupby(day).cumsum()
    free = (windows - rank.groupby(day).transform("max")).clip(lower=0)
    missed = np.minimum((window - rank).groupby(day).cummax(), free)
    return (rank + missed).to_numpy(np.intp)


def _without_shared_schedule(occasions: pd.DataFrame) -> tuple[Integers, str]:
    """Numbers from each couple's own schedule, or else from even gaps, or else in order."""
    day, dyad = occasions["couple_day"], occasions["dyad"]
    own = [_own_windows(each) for _, each in occasions.groupby("dyad")]
    window = pd.Series(np.concatenate(own))
    has_schedule = window > 0
    # Among many that have none, a few diaries seem to have a schedule by chance.
    has_schedule &= has_schedule.mean() >= 0.5
    windows = window.groupby(dyad).transform("max")
    steps = _even_steps(occasions["hour"] - occasions["before"])
    each = pd.Series(1, occasions.index)
    beep = np.where(
        has_schedule,
        _in_windows(window, each, day, windows),
        (each if steps is None else steps).groupby(day).cumsum(),
    )
    on_own = "Prompts are numbered on each diary's own schedule."
    if has_schedule.all():
        return beep, on_own
    which = "Prompts"
    if has_schedule.any():
        others = dyad[~has_schedule].nunique()
        which = f"{on_own} In {others:,} of them, prompts"
    if steps is not None:
        return beep, f"{which} are evenly spaced, and numbered from the day's first row."
    return beep, (
        f"{which} keep no schedule and are numbered in order, so one without a row leaves no "
        "gap. Keep the rows of missed prompts, or pass day= and beep=."
    )


def _own_windows(occasions: pd.DataFrame) -> Integers:
    """Each of one couple's occasions' window, from 1; or 0 if its days show no schedule."""
    hours = occasions["hour"].to_numpy()
    counts = np.unique(occasions["couple_day"].to_numpy(), return_counts=True)[1]
    if len(counts) > 1:
        cuts = _cuts(occasions)
        if len(cuts) < counts.max() or _stand_apart(hours, cuts):
            return np.searchsorted(cuts, hours) + 1
    return np.zeros(len(hours), np.intp)


def _even_steps(gaps: pd.Series) -> pd.Series | None:
    """Each gap as a whole number of the shortest usual one, if nearly all are that."""
    known = gaps.dropna()
    if not len(known):
        return None
    short = known.quantile(0.25, interpolation="lower")
    steps = gaps / known[known.between(0.6 * short, 1.4 * short)].median()
    whole = steps.round().clip(lower=1)
    if ((steps - whole).abs() > 0.25).sum() > 0.05 * len(known):
        return None
    return whole.fillna(1).astype(np.intp)
