"""How each task has done on each revision, and which tasks a running revision has made worse."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from djbus.conf.language import gettext as _
from djbus.conf.language import ngettext
from djbus.insight.base.reasons import Reason, finding
from djbus.insight.base.snapshot import Snapshot, remembered
from djbus.insight.base.wording import (
    Deadline,
    Phrase,
    RevisionName,
    TaskName,
    amount,
    duration,
    number,
    percent,
    say,
)
from djbus.insight.processes import fleet
from djbus.insight.tasks import comparison
from djbus.insight.tasks.comparison import Record, Regression
from djbus.store.arrays import texts

MOST_REVISIONS = 10
_MOST_NAMED = 10
# Figures are compared only for tasks that pass this rough test, which keeps the verdict quick.
_SUSPECTS = """
    SELECT DISTINCT r.task FROM djbus_taskrevision r
    WHERE r.revision = ANY (%(running)s::text[]) AND r.succeeded + r.failed >= %(fewest)s AND (
        r.first_failures >= %(failures)s * greatest(r.first_attempts, 1)
        OR r.run_seconds / nullif(r.succeeded, 0) >= (
            SELECT greatest(min(mean) * %(slowdown)s, min(mean) + %(seconds)s) FROM (
                SELECT o.run_seconds / nullif(o.succeeded, 0) AS mean FROM djbus_taskrevision o
                WHERE o.task = r.task ORDER BY o.first_at DESC LIMIT %(most)s
            ) lately
        )
    )
"""
_RECORDS = """
    WITH released AS MATERIALIZED (
        SELECT m.revision, min(m.at) AS at FROM djbus_release m GROUP BY 1
    )
    SELECT r.task, r.revision, least(r.first_at, released.at), r.last_at, r.succeeded, r.failed,
        r.first_attempts, r.first_failures, r.run_seconds, r.runs::json, r.latest::json
    FROM unnest(%(tasks)s::text[]) asked (task), LATERAL (
        SELECT o.task, o.revision, o.first_at, o.last_at, o.succeeded, o.failed, o.first_attempts,
            o.first_failures, o.run_seconds, o.runs, o.latest
        FROM djbus_taskrevision o WHERE o.task = asked.task
        ORDER BY o.first_at DESC LIMIT %(most)s
    ) r LEFT JOIN released ON released.revision = r.revision
"""
_LAST_RUN = "SELECT r.revision FROM djbus_taskrevision r ORDER BY r.last_at DESC LIMIT 1"


def records(snapshot: Snapshot, tasks: Sequence[str]) -> Mapping[str, list[Record]]:
    """For each task, its latest revisions, the newest first."""
    found: dict[str, list[Record]] = defaultdict(list)
    with snapshot.planner_free():
        rows = snapshot.rows(_RECORDS, {"tasks": texts(tasks), "most": MOST_REVISIONS})
    for row in sorted(rows, key=lambda row: row[2], reverse=True):
        runs = Counter({int(bucket): jobs for bucket, jobs in row[-2].items()})
        values: list[Any] = [*row[:-2], runs, row[-1]]
        found[row[0]].append(Record(*values))
    return found


@remembered
def running(snapshot: Snapshot) -> set[str]:
    """The revisions that take jobs. A fleet that is down has withdrawn nothing."""
    workers = fleet.read(snapshot).workers
    if live := {one.revision for one in workers if one.status not in ("silent", "draining")}:
        return live
    return {revision for (revision,) in snapshot.rows(_LAST_RUN)}


@remembered
def regressions(snapshot: Snapshot) -> list[Regression]:
    """Failures come first. The order is steady, so that a list that is cut keeps its members."""
    arguments = {
        "running": texts(live := running(snapshot)),
        "fewest": comparison.FEWEST_ATTEMPTS,
        "failures": comparison.LEAST_ADDED_FAILURES,
        "slowdown": comparison.LEAST_SLOWDOWN,
        "seconds": comparison.LEAST_ADDED_SECONDS,
        "most": MOST_REVISIONS,
    }
    suspects = [task for (task,) in snapshot.rows(_SUSPECTS, arguments)]
    found: dict[tuple[str, str], Regression] = {}
    for task, known in records(snapshot, suspects).items():
        for record in known:
            if record.revision in live and (one := comparison.regression(record, known)):
                found.setdefault((task, one.since.revision), one)
    return sorted(found.values(), key=lambda one: (not one.fails, one.since.task))


def summary(snapshot: Snapshot) -> list[Reason]:
    """The first few reasons, and one for the rest, as a release can break every task at once."""
    found = reasons(snapshot)
    if others := len(found[_MOST_NAMED:]):
        pattern = ngettext(
            "%(n)s more task does worse since a release.",
            "%(n)s more tasks do worse since a release.",
            others,
        )
        phrase = say(pattern, n=number(others))
        found[_MOST_NAMED:] = [finding("degraded", "more_tasks_regressed", phrase, tasks=others)]
    return found


def reasons(snapshot: Snapshot, task: str | None = None) -> list[Reason]:
    """Jobs still flow, so the verdict is never "stalled", which would fail a probe."""
    return [
        finding(
            "degraded",
            "task_regressed",
            _sentence(snapshot, one),
            task=one.since.task,
            revision=one.since.revision,
            previous_revision=one.before.revision,
            since=one.since.released_at,
            attempts=one.since.attempts,
            fails_more=one.fails,
            failure_rate=one.since.failure_rate,
            previous_failure_rate=one.before.failure_rate,
            slowdown=one.slowdown,
        )
        for one in regressions(snapshot)
        if task in (None, one.since.task)
    ]


def _sentence(snapshot: Snapshot, found: Regression) -> Phrase:
    if found.fails and found.slowdown:
        pattern = _(
            "%(task)s has failed %(share)s of its attempts and run %(times)s times slower since "
            "%(revision)s, %(time)s. On %(before)s it failed %(share_before)s and took %(took)s."
        )
    elif found.fails:
        pattern = _(
            "%(task)s has failed %(share)s of its attempts since %(revision)s, %(time)s. "
            "On %(before)s it failed %(share_before)s."
        )
    else:
        pattern = _(
            "%(task)s has run %(times)s times slower since %(revision)s, %(time)s. "
            "On %(before)s it took %(took)s."
        )
    return say(
        pattern,
        task=TaskName(found.since.task),
        share=percent(found.since.failure_rate),
        times=amount(found.slowdown or 0),
        revision=RevisionName(found.since.revision),
        time=Deadline(found.since.released_at, snapshot.now),
        before=RevisionName(found.before.revision),
        share_before=percent(found.before.failure_rate),
        took=duration(found.before.mean_run or 0, exact=True),
    )
