"""OpenTelemetry spans for sending and running jobs, under its messaging conventions."""

import logging
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from opentelemetry import context, trace
from opentelemetry.trace import Link, Span, SpanKind, StatusCode
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from djbus.store.claims import Claim
from djbus.store.outcomes import Failure, Outcome, Success
from djbus.tasks.reporting import tracing
from djbus.tasks.serialization import errors
from djbus.tasks.serialization.facts import Facts

logger = logging.getLogger("djbus")

_W3C = TraceContextTextMapPropagator()
# W3C asks that a `tracestate` of up to this length be passed on.
_LONGEST_STATE = 512
_OUTCOMES = {"failed": "retrying", "unknown_task": "postponed"}
_logged_errors: set[type[Exception]] = set()


@contextmanager
def _contain_errors() -> Iterator[None]:
    """Keep an error in the project's sampler or span processors from failing a job."""
    try:
        yield
    except Exception as error:
        if type(error) not in _logged_errors:
            _logged_errors.add(type(error))
            logger.warning("Tracing failed, and jobs go on without it.", exc_info=error)


def _pack(span: Span) -> str | None:
    headers: dict[str, str] = {}
    _W3C.inject(headers, trace.set_span_in_context(span))
    state = headers.get("tracestate", "")
    parent = headers.get("traceparent")
    return f"{parent} {state}" if 0 < len(state) <= _LONGEST_STATE else parent


def _unpack(text: str | None) -> context.Context:
    parent, _, state = (text or "").partition(" ")
    headers = {"traceparent": parent, **({"tracestate": state} if state else {})}
    return _W3C.extract(headers, context.Context())


def _fail(span: Span, failure: Failure) -> None:
    """Record a failure. `record_exception` would not bound or clean the error's text."""
    kind = failure.error_class.removeprefix("builtins.")
    span.set_attribute("error.type", kind)
    span.set_status(StatusCode.ERROR, f"{kind}: {failure.message}" if failure.message else kind)
    facts = {"type": kind, "message": failure.message, "stacktrace": failure.traceback}
    span.add_event("exception", {f"exception.{name}": fact for name, fact in facts.items()})


class _Sending(tracing.Sending):
    def __init__(self, span: Span) -> None:
        self._span, self.trace = span, _pack(span)

    def sent(self, count: int, only_id: str | None) -> None:
        if only_id is None:
            self._span.set_attribute("messaging.batch.message_count", count)
        else:
            self._span.set_attribute("messaging.message.id", only_id)


class _Processing:
    def __init__(self, span: Span, parent: context.Context) -> None:
        own = span.get_span_context()
        self._span = span
        self.trace_id = trace.format_trace_id(own.trace_id) if own.is_valid else None
        self._token = context.attach(trace.set_span_in_context(span, parent))

    def end(self, outcome: Outcome) -> None:
        span = self._span
        context.detach(self._token)
        with _contain_errors():
            if isinstance(outcome, Success):
                span.set_attribute("djbus.outcome", "succeeded")
            else:
                span.set_attribute("djbus.outcome", _OUTCOMES.get(outcome.kind, outcome.kind))
                if outcome.failure and outcome.kind != "discarded":
                    _fail(span, outcome.failure)
            span.end()


class Spans:
    def __init__(self, provider: trace.TracerProvider) -> None:
        self.provider, self._tracer = provider, provider.get_tracer("djbus")

    def current(self) -> str | None:
        return _pack(trace.get_current_span())

    @contextmanager
    def sending(
        self, operation: str, destination: str | None = None, task: str | None = None
    ) -> Iterator[_Sending]:
        span: Span = trace.INVALID_SPAN
        with _contain_errors():
            facts = {"messaging.operation.type": "send", "djbus.task": task}
            span = self._start(operation, destination, facts, kind=SpanKind.PRODUCER)
        token = context.attach(trace.set_span_in_context(span))
        try:
            yield _Sending(span)
        except Exception as error:
            # The error's text may repeat an argument, and the caller gets the error itself.
            frames = "".join(traceback.format_tb(error.__traceback__))
            stack = errors.storable(frames, errors.LONGEST_TRACEBACK)
            _fail(span, Failure(errors.class_path(type(error)), "", stack))
            raise
        finally:
            context.detach(token)
            with _contain_errors():
                span.end()

    def processing(self, claim: Claim) -> _Processing | None:
        with _contain_errors():
            parent = _unpack(Facts.of(claim).trace)
            sender = trace.get_current_span(parent).get_span_context()
            facts = {
                "messaging.operation.type": "process",
                "messaging.message.id": str(claim.id),
                "djbus.task": claim.task,
                "djbus.attempt": claim.attempt,
            }
            links = [Link(sender)] if sender.is_valid else []
            span = self._start(
                "process", claim.queue, facts, kind=SpanKind.CONSUMER, context=parent, links=links
            )
            return _Processing(span, parent)
        return None

    def _start(
        self, operation: str, destination: str | None, facts: dict[str, Any], **options: Any
    ) -> Span:
        facts |= {
            "messaging.system": "djbus",
            "messaging.operation.name": operation,
            "messaging.destination.name": destination,
        }
        attributes = {name: fact for name, fact in facts.items() if fact is not None}
        # A topic may have an id in it, and the names of spans must be few.
        is_named = destination is not None and operation != "publish"
        name = f"{operation} {destination}" if is_named else operation
        return self._tracer.start_span(name, attributes=attributes, **options)


_UNSET = (trace.ProxyTracerProvider, trace.NoOpTracerProvider)
_spans: Spans | None = None


def find() -> Spans | None:
    global _spans
    try:
        provider = trace.get_tracer_provider()
        if type(provider) in _UNSET:
            return None
        if _spans is None or _spans.provider is not provider:
            _spans = Spans(provider)
    except Exception:
        with _contain_errors():
            raise
        return None
    return _spans
