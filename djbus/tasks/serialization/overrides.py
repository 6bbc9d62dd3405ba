"""What `using()` changed about a task, as stored text, and the task again from that text."""

import json
import sys
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any

from django.utils.module_loading import import_string

from djbus.conf.backoff import Backoff
from djbus.exceptions import InvalidOption, UnknownTask
from djbus.limits.kinds import KINDS
from djbus.tasks.definition import AnyTask, Task, unchecked
from djbus.tasks.serialization import codec, stored

# The queue and the priority are columns of the job.
_STORED = (
    "backend",
    "run_after",
    "delay",
    "max_attempts",
    "backoff",
    "retry_on",
    "atomic",
    "keep",
    "labels",
    "expires",
    "timeout",
    "on_interrupt",
    "on_failure",
    *KINDS,
)
# Beside the options: what made the job, if that was a deploy or recurring entry.
_ORIGIN = "origin"
# And for a callback or an `on_failure`, the batch or the job that it is about.
_ABOUT = "about"
# And for a traced job, its W3C `traceparent`, with any `tracestate` after a space.
_TRACE = "trace"


def pack(task: AnyTask, declared: AnyTask) -> str | None:
    changes: dict[str, Any] = {
        name: getattr(task, name)
        for name in _STORED
        if getattr(task, name, None) != getattr(declared, name, None) and hasattr(task, name)
    }
    if task.backend != "default":
        changes["backend"] = task.backend
    if handler := changes.get("on_failure"):
        changes["on_failure"] = getattr(handler, "module_path", handler)
    if changes.get("backoff"):
        changes["backoff"] = asdict(changes["backoff"])
    if changes.get("retry_on"):
        changes["retry_on"] = [_path(error_class, task) for error_class in changes["retry_on"]]
    for option in filter(changes.get, KINDS):
        parts = vars(changes[option]).items()
        changes[option] = {name: _named(part) if callable(part) else part for name, part in parts}
    try:
        return codec.encode(changes, typed=True, limit=2**16) if changes else None
    except codec.Refusal:
        raise InvalidOption(f"The options of {task.module_path} cannot be stored.") from None


def _named(function: Any) -> list[str]:
    if isinstance(function, _Function):
        return [function.path]
    return [f"{function.__module__}.{getattr(function, '__qualname__', type(function).__name__)}"]


@dataclass(frozen=True)
class _Function:
    """A key or size function that was given to `using()`. Only a new draft of the job needs it."""

    path: str

    def load(self) -> Callable[..., object]:
        try:
            function: Callable[..., object] = import_string(self.path)
        except ImportError:
            raise ImportError(f"using() gave it {self.path}, which cannot be imported") from None
        return function

    def __call__(self, *args: Any, **kwargs: Any) -> object:
        return self.load()(*args, **kwargs)


def loaded(function: Callable[..., object]) -> Callable[..., object]:
    return function.load() if isinstance(function, _Function) else function


def _path(error_class: type, task: AnyTask) -> str:
    path = f"{error_class.__module__}:{error_class.__qualname__}"
    if error_class.__module__ in sys.modules and "<locals>" not in path:
        return path
    raise InvalidOption(
        f"retry_on in {task.module_path}.using() names {path}, which a worker cannot import."
    )


def _error_class(path: str) -> type[BaseException]:
    module, _, name = path.partition(":")
    outer, *inner = name.split(".")
    try:
        found = import_string(f"{module}.{outer}")
        for attribute in inner:
            found = getattr(found, attribute)
    except (ImportError, AttributeError):
        found = None
    if isinstance(found, type) and issubclass(found, BaseException):
        return found
    raise UnknownTask(f"The job retries on {module}.{name}, which this code does not have.")


def with_origin(text: str | None, origin: Mapping[str, object]) -> str:
    return codec.encode({**codec.decode(text or "{}"), _ORIGIN: origin}, typed=True, limit=2**17)


def origin_of(text: str | None) -> Mapping[str, Any]:
    origin: Mapping[str, Any] = codec.decode(text).get(_ORIGIN, {}) if text else {}
    return origin


def about(text: str | None) -> Mapping[str, Any]:
    facts: Mapping[str, Any] = codec.decode(text).get(_ABOUT, {}) if text else {}
    return facts


def with_trace(text: str | None, trace: str) -> str:
    return json.dumps({**json.loads(text), _TRACE: trace} if text else {_TRACE: trace})


def without_trace(text: str) -> str | None:
    """The same text for jobs that differ only in their traces."""
    if f'"{_TRACE}"' not in text:
        return text
    changes = json.loads(text)
    changes.pop(_TRACE, None)
    return json.dumps(changes) if changes else None


def trace_of(text: str | None) -> str | None:
    return json.loads(text).get(_TRACE) if text and f'"{_TRACE}"' in text else None


def trace_id(text: str | None) -> str | None:
    return trace[3:35] if (trace := trace_of(text)) else None


def apply(declared: AnyTask, text: str | None) -> AnyTask:
    if text is None:
        return declared
    changes = codec.decode(text)
    changes.pop(_ORIGIN, None)
    changes.pop(_ABOUT, None)
    changes.pop(_TRACE, None)
    if changes.get("backoff"):
        changes["backoff"] = stored.rebuild(Backoff, changes["backoff"])
    if "retry_on" in changes and changes["retry_on"] is not None:
        changes["retry_on"] = tuple(map(_error_class, changes["retry_on"]))
    for option in filter(changes.get, KINDS):
        parts: dict[str, Any] = {
            name: _Function(part[0]) if isinstance(part, list) and part else part
            for name, part in changes[option].items()
        }
        changes[option] = stored.rebuild(KINDS[option], parts)
    known = {one.name for one in fields(declared)}
    if known.issuperset(changes):
        return unchecked(type(declared), declared, **changes)
    # The function has since been declared with Django's decorator, but the job keeps its options.
    plain = {name: getattr(declared, name) for name in known}
    return unchecked(Task, Task, **{"labels": {}, **plain, **changes})
