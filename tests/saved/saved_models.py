"""The models whose saved fits are kept as fixtures, and what is recorded of each. All data are simulated.

Every format's fixtures come from this list. A version leaves out the models that it refuses.
"""

import numpy as np
import pandas as pd

import dyadmelsm as dm

SHORT = {"draws": 25, "tune": 50, "chains": 2, "cores": 1, "random_seed": 1, "progressbar": False}
MELSM = ("y ~ x + (1 | person)", "sigma ~ (1 | person)")
LEVEL = "y ~ x + (1 | person)"


def diary(couples=10, days=8, beeps=1, gaps=0.12):
    rng = np.random.default_rng(7)
    keys = [range(1, couples + 1), range(1, days + 1), range(1, beeps + 1), ["woman", "man"]]
    frame = pd.MultiIndex.from_product(keys, names=["couple", "day", "beep", "role"])
    frame = frame.to_frame(index=False)
    n, couple = len(frame), frame["couple"].to_numpy() - 1
    who = 2 * couple + (frame["role"] == "man").to_numpy()
    x = rng.normal(size=n) + rng.normal(size=2 * couples)[who]
    y = 4 + 0.4 * x + rng.normal(size=2 * couples)[who] + rng.normal(size=n)
    y += 0.5 * rng.normal(size=n // 2).repeat(2)
    frame = frame.assign(
        id=100 + who,
        x=x.round(2),
        y=y.round(2),
        age=rng.integers(20, 60, 2 * couples)[who],
        years=rng.integers(1, 30, couples)[couple],
        arm=np.array(["ctl", "Drug", "placebo"])[couple % 3],
        place=rng.choice(["home", "Work", "out"], n),
        rating=np.clip(np.rint(y), 2, 6),
        yes=(y > 4).astype(int),
        count=rng.poisson(np.exp(0.3 * y - 0.5)),
        email=[f"p{k}@example.org" for k in who],
    )
    return frame[rng.random(n) > gaps].reset_index(drop=True)


def couples(frame, **keys):
    """A function that makes the data, since a version may refuse them."""
    return lambda: dm.DyadData(frame, **{"dyad": "couple", "partner": "role", "day": "day"} | keys)


def stamped(frame, hours, zone=None, seconds=0):
    """A diary of three prompts a day at these hours. One partner's stamps may be late on day 2."""
    time = pd.Timestamp("2024-03-01") + pd.to_timedelta(frame["day"], "D")
    time += pd.to_timedelta(np.array(hours)[frame["beep"] - 1], "h")
    time += pd.to_timedelta(seconds * ((frame["role"] == "man") & (frame["day"] == 2)), "s")
    frame = frame.assign(sent=time.dt.tz_localize(zone)).drop(columns=["day", "beep"])
    return couples(frame, day=None, time="sent")


def models():
    """Each fixture's name, with a function that fits it."""
    d, prompts, once = diary(), diary(8, 3, 3), diary(40, 1, gaps=0.04)
    data, cross = couples(d), couples(once, day=None)
    row = np.arange(len(d))

    def model(data, *formulas, **options):
        return dm.Model(dm.Formula(*formulas), data() if callable(data) else data, **options)

    def bayes(*arguments, **options):
        return lambda: model(*arguments, **options).fit(**SHORT)

    def reml(*arguments, **options):
        return lambda: model(*arguments, **options).fit_reml()

    def ml(*arguments, **options):
        return lambda: model(*arguments, **options).fit_ml()

    def with_columns(**columns):
        return couples(d.assign(**columns))

    holes = with_columns(x=d["x"].mask(row % 9 == 0), place=d["place"].mask(row % 17 == 0))
    grade = pd.cut(d["y"], [-99, 3, 5, 99], labels=["low", "mid", "high"])
    ordered = pd.Categorical(d["place"], ["out", "home", "Work"], ordered=True)
    evening = pd.Timestamp("2024-03-01 22:00") + pd.to_timedelta(d["day"], "D")
    late = evening + pd.to_timedelta(3 * (d["day"] == 8), "h")
    therapist = d["id"].where(d["role"] == "woman", d["couple"] % 3)
    mixed = pd.Series([k if k < 7 else f"{k}b" for k in d["couple"]], dtype=object)
    same_sex = d["role"].mask(d["couple"] < 3, "woman")
    lags = "y ~ lag(y) + lag(partner(y)) + x + (1 | person)"
    parted = "y ~ within(x) + between(x) + within(partner(x)) + (1 | person)"
    moved = "y ~ x + I(lag(x)) + (1 | person)"
    stated = {"x": dm.Prior("Laplace", mu=0, b=1), "age": dm.Prior("TruncatedNormal", lower=-1)}
    return {
        "melsm": bayes(data, "y ~ x + (1 + x | person)", "sigma ~ x + (1 | person)"),
        "tau_and_rho": bayes(
            data, *MELSM, "rho ~ scale(years) + (1 | dyad)", "tau_mu ~ x", "tau_sigma ~ scale(age)"
        ),
        "exchangeable": bayes(data, *MELSM, distinguishable=False),
        "conditional": bayes(data, "y ~ within(partner(y)) + (1 | person)", MELSM[1]),
        "rast_ferrer": bayes(data, *MELSM, priors="rast-ferrer"),
        "stated_priors": bayes(data, "y ~ shared(x) + age + (1 | person)", priors=stated),
        "latent_lags": bayes(data, lags, MELSM[1]),
        "second_lag": bayes(data, "y ~ lag(y) + lag(y, 2) + day + (1 + lag(y) | person)"),
        "latent_mean": bayes(data, LEVEL, "sigma ~ between(y) + (1 | person)"),
        "two_outcomes": bayes(
            data, "y ~ lag(y) + lag(x) + (1 | person)", "x ~ lag(y) + (1 | person)"
        ),
        "two_outcomes_reml": reml(cross, "x ~ age", "y ~ x + partner(x)"),
        "items": bayes(data, "state =~ y + rating + count", "state ~ lag(state) + (1 | person)"),
        "days": bayes(couples(prompts, beep="beep"), "y ~ between(x, day) + (1 | person:day)"),
        "ar": bayes(data, "y ~ x + ar(1) + (1 | person)"),
        "crossed": bayes(data, "y ~ x + (1 | person) + (1 | day) + (1 | dyad)"),
        "within_between": bayes(data, parted),
        "missing_predictors": bayes(holes, "y ~ x + partner(x) + place + (1 | person)"),
        "student": bayes(data, *MELSM, family="t"),
        "bounds": bayes(data, "rating ~ lag(rating) + (1 | person)", MELSM[1], bounds=(2, 6)),
        "heaped_as_exact": bayes(data, "rating ~ x + (1 | person)", MELSM[1]),
        "constant_person": bayes(with_columns(y=d["rating"].mask(d["id"] == 102, 4)), *MELSM),
        "constant_group": bayes(
            with_columns(y=d["y"].mask(d["couple"] == 2, 4)), "y ~ arm + (1 | person)"
        ),
        "bernoulli": bayes(data, "yes ~ x + (1 | person)", family="bernoulli"),
        "probit_rho": bayes(cross, "yes ~ x", "rho ~ 1", family="bernoulli"),
        "cumulative": bayes(data, "rating ~ x + (1 | person)", MELSM[1], family="cumulative"),
        "unordered_outcome": bayes(
            with_columns(y=grade.cat.as_unordered()), LEVEL, family="cumulative"
        ),
        "poisson": bayes(data, "count ~ x + (1 | person)", family="poisson"),
        "negative_binomial": bayes(data, "count ~ x + (1 | dyad)", family="negativebinomial"),
        "plain_melsm": bayes(d, "y ~ within(x) + (1 | id)", "sigma ~ (1 | id)"),
        "rows_of": lambda: (
            model(holes, "y ~ 1 + (1 | person)")
            .on_rows_of(model(holes, "y ~ x + place + (1 | person)"))
            .fit(**SHORT)
        ),
        "apim": lambda: dm.APIM("y ~ x", cross()).fit(**SHORT),
        "apim_diary_reml": lambda: dm.APIM("y ~ x + years", data()).fit_reml(),
        "apim_gee": lambda: dm.APIM("yes ~ x", cross(), family="bernoulli").fit_gee(),
        "within_between_reml": reml(data, parted),
        "missing_predictors_ml": ml(holes, "y ~ x * place + (1 | person)"),
        "ar_reml": reml(data, "y ~ x + ar(1) + (1 | person)", "sigma ~ x"),
        "transforms": reml(
            data, "log(y + 9) ~ bs(x, df=4) + poly(age, 2) + C(place, Sum) + (1 | person)"
        ),
        "bernoulli_ml": ml(data, "yes ~ x + (1 | dyad)", family="bernoulli"),
        "probit_rho_ml": ml(cross, "yes ~ x", "rho ~ 1", family="bernoulli"),
        "poisson_ml": ml(d, "count ~ x + (1 | id)", family="poisson"),
        "poisson_gee": lambda: model(cross, "count ~ x", family="poisson").fit_gee(),
        "plain_nested": reml(d.set_index("email"), "y ~ x + (1 | couple/role) + (1 | day)"),
        "plain_no_groups": ml(d, "y ~ scale(x) + arm"),
        "double_bar_factor": reml(d, "y ~ place + (place || couple)"),
        "mixed_case_levels": reml(data, "y ~ arm + place + (1 | person)"),
        "ordered_factor": reml(with_columns(place=ordered), "y ~ place + (1 | person)"),
        "role_as_number": reml(
            with_columns(role=1 + (d["role"] == "man")),
            "y ~ x * role + (1 | person)",
            distinguishable=False,
        ),
        "shared_person": reml(couples(d.assign(id=therapist), person="id"), LEVEL),
        "shared_person_no_roles": reml(
            couples(d.assign(id=therapist + 200 * (therapist < 9)), partner=None, person="id"),
            LEVEL,
        ),
        "same_sex": reml(
            couples(d.assign(role=same_sex), person="id"), "y ~ x + composition + (1 | person)"
        ),
        "no_member_key": reml(couples(once, partner=None, day=None), "y ~ x + partner(x)"),
        "missing_codes": reml(
            with_columns(x=d["x"].mask(row % 20 == 0, -9), y=d["rating"].mask(row == 5, 9)), LEVEL
        ),
        "code_in_counts": reml(
            with_columns(x=d["count"].mask(row == 5, 999).astype("UInt64")), LEVEL
        ),
        "wild_value": reml(with_columns(x=d["x"].mask(row == 8, 4321.5)), LEVEL),
        "beeps": bayes(couples(prompts, beep="beep"), lags),
        "unequal_gaps": bayes(stamped(prompts, [9, 11, 20]), "y ~ lag(y) + (1 | person)"),
        "seconds_apart": bayes(stamped(prompts, [9, 13, 20], seconds=20), lags),
        "utc_stamps": reml(stamped(prompts, [2, 15, 21], "UTC"), "y ~ x + ar(1) + (1 | person)"),
        "zoned_stamps": reml(stamped(prompts, [9, 13, 20], "America/New_York"), moved),
        "after_midnight": reml(with_columns(day=late), "y ~ day + I(lag(x)) + (1 | person)"),
        "text_dates": reml(with_columns(day=evening.dt.strftime("%Y-%m-%d")), moved),
        "binned_unused": reml(with_columns(band=pd.cut(d["x"], 3)), LEVEL),
        "binned_used": reml(with_columns(band=pd.cut(d["x"], 3)), "y ~ band + (1 | person)"),
        "mixed_ids": reml(with_columns(couple=mixed), LEVEL),
        "mixed_ids_bayes": bayes(with_columns(couple=mixed), LEVEL),
        "mixed_person_ids": reml(
            couples(
                d.assign(id=[k - 93 if k < 110 else f"{k}b" for k in d["id"]]),
                partner=None,
                person="id",
            ),
            LEVEL,
        ),
        "mixed_ids_plain": reml(d.assign(couple=mixed), "y ~ x + (1 | couple)"),
        # The rest came with format 2.
        "binomial": bayes(
            with_columns(n=d["count"] + 3), "p(count, n) ~ x + (1 | person)", family="binomial"
        ),
        "offset_ml": ml(data, "count ~ x + offset(log(age)) + (1 | dyad)", family="poisson"),
        "hurdle_gamma": bayes(
            with_columns(y=d["count"] * d["age"] / 7), LEVEL, "zero ~ x", family="hurdle_gamma"
        ),
        "hurdle_counts": bayes(data, "count ~ x + (1 | person)", family="hurdle_negativebinomial"),
        "individuals": lambda: model(dm.DyadData(d, person="id", day="day"), *MELSM).fit(**SHORT),
        "joint": bayes(
            with_columns(x=d["x"].mask(row % 9 == 0), age=d["age"].mask(d["id"] == 103)),
            "y ~ lag(y) + within(x) + between(x) + age + (1 | person)",
        ),
        "observed_predictors": bayes(holes, parted, predictors="observed"),
        "one_with_many": bayes(couples(d.assign(id=therapist), person="id"), LEVEL),
        "aliased": reml(
            with_columns(place=d["place"].mask(d["arm"] == "ctl", "home")),
            "y ~ arm * place + (1 | person)",
        ),
        "one_sided": bayes(with_columns(x=d["x"].where(d["role"] == "woman")), LEVEL),
        "one_sided_reml": reml(with_columns(x=d["x"].where(d["role"] == "woman")), LEVEL),
        "offset": bayes(data, "count ~ x + offset(log(age)) + (1 | person)", family="poisson"),
        "kept_value": reml(
            couples(d.assign(x=d["x"].mask(row == 8, 999)), missing={"x": []}), LEVEL
        ),
    }


def answers(fit, predicts=True):
    """The tables that a loaded fit must give again, each as labels and numbers."""
    tables = {"summary": fit.summary()}
    # A likelihood fit of several outcomes predicts nothing.
    if predicts and not (fit.model.formula.equations and hasattr(fit, "method")):
        tables["predict"] = fit.predict(random_seed=1)
    if getattr(fit, "method", "") != "GEE" and " | " in str(fit.model.formula).replace("||", "|"):
        tables["effects"] = fit.effects()
    labels = {"summary": [], "predict": [], "effects": ["term", "partner", "dyad", "person"]}
    found = {}
    for name, table in tables.items():
        words = table.filter(labels[name]).astype(object).fillna("").map(str)
        found[name] = {
            "labels": list(table.index) if name == "summary" else words.to_numpy().tolist(),
            "numbers": table.filter(["estimate", "lower"]).to_numpy(float).tolist(),
        }
    return found
