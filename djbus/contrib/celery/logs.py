"""What Celery's tracer may log about a job."""

import logging
from collections.abc import Mapping

from djbus.contrib.celery import running
from djbus.tasks.reporting import job_secrets
from djbus.tasks.serialization import errors
from djbus.tasks.serialization.secret_values import Scrubber


def filter_record(record: logging.LogRecord) -> bool:
    """Drop the line about a failure, which djbus logs itself, and hide secrets in the others."""
    run = running.current.get()
    if run is None:
        return True
    parts = record.args
    if isinstance(parts, Mapping) and parts.get("id") == run.request["id"] and "exc" in parts:
        return False
    if scrub := job_secrets.of_claim(run.claim):
        _hide_secrets(record, scrub)
    return True


def _hide_secrets(record: logging.LogRecord, scrub: Scrubber) -> None:
    def hidden(part: object) -> object:
        if isinstance(part, BaseException):
            return errors.scrubbed(part, scrub)
        return scrub(part) if isinstance(part, str) else part

    if isinstance(record.args, Mapping):
        record.args = record.data = {name: hidden(part) for name, part in record.args.items()}
    else:
        record.args = tuple(map(hidden, record.args or ()))
    if record.exc_info and (raised := record.exc_info[1]):
        error = errors.scrubbed(raised, scrub)
        record.exc_info = (type(error), error, error.__traceback__)
