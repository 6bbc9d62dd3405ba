"""The public calls on one job. Each raises JobNotFound or WrongState if it cannot be done."""

from collections.abc import Sequence
from functools import partial

from djbus import actions
from djbus.conf import values
from djbus.db.caller import Caller
from djbus.exceptions import DuplicateJob, InvalidOption, WrongState
from djbus.limits import names
from djbus.operations import steps
from djbus.store import dependencies, moves, records
from djbus.tasks import ids
from djbus.tasks.batches import Batch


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
    """Skip a waiting job's delay, and put it first of its priority: `djbus.run_now(result)`."""
    _apply(job, steps.run_now, actions.RUN_NOW.rule)


def redrive(job: ids.JobRef, *, queue_name: str | None = None) -> None:
    """Run a dead job again, under its own id and with all its attempts: `djbus.redrive(result)`."""
    try:
        queue = None if queue_name is None else values.name(queue_name)
    except ValueError as error:
        raise InvalidOption(f"queue_name of redrive() {error}.") from None

    def step(numbers: Sequence[int]) -> list[int]:
        # This module is imported before the models are ready.
        from djbus.operations import stored_secrets

        duplicates: dict[int, moves.KeyHolder] = {}
        redriven = steps.redrive(numbers, queue, duplicates=duplicates)
        for number, holder in duplicates.items():
            _, key = names.split(holder.key)
            shown = stored_secrets.scrubber(number).in_key(key)
            message = f"Job {number} stays dead: job {holder.id} holds its unique key {shown!r}."
            raise DuplicateJob(message, str(holder.id), key)
        return redriven

    _apply(job, step, actions.REDRIVE.rule)


def discard(job: ids.JobRef) -> None:
    """Give up on a dead or waiting job, which stays on record: `djbus.discard(result)`."""
    step = partial(steps.drop, outcome="discarded", by=None, dead=True, waiting=True)
    _apply(job, step, "only a dead or waiting job can be discarded")


def _apply(job: ids.JobRef, step: steps.Step, rule: str) -> None:
    number = ids.job_id(job)
    if step([number]):
        return
    if record := records.find(Caller(), number):
        if record.state == "dead" and rule == actions.REDRIVE.rule:
            raise WrongState(f"Job {number} stays dead: its subscriber's templates do not fit it.")
        raise WrongState(f"The state of job {number} is {record.state!r}, and {rule}.")
    raise ids.not_found(number)
