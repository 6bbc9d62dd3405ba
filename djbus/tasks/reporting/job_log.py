"""Log records about a job, made so that an error tracker can tell them apart."""

import json
import logging
import sys
import traceback
from types import TracebackType
from typing import Any

from djbus.exceptions import BusError
from djbus.store.claims import Claim
from djbus.store.fleet.processes import RunningJob
from djbus.tasks.reporting import job_secrets
from djbus.tasks.serialization import errors, redaction
from djbus.tasks.serialization.facts import Facts
from djbus.tasks.serialization.secret_values import Scrubber

logger = logging.getLogger("djbus")

_LIBRARIES = {"djbus", "asgiref", "celery", *sys.stdlib_module_names}
# The entry of `facts` by which `write` knows the job's secrets. It never reaches a record.
SCRUBBER = "_scrubber"
# The trace of the jobs that a mail backend enqueues to send djbus's own reports and alerts.
REPORT_TRACE_ID = b"djbus own report".hex()
Raised = tuple[type[BaseException], BaseException, TracebackType]


def facts(
    job: Claim | RunningJob, trace_id: str | None = None, scrub: Scrubber | None = None
) -> dict[str, Any]:
    """The `extra` of a record, for `write`. `scrub` takes the place of the job's own scrubber."""
    found: dict[str, Any] = {
        "job_id": job.id,
        "task": job.task,
        "queue": job.queue,
        "attempt": job.attempt,
    }
    labels = redaction.labels(json.loads(job.labels)) if job.labels else {}
    if isinstance(job, Claim) and (scrub := scrub or job_secrets.of_claim(job)):
        found[SCRUBBER], labels = scrub, scrub.labels(labels)
    if labels:
        found["labels"] = labels
    if trace_id := trace_id or Facts.of(job).trace_id:
        found["trace_id"] = trace_id
    return found


def literal(name: str) -> str:
    """Escape a name for use in a record's template, by which some trackers group records."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in name).replace("%", "%%")


def raised(error: BaseException | None) -> Raised | None:
    """The error's `exc_info` from the project's first frame, or None if it has no such frame.

    A tracker would group errors by djbus's frames, and show the payload among their variables.
    """
    frames = error.__traceback__ if error is not None else None
    while frames and errors.module_of(frames).split(".")[0] in _LIBRARIES:
        frames = frames.tb_next
    if error is None or frames is None:
        return None
    error = errors.loggable(error)
    return type(error), error, frames


class JobDied(BusError):
    """Logged for a dead job whose error has no frame of the project's. It is never raised.

    Given no error at all, Sentry takes the stack of the logging call: it is the same for every
    task, and has the payload among its variables.
    """

    def __init__(self, task: str, error_class: str) -> None:
        super().__init__(f"{task} died of {error_class.rpartition('.')[2]}")


def _scrubbed(options: dict[str, Any], scrub: Scrubber) -> dict[str, Any]:
    extra = {name: one for name, one in options["extra"].items() if name != SCRUBBER}
    extra["has_secrets"] = True
    if "detail" in extra:
        extra["detail"] = scrub(extra["detail"])
    if isinstance(shown := options.get("exc_info"), tuple):
        error = errors.scrubbed(shown[1], scrub)
        shown = (type(error), error, shown[2])
    elif isinstance(shown, BaseException):
        shown = errors.scrubbed(shown, scrub)
    return {**options, "extra": extra, "exc_info": shown}


def write(level: int, template: str, *parts: object, **options: Any) -> None:
    """Log without ever raising. Django's mail handler, for one, does not catch its errors."""
    try:
        if scrub := options.get("extra", {}).get(SCRUBBER):
            parts = tuple(
                scrub(str(one)) if isinstance(one, str | Exception) else one for one in parts
            )
            options = _scrubbed(options, scrub)
        logger.log(level, template, *parts, stacklevel=2, **options)
    except Exception:  # noqa: BLE001
        traceback.print_exc(chain=False)
