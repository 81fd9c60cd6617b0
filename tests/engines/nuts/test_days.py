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
