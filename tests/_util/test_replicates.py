"""The replicate runner: any workers, a folder and a cluster that loses a worker change nothing."""

import os

import numpy as np
import pytest

from dyadmelsm._util.replicates import Folder, run_replicates


def expected(count):
    return [rng.random() for rng in np.random.default_rng(5).spawn(count)]


def test_results_follow_from_the_seed_on_any_number_of_cores():
    for cores in (1, 2):
        found = run_replicates(lambda rng: (rng.random(), os.getpid()), 30, 5, cores, False)
        assert [value for value, _ in found] == expected(30)
        assert any(pid != os.getpid() for _, pid in found) == (cores == 2)


def test_an_interrupted_run_resumes_without_repeating_anything(tmp_path):
    calls, folder = [], Folder(tmp_path, "a study")

    def task(rng):
        calls.append(None)
        if len(calls) == 5:
            raise KeyboardInterrupt
        return rng.random()

    with pytest.raises(KeyboardInterrupt):
        run_replicates(task, 10, 5, 1, False, folder=folder)
    assert run_replicates(task, 10, None, 1, False, folder=folder) == expected(10)
    assert len(calls) == 11
    with pytest.raises(ValueError, match="another seed"):
        run_replicates(task, 10, 6, 1, False, folder=folder)


def test_a_folder_never_loads_a_pickle(tmp_path):
    folder = Folder(tmp_path, "a study")
    run_replicates(lambda rng: rng.random(), 1, 5, 1, False, folder=folder)
    np.save(tmp_path / "0.npy", np.array([{}]), allow_pickle=True)
    with pytest.raises(ValueError, match="allow_pickle"):
        run_replicates(lambda rng: rng.random(), 1, 5, 1, False, folder=folder)


def test_a_cluster_that_loses_a_worker_gives_the_same_results(tmp_path):
    distributed = pytest.importorskip("distributed")
    doomed, mark = expected(40)[25], tmp_path / "killed"
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with (
        distributed.LocalCluster(n_workers=2, processes=True, **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        workers = set(client.run(os.getpid).values())

        def task(rng):
            value = rng.random()
            if value == doomed and os.getpid() in workers and not mark.exists():
                mark.write_text(str(os.getpid()))
                os.kill(os.getpid(), 9)
            return value

        found = run_replicates(task, 40, 5, progressbar=False, cluster=client)
    assert int(mark.read_text()) in workers - {os.getpid()}
    assert found == expected(40)
