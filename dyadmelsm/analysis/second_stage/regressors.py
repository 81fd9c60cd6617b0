"""A second-stage formula: which effects it names, its other terms, and its table."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from dyadmelsm._util.arrays import Floats
from dyadmelsm._util.draws import describe_draws, p_direction, pooled
from dyadmelsm.analysis.effects import OwnCoefficients, latent_levels, own_coefficients
from dyadmelsm.analysis.pooled_draws import PooledDraws
from dyadmelsm.analysis.second_stage import gibbs
from dyadmelsm.data.dyad_data import DyadData
from dyadmelsm.design.builder import build_design
from dyadmelsm.design.design import Design
from dyadmelsm.design.rows import used_columns
from dyadmelsm.design.specification import Specification
from dyadmelsm.errors import DataError, FormulaError, suggestion
from dyadmelsm.families.base import FamilyOptions
from dyadmelsm.families.parts import PARTS
from dyadmelsm.formula.algebra import INTERCEPT, Term
from dyadmelsm.formula.formula import Formula
from dyadmelsm.formula.syntax import Node
from dyadmelsm.io.columns import column
from dyadmelsm.probability.parameters import with_partner

_COUPLE, _MEMBER = "couple of the first stage", "member of the first stage"
_MAX_DRIFT = 0.25

type _Key = tuple[str, str, int | None]  # an effect's part, term and member
type _Link = tuple[int, int, _Key, float]  # member, coefficient, effect, weight


@dataclass(frozen=True)
class Named:
    """A random effect as a predictor."""

    text: str
    part: str
    label: str
    of_partner: bool


@dataclass(frozen=True, eq=False)
class SecondStage:
    outcome: Node
    effects: list[Named]
    covariates: list[Term]

    @classmethod
    def of(cls, text: str, design: Design) -> "SecondStage":
        if design.index.identity is not None and len(design.groupings) > 1:
            raise FormulaError(
                "A second stage takes couples as independent, and here persons are in several. "
                "Put the later outcome in the model as a predictor."
            )
        formula = Formula(text)
        side = formula.parts["mu"]
        if (
            side.brackets
            or side.ar
            or INTERCEPT not in side.terms
            or any(t.shared for t in side.terms)
        ):
            raise FormulaError(
                'A second stage has an intercept and plain terms, as in "later ~ mu + sigma".'
            )
        named = [
            t
            for t in side.terms
            if any(
                p.value in PARTS and p.kind in ("name", "call") for f in t.factors for p in f.walk()
            )
        ]
        if not named:
            raise FormulaError(
                f'"{text}" names no effect. Add mu (the level), sigma (the log SD) or rho.'
            )
        rest = [term for term in side.terms if term not in (*named, INTERCEPT)]
        return cls(formula.outcome, [_named(term, design) for term in named], rest)

    @property
    def names(self) -> list[str]:
        """Every name that may stand for a column, the outcome's first."""
        nodes = [self.outcome, *(factor for term in self.covariates for factor in term.factors)]
        return list(dict.fromkeys(p.value for node in nodes for p in node.walk() if p.is_name))

    def check(self, spec: Specification, design: Design) -> tuple[Design, bool]:
        """The design of the outcome and covariates, and whether the outcome is the couple's."""
        formula = Formula(
            " + ".join([f"{self.outcome} ~ 1", *map(str, self.covariates)]), "rho ~ 0"
        )
        persons, of_couples = _persons(formula, spec, design)
        return build_design(
            formula, persons, FamilyOptions(), bool(design.roles) and not of_couples
        ), of_couples

    def fit(
        self,
        spec: Specification,
        design: Design,
        draws: PooledDraws,
        prob: float,
        rng: np.random.Generator,
    ) -> tuple[pd.DataFrame, Design, bool]:
        """The table, the design of the persons that it rests on, and whether the chains settled."""
        stage, of_couples = self.check(spec, design)
        values, effects = draws.values, draws.effects
        couples = design.index.dyads.get_indexer(stage.index.dyads)
        own = {
            (x.effect.part, x.effect.column.label, x.effect.member): x
            for x in own_coefficients(design, values, effects, latent_levels(design, draws))
            if any(x.effect is effect for effect in design.groupings[0].effects)
        }
        labels, x, links = self._with_others(design)._regressors(
            stage, design, set(own), of_couples
        )
        # Those that the user asked for go first.
        asked = self._regressors(stage, design, set(own), of_couples)[0]
        order = [labels.index(label) for label in dict.fromkeys([*asked, *labels])]
        keys = list(dict.fromkeys(key for _, _, key, _ in links))
        loadings = np.zeros((2, len(labels), len(keys)))
        for member, place, key, weight in links:
            loadings[member, place, keys.index(key)] += weight
        y = np.full((len(couples), 2), np.nan)
        y[stage.index.dyad, stage.index.member] = stage.outcome.values
        intercepts = np.array([term == "Intercept" for term, _ in labels])
        problem = gibbs.Regression(
            y, x[..., order], loadings[:, order], intercepts[order], not stage.roles, len(asked)
        )
        drawn = np.stack(
            [_for_couples(own[key], design, effects)[:, couples] for key in keys], axis=-1
        )
        first_stage = gibbs.given_parameters(drawn, values[:, : design.n_free])
        coefs, covariances = gibbs.sample(problem, *first_stage, rng)
        table, settled = _table(stage, asked, coefs, covariances, prob)
        return table, stage, settled

    def _with_others(self, design: Design) -> "SecondStage":
        """With every effect as a predictor, the partner's too."""
        every = {(x.part, x.label, x.of_partner): x for x in self.effects}
        for effect in design.groupings[0].effects:
            key = effect.part, effect.column.label, effect.member == 1
            every.setdefault(key, Named(f"other {key}", *key))
        return replace(self, effects=list(every.values()))

    def _regressors(
        self,
        stage: Design,
        design: Design,
        known: set[_Key],
        of_couples: bool,
    ) -> tuple[
        list[tuple[str, str | None]],
        Floats,
        list[_Link],
    ]:
        """Each coefficient's term and role; the covariates; and each effect's place and weight."""
        labels: list[tuple[str, str | None]] = []

        def place(term: str, role: str | None) -> int:
            if (term, role) not in labels:
                labels.append((term, role))
            return labels.index((term, role))

        links: list[_Link] = []
        columns, index = [], stage.index
        for member in np.unique(index.member):
            role = stage.roles[member] if stage.roles else None
            columns += [
                (member, place(c.label, role), c.values) for c in stage.predictors["mu"].columns
            ]
            for named in self.effects:
                key: _Key = (
                    named.part,
                    named.label,
                    member ^ named.of_partner,
                )
                if key not in known:
                    links.append((member, place(named.text, role), (*key[:2], None), 1.0))
                elif not of_couples:
                    links.append((member, place(named.text, role), key, 1.0))
                else:
                    # A couple's outcome gets each role's effect, or the mean of exchangeable members'.
                    for whose, name in enumerate(design.roles or (None, None)):
                        links.append(
                            (
                                member,
                                place(named.text, name),
                                (*key[:2], whose),
                                1.0 if name else 0.5,
                            )
                        )
        x = np.zeros((len(index.dyads), 2, len(labels)))
        for member, at, values in columns:
            rows = index.member == member
            x[:, member, at] = values[rows].mean()
            x[index.dyad[rows], member, at] = values[rows]
        return labels, x, links


def _for_couples(own: OwnCoefficients, design: Design, effects: Sequence[Floats]) -> Floats:
    """An absent partner's coefficient is the average person's, plus their own random effect."""
    drawn = effects[0][:, :, design.groupings[0].effects.index(own.effect)]
    found = drawn + (own.coefficient - own.deviation).mean(axis=1, keepdims=True)
    found[:, own.levels] = own.coefficient
    return found


def _named(term: Term, design: Design) -> Named:
    node = term.factors[0]
    of_partner = node.is_call("partner") and len(node.args) == 1
    inner = node.args[0] if of_partner else node
    if len(term.factors) > 1 or inner.value not in PARTS or len(inner.args) > 1:
        raise FormulaError(
            f'"{term}" transforms an effect. Write each as it is: sigma, mu(x), partner(mu).'
        )
    label = "".join(str(inner.args[0]).split()) if inner.args else "Intercept"
    offered = {}
    for effect in design.groupings[0].effects:
        offered[effect.part + f"({effect.column.label})" * (effect.column.term != INTERCEPT)] = (
            effect
        )
        if (effect.part, "".join(effect.column.label.split())) == (inner.value, label):
            if of_partner and not any(
                e.member == 1 for e in design.groupings[0].effects if e.part == effect.part
            ):
                raise FormulaError(
                    f'In "{term}", the effect is the same for both partners. Write {inner}.'
                )
            return Named(str(term), effect.part, effect.column.label, of_partner)
    raise FormulaError(f'The fit has no random effect "{inner}". {suggestion(inner, offered)}')


def _persons(formula: Formula, spec: Specification, design: Design) -> tuple[DyadData, bool]:
    """One row for each person of the first stage; or for each couple, if the outcome is theirs."""
    data = spec.data
    frame = data.frame if isinstance(data, DyadData) else data
    column(frame, next(piece.value for piece in formula.outcome.walk() if piece.is_name))
    index = design.index
    if isinstance(data, DyadData):
        # A later outcome may stand in a row that the diary's model dropped.
        couple = index.dyads.get_indexer(data.index.dyads)[data.index.dyad]
        frame, person = frame[couple >= 0], (2 * couple + data.index.member)[couple >= 0]
    else:
        frame, person = frame.iloc[design.rows], index.person
    by_person = frame[used_columns(formula, frame)].groupby(person)
    for name, distinct in by_person.nunique().max().items():
        if distinct > 1:
            raise DataError(
                f'"{name}" changes within a person, but a second stage has one row for each. Summarise it first.'
            )
    table = by_person.first().loc[np.unique(index.person)]
    members = pd.Categorical.from_codes(table.index % 2, design.roles or ("first", "second"))
    same = table.groupby(table.index // 2).agg(["nunique", "count"])
    outcome = table.columns[0]
    of_couples = bool((same[outcome, "count"] == 2).any() and same[outcome, "nunique"].max() == 1)
    # As categories the ids stay as they are. Text such as "7" would be read as a number.
    couples = pd.Categorical.from_codes(table.index // 2, index.dyads)
    table = table.assign(**{_COUPLE: couples, _MEMBER: members})
    if not of_couples:
        return DyadData(table, dyad=_COUPLE, partner=_MEMBER), False
    for name in (name for name in table.columns[:-2] if same[name, "nunique"].max() > 1):
        raise DataError(
            f'"{outcome}" belongs to the couple, but "{name}" differs between partners. Use their mean.'
        )
    return DyadData(
        table.drop(columns=_MEMBER).groupby(_COUPLE, as_index=False).first(), dyad=_COUPLE
    ), True


def _table(
    stage: Design,
    labels: list[tuple[str, str | None]],
    coefs: Floats,
    covariances: Floats,
    prob: float,
) -> tuple[pd.DataFrame, bool]:
    sds = np.sqrt(np.diagonal(covariances, axis1=2, axis2=3))
    rows: list[tuple[str, str, str | None, str | None, Floats]] = [
        (with_partner(term, role), "coef", term, role, coefs[..., j])
        for j, (term, role) in enumerate(labels)
    ]
    for member, role in enumerate(stage.roles or (None,)):
        rows.append((with_partner("residual SD", role), "sd", None, role, sds[..., member]))
    if (stage.index.partner_row >= 0).any():
        rows.append(
            ("residual correlation", "cor", None, None, covariances[..., 0, 1] / sds.prod(axis=-1))
        )
    draws = np.stack([row[-1] for row in rows], axis=-1)
    table = pd.DataFrame(
        [row[:-1] for row in rows], columns=["name", "kind", "term", "partner"]
    ).set_index("name")
    direction = np.where(table["kind"] == "sd", np.nan, p_direction(pooled(draws)))
    early, late = (half.mean(axis=(0, 1)) for half in np.split(draws, 2, axis=1))
    settled = bool((np.abs(early - late) < _MAX_DRIFT * draws.std(axis=(0, 1))).all())
    return table.assign(**describe_draws(pooled(draws), prob), p_direction=direction), settled
