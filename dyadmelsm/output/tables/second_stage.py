"""The table of a later outcome's regression."""

from collections.abc import Mapping
from dataclasses import replace

from dyadmelsm.analysis.second_stage.results import SecondStageResults
from dyadmelsm.errors import suggestion
from dyadmelsm.output.plots.wording import Words
from dyadmelsm.output.tables import notes
from dyadmelsm.output.tables.build import Options
from dyadmelsm.output.tables.grids import PRIOR_ONLY, ColumnGroup, Entry, side_by_side
from dyadmelsm.output.tables.record import Sheet

_RESIDUAL = {"sd": "Residual SD", "cor": "Partners' residual correlation"}


def second_stage_sheet(results: SecondStageResults, prob: float, options: Options) -> Sheet:
    design, labels, level = results.design, options.labels, f"{100 * prob:g}%"
    terms = _terms(results, labels)
    rows = results.summary(prob, standardised=True).to_dict("index")
    entries = [
        Entry(
            "coefficients",
            rank=int(p.kind != "coef"),
            section="Coefficients" if p.kind == "coef" else "Residuals",
            label=terms[p.term] if p.kind == "coef" else _RESIDUAL[p.kind],
            key=(p.kind, p.term),
            role=p.partner,
            signed=p.kind != "sd" and p.term != "Intercept",
            prior_only=p.name in results.diagnostics.poorly_measured,
        ).with_numbers(rows[p.name])
        for p in design.parameters
    ]
    columns = {"estimate": "Estimate", "std_error": "Post. SD", "lower": f"{level} CrI"}
    columns["standardised"] = "Std."
    words = Words(results.spec, design, labels)
    if results.of_couples:
        entries = [_under_its_role(entry, words) for entry in entries]
    groups = [ColumnGroup("", entries, columns)]
    said = [
        f"Estimates are posterior means; CrI is the equal-tailed {level} credible interval. It "
        "allows for the uncertainty of each person's effects.",
        f"Std. {results.standardised_note}",
        *results.own_notes,
    ]
    if any(entry.role for entry in entries):
        marked = [e if e.role else replace(e, label=f"{e.label} (shared)") for e in entries]
        groups = [
            ColumnGroup(words.role(role), [e for e in marked if e.role in (role, None)], columns)
            for role in design.roles
        ]
        said += [] if all(entry.role for entry in entries) else [notes.SHARED]
    if any(entry.is_clear for entry in entries):
        said.append("Bold marks effects and correlations whose interval excludes 0.")
    said += [f"{PRIOR_ONLY} {note}" for note in results.diagnostics.notes]
    title = f"Regression of {labels.get(results.outcome, results.outcome)} on the diary's effects"
    warning = "" if results.diagnostics.ok else notes.NOT_CONVERGED
    return Sheet("Later outcome", title, *side_by_side(groups, options.digits), said, warning)


def _under_its_role(entry: Entry, words: Words) -> Entry:
    """In a couple's regression, the role is the predictor's."""
    if entry.role is None:
        return entry
    label = f"{entry.label} ({words.role(entry.role)})"
    return replace(entry, label=label, key=(*entry.key, entry.role), role=None)


def _terms(results: SecondStageResults, labels: Mapping[str, str]) -> dict[str, str]:
    """Each column's label as the table shows it."""
    columns = results.design.predictors["mu"].columns
    pieces = [piece.label for column in columns for piece in column.pieces]
    known = [*(column.label for column in columns), *pieces, *results.design.roles, results.outcome]
    for name in labels:
        if name not in known:
            raise ValueError(f'There is no term or role "{name}". {suggestion(name, known)}')
    return {
        column.label: labels.get(column.label)
        or " × ".join(labels.get(piece.label, piece.label) for piece in column.pieces)
        or column.label
        for column in columns
    }
