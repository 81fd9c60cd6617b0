"""The joint design: the user's outcome together with a model for each latent predictor.

A predictor is normal around each person's level, carries over by one occasion, correlates between
partners, and follows from the model's other predictors. One that never changes has only the last two.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from dyadmelsm._util.arrays import Floats
from dyadmelsm.data.index import Index
from dyadmelsm.design.brackets import Block, Placed
from dyadmelsm.design.calendar_terms import calendar_rule
from dyadmelsm.design.day_levels import days_levels
from dyadmelsm.design.design import Design, Outcome, Predictor, Steps
from dyadmelsm.design.grid import on_grid
from dyadmelsm.design.groupings import GroupingBuilder, level_predicts
from dyadmelsm.design.latent import Modelled, deviation_of
from dyadmelsm.design.periods import is_once_a_day
from dyadmelsm.design.rows import Rows
from dyadmelsm.design.true_means import TrueMeans
from dyadmelsm.errors import FormulaError
from dyadmelsm.families.gaussian import Gaussian
from dyadmelsm.formula.algebra import INTERCEPT, Bracket, Term
from dyadmelsm.formula.coding import Column, Latent, Unknown, ones
from dyadmelsm.formula.parts import kind_of, own_part
from dyadmelsm.formula.scope import Levels, Value
from dyadmelsm.formula.syntax import Node
from dyadmelsm.probability.parameters import Parameter, ParameterTable, coefficient_name

MAX_LAG, MAX_STATES = 16, 48
# A predictor's own model leaves out a term that adds less than this share of something new, or that
# would leave less than this share of the predictor unexplained.
_LEAST_SHARE = 1e-3
_ROWS_FOR_A_TERM = 5
# With more noise than this in persons' means, their true levels may hardly differ.
_NOISY_SHARE = 0.25


def joint_design(
    design: Design,
    rows: Rows,
    blocks: Sequence[Block],
    tau: Mapping[Placed, tuple[Column, ...]],
) -> Design:
    """`blocks` and `tau` are those of the unit's random effects."""
    depths = _depths(design, rows)
    if max(depths) > MAX_LAG:
        raise FormulaError(
            f"A latent lag reaches {MAX_LAG} occasions back at most, not {max(depths)}. Use a shorter "
            'one; or I(lag(...)) with predictors="observed".'
        )
    if 2 * sum(depths) > MAX_STATES:
        raise FormulaError(
            f"The lags and latent predictors need {2 * sum(depths)} earlier values on each "
            f'occasion; the limit is {MAX_STATES}. Use shorter lags, or predictors="observed".'
        )
    builder = _JointBuilder(design, rows, depths)
    # Once with every term on offer, to see on the grid which of them the data can tell apart.
    offered = builder.design(builder.offered(), blocks, tau)
    chosen = {part: _distinct_columns(offered, part) for part in builder.offered()}
    modelled = offered.outcomes[len(design.outcomes) :]
    noise = {own_part("mu", x.name): _noise_in_means(x, offered.index) for x in modelled}
    return builder.design(
        {
            part: [column for column, kept in zip(columns, chosen[part], strict=True) if kept]
            for part, columns in builder.offered().items()
        },
        blocks,
        tau,
        [x.name for x in modelled if _partners_mirror(x)],
        {part: share for part, share in noise.items() if share > _NOISY_SHARE},
    )


def _depths(design: Design, rows: Rows) -> list[int]:
    """How many occasions back each outcome's deviations are needed."""
    latents = [x for part in design.predictors for c in design.columns(part) for x in c.latents]
    unknowns = [unknown for latent in latents for unknown, _ in latent.weights]

    def longest(name: str) -> int:
        return max((u.lag or 0 for u in unknowns if u.variable == name), default=0)

    own = [0 if variable.steady else max(1, longest(variable.name)) for variable in rows.modelled]
    responses = [longest(outcome.name) for outcome in design.outcomes]
    # An outcome without a lag of its own still hands on the lags of those that it follows.
    return [*(max(depth, 1) if any(responses) else 0 for depth in responses), *own]


class _JointBuilder:
    def __init__(self, design: Design, rows: Rows, depths: list[int]) -> None:
        self.public, self.rows, self.depths = design, rows, depths
        self.variables = list(rows.modelled)
        self.paired = bool(design.index.member.any())
        self.intercept = Column("Intercept", INTERCEPT, ones(design.n_rows), ones(design.n_rows))
        columns = [column for part in design.predictors for column in design.columns(part)]
        self.pieces = {
            piece.label: piece
            for column in columns
            for piece in column.pieces
            if isinstance(rows.factors[piece.factor], Value)
        }
        offsets = [column for each in design.predictors.values() for column in each.offsets]
        self.offsets = {piece.label for column in offsets for piece in column.pieces}
        self.of_days = {
            label
            for label, piece in self.pieces.items()
            if not piece.steady
            and (days_levels([piece.factor]) or is_once_a_day(self._values(label), design.index))
        }

    def _values(self, label: str) -> Floats:
        value = self.rows.factors[self.pieces[label].factor]
        assert isinstance(value, Value)
        return self.pieces[label].read(value)

    def offered(self) -> dict[str, list[Column]]:
        """The terms of each predictor's mean."""
        return {own_part("mu", v.name): [self.intercept, *self._terms(v)] for v in self.variables}

    def _terms(self, variable: Modelled) -> Iterator[Column]:
        name = variable.name
        means = TrueMeans.among(self.rows.learned)
        is_deviation = variable.node in map(deviation_of, means.inputs.predicted if means else ())
        if not variable.steady:
            yield self._latent(f"lag({name})", {Unknown(name, lag=1): 1.0})
        for label, piece in self.pieces.items():
            # Either would become part of the predictor's level, where it does not belong.
            if (variable.centred and label in self.of_days) or (is_deviation and piece.steady):
                continue
            # What is made of the outcome would explain the predictor by its own effect.
            if piece.factor not in self.rows.of_outcome and (piece.steady or not variable.steady):
                key = frozenset() if piece.steady else frozenset([label])
                yield replace(
                    self.intercept,
                    label=label,
                    term=Term.of(piece.factor),
                    key=key,
                    pieces=(piece,),
                )
        for earlier in self.variables[: self.variables.index(variable)]:
            # Centred levels correlate through the matrix of the random effects.
            if not (is_deviation or (earlier.centred and variable.centred)):
                yield from self._paths(variable, earlier, "between", None)
            if not earlier.steady:
                yield from self._paths(variable, earlier, "within", 0)

    def _paths(
        self, variable: Modelled, earlier: Modelled, word: str, lag: int | None
    ) -> Iterator[Column]:
        own, other = Unknown(earlier.name, False, lag), Unknown(earlier.name, True, lag)
        text = "{}" if earlier.steady else word + "({})"
        if earlier.of_couple:
            yield self._latent(text.format(earlier.name), {own: 1.0})
        elif variable.of_couple:
            yield self._latent(text.format(f"dyad_mean({earlier.name})"), {own: 0.5, other: 0.5})
        else:
            yield self._latent(text.format(earlier.name), {own: 1.0})
            yield self._latent(text.format(f"partner({earlier.name})"), {other: 1.0})

    def _latent(self, label: str, weights: Mapping[Unknown, float]) -> Column:
        latent = Latent(label, tuple(weights.items()), in_formula=False)
        term = Term.of(Node("added", label, text=label))
        return replace(self.intercept, label=label, term=term, latents=(latent,))

    def design(
        self,
        means: Mapping[str, list[Column]],
        blocks: Sequence[Block],
        tau: Mapping[Placed, tuple[Column, ...]],
        mirrored: Sequence[str] = (),
        noise_in_means: Mapping[str, float] | None = None,
    ) -> Design:
        public = self.public
        table = ParameterTable()
        for parameter in public.parameters[: public.n_free]:
            table.add(parameter)
        outcomes = [replace(x, depth=d) for x, d in zip(public.outcomes, self.depths, strict=False)]
        predictors = dict(public.predictors)
        # The gap moves these parts, even if no formula does.
        for k in public.responses if public.has_timed_lags else ():
            empty = Predictor((), np.empty((0, 2), np.intp), np.empty(0, bool), outcome=k)
            for kind in ("sigma", "rho")[: 1 + self.paired]:
                predictors.setdefault(public.part_of(kind, k), empty)
        for k, variable in enumerate(self.variables, len(outcomes)):
            name, family = variable.name, Gaussian(link="identity")
            outcomes.append(
                Outcome(
                    name,
                    np.empty(0),
                    family,
                    None,
                    self.depths[k],
                    variable.steady,
                    variable.of_couple,
                )
            )
            parts = {"mu": means[own_part("mu", name)], "sigma": [self.intercept]}
            if not (variable.of_couple or name in mirrored):
                parts["rho"] = [self.intercept]
            for kind, columns in parts.items():
                by_role = bool(public.roles) and kind != "rho" and not variable.of_couple
                part = own_part(kind, name)
                predictors[part] = self._predictor(table, part, k, columns, by_role)
        builder = GroupingBuilder(public.index, public.roles, table, noise_in_means or {})
        unit = public.groupings[0]
        levels = Levels(unit.level, unit.levels)
        means_of = {own_part("mu", v.name): v.name for v in self.variables} | {
            public.part_of("mu", k): public.outcomes[k].name for k in public.responses
        }
        predicts = level_predicts(public.predictors, means_of)
        unit = builder.build(unit.name, unit.term, levels, self._blocks(blocks), tau, predicts)
        n_free = len(table.parameters)
        unit = builder.with_tau_intercepts(unit)
        varying = {
            label: self._values(label) for label, piece in self.pieces.items() if not piece.steady
        }
        on_calendar = {label for label, x in varying.items() if calendar_rule(x, public.index)}
        joint = replace(
            public,
            outcomes=tuple(outcomes),
            predictors=predictors,
            groupings=(unit, *public.groupings[1:]),
            parameters=tuple(table.parameters),
            n_free=n_free,
            averages={frozenset([label]): np.full(2, np.nanmean(x)) for label, x in varying.items()}
            | dict(public.averages),
            moving=frozenset(on_calendar | self.offsets | self.of_days),
            steps=Steps(0, np.empty(0, bool), np.empty(0, bool), self.paired),
            notes=(),
            equations=(),
        )
        joint = on_grid(joint, public, self.rows, max(self.depths))
        assert joint.steps is not None
        return replace(joint, steps=replace(joint.steps, fitted_rows=np.arange(joint.n_rows)))

    def _predictor(
        self, table: ParameterTable, part: str, outcome: int, columns: list[Column], by_role: bool
    ) -> Predictor:
        roles = self.public.roles if by_role else (None, None)
        coef = [
            [
                table.add(
                    Parameter(coefficient_name(part, c.label, role), "coef", part, c.label, role)
                )
                for role in roles
            ]
            for c in columns
        ]
        return Predictor(
            tuple(columns), np.array(coef, np.intp), np.empty(0, bool), outcome=outcome
        )

    def _blocks(self, blocks: Sequence[Block]) -> list[Block]:
        """Centred levels join the matrix of the mean's intercepts. Each other level has its own."""
        unit, blocks = self.public.groupings[0], list(blocks)
        bracket = Bracket((INTERCEPT,), INTERCEPT, True, None, "")
        entries = {}
        for variable in (variable for variable in self.variables if not variable.steady):
            per_member = not (variable.of_couple and self.paired)
            item = Placed(
                own_part("mu", variable.name),
                bracket,
                "person" if per_member else "dyad",
                Levels(unit.level, unit.levels),
                (self.intercept,),
                per_member,
                of_unit=True,
            )
            entries[variable] = (item, self.intercept)

        def may_join(block: Block) -> bool:
            items = [i for i, c in block.entries if (kind_of(i.part), c.term) == ("mu", INTERCEPT)]
            apart = self.paired and not block.joined and any(i.per_member for i, _ in block.entries)
            return bool(items) and not apart

        if centred := tuple(entry for variable, entry in entries.items() if variable.centred):
            if home := next(filter(may_join, blocks), None):
                blocks[blocks.index(home)] = Block((*home.entries, *centred))
            else:
                blocks.append(Block(centred))
        return blocks + [
            Block((entry,)) for variable, entry in entries.items() if not variable.centred
        ]


def _distinct_columns(joint: Design, part: str) -> list[bool]:
    """Which columns to keep, so that in each member's rows they are neither collinear nor exact."""
    predictor = joint.predictors[part]
    y = joint.outcomes[predictor.outcome].values
    by_role = predictor.coef[0, 0] != predictor.coef[0, 1]
    members = joint.index.member_masks if by_role else [joint.rows_of(None)]
    rows = [own for member in members if (own := member & predictor.used).any()]
    left = [y[own] - y[own].mean() for own in rows]
    bases = [np.full((own.sum(), 1), own.sum() ** -0.5) for own in rows]
    kept = [True]
    for column in predictor.columns[1:]:
        centred = [x - x.mean() for x in (column.observed[own] for own in rows)]
        new = [x - basis @ (basis.T @ x) for x, basis in zip(centred, bases, strict=True)]
        adds = all(
            a @ a > _LEAST_SHARE * (x @ x) and np.ptp(x) > 1e-9 * np.abs(column.observed).max()
            for a, x in zip(new, centred, strict=True)
        )
        adds = adds and all(len(basis) >= _ROWS_FOR_A_TERM * basis.shape[1] for basis in bases)
        if adds:
            new = [x / np.linalg.norm(x) for x in new]
            rest = [r - x * (x @ r) for r, x in zip(left, new, strict=True)]
            adds = all(
                r @ r > _LEAST_SHARE * len(r) * y[own].var()
                for r, own in zip(rest, rows, strict=True)
            )
        if adds:
            left, bases = rest, [np.column_stack(each) for each in zip(bases, new, strict=True)]
        kept.append(adds)
    return kept


def _noise_in_means(outcome: Outcome, index: Index) -> float:
    """The share of the variance of persons' means that their answers' own variance would explain."""
    values = pd.Series(outcome.values)
    persons = (values - values.groupby(index.member).transform("mean")).groupby(index.person)
    observed = persons.mean().var()
    return float((persons.var() / persons.count()).mean() / observed) if observed > 0 else 1.0


def _partners_mirror(outcome: Outcome) -> bool:
    """Whether one's value fixes the other's, as with shares that add up, or they are never both seen."""
    pairs: Floats = outcome.values.reshape(-1, 2)
    pairs = pairs[~np.isnan(pairs).any(axis=1)]
    if len(pairs) < 3 or not np.ptp(pairs, axis=0).all():
        return True
    return bool(np.ravel(np.corrcoef(pairs.T))[1] ** 2 > 1 - _LEAST_SHARE)
