"""The waiting jobs, counted by queue or by task."""

from typing import Literal

from djbus.conf.language import gettext as _
from djbus.insight.base.snapshot import Snapshot
from djbus.insight.base.wording import number, say
from djbus.insight.doctor.findings import Finding

MOST_READ = 1_000_000
MOST_NAMED = 10
_COUNTS = """
    SELECT {column}, count(*)
    FROM (SELECT {column} FROM djbus_job WHERE state <> 'running' LIMIT %s) waiting
    GROUP BY 1 ORDER BY 2 DESC, 1
"""


def by(snapshot: Snapshot, column: Literal["queue", "task"]) -> dict[str, int]:
    with snapshot.planner_free():
        return dict(snapshot.rows(_COUNTS.format(column=column), [MOST_READ]))


def abridged(findings: list[Finding], counts: dict[str, int]) -> list[Finding]:
    """The first few, and word of whatever was left out or not read."""
    shown = findings[:MOST_NAMED]
    if others := len(findings) - len(shown):
        shown.append(Finding("note", "more", say(_("And %(n)s more."), n=number(others))))
    if sum(counts.values()) >= MOST_READ:
        phrase = say(_("Only %(n)s of the waiting jobs were read."), n=number(MOST_READ))
        shown.append(Finding("note", "partly_read", phrase))
    return shown
