"""Measuring in a process of its own, so that imports, caches and peak memory are each case's own."""

import json
import os
import re
import statistics
import subprocess
import sys
import threading
import time
from importlib import import_module
from pathlib import Path

HERE = Path(__file__).resolve().parent
# With more, the peers' chains or workers fight over the cores, and take up to five times as long.
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
_LAUNCHED = "BENCHMARK_LAUNCHED"


class Result(dict):
    """What a peer that was not run would have given is NaN."""

    def __missing__(self, _):
        return float("nan")


class Runner:
    """Keeps each result in `folder`, and measures again only those that match `again`."""

    def __init__(self, folder, again, patience):
        self.folder, self._again, self._patience = folder, again, patience
        self._file, self._fresh = folder / "results.json", set()
        self._results = json.loads(self._file.read_text()) if self._file.exists() else {}

    def ours(self, name, function, *args, **environment):
        return self.command(name, _calling(function, args), environment=environment)

    def peer(self, name, function, *args, **environment):
        return self.command(name, _calling(function, args), True, environment)

    def command(self, name, command, is_peer=False, environment=None):
        """The JSON that the command prints last, if any, with its `total` seconds and `peak` MB."""
        stale = self._again and re.search(self._again, name) and name not in self._fresh
        if stale or name not in self._results:
            print(name, file=sys.stderr, flush=True)
            extra = {**(_ONE_THREAD if is_peer else {}), **(environment or {})}
            try:
                self._results[name] = self._run(list(map(str, command)), extra)
            except (OSError, RuntimeError) as error:
                if not is_peer:
                    raise
                print(f"  not run: {str(error).strip().splitlines()[-1]}", file=sys.stderr)
                return Result()
            self._fresh.add(name)
            self._file.write_text(json.dumps(self._results, indent=1))
        return Result(self._results[name])

    def _run(self, command, extra):
        out, err = self.folder / "stdout.txt", self.folder / "stderr.txt"
        began = time.time()
        environment = {**os.environ, **extra, "MPLBACKEND": "agg", _LAUNCHED: began}
        with out.open("w") as stdout, err.open("w") as stderr:
            child = subprocess.Popen(
                command,
                cwd=self.folder,
                env={key: str(value) for key, value in environment.items()},
                stdout=stdout,
                stderr=stderr,
            )
            limit = threading.Timer(self._patience, child.kill)
            limit.daemon = True
            limit.start()
            # Only wait4 tells the peak memory of this one child.
            _, child.returncode, usage = os.wait4(child.pid, 0)
            limit.cancel()
        total = time.time() - began
        if child.returncode:
            raise RuntimeError(f"{err.read_text()[-2000:].rstrip()} (stopped after {total:.0f} s)")
        last = out.read_text().rstrip().rpartition("\n")[2]
        peak = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
        return {**(json.loads(last) if last.startswith("{") else {}), "total": total, "peak": peak}


def _calling(function, args):
    where = [function.__module__, function.__name__]
    return [sys.executable, HERE / "runner.py", *where, json.dumps(args, default=str)]


def since_launch():
    """In a measured process: the seconds since it was started, the interpreter's own included."""
    return time.time() - float(os.environ[_LAUNCHED])


def timed(call):
    began = time.perf_counter()
    value = call()
    return time.perf_counter() - began, value


def median_time(call, budget=1.5):
    """Of up to 15 calls, as many as start within the budget; and the last call's value."""
    seconds = []
    while len(seconds) < 15 and sum(seconds) < budget:
        took, value = timed(call)
        seconds.append(took)
    return statistics.median(seconds), value


if __name__ == "__main__":
    module, function, arguments = sys.argv[1:]
    found = getattr(import_module(module), function)(*json.loads(arguments))
    print("\n" + json.dumps(found or {}, default=float))
