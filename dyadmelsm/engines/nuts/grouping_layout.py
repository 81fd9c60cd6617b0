"""A grouping's tables and scratch space as a record."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dyadmelsm._util.arrays import Floats, Integers, Mask
from dyadmelsm.design.design import Design
from dyadmelsm.design.priors.resolve import Priors, huang_wand_matrices
from dyadmelsm.design.random_effects import CorrelationFactor, Grouping
from dyadmelsm.engines.nuts.batches import Batches
from dyadmelsm.engines.nuts.rows_layout import padded
from dyadmelsm.formula.parts import is_location
from dyadmelsm.kernels import fields
from dyadmelsm.kernels.lanes import WIDTH
from dyadmelsm.kernels.records import Scratch


def _factor_record(factor: CorrelationFactor, powers: Floats | None) -> fields.CorrelationRecord:
    square = Scratch((factor.size, factor.size))
    return fields.CorrelationRecord(
        partials=factor.partials,
        loadings=[
            (x.effect, x.position, x.sign, -1 if x.share is None else x.share, x.side)
            for x in factor.loadings
        ],
        weight=Scratch(len(factor.loadings)),
        **dict.fromkeys(("root", "root_slope", "matrix", "matrix_bar", "root_bar"), square),
        powers=[] if powers is None else powers,
        **dict.fromkeys(("lengths", "shrinkage"), Scratch(factor.size)),
    )


def _by_diagonal(marked: Mask, of_mean: Mask) -> Integers:
    """The row and column of each mark, those within the mean first.

    Along a diagonal no two add to the same sum, so the processor need not wait for the last one.
    """
    i, j = np.nonzero(marked)
    return np.column_stack([i, j])[np.lexsort((i - j, ~(of_mean[i] & of_mean[j])))]


def _loadings_and_thresholds(design: Design) -> list[int]:
    places = {
        x for outcome in design.outcomes for item in outcome.items for x in item.loading or ()
    }
    places |= {x for outcome in design.outcomes for own in outcome.family.rising for x in own}
    return sorted(place for place in places if 0 <= place < design.n_free)


def grouping_record(
    design: Design,
    priors: Priors,
    grouping: Grouping,
    batches: Batches,
    folds: dict[tuple[int, int], Floats],
    links: dict[tuple[int, int, int], Floats],
    curved: np.ndarray,
    scaled_by: list[int],
    transfers: list[list[tuple[Any, ...]]],
    level_terms: Sequence[tuple[tuple[int, int, int], float]] = (),
) -> fields.GroupingRecord:
    """`curved` marks the pairs of columns that the pilot keeps; `scaled_by` covers the mean's."""
    k, n_columns, n_batches, n_links = len(grouping.effects), len(curved), len(batches), len(links)
    link_table = np.reshape(list(links), (-1, 3)).astype(int)
    effect, column, slope = link_table.T
    location, is_unit = len(scaled_by), grouping is design.groupings[0]
    of_mean = np.arange(n_columns) < location
    entries = _by_diagonal(curved & np.isin(np.arange(n_columns), column)[:, None], of_mean)
    entry = np.full(curved.shape, -1)
    entry[*entries.T] = np.arange(len(entries))
    paired = np.greater_equal.outer(effect, effect) & curved[np.ix_(column, column)]
    a, b = _by_diagonal(paired, of_mean[column]).T
    spreads = [
        (
            (e, spread.slope),
            design.by_level(grouping, x.member, spread.column.values - spread.centre),
        )
        for e, x in enumerate(grouping.effects)
        for spread in x.spreads
        if not spread.by_occasion
    ]
    moves = [np.column_stack(move) for part in transfers for move in part]
    moved = np.vstack([np.empty((0, 3)), *moves])
    matrices, factors, met = huang_wand_matrices(design, priors), [], set()
    for factor in grouping.factors:
        # A matrix that both members share has its prior once.
        prior = matrices.get(factor.partials)
        powers = None if prior is None else prior.powers * (factor.partials not in met)
        factors.append(_factor_record(factor, powers))
        met.add(factor.partials)
    tilting = _loadings_and_thresholds(design) if is_unit else []
    receives = is_unit and len(design.groupings) > 1

    def scratch(names: str, *shape: int) -> dict[str, Scratch]:
        return dict.fromkeys(names.split(), Scratch(shape))

    return fields.GroupingRecord(
        is_unit=is_unit,
        n_location=is_unit * sum(is_location(x.part) for x in grouping.effects),
        location_columns=location,
        location_links=(column < location).sum(),
        location_entries=of_mean[entries].all(axis=1).sum(),
        location_pairs=(of_mean[column[a]] & of_mean[column[b]]).sum(),
        place=batches.place(np.arange(len(grouping.levels))[:, None], np.arange(k), k).ravel(),
        factors=factors,
        predicted=padded([(e, len(levels), *levels) for e, *levels in grouping.predicted]),
        **scratch("Omega_free T T_bar levels_root", k, k),
        **scratch("T_scale levels_inverse weights", k),
        sd=[x.sd for x in grouping.effects],
        spreads=np.reshape([where for where, _ in spreads], (-1, 2)),
        spread_values=batches.pack_columns([values for _, values in spreads]),
        folds=np.reshape(list(folds), (-1, 2)),
        fold_weights=batches.pack_columns(list(folds.values())),
        B_at=link_table[:, :2],
        B_slope=slope,
        level_terms=np.reshape([columns for columns, _ in level_terms], (-1, 3)),
        level_weights=[weight for _, weight in level_terms],
        B_weights=batches.pack_columns(list(links.values())),
        scaled_by=[*scaled_by, *[-1] * (n_columns - location)],
        c_hat=np.zeros((n_batches, n_columns, WIDTH)),
        g_hat=np.zeros((n_batches, n_columns, WIDTH)),
        g_scaled=np.zeros((n_batches, location, WIDTH)),
        tilted=np.unique(column),
        tilting=tilting,
        tilting_hat=np.zeros(len(tilting)),
        G=np.zeros((n_batches, len(tilting), len(np.unique(column)), WIDTH)),
        entries=entries,
        H=np.zeros((n_batches, len(entries), WIDTH)),
        pairs=np.column_stack([a, b, entry[column[a], column[b]]]),
        integrator=[0],
        transfer_ends=np.cumsum([0, *(sum(len(move[0]) for move in part) for part in transfers)]),
        transfers=moved[:, :2],
        transfer_weights=moved[:, 2],
        **scratch("extra extra_bar shift shift_bar", n_batches if receives else 1, n_columns),
        **scratch("coef coef_bar", n_batches, n_columns),
        **scratch("log_density", n_batches),
        **scratch("epsilon epsilon_bar u", n_batches, k),
        **scratch("u_bar", 0, k),
        **scratch("Omega_root Omega_inv Omega_inv_bar Omega_product Omega_bar L_bar", k, k),
        **scratch("Omega_root_inverse tau tau_bar z z_bar w_bar b_bar", k),
        **scratch("B B_bar SB_bar", n_links),
        **scratch("d d_bar gradient gradient_bar c_bar r_bar Sd", n_columns),
        **scratch("H_exact H_exact_bar", len(entries)),
        **scratch("S r", 2, n_columns),
        **scratch("SB", 2, n_links),
        **scratch("L_inverse w", 2, k),
        **scratch("L", 2, k, k),
    )
