from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from cronsim import CronSim
from hypothesis import given, settings
from hypothesis import strategies as st

from reactor_core.clock import rfc3339
from reactor_core.errors import InvalidInput
from sources.schedule.expression import parse_cron
from sources.schedule.timetable import AtInterval, ByCron

NEW_YORK = "America/New_York"


def at(text):
    return datetime.fromisoformat(text).timestamp()


@pytest.mark.parametrize(
    ("cron", "zone", "start", "expected"),
    [
        ("0 9 * * 1-5", "Europe/Berlin", "2026-10-23T09:00+02:00", "2026-10-26T08:00:00"),
        ("30 2 * * *", NEW_YORK, "2027-03-14T00:00Z", "2027-03-14T07:00:00 2027-03-15T06:30:00"),
        ("30 1 * * *", NEW_YORK, "2026-11-01T00:00Z", "2026-11-01T05:30:00 2026-11-02T06:30:00"),
        ("0 30 1 * * *", NEW_YORK, "2026-11-01T00:00Z", "2026-11-01T05:30:00 2026-11-02T06:30:00"),
        ("15 30 2 * * *", NEW_YORK, "2027-03-14T00:00Z", "2027-03-14T07:00:00 2027-03-15T06:30:15"),
        ("0,30 2,3 * * *", NEW_YORK, "2027-03-14T00:00Z", "2027-03-14T07:00:00 2027-03-14T07:30:00"),
        ("30 1 * * *", NEW_YORK, "2026-11-01T06:10Z", "2026-11-02T06:30:00"),
        ("* * * * *", NEW_YORK, "2026-11-01T06:30:15Z", "2026-11-01T06:31:00"),
        ("0 * * * *", NEW_YORK, "2026-11-01T04:30Z", "2026-11-01T05:00:00 2026-11-01T06:00:00"),
        ("* 1 1 11 *", NEW_YORK, "2026-11-01T05:59:30Z", "2026-11-01T06:00:00"),
        ("*/30 9 1 7 *", NEW_YORK, "2027-01-01T00:00Z", "2027-07-01T13:00:00"),
        ("@daily", "America/Santiago", "2026-09-05T12:00Z", "2026-09-06T04:00:00 2026-09-07T03:00:00"),
        ("0 0 13 * FRI", "UTC", "2027-01-02T00:00Z", "2027-01-08T00:00:00 2027-01-13T00:00:00"),
        ("*/20 * * * * *", "UTC", "2027-01-02T00:00:20.5Z", "2027-01-02T00:00:40 2027-01-02T00:01:00"),
        ("0 0 12 ? * mon", "UTC", "2027-01-02T00:00Z", "2027-01-04T12:00:00 2027-01-11T12:00:00"),
        (" 0 9 * * Saturday-Sunday ", "UTC", "2027-01-02T10:00Z", "2027-01-03T09:00:00 2027-01-09T09:00:00"),
        ("0 9 * * MON, WED", "UTC", "2027-01-02T00:00Z", "2027-01-04T09:00:00 2027-01-06T09:00:00"),
        ("0 0 29 feb *", "UTC", "2027-01-02T00:00Z", "2028-02-29T00:00:00 2032-02-29T00:00:00"),
        ("0 0 L * *", "UTC", "2027-02-02T00:00Z", "2027-02-28T00:00:00"),
        ("@Weekly", "Asia/Kathmandu", "2027-01-02T00:00Z", "2027-01-02T18:15:00"),
    ],
)
def test_the_next_slots_are_the_ones_people_expect(cron, zone, start, expected):
    moment = at(start)
    for slot in expected.split():
        moment = parse_cron(cron).after(moment, ZoneInfo(zone))
        assert rfc3339(moment) == f"{slot}Z"


@pytest.mark.parametrize(
    ("cron", "message"),
    [
        ("* * * *", "this one has 4"),
        ("61 * * * *", '"61" is not a valid minute'),
        ("0 22-2 * * *", "rising range"),
        ("0 9 * * FUN", "SUN-SAT"),
        ("0 0 30 2 *", "never comes"),
        ("0 0 */31 * 1#3", "never comes"),
        ("*/90 * * * *", "every: 90m"),
        ("@dialy", 'did you mean "@daily"'),
        ("@every 5m", 'the key "every"'),
        ("@reboot", "unknown cron macro"),
    ],
)
def test_a_bad_expression_is_refused_with_the_fix(cron, message):
    with pytest.raises(InvalidInput, match=message):
        parse_cron(cron)


@given(st.lists(st.text("0123*/-,?#LW٣", min_size=1, max_size=5) | st.just("*"), min_size=5, max_size=6))
@settings(derandomize=True, database=None, deadline=None, max_examples=300)
def test_any_text_is_refused_or_can_be_used(fields):
    try:
        expression = parse_cron(" ".join(fields))
    except InvalidInput:
        return
    assert expression.words()
    assert expression.after(1.8e9, ZoneInfo("UTC")) > 1.8e9


def test_an_expression_is_said_in_words():
    assert parse_cron("0 9 * * 1-5").words() == "at 09:00 on Monday through Friday"
    assert parse_cron("@hourly").words() == "at the start of every hour"


def test_the_most_in_a_day_allows_for_the_long_day():
    assert parse_cron("*/10 * * * *").most_per_day(ZoneInfo("UTC")) == 144
    assert parse_cron("*/10 * * * *").most_per_day(ZoneInfo(NEW_YORK)) == 150
    assert parse_cron("0 9,17 * * *").most_per_day(ZoneInfo(NEW_YORK)) == 2


CHANGES = [
    (NEW_YORK, "2026-11-01T06:00Z"),
    (NEW_YORK, "2027-03-14T07:00Z"),
    ("Australia/Lord_Howe", "2026-04-04T15:00Z"),
    ("Australia/Lord_Howe", "2026-10-03T15:30Z"),
    ("America/Havana", "2026-11-01T05:00Z"),
    ("America/Santiago", "2026-09-06T04:00Z"),
]


def slots_by_watching_the_clock(cron, zone, start, end):
    pattern = CronSim(cron, datetime(2000, 1, 1))
    fixed = not any(field.startswith("*") for field in cron.split()[:2])

    def matches(wall):
        return wall // 60 % 60 in pattern.minutes and wall // 3600 % 24 in pattern.hours

    highest = None
    for moment in range(start // 60 * 60 - 7200, end + 1, 60):
        wall = moment + int(datetime.fromtimestamp(moment, zone).utcoffset().total_seconds())
        readings = range((highest or wall) + 60, wall + 1, 60) if fixed else [wall]
        highest = max(highest or wall, wall)
        if moment > start and any(map(matches, readings)):
            yield moment


@given(
    st.sampled_from(["*", "*/20", "0", "30", "10,40", "0-59/15"]),
    st.sampled_from(["*", "*/2", "0", "1", "2", "0-3", "23"]),
    st.sampled_from(CHANGES),
    st.integers(-9000, 4000),
    st.integers(1, 100_000),
)
@settings(derandomize=True, database=None, deadline=None, max_examples=200)
def test_slots_and_their_count_agree_with_the_clock_around_its_changes(minute, hour, change, shift, length):
    cron, zone, start = f"{minute} {hour} * * *", ZoneInfo(change[0]), int(at(change[1])) + shift
    expected = list(slots_by_watching_the_clock(cron, zone, start, start + length))
    timetable, found, moment = ByCron(parse_cron(cron), zone), [], start
    while (moment := timetable.after(moment)) <= start + length:
        found.append(moment)
    assert found == expected
    if expected:
        assert timetable.passed(expected[0], start + length + 0.5) == (len(expected), expected[-1])


@given(st.floats(1e9, 2e9), st.floats(0.01, 1e6), st.integers(0, 1000))
@settings(derandomize=True, database=None, deadline=None)
def test_an_interval_neither_repeats_nor_skips_a_slot(anchor, interval, index):
    timetable, slot = AtInterval(anchor, interval), anchor + index * interval
    assert timetable.after(slot) == anchor + (index + 1) * interval
    assert timetable.passed(anchor, slot) == (index + 1, slot)
