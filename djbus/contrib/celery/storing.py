"""The one transaction that has a Celery job's outcome and what the tracer left to write."""

import time
from collections.abc import Callable, Sequence

from django.db import Error, transaction

from djbus import conf
from djbus.conf import revision
from djbus.contrib.celery import running
from djbus.contrib.celery.running import Run
from djbus.db import Call
from djbus.db.caller import Caller
from djbus.store import hints, outcomes
from djbus.store.outcomes import Outcome, Setback
from djbus.tasks.execution import blame
from djbus.tasks.execution.reports import Report
from djbus.tasks.execution.slot import Slot, call, close_unusable

_REST = 0.2
# These SQLSTATEs are for a deadlock, or another conflict that a second try may not meet.
_CONFLICTS = ("40",)


def write(run: Run, slot: Slot) -> None:
    """Make the run's last writes. They call errbacks, so the job's deadline holds for them."""
    writes, run.last_writes = run.last_writes or [], None
    token = running.current.set(run)
    try:
        call(slot, run.claim, _call_all, (writes,))
    finally:
        running.current.reset(token)
        run.last_writes = writes


def with_outcome(run: Run, slot: Slot, report: Report) -> Report:
    """The task has done its work by now, so an outage is waited out for up to a lease."""
    caller = Caller()
    patience = 0 if caller.in_transaction else conf.current().lease
    give_up_at = time.monotonic() + patience
    while True:
        try:
            with blame.own_queries(), transaction.atomic(caller.alias):
                write(run, slot)
                stored = _store(caller, report.outcome, patience)
                transaction.set_rollback(not stored.written, caller.alias)
        except Error as error:
            if not blame.is_outage(error, _CONFLICTS) or time.monotonic() >= give_up_at:
                raise
            close_unusable()
            time.sleep(_REST)
            continue
        if stored.cancelled:
            report = report._replace(outcome=Setback(*run.claim[:2], "cancelled"))
        return report._replace(settled=bool(stored.written))


def _store(caller: Caller, outcome: Outcome, idle_limit: float) -> outcomes.OutcomeBatch:
    caller.run(Call("lock_for_atomic", [outcome.id, idle_limit]))
    stored = outcomes.settle(caller, [outcome], revision.of_worker())
    if stored.hints:
        hints.send_on_commit(caller, stored.hints)
    return stored


def _call_all(writes: Sequence[Callable[[], object]]) -> None:
    for one in writes:
        one()
