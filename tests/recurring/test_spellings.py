from datetime import UTC, timedelta
from zoneinfo import ZoneInfo

import pytest

from djbus.insight.entries.schedule_words import in_words
from djbus.recurring import schedules, zones

SAME = {
    "0 0 * * *": ["@daily", "@DAILY", " daily ", "@midnight", "0\t0  * * *\n", "0\xa00 ? * ?"],
    "0 * * * *": ["@hourly", "@ Hourly"],
    "0 0 * * 0": ["@weekly", "0 0 * * sun", "0 0 * * Sunday"],
    "0 0 1 * *": ["@monthly"],
    "0 0 1 1 *": ["@yearly", "@annually", "0 0 1 January *"],
    "0 8 * * 6,0": ["0 8 * * SAT-SUN", "0 8 * * sat - sun", "0 8 * * Sat, Sun", "0 8 * * 6-0"],
    "0 8 * * 5,6,0,1": ["0 8 * * FRI-MON"],
    "0 8 * * 1,2,3,4,5,6,0": ["0 8 * * MON-SUN"],
    "0 8 * * 1-5": ["0 8 * * Monday-Friday", "0 8 * * MON\u2013FRI"],
    "0 8 * 4,7 2,4": ["0 8 * april,jul tues,thurs"],
    "0 8 * * 5L": ["0 8 * * FRIL", "0 8 * * 5l"],
    "0 8 * * 1#2": ["0 8 * * mon#2"],
    "0 22,23,0,1,2 * 11,12,1,2 *": ["0 22-2 * NOV-FEB *"],
    "*/5 * * * * *": ["* / 5 * * * * *"],
    "0 0 12 * * *": ["0 0 12 * * ?", "0 0 12 ? * *"],
    "0 0 12 1 3 *": ["0 0 12 1 MAR *"],
    30: ["every 30s", "Every 30 Seconds", "@every 30s", "EVERY30SEC", "30", "30s", 30],
    300: ["every 5 minutes", "every  5m", "5 min", timedelta(minutes=5)],
    3600: ["every hour", "every 1 hr"],
    5400: ["every 1h30m", "every 1 hour 30 min", "every 1.5 hours", "every 1,5 h"],
}


@pytest.mark.parametrize(("meaning", "spellings"), SAME.items())
def test_schedule_is_read_however_it_is_spelt(meaning, spellings):
    assert [schedules.read(one) for one in spellings] == [meaning] * len(spellings)


@pytest.mark.parametrize(
    ("written", "complaint"),
    [
        ("0 0 31 2 *", "a date that does not exist"),
        ("0 0 */31 2 MON#2", "never comes"),
        ("61 * * * *", "minute field"),
        ("0 25-3 * * *", "hour field"),
        ("*/0 * * * *", "minute field"),
        ("*/90 * * * *", "steps past its minute field"),
        ("0 8 * * FUNDAY", "day-of-week field"),
        ("0 8 * * * 2027", 'ends in a year.*"0 8 [*] [*] [*]"'),
        ("0 12 * * ? *", 'ends in a year.*"0 12 [*] [*] [*]"'),
        ("0/15 * * * ? *", '"0/15 [*] [*] [*] [*]"'),
        ("cron(0 18 ? * 2-6 *)", '"0 18 [*] [*] MON-FRI"'),
        ("0 9 ? * 6#3 *", '"0 9 [*] [*] FRI#3"'),
        ("0 9 * * MON *", '"0 9 [*] [*] MON"'),
        ("0 15 10 * * ? *", '"15 10 [*] [*] [*]"'),
        ("0 9 3W * ? *", "ends in a year.*give minute, hour"),
        ("0 8 * *", "five or six fields"),
        ("@reboot", "five or six fields"),
        ("", "five or six fields"),
        ("\u00b2 * * * *", "minute field"),
        ("every", "not an interval"),
        ("every 0s", "not an interval"),
        ("every 500ms", "not an interval"),
        ("every -5 min", "not an interval"),
        ("every month", "not an interval"),
        ("every day at 8", "not an interval"),
        ("every 1,800 s", "not an interval"),
        ("every 999999999 weeks", "not an interval"),
        (0.5, "must be"),
        (True, "must be"),
        (float("nan"), "must be"),
        (["@daily"], "a cron expression or an interval"),
    ],
)
def test_schedule_that_cannot_be_kept_is_refused_with_the_cause(written, complaint):
    with pytest.raises(ValueError, match=complaint):
        schedules.read(written)


def test_zone_is_read_however_it_is_spelt():
    spellings = ["America/New_York", " america/new york ", ZoneInfo("America/New_York")]

    assert {zones.read(one) for one in spellings} == {"America/New_York"}
    assert zones.read(UTC) == "UTC"


@pytest.mark.parametrize(
    ("written", "advice"),
    [
        ("Europe/Berlim", "Europe/Berlin.*\\?"),
        ("Europe", "no time zone"),
        ("", "Give a name"),
        ("PST", "America/Los_Angeles"),
        ("Z", "'UTC'"),
        ("UTC+2", "Etc/GMT-2"),
        ("-05:00", "Etc/GMT[+]5"),
        ("new york", "America/New_York"),
        *[
            (unclear, 'zone. Give a name such as "Europe/Berlin".$')
            for unclear in ("IST", "CST", "UTC+5:30", "Europe/Munich")
        ],
    ],
)
def test_unknown_zone_is_refused_with_advice(written, advice):
    with pytest.raises(ValueError, match=advice):
        zones.read(written)


@pytest.mark.parametrize(
    ("written", "words"),
    [
        ("0 9 * * MON-FRI", "At 09:00 on Monday through Friday (Asia/Tokyo)"),
        ("every 1s", "Every second"),
        ("every 1.5s", "Every 1.5 seconds"),
        ("every 90s", "Every 90 seconds"),
        ("every 100001s", "Every 100,001 seconds"),
        ("every 60s", "Every minute"),
        ("every 1.5h", "Every 90 minutes"),
        ("every 36h", "Every 36 hours"),
        ("every 24h", "Every day"),
        ("every 2 weeks", "Every 14 days"),
    ],
)
def test_schedule_is_put_in_words(written, words):
    assert in_words({"schedule": schedules.read(written), "timezone": "Asia/Tokyo"}) == words
