"""`runbus --burst` in a test. The jobs run in the test's process, and so under its isolation."""

import time
from collections.abc import Sequence
from contextvars import Context

from djbus import conf, signals
from djbus.conf.patterns import QueuePatterns
from djbus.conf.schema import WorkerGroup
from djbus.db import time_travel
from djbus.db.caller import Caller
from djbus.events import relay
from djbus.exceptions import BusError
from djbus.recurring.ticking import Ticker
from djbus.runtime import manifest
from djbus.runtime.logs import printable
from djbus.store import claims, standby, upkeep
from djbus.store.claims import Range
from djbus.streams import log
from djbus.tasks.execution.job_context import Contexts
from djbus.tasks.execution.reports import Report
from djbus.tasks.reporting import job_signals
from djbus.testing.isolation import apart_from_the_test
from djbus.testing.runner import PROCESS, Runner
from djbus.testing.timeouts import TimedSlot

_CHECK_EVERY = 0.05


class _GroupRunner(Runner):
    slot = TimedSlot()

    def __init__(self, group: WorkerGroup) -> None:
        super().__init__(raise_errors=False)
        self.served, self._is_strict = QueuePatterns(group.queues), group.strict
        self.standby = group.standby

    def _heads(self, caller: Caller) -> list[tuple[str, int]]:
        heads = [head for head in super()._heads(caller) if self.served.match(head[0])]
        if self.standby:
            firsts = [Range(queue, position, position + 1) for queue, position in heads]
            old = standby.overflow(caller, firsts, self.standby).ranges
            heads = [(queue, start) for queue, start, end in old if start < end]
        if not self._is_strict:
            return heads
        first = min((self.served.rank(queue) for queue, _ in heads), default=0)
        return [head for head in heads if self.served.rank(head[0]) == first]

    def run(self, due: Range) -> Report | None:
        """As in a worker, a job sees neither the test's language or tenant nor another job's."""
        with apart_from_the_test():
            return Contexts(Context()).new().run(super().run, due)


def run(groups: Sequence[WorkerGroup], *, has_scheduler: bool) -> None:
    caller, settings, declared = Caller(), conf.current(), manifest.read().declared
    runners = [_GroupRunner(group) for group in groups]
    manifest.declare(caller, PROCESS, "", settings.lease, declared)
    if runners:
        job_signals.send_now(PROCESS, signals.process_initialized, process=PROCESS, role="worker")
    ticker = Ticker(declared)
    while has_scheduler and ticker.step(caller) == 0:
        continue
    _run_due(caller, runners or [_GroupRunner(WorkerGroup(queues=()))])
    log.place(caller)
    while upkeep.roll_up(caller, upkeep.ROLL_UP_EVERY):
        continue
    manifest.withdraw(caller, PROCESS, "")
    for alias, fault in relay.move_all(caller, settings.outboxes).faults.items():
        raise BusError(f"Events may be left in the outbox of {alias!r}: {printable(fault)}")


def _run_due(caller: Caller, runners: Sequence[_GroupRunner]) -> None:
    while True:
        was_idle = True
        for runner in runners:
            if due := runner.next_due():
                runner.run(due)
                was_idle = False
        if was_idle and not any(runner.end_filling(runner.served.match) for runner in runners):
            # A rate limit may soon have room again, unless the test has the clock in its hands.
            if time_travel.is_on():
                return
            queues, _ = claims.outstanding(caller, [])
            prompt = [runner for runner in runners if not runner.standby]
            if not any(runner.served.match(queue) for runner in prompt for queue in queues):
                return
            time.sleep(_CHECK_EVERY)
