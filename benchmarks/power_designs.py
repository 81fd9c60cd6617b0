"""Rast & Ferrer's design study, repeated, and extended to short diaries of couples.

python benchmarks/power_designs.py [study ...] [--replicates 100] [--folder DIR]

The values are the men's in their Tables 2 and 3. The slopes' predictor is independent of the past.
"""

import argparse
from pathlib import Path

import dyadmelsm as dm
from dyadmelsm.workflow.power.plan import power

CORRELATION = "cor(Intercept, sigma~Intercept | person)"
SLOPES = dm.Formula("y ~ x + (1 + x | person)", "sigma ~ w + (1 + w | person)")
LEVELS = dm.Formula("y ~ x + (1 | person)", "sigma ~ w + (1 | person)")
EFFECTS = {
    "Intercept": 3.55,
    "x": 0.30,
    "sigma~Intercept": -0.91,
    "sigma~w": 0.19,
    "1|person": 0.23**0.5,
    "sigma~1|person": 0.11**0.5,
}
OF_SLOPES = {"x|person": 0.05**0.5, "sigma~w|person": 0.04**0.5}
# Daily deviations of affect. The paper does not give their SD.
PREDICTORS = {name: {"icc": 0, "sd": 0.5} for name in ("x", "w")}
PERSONS = {"formula": SLOPES, "absent": 1}
COUPLES = {"formula": LEVELS, "days": [14, 28], "compliance": 0.85}
STUDIES = {
    "paper-40": (0.4, {**PERSONS, "dyads": 75, "days": 75}),
    "paper-20": (0.2, {**PERSONS, "dyads": 180, "days": 100}),
    "couples-40": (0.4, {**COUPLES, "dyads": [30, 50]}),
    "couples-20": (0.2, {**COUPLES, "dyads": [100, 200]}),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", choices=list(STUDIES))
    parser.add_argument("--replicates", type=int, default=100)
    parser.add_argument("--cores", type=int)
    parser.add_argument("--folder", type=Path, help="keeps replicates, to resume from")
    options = parser.parse_args()
    for study in options.studies or STUDIES:
        correlation, design = STUDIES[study]
        slopes = OF_SLOPES if design["formula"] is SLOPES else {}
        found = power(
            **design,
            effects={**EFFECTS, **slopes, CORRELATION: correlation},
            predictors=PREDICTORS,
            test=CORRELATION,
            replicates=options.replicates,
            random_seed=1,
            cores=options.cores,
            folder=options.folder and options.folder / study,
        )
        print(f"{study}\n{found}\n")


if __name__ == "__main__":
    main()
