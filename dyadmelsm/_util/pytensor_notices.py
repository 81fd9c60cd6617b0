"""PyTensor's warnings that say nothing to our users."""

import warnings
from functools import cache


@cache
def _look_for_blas() -> None:
    """PyTensor looks once, and warns if it finds none. Its default backend does not need one."""
    import pytensor

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "PyTensor could not link to a BLAS")
        _ = pytensor.config.blas__ldflags


def silence_notices() -> None:
    """Call it before any graph is compiled."""
    _look_for_blas()
    # Our own distributions draw in NumPy on purpose. Most begin with the parameters, "(p)".
    warnings.filterwarnings("ignore", r'Numba will use object mode to run (HuangWand|\w+{"\(p\),)')
