"""Rast & Ferrer's (2018) final model, fitted to the built-in diary, which is simulated."""

import dyadmelsm as dm

data = dm.DyadData(dm.load_data("diary"), dyad="couple", partner="gender", day="day")
model = dm.Model(
    dm.Formula(
        "pa ~ (within(lag(pa)) + within(partner(pa))) * (center(relsat) + between(partner(pa)))"
        " + (1 + within(lag(pa)) + within(partner(pa)) | person)",
        "sigma ~ within(partner(na)) * (center(relsat) + between(partner(na)))"
        " + (1 + within(partner(na)) | person)",
        "tau_sigma ~ log(years)",
    ),
    data,
)
fit = model.fit(random_seed=1)
print(fit, fit.summary(), sep="\n\n")
