"""Each thing that can be done to a batch of jobs, with its signals. Gives the ids it reached."""

from collections.abc import Mapping, Sequence

from django.dispatch import Signal

from djbus import signals
from djbus.db.caller import Caller
from djbus.store import moves
from djbus.tasks.reporting import operator_signals
from djbus.workflows import followups


def redrive(
    ids: Sequence[int],
    queue: str | None = None,
    edit: Mapping[str, object] | None = None,
    twins: dict[int, moves.Twin] | None = None,
) -> list[int]:
    # Late, as `djbus.redrive` can be imported before the models can.
    from djbus.operations import deliveries

    revived = moves.redrive(Caller(), ids, queue, edit, twins)
    if len(revived) < len(ids):
        revived += deliveries.redrive_unfit(ids, queue)
    return _announce(signals.job_redriven, revived)


def run_now(ids: Sequence[int]) -> list[int]:
    return _announce(signals.job_hurried, moves.run_now(Caller(), ids))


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
    if dropped.needs_following:
        followups.after_commit(caller)
    return [*dropped.ended, *dropped.asked]


def _announce(signal: Signal, ids: list[int]) -> list[int]:
    operator_signals.send(Caller(), signal, ids)
    return ids
