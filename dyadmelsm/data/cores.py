"""Sharing work on long columns among the cores. NumPy and Arrow let threads run meanwhile."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

# With fewer rows, handing over the work takes longer than doing it.
_MANY_ROWS = 100_000


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def one_blas_thread() -> AbstractContextManager[object]:
    """BLAS's own threads round by their number, and keep the cores busy long after a call."""
    return _thread_pools().limit(limits=1, user_api="blas")


@cache
def _thread_pools() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def on_all_cores[R](function: Callable[..., R], *items: Iterable[Any]) -> list[R]:
    """`map`, in threads. The first item's error comes first."""
    with ThreadPoolExecutor(available_cores()) as pool:
        return list(pool.map(function, *items))


def for_each[T, R](function: Callable[[T], R], items: Iterable[T], rows: int) -> list[R]:
    """`map`, where each call works on about so many rows: in threads if they are many."""
    return list(map(function, items)) if rows < _MANY_ROWS else on_all_cores(function, items)
