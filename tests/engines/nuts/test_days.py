"""The kernel with a level for each day, against PyMC."""

import numpy as np
import pytest
from prompts import diary, two
from support import couples, model
from test_density import assert_equals_pymc


@pytest.mark.parametrize("roles", [True, False])
def test_the_kernel_equals_pymc_through_missed_prompts(roles):
    rng = np.random.default_rng(0)
    y, x = two(rng, (2, 5, 3, 4), 0.3) + 2 * two(rng, (2, 5, 3, 1), 0.3)
    built = model(
        couples(diary(rng, 0.3, y=y, x=x), beep="beep"),
        "y ~ lag(y) + within(x, day) + between(x, day) + (1 | person) + (1 | person:day)",
        "sigma ~ (1 | person:day)",
        distinguishable=roles,
    )
    assert_equals_pymc(built, 1)


def test_so_it_does_for_several_outcomes_with_items():
    rng = np.random.default_rng(1)
    y, m1, m2 = two(rng, (3, 4, 2, 3), 0.3) + two(rng, (3, 4, 2, 1), 0.3)
    built = model(
        couples(diary(rng, 0.2, y=y, m1=m1, m2=m2), beep="beep"),
        "m =~ m1 + m2",
        "m ~ lag(m) + lag(partner(y)) + (1 | person) + (1 | person:day)",
        "y ~ within(m, day) + between(m) + (1 | person:day)",
        "sigma(y) ~ (1 | person:day)",
        distinguishable=False,
    )
    assert_equals_pymc(built, 1)
