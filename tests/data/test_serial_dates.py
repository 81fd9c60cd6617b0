"""Dates that a spreadsheet wrote as its count of days."""

from dataclasses import replace

import numpy as np
import pandas as pd
from generators import diary
from support import couples

FRAME = diary(0, couples=5, days=6)
SINCE_NEW_YEAR = FRAME["day"] + 9 * FRAME["dyad"]
SERIAL = FRAME.assign(day=45292 + SINCE_NEW_YEAR)  # Excel shows 45292 as 1 January 2024.


def test_they_give_the_days_of_the_dates():
    dated = FRAME.assign(day=pd.Timestamp("2024-01-01") + pd.to_timedelta(SINCE_NEW_YEAR, "D"))
    found, expected = couples(SERIAL), couples(dated)
    np.testing.assert_array_equal(found.index.day, expected.index.day)
    assert found.frame["day"].tolist() == expected.frame["day"].tolist()


def test_data_that_took_them_as_day_numbers_go_on_doing_so():
    counted = couples(FRAME.assign(day=SINCE_NEW_YEAR))
    frame = counted.frame.assign(day=45292 + counted.frame["day"])
    times = replace(counted.index, clock=45292 + counted.index.clock)
    earlier = counted._with_clock(frame, counted.keys, times, [])
    np.testing.assert_array_equal(earlier._with_rows(SERIAL).index.day, earlier.index.day)
