"""What a user has done to the PyMC model since it was built."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from inspect import signature
from typing import Any

import numpy as np
import pandas as pd
import pytensor.tensor as pt
from pytensor.compile import SharedVariable
from pytensor.graph.traversal import ancestors

from dyadmelsm.density.predictors import predicted
from dyadmelsm.density.process import completed
from dyadmelsm.design.design import Design
from dyadmelsm.design.priors.resolve import Priors
from dyadmelsm.engines.nuts.draws import Extension
from dyadmelsm.engines.pymc.pieces import Pieces
from dyadmelsm.engines.pymc.pymc_model import build_pymc_model
from dyadmelsm.engines.pymc.unknowns import UNSEEN, Unknowns
from dyadmelsm.errors import FormulaError, listing
from dyadmelsm.families.base import Predicted
from dyadmelsm.probability.links import Array

_KINDS = ("free_RVs", "observed_RVs", "potentials", "deterministics")


@dataclass(frozen=True, eq=False)
class Additions:
    """The model's nodes that it was not built with. A replaced outcome is among `observed`."""

    free: list[Array]
    observed: list[Array]
    potentials: list[Array]
    deterministics: list[Array]
    replaced: str = ""  # that outcome's name

    def named(self, reads_effects: bool = False) -> Extension:
        each = (self.free, self.observed, self.potentials, self.deterministics)
        free, observed, potentials, deterministics = (tuple(x.name for x in own) for own in each)
        observed = observed[1:] if self.replaced else observed
        return Extension(free, observed, potentials, deterministics, self.replaced, reads_effects)


class Editable:
    """A PyMC model, with a memory of how it was built."""

    def __init__(self, design: Design, priors: Priors) -> None:
        self.design, self.priors = design, priors
        self.model = build_pymc_model(design, priors)
        self._built = {x: self._state(x) for kind in _KINDS for x in getattr(self.model, kind)}
        self._arrays = {x: np.array(_array(x)) for x in self._holding_data()}
        self._replacement: Array | None = None

    def _state(self, node: Array) -> list[Any]:
        """The objects that give a node its meaning."""
        model = self.model
        own = [getattr(model, kind).count(node) for kind in _KINDS]
        for table in (model.rvs_to_values, model.rvs_to_transforms, model.rvs_to_initial_values):
            own.append(table.get(node))
        earlier = [x for x in model.named_vars.values() if x is not node]
        for variable in ancestors([node], blockers=earlier):
            own += variable.owner.inputs if variable.owner else []
        return [model.named_vars.get(node.name), *own]

    def _holding_data(self) -> Iterator[Array]:
        model = self.model
        yield from (model.rvs_to_values[x] for x in model.observed_RVs)
        for variable in ancestors([*model.named_vars.values(), *model.dim_lengths.values()]):
            if isinstance(variable, SharedVariable) and isinstance(variable.type, pt.TensorType):
                yield variable

    def _changed(self) -> Iterator[str]:
        for node, before in self._built.items():
            now = self._state(node)
            if len(now) != len(before) or any(a is not b for a, b in zip(now, before, strict=True)):
                yield node.name
        for variable, array in self._arrays.items():
            if not np.array_equal(_array(variable), array, equal_nan=True):
                yield variable.name or "the data"

    def additions(self) -> Additions | None:
        """None for an untouched model. Any edit but an addition is an error."""
        if changed := list(dict.fromkeys(self._changed())):
            raise FormulaError(
                f"In pymc_model, {listing(changed)} changed. You can add to that model, but not edit "
                "what it was built with. Use priors= for other priors, a new dm.Model for other data, "
                "and model.replace_outcome() for another likelihood. `del model.pymc_model` starts again."
            )
        free, observed, potentials, deterministics = (
            [x for x in getattr(self.model, kind) if x not in self._built] for kind in _KINDS
        )
        if self._replacement is None:
            has_any = free or observed or potentials or deterministics
            return Additions(free, observed, potentials, deterministics) if has_any else None
        if not any(x is self._replacement for x in observed):
            raise FormulaError(
                "pymc_model has lost its outcome. `del model.pymc_model` starts again."
            )
        observed.sort(key=lambda x: x is not self._replacement)
        return Additions(free, observed, potentials, deterministics, self.design.outcome.name)

    def replace_outcome(self, distribution: Callable[..., Array], data: pd.DataFrame) -> None:
        """`data` holds the model's rows, in its order."""
        _check_replaceable(self.design)
        model, unknowns = self.model, Unknowns(self.design, self.priors)
        rows, answers = self._rows(unknowns), unknowns.answers[0]
        parts = {part: getattr(rows, part, linear) for part, linear in rows.parts.items()}
        offered = {**parts, "data": data} | ({} if rows.trials is None else {"trials": rows.trials})
        asked = _asked(distribution, parts, offered)
        with model:
            new = distribution(**{name: offered[name] for name in asked})
        self._check_replacement(new, parts)
        self._remove(model[answers.name])
        self._replacement = model.register_rv(
            new, answers.name, observed=answers.values, dims=(answers.dim,)
        )

    def _rows(self, unknowns: Unknowns) -> Predicted:
        design = unknowns.design
        values = Pieces(len(design.parameters))
        for variable in unknowns.parameters:
            values.add(variable.take, self.model[variable.name])
        effects = []
        for number, grouping in enumerate(design.groupings):
            shape = (len(grouping.levels), len(grouping.effects))
            own = Pieces(shape[0] * shape[1])
            for variable in (x for x in unknowns.effects if x.grouping == number):
                own.add(variable.take, self.model[variable.name])
            effects.append(own.whole().reshape(shape))
        if self.design.joint is None:
            return predicted(design, values, effects, pt)
        unseen = self.model[UNSEEN] if unknowns.n_unseen else pt.zeros(0)
        return completed(design, values, effects, unseen, pt).answers()

    def _check_replacement(self, new: Any, parts: dict[str, Array]) -> None:
        is_node = isinstance(new, pt.TensorVariable) and new.owner is not None
        if not is_node or new.name in self.model.named_vars or new.ndim != 1:
            raise FormulaError(
                "The function must return a distribution of the rows that has no name, as "
                "pm.Bernoulli.dist(p=...) does."
            )
        read = set(ancestors([new]))
        if unused := [part for part, tensor in parts.items() if tensor not in read]:
            raise FormulaError(_unused(unused))

    def _remove(self, node: Array) -> None:
        model = self.model
        model.observed_RVs.remove(node)
        data = model.rvs_to_values.pop(node)
        del model.values_to_rvs[data], model.rvs_to_transforms[node]
        del model.named_vars[node.name], model.named_vars_to_dims[node.name]
        if vars(model).get(node.name) is node:
            delattr(model, node.name)
        self._built.pop(node, None)


def _array(variable: Array) -> np.ndarray:
    return variable.get_value() if isinstance(variable, SharedVariable) else variable.data


def _asked(
    function: Callable[..., Array], parts: Iterable[str], offered: Iterable[str]
) -> list[str]:
    if not callable(function):
        raise FormulaError(
            f"Pass a function of {listing(parts)} that returns a distribution, such as "
            "lambda mu: pm.Bernoulli.dist(logit_p=mu)."
        )
    arguments = signature(function).parameters.values()
    if any(x.kind is x.VAR_KEYWORD for x in arguments):
        return list(offered)
    if unknown := [x.name for x in arguments if x.name not in offered and x.default is x.empty]:
        raise FormulaError(f"The function can take {listing(offered)}, but not {listing(unknown)}.")
    return [x.name for x in arguments if x.name in offered]


def _unused(parts: list[str]) -> str:
    remedy = 'Use it, or add "rho ~ 0" to the formula.' if "rho" in parts else "Use each part."
    return f"The model has {listing(parts)}, which the new distribution leaves out. {remedy}"


def _check_replaceable(design: Design) -> None:
    if design.ar or (design.joint and design.joint.completes_responses):
        raise FormulaError(
            "With lags of the outcome, ar(1), items or several outcomes, answers depend on each "
            "other, so their distribution cannot be replaced row by row. You can still add to "
            "pymc_model."
        )
    if design.family.is_numeric and design.family.is_coarse:
        raise FormulaError(
            "This model reads steps or ends in the answers, which a new distribution would not. "
            "Pass bounds=False, and use pm.Censored if you need ends."
        )
