"""Whether one model is a special case of another, judged by their matrices and not their words."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtrc

from dyadmelsm._util.arrays import Floats, Integers
from dyadmelsm.design.design import Design
from dyadmelsm.engines.likelihood import sparse as kernels
from dyadmelsm.engines.likelihood.integrated import Integrated
from dyadmelsm.engines.likelihood.optimum import Objective
from dyadmelsm.engines.likelihood.residual import Residual
from dyadmelsm.errors import DataError

_TOLERANCE = 1e-7


@dataclass(frozen=True)
class Nesting:
    df: int
    zero_variances: int  # how many variances of the larger model the smaller one holds at zero

    @property
    def distribution(self) -> str:
        if not self.zero_variances:
            return f"chi2({self.df})"
        bound = ", conservative" * (self.zero_variances > 1 and self.df > 1)
        return f"50:50 chi2({self.df - 1}), chi2({self.df}){bound}"

    def p_value(self, statistic: float) -> float:
        """The mixture is that for one variance (Stram & Lee, 1994), and a bound for more."""
        if statistic <= _TOLERANCE:
            return 1.0
        plain = float(chdtrc(self.df, statistic))
        if not self.zero_variances:
            return plain
        return (plain + (float(chdtrc(self.df - 1, statistic)) if self.df > 1 else 0.0)) / 2


def row_order(source: Design, target: Design) -> Integers:
    """For each row of `target`, the same row of `source`."""
    by_table = np.argsort(source.rows)[np.argsort(np.argsort(target.rows))]
    for order in (by_table, np.arange(len(by_table))):
        if np.array_equal(source.outcome.values[order], target.outcome.values):
            return order
    raise DataError(
        "The fits hold the same answers in different orders, so their rows cannot be matched. Fit "
        "both models to one table."
    )


def same_mean(first: Objective, second: Objective) -> bool:
    """Whether restricted likelihoods compare: rescaling a column shifts one by a constant."""
    order = row_order(first.design, second.design)
    sizes = [np.log(np.diag(each.fixed.basis)).sum() for each in (first, second)]
    return (
        first.p == second.p and _holds_mean(second, first, order) and abs(np.diff(sizes)[0]) < 1e-8
    )


def nesting(smaller: Objective, larger: Objective) -> Nesting | None:
    """Covariance structures are compared by what their directions do to a few arbitrary vectors."""
    order, df = (
        row_order(smaller.design, larger.design),
        larger.design.n_free - smaller.design.n_free,
    )
    if not _same_distribution(smaller.design, larger.design, order):
        return None
    if not _same_time(smaller.design, larger.design):
        return None
    few, many = _probed(smaller, larger, order)
    if df < 1 or not (_holds_mean(larger, smaller, order) and _spans(many, few)):
        return None
    # An ordinary member of the smaller model, with a negative rho, in the larger one's terms.
    weights = [1.0 if np.trace(d) else 0.01 for r in smaller.randoms for d in r.directions()]
    weights += [0.1] * (few.shape[1] - len(weights))
    found = iter(np.linalg.lstsq(many, few @ weights)[0])
    matrices = [np.sum([next(found) * d for d in r.directions()], axis=0) for r in larger.randoms]
    variances = np.concatenate([[], *map(np.linalg.eigvalsh, matrices)])
    if (variances < -_TOLERANCE).any():
        return None
    return Nesting(df, int((variances < _TOLERANCE).sum()))


def embedding(smaller: Objective, larger: Objective) -> Floats:
    """Each direction of the smaller model's covariance, as a column of weights on the larger's."""
    few, many = _probed(smaller, larger, row_order(smaller.design, larger.design))
    return np.linalg.lstsq(many, few)[0]


def _probed(smaller: Objective, larger: Objective, order: Integers) -> tuple[Floats, Floats]:
    vectors = np.random.default_rng(0).standard_normal((smaller.n, 4 + 2000 // smaller.n))
    few = _side_by_side([each[order] for each in _changes(smaller, vectors)], vectors.size)
    return few, _side_by_side(_changes(larger, vectors[order]), vectors.size)


def _same_distribution(first: Design, second: Design, order: Integers) -> bool:
    one, other = (
        np.ones(d.n_rows) if d.outcome.trials is None else d.outcome.trials for d in (first, second)
    )
    return first.family.link == second.family.link and np.array_equal(one[order], other)


def _same_time(smaller: Design, larger: Design) -> bool:
    if smaller.ar and bool(smaller.index.interval) != bool(larger.index.interval):
        return False
    if larger.index.together or not larger.index.interval:
        return True
    # Where partners never answer together, rho has no direction at independent residuals.
    few, many = ({p.term for p in x.parameters if p.part == "rho"} for x in (smaller, larger))
    return few <= many


def _holds_mean(larger: Objective, smaller: Objective, order: Integers) -> bool:
    """Whether the larger model can give every mean of the smaller one, offsets included."""
    x, offset = smaller.fixed.matrix[order], smaller.design.offset()[order]
    if not np.allclose(offset, larger.design.offset(), rtol=1e-12, atol=0):
        x = np.column_stack([x, offset - larger.design.offset()])
    return _spans(larger.fixed.matrix, x)


def _side_by_side(changes: list[Floats], size: int) -> Floats:
    return np.reshape(changes, (len(changes), size)).T


def _spans(many: Floats, few: Floats) -> bool:
    left = few - many @ np.linalg.lstsq(many, few)[0]
    return bool((np.linalg.norm(left, axis=0) <= _TOLERANCE * np.linalg.norm(few, axis=0)).all())


def _changes(marginal: Objective, vectors: Floats) -> list[Floats]:
    """The vectors times each direction of ZGZ', and of the residuals' precision at the identity."""
    if isinstance(marginal, Integrated):
        return _integrated_changes(marginal, vectors)
    columns, residual, n = (
        kernels.as_matrix(marginal.columns, marginal.data),
        marginal.residual,
        marginal.n,
    )
    if (design := marginal.design).index.interval:
        # A decay has no slope at independent residuals. The same parameters in whole steps have.
        residual = Residual(replace(design, index=replace(design.index, interval=None)))
    found = []
    for k, random in enumerate(marginal.randoms):
        z = columns[:n, marginal.starts[k] : marginal.starts[k + 1]]
        by_level = (z.T @ vectors).reshape(random.levels, -1, vectors.shape[1])
        found += [z @ (d @ by_level).reshape(z.shape[1], -1) for d in random.directions()]
    for j in range(residual.size):
        change = residual.absolute_slope(np.zeros(residual.size), j)
        found.append(kernels.as_matrix(residual.pattern, change)[:n, :n] @ vectors)
    return found


def _integrated_changes(model: Integrated, vectors: Floats) -> list[Floats]:
    partner = model.design.index.partner_row
    found = [(z * (partner >= 0))[:, None] * vectors[partner] for z in model.rho.matrix.T]
    for random in model.randoms:
        z, level = random.matrix, random.grouping.level
        by_level = np.zeros((random.levels, z.shape[1], vectors.shape[1]))
        np.add.at(by_level, level, z[:, :, None] * vectors[:, None, :])
        found += [np.einsum("ia,iav->iv", z @ d, by_level[level]) for d in random.directions()]
    return found
