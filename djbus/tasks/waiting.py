"""`djbus.wait`."""

import time
from typing import Any, ParamSpec, TypeVar, overload

from djbus import compat
from djbus.conf import values
from djbus.db.caller import Caller
from djbus.exceptions import BusError, InvalidOption, WaitTimeout
from djbus.store import records
from djbus.tasks import ids, results
from djbus.tasks.options import Duration, read_option

P = ParamSpec("P")
R = TypeVar("R")


@overload
def wait(job: "compat.TaskResult[P, R]", timeout: Duration = 30) -> "compat.TaskResult[P, R]": ...
@overload
def wait(job: str | int, timeout: Duration = 30) -> "compat.TaskResult[..., Any]": ...
def wait(job: ids.JobRef, timeout: Duration = 30) -> "compat.TaskResult[..., Any]":
    """Block until the job has ended, in success or not: `djbus.wait(result).return_value`."""
    seconds = read_option("The timeout of wait()", values.duration, timeout)
    if isinstance(job, compat.TaskResult) and not isinstance(job, results.Result):
        if job.is_finished:
            return job
        raise InvalidOption(f"wait() cannot follow a job of the backend {job.backend!r}.")
    number, caller = ids.job_id(job), Caller()
    if caller.in_transaction:
        raise BusError(
            "wait() cannot be used inside a transaction: no worker sees a job until that commits. "
            "Wait after the commit, or in a test use djbus.testing.drain()."
        )
    began = time.monotonic()
    while record := records.find(caller, number):
        if record.finished_at is not None:
            return results.of_record(record)
        waited = time.monotonic() - began
        if waited >= seconds:
            raise WaitTimeout(f"Job {number} is still {record.state} after {seconds:g} s.")
        time.sleep(min(max(waited / 10, 0.002), 0.25, seconds - waited))
    raise ids.not_found(number)
