"""A stream's name, as it is stored: a JSON list of its parts, or "job 7" or "batch 7"."""

import json
import re
from datetime import date
from uuid import UUID

from django.db.models import Model

from djbus import compat
from djbus.conf import values
from djbus.exceptions import InvalidOption
from djbus.tasks import ids
from djbus.tasks.batches import Batch
from djbus.tasks.execution import current_job

LONGEST = 500
_SUBJECT = re.compile(r"(job|batch) (\d+)(, state)?")


def of(parts: tuple[object, ...], job: object, batch: object) -> str:
    if bool(parts) + (job is not None) + (batch is not None) != 1:
        raise InvalidOption(
            'A stream is named by its parts, as in stream("order", 7), or by job= or batch=.'
        )
    if len(parts) == 1 and isinstance(parts[0], compat.TaskResult | current_job.RunningJobInfo):
        job = parts[0]
    elif len(parts) == 1 and isinstance(parts[0], Batch):
        batch = parts[0]
    if job is not None:
        return f"job {ids.job_id(job.id if isinstance(job, current_job.RunningJobInfo) else job)}"
    if batch is not None:
        return f"batch {(batch if isinstance(batch, Batch) else Batch(str(batch))).id}"
    name = json.dumps(list(map(_part, parts)), ensure_ascii=False)
    if len(name) > LONGEST:
        raise InvalidOption(f"A stream's name takes at most {LONGEST} characters in all.")
    return name


def _part(part: object) -> str:
    if isinstance(part, Model) and part.pk is not None:
        return f"{part._meta.concrete_model._meta.label_lower}:{part.pk}"  # type: ignore[union-attr]
    is_number = isinstance(part, int) and not isinstance(part, bool) and abs(part) < 10**100
    try:
        return values.name(str(part) if is_number or isinstance(part, UUID | date) else part)
    except ValueError:
        # None and "" are refused too, or a missing value would put all users on one stream.
        wanted = "one line of text, a whole number, a UUID, a date or a saved model"
        raise InvalidOption(
            f"Each part of a stream's name {values.refusal(wanted, part)}."
        ) from None


def state_only(name: str) -> str:
    """Name a stream that carries only the state of that job or batch, and no messages."""
    return f"{name}, state"


def parts_of(name: str) -> tuple[str, ...]:
    return tuple(json.loads(name)) if name.startswith("[") else ()


def id_in(name: str, kind: str) -> int | None:
    """Return the id of the "job" or "batch" that the stream is about, if it is about one."""
    subject = _SUBJECT.fullmatch(name)
    return int(subject[2]) if subject and subject[1] == kind else None
