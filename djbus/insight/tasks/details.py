"""All that is known of one task."""

from collections.abc import Sequence
from typing import NamedTuple

from djbus.insight.base.reasons import Reason
from djbus.insight.base.snapshot import Snapshot
from djbus.insight.jobs import seen_names
from djbus.insight.statistics.reads import Window, percentile
from djbus.insight.tasks import comparison, error_groups, reads, revisions
from djbus.insight.tasks.comparison import Record
from djbus.insight.tasks.reads import History, TaskView


class RevisionView(NamedTuple):
    record: Record
    before: Record | None
    is_running: bool

    def run_time(self, rank: int) -> float | None:
        return percentile(self.record.runs, rank)

    @property
    def fails_more(self) -> bool:
        return bool(self.before and comparison.fails_more(self.record, self.before))

    @property
    def slowdown(self) -> float | None:
        return comparison.runs_longer(self.record, self.before) if self.before else None


class Details(NamedTuple):
    task: TaskView
    history: History
    reasons: Sequence[Reason]
    revisions: Sequence[RevisionView]
    errors: error_groups.Errors


def read(snapshot: Snapshot, path: str, window: Window) -> Details | None:
    """Give None for a task that nothing declares, and of which there is no trace."""
    history = reads.history(snapshot, path, window)
    task = TaskView(path, reads.declared(snapshot).get(path, {}), history.total)
    records = revisions.records(snapshot, [path])[path]
    has_run = records or any(map(any, history.outcomes.values()))
    if not (task.definition or has_run or path in seen_names.read(snapshot)[1]):
        return None
    running = revisions.running(snapshot)
    compared = [
        RevisionView(one, _before(one, records), one.revision in running) for one in records
    ]
    errors = error_groups.read(snapshot, path, history.starts[0])
    return Details(task, history, revisions.reasons(snapshot, path), compared, errors)


def _before(record: Record, records: Sequence[Record]) -> Record | None:
    """The nearest revision with enough attempts to judge by, or else the nearest."""
    earlier = comparison.earlier(record, records)
    enough = [one for one in earlier if one.first_attempts >= comparison.FEWEST_BEFORE]
    return next(iter(enough or earlier), None)
