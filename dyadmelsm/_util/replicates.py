"""Many random replicates of a task, with results that do not depend on the workers."""

import json
import os
import time
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from copy import deepcopy
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from dyadmelsm._util.progress import progress
from dyadmelsm._util.seeds import Seed, whole_seed
from dyadmelsm._util.threads import one_thread

type Task[T] = Callable[[np.random.Generator], T]
type Job[T] = tuple[int, Task[T], np.random.Generator]
type Batch[T] = list[tuple[int, T]]

# Workers take about a second to start, and handing them a batch has a price too.
_WORTH_WORKERS_SECONDS = 3.0
_TRIAL_SECONDS = 0.2
_BATCH_SECONDS = 0.3


@dataclass(frozen=True)
class Folder:
    """Where finished replicates are kept, each as an array. `about` says what they are of."""

    path: Path
    about: str

    def seed(self, random_seed: Seed) -> int:
        """The seed of the run that is kept here, or of a new one. Refuses another run's folder."""
        record, seed = self.path / "run.json", whole_seed(random_seed)
        if not record.exists():
            if any(self.path.glob("*.npy")):
                raise ValueError(f"{self.path} holds arrays but no run.json. Choose a new folder.")
            self.path.mkdir(parents=True, exist_ok=True)
            record.write_text(json.dumps({"about": self.about, "seed": seed}, indent=1))
        kept = json.loads(record.read_text())
        if kept["about"] != self.about or (random_seed is not None and kept["seed"] != seed):
            raise ValueError(
                f"{self.path} holds a run with other arguments or another seed; its run.json says "
                "which. Repeat those to resume it, or choose a new folder."
            )
        return int(kept["seed"])

    def finished(self, count: int) -> dict[int, Any]:
        files = {i: self.path / f"{i}.npy" for i in range(count)}
        return {i: np.load(file, allow_pickle=False) for i, file in files.items() if file.exists()}

    def keep(self, number: int, result: Any) -> None:
        # Renamed once whole, so that an interruption leaves no half of a result.
        draft = self.path / f"{number}.{os.getpid()}.part"
        with draft.open("wb") as file:
            np.save(file, result, allow_pickle=False)
        draft.replace(self.path / f"{number}.npy")


def run_replicates[T](
    task: Task[T],
    count: int,
    random_seed: Seed = None,
    cores: int | None = None,
    progressbar: bool = True,
    description: str = "Replicates",
    folder: Folder | None = None,
    cluster: Any = None,
) -> list[T]:
    """`task(rng)` for each of `count` generators that the seed spawns."""
    check_count("The number of replicates", count)
    return run_tasks([task] * count, random_seed, cores, progressbar, description, folder, cluster)


def run_tasks[T](
    tasks: Sequence[Task[T]],
    random_seed: Seed = None,
    cores: int | None = None,
    progressbar: bool = True,
    description: str = "Replicates",
    folder: Folder | None = None,
    cluster: Any = None,
) -> list[T]:
    """Each task's result, for a generator that follows from the seed and the task's place.

    By default all cores are used, unless the first tasks show that the whole run is short.
    `cluster` is a Dask client to use in their place.
    """
    _check_workers(cores, cluster)
    seed = folder.seed(random_seed) if folder else random_seed
    generators = np.random.default_rng(seed).spawn(len(tasks))
    found: dict[int, T] = folder.finished(len(tasks)) if folder else {}
    jobs = [(i, task, generators[i]) for i, task in enumerate(tasks) if i not in found]
    bar = progress(description if progressbar else None, len(tasks), len(found))
    with bar as show_done, one_thread(), closing(_batches(jobs, cores, cluster)) as batches:
        for batch in batches:
            for number, result in batch:
                found[number] = result
                if folder:
                    folder.keep(number, result)
            show_done(len(found))
    return [found[i] for i in range(len(tasks))]


def check_count(name: str, count: object) -> None:
    if isinstance(count, bool) or not isinstance(count, Integral) or int(count) < 1:
        raise ValueError(f"{name} must be a whole number of at least 1, not {count!r}.")


def _check_workers(cores: int | None, cluster: Any) -> None:
    if cores is not None:
        check_count("cores", cores)
    if cluster is not None and not hasattr(cluster, "nthreads"):
        raise ValueError(
            f"cluster is a dask.distributed.Client, not {cluster!r}. Install dyadmelsm[dask], and "
            "pass Client(...)."
        )
    if cluster is not None and cores is not None:
        raise ValueError("A cluster has its own workers. Pass cores or cluster, not both.")


def _batches[T](
    jobs: list[Job[T]], cores: int | None, cluster: Any
) -> Generator[Batch[T], None, None]:
    """The first jobs run here: that times them, and compiles once what all workers then load."""
    from joblib import Parallel, cpu_count, delayed

    workers = max(1, sum(cluster.nthreads().values())) if cluster else cores or cpu_count()
    began, done, each = time.perf_counter(), 0, 0.0
    for done, job in enumerate(jobs, 1):
        yield _batch([job])
        each = (time.perf_counter() - began) / done
        long = each * done > _TRIAL_SECONDS and each * len(jobs) > _WORTH_WORKERS_SECONDS
        if cluster or (workers > 1 and (long or cores)):
            break
    if rest := jobs[done:]:
        size = max(1, min(int(_BATCH_SECONDS / each), len(rest) // workers))
        batches = [rest[i : i + size] for i in range(0, len(rest), size)]
        if cluster:
            yield from _on_cluster(cluster, batches)
        else:
            parallel = Parallel(workers, return_as="generator_unordered", batch_size=1)
            yield from parallel(map(delayed(_batch), batches))


def _on_cluster[T](client: Any, batches: list[list[Job[T]]]) -> Generator[Batch[T], None, None]:
    """joblib's own Dask backend scatters the arguments, which a dying worker then takes with it."""
    from distributed import as_completed

    futures = [client.submit(_Sealed(batch).run, pure=False) for batch in batches]
    try:
        for future in as_completed(futures, loop=client.loop):
            yield future.result()
    finally:
        client.cancel(futures)


@dataclass(frozen=True, eq=False)
class _Sealed[T]:
    jobs: list[Job[T]]

    def run(self) -> Batch[T]:
        # A batch that is run again must find its generators unused.
        return _batch([(number, task, deepcopy(rng)) for number, task, rng in self.jobs])


@one_thread()
def _batch[T](jobs: Sequence[Job[T]]) -> Batch[T]:
    return [(number, task(rng)) for number, task, rng in jobs]
