"""The names of queues and tasks that are in use, and the conditions that typed names stand for."""

from typing import Any

from django.db.models import Expression, Q, Value

from djbus.insight.base.snapshot import Snapshot, remembered
from djbus.models import FinishedJob

_LATELY = "now() - interval '8 days'"
_MOST_TALLIES = 2000
_SEEN = f"""
    SELECT DISTINCT queue, task FROM (
        SELECT r.queue, r.task FROM djbus_rollup r
        WHERE r.span = 3600 AND r.start > {_LATELY} - interval '1 hour'
        UNION ALL (SELECT t.queue, t.task FROM djbus_tally t ORDER BY t.id LIMIT {_MOST_TALLIES})
        UNION ALL (SELECT j.queue, j.task FROM djbus_job j ORDER BY j.id DESC LIMIT 2000)
        UNION ALL (SELECT j.queue, j.task FROM djbus_job j ORDER BY j.id LIMIT 2000)
        UNION ALL (SELECT f.queue, f.task FROM djbus_finishedjob f ORDER BY f.id DESC LIMIT 2000)
        UNION ALL (SELECT d.queue, d.task FROM djbus_deadjob d ORDER BY d.id DESC LIMIT 2000)
    ) seen
"""
_DECLARED = "SELECT d.key FROM djbus_declaration d WHERE d.kind = 'task'"
# Some jobs ended before the statistics that `_SEEN` reads, or no scheduler has rolled them up.
_HAS_UNSEEN_HISTORY = f"""
    SELECT least(
        (SELECT min(f.finished_at) FROM djbus_finishedjob f WHERE f.keep_until IS NULL),
        (SELECT min(f.finished_at) FROM djbus_finishedjob f WHERE f.keep_until IS NOT NULL)
    ) < {_LATELY} OR EXISTS (SELECT FROM djbus_tally t ORDER BY t.id OFFSET {_MOST_TALLIES})
"""


class _OutsideHistory(Expression):
    """True in a query of live or dead jobs, and false in one of finished jobs."""

    conditional = True

    def resolve_expression(self, query: Any = None, *args: Any, **kwargs: Any) -> Any:
        return Value(query.model is not FinishedJob).resolve_expression(query, *args, **kwargs)


@remembered
def read(snapshot: Snapshot) -> tuple[set[str], set[str]]:
    """Return the queues and the tasks that were seen lately."""
    rows = snapshot.rows(_SEEN)
    return ({row[0] for row in rows}, {row[1] for row in rows})


def queue(snapshot: Snapshot, text: str) -> Q:
    alike = {one for one in read(snapshot)[0] if one.casefold() == text.casefold()}
    return Q(queue=text if text in alike or len(alike) != 1 else alike.pop())


def task(snapshot: Snapshot, text: str) -> Q:
    """Match a task's path, or the end of it."""
    if text in (tasks := _tasks(snapshot)):
        return Q(task=text)
    alike = {one for one in tasks if f".{one}".casefold().endswith(f".{text.casefold()}")}
    return _among(snapshot, {text, *alike}, Q(task__iendswith=f".{text}"))


def part_of_task(snapshot: Snapshot, text: str) -> Q:
    alike = {one for one in _tasks(snapshot) if text.casefold() in one.casefold()}
    return _among(snapshot, {text, *alike}, Q(task__icontains=text))


@remembered
def _tasks(snapshot: Snapshot) -> set[str]:
    return read(snapshot)[1] | {name for (name,) in snapshot.rows(_DECLARED)}


def _among(snapshot: Snapshot, names: set[str], pattern: Q) -> Q:
    """The pattern finds names that were not seen, but folds only the case of ASCII letters.

    It is slow and no index serves it, so it is kept from the rows that it cannot add.
    """
    unseen = ~Q(task__in=sorted(_tasks(snapshot))) & pattern
    if snapshot.rows(_HAS_UNSEEN_HISTORY) != [(True,)]:
        unseen &= Q(_OutsideHistory())
    return Q(task__in=sorted(names)) | unseen
