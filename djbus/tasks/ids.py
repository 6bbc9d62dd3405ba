"""Reading the id of a job, however a caller gives it."""

import re
from typing import TYPE_CHECKING, Any, TypeAlias

from djbus import compat
from djbus.conf import values
from djbus.exceptions import JobNotFound

if TYPE_CHECKING:
    JobRef: TypeAlias = compat.TaskResult[..., Any] | str | int
else:
    JobRef = compat.TaskResult | str | int

_DIGITS = re.compile(r"\s*(\d{1,18})\s*")


def job_id(job: object) -> int:
    """The id of a TaskResult, or an id given as str or int."""
    given = job.id if isinstance(job, compat.TaskResult) else job
    if type(given) is int and 0 <= given < 10**18:
        return given
    if isinstance(given, str) and (match := _DIGITS.fullmatch(given)):
        return int(match[1])
    raise JobNotFound(f"{values.brief(given)} is not the id of a djbus job.")


def not_found(number: int) -> JobNotFound:
    return JobNotFound(
        f"There is no job {number}. It was never committed, or it finished and was not kept."
    )
