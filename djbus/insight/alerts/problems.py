"""What people are told of: the verdict's reasons, groups of dead jobs, and ticks without a job."""

import hashlib
import json
from collections.abc import Collection, Iterator
from typing import NamedTuple

from djbus.conf.language import gettext as _
from djbus.conf.language import ngettext
from djbus.insight.base import privacy
from djbus.insight.base.reasons import OVERDUE_AFTER, Reason, cause_of_death, finding
from djbus.insight.base.snapshot import Snapshot
from djbus.insight.base.wording import CAP, JobId, Name, duration, number, say
from djbus.insight.health import verdict
from djbus.tasks.reporting.job_log import REPORT_TRACE_ID

DEATHS = ("dead_jobs", "more_dead_jobs")
MOST_GROUPS = 10
# These facts tell two problems of one code apart. The others change while a problem lasts.
_SUBJECTS = ("queue", "task", "error", "group", "alias", "entry", "revision")
_DEAD = """
    SELECT task, error_class, count(*), (array_agg(cause ORDER BY finished_at DESC))[1], max(id)
    FROM (
        SELECT d.task, d.error_class, d.cause, d.finished_at, d.id FROM djbus_deadjob d
        WHERE d.finished_at > now() - interval '1 hour'
            AND strpos(coalesce(d.overrides, ''), %s) = 0
        ORDER BY d.finished_at DESC LIMIT %s
    ) lately GROUP BY 1, 2 ORDER BY 3 DESC, 1, 2
"""
# A restart that costs a frequent entry a few ticks is no problem, if its last tick then runs.
_MISSED = """
    SELECT r.key FROM djbus_recurringtaskrun r
    WHERE r.skipped = 'missed' AND r.at > now() - interval '1 hour' AND (
        SELECT t.definition ->> 'missed' = 'skip' OR r.first_tick < r.at - make_interval(secs => %s)
        FROM djbus_recurringtask t WHERE t.key = r.key
    ) ORDER BY r.at DESC LIMIT %s
"""
_HELD_UP = """
    SELECT * FROM (
        SELECT r.key, r.behind, (SELECT j.enqueued_at FROM djbus_job j WHERE j.id = r.behind) since
        FROM djbus_recurringtaskrun r
        WHERE r.skipped = 'overlap' AND r.at > now() - interval '8 days' ORDER BY r.at DESC LIMIT %s
    ) skips WHERE since < now() - interval '1 hour' LIMIT %s
"""


class Findings(NamedTuple):
    # The problems, by their keys.
    reasons: dict[str, Reason]
    # Whether a death, or any other problem, that is not among them is known to be absent.
    has_all_deaths: bool
    has_all_others: bool

    def rules_out(self, code: str) -> bool:
        return self.has_all_deaths if code in DEATHS else self.has_all_others


def key_of(reason: Reason) -> str:
    subject = [reason.code, *(reason.facts.get(name) for name in _SUBJECTS)]
    return hashlib.sha256(json.dumps(subject, default=str).encode()).hexdigest()[:32]


def read(snapshot: Snapshot, known: Collection[str] = (), *, only_deaths: bool = False) -> Findings:
    """Find the problems, as a reader without payloads. Groups that are `known` keep their place."""
    with privacy.reader(sees_payloads=False):
        others = [] if only_deaths else _others(snapshot)
        groups = snapshot.unless_locked(_groups) or []
    groups.sort(key=lambda one: key_of(one) not in known)
    is_read = not snapshot.is_locked_out
    return Findings(
        {key_of(one): one for one in (*others, *groups[:MOST_GROUPS], *_rest(groups))},
        has_all_deaths=is_read and sum(one.facts["jobs"] for one in groups) < CAP,
        has_all_others=is_read and not only_deaths,
    )


def _others(snapshot: Snapshot) -> list[Reason]:
    reasons = [one for one in verdict.assess(snapshot).reasons if one.code not in DEATHS]
    return reasons + (snapshot.unless_locked(lambda one: list(_of_ticks(one))) or [])


def _groups(snapshot: Snapshot) -> list[Reason]:
    found = []
    for task, error, jobs, cause, job in snapshot.rows(_DEAD, [REPORT_TRACE_ID, CAP]):
        pattern = ngettext(
            "%(n)s job of %(task)s died in the last hour.",
            "%(n)s jobs of %(task)s died in the last hour.",
            jobs,
        )
        phrase = say(pattern, n=number(jobs), task=Name(task)) + cause_of_death(cause, error)
        facts = {"task": task, "error": error, "jobs": jobs, "job": job}
        found.append(finding("degraded", "dead_jobs", phrase, **facts))
    return found


def _rest(groups: list[Reason]) -> Iterator[Reason]:
    if rest := len(groups[MOST_GROUPS:]):
        pattern = ngettext(
            "Jobs died of %(n)s more error in the last hour.",
            "Jobs died of %(n)s more errors in the last hour.",
            rest,
        )
        yield finding("degraded", "more_dead_jobs", say(pattern, n=number(rest)), groups=rest)


def _of_ticks(snapshot: Snapshot) -> Iterator[Reason]:
    if keys := list(dict.fromkeys(key for (key,) in snapshot.rows(_MISSED, [OVERDUE_AFTER, CAP]))):
        pattern = ngettext(
            "The recurring task %(key)s missed a run, as no scheduler fired it in time.",
            "%(n)s recurring tasks missed runs, as no scheduler fired them in time. "
            "One is %(key)s.",
            len(keys),
        )
        phrase = say(pattern, n=number(len(keys)), key=Name(keys[0]))
        yield finding("degraded", "recurring_missed", phrase, key=keys[0], entries=len(keys))
    for key, job, since in snapshot.rows(_HELD_UP, [CAP, MOST_GROUPS]):
        pattern = _("The recurring task %(key)s skips its runs: job %(job)s is %(time)s old.")
        phrase = say(pattern, key=Name(key), job=JobId(job), time=duration(snapshot.age(since)))
        yield finding("degraded", "recurring_held_up", phrase, entry=key, key=key, job=job)
