"""Times a REML fit in mixedlm or statsmodels for likelihood.py: prints seconds and deviance."""

import re
import statistics
import sys
import time
import warnings

import pandas as pd


def by_mixedlm(formula, frame):
    import mixedlm

    return mixedlm.lmer(formula, frame).deviance


def by_statsmodels(formula, frame):
    from statsmodels.formula.api import mixedlm

    fixed, random, group = re.fullmatch(r"(.*) \+ \((.*) \| (\w+)\)", formula).groups()
    return -2 * mixedlm(fixed, frame, re_formula=random, groups=group).fit().llf


if __name__ == "__main__":
    peer, path, formula = sys.argv[1:]
    run, frame, seconds = (
        {"mixedlm": by_mixedlm, "statsmodels": by_statsmodels}[peer],
        pd.read_csv(path),
        [],
    )
    warnings.simplefilter("ignore")
    while len(seconds) < 15 and sum(seconds) < 4:
        began = time.perf_counter()
        value = run(formula, frame)
        seconds.append(time.perf_counter() - began)
    print(statistics.median(seconds), value)
