"""Chains of nutpie's NUTS on a compiled density. All use of nutpie's inner names is in this file."""

import threading
from concurrent.futures import ThreadPoolExecutor, wait
from itertools import count
from typing import Any

import numpy as np
import pyarrow
from nutpie import _lib as _nutpie

from dyadmelsm._util.arrays import Floats
from dyadmelsm._util.progress import progress
from dyadmelsm.engines.nuts.posterior import Posterior
from dyadmelsm.engines.nuts.settings import MANY_UNITS, Settings, stride_kept
from dyadmelsm.kernels import density
from dyadmelsm.kernels.fields import Trace

type Statistics = dict[str, np.ndarray]

# Our names for nutpie's statistics, which are ArviZ's where it has one.
_STATISTICS = {
    "diverging": "diverging",
    "tree_depth": "depth",
    "reached_max_treedepth": "maxdepth_reached",
    "n_steps": "n_steps",
    "step_size": "step_size",
    "acceptance_rate": "mean_tree_accept",
    "energy": "energy",
    "lp": "logp",
}
_POLL_SECONDS = 0.05
# The coordinates are near standard normal. Chains start wider, or R-hat would lose its power.
# None starts near 0: nutpie takes its first scales from the gradient, and would crawl for two draws.
_START_RANGE, _START_SHRINKING = (1.4, 2.0), 0.9
# Seven such steps make the half turn of a standard normal. Longer ones would only risk divergences.
_LONGEST_STEP = 0.5
# Many couples shorten the steps but make the posterior normal, so less than a half turn will do.
_TRAJECTORY_OF_MANY = 2.0


def load() -> None:
    """Compiles or loads the functions that nutpie calls, before any thread needs them."""
    density.nutpie_density()
    density.nutpie_draw()


def run_chains(
    posterior: Posterior, settings: Settings, seed: np.random.SeedSequence, label: str | None
) -> tuple[Floats, Floats, Statistics]:
    """Every draw of every chain, or an exception. `label` heads the progress bar, if there is one.

    The second array has the deviations of the sampled cells, at one draw in `stride_kept`.
    Each chain has its own sampler, scratch and seed, so the number of cores cannot change a draw.
    """
    sampled = np.empty((settings.chains, settings.draws, posterior.kept))
    stride = stride_kept(settings.chains, settings.draws, posterior.size - posterior.kept)
    thinned = len(range(0, settings.draws, stride))
    deviations = np.empty((settings.chains, thinned, posterior.size - posterior.kept))
    traces = [
        Trace(
            model=posterior.model.copy(),
            draws=draws,
            deviations=cells,
            stride=stride,
            row=[-settings.tune],
        )
        for draws, cells in zip(sampled, deviations, strict=True)
    ]
    seeds, stop = seed.generate_state(settings.chains).tolist(), threading.Event()
    total = settings.chains * (settings.tune + settings.draws)
    with (
        progress(label, total, unit=" draws") as show_done,
        ThreadPoolExecutor(settings.cores) as pool,
    ):
        try:
            futures = [
                pool.submit(_run_chain, trace, settings, chain_seed, stop)
                for trace, chain_seed in zip(traces, seeds, strict=True)
            ]
            while wait(futures, _POLL_SECONDS).not_done:
                show_done(sum(settings.tune + int(trace.row[0]) for trace in traces))
            chains = [future.result() for future in futures]
            show_done(total)
        finally:
            stop.set()
    statistics = {name: np.stack([chain[name] for chain in chains]) for name in _STATISTICS}
    # nutpie also flags a trajectory that ended at its intended length.
    statistics["reached_max_treedepth"] &= statistics["tree_depth"] >= settings.max_treedepth
    return sampled, deviations, statistics


def _sampler(trace: Trace, settings: Settings, seed: int) -> Any:
    """Starts one chain in a thread of nutpie's, which keeps `trace` alive."""
    size = trace.draws.shape[1] + trace.deviations.shape[1]
    options = _nutpie.PyNutsSettings.Diag(seed)
    options.update(
        {
            "num_draws": settings.draws,
            "num_tune": settings.tune,
            "num_chains": 1,
            "target_accept": settings.target_accept,
            "maxdepth": settings.max_treedepth,
        }
    )
    if not settings.careful:
        # The integrator that is exact for a standard normal takes about half the leapfrog's steps.
        options.update({"exact_normal_trajectory": True, "max_step_size": _LONGEST_STEP})
        if trace.model.groupings[0].log_density.size >= MANY_UNITS:
            least_depth = min(3, settings.max_treedepth)
            options.update(
                {"target_integration_time": _TRAJECTORY_OF_MANY, "mindepth": least_depth}
            )
    dims: dict[str, int] = {}
    attempts = count()
    model = _nutpie.PyMcModel(
        _nutpie.LogpFunc(density.nutpie_density().address, trace.model.address, trace),
        _nutpie.ExpandFunc(size, 1, density.nutpie_draw().address, trace.address, trace),
        _nutpie.PyVariable.new_variables(["row"], ["float64"], [()], dims, {}),
        size,
        dims,
        {},
        lambda seed: _start(size, next(attempts), np.random.default_rng(seed)),
        None,
    )
    silent, store = _nutpie.ProgressType.none(), _nutpie.PyStorage.arrow()
    return _nutpie.PySampler.from_pymc(options, 1, model, silent, None, 100, store)


def _start(size: int, attempt: int, rng: np.random.Generator) -> Floats:
    """nutpie asks again while a start is impossible, and each further one lies nearer the centre."""
    signs = rng.choice([-1.0, 1.0], size)
    return _START_SHRINKING**attempt * signs * rng.uniform(*_START_RANGE, size)


def _run_chain(trace: Trace, settings: Settings, seed: int, stop: threading.Event) -> Statistics:
    if stop.is_set():
        return {}
    sampler = _sampler(trace, settings, seed)
    # In short waits, so that Ctrl-C stops the chain and never passes for a finished one.
    while not stop.is_set():
        try:
            sampler.wait(_POLL_SECONDS)
        except TimeoutError:
            continue
        (rows,), (statistics,) = sampler.take_results().get_arrow_trace()
        if not np.array_equal(_column(rows, "row"), np.arange(-settings.tune, settings.draws)):
            raise RuntimeError(f"The sampler stopped after {rows.num_rows} draws. Fit again.")
        return {
            ours: _column(statistics, its)[settings.tune :] for ours, its in _STATISTICS.items()
        }
    sampler.abort()
    return {}


def _column(batch: Any, name: str) -> np.ndarray:
    return pyarrow.array(batch.column(name)).to_numpy(zero_copy_only=False)
