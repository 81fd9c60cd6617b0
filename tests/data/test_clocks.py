"""Timestamps as studies have them give the index of the clean table of days and prompts."""

import datetime
import json
from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest
from support import couples

import dyadmelsm as dm
from dyadmelsm.data.keys import Keys

ZONES = ["America/Los_Angeles", "America/New_York", "Europe/Berlin", "Australia/Sydney"]


def table(dyads=12, days=10, beeps=5):
    levels = [range(dyads), range(days), range(1, beeps + 1), ["F", "M"]]
    names = ["dyad", "day", "beep", "role"]
    return pd.MultiIndex.from_product(levels, names=names).to_frame(index=False)


def at(frame, hours, start="2024-03-05"):
    """Couples start on different dates, so that some meet each zone's change of clocks."""
    since = 24 * (frame["day"] + 3 * frame["dyad"]) + hours
    return pd.Timestamp(start) + pd.to_timedelta(np.round(3600 * since), "s")


def of_both(frame, rng):
    """A uniform draw for each occasion."""
    return rng.random(len(frame) // 2).repeat(2)


def thinned(frame, rng, both=0.2, alone=0.15):
    kept = (of_both(frame, rng) > both) & (rng.random(len(frame)) > alone)
    frame = frame[kept].sample(frac=1, random_state=rng)
    return frame.assign(day=frame["day"] - frame.groupby("dyad")["day"].transform("min"))


def timed(frame, **options):
    return couples(frame, day=None, time="when", **options)


def assert_clean(data):
    assert data.index.day.tolist() == data.frame["day"].tolist()
    if data.index.has_beeps:
        assert data.index.beep.tolist() == data.frame["beep"].tolist()


def due(kind, frame, rng):
    step = frame["beep"] - 1
    return {
        "fixed": 9 + 3 * step,
        "uneven": np.array([7.5, 9, 13, 18, 22])[step],
        "past midnight": 12 + 3 * step,
        "random in windows": 8 + 3 * step + 1.5 * of_both(frame, rng),
        "own waking time": rng.uniform(6.5, 11, 100)[frame["dyad"]] + 3 * step,
    }[kind]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("delay", [0, 3 / 3600, 0.3])
@pytest.mark.parametrize(
    "kind", ["fixed", "uneven", "past midnight", "random in windows", "own waking time"]
)
def test_a_schedule_with_delays_and_gaps_gives_the_clean_index(kind, delay, seed):
    rng, frame = np.random.default_rng(seed), table(days=14)
    frame["when"] = at(frame, due(kind, frame, rng) + delay * rng.random(len(frame)))
    data = timed(thinned(frame, rng))
    assert data.index.has_beeps
    assert_clean(data)


@pytest.mark.parametrize("seed", range(3))
def test_random_times_in_blocks_that_touch_are_placed_but_for_a_few_at_the_edges(seed):
    rng, frame = np.random.default_rng(seed), table(dyads=40)
    frame["when"] = at(frame, 6 + 2.5 * (frame["beep"] + of_both(frame, rng)))
    data = timed(thinned(frame, rng))
    wrong = data.index.beep != data.frame["beep"]
    assert wrong.mean() < 0.01


def test_late_answers_and_a_rare_extra_prompt_move_no_other():
    rng, frame = np.random.default_rng(0), table(dyads=30)
    frame["when"] = at(
        frame, 6 + 3 * frame["beep"] + rng.exponential(0.15, len(frame)).clip(max=1.4)
    )
    frame = thinned(frame, rng)
    extra = frame.query("dyad == 0 and day == 2").head(1).assign(beep=0)
    extra["when"] = extra["when"].dt.normalize() + pd.Timedelta("23h")
    data = timed(pd.concat([frame, extra], ignore_index=True))
    assert_clean(data.query("not (dyad == 0 and day == 2)"))


def test_a_schedule_is_found_though_no_day_is_complete():
    rng, frame = np.random.default_rng(1), table(beeps=12)
    frame["when"] = at(frame, 8 + frame["beep"] + 0.2 * of_both(frame, rng))
    frame = thinned(frame, rng, both=0.5)
    assert frame.groupby(["dyad", "day"])["beep"].nunique().max() < 12
    assert_clean(timed(frame))


def test_even_gaps_from_a_start_that_moves_keep_their_gaps():
    rng, frame = np.random.default_rng(2), table()
    waking = rng.uniform(6, 12, (12, 10))[frame["dyad"], frame["day"]]
    frame["when"] = at(frame, waking + 2 * frame["beep"] - 2)
    data = timed(thinned(frame, rng))
    clean = couples(data.frame, beep="beep")
    assert np.array_equal(data.index.earlier_row(1), clean.index.earlier_row(1))


def test_times_without_a_schedule_are_numbered_in_order_and_say_so():
    rng, frame = np.random.default_rng(3), table()
    hours = np.sort(rng.uniform(8, 22, (120, 5))).ravel().repeat(2)
    frame["when"] = at(frame, hours)
    assert "Keep the rows of missed prompts" in repr(timed(thinned(frame, rng)))
    assert_clean(timed(frame))


@pytest.mark.parametrize("apart", ["random", "alternating", "other days"])
def test_partners_who_never_answer_together_keep_their_own_times(apart):
    rng, frame = np.random.default_rng(4), table()
    man = frame["role"] == "M"
    late = {"random": 3 * rng.random(len(frame)), "alternating": 1.5 * man, "other days": 480 * man}
    frame["when"] = at(frame, 4 + 3 * frame["beep"] + late[apart])
    data = timed(frame)
    assert "Partners answer at times of their own" in repr(data)
    assert len(data.index) == len(frame)
    assert data.index.paired.mean() < 0.1
    assert_clean(timed(frame.assign(when=at(frame, 4 + 3 * frame["beep"]))))


def test_a_form_sent_twice_is_a_duplicate():
    frame = table()
    frame["when"] = at(frame, 6 + 3 * frame["beep"])
    again = frame.iloc[::40].assign(when=lambda rows: rows["when"] + pd.Timedelta("25s"))
    twice = pd.concat([frame, again], ignore_index=True)
    with pytest.raises(dm.DataError, match=r'prompt 1 .*duplicates="first"'):
        timed(twice)
    data = timed(twice, duplicates="first")
    assert len(data.frame) == len(frame)
    assert_clean(data)


SPELLINGS = {
    "aware": lambda utc: utc,
    "arrow": lambda utc: utc.astype("timestamp[us, tz=UTC][pyarrow]"),
    "Z": lambda utc: utc.dt.strftime("%Y-%m-%dT%H:%M:%S.000Z"),
    "day first": lambda utc: utc.dt.strftime("%d/%m/%Y %H:%M:%S UTC"),
    "seconds": lambda utc: utc.dt.as_unit("s").astype("int64"),
    "milliseconds": lambda utc: utc.dt.as_unit("ms").astype("int64").astype(float),
    "digits": lambda utc: utc.dt.as_unit("ms").astype("int64").astype(str),
}


@pytest.mark.parametrize("zone", ZONES)
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_utc_with_the_zone_gives_the_clean_index(spelling, zone):
    rng, frame = np.random.default_rng(5), table(beeps=14)
    local = at(frame, 8 + frame["beep"] + rng.random(len(frame)) / 60).dt.tz_localize(zone)
    frame["when"] = SPELLINGS[spelling](local.dt.tz_convert("UTC"))
    frame = thinned(frame, rng)
    assert_clean(timed(frame, tz=zone))
    assert_clean(couples(frame, day="when", beep="beep", tz=zone))
    if zone != "Europe/Berlin":
        with pytest.raises(dm.DataError, match=r"is in UTC.*tz="):
            timed(frame)


def test_stamps_with_offsets_are_local_unless_a_zone_is_given():
    frame = table()
    local = at(frame, 6 + 3 * frame["beep"]).dt.tz_localize("America/Los_Angeles")
    for when in (local, local.map(pd.Timestamp.isoformat)):
        assert_clean(timed(frame.assign(when=when)))
    exported = local.dt.tz_convert("Asia/Kolkata").map(pd.Timestamp.isoformat)
    data = timed(frame.assign(when=exported), tz="America/Los_Angeles")
    assert "near 09:00, 12:00, 15:00, 18:00 and 21:00" in repr(data)


@pytest.mark.parametrize("keys", [{"day": "when"}, {"day": None, "time": "when"}])
@pytest.mark.parametrize("hours", [(21.5, 24.5), (23.5, 26), (5.5, 20)])
def test_a_daily_diary_has_one_occasion_a_day(keys, hours):
    frame = table(beeps=1)
    frame["when"] = at(frame, np.where(frame["role"] == "F", *hours))
    data = couples(frame, **keys)
    assert not data.index.has_beeps
    assert "A day starts at" in repr(data)
    assert_clean(data)


@pytest.mark.parametrize("zone", ZONES)
def test_an_evening_diary_in_utc_needs_no_zone(zone):
    frame = table(beeps=1)
    local = at(frame, np.where(frame["role"] == "F", 18.5, 24.5)).dt.tz_localize(zone)
    assert_clean(couples(frame.assign(when=local.dt.tz_convert("UTC")), day="when"))


def test_local_times_that_are_labelled_utc_pass_when_that_is_said():
    frame = table(beeps=1)
    frame["when"] = at(frame, np.where(frame["role"] == "F", 12, 24.5)).dt.tz_localize("UTC")
    with pytest.raises(dm.DataError, match='tz="UTC"'):
        couples(frame, day="when")
    assert_clean(couples(frame, day="when", tz="UTC"))


def test_an_answer_next_morning_needs_a_later_start_of_the_day():
    frame = table(beeps=1)
    frame["when"] = at(frame, np.where(frame.index == 5, 32, 21))
    with pytest.raises(dm.DataError, match="later hour as day_starts="):
        couples(frame, day="when")
    for start in (12, "11:30"):
        assert_clean(couples(frame, day="when", day_starts=start))


def test_bare_dates_never_move():
    frame = table(beeps=1)
    dates = at(frame, 0)
    mixed = dates.mask(frame["role"] == "M", at(frame, 21))
    for when in (
        dates,
        dates.dt.tz_localize("UTC"),
        mixed,
        dates.dt.strftime("%Y%m%d").astype(int),
    ):
        data = couples(frame.assign(when=when), day="when", day_starts=5, tz="America/Denver")
        assert_clean(data)


@pytest.mark.parametrize("written", ["%d/%m/%Y", None])
def test_half_swapped_dates_are_refused(written):
    frame = table(days=14, beeps=1)
    dates = at(frame, 0)
    cells = [
        datetime.datetime(d.year, d.day, d.month)
        if d.day <= 12
        else (written and d.strftime(written)) or d
        for d in dates
    ]
    with pytest.raises(dm.DataError, match="Excel swapped day and month"):
        couples(frame.assign(when=cells), day="when")
    assert_clean(couples(frame.assign(when=dates.dt.strftime("%d/%m/%Y")), day="when"))


@pytest.mark.parametrize("years", [-1, 1, 10])
def test_a_mistyped_year_is_refused(years):
    frame = table(beeps=1)
    frame["when"] = at(frame, 0)
    frame.loc[47, "when"] += pd.DateOffset(years=years)
    with pytest.raises(dm.DataError, match="row 47, whose day and month fit"):
        couples(frame, day="when")
    own = frame.assign(day=(frame["when"] - frame["when"].min()).dt.days)
    assert "Far from that: couple 2 (" in repr(couples(own))


@pytest.mark.parametrize(
    "days",
    [[*range(9), 365], [*range(5), *range(365, 370)], range(0, 300, 30), range(0, 3650, 365)],
)
def test_follow_ups_and_panels_are_no_slips(days):
    frame = table(beeps=1)
    frame["day"] = np.array(days)[frame["day"]]
    assert_clean(couples(frame.assign(when=at(frame, 0)), day="when"))


@pytest.mark.parametrize("label", ["day_{}_arm_1", "Day {}", "T{}", "Tag {} (Abend)"])
def test_days_in_words(label):
    frame = table(days=12, beeps=2).query("day != 3")
    worded = frame.assign(
        when=frame["day"].map(label.format), n="Beep " + frame["beep"].astype(str)
    )
    for source in (worded, worded.astype({"when": "category"})):
        assert_clean(couples(source, day="when", beep="n"))
    weather = pd.DataFrame({"when": [label.format(n) for n in range(12)], "rain": range(12)})
    joined = couples(worded, day="when", beep="n").join(weather, on="when").frame
    assert joined["rain"].tolist() == joined["day"].tolist()
    for other in ("baseline_arm_1", "week_1_arm_1"):
        with pytest.raises(dm.DataError, match=f'"{other}" in row 0, which is not numbered'):
            couples(worded.assign(when=worded["when"].mask(worded.index == 0, other)), day="when")


def test_bad_settings_are_refused():
    frame = table(beeps=1)
    cases = {"no time zone": {"tz": "Mars"}, "time of day": {"day_starts": 24}}
    for message, options in cases.items():
        with pytest.raises(dm.DataError, match=message):
            couples(frame, **options)
    with pytest.raises(dm.DataError, match="Number each day's prompts"):
        couples(frame.assign(beep="morning"), beep="beep")
    with pytest.raises(dm.DataError, match="pass the column as day="):
        couples(frame, day=None, time="day")


def test_wide_data_take_the_clocks_settings():
    frame = table().query("role == 'F'").drop(columns="role").assign(F_y=1, M_y=2)
    frame["when"] = at(frame, 6 + 3 * frame["beep"]).dt.tz_localize(ZONES[0]).dt.tz_convert("UTC")
    roles = {"F": "F_{var}", "M": "M_{var}"}
    data = dm.DyadData.from_wide(frame, roles, "dyad", time="when", tz=ZONES[0], day_starts=2)
    assert f"A day starts at 02:00, {ZONES[0]} time." in repr(data)
    assert_clean(data)


@pytest.mark.parametrize("kind", ["past midnight", "own waking time"])
def test_derived_data_and_other_rows_keep_the_clock(kind):
    rng, frame = np.random.default_rng(6), table()
    local = at(frame, due(kind, frame, rng) + rng.random(len(frame)) / 60)
    frame["when"] = local.dt.tz_localize(ZONES[0]).dt.tz_convert("UTC")
    data = timed(frame, tz=ZONES[0])
    assert Keys(**json.loads(json.dumps(asdict(data.keys)))) == data.keys
    late = data.query("beep >= 4 and day > 1").assign(y=1.0).score("s", ["y"])
    late = late.join(pd.DataFrame({"dyad": range(12), "years": 3}))
    renamed = late.assign(role=lambda rows: rows["role"].map({"F": "woman", "M": "man"}))
    assert renamed.index.roles == ("man", "woman")
    for derived in (
        late,
        renamed,
        late._with_rows(late.frame.iloc[::7]),
        data._with_rows(frame[9:12]),
    ):
        assert_clean(derived)
    earlier = frame.query("day == 0 and beep >= 4")
    assert late._with_rows(earlier).index.day.tolist() == [0] * len(earlier)


@pytest.mark.parametrize("steps", [1, 2])
def test_earlier_rows_are_those_of_a_merge(steps):
    data = couples(thinned(table(), np.random.default_rng(7)), beep="beep")
    rows = data.frame.reset_index(drop=True)
    for of_partner in (False, True):
        role = rows["role"].map({"F": "M", "M": "F"}) if of_partner else rows["role"]
        sought = rows.assign(beep=rows["beep"] - steps, role=role)
        expected = sought.merge(rows.reset_index(), how="left")["index"].fillna(-1)
        assert data.index.earlier_row(steps, of_partner).tolist() == expected.tolist()


def test_other_rows_that_do_not_fit_the_known_clock_are_refused():
    rng, frame = np.random.default_rng(8), table()
    frame["when"] = at(frame, np.sort(rng.uniform(8, 22, (120, 5))).ravel().repeat(2))
    data = timed(frame)
    before_the_first = frame[:1].assign(when=pd.Timestamp("2024-03-05 07:00"))
    with pytest.raises(dm.DataError, match="no place among the known prompts"):
        data._with_rows(before_the_first)
    next_month = before_the_first.assign(when=pd.Timestamp("2024-04-05 07:00"))
    assert data._with_rows(next_month).index.day.tolist() == [31]
    with pytest.raises(dm.DataError, match="held numbers before"):
        couples(frame, beep="beep")._with_rows(frame.assign(day=frame["when"]))


def test_several_rows_a_day_are_refused_and_each_remedy_works():
    frame = table()
    frame["when"] = at(frame, 6 + 3 * frame["beep"])
    with pytest.raises(dm.DataError, match="pass beep=, or timestamps as time="):
        couples(frame, day="when")
    assert_clean(couples(frame, day="when", beep="beep"))
    assert_clean(timed(frame))
    with pytest.raises(dm.DataError, match="unique only within a dyad, pass dyad="):
        dm.DyadData(frame, person="role", day="day", beep="beep")
    assert_clean(dm.DyadData(frame, "dyad", person="role", day="day", beep="beep"))
