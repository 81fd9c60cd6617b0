"""Times every feature beside its peers, and prints the tables of docs/speed.md.

Run it on an idle machine. A peer that is missing is reported as not run.

  DYADMELSM_DATA    the folder of public data
  DYADMELSM_PEERS   the folder of make_diary.py, real_diary.py, make_system.py and their peers
  RSCRIPT           the command that runs R with lme4, pbkrtest and nlme (Rscript)
  BRMS_RSCRIPT      the one that runs R with brms (the same)
  CMDSTAN           CmdStan's folder
  JAGS              the command that runs JAGS (jags)
"""

import argparse
import math
import tempfile
from importlib import import_module
from pathlib import Path

from runner import Runner

SUITES = (
    "paper_model",
    "structures",
    "latent",
    "systems",
    "extensions",
    "calls",
    "likelihood",
    "reading",
)


def cell(value):
    if isinstance(value, str):
        return value.replace("|", r"\|")
    if math.isnan(value):
        return "not run"
    return f"{value:,.0f}" if value >= 9.95 or isinstance(value, int) else f"{value:#.2g}"


def markdown(title, rows):
    """`rows` are dicts with the same keys."""
    lines = [list(rows[0]), ["---"] * len(rows[0]), *(map(cell, row.values()) for row in rows)]
    return f"\n## {title}\n\n" + "\n".join(f"| {' | '.join(line)} |" for line in lines)


def main():
    parser = argparse.ArgumentParser(
        "python benchmarks/speed", None, __doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("suites", nargs="*", choices=SUITES, help="by default all")
    parser.add_argument("--seed", type=int, default=2027, help="of all simulated data and fits")
    parser.add_argument("--folder", type=Path, help="keeps the results, so that a run can resume")
    parser.add_argument("--again", metavar="REGEX", help="cases in that folder to measure again")
    parser.add_argument("--patience", type=float, default=1800, help="seconds allowed for a case")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = (args.folder or Path(scratch)).resolve() / f"seed-{args.seed}"
        folder.mkdir(parents=True, exist_ok=True)
        runner = Runner(folder, args.again, args.patience)
        for suite in args.suites or SUITES:
            for title, rows in import_module(suite).tables(runner, args.seed):
                print(markdown(title, rows), flush=True)


if __name__ == "__main__":
    main()
