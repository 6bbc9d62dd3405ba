"""Everything that djbus raises or records, and what a task raises to steer its job."""

from datetime import timedelta

from django.core.exceptions import ImproperlyConfigured, ObjectDoesNotExist

from djbus.conf import values


class BusError(Exception):
    """The base of every djbus error."""


class NotConfigured(BusError, ImproperlyConfigured):
    """The settings or the database are not fit for djbus yet."""


class NotMigrated(NotConfigured):
    """djbus's tables or routines are missing or out of date."""


class InvalidOption(BusError, ValueError, TypeError):
    """An option or a parameter that djbus does not know, or a value that it cannot take."""


class PayloadError(BusError, ValueError, TypeError):
    """Arguments, labels or a result that cannot be stored. Nothing was written."""


class JobNotFound(BusError, LookupError):
    """No job has this id: it never existed, was rolled back, or has been deleted."""


class BatchNotFound(BusError, LookupError):
    """No batch has this id: it never existed, was rolled back, or has been deleted."""


class EventNotFound(BusError, LookupError):
    """No event has this id: it never existed, was rolled back, or has been deleted."""


class EntryNotFound(BusError, LookupError):
    """No deploy or recurring entry has this key."""


class WrongState(BusError):
    """The job is not in a state that allows this operation."""


class DuplicateJob(BusError):
    """The job `job_id` holds the unique key `key`. Nothing was written."""

    def __init__(self, message: str, job_id: str = "", key: str = "") -> None:
        super().__init__(message)
        self.job_id, self.key = job_id, key


class NoCurrentJob(BusError, LookupError):
    """`current_job()` was called outside a job."""


class StepError(BusError):
    """A step that cannot work where or as it is written. Its job dies, with no further attempt."""


class UnstorableStep(StepError, PayloadError):
    """A step has run, and its result cannot be stored."""


class WaitTimeout(BusError, TimeoutError):
    """`wait()` ran out of time. The job itself goes on."""


class WorkerLost(BusError):
    """Recorded for an attempt whose process crashed or stopped answering."""


class JobTimeout(BusError, TimeoutError):
    """Recorded for an attempt that ran past its timeout."""


class UnknownTask(BusError):
    """The running code has no task that fits a stored job."""


class UnknownType(UnknownTask):
    """The running code has no class that fits a stored value."""


class RowDeleted(BusError, ObjectDoesNotExist, LookupError):
    """The row of a stored model instance is gone. It is also that model's `DoesNotExist`."""


class JobCancelled(BusError):
    """The last error in the result of a job that was cancelled."""


class StoppedOnRequest(JobCancelled):
    """What middleware sees as a running job is cancelled."""


class JobDiscarded(BusError):
    """The last error in the result of a job that was discarded."""


class JobExpired(BusError):
    """The last error in the result of a job that did not start before it expired."""


def _delay(owner: str, value: float | timedelta | str) -> float:
    try:
        return values.delay(value)
    except ValueError as error:
        raise InvalidOption(f"The delay of {owner} {error}.") from None


class Retry(BusError):
    """Fail this attempt and choose when the next one starts: `raise djbus.Retry(30)`.

    Without a delay the task's back-off applies. It retries whatever `retry_on` says.
    """

    delay: float | None = None

    def __init__(self, delay: float | timedelta | str | None = None) -> None:
        super().__init__(delay)
        self.delay = None if delay is None else _delay("Retry", delay)

    def __str__(self) -> str:
        cause = f" after {type(self.__cause__).__name__}" if self.__cause__ else ""
        return f"The task asked for another attempt{cause}."


class Snooze(BusError):
    """Run this job again later, spending no attempt: `raise djbus.Snooze(30)`."""

    # The default is for a subclass whose `__init__` does not call this one.
    delay = 60.0

    def __init__(self, delay: float | timedelta | str) -> None:
        super().__init__(delay)
        self.delay = _delay("Snooze", delay)


class Abort(BusError):
    """Send this job to the dead-letter queue now: `raise djbus.Abort("card expired")`."""
