"""The public calls on one job. Each raises JobNotFound or WrongState if it cannot be done."""

from collections.abc import Sequence
from functools import partial

from djbus import actions
from djbus.conf import values
from djbus.db.caller import Caller
from djbus.exceptions import InvalidOption, WrongState
from djbus.operations import steps
from djbus.store import dependencies, records
from djbus.tasks import ids
from djbus.tasks.batches import Batch
from djbus.tasks.options import read_option


def cancel(job: ids.JobRef | Batch, *, graph: bool = False) -> None:
    """End a waiting job, or have a running one stop: `djbus.cancel(result)`.

    With `graph`, it cancels every job that is joined to it by `after`, in either direction.
    """
    if isinstance(job, Batch):
        job.cancel()
        return

    stop = steps.of(actions.STOP)

    def step(numbers: Sequence[int]) -> list[int]:
        return stop(dependencies.live_in_graph(Caller(), numbers[0]) if graph else numbers)

    _apply(job, step, (actions.CANCEL_GRAPH if graph else actions.CANCEL).rule)


def run_now(job: ids.JobRef) -> None:
    """Skip a waiting job's delay or sleep, and put it first in line: `djbus.run_now(result)`."""
    # This module is imported before the models are ready.
    from djbus.models import Job

    def step(numbers: Sequence[int]) -> list[int]:
        hurried = steps.run_now(numbers)
        waiting = Job.objects.filter(id__in=numbers, state="scheduled", cause="waiting_for_event")
        if not hurried and waiting.exists():
            raise WrongState(
                f"Job {numbers[0]} waits for an event, which running it now would not bring. "
                "Publish that event with djbus.publish(), or cancel the job."
            )
        return hurried

    _apply(job, step, actions.RUN_NOW.rule)


def redrive(
    job: ids.JobRef,
    *,
    queue_name: str | None = None,
    from_step: str | int | None = None,
    skip_row: bool = False,
) -> None:
    """Run a dead job again, under its own id and with all its attempts: `djbus.redrive(result)`.

    Finished steps are kept, up to `from_step`, a step's name or number. With `skip_row`, it goes
    on after the row that its `each` died at.
    """
    # This module is imported before the models are ready.
    from djbus.operations import redrives

    queue = None
    if queue_name is not None:
        queue = read_option("queue_name of redrive()", values.name, queue_name)
    if read_option("skip_row of redrive()", values.flag, skip_row):
        if from_step is not None:
            raise InvalidOption("redrive() takes from_step or skip_row, but not both.")
        redrives.past_bad_row(ids.job_id(job), queue)
    elif from_step is None:
        redrives.redrive(ids.job_id(job), queue)
    else:
        if type(from_step) is not int:
            from_step = read_option("from_step of redrive()", values.name, from_step)
        redrives.from_step(ids.job_id(job), from_step, queue)


def discard(job: ids.JobRef) -> None:
    """Give up on a dead or waiting job, which stays on record: `djbus.discard(result)`."""
    step = partial(steps.drop, outcome="discarded", by=None, dead=True, waiting=True)
    _apply(job, step, "only a dead or waiting job can be discarded")


def _apply(job: ids.JobRef, step: steps.Step, rule: str) -> None:
    number = ids.job_id(job)
    if step([number]):
        return
    if record := records.find(Caller(), number):
        raise WrongState(f"The state of job {number} is {record.state!r}, and {rule}.")
    raise ids.not_found(number)
