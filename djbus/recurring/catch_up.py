"""Deciding which of an entry's due ticks get a job."""

from datetime import datetime, timedelta
from typing import NamedTuple

from djbus.recurring.schedules import Schedule

# The most jobs that an entry makes at once.
MOST_TICKS = 100
# A tick that is later than this was missed, even by a scheduler that was running.
GRACE = timedelta(minutes=1)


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
