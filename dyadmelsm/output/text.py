"""A model in words."""

import pandas as pd

from dyadmelsm.analysis.additions import with_added_rows
from dyadmelsm.analysis.results import Results
from dyadmelsm.analysis.summary import dropped_rows, in_reading_order, sample_size
from dyadmelsm.design.design import Design
from dyadmelsm.design.priors.resolve import Priors
from dyadmelsm.display.sections import Section
from dyadmelsm.display.tables import ResultTable
from dyadmelsm.errors import counted, listing
from dyadmelsm.families.parts import PARTS
from dyadmelsm.formula.formula import Formula
from dyadmelsm.formula.parts import is_measurement, kind_of
from dyadmelsm.output.latent_text import measurement_equations, predictor_models

_LEFT_SIDES = {name: part.left_side for name, part in PARTS.items()} | {
    "tau_mu": "log(tau_mu)",
    "tau_sigma": "log(tau_sigma)",
}


def title(design: Design) -> str:
    location_scale = any(kind_of(e.part) == "sigma" for g in design.groupings for e in g.effects)
    mixed = any(grouping.effects for grouping in design.groupings)
    kind = (
        "mixed-effects location scale model"
        if location_scale
        else "mixed model"
        if mixed
        else "linear model"
    )
    words = ["conditional"] * design.conditional + ["dyadic"] * design.has_partners
    several = design.has_several_outcomes
    adjective = "multivariate" if several else design.family.wording(design.outcome.name).adjective
    name = " ".join([*words, *filter(None, [adjective, kind])])
    return f"{name[0].upper()}{name[1:]} of {listing([x.name for x in design.outcomes], 8)}"


def equations(formula: Formula, design: Design) -> list[str]:
    if design.has_several_outcomes:
        each = map(equations, formula.equations, design.equations)
        return [line for first, *parts in each for line in (first, *(f"  {x}" for x in parts))]
    with_rho = "rho" in design.predictors
    distribution = design.family.wording(design.outcome.name).distribution
    partners = ", with correlation rho between partners' residuals" * with_rho
    right = {part: "1" if each.columns else "0" for part, each in design.predictors.items()}
    # The items' text stands last, and is no part's.
    for part, text in zip(formula.parts, formula.texts, strict=False):
        if part != "rho" or with_rho:
            right[part] = text.partition("~")[2].strip()
    lines = [
        f"{_LEFT_SIDES.get(x, x)} ~ {text}" for x, text in right.items() if not is_measurement(x)
    ]
    true = "true " if len(design.outcome.items) == 1 else ""
    return [
        f"{true}{design.outcome.name} ~ {distribution}{partners}",
        *lines,
        *measurement_equations(formula, design, right.get("error", "1")),
    ]


def prior_lines(design: Design, priors: Priors) -> list[str]:
    labels = in_reading_order(design.table())
    table = labels.join(priors.table(design), how="inner")
    in_matrix = (table["kind"] == "cor") & (table["group"] != "residual")
    in_matrix |= (table["kind"] == "cor") & table["part2"].notna()
    names = pd.Series(table.index, table.index).mask(in_matrix, "cor(" + table["group"] + ")")
    lines, gaps = {}, {parameter.name for parameter in design.parameters if parameter.link == "gap"}
    for name, rows in table.groupby(names, sort=False):
        prior, source = rows.iloc[0][["prior", "source"]]
        if rows.index[0] in gaps:
            prior = f"{prior}, as the gap towards the middle"
        size = f", {counted(len(rows), 'correlation')}" if in_matrix[rows.index[0]] else ""
        lines[name] = f"{name} ~ {prior}{size}{' *' * bool(rows['centred'].any())}"
        lines[name] += "" if source == "default" else f"  ({source})"
    footnote = ["* with the other predictors centred, so that shifting one changes nothing"]
    return [*lines.values(), *footnote * bool(table["centred"].any()), *huang_wand_notes(priors)]


def huang_wand_notes(priors: Priors) -> list[str]:
    used = (prior.distribution for prior in priors.each if prior.distribution.name == "HuangWand")
    return [
        f"Under HuangWand(nu={nu:g}) (Huang & Wand, 2013), each correlation of a matrix of any size "
        f"has the prior that LKJ({nu / 2:g}) gives it for two effects."
        for nu in dict.fromkeys(distribution.args["nu"] for distribution in used)
    ]


def printed_summary(results: Results, prob: float, standardised: bool = False) -> ResultTable:
    table = results.standardised_summary(prob) if standardised else results.summary(prob)
    return with_added_rows(table, results.added_summary(prob)).in_sections(
        prob, results.design.roles
    )


def fit_sections(results: Results, prob: float = 0.95) -> list[Section]:
    """The model and its state, and then the estimates with the notes that have not been said."""
    design, overview = results.design, results.overview
    *tables, notes = printed_summary(results, prob)._sections()[bool(results.diagnostics.warning) :]
    unsaid = [x for x in notes.lines if x not in overview or x == results.diagnostics.warning]
    model = Section(title(design), overview, equations(results.spec.formula, design))
    return [model, *tables, Section(lines=unsaid)]


def model_sections(formula: Formula, design: Design, priors: Priors) -> list[Section]:
    rows = [f"{sample_size(design)}.", *(dropped_rows(design) or ["No rows dropped."])]
    return [
        Section(title(design)),
        Section("Equations", code=equations(formula, design)),
        *(
            [Section("Predictors' own models", code=models)]
            if (models := predictor_models(design))
            else []
        ),
        Section("Data", rows),
        *[Section("Rules that applied", design.notes)] * bool(design.notes),
        Section("Priors (defaults scale with the data)", code=prior_lines(design, priors)),
    ]
