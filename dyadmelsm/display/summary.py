"""A fit's summary as it prints: in sections, with partners side by side."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from dyadmelsm.display.grid import Grid, Line, Widths
from dyadmelsm.display.sections import WIDTH, Section
from dyadmelsm.errors import counted, listing

type Row = dict[str, Any]  # of the summary, with "" for a label that is missing
type Rows = dict[str, list[Row]]  # by heading

_PARTS = {
    "mu": "the mean",
    "sigma": "log(sigma)",
    "rho": "atanh(rho)",
    "zero": "the log odds of a zero",
}
_FIXED, _TAU = "Fixed effects", "Log SDs of the random effects"
_RANDOM, _RESIDUAL = "SDs of the random effects", "Residuals"
_MEASUREMENT, _OTHER, _CORRELATIONS = "Measurement model", "Other parameters", "Correlations"
_ADDED = "Added in PyMC"
_ORDER = (_FIXED, _TAU, _RANDOM, _RESIDUAL, _OTHER, _ADDED, _MEASUREMENT, _CORRELATIONS)
_HEADINGS = {
    "estimate": "Est.",
    "std_error": "SE",
    "df": "df",
    "statistic": "t",
    "p_value": "p",
    "fmi": "FMI",
    "p_direction": "pd",
    "r_hat": "R-hat",
    "ess_bulk": "ESS",
}
_ON_ITS_SCALE = ("estimate", "std_error", "lower", "upper")
_STANDARDISED = ("standardised", "standardised_lower", "standardised_upper")
_COLUMNS = (*_ON_ITS_SCALE, "df", "statistic", "p_value", "fmi", "p_direction", "r_hat", "ess_bulk")
# What is left out, in turn, until the lines fit.
_LEFT_OUT = (
    (),
    ("statistic", "r_hat", "ess_bulk"),
    ("statistic", "r_hat", "ess_bulk", "df", "fmi"),
)
_LEAST_LABEL = 12
_MOST_LISTED = 3  # correlations of one grouping; more make a matrix
_ON_REQUEST = """summary().query("kind == 'cor'")"""


def summary_sections(frame: pd.DataFrame, prob: float, roles: Sequence[str]) -> list[Section]:
    """The last holds the legend."""
    labels = [name for name in frame if not pd.api.types.is_numeric_dtype(frame[name])]
    rows = frame.fillna(dict.fromkeys(labels, "")).reset_index(names="name").to_dict("records")
    matrices, listed = _correlations(rows, roles)
    by_heading: Rows = {}
    for row in (row for row in rows if not _is_pair(row) or row["name"] in listed):
        by_heading.setdefault(_heading(row), []).append(row)
    order = sorted(by_heading, key=lambda x: [x.startswith(y) for y in _ORDER].index(True))
    ends = {"lower": f"{50 - 50 * prob:g}%", "upper": f"{50 + 50 * prob:g}%"}
    headings = _HEADINGS | ends | {"standardised": "Est."}
    headings |= {f"standardised_{end}": text for end, text in ends.items()}
    if "df" in frame and not (frame["df"] < math.inf).any():
        headings["statistic"] = "z"
        frame = frame.drop(columns="df")
    columns = [name for name in _COLUMNS if name in frame]
    sections, shown = _tables({x: by_heading[x] for x in order}, columns, headings, roles)
    if "standardised" in frame:
        slopes: Rows = {}
        for row in (row for row in rows if not math.isnan(row["standardised"])):
            slopes.setdefault(f"{_heading(row)}, standardised", []).append(row)
        in_sds = [name for name in _STANDARDISED if name in frame]
        sections += _tables(slopes, in_sds, headings, roles)[0] if slopes else []
    return [*sections, *matrices, Section(lines=list(_legend(frame, shown, bool(matrices))))]


def _is_pair(row: Row) -> bool:
    return row["kind"] == "cor" and bool(row["part2"])


def _heading(row: Row) -> str:
    part = row["part"].partition("(")[0]
    if row["kind"] == "added":
        return _ADDED
    if _is_pair(row):
        return _CORRELATIONS
    if part in ("item", "error"):
        return _MEASUREMENT
    if row["kind"] == "coef" and part in _PARTS:
        outcome = f" of {row['outcome']}" if row.get("outcome") else ""
        return f"{_FIXED} on {_PARTS[part]}{outcome}"
    if part.startswith("tau_"):
        return _TAU
    if row["group"] == "residual" or row["term"] == "ar(1)":
        return _RESIDUAL
    return f"{_RANDOM} by {row['group']}" if row["kind"] == "sd" else _OTHER


def _label(row: Row, role: str) -> str:
    if (heading := _heading(row)).startswith(_FIXED):
        return row["term"]
    if heading.startswith(_RANDOM):
        return _effect(row, "", roles=())
    before, found, after = row["name"].rpartition(f"[{role}]")
    return before + after if found else after


def _tables(
    by_heading: Rows, columns: Sequence[str], headings: dict[str, str], roles: Sequence[str]
) -> tuple[list[Section], list[str]]:
    """The first layout that fits, and the columns that it shows."""

    def laid_out(shown: list[str], gap: int, across: int) -> tuple[dict[str, list[Line]], Widths]:
        head = [headings[name] for name in shown]
        lines = {
            heading: list(_lines(rows, head, lambda row: _cells(row, shown), roles, across))
            for heading, rows in by_heading.items()
        }
        return lines, Widths.of([line for own in lines.values() for line in own], gap)

    across = len(roles) or 1
    choices = [(left_out, gap, across) for left_out in _LEFT_OUT[across > 1 :] for gap in (2, 1)]
    for left_out, gap, blocks in [*choices, (_LEFT_OUT[-1], 1, 1)]:
        shown = [name for name in columns if name not in left_out]
        lines, widths = laid_out(shown, gap, blocks)
        room = WIDTH - widths.total(blocks) + widths.label
        # Other labels may stand above their numbers.
        deciding = (own for x, own in lines.items() if x.startswith((_FIXED, _RANDOM)))
        needed = max((len(line.label) for own in deciding for line in own), default=0)
        if room >= (_LEAST_LABEL if (left_out, gap, blocks) == choices[-1] else needed):
            break
    sections = []
    for heading, own in lines.items():
        longest = max(len(line.label) for line in own)
        has_room = WIDTH - widths.total(max(len(line.blocks) for line in own)) + widths.label
        label = max(min(widths.label, room), min(longest, has_room))
        sections.append(Section(heading, table=Grid(own, replace(widths, label=label))))
    return sections, shown


def _lines(
    rows: Sequence[Row],
    head: list[str],
    cells: Callable[[Row], list[str]],
    roles: Sequence[str],
    across: int,
) -> Iterator[Line]:
    """The roles' own parameters, `across` at a time, and then those that they share."""
    by_role: dict[str, dict[str, Row]] = {}
    for row in sorted(rows, key=_threshold):
        role = row["partner"] if row["partner"] in roles and not _is_pair(row) else ""
        own, label = by_role.setdefault(role, {}), _label(row, role)
        own[row["name"] if label in own else label] = row
    present = [role for role in roles if role in by_role]
    groups = [present[k : k + across] for k in range(0, len(present), across)]
    for k, group in enumerate([*groups, [""]] if "" in by_role else groups):
        if present:
            yield Line("", [[role or "both"] for role in group], is_head=True, spanners=True)
        if k == 0:
            yield Line("", [head] * len(group), is_head=True)
        for label in dict.fromkeys(label for role in group for label in by_role[role]):
            found = (by_role[role].get(label) for role in group)
            yield Line(label, [cells(row) if row else [""] * len(head) for row in found])


def _threshold(row: Row) -> float:
    """To put them in order: a cumulative model holds its middle one first."""
    return row["estimate"] if row["name"].startswith("threshold(") else math.inf


def _cells(row: Row, columns: Sequence[str]) -> list[str]:
    decimals = _decimals(row["std_error"] if "std_error" in columns else math.nan)
    return [_cell(name, row[name], decimals) for name in columns]


def _decimals(error: float) -> int:
    """Three; fewer for a large standard error, and enough for two digits of a small one."""
    if not 1e-9 < error < math.inf:
        return 3
    magnitude = math.floor(math.log10(error))
    return 1 - magnitude if error < 0.005 else min(3, max(0, 3 - magnitude))


def _cell(column: str, value: float, decimals: int) -> str:
    if math.isnan(value):
        return ""
    if column in ("p_value", "p_direction"):
        return "<.001" if value < 0.001 else ">.999" if value > 0.999 else f"{value:.3f}"[1:]
    places = {"df": 1, "statistic": 2, "fmi": 2, "r_hat": 3, "ess_bulk": 0}.get(column, decimals)
    return f"{value:z.{places}f}" if abs(value) < 1e9 else f"{value:.1e}"


def _correlations(rows: Sequence[Row], roles: Sequence[str]) -> tuple[list[Section], set[str]]:
    """The matrices, and the names of the correlations that are too few for one."""
    by_group: Rows = {}
    for row in filter(_is_pair, rows):
        by_group.setdefault(row["group"], []).append(row)
    sections, listed = [], set()
    for group, pairs in by_group.items():
        if len(pairs) <= _MOST_LISTED:
            listed |= {row["name"] for row in pairs}
            continue
        heading = "Correlations of the " + (
            "outcomes' residuals" if group == "residual" else f"random effects by {group}"
        )
        crossed = [row for row in pairs if row["partner2"] and row["partner2"] not in roles]
        own = [row for row in pairs if not row["partner2"] or row["partner2"] in roles]
        for title, some in ((heading, own), (f"{heading}, with the partner's", crossed)):
            sections += [_matrix(title, some, roles)] if some else []
    return sections, listed


def _effect(row: Row, end: str, roles: Sequence[str]) -> str:
    part, outcome, term = row[f"part{end}"], row.get(f"outcome{end}", ""), row[f"term{end}"]
    of_outcome = f"{part}({outcome})" if outcome and "(" not in part else part
    left = outcome if part == "mu" else of_outcome
    name = left if row["group"] == "residual" else "~".join(filter(None, [left, term]))
    return f"{name}[{role}]" if (role := row[f"partner{end}"]) in roles else name


def _matrix(heading: str, pairs: Sequence[Row], roles: Sequence[str]) -> Section:
    ends = [(_effect(row, "", roles), _effect(row, "2", roles)) for row in pairs]
    # Each effect is listed once with every later one, so the earliest stand first most often.
    firsts = Counter(first for first, _ in ends)
    names = sorted(dict.fromkeys(x for pair in ends for x in pair), key=lambda x: -firsts[x])
    places = {name: k for k, name in enumerate(names)}
    cells = {
        tuple(sorted(places[name] for name in pair)): _correlation(row)
        for pair, row in zip(ends, pairs, strict=True)
    }
    columns = range(max(column for column, _ in cells) + 1)
    lines = [Line("", [[f"{k + 1} " for k in columns]], is_head=True)]
    lines += [
        Line(f"{k + 1} {name}", [[cells.get((column, k), "") for column in columns]])
        for name, k in places.items()
    ]
    widths = Widths.of(lines, 1)
    if widths.total(1) <= WIDTH and len(cells) == len(pairs):
        return Section(heading, table=Grid(lines, widths))
    return Section(heading, [f"{counted(len(pairs), 'correlation')}, too many to show here."])


def _correlation(row: Row) -> str:
    if math.isnan(row["estimate"]):
        return "n/a "
    star = "*" if row["lower"] > 0 or row["upper"] < 0 else " "
    return f"{row['estimate']:z.2f}".replace("0.", ".") + star


def _legend(frame: pd.DataFrame, shown: Sequence[str], has_matrices: bool) -> Iterator[str]:
    if has_matrices:
        yield f"* The interval excludes 0. {_ON_REQUEST} lists each correlation in full."
    if "r_hat" in frame:
        yield (
            "pd is the posterior probability of the likelier sign. The largest R-hat is "
            f"{frame['r_hat'].max(skipna=False):.3f}, and the smallest bulk ESS "
            f"{frame['ess_bulk'].min():,.0f}."
        )
    numbers = [name for name in (*_COLUMNS, "ess_tail") if name in frame and name not in shown]
    more = f" It also holds {listing(numbers)}." if numbers else ""
    example = frame.index[min(1, len(frame) - 1)]
    yield f'summary() is a DataFrame, with rows such as "{example}".{more}'
