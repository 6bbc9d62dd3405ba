"""What people are told of: the verdict's reasons, groups of dead jobs, and ticks without a job."""

import hashlib
import json
from collections import Counter
from collections.abc import Collection, Iterator
from datetime import timedelta
from typing import NamedTuple

from django.db.models import Q

from djbus.conf.language import gettext as _
from djbus.conf.language import ngettext
from djbus.insight.base import privacy
from djbus.insight.base.reasons import OVERDUE_AFTER, Reason, cause_of_death, finding
from djbus.insight.base.snapshot import Snapshot
from djbus.insight.base.wording import CAP, JobId, Name, duration, number, say
from djbus.insight.errors import groups as error_groups
from djbus.insight.health import crash_loops, verdict
from djbus.models import DeadJob
from djbus.tasks.reporting.job_log import REPORT_TRACE_ID

DEATHS = ("dead_jobs", "more_dead_jobs")
MOST_GROUPS = 10
# Messages that name a customer would make a group, and so an alert, of every death.
_MOST_ALIKE = 3
# These facts tell two problems of one code apart. The others change while a problem lasts.
_SUBJECTS = ("queue", "task", "error", "problem", "alias", "entry", "revision", "group")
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
        others = [] if only_deaths else _others(snapshot, known)
        groups = snapshot.unless_locked(_groups) or []
    is_read = not snapshot.is_locked_out
    return Findings(
        {key_of(one): one for one in (*others, *_told_apart(groups, known))},
        has_all_deaths=is_read and sum(one.facts["jobs"] for one in groups) < CAP,
        has_all_others=is_read and not only_deaths,
    )


def _others(snapshot: Snapshot, known: Collection[str]) -> list[Reason]:
    reasons = [one for one in verdict.assess(snapshot).reasons if one.code not in DEATHS]
    # A problem that has been told stays, or it would be called over.
    untold = [one for one in reasons if key_of(one) not in known]
    symptoms = snapshot.unless_locked(
        lambda same: [one for one in untold if crash_loops.is_symptom(same, one)]
    )
    reasons = [one for one in reasons if one not in (symptoms or ())]
    return reasons + (snapshot.unless_locked(lambda one: list(_of_ticks(one))) or [])


def _groups(snapshot: Snapshot) -> list[Reason]:
    lately = DeadJob.objects.filter(finished_at__gt=snapshot.now - timedelta(hours=1))
    # The death of a job that carries an alert would cause another alert, without end.
    lately = lately.exclude(overrides__contains=REPORT_TRACE_ID)
    if not lately.exists():
        return []
    newest = lately.order_by("-finished_at").values("id")[:CAP]
    found = error_groups.of_dead_jobs(snapshot, Q(id__in=newest))
    samples = DeadJob.objects.filter(id__in=[one.newest for one in found])
    causes = dict(samples.values_list("id", "cause"))
    return [_of_group(one, causes.get(one.newest)) for one in found]


def _of_group(group: error_groups.Group, cause: str | None) -> Reason:
    pattern = ngettext(
        "%(n)s job of %(task)s died in the last hour: job %(job)s.",
        "%(n)s jobs of %(task)s died in the last hour, such as job %(job)s.",
        group.jobs,
    )
    phrase = say(pattern, n=number(group.jobs), task=Name(group.task), job=JobId(group.newest))
    phrase += cause_of_death(cause, group.error_class)
    facts = {"task": group.task, "error": group.error_class, "problem": group.key}
    return finding("degraded", "dead_jobs", phrase, **facts, jobs=group.jobs, job=group.newest)


def _told_apart(groups: list[Reason], known: Collection[str]) -> Iterator[Reason]:
    """Give the groups that get an alert of their own, and then one reason for the rest."""
    alike: Counter[tuple[str, str]] = Counter()
    for group in sorted(groups, key=lambda one: key_of(one) not in known):
        kind = (group.facts["task"], group.facts["error"])
        if alike.total() < MOST_GROUPS and alike[kind] < _MOST_ALIKE:
            alike[kind] += 1
            yield group
    if rest := len(groups) - alike.total():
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
