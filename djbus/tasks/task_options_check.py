"""What the system check finds wrong with `DJBUS["TASK_OPTIONS"]`, given the project's tasks."""

from collections.abc import Iterator
from contextlib import suppress

from djbus import compat, conf
from djbus.conf import values
from djbus.exceptions import BusError, UnknownTask
from djbus.tasks import registry, routing, task_options
from djbus.tasks.adoption import adopt
from djbus.tasks.definition import OwnTask
from djbus.tasks.task_options import Entry


def inspect_entries() -> tuple[list[str], list[str]]:
    """Give a message for each fault, and one for each pattern that matches no task."""
    entries, faults = task_options.read(conf.current())
    if faults or not entries:
        return faults, []
    patterns = [entry for entry in entries if not entry.is_for_queue]
    for entry in patterns:
        _import_module_of(entry)
    tasks = registry.imported()
    paths = sorted({path for task in tasks for path in task.paths})
    unmatched = [_matches_nothing(entry, paths) for entry in patterns if not entry.matches(paths)]
    return [*_missing_handlers(entries), *_misfits(tasks)], unmatched


def _import_module_of(entry: Entry) -> None:
    """A pattern may name a module of tasks that discovery does not import."""
    with suppress(UnknownTask):
        registry.at(entry.key.partition("*")[0])


def _matches_nothing(entry: Entry, paths: list[str]) -> str:
    hint = values.suggestion(entry.key, paths) if paths else ""
    if not hint.startswith("Did you mean"):
        hint = 'A key is a task\'s dotted path, a pattern such as "shop.*", or "queue:<name>".'
    return f"{entry.place} matches no task. {hint}"


def _missing_handlers(entries: list[Entry]) -> Iterator[str]:
    for entry in entries:
        if isinstance(path := entry.options.get("on_failure"), str):
            try:
                registry.resolve(path)
            except UnknownTask as error:
                yield f'{entry.place}["on_failure"] names no task: {error}'


def _misfits(tasks: list[OwnTask]) -> Iterator[str]:
    for task in tasks:
        try:
            if (own := adopt(task)).unconfigured:
                routing.validate(own.original)
        except compat.InvalidTask as error:
            yield f'DJBUS["TASK_OPTIONS"] does not fit {task.module_path}. {error}'
        except BusError as error:
            yield str(error)
