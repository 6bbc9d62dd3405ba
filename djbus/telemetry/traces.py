"""Turning tracing on, without importing OpenTelemetry before the project does."""

import os
import sys
from importlib.util import find_spec

from djbus.tasks.reporting import tracing


def install() -> None:
    if find_spec("opentelemetry") and find_spec("opentelemetry.trace"):
        # With this variable set, OpenTelemetry loads a provider though the project imports nothing.
        is_wanted = "OTEL_PYTHON_TRACER_PROVIDER" in os.environ
        tracing.finder.register(_load if is_wanted else _await_import)


def _await_import() -> tracing.Tracer | None:
    """Do nothing until the project imports OpenTelemetry, as no provider can be set before."""
    return _load() if "opentelemetry.trace" in sys.modules else None


def _load() -> tracing.Tracer | None:
    from djbus.telemetry import traces_spans

    tracing.finder.register(traces_spans.find)
    return traces_spans.find()
