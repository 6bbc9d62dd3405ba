"""Jobs from any of the three tables, in one shape."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from djbus.insight.base.snapshot import Snapshot
from djbus.store.arrays import integers
from djbus.tasks.serialization.facts import Facts

WAITING = ("ready", "scheduled", "retrying", "blocked")
FINISHED = ("succeeded", "cancelled", "discarded", "expired")
# A list brings a payload along only up to this many bytes.
SMALL_PAYLOAD = 4096

_SIZE = """CASE WHEN payload <> '' THEN octet_length(payload) ELSE coalesce((
    SELECT octet_length(e.payload) + octet_length(e.headers) FROM djbus_publishedevent e
    WHERE e.id = event
), 0) END"""
_SHARED = f"""
    id, task, queue, priority, attempts, max_attempts, redrives, labels::json, limits::json,
    process, batch, dependencies, on_failure ->> 'task', enqueued_at, run_at,
    overrides, facts::text,
    event, (SELECT topic FROM djbus_publishedevent e WHERE e.id = event), {_SIZE},
    CASE WHEN {_SIZE} <= %(most)s THEN coalesce(nullif(payload, ''), (
        SELECT djbus_delivery_payload(e) FROM djbus_publishedevent e WHERE e.id = event
    )) END
"""
_JOBS = f"""
    SELECT j.*, f.error_class, f.message, f.attempt, f.spent FROM (
        SELECT {_SHARED}, state, cause, claimed_at AS started_at, NULL::timestamptz AS finished_at,
            position, crashes, unknown_since, NULL::text AS result, cancelled_by AS ended_by,
            expires_at, waits_on, order_key
        FROM djbus_job WHERE id = ANY (%(ids)s::bigint[])
        UNION ALL
        SELECT {_SHARED}, outcome, cause, last_started_at, finished_at, NULL, 0, NULL,
            CASE WHEN octet_length(result) <= %(most)s THEN result END, ended_by, NULL, NULL, NULL
        FROM djbus_finishedjob WHERE id = ANY (%(ids)s::bigint[])
        UNION ALL
        SELECT {_SHARED}, 'dead', cause, last_started_at, finished_at, NULL, 0, NULL, NULL, NULL,
            NULL, NULL, order_key
        FROM djbus_deadjob WHERE id = ANY (%(ids)s::bigint[])
    ) j LEFT JOIN LATERAL (
        SELECT * FROM djbus_failedevent WHERE job_id = j.id ORDER BY claim DESC LIMIT 1
    ) f ON true
"""


class LastFailure(NamedTuple):
    error_class: str
    message: str
    attempt: int
    spent: bool


@dataclass(frozen=True)
class JobView:
    id: int
    task: str
    queue: str
    priority: int
    # Those that have ended since it was enqueued or last redriven.
    attempts: int
    max_attempts: int
    redrives: int
    labels: Mapping[str, Any] | None
    limits: Mapping[str, Any] | None
    process: str | None
    batch: int | None
    dependencies: int | None
    # The path of that task.
    on_failure: str | None
    enqueued_at: datetime
    run_at: datetime
    overrides: str | None
    facts: str | None
    # Only for a delivery.
    event: int | None
    topic: str | None
    payload_size: int
    payload: str | None
    # A `Job.State`, a `FinishedJob.Outcome`, or "dead".
    state: str
    cause: str | None
    # Of its current or last attempt.
    started_at: datetime | None
    finished_at: datetime | None
    position: int | None
    crashes: int
    unknown_since: datetime | None
    result: str | None
    # The operator who ended it or, while it runs, who asked it to stop.
    ended_by: str | None
    expires_at: datetime | None
    waits_on: str | None
    order_key: str | None
    failure: LastFailure | None

    def key(self, kind: str) -> str | None:
        return (self.limits or {}).get(kind)

    @property
    def origin(self) -> Mapping[str, Any]:
        return Facts.of(self).origin

    @property
    def about(self) -> Mapping[str, Any]:
        return Facts.of(self).about

    @property
    def trace_id(self) -> str | None:
        return Facts.of(self).trace_id

    @property
    def waits_for_jobs(self) -> bool:
        return (self.waits_on or "").startswith("after:")

    @property
    def attempts_begun(self) -> int:
        return self.attempts + (self.state == "running")


def load(snapshot: Snapshot, ids: Sequence[int], *, whole: bool = False) -> list[JobView]:
    """In the order given, less those that do not exist. `whole` brings payloads of any size."""
    arguments = {"ids": integers(ids), "most": 2**30 if whole else SMALL_PAYLOAD}
    found = {}
    for row in snapshot.rows(_JOBS, arguments):
        fields: list[Any] = [*row[:-4], LastFailure(*row[-4:]) if row[-4] else None]
        found[row[0]] = JobView(*fields)
    return [found[job] for job in ids if job in found]
