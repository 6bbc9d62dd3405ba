"""Reasons for a job that the database itself holds up. They make no query."""

from djbus.conf.language import gettext as _
from djbus.insight.base.reasons import Reason
from djbus.insight.base.wording import Moment, Phrase, say
from djbus.insight.jobs.reads import JobView
from djbus.insight.jobs.reasons.circumstances import Circumstances

# With these codes a job would move on if the database let it. Its refusals also silence workers.
_FREE_TO_MOVE = ("waiting_turn", "workers_busy", "no_healthy_worker", "running", "worker_lost")
_TIMED = ("scheduled", "snoozed", "retrying", "sleeping", "waiting_for_event", "filling_chunk")


def instead_of(reason: Reason, job: JobView, world: Circumstances) -> Reason:
    """Give the database's reason in place of this one, if that is what holds the job up."""
    is_due = reason.code in _TIMED and job.run_at <= world.now
    if not (is_due or reason.code in _FREE_TO_MOVE):
        return reason
    if obstacle := _obstacle(job, world):
        facts = {name: fact for name, fact in obstacle.facts.items() if name != "verdict"}
        return Reason(obstacle.code, _state(job, world) + obstacle.phrase, reason.facts | facts)
    # A worker that has been lost or is not there is the greater trouble.
    if reason.code in ("no_healthy_worker", "worker_lost") or job.id not in world.row_locks:
        return reason
    lock = world.row_locks[job.id]
    phrase = _state(job, world) + lock.sentence(job.id)
    phrase += say(_("The job is passed over until that transaction ends."))
    return Reason("job_locked", phrase, reason.facts | lock.facts())


def _obstacle(job: JobView, world: Circumstances) -> Reason | None:
    if job.state == "running":
        workers = [one for one in world.fleet.workers if one.id == job.process]
    else:
        service = world.queues[job.queue].service
        workers = [one for one in service.workers if one.status in ("up", "stalled")]
    pids = {worker.pid for worker in workers}
    for one in world.obstacles:
        if one.stops_jobs and (one.workers is None or (pids and pids <= one.workers)):
            return one.reason
    return None


def _state(job: JobView, world: Circumstances) -> Phrase:
    if job.state != "running":
        return say(_("It is due, but cannot start."))
    pattern = _("It was claimed %(when)s. If it has ended, its outcome cannot be stored yet.")
    return say(pattern, when=Moment(job.started_at or world.now, world.now))
