"""What `random_seed` takes."""

import numpy as np

type Seed = int | np.random.Generator | None


def whole_seed(random_seed: Seed) -> int:
    """A seed that can be written down, and passed again for the same result."""
    if random_seed is None or isinstance(random_seed, np.random.Generator):
        return int(np.random.default_rng(random_seed).integers(2**31))
    check_seed(random_seed)
    return int(random_seed)


def check_seed(random_seed: object) -> None:
    if random_seed is None or isinstance(random_seed, np.random.Generator):
        return
    if not isinstance(random_seed, int | np.integer) or random_seed < 0:
        raise ValueError(f"random_seed must be a whole number from 0 up, not {random_seed!r}.")
