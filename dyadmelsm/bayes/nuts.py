"""Chains of nutpie's NUTS on a compiled density. All use of nutpie's inner names is in this file."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import Any

import numpy as np
import nutpie
import pyarrow
from nutpie import _lib
from nutpie.sample import CompiledModel
from tqdm import tqdm

from dyadmelsm.bayes.posterior import Posterior
from dyadmelsm.bayes.settings import Settings
from dyadmelsm.data.columns import Floats
from dyadmelsm.kernels import density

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
_START_RANGE = 3.0


@dataclass(frozen=True, eq=False)
class Chain:
    sampled: Floats
    statistics: dict[str, np.ndarray]


@dataclass(frozen=True)
class _Compiled(CompiledModel):
    record: Any
    size: int

    @property
    def n_dim(self) -> int:
        return self.size

    def _make_sampler(self, settings: Any, _: Any, cores: int, *rest: Any) -> Any:
        size, address = self.size, self.record.address
        dims: dict[str, int] = {}
        model = _lib.PyMcModel(
            _lib.LogpFunc(density.nutpie_density().address, address, self),
            _lib.ExpandFunc(size, size, density.nutpie_values().address, address, self),
            _lib.PyVariable.new_variables(["sampled"], ["float64"], [(size,)], dims, {}),
            size,
            dims,
            {},
            lambda seed: np.random.default_rng(seed).uniform(-_START_RANGE, _START_RANGE, size),
            None,
        )
        return _lib.PySampler.from_pymc(settings, cores, model, *rest)


def load() -> None:
    """Compiles or loads the functions that nutpie calls, before any thread needs them."""
    density.nutpie_density()
    density.nutpie_values()


def run_chains(
    posterior: Posterior, settings: Settings, seed: np.random.SeedSequence, label: str | None
) -> list[Chain]:
    """Every draw of every chain, or an exception. `label` heads the progress bar, if there is one.

    Each chain has its own sampler, scratch and seed, so the number of cores cannot change a draw.
    """
    stop, done = threading.Event(), [0] * settings.chains

    def run(chain: int, chain_seed: int) -> Chain | None:
        compiled = _Compiled(None, posterior.model.copy(), posterior.size)
        report = (
            None if label is None else lambda now: done.__setitem__(chain, now[0].finished_draws)
        )
        return _run_chain(compiled, settings, chain_seed, report, stop)

    total = settings.chains * (settings.tune + settings.draws)
    seeds = seed.generate_state(settings.chains).tolist()
    bar = tqdm(total=total, desc=label, unit=" draws", disable=label is None, mininterval=0.1)
    with bar, ThreadPoolExecutor(settings.cores) as pool:
        try:
            futures = [pool.submit(run, chain, seeds[chain]) for chain in range(settings.chains)]
            while wait(futures, _POLL_SECONDS).not_done:
                bar.update(sum(done) - bar.n)
            chains = [chain for future in futures if (chain := future.result())]
            bar.update(total - bar.n)
            return chains
        finally:
            stop.set()


def _run_chain(
    compiled: _Compiled,
    settings: Settings,
    seed: int,
    report: Callable[[Any], None] | None,
    stop: threading.Event,
) -> Chain | None:
    if stop.is_set():
        return None
    # Not blocking: there, nutpie would swallow Ctrl-C and hand back a partial trace.
    sampler = nutpie.sample(
        compiled,
        draws=settings.draws,
        tune=settings.tune,
        chains=1,
        cores=1,
        seed=seed,
        target_accept=settings.target_accept,
        maxdepth=settings.max_treedepth,
        progress_bar=False,
        progress_callback=report,
        return_raw_trace=True,
        blocking=False,
    )
    while not stop.is_set():
        try:
            (draws,), (statistics,) = sampler.wait(timeout=_POLL_SECONDS).get_arrow_trace()
        except TimeoutError:
            continue
        if draws.num_rows != settings.tune + settings.draws:
            raise RuntimeError(f"The sampler stopped after {draws.num_rows} draws. Fit again.")
        return Chain(
            _column(draws, "sampled").reshape(-1, compiled.size)[settings.tune :],
            {ours: _column(statistics, its)[settings.tune :] for ours, its in _STATISTICS.items()},
        )
    sampler.cancel()
    return None


def _column(batch: Any, name: str) -> np.ndarray:
    column = pyarrow.array(batch.column(name))
    return (column.flatten() if name == "sampled" else column).to_numpy(zero_copy_only=False)
