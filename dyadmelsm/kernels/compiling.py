"""How kernels are compiled, and kept on disk between runs."""

import hashlib
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core import event

# No flag may assume away NaN or infinity: the sampler relies on them to reject a point.
_OPTIONS = {"error_model": "numpy", "fastmath": {"contract"}, "_nrt": False}
_INNER = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, **_OPTIONS}


def kernel[F: Callable[..., Any]](function: F) -> F:
    """A function for other kernels to call."""
    return numba.njit(**_INNER)(function)


def inlined[F: Callable[..., Any]](function: F) -> F:
    return numba.njit(forceinline=True, **_INNER)(function)


def entry(signature: Any) -> Callable[[Callable[..., Any]], Callable[[], Any]]:
    """Makes a function into one that returns its C version, compiled or loaded on first use."""

    def decorate(function: Callable[..., Any]) -> Callable[[], Any]:
        # numba's cache watches a function's own file only, and names its files after the function.
        function.__qualname__ += f"_{_source_digest()}"
        return cache(lambda: numba.cfunc(signature, cache=True, **_OPTIONS)(function))

    return decorate


@cache
def _source_digest() -> str:
    sources = sorted(Path(__file__).parent.glob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]


class _Announcer(event.Listener):
    told = False

    def on_start(self, _: Any) -> None:
        if not self.told:
            print("Compiling the sampler. It is kept for later fits.", file=sys.stderr)
        self.told = True

    def on_end(self, _: Any) -> None:
        pass


@contextmanager
def announced() -> Iterator[None]:
    """Says why the user is waiting, if anything has to be compiled."""
    with event.install_listener("numba:compile", _Announcer()):
        yield
