"""A task's latest failed attempts, in groups of one class of error and one message."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from djbus.insight.base import privacy
from djbus.insight.base.snapshot import Snapshot
from djbus.insight.jobs import reads

MOST_FAILURES = 1000
_MOST_GROUPS = 20
# No index has a failure's task, so the search goes back only through this many rows.
_MOST_SEARCHED = 200_000
_GROUPS = """
    SELECT error_class, count(*), (array_agg(message ORDER BY id DESC))[1],
        (array_agg(job_id ORDER BY id DESC))[1], min(failed_at), max(failed_at),
        array_remove(array_agg(DISTINCT revision), ''), sum(count(*)) OVER ()::integer,
        count(*) OVER ()
    FROM (
        SELECT f.id, f.job_id, f.error_class, f.message, f.failed_at, f.revision
        FROM djbus_failedevent f
        WHERE f.task = %(task)s AND f.failed_at >= %(since)s
            AND f.id > (SELECT max(id) FROM djbus_failedevent) - %(searched)s
        ORDER BY f.id DESC LIMIT %(failures)s
    ) latest
    GROUP BY error_class, djbus_message_fingerprint(message)
    ORDER BY 2 DESC, max(id) DESC LIMIT %(groups)s
"""


class ErrorGroup(NamedTuple):
    error_class: str
    attempts: int
    # The message and the job are the newest. A reader who may not see payloads gets no message.
    message: str
    job: int
    first_at: datetime
    last_at: datetime
    revisions: Sequence[str]


class Errors(NamedTuple):
    groups: Sequence[ErrorGroup]
    # How many failures were grouped, and how many smaller groups are left out.
    failures: int
    more_groups: int


def read(snapshot: Snapshot, task: str, since: datetime) -> Errors:
    limits = {"searched": _MOST_SEARCHED, "failures": MOST_FAILURES, "groups": _MOST_GROUPS}
    rows = snapshot.rows(_GROUPS, {"task": task, "since": since, **limits})
    groups = [ErrorGroup(*row[:-2]) for row in rows]
    scrubbers = reads.scrubbers(snapshot, [one.job for one in groups if privacy.sees_payloads()])
    shown = [
        one._replace(message=scrubbers[one.job](one.message) if one.job in scrubbers else "")
        for one in groups
    ]
    failures, every_group = rows[0][-2:] if rows else (0, 0)
    return Errors(shown, failures, every_group - len(shown))
