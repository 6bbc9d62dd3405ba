"""Reasons for a whole page of jobs at once, in a fixed number of queries."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from djbus.insight.base import table_locks
from djbus.insight.base.reasons import Reason
from djbus.insight.base.snapshot import Snapshot, reading
from djbus.insight.base.wording import KeyName, Phrase
from djbus.insight.database import obstacles
from djbus.insight.jobs import reads
from djbus.insight.jobs.reads import JobView
from djbus.insight.jobs.reasons import (
    chunk_reasons,
    circumstances,
    database_reasons,
    outcome_reasons,
    ready_reasons,
    step_reasons,
    waiting_reasons,
)
from djbus.insight.jobs.reasons.circumstances import Circumstances
from djbus.tasks import ids


class Explained(NamedTuple):
    job: JobView
    reason: Reason


def reason_for(job: JobView, world: Circumstances, *, names_parent: bool = True) -> Reason:
    explain = {
        "ready": ready_reasons.ready,
        "scheduled": waiting_reasons.scheduled,
        "retrying": waiting_reasons.retrying,
        "blocked": waiting_reasons.blocked,
        "running": outcome_reasons.running,
        "succeeded": outcome_reasons.succeeded,
        "dead": outcome_reasons.dead,
    }.get(job.state, outcome_reasons.dropped)
    reason = database_reasons.instead_of(explain(job, world), job, world)
    reason = step_reasons.added_to(reason, job, world, names_parent=names_parent)
    if job.expires_at and job.state != "running":
        reason = waiting_reasons.with_expiry(reason, job.expires_at, world.now)
    reason.facts.update(state=job.state, queue=job.queue, task=job.task)
    if not job.limits:
        return reason
    reason = chunk_reasons.added_to(reason, job, world)
    if isinstance(key := reason.facts.get("key"), str):
        reason.facts["key"] = job.scrub.in_key(key)
    return replace(reason, phrase=_without_secret_keys(reason.phrase, job))


def _without_secret_keys(phrase: Phrase, job: JobView) -> Phrase:
    def shown(part: object) -> object:
        if isinstance(part, KeyName):
            return KeyName(job.scrub.key(part.text))
        return _without_secret_keys(part, job) if isinstance(part, Phrase) else part

    return replace(phrase, parts={name: shown(part) for name, part in phrase.parts.items()})


def explain(snapshot: Snapshot, found: Sequence[JobView]) -> list[Explained]:
    walked = circumstances.read_chains(snapshot, found)
    ends = {chain.end.id: chain.end for job, chain in walked.items() if chain.end.id != job}
    causes = [end for end in ends.values() if not end.waits_for_jobs]
    concerned = list({job.id: job for job in (*found, *causes)}.values())
    world = circumstances.read(snapshot, concerned, walked)
    # These are quoted in other jobs' reasons, often in that of their own parent.
    quoted = {job.id: reason_for(job, world, names_parent=False) for job in causes}
    world = replace(world, end_reasons=quoted)
    return [Explained(job, reason_for(job, world)) for job in found]


def by_id(snapshot: Snapshot, jobs: Sequence[int]) -> dict[int, Explained]:
    """Explain these jobs, in the order given. Jobs that do not exist are left out."""
    return {one.job.id: one for one in explain(snapshot, reads.load(snapshot, jobs))}


def single(snapshot: Snapshot, job: int, *, whole: bool = False) -> Explained:
    if not (found := reads.load(snapshot, [job], whole=whole)):
        raise ids.not_found(job)
    return explain(snapshot, found)[0]


def reason_of(snapshot: Snapshot, job: int) -> Reason:
    """Explain the job, or name the lock that keeps it from being read."""
    if found := snapshot.unless_locked(lambda _: single(snapshot, job)):
        return found.reason
    phrase, facts = table_locks.unreadable([]), dict.fromkeys(("state", "queue", "task"))
    for lock in [one for one in obstacles.reasons(snapshot) if one.code == "table_locked"][:1]:
        phrase += lock.phrase
        facts |= {name: fact for name, fact in lock.facts.items() if name != "verdict"}
    return Reason("table_locked", phrase, facts)


def why(job: ids.JobRef) -> Reason:
    """Say why a job is in its state, and what happens next. Raises JobNotFound if it is gone.

    print(djbus.why(send_receipt.enqueue(7)))
    """
    number = ids.job_id(job)
    with reading() as snapshot:
        return reason_of(snapshot, number)
