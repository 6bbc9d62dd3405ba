"""What `using()` changed about a task, as stored text, and the task again from that text."""

import sys
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any

from django.utils.module_loading import import_string

from djbus.conf.backoff import Backoff
from djbus.exceptions import InvalidOption, UnknownTask
from djbus.limits.kinds import KINDS
from djbus.store import facts
from djbus.tasks import error_classes
from djbus.tasks.adoption import as_own
from djbus.tasks.definition import AnyTask, OwnTask, Task, unchecked
from djbus.tasks.options import JobOptions, names
from djbus.tasks.serialization import codec

# The queue and the priority are columns of the job. The order must stay, as a recurring entry
# whose text changes starts afresh.
_STORED = [
    option
    for option in dict.fromkeys(["backend", "run_after", "delay", *JobOptions.__annotations__])
    if option not in ("queue_name", "priority")
]


def _options(task: OwnTask) -> dict[str, Any]:
    task = task.unconfigured or task
    return {name: getattr(task, "start_delay" if name == "delay" else name) for name in _STORED}


def pack(task: OwnTask, declared: OwnTask, labels: Mapping[str, str] | None = None) -> str | None:
    """Nothing from `TASK_OPTIONS` is stored. `labels` has texts to store for the task's own."""
    own, as_declared = _options(task), _options(declared)
    if labels:
        own["labels"] = {key: labels[key] for key in own["labels"]}
    # A value that repeats the decorator's must still win over the setting's in the worker.
    insisted = task.from_using if task.unconfigured else ()
    changes = {
        name: value for name, value in own.items() if value != as_declared[name] or name in insisted
    }
    if task.backend != "default":
        changes["backend"] = task.backend
    if handler := changes.get("on_failure"):
        changes["on_failure"] = handler if isinstance(handler, str) else handler.module_path
    if changes.get("backoff"):
        changes["backoff"] = asdict(changes["backoff"])
    for option in filter(changes.get, error_classes.OPTIONS):
        changes[option] = [_path(one, option, task) for one in changes[option]]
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
    """A key or size function that was given to `using()`, imported only when it is called."""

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


def _path(error_class: error_classes.ErrorClass, option: str, task: AnyTask) -> str:
    if isinstance(error_class, str):
        return error_class
    path = f"{error_class.__module__}:{error_class.__qualname__}"
    if error_class.__module__ in sys.modules and "<locals>" not in path:
        return path
    raise InvalidOption(
        f"{option} in {task.module_path}.using() names {path}, which a worker cannot import."
    )


def _error_class(path: str, option: str) -> type[BaseException]:
    try:
        return error_classes.load(path)
    except ValueError:
        name = path.replace(":", ".")
        raise UnknownTask(
            f"The job's {option} names {name}, which this code does not have."
        ) from None


def apply(declared: AnyTask, text: str | None) -> AnyTask:
    options, _ = facts.separate(text, None)
    if options is None:
        return declared
    changes = codec.decode(options)
    if changes.get("backoff"):
        changes["backoff"] = codec.rebuild(Backoff, changes["backoff"])
    for option in error_classes.OPTIONS:
        if changes.get(option) is not None:
            changes[option] = tuple(_error_class(path, option) for path in changes[option])
    for option in filter(changes.get, KINDS):
        parts: dict[str, Any] = {
            name: _Function(part[0]) if isinstance(part, list) and part else part
            for name, part in changes[option].items()
        }
        changes[option] = codec.rebuild(KINDS[option], parts)
    if "delay" in changes:
        changes["start_delay"] = changes.pop("delay")
    if not isinstance(declared, Task) and changes.keys() <= {one.name for one in fields(declared)}:
        return unchecked(type(declared), declared, **changes)
    # If the function has since become a plain task of Django's, the job still keeps its options.
    own = as_own(declared)
    added = dict(changes.get("labels", {}).items() - own.labels.items())
    chosen = frozenset(names({**changes, "labels": added}))
    return unchecked(type(own) if own is declared else Task, own, **changes, from_using=chosen)
