"""Knowing the jobs that a mail backend enqueues to send djbus's own reports.

A report about such a job would enqueue another, without end. So they all get one reserved trace,
which every kind of enqueue stores, and which is on the log record wherever the job dies.
"""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

from djbus.store.claims import Claim
from djbus.tasks.execution.current_job import running
from djbus.tasks.reporting import tracing
from djbus.tasks.reporting.job_log import REPORT_TRACE_ID

_REPEAT_AFTER = 3600.0

_is_mailing = ContextVar("djbus_is_mailing", default=False)


class _Tracer(tracing.Sending):
    """Stands in for the project's tracer, if it has one, while a report is being sent."""

    trace = f"00-{REPORT_TRACE_ID}-{1:016x}-00"

    def __init__(self) -> None:
        self._find_other: Callable[[], tracing.Tracer | None] | None = None
        self.has_enqueued = False

    def install(self) -> None:
        if (find := tracing.finder.current) != self._find:
            self._find_other = find
            tracing.finder.register(self._find)

    def _find(self) -> tracing.Tracer | None:
        if _serves_a_report():
            return self
        if self._find_other is None:
            return None
        other = self._find_other()
        # OpenTelemetry's finder registers itself anew as it is loaded.
        self.install()
        return other

    def current(self) -> str | None:
        return self.trace

    def sending(
        self, operation: str, destination: str | None = None, task: str | None = None
    ) -> AbstractContextManager[tracing.Sending]:
        self.has_enqueued = True
        return nullcontext(self)

    def processing(self, claim: Claim) -> None:
        return None


_tracer = _Tracer()
_reported_at: dict[tuple[str, int, str], float] = {}


def _serves_a_report() -> bool:
    job = running.get()
    return _is_mailing.get() or bool(job and job.overrides and REPORT_TRACE_ID in job.overrides)


def follow() -> None:
    """Have a report's job pass its trace on to the jobs that it enqueues in this process."""
    _tracer.install()


@contextmanager
def marking() -> Iterator[None]:
    """Mark what is enqueued in this block as the sending of a report."""
    _tracer.install()
    token = _is_mailing.set(True)
    try:
        yield
    finally:
        _is_mailing.reset(token)


def may_report(record: logging.LogRecord, *, is_rationed: bool = False) -> bool:
    """False if the sending of a report caused this record, or may have.

    Of records that are rationed, one of each kind is reported in an hour.
    """
    if _serves_a_report() or getattr(record, "trace_id", None) == REPORT_TRACE_ID:
        return False
    if not is_rationed and (hasattr(record, "attempt") or not _tracer.has_enqueued):
        return True
    # The record of a crashed process or a failed receiver does not tell whose job was the cause.
    place, now = (record.pathname, record.lineno, str(record.msg)), time.monotonic()
    if now < _reported_at.get(place, -_REPEAT_AFTER) + _REPEAT_AFTER:
        return False
    _reported_at[place] = now
    return True
