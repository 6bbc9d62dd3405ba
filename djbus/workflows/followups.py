"""Following up on ended jobs: their dependants, their `on_failure` and their batches.

A worker does it in the transaction that stores its outcomes, and an operator after the commit.
The schedulers do the rest on a hint, and each second in any case.
"""

import logging
import math
import time
from functools import partial

from django.db import Error

from djbus import private_apis, signals
from djbus.db import Call, Link
from djbus.db.caller import Caller
from djbus.store import hints
from djbus.store.followup_results import FollowupResults
from djbus.store.hints import Hints
from djbus.tasks.batches import Batch
from djbus.tasks.enqueueing import single
from djbus.tasks.reporting import job_signals, operator_signals

logger = logging.getLogger("djbus")

# A worker sends this in the transaction that stores its outcomes.
REQUEST = Call("run_followups", [True])
# An operator follows up for this many seconds, and leaves the rest to the schedulers.
_TIME_LIMIT = 2.0
# A round that asks for a longer rest than this has met another transaction's locks.
PROMPT = 0.01


class Round(FollowupResults):
    """What one call of `run_followups` did, and the signals of that."""

    @property
    def has_signals(self) -> bool:
        return bool(self.enqueued or self.cancelled or self.discarded or self.finished_batches)

    def announce(self, link: Link) -> None:
        operator_signals.dropped(link, "cancelled", self.cancelled)
        operator_signals.dropped(link, "discarded", self.discarded, were_dead=self.discarded)
        for number in self.finished_batches if signals.batch_finished.receivers else ():
            job_signals.send_about(f"batch {number}", signals.batch_finished, batch=Batch(number))
        operator_signals.enqueued(link, self.enqueued)


def run(link: Link) -> Round:
    return Round.of(link.run(Call("run_followups"))[0])


def recheck(link: Link, after: str) -> str:
    """Check some blocked jobs for a missed follow-up. Gives the next `after`, or "" if done."""
    [[(cursor,)]] = link.run(Call("recheck_dependants", [after]))
    return str(cursor)


def catch_up(caller: Caller, time_limit: float = math.inf) -> None:
    """Follow up until nothing is left that can be done now."""
    deadline = time.monotonic() + time_limit
    while True:
        found = run(caller)
        is_done = found.next_in > 0 or time.monotonic() > deadline
        if is_done and found.next_in < math.inf:
            found.hints.merge(Hints.of_followups())
        if found.hints:
            hints.send_on_commit(caller, found.hints)
        found.announce(caller)
        if run_inline := single.inline_runner.current:
            for queue, position in found.ready:
                run_inline(queue, position)
        if is_done:
            return


def after_commit(caller: Caller) -> None:
    """Follow up after the commit. Any earlier, its locks would be held until the commit."""
    if private_apis.is_in_test_case(caller.connection):
        catch_up(caller)
    elif caller.has_commit_hook:
        caller.connection.on_commit(partial(_catch_up_committed, caller))
    else:
        hints.send_on_commit(caller, Hints.of_followups())


def _catch_up_committed(caller: Caller) -> None:
    try:
        catch_up(caller, _TIME_LIMIT)
    except Error as error:
        # The caller's work is committed, so it must not be told that it failed.
        logger.warning("Could not follow up on ended jobs, which a scheduler will do: %s", error)
