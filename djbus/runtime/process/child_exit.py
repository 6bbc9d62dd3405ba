"""What becomes of the jobs that a child held as it ended."""

import sys
from collections.abc import Mapping
from typing import NamedTuple

from djbus.exceptions import JobTimeout, UnknownTask
from djbus.store.outcomes import Outcome, Setback
from djbus.store.processes import RunningJob
from djbus.tasks import registry
from djbus.tasks.definition import AnyTask
from djbus.tasks.execution import retry_policy
from djbus.tasks.serialization import overrides


class ChildExit(NamedTuple):
    process: str
    # The jobs that were running when the child crashed, and how it ended. Only they are blamed.
    crashed_jobs: frozenset[int] = frozenset()
    how: str = ""
    # The jobs that were past their timeouts, each with its error.
    timed_out: Mapping[int, JobTimeout] = {}
    # The child did not get to store its outcomes, so any job that it held may have run.
    abrupt: bool = False
    # The jobs that were running as it ended, in a crash or not.
    running: frozenset[int] = frozenset()
    # The outcomes in its journal, by job and claim.
    finished: Mapping[tuple[int, int], Outcome] = {}

    def setback_for(self, job: RunningJob, revision: str) -> Setback:
        if job.id in self.timed_out:
            error = self.timed_out[job.id]
            return retry_policy.after_error(
                job, retry_policy.Span(0, None), error, _imported_task(job)
            )
        if job.id in self.crashed_jobs or (job.runs_once and self.abrupt):
            return retry_policy.after_crash(job, self.how, revision)
        started = 0 if job.id in self.running else None
        return Setback(job.id, job.claim, "unstarted", started=started)


def _imported_task(job: RunningJob) -> AnyTask | None:
    """The job's task if it is imported already, as a supervisor must import no task code.

    Without the task, the default back-off applies.
    """
    known = {task.module_path for task in registry.declared()}
    if job.task not in known and job.task.rpartition(".")[0] not in sys.modules:
        return None
    try:
        return overrides.apply(registry.resolve(job.task), job.overrides)
    except UnknownTask:
        return None
