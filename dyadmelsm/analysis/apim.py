"""Actor and partner effects, and the patterns that they form (Kenny & Ledermann, 2010)."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from dyadmelsm._util.arrays import Floats
from dyadmelsm.analysis.contrasts import Contrast
from dyadmelsm.analysis.standardising import Standardiser, describe_standardised, share
from dyadmelsm.design.design import Design
from dyadmelsm.errors import FormulaError, listing
from dyadmelsm.formula.coding import Column
from dyadmelsm.formula.partners import is_of_partner, without_partner
from dyadmelsm.probability.parameters import with_partner

_WEIGHTS = {"actor": (1, 0), "partner": (0, 1), "a + p": (1, 1), "a - p": (1, -1)}
# Each pattern says that one of these is zero.
_PATTERNS = {"actor-only": "partner", "couple": "a - p", "contrast": "a + p"}
LABELS = ("term", "partner", "effect")


@dataclass(frozen=True)
class _Pair:
    """One predictor's two effects on the outcome of one role."""

    column: Column
    of_partner: Column
    member: int
    role: str | None
    weights: Floats  # (parameters, 2): what makes the actor and the partner effect
    is_moderated: bool

    def name(self, effect: str) -> str:
        return with_partner(f"{effect}: {self.column.label}", self.role)

    def contrast(self, effect: str) -> Contrast:
        return Contrast(self.name(effect), lambda values: self.effects(values) @ _WEIGHTS[effect])

    def standardised(self, standardiser: Standardiser, prob: float) -> pd.DataFrame:
        actor, partner = (
            standardiser.effect("mu", column, self.member)
            for column in (self.column, self.of_partner)
        )
        draws = {effect: a * actor + p * partner for effect, (a, p) in _WEIGHTS.items()}
        return describe_standardised(pd.DataFrame(draws), prob)

    def effects(self, values: Floats) -> Floats:
        # A parameter that was not estimated is NaN.
        used = np.flatnonzero(self.weights.any(axis=1))
        return values[:, used] @ self.weights[used]


def apim_table(
    standardiser: Standardiser,
    describe: Callable[[list[Contrast]], pd.DataFrame],
    prob: float,
    draws: Floats | None = None,
) -> tuple[pd.DataFrame, list[str]]:
    """The table and its notes. k comes from the `draws`, or else by Fieller's theorem."""
    design = standardiser.design
    pairs = list(_pairs(design))
    if not pairs:
        raise FormulaError(
            "No term of the mean stands beside its partner(...) version, so there are no actor and "
            'partner effects to compare. dm.APIM("y ~ x", data) adds them.'
        )
    described = describe([pair.contrast(effect) for pair in pairs for effect in _WEIGHTS])
    pieces = []
    for pair in pairs:
        rows = described.loc[[pair.name(effect) for effect in _WEIGHTS]].set_axis(list(_WEIGHTS))
        ratio = pd.DataFrame(_ratio(pair, rows, prob, draws), ["k"])
        rows = pd.concat([rows.join(pair.standardised(standardiser, prob)), ratio])
        labels = dict(zip(LABELS, (pair.column.label, pair.role, rows.index), strict=True))
        pieces.append(rows.assign(**labels).rename(index=pair.name))
    table = pd.concat(pieces).rename_axis("name")
    ordered = [*LABELS, *(column for column in table.columns if column not in LABELS)]
    return table[ordered], list(_notes(standardiser, pairs, prob, draws is None))


def _pairs(design: Design) -> Iterator[_Pair]:
    mean = design.predictors["mu"]
    sides: dict[object, dict[bool | None, int]] = {}
    for j, column in enumerate(mean.columns):
        if len(column.pieces) == 1:
            piece = column.pieces[0]
            key = without_partner(piece.factor), piece.label.removeprefix(str(piece.factor))
            sides.setdefault(key, {})[is_of_partner(piece.factor)] = j
    for both in (each for each in sides.values() if {False, True} <= set(each)):
        own, other = mean.columns[both[False]], mean.columns[both[True]]
        shares = np.array([[share(c, x.pieces) for x in (own, other)] for c in mean.columns])
        factors = {own.pieces[0].factor, other.pieces[0].factor}
        moderated = any(len(c.pieces) > 1 and factors & set(c.term.factors) for c in mean.columns)
        for member, role in enumerate(design.roles or (None,)):
            weights = np.zeros((len(design.parameters), 2))
            np.add.at(weights, mean.coef[:, member], shares)
            yield _Pair(own, other, member, role, weights, moderated)


def _ratio(
    pair: _Pair, rows: pd.DataFrame, prob: float, draws: Floats | None
) -> dict[str, float | str]:
    may_be_zero = ~((rows["lower"] > 0) | (rows["upper"] < 0))
    if may_be_zero["actor"]:
        pattern = "no clear effect" if may_be_zero["partner"] else "partner-only"
        return {"pattern": f"k withheld: {pattern}"}
    if draws is None:
        limits = _fieller(rows)
    else:
        actor, partner = pair.effects(draws).T
        limits = np.quantile(partner / actor, [0.5, (1 - prob) / 2, (1 + prob) / 2])
    fitting = [name for name, effect in _PATTERNS.items() if may_be_zero[effect]]
    ends = dict(zip(("estimate", "lower", "upper"), limits, strict=True))
    return ends | {"pattern": " or ".join(fitting) or "none of the three"}


def _fieller(rows: pd.DataFrame) -> Floats:
    """k, and the ends of the values for which p - k × a does not differ from zero."""
    (a, p), variance = rows["estimate"][["actor", "partner"]], rows["std_error"] ** 2
    covariance = (variance["a + p"] - variance["a - p"]) / 4
    critical = (rows["upper"]["actor"] - a) ** 2 / variance["actor"]
    square, cross = a**2 - critical * variance["actor"], a * p - critical * covariance
    half = np.sqrt(cross**2 - square * (p**2 - critical * variance["partner"]))
    return np.array([p / a, (cross - half) / square, (cross + half) / square])


def _notes(
    standardiser: Standardiser, pairs: list[_Pair], prob: float, fieller: bool
) -> Iterator[str]:
    if standardiser.design.roles:
        yield "The role in brackets is that of the person whose outcome it is."
    how = "Fieller's interval" if fieller else "as a posterior median"
    yield (
        f"k is the partner effect over the actor effect, {'with ' if fieller else ''}{how}. It is withheld "
        f"where the actor effect's {100 * prob:g}% interval holds zero. pattern lists which of "
        "actor-only (k = 0), couple (k = 1) and contrast (k = -1) the intervals allow."
    )
    yield " ".join(standardiser.notes([pair.column for pair in pairs]))
    if moderated := list(dict.fromkeys(pair.column.term for pair in pairs if pair.is_moderated)):
        yield (
            f"The effects of {listing(moderated)} are averages over their moderators. "
            "fit.slopes() gives them at other values."
        )
