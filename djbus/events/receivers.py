"""Waking the jobs that wait for an event, straight after the commit that published it."""

import logging
import math
from functools import partial

from django.db import Error

from djbus.db import Call
from djbus.db.caller import Caller
from djbus.store import hints
from djbus.store.followup_results import FollowupResults
from djbus.store.hints import Hints
from djbus.tasks.enqueueing import single

logger = logging.getLogger("djbus")


def wake_after_commit(caller: Caller, wakeup: int) -> None:
    """Any earlier, the jobs would stay locked until the commit. A scheduler takes what is left."""
    if run_inline := single.inline_runner.current:
        for queue, position in _take(caller, wakeup).ready:
            run_inline(queue, position)
    elif caller.has_commit_hook:
        caller.connection.on_commit(partial(_wake_committed, caller, wakeup))
    else:
        hints.send_on_commit(caller, Hints.of_followups())


def _wake_committed(caller: Caller, wakeup: int) -> None:
    try:
        hints.send(caller, _take(caller, wakeup).hints)
    except Error as error:
        # The event is committed, so the caller must not be told that publishing failed.
        logger.warning("Could not wake the jobs that wait, which a scheduler will do: %s", error)


def _take(caller: Caller, wakeup: int) -> FollowupResults:
    found = FollowupResults.of(caller.run(Call("take_wakeups", [wakeup]))[0])
    found.hints.free((), followups=found.next_in < math.inf)
    return found
