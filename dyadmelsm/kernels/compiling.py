"""How kernels are compiled, and kept on disk between runs."""

import hashlib
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core import event
from numba.core.caching import FunctionCache, NullCache
from numba.core.ccallback import CFunc

# No flag may assume away NaN or infinity: the sampler relies on them to reject a point.
_OPTIONS = {"error_model": "numpy", "fastmath": {"contract"}, "_nrt": False}
_INNER = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, **_OPTIONS}


def kernel[F: Callable[..., Any]](function: F) -> F:
    """A function for other kernels to call."""
    return numba.njit(**_INNER)(function)


def inlined[F: Callable[..., Any]](function: F) -> F:
    return numba.njit(forceinline=True, **_INNER)(function)


def cached[F: Callable[..., Any]](function: F) -> F:
    """A function for Python to call."""
    dispatcher = numba.njit(error_model="numpy")(function)
    dispatcher._cache = _disk_cache(function)
    return dispatcher


def entry(signature: Any) -> Callable[[Callable[..., Any]], Callable[[], Any]]:
    """Makes a function into one that returns its C version, compiled or loaded on first use."""

    def decorate(function: Callable[..., Any]) -> Callable[[], Any]:
        # numba's cache watches a function's own file only, and names its files after the function.
        function.__qualname__ += f"_{_source_digest()}"
        return cache(lambda: _c_function(function, signature))

    return decorate


def _c_function(function: Callable[..., Any], signature: Any) -> Any:
    compiled = CFunc(function, (signature.args, signature.return_type), {}, dict(_OPTIONS))
    compiled._cache = _disk_cache(function)
    compiled.compile()
    return compiled


def _disk_cache(function: Callable[..., Any]) -> Any:
    """In place of numba's `cache=True`, which raises where no folder is writable."""
    try:
        return _OptionalCache(function)
    except RuntimeError:
        return NullCache()


class _OptionalCache(FunctionCache):
    """A full disk, or another user's files, cost only the time to compile."""

    def load_overload(self, *key: Any) -> Any:
        with suppress(OSError):
            return super().load_overload(*key)

    def save_overload(self, *compiled: Any) -> None:
        with suppress(OSError):
            super().save_overload(*compiled)


@cache
def _source_digest() -> str:
    sources = sorted(Path(__file__).parent.glob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]


class _Announcer(event.Listener):
    told = False

    def on_start(self, _: Any) -> None:
        if self.told:
            return
        self.told = True
        if isinstance(_disk_cache(kernel), NullCache):
            later = "To keep it for later runs, set NUMBA_CACHE_DIR to a writable folder."
        else:
            later = "It is kept for later fits."
        print(f"Compiling the sampler. {later}", file=sys.stderr)

    def on_end(self, _: Any) -> None:
        pass


@contextmanager
def announced() -> Iterator[None]:
    """Says why the user is waiting, if anything has to be compiled."""
    with event.install_listener("numba:compile", _Announcer()):
        yield
