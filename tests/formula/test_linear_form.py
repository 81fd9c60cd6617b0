"""A factor's linear form, worked out by brute force, is the factor. Also offsets and trials."""

import numpy as np
import pytest
from generators import diary
from support import couples

import dyadmelsm as dm
from dyadmelsm.formula.scope import Scope
from dyadmelsm.formula.syntax import parse
from dyadmelsm.formula.transforms import evaluate, linear_form

COUPLES, DAYS = 5, 12
DATA = couples(diary(0, couples=COUPLES, days=DAYS))
X, Y = (DATA.frame[name].to_numpy().reshape(COUPLES, DAYS, 2) for name in "xy")
VARIABLES = {"x": X, "y": Y, "exp(x)": np.exp(X)}
WRAPPERS = ["partner({})", "center({})", "scale({})", "dyad_mean({})", "I(-{})", "I(2 * {} - 1)"]
WRAPPERS += ["I({} / 4)", "I(({} + y) * 3)", "I({} - partner(x))"]


def random_factor(rng):
    """Means stand inside lags: the mean of a lag leaves out days, which a level does not."""
    text = rng.choice(["x", "y", "exp(x)", "exp(partner(x))"])
    for extra in (["within({})", "between({})"], ["lag({})", "lag({}, 2)"]):
        for wrapper in rng.choice(WRAPPERS + 3 * extra, 2):
            if not (wrapper.startswith("within") and "between" in text):
                text = wrapper.format(text)
    return text


def brute_force(form):
    total = np.full(X.shape, float(form.constant))
    for reading, weight in form.weights.items():
        values = VARIABLES[str(reading.variable)]
        if reading.of_partner:
            values = values[:, :, ::-1]
        if reading.level:
            values = values.mean(axis=1, keepdims=True)
        total += weight * np.roll(values, reading.lag, axis=1)
    return total.ravel()


@pytest.mark.parametrize("seed", range(4))
def test_a_linear_form_equals_its_factor(seed):
    rng, compared = np.random.default_rng(seed), 0
    for text in (random_factor(rng) for _ in range(40)):
        scope, node = Scope.of(DATA), parse(text)
        try:
            value = evaluate(scope, node)
        except dm.DataError:  # Terms that cancel leave scale() nothing to divide by.
            continue
        form, known = linear_form(node, scope.learned), ~value.missing
        assert brute_force(form)[known] == pytest.approx(value.data[known], abs=1e-9), text
        compared += known.any()
    assert compared > 30


def test_a_product_is_a_variable_of_its_own():
    (reading,) = linear_form(parse("I(x * y)"), {}).weights
    assert str(reading.variable) == "x * y"


def test_an_offset_is_a_factor_without_a_term():
    mean = dm.Formula("k ~ x + offset(log(n)) + (1 | g)").parts["mu"]
    assert list(map(str, mean.terms)) == ["Intercept", "x"]
    assert list(map(str, mean.offsets)) == ["offset(log(n))"]
    assert mean.offsets[0] in mean.factors


@pytest.mark.parametrize("word", ["p", "prop", "proportion"])
def test_successes_and_trials_are_parted(word):
    formula = dm.Formula(f"{word}(k, n) ~ x")
    assert (str(formula.outcome), str(formula.trials)) == ("k", "n")
    assert formula.names == ["k", "n", "x"]


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["p(k) ~ x"], "successes and then the trials"),
        (["p(k, trials=n) ~ x"], "successes and then the trials"),
        (["k ~ x:offset(n)"], "offset"),
        (["k ~ x - offset(n)"], "offset"),
        (["k ~ (offset(n) | g)"], "offset"),
        (["k ~ x", "sigma ~ offset(n)"], "Only the mean"),
        (["k ~ x", "zero ~ 0"], "Keep the intercept"),
    ],
)
def test_misplaced_offsets_and_trials_are_refused(texts, message):
    with pytest.raises(dm.FormulaError, match=message):
        dm.Formula(*texts)
