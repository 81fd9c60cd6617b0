"""Several outcomes: what is built, what is refused, and what must not change the model."""

import numpy as np
import pytest
from generators import diary
from support import couples, model

import dyadmelsm as dm
from dyadmelsm.density.parameter_values import whole_values
from dyadmelsm.density.process import completed


def moods(seed=1):
    rng, frame = np.random.default_rng(seed), diary(seed, couples=8, days=6, missing=0.15)
    n = len(frame)
    return frame.assign(
        y=frame["y"].mask(rng.random(n) < 0.1),
        z=(frame["x"] + rng.standard_normal(n)).mask(rng.random(n) < 0.1),
        m=frame["w"] + rng.standard_normal(n),
        count=rng.poisson(2, n),
        site=frame["dyad"] % 3,
    )


def by_labels(built):
    """Each parameter under labels that do not depend on the order in which things were written."""
    table = built._design.table().fillna("")
    ends = (table[[f"outcome{n}", f"part{n}", f"term{n}"]].agg(" ".join, axis=1) for n in ("", "2"))
    return {
        (kind, group, across, frozenset(pair)): name
        for name, kind, group, across, *pair in zip(
            table.index, table["kind"], table["group"], table["partner2"], *ends, strict=True
        )
    }


def density(built, seed, swapped=False):
    """Of the completed diary, at values, effects and unseen deviations that go by their labels."""
    joint, names = built._design.joint, by_labels(built)
    keys = sorted(names, key=lambda key: (*key[:3], sorted(key[3])))
    sizes = np.random.default_rng(seed).uniform(0.05, 0.2, len(keys))
    values = whole_values(joint, {names[key]: size for key, size in zip(keys, sizes, strict=True)})

    def noise(*label, size):
        return 0.3 * np.random.default_rng([seed, *" ".join(map(str, label)).encode()]).normal(
            size=size
        )

    effects = [
        noise(e.name, None if e.member is None else e.member ^ swapped, size=8)
        for e in joint.groupings[0].effects
    ]
    rows = np.arange(joint.n_rows) ^ swapped
    unseen = np.column_stack([noise(x.name, size=joint.n_rows)[rows] for x in joint.outcomes])
    return completed(joint, values, [np.column_stack(effects)], unseen[joint.sampled]).log_density()


SYSTEM = (
    "y ~ lag(y) + lag(partner(z)) + within(m) + (1 + lag(y) | person)",
    "z ~ lag(y, 2) + lag(m) + (1 | person)",
    "m ~ lag(partner(y)) + (1 | person)",
)
PARTS = ("sigma ~ (1 | person)", "rho(z) ~ c + (1 | dyad)")


@pytest.mark.parametrize("seed", range(3))
def test_neither_the_order_of_formulas_nor_that_of_members_changes_the_density(seed):
    frame = moods(seed)
    other = frame.assign(role=frame["role"].map({"F": "M", "M": "F"}))

    def built(data, means):
        return model(couples(data), *means, *PARTS, distinguishable=False)

    value = density(built(frame, SYSTEM), seed)
    assert np.isfinite(value)
    assert density(built(frame, SYSTEM[::-1]), seed) == pytest.approx(value, abs=1e-6)
    assert density(built(other, SYSTEM), seed, swapped=True) == pytest.approx(value, abs=1e-6)
    assert density(built(other, SYSTEM), seed) != pytest.approx(value, abs=1e-3)


def test_names_and_labels():
    built = model(couples(moods()), "y ~ lag(z) + (1 | person)", "z ~ 1", "sigma(z) ~ w")
    table = built._design.table()
    assert table.loc["y~lag(z)[F]", ["outcome", "part", "term"]].tolist() == ["y", "mu", "lag(z)"]
    assert {"sigma(y)[M]", "sigma(z)~w[F]", "rho(y)", "sd(y~Intercept[F] | person)"} <= {
        *table.index
    }
    assert table.loc["cor(y[F], z[M] | residual)", ["outcome", "outcome2"]].tolist() == ["y", "z"]
    assert "outcome" not in model(couples(moods()), "y ~ w", "sigma(y) ~ w")._design.table()


def test_a_row_needs_only_one_outcome():
    frame = moods()
    design = model(couples(frame), "y ~ 1", "z ~ 1")._design
    assert design.n_rows == frame[["y", "z"]].notna().any(axis=1).sum()
    assert [np.isfinite(x.values).sum() for x in design.outcomes] == [*frame[["y", "z"]].count()]


def test_a_path_or_a_predicting_level_takes_the_place_of_a_correlation():
    formulas = "y ~ within(m) + between(m) + (1 | person)", "m ~ (1 | person)", "z ~ (1 | person)"
    names = model(couples(moods()), *formulas)._design.names
    assert not [name for name in names if name.startswith("cor(y[") and " m[" in name]
    assert {"cor(y[F], z[M] | residual)", "cor(m[F], z[F] | residual)"} <= {*names}
    assert "cor(y~Intercept[F], m~Intercept[F] | person)" not in names
    assert "cor(y~Intercept[F], m~Intercept[M] | person)" in names


def test_a_prior_reaches_one_outcome_or_all():
    priors = {"w": dm.Prior("Normal", sigma=3), "z~w": dm.Prior("Normal", sigma=2)}
    found = model(couples(moods()), "y ~ w", "z ~ w", "m ~ w", priors=priors).priors["prior"]
    assert [found[f"{x}~w[F]"][-2] for x in "yzm"] == ["3", "2", "3"]


@pytest.mark.parametrize(
    ("formulas", "options", "message"),
    [
        (["y ~ within(z)", "z ~ within(partner(y))"], {}, "in a circle"),
        (["y ~ I(z**2)", "z ~ 1"], {}, "not linear"),
        (["y ~ partner(y)", "z ~ 1"], {}, "formula of y itself"),
        (["y ~ between(z)", "z ~ 1"], {}, "no random intercept"),
        (["y ~ z", "z ~ day"], {}, "trend of z"),
        (["y ~ (1 | site)", "z ~ 1"], {}, "by person, by dyad or by occasions"),
        (["y ~ ar(1)", "z ~ 1"], {}, "write lag"),
        (["y ~ 1", "w ~ 1"], {}, "never changes"),
        (["y ~ 1", "v ~ 1"], {}, "same for both members"),
        (["y ~ 1", "count ~ 1"], {"family": {"count": "poisson"}}, "no normal residual"),
        (["y ~ 1", "z ~ 1"], {"family": {"zz": "t"}}, "is no outcome"),
        (["y ~ 1", "z ~ 1", "sigma(m) ~ 1"], {}, "is no outcome"),
        (["y ~ 1", "y ~ w"], {}, "two formulas"),
        (["y ~ 1", "sigm ~ w"], {}, "not a part"),
        ([f"y{n} ~ 1" for n in range(9)], {}, "limit is 8"),
    ],
)
def test_what_cannot_be_fitted_is_refused(formulas, options, message):
    with pytest.raises((dm.FormulaError, dm.DataError), match=message):
        model(couples(moods()), *formulas, **options)


def test_an_outcome_that_is_written_in_other_units_is_read_in_them():
    frame = moods().assign(m=lambda d: 5 + 3 * d["m"])

    def read(term):
        (latent,) = model(couples(frame), "scale(m) ~ 1", f"y ~ {term}")._design.latents
        return latent.constant, latent.weights[0][1]

    assert read("scale(m)") == pytest.approx((0, 1))
    assert read("m") == pytest.approx((frame["m"].mean(), frame["m"].std()), rel=0.01)
