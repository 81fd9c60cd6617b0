"""Wrote format1.nc, from simulated data. Never run it again: later versions must open that file."""

from pathlib import Path

from generators import diary
from support import couples, model

import dyadmelsm as dm

HERE = Path(__file__).parent

frame = diary(1, couples=8, days=6, slope=0.3, rho=0.3, scale_sd=0.3, missing=0.1)
fitted = model(
    couples(frame),
    "y ~ x + group + within(partner(x)) + lag(y) + (1 + x | person) + (1 | day)",
    "sigma ~ (1 | person)",
    "rho ~ center(c)",
    "tau_sigma ~ w",
    priors={"x": dm.Prior("Laplace", mu=0, b=1)},
).fit(draws=25, chains=2, random_seed=1)
fitted.save(HERE / "format1.nc")
for name in ("summary", "effects"):
    getattr(fitted, name)()[["estimate", "lower"]].to_csv(
        HERE / f"format1_{name}.csv", float_format="%.10g"
    )
