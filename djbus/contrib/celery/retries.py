"""A retry is a further attempt of the same job, with whatever the task has changed about it."""

import json
from datetime import datetime, timedelta
from typing import Any

from celery import exceptions

from djbus.contrib.celery import declarations
from djbus.contrib.celery.messages import Message
from djbus.contrib.celery.running import Run
from djbus.exceptions import Retry
from djbus.store.claims import Claim
from djbus.store.rows import JobRow


def count(claim: Claim, message: Message) -> int:
    """The request's `retries`. A redrive starts the count again."""
    sent_with: int = message.headers["retries"]
    return claim.attempts + (0 if not sent_with or claim.past.redrives else sent_with)


def as_error(run: Run, row: JobRow, raised: BaseException | None) -> Retry:
    """djbus's own `Retry`, whose cause is the error that goes on the attempt's record."""
    delay, due = row.template.delay or 0, row.template.run_after
    error = Retry(max(due - datetime.now(due.tzinfo), timedelta()) if due else delay)
    cause = raised.exc if isinstance(raised, exceptions.Retry) else raised
    error.__cause__ = cause if isinstance(cause, BaseException) else run.retry_cause
    return error


def most_attempts(run: Run, row: JobRow) -> int:
    begun_with: int = run.request["retries"] - run.claim.attempts
    allowed = declarations.most_attempts(run.task) - begun_with
    return max(allowed, row.template.max_attempts, run.claim.attempt + 1)


def changes(row: JobRow, max_attempts: int) -> dict[str, Any]:
    """What `Setback.changes` must be for a job to become like this row."""
    return {
        "queue": row.template.queue,
        "priority": row.template.priority,
        "max_attempts": max_attempts,
        "payload": row.payload,
        "labels": json.loads(row.labels or "null"),
        "facts": row.extras.facts,
        "limits": row.extras.limits,
        "expires_at": row.extras.expires_at,
    }
