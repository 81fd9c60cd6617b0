"""A grouping's tables and scratch space as a record."""

from typing import Any

import numpy as np

from dyadmelsm._util.arrays import Floats
from dyadmelsm.design.design import Design, Factor, Grouping
from dyadmelsm.engines.nuts.batches import Batches
from dyadmelsm.kernels import fields
from dyadmelsm.kernels.lanes import WIDTH
from dyadmelsm.kernels.records import Scratch


def _factor_record(factor: Factor) -> fields.Factor:
    square = Scratch((factor.size, factor.size))
    return fields.Factor(
        partials=factor.partials,
        loadings=[
            (x.effect, x.position, x.sign, -1 if x.share is None else x.share, x.side)
            for x in factor.loadings
        ],
        weight=Scratch(len(factor.loadings)),
        **dict.fromkeys(("root", "root_slope", "matrix", "matrix_bar"), square),
    )


def grouping_record(
    design: Design,
    grouping: Grouping,
    batches: Batches,
    folds: dict[tuple[int, int], Floats],
    links: dict[tuple[int, int], Floats],
    curved: np.ndarray,
    scaled_by: list[int],
    transfers: list[list[tuple[Any, ...]]],
) -> fields.Grouping:
    """`curved` marks the pairs of columns that the pilot keeps; `scaled_by` covers the mean's."""
    k, n_columns, n_batches, n_links = len(grouping.effects), len(curved), len(batches), len(links)
    link_table = np.reshape(list(links), (-1, 2)).astype(int)
    effect, column = link_table.T
    entries = np.argwhere(curved & np.isin(np.arange(n_columns), column)[:, None])
    entry = np.full(curved.shape, -1)
    entry[*entries.T] = np.arange(len(entries))
    a, b = np.nonzero(np.greater_equal.outer(effect, effect) & curved[np.ix_(column, column)])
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
    location, is_unit = len(scaled_by), grouping is design.groupings[0]
    receives = is_unit and len(design.groupings) > 1

    def scratch(names: str, *shape: int) -> dict[str, Scratch]:
        return dict.fromkeys(names.split(), Scratch(shape))

    return fields.Grouping(
        is_unit=is_unit,
        n_location=is_unit * sum(x.part == "mu" for x in grouping.effects),
        location_columns=location,
        location_links=(column < location).sum(),
        location_entries=(entries[:, 0] < location).sum(),
        location_pairs=(column[a] < location).sum(),
        place=batches.place(np.arange(len(grouping.levels))[:, None], np.arange(k), k).ravel(),
        factors=[_factor_record(factor) for factor in grouping.factors],
        sd=[x.sd for x in grouping.effects],
        spreads=np.reshape([where for where, _ in spreads], (-1, 2)),
        spread_values=batches.pack_columns([values for _, values in spreads]),
        folds=np.reshape(list(folds), (-1, 2)),
        fold_weights=batches.pack_columns(list(folds.values())),
        links=link_table,
        link_weights=batches.pack_columns(list(links.values())),
        scaled_by=[*scaled_by, *[-1] * (n_columns - location)],
        anchor=np.zeros((n_batches, n_columns, WIDTH)),
        gradient=np.zeros((n_batches, n_columns, WIDTH)),
        entries=entries,
        curvature=np.zeros((n_batches, len(entries), WIDTH)),
        pairs=np.column_stack([a, b, entry[column[a], column[b]]]),
        integrator=[0],
        transfer_ends=np.cumsum([0, *(sum(len(move[0]) for move in part) for part in transfers)]),
        transfers=moved[:, :2],
        transfer_weights=moved[:, 2],
        **scratch("extra extra_bar shift shift_bar", n_batches if receives else 1, n_columns),
        **scratch("coef coef_bar", n_batches, n_columns),
        **scratch("log_density", n_batches),
        **scratch("noise noise_bar effects", n_batches, k),
        **scratch("root precision precision_bar square square_bar cholesky_bar", k, k),
        **scratch("inverse_diagonal scale scale_bar z z_bar half_solved_bar target_bar", k),
        **scratch("link link_bar sharp_link_bar", n_links),
        **scratch("gap gap_bar column_bar pull_bar sharp_gap", n_columns),
        **scratch("exact_curvature exact_curvature_bar", len(entries)),
        **scratch("sharpening pull", 2, n_columns),
        **scratch("sharp_link", 2, n_links),
        **scratch("cholesky_inverse half_solved", 2, k),
        **scratch("cholesky", 2, k, k),
    )
