"""When ticks fall and which of them get a job, without a database."""

import random
from datetime import UTC, datetime, timedelta
from itertools import islice, takewhile
from zoneinfo import ZoneInfo

import pytest

from djbus.recurring import schedules
from djbus.recurring.schedules import Schedule

NEW_YORK, LOS_ANGELES = "America/New_York", "America/Los_Angeles"
MINUTE, HOUR, DAY = timedelta(minutes=1), timedelta(hours=1), timedelta(days=1)


def local(text, zone, fold=0):
    return datetime.fromisoformat(text).replace(tzinfo=ZoneInfo(zone), fold=fold).astimezone(UTC)


def walked(written, zone, start, end):
    """Each tick is found from the one before, as a scheduler finds it."""
    schedule, tick, found = Schedule(schedules.read(written), zone), local(start, zone), []
    while (tick := next(schedule.after(tick))) <= local(end, zone):
        found.append(f"{tick.astimezone(ZoneInfo(zone)):%d %H:%M:%S %Z}")
    return found


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("4 16 * * *", ["07 16:04:00 EST", "08 16:04:00 EDT", "09 16:04:00 EDT"]),
        ("30 2 * * *", ["07 02:30:00 EST", "08 03:00:00 EDT", "09 02:30:00 EDT"]),
        ("15 30 2 * * *", ["07 02:30:15 EST", "08 03:00:15 EDT", "09 02:30:15 EDT"]),
        ("0,30 2,3 8 * *", ["08 03:00:00 EDT", "08 03:30:00 EDT"]),
        ("every day", ["08 00:00:00 EST", "09 01:00:00 EDT"]),
    ],
)
def test_time_of_day_survives_the_clocks_going_forward(written, expected):
    assert walked(written, NEW_YORK, "2026-03-07", "2026-03-10") == expected


@pytest.mark.parametrize("seconds", ["", "0 "])
def test_hourly_runs_25_times_and_daily_once_when_the_clocks_go_back(seconds):
    day = (LOS_ANGELES, "2026-11-01", "2026-11-02")

    assert len(set(walked(f"{seconds}0 * * * *", *day))) == 25
    assert walked(f"{seconds}30 1 * * *", *day) == ["01 01:30:00 PDT"]


def test_cursor_inside_the_repeated_hour_brings_no_tick_back():
    cursor = local("2026-11-01 01:10", LOS_ANGELES, fold=1)

    daily = next(Schedule("30 1 * * *", LOS_ANGELES).after(cursor))
    half_hourly = list(islice(Schedule("*/30 * * * *", LOS_ANGELES).after(cursor), 2))

    assert daily == local("2026-11-02 01:30", LOS_ANGELES)
    assert half_hourly == [cursor + 20 * MINUTE, cursor + 50 * MINUTE]


# Changes of the clocks: the usual ones, at midnight, and by half an hour.
CHANGES = [
    (NEW_YORK, "2026-03-08 02:00"),
    (LOS_ANGELES, "2026-11-01 01:00"),
    ("America/Santiago", "2026-09-06 00:00"),
    ("America/Santiago", "2026-04-04 23:00"),
    ("America/Havana", "2026-11-01 00:00"),
    ("Australia/Lord_Howe", "2026-10-04 02:00"),
    ("Australia/Lord_Howe", "2026-04-05 01:30"),
    ("Asia/Kathmandu", "2028-02-29 00:00"),
]
SECONDS = {"": [0], "20 ": [20], "0,59 ": [0, 59]}
MINUTES = {"*": range(60), "*/20": [0, 20, 40], "0": [0], "30": [30], "15,45": [15, 45]}
HOURS = {"*": range(24), "*/2": range(0, 24, 2), "0": [0], "1": [1], "2": [2], "1-3": [1, 2, 3]}
HOURS["23"] = [23]


def by_the_clock(fields, zone, cursor, end):
    """Looks at the wall clock once a minute. A fixed time fires as the clock first reaches it."""
    second, minute, hour = fields
    fixed = "*" not in minute + hour
    moment = cursor.replace(second=0, microsecond=0) - 2 * HOUR
    reached, found = moment.astimezone(zone).replace(tzinfo=None), []
    while (moment := moment + MINUTE) <= end:
        wall = moment.astimezone(zone).replace(tzinfo=None)
        passed = [wall - n * MINUTE for n in range((wall - reached) // MINUTE if fixed else 1)]
        reached = max(reached, wall)
        if any(one.minute in MINUTES[minute] and one.hour in HOURS[hour] for one in passed):
            found += [moment + timedelta(seconds=n) for n in SECONDS[second]]
    return [tick for tick in found if cursor < tick <= end]


def random_case(draw):
    zone, change = draw.choice(CHANGES)
    cursor = local(change, zone) + draw.uniform(-1, 1) * draw.choice([MINUTE, 2 * HOUR, DAY])
    if draw.random() < 0.3:
        cursor = cursor.replace(second=0, microsecond=0)
    now = cursor + draw.random() * draw.choice([MINUTE, HOUR, 5 * HOUR, 2 * DAY])
    if draw.random() < 0.3:
        now = max(cursor, now.replace(second=0, microsecond=0))
    if draw.random() < 0.2:
        step = timedelta(seconds=draw.choice([45.5, 60, 3600]))
        every = [cursor + step * n for n in range(1, (now - cursor) // step + 2)]
        return Schedule(step.total_seconds(), zone), cursor, now, every
    fields = [draw.choice(list(options)) for options in (SECONDS, MINUTES, HOURS)]
    every = by_the_clock(fields, ZoneInfo(zone), cursor, now + 2 * DAY)
    return Schedule("{}{} {} * * *".format(*fields), zone), cursor, now, every


@pytest.mark.parametrize("seed", range(3))
def test_plans_agree_with_watching_the_clock(seed):
    draw = random.Random(seed)
    for _ in range(80):
        schedule, cursor, now, every = random_case(draw)
        case = (schedule, str(cursor), str(now))
        due, most = list(takewhile(now.__ge__, every)), draw.choice([1, 3, 101])
        assert schedule.newest(cursor, now, most) == due[-most:], case

        just_now = [tick for tick in due if now - tick <= MINUTE]
        for policy, fired in {
            "all": due[-100:],
            "once": just_now or due[-1:],
            "skip": just_now,
        }.items():
            missed = due[: len(due) - len(fired)]
            assert schedules.plan(schedule, policy, cursor, now, HOUR) == (
                fired,
                (missed[0], missed[-1]) if missed else None,
                due[-1] if due else cursor,
                every[len(due)],
            ), (policy, case)


@pytest.mark.parametrize(
    ("rule", "late", "fires"),
    [("0 0 * * *", 50, True), ("0 0 * * *", 70, False), (20, 4, True), (20, 6, False)],
)
def test_skip_forgives_a_restart_that_is_brief_beside_the_schedule(rule, late, fires):
    tick = datetime(2026, 5, 5, tzinfo=UTC)
    cursor, now = tick - timedelta(seconds=20), tick + timedelta(seconds=late)

    plan = schedules.plan(Schedule(rule, "UTC"), "skip", cursor, now, timedelta(0))

    assert plan.ticks == [tick] * fires


def test_years_of_missed_seconds_are_not_walked_through():
    cursor, now = datetime(2001, 1, 1, tzinfo=UTC), datetime(2026, 1, 1, tzinfo=UTC)

    plan = schedules.plan(Schedule("* * * * * *", NEW_YORK), "once", cursor, now, timedelta(0))

    second = timedelta(seconds=1)
    assert plan == ([now], (cursor + second, now - second), now, now + second)
