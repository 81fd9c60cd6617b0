"""Rast & Ferrer's (2018) sequence on their example data, beside Table 2 of their paper.

The example's outcome is simulated. It is read from the folder in DYADMELSM_DATA.
"""

import pandas as pd

import dyadmelsm as dm

# Posterior means for women and men, from the real data.
TABLE_2 = {
    "Intercept": (3.45, 3.55),
    "relsat": (0.30, 0.24),
    "pa_partner_mean": (0.55, 0.48),
    "pa_lag": (0.24, 0.26),
    "pa_lag:relsat": (-0.03, -0.01),
    "pa_lag:pa_partner_mean": (-0.03, -0.03),
    "pa_partner": (0.36, 0.30),
    "pa_partner:relsat": (0.04, 0.05),
    "pa_partner:pa_partner_mean": (0.06, 0.06),
    "sigma~Intercept": (-0.83, -0.91),
    "sigma~relsat": (-0.08, -0.06),
    "sigma~na_partner_mean": (0.18, 0.28),
    "sigma~na_partner": (0.20, 0.19),
    "sigma~na_partner:relsat": (0.10, 0.08),
    "sigma~na_partner:na_partner_mean": (-0.27, -0.16),
}

formula = dm.Formula(
    "y ~ (pa_lag + pa_partner) * (relsat + pa_partner_mean) + (1 + pa_lag + pa_partner | person)",
    "sigma ~ na_partner * (relsat + na_partner_mean) + (1 + na_partner | person)",
    "tau_sigma ~ rel_length",
)
# The paper takes the answers at the scale's ends as exact.
model = dm.Model(formula, dm.load_data("rast_ferrer"), priors="rast-ferrer", bounds=False)
steps = dm.MELSMSequence(model).fit(random_seed=1)
print(steps.table, end="\n\n")
paper = pd.DataFrame(TABLE_2, ["women", "men"]).T
print(paper.join(steps["MELSM 3"].summary()[["estimate", "lower", "upper"]]).round(2))
