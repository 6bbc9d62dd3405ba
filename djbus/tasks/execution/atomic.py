"""The transaction that an atomic task shares with its job's completion."""

import logging
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress

from django.db import Error, transaction

from djbus import private_apis
from djbus.db import Call
from djbus.db.caller import Caller
from djbus.db.commits import CommitFlag
from djbus.exceptions import BusError, JobTimeout, StoppedOnRequest
from djbus.store import outcomes, records
from djbus.store.claims import Claim
from djbus.store.outcomes import Success
from djbus.tasks import continuations
from djbus.tasks.execution import blame
from djbus.tasks.execution.reports import ChunkReport, Report
from djbus.tasks.execution.slot import Slot, call, close_unusable
from djbus.tasks.reporting import job_log

logger = logging.getLogger("djbus")

# A thread rests this long after a failure to connect, so that a backlog cannot hammer the server.
_REST = 0.1
_CLOSED = (
    "This atomic task closed its database connection, so its work was rolled back. "
    "It must not call close(), close_all() or close_old_connections()."
)


class Fenced(BaseException):
    """The job was taken from this process. It is no Exception, so that middleware lets it pass."""


class Transaction(CommitFlag):
    """djbus's own statements are never interrupted, and a wait for its locks is not timed."""

    def __init__(self, claim: Claim, slot: Slot, idle_limit: float, timeout: float | None) -> None:
        self._claim, self._slot, self._idle_limit = claim, slot, idle_limit
        self._timeout = timeout
        # The jobs that the transaction completes.
        self._completed: list[Success] = []

    def run(self, work: Callable[[], Report]) -> None:
        with ExitStack() as after_hooks:
            self._run(work, after_hooks)

    def _run(self, work: Callable[[], Report], after_hooks: ExitStack) -> None:
        caller, hooks = self._connect(), None
        connection, is_outermost = caller.connection, not caller.in_transaction
        try:
            with transaction.atomic(caller.alias):
                self.watch(connection)
                report = work()
                # Left to the next query, this would pass for an outage and spend no attempt.
                if connection.closed_in_transaction:
                    raise BusError(_CLOSED)
                with self._slot.paused(), blame.own_queries():
                    if not self._complete(caller, report):
                        raise Fenced
                if is_outermost:
                    # Django would run the hooks as part of the commit, beyond a timeout's reach.
                    waiting = private_apis.commit_hooks(connection)
                    hooks, waiting[1:] = waiting[1:], []
                    if hooks and (find := continuations.finder.current) and (followed := find()):
                        with self._slot.paused(), blame.own_queries():
                            after_hooks.enter_context(followed.awaiting_hooks())
        except Error as error:
            if hooks is None or not blame.is_outage(error):
                raise
            with self._slot.paused(), blame.own_queries():
                if not self._went_through(caller):
                    raise
            self.is_committed = True
        for _, hook, is_robust in hooks or ():
            self._call_hook(hook, is_robust)

    def _call_hook(self, hook: Callable[[], object], is_robust: bool) -> None:
        """An interruption ends only this hook, since no later run would make up for the others."""
        try:
            call(self._slot, self._claim, _run_hook, (hook, is_robust))
        except (JobTimeout, StoppedOnRequest) as error:
            message = "Job %s committed, but one of its on_commit hooks was interrupted."
            extra = job_log.facts(self._claim)
            job_log.write(logging.ERROR, message, self._claim.id, exc_info=error, extra=extra)
            self._slot.limit(self._timeout)
            close_unusable()

    def _complete(self, caller: Caller, report: Report) -> bool:
        """False if the job is fenced, or any item of a chunk."""
        if report.settled is not None:
            # The attempt has stored its own outcome in this transaction.
            return report.settled
        if isinstance(report, ChunkReport):
            ended = (item.outcome for item in report.items)
            self._completed = [outcome for outcome in ended if isinstance(outcome, Success)]
            items = [item[:2] for item in self._claim.members or ()]
            return outcomes.complete_items(caller, items, self._completed, self._idle_limit)
        assert isinstance(report.outcome, Success)
        self._completed = [report.outcome]
        return outcomes.complete(caller, report.outcome, self._idle_limit)

    def _connect(self) -> Caller:
        with self._slot.paused(), blame.own_queries():
            try:
                caller = Caller()
                caller.connection.close_if_health_check_failed()
                caller.connection.ensure_connection()
            except Error:
                time.sleep(_REST)
                raise
        return caller

    def _went_through(self, caller: Caller) -> bool:
        """Ask what became of a commit that got no reply. False if there is no answer in a lease.

        The job is then handed back, and that write is fenced if the job had been completed.
        """
        if not self._completed:
            return False
        witness = self._completed[0].id
        claim, give_up_at = self._claim, time.monotonic() + self._idle_limit
        while True:
            with suppress(Error):
                caller.connection.close()
                # The row stays locked for as long as the commit is under way.
                caller.run(Call("lock_for_atomic", [witness, self._idle_limit]))
                job = records.find(caller, witness)
                return not job or (job.state, job.process) == ("succeeded", claim.receipt.process)
            if time.monotonic() > give_up_at:
                return False
            time.sleep(5 * _REST)


def _run_hook(hook: Callable[[], object], is_robust: bool) -> None:
    try:
        hook()
    except Exception:
        if not is_robust:
            raise
        logger.exception("The on_commit hook %r failed.", hook)
