"""Where a tracer hooks in, and how its context is put on a job.

The context is one of the job's facts, so an untraced job stores and reads nothing for it.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Protocol

from djbus.store.claims import Claim
from djbus.store.outcomes import Outcome
from djbus.store.rows import Extras, JobRow
from djbus.tasks.hooks import Hook


class Sending:
    """The span of an enqueue or a publish. This base class is that of an untraced one."""

    # The `traceparent`, and after a space any `tracestate`.
    trace: str | None = None

    def sent(self, count: int, only_id: str | None) -> None:
        pass


class Processing(Protocol):
    @property
    def trace_id(self) -> str | None: ...

    def end(self, outcome: Outcome) -> None: ...


class Tracer(Protocol):
    """None of its methods raises."""

    def current(self) -> str | None: ...

    def sending(
        self, operation: str, destination: str | None = None, task: str | None = None
    ) -> AbstractContextManager[Sending]: ...

    def processing(self, claim: Claim) -> Processing | None: ...


# It is registered if OpenTelemetry is installed, and gives None until the project sets up tracing.
finder: Hook[Callable[[], Tracer | None]] = Hook()
_UNTRACED = nullcontext(Sending())


def _tracer() -> Tracer | None:
    return find() if (find := finder.current) else None


def current() -> str | None:
    return tracer.current() if (tracer := _tracer()) else None


def sending(operation: str, destination: str | None = None) -> AbstractContextManager[Sending]:
    return tracer.sending(operation, destination) if (tracer := _tracer()) else _UNTRACED


def processing(claim: Claim) -> Processing | None:
    return tracer.processing(claim) if (tracer := _tracer()) else None


def stamp(row: JobRow, trace: str | None) -> JobRow:
    """Make the row, and that of its `on_failure`, part of a trace."""
    if trace is None:
        return row
    if handler := row.extras.on_failure:
        row = row.adding(Extras(on_failure=stamp(handler, trace)))
    return row.with_facts({"trace": trace})
