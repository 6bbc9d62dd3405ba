"""Whether anything is wrong, and what.

Stalled: work is due, and will not start unless someone acts. Degraded: work flows, but something
wants a look. A backlog behind busy workers is neither, until its wait is long.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from djbus.conf.language import gettext as _
from djbus.conf.language import ngettext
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
from djbus.insight.processes import fleet
from djbus.insight.processes.fleet import Fleet, Service
from djbus.insight.queues import reads as queue_reads
from djbus.insight.queues.reads import SLOW_AFTER, QueueState

_MOST_QUEUES_NAMED = 10
_SIGNS = """
    SELECT
        (
            SELECT run_at FROM djbus_job WHERE state IN ('scheduled', 'retrying')
            ORDER BY run_at LIMIT 1
        ),
        (
            SELECT count(*) FILTER (WHERE cause = 'unknown_task') FROM (
                SELECT cause FROM djbus_job
                WHERE state IN ('scheduled', 'retrying') AND run_at < now() + interval '61 s'
                ORDER BY run_at LIMIT %(cap)s
            ) soon
        ),
        (
            SELECT count(*) FROM djbus_job
            WHERE state = 'running' AND process <> ALL (%(living)s::text[])
        ),
        (
            SELECT count(*) FROM (
                SELECT FROM djbus_deadjob WHERE finished_at > now() - interval '1 hour'
                ORDER BY finished_at LIMIT %(cap)s
            ) lately
        ),
        (
            SELECT ARRAY[cause, error_class COLLATE "default"] FROM djbus_deadjob
            ORDER BY finished_at DESC, id DESC LIMIT 1
        )
"""


@dataclass(frozen=True)
class Health:
    verdict: Verdict
    # The worst first. Each has its own "verdict" among its facts.
    reasons: list[Reason]


class _Signs(NamedTuple):
    next_due: datetime | None
    unknown: int
    lost: int
    died_lately: int
    newest_death: list[str] | None


def health() -> Health:
    """`djbus.health().verdict` is "ok", "degraded" or "stalled", and `.reasons` says why."""
    with reading() as snapshot:
        return assess(snapshot)


def assess(snapshot: Snapshot) -> Health:
    # Late, as `djbus.health` can be imported before the models can.
    from djbus.insight.health import troubles

    members = fleet.read(snapshot)
    living = [member.id for member in members.members if member.status != "silent"]
    arguments = {"cap": CAP + 1, "living": living}
    signs = _Signs(*snapshot.rows(_SIGNS, arguments)[0])
    of_queues = [one for queue in queue_reads.worst_first(snapshot) if (one := _of_queue(queue))]
    reasons = [*of_queues[:_MOST_QUEUES_NAMED], *_of_fleet(members, signs, snapshot)]
    reasons += [*_of_jobs(signs), *troubles.of_features(snapshot)]
    if others := len(of_queues[_MOST_QUEUES_NAMED:]):
        pattern = ngettext(
            "%(n)s more queue needs a look.", "%(n)s more queues need a look.", others
        )
        reasons.append(finding("degraded", "more_queues", say(pattern, n=number(others))))
    reasons.sort(key=lambda reason: reason.facts["verdict"] != "stalled")
    return Health(reasons[0].facts["verdict"] if reasons else "ok", reasons)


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
        code = queue.hindrance if queue.obstacle() else "not_claiming"
        return finding("stalled", code, phrase, **facts)
    if queue.pause:
        return finding("degraded", queue.hindrance, phrase, **facts)
    return finding("degraded", "backlog", phrase, **facts) if queue.waited > SLOW_AFTER else None


def _of_fleet(members: Fleet, signs: _Signs, snapshot: Snapshot) -> Iterator[Reason]:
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
        phrase = say(_("No worker is taking jobs.")) + workers.trouble()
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

    if signs.lost:
        pattern = ngettext(
            "%(n)s running job has lost its worker.",
            "%(n)s running jobs have lost their workers.",
            signs.lost,
        )
        verdict: Verdict = "degraded" if members.has_scheduler else "stalled"
        yield finding(verdict, "worker_lost", say(pattern, n=Count.capped(signs.lost)))

    overdue = snapshot.age(signs.next_due) if signs.next_due else 0
    if signs.next_due and overdue > (OVERDUE_AFTER if members.has_scheduler else 0):
        phrase = say(
            _("A job fell due %(when)s, and no scheduler has made it ready."),
            when=Moment(signs.next_due, snapshot.now),
        )
        yield finding("stalled", "no_scheduler", phrase, overdue=overdue)
    elif Service(members.workers).healthy and not members.has_scheduler:
        phrase = say(_("No scheduler is up, so no delayed job or retry will start."))
        yield finding("degraded", "no_scheduler", phrase)


def _of_jobs(signs: _Signs) -> Iterator[Reason]:
    if signs.unknown:
        pattern = ngettext(
            "%(n)s job names a task that the workers' code does not have.",
            "%(n)s jobs name a task that the workers' code does not have.",
            signs.unknown,
        )
        phrase = say(pattern, n=Count.capped(signs.unknown))
        yield finding("degraded", "unknown_task", phrase, jobs=signs.unknown)
    if signs.died_lately and signs.newest_death:
        pattern = ngettext(
            "%(n)s job died in the last hour. %(cause)s",
            "%(n)s jobs died in the last hour. The newest: %(cause)s",
            signs.died_lately,
        )
        cause = cause_of_death(signs.newest_death[0], signs.newest_death[1])
        phrase = say(pattern, n=Count.capped(signs.died_lately), cause=cause)
        yield finding("degraded", "dead_jobs", phrase, jobs=signs.died_lately)
