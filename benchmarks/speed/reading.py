"""From a CSV file to a Design, beside pandas reading the same file.

Each step has a process of its own. In a process that has held such arrays before, pandas gets its
memory more cheaply, so it also takes turns with the MELSM in one process.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from runner import timed

import dyadmelsm as dm
from dyadmelsm.design.specification import Specification
from dyadmelsm.families import family_options

DAYS, ROUNDS = 50, 5
GAUSSIAN = family_options("gaussian", None, None, None)
MODELS = {
    "mixed": ["pa ~ within(stress) + (1 | person)"],
    "MELSM": [
        "pa ~ (lag(pa) + within(partner(stress))) * center(relsat) + (1 + lag(pa) | person)",
        "sigma ~ within(partner(na)) + (1 + within(partner(na)) | person)",
        "tau_sigma ~ log(years)",
    ],
}


def diary(rows, seed):
    """Only columns that the MELSM uses, to two decimals: a wider file would flatter the ratio."""
    rng, row = np.random.default_rng(seed), np.arange(rows)
    person = row // DAYS
    columns = {
        "couple": person // 2 + 1,
        "gender": np.array(["woman", "man"])[person % 2],
        "day": row % DAYS + 1,
        **{name: rng.normal(4, 1, rows) for name in ("pa", "na", "stress")},
        "relsat": rng.normal(5, 1, rows)[person],
        "years": rng.uniform(1, 20, rows)[person // 2],
    }
    return pd.DataFrame(columns).round(2)


def with_gaps(frame):
    """Without a tenth of the rows and 3% of the other answers."""
    rng = np.random.default_rng(1)
    frame = frame[rng.random(len(frame)) < 0.9]
    answers = frame[["pa", "na", "stress"]]
    return frame.assign(**answers.mask(rng.random(answers.shape) < 0.03))


def with_items(frame):
    rng = np.random.default_rng(2)
    items = {f"item_{n}": rng.integers(1, 8, len(frame)) for n in range(12)}
    return with_gaps(frame.assign(**items))


def shuffled(frame):
    frame = with_gaps(frame).sample(frac=1, random_state=0)
    return frame.assign(couple="c" + frame["couple"].astype(str))


def dated(frame, prompts=1):
    days, prompt = divmod(frame["day"] - 1, prompts)
    hours = 24 * (days + frame["couple"] % 300) + 3 * prompt
    return frame.assign(day=pd.Timestamp("2024-01-01") + pd.to_timedelta(hours, "h"))


class File(NamedTuple):
    change: Callable = lambda frame: frame
    rows: int = 1_000_000
    occasion: str = "day"
    marks: tuple[str, str] = (",", ".")

    @property
    def options(self):
        return dict(zip(("sep", "decimal"), self.marks, strict=True))


FILES = {
    "a million rows": File(),
    "with gaps": File(with_gaps),
    "with gaps and 12 more items": File(with_items),
    "with gaps, text ids and in random order": File(shuffled),
    "with dates": File(dated),
    "with five timestamps a day": File(partial(dated, prompts=5), occasion="time"),
    "with decimal commas": File(marks=(";", ",")),
    "four million rows": File(rows=4_000_000),
}


def write(path, name, seed):
    file = FILES[name]
    file.change(diary(file.rows, seed)).to_csv(path, index=False, **file.options)


def run(step, path, file):
    if step == "pandas":
        return pd.read_csv(path, **file.options)
    data = dm.DyadData(path, dyad="couple", partner="gender", **{file.occasion: "day"})
    if step in MODELS:
        return Specification(dm.Formula(*MODELS[step]), data, GAUSSIAN, None, {}).design()
    return data


def best_of_rounds(steps, path, name):
    rounds = [
        {step: timed(partial(run, step, path, FILES[name]))[0] for step in steps}
        for _ in range(ROUNDS)
    ]
    return pd.DataFrame(rounds).min().to_dict()


def _row(runner, name, seed):
    path = runner.folder / f"{name}.csv"
    runner.ours(f"ours: writing {name}", write, path, name, seed)

    def measured(*steps):
        return runner.ours(
            f"ours: {' and '.join(steps)}, {name}", best_of_rounds, steps, path, name
        )

    found = {step: measured(step) for step in ("pandas", "DyadData", *MODELS)}
    pandas, in_turns = found.pop("pandas"), measured("pandas", "MELSM")
    return {
        "File": name,
        "pandas, seconds": pandas["pandas"],
        **{step: result[step] / pandas["pandas"] for step, result in found.items()},
        "MELSM, in turns": in_turns["MELSM"] / in_turns["pandas"],
        "pandas, MB": pandas["peak"],
        "MELSM, MB": found["MELSM"]["peak"],
    }


def tables(runner, seed):
    yield "Reading", [_row(runner, name, seed) for name in FILES]
