"""What becomes of the jobs that a child held as it ended."""

import math
import sys
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from djbus.exceptions import BusError, JobTimeout
from djbus.store.fleet.processes import RunningJob
from djbus.store.outcomes import Outcome, Setback
from djbus.tasks import registry
from djbus.tasks.adoption import adopt
from djbus.tasks.definition import AnyTask
from djbus.tasks.execution import retry_policy, splitting
from djbus.tasks.serialization import errors, overrides


class ChildExit(NamedTuple):
    process: str
    # The jobs that were running when the child crashed, and how it ended. Only they are blamed.
    crashed_jobs: frozenset[int] = frozenset()
    how: str = ""
    # The jobs that were past their timeouts, each with its error.
    timed_out: Mapping[int, JobTimeout] = {}
    # The child ended with outcomes that are neither stored nor in its journal, so any job that it
    # held may have run. Otherwise one that is not running and has no outcome was never started.
    lost_outcomes: bool = False
    # The jobs that were running as it ended, in a crash or not.
    running: frozenset[int] = frozenset()
    # The outcomes in its journal, by job and claim.
    finished: Mapping[tuple[int, int], Outcome] = {}
    # By the id and claim number of each item of a running chunk: its leader, and the chunk's size.
    items: Mapping[tuple[int, int], tuple[int, int]] = {}

    def with_chunks(self, chunks: Mapping[int, Sequence[tuple[int, int]]]) -> "ChildExit":
        running = {leader: chunks[leader] for leader in self.running & chunks.keys()}
        items = {
            item: (leader, len(members)) for leader, members in running.items() for item in members
        }
        return self._replace(items=items)

    def setback_for(self, job: RunningJob, revision: str) -> Setback:
        leader, size = self.items.get(job[:2], (job.id, 1))
        if leader in self.timed_out:
            error, span = self.timed_out[leader], retry_policy.Span(0, None)
            if size > 1:
                return splitting.split(job, size, span, errors.describe(error))
            return retry_policy.after_error(job, span, error, _imported_task(job))
        may_have_run = leader in self.running or self.lost_outcomes
        if leader in self.crashed_jobs or (job.runs_once and may_have_run):
            setback = retry_policy.after_crash(job, self.how, revision)
            # After one more crash each item needs a process of its own, so halves are too large.
            return setback._replace(chunk_most=math.isqrt(size)) if size > 1 else setback
        started = 0 if leader in self.running else None
        return Setback(job.id, job.claim, "unstarted", started=started)


def _imported_task(job: RunningJob) -> AnyTask | None:
    """The job's task if it is imported already, as a supervisor must import no task code.

    Without the task, the default back-off applies.
    """
    known = {task.module_path for task in registry.declared()}
    if job.task not in known and job.task.rpartition(".")[0] not in sys.modules:
        return None
    try:
        return adopt(overrides.apply(registry.resolve(job.task), job.overrides), job.queue)
    except BusError:
        return None
