"""Log records about a job, made so that an error tracker can tell them apart."""

import json
import logging
import sys
import traceback
from types import TracebackType
from typing import Any, Protocol

from djbus.exceptions import BusError
from djbus.tasks.serialization import errors, redaction
from djbus.tasks.serialization.facts import Facts, StoredJob

logger = logging.getLogger("djbus")

_MACHINERY = {"djbus", "asgiref", *sys.stdlib_module_names}
Raised = tuple[type[BaseException], BaseException, TracebackType]


class Subject(StoredJob, Protocol):
    @property
    def id(self) -> int: ...
    @property
    def task(self) -> str: ...
    @property
    def queue(self) -> str: ...
    @property
    def attempt(self) -> int: ...
    @property
    def labels(self) -> str | None: ...


def facts(job: Subject, trace_id: str | None = None) -> dict[str, Any]:
    """The `extra` of a record."""
    found = {"job_id": job.id, "task": job.task, "queue": job.queue, "attempt": job.attempt}
    if job.labels:
        found["labels"] = redaction.labels(json.loads(job.labels))
    if trace_id := trace_id or Facts.of(job).trace_id:
        found["trace_id"] = trace_id
    return found


def literal(name: str) -> str:
    """For a record's template, by which some trackers group records."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in name).replace("%", "%%")


def raised(error: BaseException | None) -> Raised | None:
    """From the project's first frame, or None if it has none.

    A tracker would group errors by djbus's frames, and show the payload among their variables.
    """
    frames = error.__traceback__ if error is not None else None
    while frames and str(frames.tb_frame.f_globals.get("__name__")).split(".")[0] in _MACHINERY:
        frames = frames.tb_next
    if error is None or frames is None:
        return None
    error = errors.loggable(error)
    return type(error), error, frames


class JobDied(BusError):
    """Only for the record of a death that has no frame of the project's.

    Given no error at all, Sentry takes the stack of the logging call: it is the same for every
    task, and has the payload among its variables.
    """

    def __init__(self, task: str, error_class: str) -> None:
        super().__init__(f"{task} died of {error_class.rpartition('.')[2]}")


def write(level: int, template: str, *parts: object, **options: Any) -> None:
    """It never raises, though a handler may: Django's mail handler does not catch its errors."""
    try:
        logger.log(level, template, *parts, stacklevel=2, **options)
    except Exception:  # noqa: BLE001
        traceback.print_exc(chain=False)
