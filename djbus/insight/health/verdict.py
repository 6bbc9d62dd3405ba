"""Whether anything is wrong, and what.

Stalled: work is due, and will not start unless someone acts. Degraded: work flows, but something
wants a look. A backlog behind busy workers is neither, until its wait is long.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from djbus.conf.language import gettext as _
from djbus.conf.language import ngettext
from djbus.insight.base import table_locks
from djbus.insight.base.reasons import OVERDUE_AFTER, Reason, Verdict, cause_of_death, finding
from djbus.insight.base.snapshot import Snapshot, reading
from djbus.insight.base.wording import (
    CAP,
    Count,
    Moment,
    QueueName,
    duration,
    number,
    role_in_words,
    say,
)
from djbus.insight.database import obstacles, row_locks
from djbus.insight.health import crash_loops
from djbus.insight.processes import fleet
from djbus.insight.processes.fleet import Service
from djbus.insight.queues import reads as queue_reads
from djbus.insight.queues.reads import QueueState
from djbus.insight.tasks import revisions

_MOST_QUEUES_NAMED = 10
# While the database stops workers, these would blame the processes and advise starting others.
_FOLLOW_FROM_AN_OBSTACLE = (
    *("no_healthy_worker", "not_claiming", "silent_processes", "nothing_running"),
    *("process_stalled", "worker_lost", "no_scheduler", "recurring_overdue"),
)
_SYMPTOMS = """
    SELECT
        (
            SELECT j.run_at FROM djbus_job j WHERE j.state IN ('scheduled', 'retrying')
            ORDER BY j.run_at LIMIT 1
        ), (
            SELECT count(*) FILTER (WHERE cause = 'unknown_task') FROM (
                SELECT j.cause FROM djbus_job j
                WHERE j.state IN ('scheduled', 'retrying') AND j.run_at < now() + interval '61 s'
                ORDER BY j.run_at LIMIT %(cap)s
            ) soon
        ), (
            SELECT count(*) FROM djbus_job j
            WHERE j.state = 'running' AND j.process <> ALL (%(living)s::text[])
        ), (
            SELECT count(*) FROM (
                SELECT FROM djbus_deadjob d WHERE d.finished_at > now() - interval '1 hour'
                ORDER BY d.finished_at LIMIT %(cap)s
            ) lately
        ), (
            SELECT ARRAY[d.cause, d.error_class COLLATE "default"] FROM djbus_deadjob d
            ORDER BY d.finished_at DESC, d.id DESC LIMIT 1
        )
"""


@dataclass(frozen=True)
class Health:
    """The verdict on the whole bus, with its reasons, as `djbus.health()` returns it."""

    verdict: Verdict
    # The worst comes first. Each reason has its own "verdict" among its facts.
    reasons: list[Reason]


def health() -> Health:
    """Check whether jobs are flowing. The verdict is "ok", "degraded" or "stalled".

    if (health := djbus.health()).verdict != "ok":
        print(*health.reasons)
    """
    with reading() as snapshot:
        return assess(snapshot)


def assess(snapshot: Snapshot) -> Health:
    symptoms = snapshot.unless_locked(_of_tables) or []
    reasons = obstacles.reasons(snapshot)
    if any(one.stops_jobs for one in obstacles.read(snapshot)):
        symptoms = [one for one in symptoms if one.code not in _FOLLOW_FROM_AN_OBSTACLE]
    if snapshot.is_locked_out and not any(one.code == "table_locked" for one in reasons):
        reasons.append(finding("degraded", "table_locked", table_locks.unreadable([])))
    reasons += symptoms
    reasons.sort(key=_stalls, reverse=True)
    return Health(reasons[0].facts["verdict"] if reasons else "ok", reasons)


def _of_tables(snapshot: Snapshot) -> list[Reason]:
    # That module imports models, and `djbus.health` may be imported before they can be.
    from djbus.insight.health import feature_reasons

    living = [member.id for member in fleet.read(snapshot).members if member.status != "silent"]
    arguments = {"cap": CAP + 1, "living": living}
    [(next_due, unknown, lost, died_lately, newest_death)] = snapshot.rows(_SYMPTOMS, arguments)
    of_queues = [one for queue in queue_reads.worst_first(snapshot) if (one := _of_queue(queue))]
    waiting = [queue.name for queue in queue_reads.worst_first(snapshot) if queue.oldest]
    reasons = [*row_locks.reasons(snapshot, waiting), *of_queues[:_MOST_QUEUES_NAMED]]
    reasons += _of_fleet(snapshot, lost, next_due)
    reasons += revisions.summary(snapshot)
    reasons += [*_of_jobs(unknown, died_lately, newest_death), *feature_reasons.read(snapshot)]
    if others := len(of_queues[_MOST_QUEUES_NAMED:]):
        pattern = ngettext(
            "%(n)s more queue needs a look.", "%(n)s more queues need a look.", others
        )
        reasons.append(finding("degraded", "more_queues", say(pattern, n=number(others))))
    if reasons and reasons[0].code == "job_locked":
        # A lock that leaves workers idle is the cause of their stall, and so must come first.
        stalled = any(
            one.code in ("not_claiming", "no_scheduler") and _stalls(one) for one in reasons
        )
        reasons[0].facts["verdict"] = "stalled" if stalled else "degraded"
    return [*crash_loops.reasons(snapshot, reasons), *reasons]


def _stalls(reason: Reason) -> bool:
    return bool(reason.facts["verdict"] == "stalled")


def _of_queue(queue: QueueState) -> Reason | None:
    if queue.oldest is None:
        if not (queue.pause and queue.pause.failures):
            return None
        phrase = say(_("Jobs in %(queue)s keep failing."), queue=QueueName(queue.name))
        return finding("degraded", "breaker_open", phrase + queue.sentence(), queue=queue.name)
    phrase = say(
        _("Jobs in %(queue)s have waited up to %(time)s."),
        queue=QueueName(queue.name),
        time=duration(max(queue.waited, 1)),
    )
    phrase += queue.sentence()
    facts = {"queue": queue.name, "waited": queue.waited}
    if queue.status == "stalled":
        code = queue.reason_code if queue.obstacle() else "not_claiming"
        return finding("stalled", code, phrase, **facts)
    if queue.pause:
        return finding("degraded", queue.reason_code, phrase, **facts)
    return finding("degraded", "backlog", phrase, **facts) if queue.is_slow else None


def _of_fleet(snapshot: Snapshot, lost: int, next_due: datetime | None) -> Iterator[Reason]:
    members = fleet.read(snapshot)
    if silent := [member for member in members.members if member.status == "silent"]:
        pattern = ngettext(
            "%(n)s process on %(host)s is silent.",
            "%(n)s processes are silent, the first on %(host)s.",
            len(silent),
        )
        phrase = say(pattern, n=number(len(silent)), host=silent[0].host)
        yield finding("degraded", "silent_processes", phrase + members.describe(silent[0]))
    elif not members.workers:
        phrase = say(_("No worker is running, so no job can start. Start runbus."))
        yield finding("degraded", "nothing_running", phrase)
    elif not (workers := Service(members.workers)).healthy:
        phrase = say(_("No worker is taking jobs."))
        # A crash loop is told by a reason of its own.
        if not any(one.is_in_crash_loop for one in members.workers):
            phrase += workers.trouble()
        yield finding("degraded", "nothing_running", phrase)

    for condition in ("stalled", "deaf"):
        for member in [one for one in members.members if one.condition == condition][:1]:
            phrase = say(
                _("The %(role)s on %(host)s needs a look."),
                role=role_in_words(member.role),
                host=member.host,
            )
            code = "process_stalled" if condition == "stalled" else "no_notifications"
            yield finding("degraded", code, phrase + members.describe(member), process=member.id)

    if lost:
        pattern = ngettext(
            "%(n)s running job has lost its worker.",
            "%(n)s running jobs have lost their workers.",
            lost,
        )
        verdict: Verdict = "degraded" if members.has_scheduler else "stalled"
        yield finding(verdict, "worker_lost", say(pattern, n=Count.capped(lost)))

    overdue = snapshot.age(next_due) if next_due else 0
    if next_due and overdue > (OVERDUE_AFTER if members.has_scheduler else 0):
        phrase = say(
            _("A job fell due %(when)s, and no scheduler has made it ready."),
            when=Moment(next_due, snapshot.now),
        )
        yield finding("stalled", "no_scheduler", phrase, overdue=overdue)
    elif Service(members.workers).healthy and not members.has_scheduler:
        phrase = say(_("No scheduler is up, so no delayed job or retry will start."))
        yield finding("degraded", "no_scheduler", phrase)


def _of_jobs(unknown: int, died_lately: int, newest_death: list[str] | None) -> Iterator[Reason]:
    if unknown:
        pattern = ngettext(
            "%(n)s job names a task that the workers do not have, or cannot import.",
            "%(n)s jobs name a task that the workers do not have, or cannot import.",
            unknown,
        )
        phrase = say(pattern, n=Count.capped(unknown))
        yield finding("degraded", "unknown_task", phrase, jobs=unknown)
    if died_lately and newest_death:
        pattern = ngettext(
            "%(n)s job died in the last hour. %(cause)s",
            "%(n)s jobs died in the last hour. The newest: %(cause)s",
            died_lately,
        )
        cause = cause_of_death(newest_death[0], newest_death[1])
        phrase = say(pattern, n=Count.capped(died_lately), cause=cause)
        yield finding("degraded", "dead_jobs", phrase, jobs=died_lately)
