"""Many random replicates of one task, with results that do not depend on the workers."""

import time
from collections.abc import Callable, Sequence
from numbers import Integral

import numpy as np

from dyadmelsm.likelihood.threads import one_thread

type Seed = int | np.random.Generator | None

# Workers take about a second to start, and handing them a batch has a price too.
_WORTH_WORKERS_SECONDS = 3.0
_TRIAL_SECONDS = 0.2
_BATCH_SECONDS = 0.3


def run_replicates[T](
    task: Callable[[np.random.Generator], T],
    count: int,
    random_seed: Seed = None,
    cores: int | None = None,
    progressbar: bool = True,
    description: str = "Replicates",
) -> list[T]:
    """`task(rng)` for each of `count` generators that the seed spawns.

    By default all cores are used, unless the first replicates show that the whole run is short.
    """
    from joblib import Parallel, cpu_count, delayed
    from tqdm.auto import tqdm

    check_count("The number of replicates", count)
    if cores is not None:
        check_count("cores", cores)
    generators = np.random.default_rng(random_seed).spawn(count)
    workers, found = cores or cpu_count(), list[T]()
    with tqdm(total=count, desc=description, disable=not progressbar) as bar, one_thread():
        began = time.perf_counter()
        for rng in generators:
            found.append(task(rng))
            bar.update()
            each = (time.perf_counter() - began) / len(found)
            long = each * len(found) > _TRIAL_SECONDS and each * count > _WORTH_WORKERS_SECONDS
            if workers > 1 and (long or cores):
                break
        if rest := generators[len(found) :]:
            size = max(1, min(int(_BATCH_SECONDS / each), len(rest) // workers))
            jobs = (delayed(_batch)(task, rest[i : i + size]) for i in range(0, len(rest), size))
            for batch in Parallel(workers, return_as="generator")(jobs):
                found += batch
                bar.update(len(batch))
    return found


def check_count(name: str, count: object) -> None:
    if isinstance(count, bool) or not isinstance(count, Integral) or int(count) < 1:
        raise ValueError(f"{name} must be a whole number of at least 1, not {count!r}.")


@one_thread()
def _batch[T](
    task: Callable[[np.random.Generator], T], generators: Sequence[np.random.Generator]
) -> list[T]:
    return [task(rng) for rng in generators]
