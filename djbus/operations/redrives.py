"""Redriving one dead job: from where it stopped, from an earlier step, or past a bad row."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.db import transaction

from djbus import actions, signals
from djbus.conf import values
from djbus.conf.language import gettext as _
from djbus.db import Call
from djbus.db.caller import Caller
from djbus.exceptions import DuplicateJob, InvalidOption, WrongState
from djbus.limits import names
from djbus.models import Activity, DeadJob, Step
from djbus.operations import activity, steps, stored_secrets
from djbus.store import moves, records
from djbus.tasks import ids
from djbus.tasks.reporting import operator_signals
from djbus.workflows import followups

_MOST_NAMED = 10


def redrive(job: int, queue: str | None) -> None:
    """Raises if the job stays dead."""
    duplicates: dict[int, moves.KeyHolder] = {}
    if steps.redrive([job], queue, duplicates=duplicates):
        return
    if holder := duplicates.get(job):
        key = names.split(holder.key)[1]
        shown = stored_secrets.scrubber(job).in_key(key)
        message = f"Job {job} stays dead: job {holder.id} holds its unique key {shown!r}."
        raise DuplicateJob(message, str(holder.id), key)
    require_dead(job)
    raise WrongState(f"Job {job} stays dead: its subscriber's templates do not fit it.")


def require_dead(job: int) -> None:
    if (record := records.find(Caller(), job)) is None:
        raise ids.not_found(job)
    if record.state != "dead":
        raise WrongState(f"The state of job {job} is {record.state!r}, and {actions.REDRIVE.rule}.")


def find_step(job: int, step: str | int) -> Step:
    """Find a step by its name, or by its number."""
    own = Step.objects.filter(job_id=job).order_by("number").only("name")
    if isinstance(step, str):
        found = list(own.filter(name=step)[: _MOST_NAMED + 1])
    else:
        found = list(own.filter(number=step))
    if not found:
        raise InvalidOption(
            f"Job {job} has reached no step {values.brief(step)}. `bus show {job}` lists its steps."
        )
    if len(found) > 1:
        numbers = ", ".join(str(one.number) for one in found[:_MOST_NAMED])
        raise InvalidOption(
            f"Job {job} has several steps named {values.brief(step)}. "
            f"Give the number of one: {numbers}{', …' * (len(found) > _MOST_NAMED)}."
        )
    return found[0]


def from_step(
    job: int,
    step: str | int,
    queue: str | None = None,
    *,
    by: str | None = None,
    redrives: int | None = None,
) -> Activity | None:
    """Forget that step and all later ones. Only an operator, `by`, gets a row of Activity."""
    with _while_dead(job, redrives) as caller:
        first = find_step(job, step)
        caller.run(Call("rewind_steps", [job, first.number]))
        redrive(job, queue)
        # The children of a forgotten call are yet to be cancelled.
        followups.after_commit(caller)
        operator_signals.send(
            caller, signals.job_rewound, [job], step=first.name, number=first.number
        )
        if by is None:
            return None
        facts = {"step": first.number, "step_name": stored_secrets.scrubber(job)(first.name)}
        return activity.record(actions.REDRIVE_FROM, by, job=job, **facts)


def past_bad_row(
    job: int, queue: str | None = None, *, by: str | None = None, redrives: int | None = None
) -> Activity | None:
    """Skip the row that the job's `each` died at."""
    with _while_dead(job, redrives) as caller:
        [[(row,)]] = caller.run(Call("skip_row", [job]))
        if row is None:
            raise WrongState(str(actions.SKIP_ROW.refusal) % {"job": job})
        redrive(job, queue)
        operator_signals.send(caller, signals.row_skipped, [job], row=row)
        if by is None:
            return None
        return activity.record(actions.SKIP_ROW, by, job=job, row=stored_secrets.scrubber(job)(row))


@contextmanager
def _while_dead(job: int, redrives: int | None) -> Iterator[Caller]:
    """One transaction, so that a refused redrive changes no step.

    `redrives` is the job's count when the operator was asked. If the job has died again since, it
    is at another row or step than the question named.
    """
    caller = Caller()
    with transaction.atomic(caller.alias):
        locked = DeadJob.objects.select_for_update().filter(id=job)
        count = locked.values_list("redrives", flat=True).first()
        if count is None:
            require_dead(job)
        if count is None or redrives not in (None, count):
            raise WrongState(_("Nothing was done: job %s has been redriven meanwhile.") % job)
        yield caller
