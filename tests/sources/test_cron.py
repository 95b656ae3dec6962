import asyncio
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from pydantic import ValidationError

from tests.support.feed import RecordingFeed, source


def at(text):
    return datetime.fromisoformat(f"2027-{text}Z").timestamp()


class ClockedFeed(RecordingFeed):
    """Time stands still until the test sets it."""

    def __init__(self, start):
        super().__init__()
        self.now = at(start)

    async def sleep_until(self, moment):
        while self.now < moment:
            await asyncio.sleep(0)
        return self.now

    async def live(self, config, *times):
        """One life of the daemon: it starts at the first time, and wakes at each of the others."""
        self.now = at(times[0])
        async with self.running(config):
            for time in times:
                self.now = at(time)
                for _ in range(5):
                    await asyncio.sleep(0)

    @property
    def ticks(self):
        return [(each.payload["scheduled_at"][5:-1], each.meta["missed"]) for each in self.readings]


@pytest.fixture
def feed():
    return ClockedFeed("01-01T00:00")


async def test_three_slots_of_downtime_give_one_run_that_counts_the_other_two(feed):
    daily = source("cron", cron="0 22 * * *")
    await feed.live(daily, "01-01T12:00")
    await feed.live(daily, "01-04T12:00", "01-04T22:00")
    assert feed.ticks == [("01-03T22:00:00", 2), ("01-04T22:00:00", 0)]
    assert all(reading.recurs for reading in feed.readings)


async def test_without_catch_up_the_misses_are_recorded_once(feed):
    daily = source("cron", cron="0 22 * * *", catch_up="none")
    for start in ("01-01T12:00", "01-04T12:00", "01-04T13:00"):
        await feed.live(daily, start)
    assert (feed.ticks, feed.misses) == ([], [(3, at("01-03T22:00"))])


async def test_restarts_never_repeat_a_slot(feed):
    daily = source("cron", cron="0 22 * * *")
    await feed.live(daily, "01-01T21:00", "01-01T22:00")
    for start in ("01-01T22:00", "01-01T22:00:01", "01-01T22:30"):
        await feed.live(daily, start)
    assert feed.ticks == [("01-01T22:00:00", 0)]


async def test_a_suspend_counts_as_downtime(feed):
    await feed.live(source("cron", cron="*/10 * * * *"), "01-01T09:55", "01-01T10:55")
    assert feed.ticks == [("01-01T10:50:00", 5)]


async def test_a_clock_set_back_repeats_no_slot(feed):
    hourly = source("cron", cron="@hourly")
    await feed.live(hourly, "01-01T09:30", "01-01T10:00", "01-01T08:30", "01-01T09:00")
    await feed.live(hourly, "01-01T09:30", "01-01T10:00", "01-01T11:00")
    assert feed.ticks == [("01-01T10:00:00", 0), ("01-01T11:00:00", 0)]


@pytest.mark.parametrize("schedule", [{"cron": "0 10 * * *"}, {"every": "24h"}])
async def test_a_daily_schedule_goes_on_after_a_clock_that_was_months_ahead(feed, schedule):
    daily = source("cron", **schedule)
    await feed.live(daily, "01-01T10:00", "03-01T10:05")
    await feed.live(daily, "01-01T10:10", "01-02T10:00")
    assert feed.ticks == [("03-01T10:00:00", 58), ("01-02T10:00:00", 0)]


async def test_ticks_that_a_busy_daemon_is_late_for_are_not_missed(feed):
    await feed.live(source("cron", cron="* * * * * *", catch_up="none"), "01-01T09:00", "01-01T09:00:03.5")
    assert (feed.ticks, feed.misses) == ([(f"01-01T09:00:0{second}", 0) for second in (1, 2, 3)], [])


async def test_a_year_of_seconds_is_counted_exactly(feed):
    secondly = source("cron", cron="* * * * * *", timezone="America/New_York")
    await feed.live(secondly, "01-01T00:00")
    await feed.live(secondly, "12-31T00:00:00.5")
    assert feed.ticks == [("12-31T00:00:00", 364 * 86400 - 1)]


async def test_an_interval_keeps_its_beat_through_late_wakes_and_restarts(feed):
    every = source("cron", every="90m")
    await feed.live(every, "01-01T00:07", "01-01T01:37:20")
    await feed.live(every, "01-01T02:00", "01-01T03:07")
    await feed.live(every, "01-01T07:00")
    assert feed.ticks == [("01-01T01:37:00", 0), ("01-01T03:07:00", 0), ("01-01T06:07:00", 1)]


async def test_a_moment_fires_once_in_its_zone_even_if_the_daemon_was_down(feed):
    once = source("cron", at="2027-01-02 09:00", timezone="asia/tokyo")
    for start in ("01-01T12:00", "01-03T12:00", "01-04T12:00"):
        await feed.live(once, start)
    assert feed.ticks == [("01-02T00:00:00", 0)]
    assert not feed.readings[0].recurs


async def test_a_moment_does_not_fire_again_when_the_daemons_zone_changes(feed):
    once = source("cron", at="2027-01-01 09:00")
    await feed.live(once, "01-01T08:00", "01-01T09:00")
    feed.timezone = ZoneInfo("America/New_York")
    await feed.live(once, "01-01T10:00", "01-01T14:00")
    assert feed.ticks == [("01-01T09:00:00", 0)]


async def test_an_offset_outranks_the_zone(feed):
    once = source("cron", at="2027-01-02t09:00:00z", timezone="Asia/Tokyo")
    assert once.next_times(0, ZoneInfo("UTC"), 3) == [at("01-02T09:00")]


async def test_a_moment_long_past_when_defined_is_a_miss(feed):
    once = source("cron", at="2027-01-01T09:00:00Z")
    for start in ("01-01T12:00", "01-01T13:00"):
        await feed.live(once, start)
    assert (feed.ticks, feed.misses) == ([], [(1, at("01-01T09:00"))])


async def test_a_moment_just_past_when_defined_fires(feed):
    once = source("cron", at="2027-01-01T09:00:00Z")
    for start in ("01-01T09:00:02", "01-01T09:00:04"):
        await feed.live(once, start)
    assert feed.ticks == [("01-01T09:00:00", 0)]


async def test_a_source_without_a_zone_takes_the_daemons(feed):
    feed.timezone = ZoneInfo("Europe/Berlin")
    await feed.live(source("cron", cron="0 9 * * *"), "01-01T07:00", "01-01T08:00")
    assert feed.ticks == [("01-01T08:00:00", 0)]


async def test_it_ticks_on_the_real_clock():
    async with RecordingFeed().running(source("cron", every="20ms")) as feed:
        times = [datetime.fromisoformat(each.payload["scheduled_at"]) for each in await feed.wait_for(3)]
    assert (times[2] - times[0]).total_seconds() == 0.04


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({}, "exactly one"),
        ({"cron": "@daily", "every": "1h"}, "exactly one"),
        ({"at": "tomorrow"}, "not a date and time"),
        ({"at": "0001-01-01"}, "out of range"),
        ({"every": 0}, "at least 10ms"),
        ({"cron": "@daily", "timezone": "Europe/Berln"}, 'did you mean "Europe/Berlin"'),
    ],
)
def test_bad_keys_are_refused(keys, message):
    with pytest.raises(ValidationError, match=message):
        source("cron", **keys)
