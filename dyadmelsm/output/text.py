"""A model in words."""

import numpy as np
import pandas as pd

from dyadmelsm.analysis.summary import dropped_rows, in_reading_order, sample_size
from dyadmelsm.design.design import Design
from dyadmelsm.design.priors.resolve import Priors
from dyadmelsm.display.sections import Section
from dyadmelsm.errors import counted
from dyadmelsm.formula.formula import Formula

_LEFT_SIDES = {
    "sigma": "log(sigma)",
    "rho": "atanh(rho)",
    "tau_mu": "log(tau_mu)",
    "tau_sigma": "log(tau_sigma)",
}


def title(design: Design) -> str:
    location_scale = any(e.part == "sigma" for g in design.groupings for e in g.effects)
    mixed = any(grouping.effects for grouping in design.groupings)
    kind = (
        "mixed-effects location scale model"
        if location_scale
        else "mixed model"
        if mixed
        else "linear model"
    )
    words = ["conditional"] * design.conditional + ["dyadic"] * design.dyadic
    words += [design.family] * (not design.response.is_numeric) + [kind]
    return f"{' '.join(words).capitalize()} of {design.outcome}"


def equations(formula: Formula, design: Design) -> list[str]:
    response, with_rho = design.response, "rho" in design.predictors
    noise = "Logistic" if response.link == "logit" else "Normal"
    distribution = {
        "gaussian": "Normal(mu, sigma)"
        + ", rounded" * bool(response.step)
        + ", censored" * bool(np.isfinite(response.bounds).any()),
        "t": "StudentT(nu, mu, sigma)",
        "bernoulli": f"Bernoulli(p), {response.link}(p) = mu",
        "cumulative": f"{noise}(mu, sigma), cut at the thresholds",
        "poisson": "Poisson(exp(mu))",
        "negativebinomial": "NegativeBinomial(exp(mu), alpha)",
    }[response.family]
    partners = ", with correlation rho between partners' residuals" * with_rho
    right = {"mu": "", "sigma": "1" if response.is_numeric else "0", "rho": "1"}
    right = {
        part: text
        for part, text in right.items()
        if {"sigma": response.has_scale, "rho": with_rho}.get(part, True)
    }
    for part, text in zip(formula.parts, formula.texts, strict=True):
        if part != "rho" or with_rho:
            right[part] = text.partition("~")[2].strip()
    lines = [f"{_LEFT_SIDES.get(part, part)} ~ {text}" for part, text in right.items()]
    return [f"{design.outcome} ~ {distribution}{partners}", *lines]


def prior_lines(design: Design, priors: Priors) -> list[str]:
    labels = in_reading_order(design.table())
    table = labels.join(priors.table(design), how="inner")
    in_matrix = (table["kind"] == "cor") & (table["group"] != "residual")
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
    return [*lines.values(), *footnote * bool(table["centred"].any())]


def model_sections(formula: Formula, design: Design, priors: Priors) -> list[Section]:
    rows = [f"{sample_size(design)}.", *(dropped_rows(design) or ["No rows dropped."])]
    return [
        Section(title(design)),
        Section("Equations", code=equations(formula, design)),
        Section("Data", rows),
        *[Section("Rules that applied", design.notes)] * bool(design.notes),
        Section("Priors (defaults scale with the data)", code=prior_lines(design, priors)),
    ]
