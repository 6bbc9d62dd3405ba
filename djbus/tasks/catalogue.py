"""Each task and its options in words, for the pages, which never import a task."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import fields, is_dataclass

from djbus import compat
from djbus.store.fleet.declarations import Declared
from djbus.tasks import options
from djbus.tasks.definition import OwnTask
from djbus.tasks.serialization import redaction
from djbus.tasks.serialization.errors import storable

KIND = "task"
_LONGEST = 300
_DURATIONS = ("timeout", "keep", "expires")
_UNSAID = {"priority": 0, "backend": "default", "on_interrupt": "rerun", "aliases": ()}


def declarations(imported: Iterable[OwnTask]) -> Iterator[Declared]:
    for path, task in sorted({task.module_path: task for task in imported}.items()):
        definition = {
            "queue_name": task.queue_name,
            "is_subscriber": task.is_subscriber,
            "is_manual": task.is_manual,
            "options": [[name, storable(text, _LONGEST)] for name, text in _options(task)],
        }
        yield Declared(KIND, path, definition)


def _options(task: OwnTask) -> Iterator[tuple[str, str]]:
    """The options that differ from their defaults, `TASK_OPTIONS` included."""
    for name in options.OF_DECORATOR:
        value = getattr(task, name, None)
        if value is None or value is False or value == {} or value == _UNSAID.get(name):
            continue
        if name in _DURATIONS and isinstance(value, int | float):
            yield name, _span(value)
        elif name != "queue_name":
            yield name, _written(value)


def _span(seconds: float) -> str:
    """Write a duration exactly, as an option would take it."""
    for unit, size in (("d", 86_400), ("h", 3600), ("m", 60)):
        if seconds and seconds % size == 0:
            return f"{seconds / size:.10g}{unit}"
    return f"{seconds:.10g}s"


def _written(value: object) -> str:
    """Write a value alike in every process, as an address in it would make a new declaration."""
    if compat.is_task(value):
        return value.module_path
    if isinstance(value, Mapping):
        labels = sorted(redaction.labels(value).items())
        return "{" + ", ".join(f"{key!r}: {text!r}" for key, text in labels) + "}"
    if isinstance(value, set | frozenset):
        return _written(sorted(map(str, value)))
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_written, value))}]"
    if callable(value):
        return str(getattr(value, "__name__", type(value).__name__))
    if is_dataclass(value):
        parts = (
            f"{one.name}={_written(part)}"
            for one in fields(value)
            if one.init and (part := getattr(value, one.name)) != one.default
        )
        return f"{type(value).__name__}({', '.join(parts)})"
    return f"{value:.10g}" if isinstance(value, float) else str(value)
