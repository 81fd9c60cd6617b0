"""From blocks of brackets to a grouping's effects, SDs and correlations."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from itertools import combinations, permutations

import numpy as np

from dyadmelsm._util.arrays import Integers, Mask, nests
from dyadmelsm.data.index import Index
from dyadmelsm.design.brackets import Block, Placed
from dyadmelsm.design.design import Predictor
from dyadmelsm.design.random_effects import CorrelationFactor, Effect, Grouping, Loading, Spread
from dyadmelsm.errors import FormulaError
from dyadmelsm.families.parts import PARTS
from dyadmelsm.formula.algebra import Term
from dyadmelsm.formula.coding import Column
from dyadmelsm.formula.parts import kind_of
from dyadmelsm.formula.scope import Levels
from dyadmelsm.probability.parameters import Parameter, ParameterTable, coefficient_name

MAX_EFFECTS = 60

type Predicts = Callable[[Effect, Effect], bool]  # of a level, and then an effect


@dataclass(frozen=True, eq=False)
class GroupingBuilder:
    index: Index
    roles: tuple[str, ...]
    table: ParameterTable
    # By part, where it is large: the share of noise in the variance of persons' observed means.
    noise_in_means: Mapping[str, float] = field(default_factory=dict)

    def build(
        self,
        name: str,
        term: Term | None,
        levels: Levels,
        blocks: list[Block],
        tau: Mapping[Placed, tuple[Column, ...]],
        predicts: Predicts = lambda level, effect: False,
    ) -> Grouping:
        """Where one effect is a latent level that `predicts` another, they are uncorrelated."""
        wanted = [
            (item, column, member, number)
            for number, block in enumerate(blocks)
            for item, column in block.entries
            for member in self._members(item)
        ]
        if len(wanted) > MAX_EFFECTS:
            raise FormulaError(
                f"Each {name} would have {len(wanted)} random effects; the limit is {MAX_EFFECTS}. "
                "Remove some random slopes."
            )
        wanted.sort(
            key=lambda want: (
                list(PARTS).index(kind_of(want[0].part)),
                -1 if want[2] is None else want[2],
            )
        )
        effects = [self._effect(*want) for want in wanted]
        effects = [
            replace(effect, spreads=tuple(self._spread(effect, c) for c in tau.get(want[0], ())))
            for effect, want in zip(effects, wanted, strict=True)
        ]
        follows = _follows(effects, predicts)
        cor = np.full(follows.shape, -1)
        for (i, a), (j, b) in combinations(enumerate(effects), 2):
            if follows[i, j] or follows[j, i]:
                continue
            if a.block == b.block and (blocks[a.block].joined or a.member == b.member):
                cor[i, j] = cor[j, i] = self._correlation(a, b, effects)
        factors = [
            factor
            for number, block in enumerate(blocks)
            for factor in self._factors(effects, number, block.joined, cor, follows)
        ]
        predicted = [(i, *np.flatnonzero(levels).tolist()) for i, levels in enumerate(follows)]
        steady = term is None or nests(self.index.person, levels.codes)
        return Grouping(
            name,
            term,
            levels.labels,
            levels.codes,
            tuple(effects),
            tuple(factors),
            cor,
            steady,
            tuple(line for line in predicted if len(line) > 1),
        )

    def with_tau_intercepts(self, grouping: Grouping) -> Grouping:
        """Adds the intercepts of the `tau` formulas, which follow from the SDs and slopes."""
        effects = [
            replace(effect, log_sd_at_zero=self._tau_parameter(effect, "Intercept", shared=False))
            if effect.spreads
            else effect
            for effect in grouping.effects
        ]
        return replace(grouping, effects=tuple(effects))

    def _members(self, item: Placed) -> list[int | None]:
        if not item.per_member or not (item.of_unit or item.of_both or self.roles):
            return [None]
        return [0, 1] if self.index.member_masks[1].any() else [0]

    def _role(self, member: int | None) -> str | None:
        return self.roles[member] if self.roles and member is not None else None

    def _effect(self, item: Placed, column: Column, member: int | None, block: int) -> Effect:
        role = self._role(member)
        name = coefficient_name(item.part, column.label, role)
        label = f"sd({name} | {item.name})"
        sd = Parameter(label, "sd", item.part, column.label, role, group=item.name, link="log")
        return Effect(name, item.name, item.part, column, member, block, self.table.add(sd))

    def _tau_parameter(self, effect: Effect, term: str, shared: bool) -> int:
        role = None if shared else self._role(effect.member)
        name = f"tau({coefficient_name(effect.part, effect.column.label, role)})~{term}"
        other_end = (effect.part, effect.column.label, role)
        return self.table.add(
            Parameter(name, "coef", f"tau_{effect.part}", term, role, *other_end, effect.group)
        )

    def _spread(self, effect: Effect, column: Column) -> Spread:
        rows = np.arange(len(self.index)) if column.key else self.index.person_rows
        if self._role(effect.member):
            rows = rows[self.index.member[rows] == effect.member]
        slope = self._tau_parameter(effect, column.label, column.term.shared)
        return Spread(slope, column, float((column.steady[rows] * column.varying[rows]).mean()))

    def _correlation(self, a: Effect, b: Effect, effects: list[Effect]) -> int:
        partner, partner2 = self._role(a.member), self._role(b.member)
        name2 = b.name
        if not self.roles:
            # Exchangeable members: one parameter serves a pair of terms in either order.
            across = None not in (a.member, b.member) and a.member != b.member
            sds = [effect.sd for effect in effects]
            a, b = sorted([a, b], key=lambda effect: sds.index(effect.sd))
            name2, partner2 = (f"{b.name}[partner]", "partner") if across else (b.name, None)
        group = b.group if a.group == "dyad" else a.group
        name = f"cor({a.name}, {name2} | {group})"
        ends = (a.part, a.column.label, partner, b.part, b.column.label, partner2)
        return self.table.add(Parameter(name, "cor", *ends, group, link="atanh"))

    def _factors(
        self, effects: list[Effect], block: int, joined: bool, cor: Integers, follows: Mask
    ) -> list[CorrelationFactor]:
        inside = [i for i, effect in enumerate(effects) if effect.block == block]
        # Levels before what they predict. Then slopes after intercepts, and noisy levels last: their
        # SDs are more often near 0, and all later correlations would depend on their ill-determined ones.
        inside.sort(
            key=lambda i: (
                follows[i].sum() if follows[:, i].any() else len(effects),
                self.noise_in_means.get(effects[i].part, 0),
                effects[i].part in PARTS,
                bool(effects[i].column.term.factors),
            )
        )
        common, first, second = (
            [i for i in inside if effects[i].member == m] for m in (None, 0, 1)
        )
        if not second or (joined and self.roles):
            return [_plain_factor(inside, cor)]
        if not joined:
            return [_plain_factor(first, cor), _plain_factor(second, cor)]

        def pairs(sign: int) -> list[Loading]:
            return [
                Loading(effect, position, weight, int(cor[a, b]), side=sign)
                for position, (a, b) in enumerate(zip(first, second, strict=True))
                for effect, weight in ((a, 1), (b, sign))
            ]

        whole = [Loading(effect, len(first) + n) for n, effect in enumerate(common)]
        sums = _plain_factor([*first, *common], cor)
        across = tuple(int(cor[first[i], second[j]]) for i in range(len(first)) for j in range(i))
        differences = CorrelationFactor(len(first), across, tuple(pairs(-1)))
        return [replace(sums, loadings=(*pairs(1), *whole)), differences]


def level_predicts(predictors: Mapping[str, Predictor], means: Mapping[str, str]) -> Predicts:
    """Whether a fixed effect already says how an effect depends on a random intercept of the mean.

    `means` names the variable of each mean whose level is latent.
    """

    def predicts(level: Effect, effect: Effect) -> bool:
        if level.part not in means or level.column.term.factors or effect.part not in predictors:
            return False
        for column in predictors[effect.part].columns:
            for latent in column.latents:
                rest = {factor for factor in column.term.identity if str(factor) != latent.label}
                if rest != effect.column.term.identity:
                    continue
                for unknown, _ in latent.weights:
                    either = None in (level.member, effect.member)
                    whose = either or level.member == (effect.member or 0) ^ unknown.of_partner
                    if (unknown.variable, unknown.lag) == (means[level.part], None) and whose:
                        return True
        return False

    return predicts


def _follows(effects: list[Effect], predicts: Predicts) -> Mask:
    """For each effect, the levels in its block that predict it, directly or through other levels."""
    follows = np.zeros((len(effects), len(effects)), bool)
    for (i, effect), (j, level) in permutations(enumerate(effects), 2):
        follows[i, j] = level.block == effect.block and predicts(level, effect)
    while (more := follows @ follows & ~follows).any():
        follows |= more
    return follows


def _plain_factor(members: list[int], cor: Integers) -> CorrelationFactor:
    partials = tuple(int(cor[a, b]) for i, a in enumerate(members) for b in members[:i])
    return CorrelationFactor(
        len(members), partials, tuple(Loading(e, n) for n, e in enumerate(members))
    )
