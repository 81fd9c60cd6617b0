"""Diaries with known truth, written out day by day. Nothing here uses the package."""

import numpy as np
import pandas as pd

ROLES = np.array(["F", "M"])


def correlated(rng, r, n):
    """n pairs of standard normals; r may differ by pair."""
    first, second = rng.standard_normal((2, n))
    return np.column_stack([first, r * first + np.sqrt(1 - np.square(r)) * second])


def long_table(days):
    """From one dict of (couples, 2) arrays for each day."""
    tables = []
    for day, columns in enumerate(days, start=1):
        n = len(columns["y"])
        keys = {"dyad": np.arange(1, n + 1)[:, None], "role": ROLES, "day": day}
        tables.append(
            pd.DataFrame(
                {k: np.broadcast_to(v, (n, 2)).ravel() for k, v in (keys | columns).items()}
            )
        )
    return pd.concat(tables, ignore_index=True)


def diary(
    seed,
    couples=60,
    days=20,
    slope=0.0,
    inertia=0.0,
    cross_lag=0.0,
    ar=0.0,
    rho=0.0,
    rho_sd=0.0,
    level_sd=0.7,
    scale_sd=0.0,
    scale_on_level=0.0,
    nu=None,
    missing=0.0,
    one_sided=0.0,
):
    """A stationary diary around person means. `rho` may be a pair: one for each half of the couples.

    `missing` is the share of answers skipped; `one_sided` that of days with one partner's answer.
    `level` and `log_sd` are the persons' true values.
    """
    rng = np.random.default_rng(seed)
    group = np.arange(couples) % 2
    fisher_z = np.arctanh(np.broadcast_to(rho, 2))[group] + rho_sd * rng.standard_normal(couples)
    level = 3 + level_sd * correlated(rng, 0.3, couples)
    log_sd = -0.5 + scale_sd * correlated(rng, 0.3, couples) + scale_on_level * (level - 3)
    steady = {"group": np.array(["a", "b"])[group, None], "w": rng.standard_normal((couples, 2))}
    steady |= {"c": rng.standard_normal((couples, 1)), "level": level, "log_sd": log_sd}
    deviation, carried, found = np.zeros((couples, 2)), np.zeros((couples, 2)), []
    for _ in range(30 + days):
        x, shock = rng.standard_normal((couples, 2)), correlated(rng, np.tanh(fisher_z), couples)
        if nu is not None:
            shock /= np.sqrt(rng.chisquare(nu, (couples, 1)) / nu)
        carried = ar * carried + np.sqrt(1 - np.square(ar)) * shock
        deviation = (
            inertia * deviation
            + cross_lag * deviation[:, ::-1]
            + slope * x
            + np.exp(log_sd) * carried
        )
        absent = (rng.random((couples, 1)) < one_sided) & (
            rng.integers(2, size=(couples, 1)) == [0, 1]
        )
        skipped = absent | (rng.random((couples, 2)) < missing)
        found.append(
            {
                "y": np.where(skipped, np.nan, level + deviation),
                "x": x,
                "v": rng.standard_normal((couples, 1)),
                **steady,
            }
        )
    return long_table(found[30:]).dropna().reset_index(drop=True)


PAPER_MODEL = (
    "y ~ (x1 + x2) * (w1 + w2) + (1 + x1 + x2 | person)",
    "sigma ~ x3 * (w1 + w3) + (1 + x3 | person)",
    "tau_sigma ~ c",
)


def paper_diary(seed, couples, days, missing=0.07):
    """A diary of the paper's design, with 10 correlated effects a couple, and its true parameters."""
    rng = np.random.default_rng(seed)
    parts = {
        "": (["Intercept", "x1", "x2"], ["w1", "w2"]),
        "sigma~": (["Intercept", "x3"], ["w1", "w3"]),
    }
    effects = [
        (p, term, role) for p, (terms, _) in parts.items() for role in ROLES for term in terms
    ]
    names = [f"{p}{term}[{role}]" for p, term, role in effects]
    sd = np.array([0.47, 0.17, 0.25] * 2 + [0.33, 0.2] * 2)
    loadings = rng.normal(0, 0.3, (10, 3))
    cov = loadings @ loadings.T + 0.5 * np.eye(10)
    cor = cov / np.sqrt(np.outer(np.diag(cov), np.diag(cov)))
    c = rng.normal(0, 1, couples)
    c -= c.mean()
    tau = np.r_[np.zeros(6), rng.normal(0, 0.1, 4)]
    own = (
        rng.standard_normal((couples, 10))
        @ np.linalg.cholesky(cor).T
        * sd
        * np.exp(np.outer(c, tau))
    )
    truth = {"rho": 0.3} | {
        f"sd({name} | person)": value for name, value in zip(names, sd, strict=True)
    }
    truth |= {f"tau({name})~c": value for name, value in zip(names[6:], tau[6:], strict=True)}
    truth |= {
        f"cor({names[i]}, {names[j]} | person)": cor[i, j] for j in range(10) for i in range(j)
    }

    w = {name: rng.normal(0, 0.6, (couples, 2)) for name in ("w1", "w2", "w3")}
    for e, (p, term, role) in enumerate(effects):
        truth[names[e]] = {"Intercept": -0.85 if p else 3.5}.get(term, 0.25)
        own[:, e] += truth[names[e]]
        for moderator in parts[p][1]:
            label = moderator if term == "Intercept" else f"{term}:{moderator}"
            truth[f"{p}{label}[{role}]"] = weight = rng.normal(0, 0.15)
            own[:, e] += weight * w[moderator][:, int(role == "M")]
    mean, scale = own[:, :6].reshape(-1, 2, 3), own[:, 6:].reshape(-1, 2, 2)
    found = []
    for _ in range(days):
        x1, x2 = rng.normal(0, 0.5, (2, couples, 2))
        x3 = rng.exponential(0.35, (couples, 2)) - 0.35
        y = mean[..., 0] + mean[..., 1] * x1 + mean[..., 2] * x2
        y = y + np.exp(scale[..., 0] + scale[..., 1] * x3) * correlated(rng, 0.3, couples)
        y[rng.random(y.shape) < missing] = np.nan
        found.append({"y": y, "x1": x1, "x2": x2, "x3": x3, "c": c[:, None], **w})
    return long_table(found).dropna().reset_index(drop=True), pd.Series(truth)


def with_later_outcome(seed, couples):
    """Volatility lowers the later outcome by 1 a unit, and so does a baseline that goes with it."""
    frame, rng = (
        diary(seed, couples=couples, days=14, scale_sd=0.25, rho=0.3),
        np.random.default_rng([seed, 1]),
    )
    persons = frame.groupby(["dyad", "role"])[["level", "log_sd"]].first()
    persons["baseline"] = 3 * persons["log_sd"] + rng.normal(0, 0.7, len(persons))
    persons["later"] = (
        0.5 * persons["level"] - persons["log_sd"] + 0.3 * correlated(rng, 0.4, couples).ravel()
    )
    persons["change"] = persons["later"] + 0.2 * persons["baseline"]
    persons.iloc[::11, -2:] = np.nan
    return frame.join(persons[["baseline", "later", "change"]], on=["dyad", "role"])


def blank(dyads, days, answers=None):
    rng = np.random.default_rng(0)
    keys = {"dyad": range(dyads), "day": range(days), "role": ["a", "b"]}
    frame = pd.MultiIndex.from_product(keys.values(), names=keys).to_frame(index=False)
    y = rng.normal(5, 3, len(frame)) if answers is None else rng.choice(answers, len(frame))
    return frame.assign(x=rng.normal(size=len(frame)), y=y)
