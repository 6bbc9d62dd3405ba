"""Where a tracer hooks in, and how its context is put on a job.

The context is one of the job's facts, so an untraced job stores and reads nothing for it.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Protocol

from djbus.store.claims import Claim
from djbus.store.rows import Extras, JobRow
from djbus.tasks.execution.reports import Report


class Sending(Protocol):
    @property
    def trace(self) -> str | None:
        """The `traceparent`, and after a space any `tracestate`."""

    def sent(self, count: int, only_id: str | None) -> None: ...


class Processing(Protocol):
    @property
    def trace_id(self) -> str | None: ...

    def end(self, report: Report) -> None: ...


class Tracer(Protocol):
    """None of its methods raises."""

    def current(self) -> str | None: ...

    def sending(
        self, operation: str, destination: str | None = None, task: str | None = None
    ) -> AbstractContextManager[Sending]: ...

    def processing(self, claim: Claim) -> Processing | None: ...


# Empty without OpenTelemetry. The one entry gives None until the project has set up tracing.
finder: list[Callable[[], Tracer | None]] = []


def tracer() -> Tracer | None:
    return finder[0]() if finder else None


def current() -> str | None:
    return found.current() if (found := tracer()) else None


def stamp(row: JobRow, trace: str | None) -> JobRow:
    """The same job, with its `on_failure`, as part of a trace."""
    if trace is None:
        return row
    if handler := row.extras.on_failure:
        row = row.adding(Extras(on_failure=stamp(handler, trace)))
    return row.with_facts({"trace": trace})
