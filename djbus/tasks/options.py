"""The options of `djbus.task` and `using`, and how each is read."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from itertools import islice
from typing import Any, Literal, TypedDict, TypeVar

from django.utils import timezone

from djbus import compat
from djbus.conf import reading, values
from djbus.conf.backoff import Backoff
from djbus.conf.reading import MOST_ATTEMPTS, Readers
from djbus.exceptions import InvalidOption
from djbus.limits.kinds import Chunk, Concurrency, Fair, Limit, Ordered, RateLimit, Unique
from djbus.store.unkept import Evidence
from djbus.tasks import error_classes
from djbus.tasks.error_classes import ErrorClass

T = TypeVar("T")
Duration = float | timedelta | str
MOST_DEPENDENCIES = 1_000_000


class Unkept(str):
    """The id of a job that leaves no row when it succeeds, as its task has `keep=0`."""

    evidence: Evidence


class JobOptions(TypedDict, total=False):
    """What both the decorator and `using` take."""

    priority: int | None
    queue_name: str | None
    backend: str | None
    max_attempts: int | None
    backoff: Backoff | Duration | None
    retry_on: ErrorClass | Sequence[ErrorClass] | None
    discard_on: ErrorClass | Sequence[ErrorClass] | None
    atomic: bool | None
    keep: Duration | None
    labels: Mapping[str, object] | None
    expires: Duration | datetime | None
    timeout: Duration | None
    on_interrupt: Literal["rerun", "dead"] | None
    on_failure: "compat.Task[..., Any] | str | Literal[False] | None"
    unique: Unique | bool | None
    concurrency: Concurrency | Literal[False] | None
    rate_limit: RateLimit | Literal[False] | None
    ordered: Ordered | bool | None
    fair: Fair | str | Callable[..., object] | Literal[False] | None


class TaskOptions(JobOptions, total=False):
    aliases: str | Sequence[str] | None
    manual: bool | None


def _labels(value: object) -> dict[str, str]:
    if not isinstance(value, Mapping):
        raise values.refusal("a dict of names and templates", value)
    return {values.name(key): str(text) for key, text in value.items() if text is not None}


def _handler(value: object) -> object:
    if value is False or compat.is_task(value):
        return value or None
    if isinstance(value, str):
        return values.name(value)
    raise values.refusal("a task or its dotted path", value)


def _after(value: object) -> tuple[str | int, ...]:
    is_many = isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)
    jobs = islice(value, MOST_DEPENDENCIES + 1) if is_many else [value]  # type: ignore[call-overload]
    found = tuple(map(_reference, jobs))
    if len(found) > MOST_DEPENDENCIES:
        raise ValueError(f"has more than {MOST_DEPENDENCIES:,} jobs. Use djbus.batch() for so many")
    return found


def _reference(job: object) -> str | int:
    """Keep only the id, or each result of a chain would keep all the earlier ones in memory."""
    if isinstance(job, compat.TaskResult):
        is_unkept = getattr(job.task, "keep", None) == 0 and job.id.isdecimal()
        if not (is_unkept and (at := job.enqueued_at)):
            return job.id
        if timezone.is_naive(at):
            at = timezone.make_aware(at, timezone.get_default_timezone())
        reference = Unkept(job.id)
        reference.evidence = Evidence(int(job.id), at, getattr(job, "_writer", None))
        return reference
    if isinstance(job, str) or type(job) is int:
        return job
    raise values.refusal("results of enqueue() or their ids", job)


def _limit(kind: type[Limit], example: str) -> Callable[[object], Limit | None]:
    """Make the reader of a limit, for which False removes the limit that the task declares."""

    def read(value: object) -> Limit | None:
        if value is True and issubclass(kind, Unique | Ordered):
            return kind()
        if value is False or isinstance(value, kind):
            return value or None
        raise values.refusal(f"a djbus.{kind.__name__}, such as {kind.__name__}({example})", value)

    return read


def _fair(value: object) -> Limit | None:
    is_key = isinstance(value, str) or (callable(value) and value is not Fair)
    return _limit(Fair, '"{tenant_id}"')(Fair(value) if is_key else value)  # type: ignore[arg-type]


_SHARED: Readers = {
    # Django's own options, which the backend validates.
    "priority": lambda value: value,
    "queue_name": lambda value: value,
    "backend": lambda value: value,
    "max_attempts": lambda value: values.whole(value, 1, MOST_ATTEMPTS),
    "backoff": Backoff.of,
    **dict.fromkeys(error_classes.OPTIONS, error_classes.read),
    "atomic": values.flag,
    "keep": values.duration,
    "labels": _labels,
    "timeout": reading.timeout,
    "on_interrupt": lambda value: values.choice(value, "rerun", "dead"),
    "on_failure": _handler,
    "unique": _limit(Unique, '"receipt:{order_id}"'),
    "concurrency": _limit(Concurrency, "2"),
    "rate_limit": _limit(RateLimit, "100, per=60"),
    "ordered": _limit(Ordered, '"order:{order_id}"'),
    "fair": _fair,
    "expires": lambda value: value if isinstance(value, datetime) else values.delay(value),
}
OF_DECORATOR: Readers = {
    **_SHARED,
    "takes_context": values.flag,
    "aliases": values.names,
    "manual": values.flag,
    "chunk": _limit(Chunk, "100, wait=2"),
}
OF_USING: Readers = {
    **_SHARED,
    **dict.fromkeys(error_classes.OPTIONS, error_classes.read_and_load),
    "run_after": lambda value: value,
    "delay": values.delay,
    "after": _after,
}


def read(options: Mapping[str, object], readers: Readers, owner: str) -> dict[str, Any]:
    """The clean values of the options that were given. None means "not given"."""
    clean = {}
    for key, value in options.items():
        if key not in readers:
            raise InvalidOption(f"{owner} has no option {key!r}. {_advice(key, readers)}")
        if value is not None:
            clean[key] = read_option(f"{key} of {owner}", readers[key], value)
    return clean


def names(clean: Mapping[str, Any]) -> list[str]:
    """The names of these options, and "labels.<key>" for each of their labels."""
    return [*clean, *(f"labels.{key}" for key in clean.get("labels", ()))]


def read_option(subject: str, reader: Callable[..., T], *given: Any) -> T:
    """Call a reader such as those of `conf.values`, and raise its refusal as InvalidOption."""
    try:
        return reader(*given)
    except ValueError as error:
        raise InvalidOption(f"{subject} {error}.") from None


def _advice(key: str, readers: Readers) -> str:
    if key in OF_USING:
        return f"Set it for each job, with .using({key}=...)."
    if key in OF_DECORATOR:
        return "Set it on the decorator."
    return values.suggestion(key, readers)
