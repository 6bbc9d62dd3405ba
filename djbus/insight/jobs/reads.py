"""Jobs from any of the three tables, in one shape."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, NamedTuple

from djbus.conf.reading import attempts_limit
from djbus.insight.base import privacy
from djbus.insight.base.snapshot import Snapshot
from djbus.insight.jobs import steps
from djbus.insight.jobs.steps import Backfill, StepView
from djbus.limits import names
from djbus.store.arrays import integers
from djbus.tasks.serialization.facts import Facts
from djbus.tasks.serialization.secret_arguments import KIND, SecretArguments
from djbus.tasks.serialization.secret_values import FINGERPRINT, Scrubber

WAITING = ("ready", "scheduled", "retrying", "blocked")
FINISHED = ("succeeded", "cancelled", "discarded", "expired")
# A list shows a payload only up to this many bytes. It reads a larger one only if the job has
# failed or has steps or a progress note, to hide the secrets that those repeat.
SMALL_PAYLOAD = 4096

_SIZE = """CASE WHEN j.payload <> '' THEN octet_length(j.payload) ELSE coalesce((
    SELECT octet_length(e.payload) + octet_length(e.headers) FROM djbus_publishedevent e
    WHERE e.id = j.event
), 0) END"""
_SHARED = f"""
    j.id, j.task, j.queue, j.priority, j.attempts, j.max_attempts, j.redrives, j.labels::json,
    j.limits::json, j.process, j.batch, j.dependencies, j.on_failure ->> 'task', j.enqueued_at,
    j.run_at, j.overrides, j.facts::text, j.event,
    (SELECT e.topic FROM djbus_publishedevent e WHERE e.id = j.event), {_SIZE},
    CASE WHEN {_SIZE} <= %(most)s OR (
        SELECT true FROM djbus_failedevent f WHERE f.job_id = j.id LIMIT 1
    ) OR (SELECT true FROM djbus_step s WHERE s.job_id = j.id LIMIT 1) OR (
        SELECT p.progress ? (j.id || ' step') OR p.progress -> j.id::text ->> 2 <> ''
        FROM djbus_process p WHERE p.id = j.process
    ) THEN coalesce(nullif(j.payload, ''), (
        SELECT djbus_delivery_payload(e.*) FROM djbus_publishedevent e WHERE e.id = j.event
    )) END
"""
_JOBS = f"""
    SELECT jobs.*, coalesce((
        SELECT s.number FROM djbus_step s WHERE s.job_id = jobs.id ORDER BY s.number DESC LIMIT 1
    ), 0), (
        SELECT d.definition::json FROM djbus_declaration d
        WHERE d.kind = '{KIND}' AND d.key = jobs.task AND d.in_force
    ), failure.*, step.* FROM (
        SELECT {_SHARED}, j.state, j.cause, j.claimed_at, NULL::timestamptz, j.position, j.crashes,
            j.unknown_since, NULL::text, j.cancelled_by, j.expires_at, j.waits_on, j.order_key
        FROM djbus_job j WHERE j.id = ANY (%(ids)s::bigint[])
        UNION ALL
        SELECT {_SHARED}, j.outcome, j.cause, j.last_started_at, j.finished_at, NULL, 0, NULL,
            CASE WHEN octet_length(j.result) <= %(most)s THEN j.result END, j.ended_by,
            NULL, NULL, NULL
        FROM djbus_finishedjob j WHERE j.id = ANY (%(ids)s::bigint[])
        UNION ALL
        SELECT {_SHARED}, 'dead', j.cause, j.last_started_at, j.finished_at, NULL, 0, NULL, NULL,
            NULL, NULL, NULL, j.order_key
        FROM djbus_deadjob j WHERE j.id = ANY (%(ids)s::bigint[])
    ) jobs LEFT JOIN LATERAL (
        SELECT f.error_class, f.message, f.attempt, f.spent FROM djbus_failedevent f
        WHERE f.job_id = jobs.id ORDER BY f.claim DESC LIMIT 1
    ) failure ON true LEFT JOIN LATERAL ({steps.LATEST}) step ON true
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
    # The attempts that have ended since it was enqueued or last redriven.
    attempts: int
    max_attempts: int
    redrives: int
    labels: Mapping[str, Any] | None
    limits: Mapping[str, Any] | None
    process: str | None
    batch: int | None
    dependencies: int | None
    # The path of the task that runs if this job dies.
    on_failure: str | None
    enqueued_at: datetime
    run_at: datetime
    overrides: str | None
    facts: str | None
    # The event and its topic are set only for a delivery.
    event: int | None
    topic: str | None
    payload_size: int
    payload: str | None
    # A `Job.State`, a `FinishedJob.Outcome`, or "dead".
    state: str
    cause: str | None
    # The start of its current or last attempt.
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
    # The number of its last stored step, or 0.
    steps: int
    # Hides the job's secret arguments in a text. `labels` and `failure` have been through it.
    scrub: Scrubber
    failure: LastFailure | None
    # The stored step that it has begun and not finished. A job that succeeded has none.
    step: StepView | None

    @property
    def backfill(self) -> Backfill | None:
        """How far its `each` is, if it is at one, whatever its state."""
        return self.step.backfill if self.step else None

    @property
    def due_at(self) -> datetime | None:
        """`run_at`, or None for a wait that has no end."""
        return steps.unless_never(self.run_at)

    @property
    def parent(self) -> int | None:
        return Facts.of(self).parent if self.facts else None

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
    def error_facts(self) -> dict[str, Any]:
        error, message = self.failure[:2] if self.failure else ("", "")
        attempts = {"attempt": self.attempts, "max_attempts": self.max_attempts}
        return {"error": error, "message": message, **attempts}

    @property
    def waits_for_jobs(self) -> bool:
        return (self.waits_on or "").startswith("after:")

    @property
    def attempts_begun(self) -> int:
        return self.attempts + (self.state == "running")

    @property
    def attempts_limit(self) -> str:
        return str(attempts_limit(self.max_attempts))


def load(snapshot: Snapshot, ids: Sequence[int], *, whole: bool = False) -> list[JobView]:
    """Load the jobs that exist, in the order given. `whole` brings payloads of any size."""
    most = 2**30 if whole else SMALL_PAYLOAD
    rows = snapshot.rows(_JOBS, {"ids": integers(ids), "most": most})
    found = {row[0]: _view(row, most) for row in rows}
    if unread := [job.id for job in found.values() if _keys_may_hold_secrets(job)]:
        rows = snapshot.rows(_JOBS, {"ids": integers(unread), "most": 2**30})
        found |= {row[0]: _view(row, most) for row in rows}
    return [found[job] for job in ids if job in found]


def _keys_may_hold_secrets(job: JobView) -> bool:
    """Whether a payload too large for a list must be read, to hide what keys tell of it."""
    if job.payload is not None or job.failure or job.steps or not (job.limits or job.labels):
        return False
    has_digest = any(FINGERPRINT.search(job.key(kind) or "") for kind in names.SHOWN_KINDS)
    return has_digest or job.scrub.secret.in_keys().has_parameter()


def scrubbers(
    snapshot: Snapshot, ids: Sequence[int], *, whole: bool = False
) -> dict[int, Scrubber]:
    """For each of these jobs that exists, what hides its secrets in a text."""
    return {job.id: job.scrub for job in load(snapshot, ids, whole=whole)}


def _view(row: Sequence[Any], most: int) -> JobView:
    row, latest = row[: -steps.WIDTH], row[-steps.WIDTH :]
    fields: list[Any] = [*row[:-5], None, None, None]
    job, (declared, error_class, message, attempt, spent) = JobView(*fields), row[-5:]
    scrub = privacy.ReaderScrubber(SecretArguments.find(job.task, declared), job.payload)
    step = None if latest[0] is None else steps.view(latest, scrub)
    if step and job.state in (*FINISHED, "dead"):
        step = step.halted()
    return replace(
        job,
        payload=job.payload if job.payload_size <= most else None,
        result=job.result if len(job.result or "") <= most else None,
        labels=job.labels and scrub.labels(job.labels),
        scrub=scrub,
        step=None if step and step.is_settled else step,
        failure=LastFailure(error_class, scrub(message), attempt, spent) if error_class else None,
    )
