"""Every registered family's kernel equals its PyMC model, with an offset and all its parts."""

import pytest
from family_support import FAMILIES_AND_LINKS, example_model
from test_density import assert_equals_pymc


@pytest.mark.parametrize(("name", "link"), FAMILIES_AND_LINKS)
def test_each_kernel_equals_pymc(name, link):
    assert_equals_pymc(example_model(name, link, " + (1 | day)"), 1)
