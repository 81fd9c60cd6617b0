"""The table of a later outcome's regression."""

from collections.abc import Mapping
from dataclasses import replace

from dyadmelsm.analysis.second_stage.results import SecondStageResults
from dyadmelsm.output.plots.wording import Words
from dyadmelsm.output.tables import notes
from dyadmelsm.output.tables.build import Options
from dyadmelsm.output.tables.grids import PRIOR_ONLY, ColumnGroup, Entry, side_by_side
from dyadmelsm.output.tables.later_words import LaterWords
from dyadmelsm.output.tables.phrases import Phrases
from dyadmelsm.output.tables.record import Sheet


def later_words(results: SecondStageResults, labels: Mapping[str, str]) -> Words:
    return LaterWords(results.spec, results.design, labels)


def second_stage_sheet(results: SecondStageResults, prob: float, options: Options) -> Sheet:
    design, labels, level = results.design, options.labels, f"{100 * prob:g}%"
    words = later_words(results, labels)
    rows = results.summary(prob, standardised=True).to_dict("index")
    entries = [
        Entry(
            "coefficients",
            rank=int(p.kind != "coef"),
            section="Coefficients" if p.kind == "coef" else "Residuals",
            label=words.terms[p.term]
            if p.kind == "coef"
            else words.parameter(replace(p, partner=None)),
            key=(p.kind, p.term),
            role=p.partner,
            signed=p.kind != "sd" and p.term != "Intercept",
            prior_only=p.name in results.diagnostics.poorly_measured,
        ).with_numbers(rows[p.name])
        for p in design.parameters
    ]
    columns = {"estimate": "Estimate", "std_error": "Post. SD", "lower": f"{level} CrI"}
    columns["standardised"] = "Std."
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
    phrases = Phrases(words, labels)
    said = list(map(phrases.prose, said))
    title = f"Regression of {phrases.name(results.outcome)} on the diary's effects"
    warning = "" if results.diagnostics.ok else notes.NOT_CONVERGED
    return Sheet("Later outcome", title, *side_by_side(groups, options.digits), said, warning)


def _under_its_role(entry: Entry, words: Words) -> Entry:
    """In a couple's regression, the role is the predictor's."""
    if entry.role is None:
        return entry
    label = f"{entry.label} ({words.role(entry.role)})"
    return replace(entry, label=label, key=(*entry.key, entry.role), role=None)
