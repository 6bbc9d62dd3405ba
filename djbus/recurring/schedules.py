"""When an entry's ticks fall, and which of the due ones get a job."""

import itertools
import re
from collections import deque
from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from djbus.conf import values
from djbus.recurring import cron

# The most jobs that an entry makes at once.
MOST_TICKS = 100
# A tick that is later than this was missed, even by a scheduler that was running.
GRACE = timedelta(minutes=1)


def read(value: object) -> str | float:
    """A cron expression, or the seconds of an interval."""
    if isinstance(value, timedelta | int | float):
        return values.duration(value, 1)
    if not isinstance(value, str) or len(value) > 1000:
        raise values.refusal('a cron expression or an interval, such as "every 30s"', value)
    text = " ".join(value.lower().split())
    if text.isdecimal():
        return values.duration(text, 1)
    if values.seconds_in(text) is not None:
        text = f"every {text}"
    try:
        if not (match := re.fullmatch(r"@?every ?(.*)", text)):
            return cron.tidy(text)
        seconds = values.seconds_in(match[1] if match[1][:1].isdigit() else f"1 {match[1]}")
        if seconds is None or not 1 <= seconds <= values.LONGEST_DURATION:
            raise ValueError('is not an interval of 1 s or more, such as "every 5 minutes"')
    except ValueError as error:
        raise ValueError(f"is {values.brief(value)}, which {error}") from None
    return seconds


class Schedule(NamedTuple):
    rule: str | float
    zone: str
    # A date must match both the day and the weekday of a cron expression.
    both_days: bool = False

    @classmethod
    def of(cls, definition: Mapping[str, Any]) -> "Schedule":
        return cls(definition["schedule"], definition["timezone"], "both_days" in definition)

    def after(self, cursor: datetime, moment: datetime | None = None) -> Iterator[datetime]:
        """The ticks after `moment`, if that is later. Those of an interval count from `cursor`."""
        moment = max(cursor, moment or cursor)
        if isinstance(self.rule, str):
            return cron.ticks_after(self.rule, ZoneInfo(self.zone), moment, self.both_days)
        interval = timedelta(seconds=self.rule)
        return (cursor + interval * n for n in itertools.count((moment - cursor) // interval + 1))

    def newest(self, cursor: datetime, now: datetime, most: int) -> list[datetime]:
        """The last ticks up to `now`, without walking through all those of a long outage."""
        window = timedelta(minutes=2)
        if (first := next(self.after(cursor), None)) is None or first > now:
            return []
        while True:
            ticks = itertools.takewhile(now.__ge__, self.after(cursor, now - window))
            found = deque(ticks, most)
            if len(found) == most or now - window < first:
                return list(found)
            window *= 4


class Plan(NamedTuple):
    ticks: list[datetime]
    # The first and the last of the ticks that get no job.
    missed: tuple[datetime, datetime] | None
    cursor: datetime
    next: datetime | None


def plan(
    schedule: Schedule, policy: str, cursor: datetime, now: datetime, watched: timedelta
) -> Plan:
    """`watched` is how long this scheduler has been able to see ticks fall."""
    due = schedule.newest(cursor, now, MOST_TICKS + 1)
    next_tick = next(schedule.after(cursor, now), None)
    if not due:
        return Plan([], None, cursor, next_tick)
    # A restart that happens to span a tick should not cost a daily entry its day.
    brief = (next_tick - due[-1]) / 4 if next_tick else GRACE
    on_time = sum(now - tick <= min(max(watched, brief), GRACE) for tick in due)
    wanted = {"all": len(due), "once": max(on_time, 1), "skip": on_time}[policy]
    split = len(due) - min(wanted, MOST_TICKS)
    missed = (next(schedule.after(cursor)), due[split - 1]) if split else None
    return Plan(due[split:], missed, due[-1], next_tick)
