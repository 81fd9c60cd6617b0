"""JAGS's run as the numbers of samplers.py. JAGS names the command, by default `jags`."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
from samplers import PEER_CHAINS


def by_jags(program, data, starts, names, seed, warm_up, draws, chains=PEER_CHAINS):
    """Each name's (chain, draw, element) draws, and the seconds of warm-up and sampling."""
    Path("data.R").write_text(_dump(data))
    children = []
    for chain in range(chains):
        generator = f'".RNG.name" <- "base::Mersenne-Twister"\n".RNG.seed" <- {seed + chain}\n'
        Path(f"starts{chain}.R").write_text(_dump(starts) + generator)
        commands = [
            "load glm",
            f'model in "{program}"',
            'data in "data.R"',
            "compile",
            f'parameters in "starts{chain}.R"',
            "initialize",
            # JAGS has no clock, so the times are those of these two files.
            f'samplers to "began{chain}"',
            f"adapt {warm_up}",
            *(f"monitor {name}" for name in names),
            f"update {draws}",
            f'samplers to "ended{chain}"',
            f'coda *, stem("draws{chain}_")',
        ]
        Path(f"chain{chain}").write_text("\n".join([*commands, "exit\n"]))
        children.append(subprocess.Popen([os.environ.get("JAGS", "jags"), f"chain{chain}"]))
    if {child.wait() for child in children} != {0}:
        raise RuntimeError("JAGS failed")
    began, ended = (
        np.array([Path(f"{word}{chain}").stat().st_mtime for chain in range(chains)])
        for word in ("began", "ended")
    )
    labels = pd.read_csv("draws0_index.txt", sep=r"\s+", header=None)[0].str.partition("[")[0]
    values = np.array([np.loadtxt(f"draws{c}_chain1.txt", usecols=1) for c in range(chains)])
    values = values.reshape(chains, len(labels), draws).mT
    return {name: values[..., labels == name] for name in names}, (ended - began).max()


def _dump(arrays):
    """In R's notation, whose first index runs fastest."""
    lines = []
    for name, array in arrays.items():
        values = ", ".join("NA" if np.isnan(x) else str(x) for x in np.ravel(array, "F"))
        sizes = ", ".join(map(str, np.shape(array)))
        lines.append(
            f"{name} <- " + (f"structure(c({values}), .Dim = c({sizes}))" if sizes else values)
        )
    return "\n".join([*lines, ""])
