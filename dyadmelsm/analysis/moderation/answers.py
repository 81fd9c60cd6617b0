"""Labelled questions about each outcome, answered in one tidy table."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from dyadmelsm.analysis.contrasts import Contrast
from dyadmelsm.analysis.moderation.grid import Setting
from dyadmelsm.analysis.moderation.variables import ROLE, NoSuchTerm, Variable
from dyadmelsm.analysis.results import Results
from dyadmelsm.design.design import Design
from dyadmelsm.errors import FormulaError, listing, suggestion, under_outcomes
from dyadmelsm.families.parts import PARTS
from dyadmelsm.formula.parts import is_measurement, kind_of, qualified

_RESERVED = {"outcome", "part", "term", "partner", "name", "contrast", "parameter", "moderator"}
_RESERVED |= {"estimate", "std_error", "lower", "upper", "df", "statistic", "warning"}
_RESERVED |= {"boundary", "in_range", "below", "above", "p_value", "p_direction", "p_rope", "fmi"}


@dataclass(frozen=True, eq=False)
class Question:
    labels: Mapping[str, Any]
    contrast: Contrast


@dataclass(frozen=True, eq=False)
class Answer:
    """One outcome's rows, indexed by name. `labels` are the columns that tell them apart."""

    frame: pd.DataFrame
    labels: Sequence[str]
    notes: Sequence[str] = field(default_factory=list)

    @classmethod
    def of(
        cls, fit: Results, rows: Sequence[Mapping[str, Any]], described: pd.DataFrame, *notes: str
    ) -> "Answer":
        """`described` is the fit's table of contrasts, and `rows` has the labels of each."""
        labels = labels_of(rows).set_axis(described.index)
        numbers = pd.DataFrame(described).drop(columns="warning", errors="ignore")
        method = [note for note in described.attrs["notes"] if note not in fit.standing]
        return cls(pd.concat([labels, numbers], axis=1), list(labels), [*notes, *method])


def labels_of(rows: Sequence[Mapping[str, Any]]) -> pd.DataFrame:
    labels = pd.DataFrame(list(rows))
    return labels.astype({"partner": "str"}) if "partner" in labels else labels


def for_each_outcome[T](
    fit: Results, outcome: str | None, ask: Callable[[Results], T]
) -> list[tuple[Results, T]]:
    """Those whose formulas have what is asked about, unless one is named."""
    found, errors = [], []
    for own in fit.each if outcome is None else [_named_outcome(fit, outcome)]:
        try:
            found.append((own, ask(own)))
        except NoSuchTerm as error:
            errors.append(error)
    if not found:
        raise errors[0]
    return found


def _named_outcome(fit: Results, outcome: str) -> Results:
    by_name = {own.design.outcome.name: own for own in fit.each}
    if not isinstance(outcome, str) or outcome not in by_name:
        raise FormulaError(f'There is no outcome "{outcome}". {suggestion(outcome, by_name)}')
    return by_name[outcome]


def gathered(fit: Results, answers: Sequence[tuple[Results, Answer]]) -> pd.DataFrame:
    """With several outcomes, under a first column `outcome`."""
    by_name = {own.design.outcome.name: answer for own, answer in answers}
    labels = list(dict.fromkeys(label for answer in by_name.values() for label in answer.labels))
    frame = pd.concat([x.frame.assign(outcome=name) for name, x in by_name.items()])
    others = [name for name in frame if name not in (*labels, "outcome")]
    labels = ["outcome", *labels] if fit.design.has_several_outcomes else labels
    notes = under_outcomes({name: filter(None, x.notes) for name, x in by_name.items()})
    return fit.table(frame[[*labels, *others]], notes, labels)


def telling(table: pd.DataFrame) -> list[str]:
    """The labels that a table for a paper needs. Its title names a sole term of the mean."""
    labels = list(table.attrs["hidden"])
    if "part" in labels and (table["part"] == "mu").all():
        labels.remove("part")
    if "term" in labels and table["term"].nunique() == 1 and "[" not in table["term"].iloc[0]:
        labels.remove("term")
    return labels


def part_name(fit: Results, own: Results, part: str) -> str:
    """As it stands in the names of the whole fit's parameters."""
    return qualified(part, own.design.outcome.name) if fit.design.has_several_outcomes else part


def checked_part(design: Design, part: object) -> str:
    parts = [own for own in design.predictors if not is_measurement(own)]
    if part not in parts:
        raise NoSuchTerm(f'The model has no part "{part}". {suggestion(part, parts)}')
    return str(part)


def column_of(variable: Variable) -> str:
    """Its name in a table."""
    name = str(variable)
    return f"at {name}" if name in _RESERVED and variable.node != ROLE else name


def as_labels(setting: Setting) -> dict[str, Any]:
    return {column_of(variable): value for variable, value in setting.items()}


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else f"{value + 0.0:.4g}"


def stated(setting: Setting) -> str:
    """Such as "age = 30, arm = control". The role stands elsewhere."""
    return ", ".join(f"{x} = {as_text(v)}" for x, v in setting.items() if x.node != ROLE)


def at_setting(name: str, setting: Setting) -> str:
    return " at ".join(filter(None, [name, stated(setting)]))


def outside_notes(values: Mapping[Variable, Iterable[Any]]) -> list[str]:
    """Of values that no row comes up to."""
    return [
        f"{x} runs from {x.short(x.values.min())} to {x.short(x.values.max())} in the data, so the "
        f"results at {listing(map(x.short, outside))} are extrapolations."
        for x, own in values.items()
        if (outside := [value for value in own if x.is_outside(value)])
    ]


def linked_unit(design: Design, part: str) -> str:
    """What a part's linear predictor is in, unless that is the outcome's own unit."""
    family = design.family
    if part != "mu":
        return PARTS[kind_of(part)].scale
    if family.is_numeric:
        return "units of the latent value behind the answers" if family.is_coarse else ""
    return {"logit": "log odds", "log": "log units"}.get(family.link, "probits")


def scale_note(design: Design, parts: Iterable[str], what: str) -> str:
    each = {part: linked_unit(design, part) for part in dict.fromkeys(parts)}
    said = [
        f"in {unit}" + (f" for {'the mean' if part == 'mu' else part}" if len(each) > 1 else "")
        for part, unit in each.items()
        if unit
    ]
    return f"{what} are {listing(said)}." if said else ""
