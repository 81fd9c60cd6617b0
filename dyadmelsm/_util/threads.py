"""Sharing work among the cores, and keeping BLAS from doing so."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from functools import cache
from typing import Any


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def on_all_cores[R](function: Callable[..., R], *items: Iterable[Any]) -> list[R]:
    """`map`, in threads that keep the caller's `np.errstate`. The first item's error comes first."""
    tasks = list(zip(*items, strict=True))
    if len(tasks) == 1:
        return [function(*tasks[0])]
    context = copy_context()
    with ThreadPoolExecutor(available_cores()) as pool:
        return list(pool.map(lambda task: context.copy().run(function, *task), tasks))


@contextmanager
def one_thread() -> Iterator[None]:
    """BLAS's threads round by their number, and on small matrices only fight for the cores."""
    with _thread_pools().limit(limits=1, user_api="blas"):
        yield


@cache
def _thread_pools() -> Any:
    import scipy.linalg  # noqa: F401  The controller knows only the libraries that are loaded.
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
