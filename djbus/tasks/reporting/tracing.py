"""Where a tracer hooks in, and how its context is put on a job.

The context is kept in the job's `overrides`, so an untraced job stores and reads nothing for it.
"""

import json
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import lru_cache
from typing import Any, Protocol

from djbus.store.claims import Claim
from djbus.store.inserts import JobRow
from djbus.tasks.execution.reports import Report
from djbus.tasks.serialization import overrides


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


def stamp(draft: JobRow, trace: str | None) -> JobRow:
    """The draft, and those of its `on_failure`s, as part of a trace."""
    if trace is None:
        return draft
    template = draft.template._replace(overrides=_stamp_overrides(draft.template.overrides, trace))
    return JobRow(template, draft.payload, draft.labels, _stamp_handler(draft.extras, trace))


@lru_cache(maxsize=64)
def _stamp_overrides(text: str | None, trace: str) -> str:
    """The many jobs of one call have few different texts."""
    return overrides.with_trace(text, trace)


def _stamp_handler(extras: str | None, trace: str) -> str | None:
    if extras is None or '"on_failure"' not in extras:
        return extras
    parts: dict[str, Any] = json.loads(extras)
    if handler := parts.get("on_failure"):
        handler["overrides"] = _stamp_overrides(handler.get("overrides"), trace)
        if "extras" in handler:
            handler["extras"] = _stamp_handler(handler["extras"], trace)
    return json.dumps(parts)
