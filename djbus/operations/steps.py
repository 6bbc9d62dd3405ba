"""What an action does to one batch of jobs, signals included. Each gives the ids it reached."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from django.dispatch import Signal

from djbus import actions, signals
from djbus.actions import JobAction
from djbus.db.caller import Caller
from djbus.store import moves
from djbus.tasks.reporting import operator_signals
from djbus.workflows import followups

Step = Callable[[Sequence[int]], list[int]]


def of(action: JobAction, by: str | None = None, **options: Any) -> Step:
    """The step that carries out an action. The options are those of `redrive`."""
    if action.ends_as:
        dead, running = "dead" in action.states, "running" in action.states
        # A running job may be waiting again by the time that it is asked to stop.
        return partial(
            drop, outcome=action.ends_as, by=by, dead=dead, waiting=not dead, running=running
        )
    steps: dict[JobAction, Step] = {
        actions.RUN_NOW: run_now,
        actions.ENQUEUE_AGAIN: enqueue_again,
        actions.REDRIVE: partial(redrive, **options),
        actions.EDIT: partial(redrive, **options),
    }
    return steps[action]


def redrive(
    ids: Sequence[int],
    queue: str | None = None,
    edit: Mapping[str, object] | None = None,
    duplicates: dict[int, moves.KeyHolder] | None = None,
) -> list[int]:
    # Late, as `djbus.redrive` can be imported before the models can.
    from djbus.operations import delivery_rows, stored_secrets

    for job in ids if edit else ():
        stored_secrets.scrub_failures(job)
    revived = moves.redrive(Caller(), ids, queue, edit, duplicates)
    if len(revived) < len(ids):
        revived += delivery_rows.redrive_unfit(ids, queue)
    return _send(signals.job_redriven, revived)


def run_now(ids: Sequence[int]) -> list[int]:
    return _send(signals.job_hurried, moves.run_now(Caller(), ids))


def enqueue_again(ids: Sequence[int]) -> list[int]:
    copies = moves.copy(Caller(), ids)
    operator_signals.enqueued(Caller(), copies)
    return copies


def drop(
    ids: Sequence[int],
    outcome: str,
    by: str | None,
    *,
    dead: bool,
    waiting: bool,
    running: bool = False,
) -> list[int]:
    """A running job is only asked to stop. Its worker ends it, and sends its signals."""
    caller = Caller()
    dropped = moves.drop(caller, ids, outcome, by, dead=dead, waiting=waiting, running=running)
    operator_signals.dropped(caller, outcome, dropped.ended, dropped.were_dead)
    operator_signals.send(caller, signals.job_cancel_requested, dropped.asked, by=by)
    if dropped.has_followups:
        followups.after_commit(caller)
    return [*dropped.ended, *dropped.asked]


def _send(signal: Signal, ids: list[int]) -> list[int]:
    operator_signals.send(Caller(), signal, ids)
    return ids
