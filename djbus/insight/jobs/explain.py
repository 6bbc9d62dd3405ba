"""Reasons for a whole page of jobs at once, in a fixed number of queries."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from djbus.insight.base.reasons import Circumstances, Reason
from djbus.insight.base.snapshot import Snapshot, reading
from djbus.insight.base.wording import CAP, Count
from djbus.insight.jobs import outcome_reasons, reads, waiting_reasons
from djbus.insight.jobs.reads import JobView
from djbus.insight.limits import holders
from djbus.insight.processes import fleet
from djbus.insight.queues import reads as queue_reads
from djbus.insight.workflows import chains
from djbus.store.arrays import integers, texts
from djbus.tasks import ids

# One capped scan for each queue, in which a binary search then places each of its jobs.
_AHEAD = """
    WITH asked AS (
        SELECT * FROM unnest(%s::bigint[], %s::text[], %s::bigint[]) a (id, name, place)
    ), lines AS MATERIALIZED (
        SELECT name, ids, places, ARRAY(
            SELECT position FROM djbus_job
            WHERE state = 'ready' AND queue = name AND position < last
            ORDER BY position LIMIT %s
        ) AS line
        FROM (
            SELECT name, array_agg(id) AS ids, array_agg(place) AS places, max(place) AS last
            FROM asked GROUP BY name
        ) grouped
    )
    SELECT id, width_bucket(place - 1, line) FROM lines, unnest(ids, places) one (id, place)
"""


class Explained(NamedTuple):
    job: JobView
    reason: Reason


def reason_for(job: JobView, world: Circumstances) -> Reason:
    explain = {
        "ready": waiting_reasons.ready,
        "scheduled": waiting_reasons.scheduled,
        "retrying": waiting_reasons.retrying,
        "blocked": waiting_reasons.blocked,
        "running": outcome_reasons.running,
        "succeeded": outcome_reasons.succeeded,
        "dead": outcome_reasons.dead,
    }.get(job.state, outcome_reasons.dropped)
    reason = explain(job, world)
    if job.expires_at and job.state != "running":
        reason = waiting_reasons.with_expiry(reason, job.expires_at, world.now)
    reason.facts.update(state=job.state, queue=job.queue, task=job.task)
    return reason


def explain(snapshot: Snapshot, found: Sequence[JobView]) -> list[Explained]:
    walked = chains.read(snapshot, found)
    ends = {chain.end.id: chain.end for job, chain in walked.items() if chain.end.id != job}
    holdups = [end for end in ends.values() if not end.waits_for_jobs]
    concerned = list({job.id: job for job in (*found, *holdups)}.values())
    ready = [job for job in concerned if job.state == "ready"]
    columns = [
        integers(job.id for job in ready),
        texts(job.queue for job in ready),
        integers(job.position or 0 for job in ready),
    ]
    ahead = {job: Count.capped(count) for job, count in snapshot.rows(_AHEAD, [*columns, CAP + 1])}
    queue_reads.read(snapshot)
    states = {job.queue: queue_reads.named(snapshot, job.queue) for job in concerned}
    world = Circumstances(
        snapshot.now, fleet.read(snapshot), states, ahead, holders.read(snapshot, concerned), walked
    )
    world = replace(world, holdups={job.id: reason_for(job, world) for job in holdups})
    return [Explained(job, reason_for(job, world)) for job in found]


def why(job: ids.JobRef) -> Reason:
    """Why a job is in its state, and what happens next: `print(djbus.why(result))`."""
    number = ids.job_id(job)
    with reading() as snapshot:
        explained = explain(snapshot, reads.load(snapshot, [number]))
    if not explained:
        raise ids.not_found(number)
    return explained[0].reason
