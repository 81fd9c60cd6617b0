"""Indirect, direct and total effects.

For pairs these are Ledermann, Macho and Kenny's (2011), and with random slopes Kenny, Korchmaros
and Bolger's (2003).
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise, permutations, product
from typing import Any, Self

import numpy as np
import pandas as pd

from dyadmelsm.analysis.contrasts import (
    Contrast,
    Function,
    named_factor,
    usual_values,
    with_true_spread,
)
from dyadmelsm.analysis.paths import Paths, Setting, Step, Variable
from dyadmelsm.analysis.results import Results
from dyadmelsm.design.design import Design
from dyadmelsm.errors import FormulaError, listing, suggestion
from dyadmelsm.formula.syntax import Node
from dyadmelsm.probability.parameters import with_partner

type Chain = tuple[Step, ...]
type At = Mapping[str, Any] | Sequence[str] | str | None

WITHIN, BETWEEN = "within", "between"
LABELS = ("effect", "level", "route", "partner", "mediator", "lags", "lag")
_ONE_OUTCOME = (
    "Mediation needs a formula for the mediator and one for the outcome, as in "
    'dm.Formula("m ~ x", "y ~ x + m").'
)


@dataclass(frozen=True, eq=False)
class Row:
    labels: Mapping[str, Any]
    contrast: Contrast


def level_of(chain: Chain) -> str:
    return BETWEEN if chain[0].lag is None else WITHIN


@dataclass(frozen=True, eq=False)
class Mediation:
    """The ways from `x` to `y`, directly and through the mediators."""

    paths: Paths
    x: Variable
    mediators: tuple[Variable, ...]
    y: Variable

    @classmethod
    def of_fit(cls, results: Results, x: str, m: str | Sequence[str], y: str) -> Self:
        return cls.of(results.design, results.imputed, results.spec.data, x, m, y)

    @classmethod
    def of(
        cls,
        design: Design,
        each: Sequence[Design],
        data: Any,
        x: str,
        m: str | Sequence[str],
        y: str,
    ) -> Self:
        if not design.has_several_outcomes:
            raise FormulaError(_ONE_OUTCOME)
        paths = Paths(design, each, data)
        names = [x, *(m if isinstance(m, list | tuple) else [m]), y]
        if len(names) < 3 or not all(isinstance(name, str) for name in names):
            raise FormulaError("Name one cause, one mediator or a list of them, and one outcome.")
        cause, *mediators, effect = variables = [paths.variable(name) for name in names]
        if len({variable.node for variable in variables}) < len(variables):
            raise FormulaError(f"{listing(names)} must be different variables.")
        outcomes = [own.outcome.name for own in paths.each]
        for variable in (v for v in (*mediators, effect) if v.outcome is None):
            raise FormulaError(
                f'"{variable.name}" has no formula, and a mediator and the outcome each need one. '
                f"{suggestion(variable.name, outcomes)}"
            )
        mediation = cls(paths, cause, tuple(mediators), effect)
        mediation._check()
        return mediation

    @property
    def is_one_occasion(self) -> bool:
        return bool(np.bincount(self.paths.system.index.person).max() == 1)

    @cached_property
    def _every_chain(self) -> list[Chain]:
        """The indirect ones first. All steps of a chain are at one level."""
        count = len(self.mediators)
        ways = [way for n in (*range(1, count + 1), 0) for way in permutations(self.mediators, n)]
        known = (self.x, *self.mediators, self.y)
        steps = {(a, b): self.paths.steps(a, b) for a, b in permutations(known, 2) if b != self.x}
        return [
            chain
            for way in ways
            for chain in product(*(steps[pair] for pair in pairwise((self.x, *way, self.y))))
            if len({step.lag is None for step in chain}) == 1
            and not (self.is_one_occasion and level_of(chain) == WITHIN)
        ]

    @cached_property
    def _unparted(self) -> Step | None:
        """A step by which a level moves a deviation, though the next step reads a level."""
        between = (chain for chain in self._every_chain if level_of(chain) == BETWEEN)
        for step, following in (pair for chain in between for pair in pairwise(chain)):
            if self.paths.moves_deviation(step) and not self.paths.has_one_slope(
                following.cause, following.effect
            ):
                return step
        return None

    @cached_property
    def levels(self) -> list[str]:
        """Those with an indirect path."""
        found = {level_of(chain) for chain in self._every_chain if len(chain) > 1}
        return [
            x for x in (WITHIN, BETWEEN) if x in found and not (x == BETWEEN and self._unparted)
        ]

    def chains(self, level: str) -> list[Chain]:
        return [chain for chain in self._every_chain if level_of(chain) == level]

    def _check(self) -> None:
        paths, x, joint = self.paths, self.x, self.paths.system.joint
        assert joint is not None
        for mediator in self.mediators:
            if any(piece.label in joint.moving for _, piece in paths.readers(x, mediator)):
                raise FormulaError(
                    f'"{x.name}" is a function of time or of the day, so it moves the trend of '
                    f"{mediator.name}, and {self.y.name} follows only the deviations from that trend. "
                    "Name another cause."
                )
            chains = (chain for level in self.levels for chain in self.chains(level))
            if not any(step.cause == mediator for chain in chains for step in chain):
                raise FormulaError(self._why_no_path(mediator))

    def _why_no_path(self, m: Variable) -> str:
        levels = []
        for cause, effect in ((self.x, m), (m, self.y)):
            if not (steps := self.paths.steps(cause, effect)):
                term = (
                    cause.name if self.is_one_occasion or cause.steady else f"within({cause.name})"
                )
                return (
                    f'There is no path from "{cause.name}" to "{effect.name}". Add {term} to the '
                    f"formula of {effect.name}, or check the order: cause, mediator, outcome."
                )
            levels.append(listing(dict.fromkeys(level_of((step,)) for step in steps)))
        if self._unparted:
            return self._unparted_note
        x, y = self.x.name, self.y.name
        remedy = f"between({m.name})" if levels[0] == BETWEEN else f"within({m.name})"
        return (
            f'"{x}" predicts "{m.name}" {levels[0]} persons, and "{m.name}" predicts "{y}" {levels[1]} '
            f"persons, so no path runs through it. Add {m.name if self.is_one_occasion else remedy} "
            f"to the formula of {y}."
        )

    @property
    def _unparted_note(self) -> str:
        assert self._unparted is not None
        cause, effect = self._unparted.cause.name, self._unparted.effect.name
        return (
            f"There is no effect between persons, since a plain {cause} moves only the deviations of "
            f"{effect}. For one, write within({cause}) + between({cause}) in the formula of {effect}."
        )

    def by_category(self) -> list[Self]:
        """Of a categorical cause, one for each level against the reference."""
        readers = (self.paths.readers(self.x, each) for each in (*self.mediators, self.y))
        codings = [p.coding for own in readers for _, p in own if isinstance(p.coding, Mapping)]
        if not codings:
            return [self]
        levels = list(codings[0])
        reference = min(levels, key=lambda level: any(own.get(level) for own in codings))
        changes = [(level, reference) for level in levels if level != reference]
        return [replace(self, x=replace(self.x, change=change)) for change in changes]

    def settings(self, at: At) -> list[Setting]:
        """Every combination of the values asked for."""
        if not isinstance(at, Mapping):
            at = dict.fromkeys([at] if isinstance(at, str) else at or ())
        pieces = {
            piece.factor: piece for step in self._steps for piece in self.paths.moderators(step)
        }
        if at and not pieces:
            raise FormulaError("No term interacts with these paths. Leave out at=.")
        grid: dict[Node, list[Any]] = {}
        for name, given in at.items():
            try:
                factor = named_factor(name, list(pieces), by_column=False)
            except FormulaError:
                raise FormulaError(
                    f'"{name}" moderates none of these paths, as written. {suggestion(name, pieces)}'
                ) from None
            usual = usual_values(with_true_spread(pieces[factor], self.paths.each))
            grid[factor] = usual if given is None else np.atleast_1d(given).tolist()
            is_number = not isinstance(pieces[factor].coding, Mapping)
            if not grid[factor] or (is_number and not all(map(_is_finite, grid[factor]))):
                raise FormulaError(f'at= takes one or more values of "{factor}", not {given!r}.')
            self._check_estimable(factor)
        return [dict(zip(grid, point, strict=True)) for point in product(*grid.values())]

    def _check_estimable(self, moderator: Node) -> None:
        for step in self._steps:
            own = self.paths.each[step.effect.outcome or 0]
            read = {piece.factor for _, piece in self.paths.readers(step.cause, step.effect)}
            for term in (alias.column.term for alias in own.predictors["mu"].aliases):
                if moderator in term.factors and read & set(term.factors):
                    raise FormulaError(
                        f'Part of "{term}" has no estimate, since cells are empty. Merge the levels '
                        f"of {moderator}, or leave it out of at=."
                    )

    @cached_property
    def _steps(self) -> list[Step]:
        chains = (chain for level in self.levels for chain in self.chains(level))
        return list(dict.fromkeys(step for chain in chains for step in chain))

    def rows(self, at: At = None, summed: bool = False) -> list[Row]:
        members = list(enumerate(self.paths.system.roles or (None,)))
        return [
            row
            for own in self.by_category()
            for level, setting, whose in product(own.levels, own.settings(at), members)
            for row in own._rows(level, setting, *whose, summed)
        ]

    def _rows(
        self, level: str, setting: Setting, member: int, role: str | None, summed: bool
    ) -> Iterator[Row]:
        groups: dict[tuple[str, str, str | None, str | None, int], list[Function]] = {}
        chains = self.chains(level)
        functions = {chain: self.paths.average_product(chain, member, setting) for chain in chains}
        for is_total, chain in product((False, True), chains):
            effect = "total" if is_total else "direct" if len(chain) == 1 else "indirect"
            lags = [step.lag or 0 for step in chain]
            sides = [step.of_partner for step in chain]
            mediator = " > ".join(step.cause.name for step in chain[1:]) or None
            if is_total or (summed and len(chain) > 1):
                # What the couple shares is the person's own by either route.
                sides, lags = [sum(sides) % 2 == 1 and not self.x.of_couple], [sum(lags)]
                mediator = None
            route = "-".join("partner" if side else "actor" for side in sides)
            shown = "+".join(map(str, lags)) if level == WITHIN else None
            groups.setdefault((effect, route, mediator, shown, sum(lags)), []).append(
                functions[chain]
            )
        for (effect, route, mediator, shown, lag), parts in groups.items():
            values = (effect, level, route, role, mediator, shown, lag if shown else None)
            labels = dict(zip(LABELS, values, strict=True))
            name = self._name(labels, setting)
            labels |= {"category": self.x.change[0]} if self.x.change else {}
            labels |= {f"at {f}" if str(f) in labels else str(f): v for f, v in setting.items()}
            yield Row(labels, Contrast(name, _sum(parts)))

    def _name(self, labels: Mapping[str, Any], setting: Setting) -> str:
        """It says only what tells the rows apart."""
        has_lags = labels["lags"] and any(step.lag for step in self._steps)
        words = [
            f"{self.x.change[0]} vs {self.x.change[1]}" if self.x.change else "",
            "" if self.is_one_occasion else labels["level"],
            labels["route"] if self.paths.system.has_partners else "",
            f"lag {labels['lags']}" if has_lags else "",
            f"via {labels['mediator']}" if labels["mediator"] and self.mediators[1:] else "",
            *(f"{f} = {v:.4g}" if _is_finite(v) else f"{f} = {v}" for f, v in setting.items()),
        ]
        effect = with_partner(labels["effect"], labels["partner"])
        return ": ".join(filter(None, [effect, ", ".join(filter(None, words))]))

    def notes(self, at: At) -> Iterator[str]:
        paths, system, x, y = self.paths, self.paths.system, self.x.name, self.y.name
        mediators = listing(mediator.name for mediator in self.mediators)
        yield f"Effects of {x} on {y} through {mediators}. A total sums the indirect and direct ones."
        if system.has_partners:
            whose = f" The role in brackets is that of the person whose {y} it is."
            yield (
                "A route says for each step whether it stays with a person (actor) or crosses to "
                f"the partner.{whose if system.roles else ''}"
            )
        if any(step.lag for step in self._steps):
            yield "Lag 0+1 is a step on the same occasion, and then one to the next."
        if lacking := [k for k in self.levels if all(len(chain) > 1 for chain in self.chains(k))]:
            where = f" {lacking[0]} persons" if len(lacking) < len(self.levels) else ""
            yield f"The model takes the direct effect{where} to be 0, as it has no such term."
        if others := self._other_mediators():
            yield (
                f"{x} also reaches {y} through {listing(others)}, which the totals leave out. List "
                "all mediators to include it."
            )
        yield from self._notes_on_levels()
        yield from self._notes_on_averages(at)
        outcomes = (v.outcome for v in (self.x, *self.mediators, self.y) if v.outcome is not None)
        if latent := [o.name for k in outcomes if (o := paths.each[k].outcome).family.is_coarse]:
            yield f"Effects are on the scale of the latent value behind {listing(latent)}."

    def _other_mediators(self) -> list[str]:
        """Outcomes on a way from x to y."""
        paths = self.paths
        outcomes = [paths.variable(own.outcome.name) for own in paths.each]
        inner = [v for v in outcomes if v not in (self.x, self.y)]

        def reached(start: Variable, forwards: bool) -> list[Variable]:
            found = [start]
            for a in found:
                pairs = ((b, (a, b) if forwards else (b, a)) for b in inner if b not in found)
                found += [b for b, pair in pairs if paths.reads(*pair)]
            return found

        on_the_way = set(reached(self.x, True)) & set(reached(self.y, False))
        return [v.name for v in inner if v in on_the_way and v not in self.mediators]

    def _notes_on_levels(self) -> Iterator[str]:
        if self._unparted:
            yield self._unparted_note
        if self.is_one_occasion:
            return
        plain = [s for s in self._steps if s.lag is None and self.paths.moves_deviation(s)]
        if plain:
            names = listing(dict.fromkeys(step.cause.name for step in plain))
            yield (
                f"One slope of {names} serves both levels, and rests mostly on changes within persons. "
                "within() and between() give each level its own."
            )
        changed = {step.effect for step in self._steps if step.lag is not None or step in plain}
        if any(self.paths.steps(outcome, outcome) for outcome in changed):
            yield "Each step holds the outcome's own past constant, so carry-over is not counted."

    def _notes_on_averages(self, at: At) -> Iterator[str]:
        grouping, system = self.paths.system.groupings[0], self.paths.system

        def random(step: Step) -> list[int]:
            part = system.part_of("mu", step.effect.outcome or 0)
            labels = {c.label for c in self.paths.columns(step)}
            own = enumerate(grouping.effects)
            return [n for n, e in own if e.part == part and e.column.label in labels]

        chains = (chain for level in self.levels for chain in self.chains(level))
        pairs = {pair for chain in chains for pair in pairwise(chain)}
        cors = [grouping.cor[i, j] for a, b in pairs for i in random(a) for j in random(b)]
        if cors and max(cors) >= 0:
            yield "Indirect effects include the covariance of their random slopes."
        elif cors:
            yield (
                "The model takes the two steps' random slopes as uncorrelated. If they are not, the "
                "indirect effect lacks their covariance: write | in both random-effects terms, "
                "and use fit()."
            )
        given = self.settings(at)[0]
        moderators = (piece.factor for step in self._steps for piece in self.paths.moderators(step))
        if free := list(dict.fromkeys(f for f in moderators if f not in given)):
            yield f"Effects are averages over {listing(free)}. at= gives them at chosen values."


def _is_finite(value: object) -> bool:
    return isinstance(value, int | float) and bool(np.isfinite(value))


def _sum(functions: Sequence[Function]) -> Function:
    return lambda values: np.sum([function(values) for function in functions], axis=0)


def mediation_table(
    results: Results, mediation: Mediation, at: At, summed: bool, prob: float
) -> pd.DataFrame:
    rows = mediation.rows(at, summed)
    described = results.contrasts([row.contrast for row in rows], prob)
    labels = pd.DataFrame([row.labels for row in rows], described.index)
    labels = labels.astype(dict.fromkeys(LABELS, "str") | {"lag": "Int64"})
    labels.columns = [f"at {name}" if name in described else name for name in labels]
    numbers = pd.DataFrame(described).drop(columns=["warning", "df", "statistic"], errors="ignore")
    method = [note for note in described.attrs["notes"] if note not in results.standing]
    table = pd.concat([labels, numbers], axis=1)
    return results.table(table, [" ".join(mediation.notes(at)), *method], list(labels))
