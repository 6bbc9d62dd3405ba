"""The JSON of processes."""

from djbus.insight.base.paging import Paging
from djbus.insight.base.shapes import Shape
from djbus.insight.base.snapshot import Snapshot
from djbus.insight.base.wording import Count, Moment
from djbus.insight.processes import fleet
from djbus.insight.processes.fleet import Member


def process_page(snapshot: Snapshot, paging: Paging) -> Shape:
    """List each supervisor, followed by its children."""
    members = [member for family in fleet.read(snapshot).families() for member in family]
    shown = paging.cut(members)
    items = (_process(snapshot, member) for member in shown.rows)
    return paging.shape(shown, items, Count.capped(len(members)))


def _process(snapshot: Snapshot, member: Member) -> Shape:
    as_they_are = ("id", "supervisor", "role", "host", "pid", "status", "revision", "group")
    return {
        **{name: getattr(member, name) for name in (*as_they_are, "queues", "threads", "busy")},
        "text": fleet.read(snapshot).describe(member),
        "standby_seconds": member.standby or None,
        "current_jobs": member.current_jobs,
        "jobs_a_second": member.job_rate,
        "memory_bytes": member.memory,
        "started_at": Moment(member.started_at, snapshot.now),
        "silent_seconds": member.silent_for,
        "restarts": member.restarts.count if member.restarts else 0,
        "crash_loop": member.is_in_crash_loop,
        "last_exit": member.restarts and member.restarts.shape(is_vacant=member.has_ended),
    }
