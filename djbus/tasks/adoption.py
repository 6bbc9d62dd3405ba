"""Any task as a `djbus.Task`, with the options that `TASK_OPTIONS` gives it."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, fields
from typing import Any

from djbus import conf
from djbus.exceptions import InvalidOption, UnknownTask
from djbus.tasks import options, task_options
from djbus.tasks.definition import AnyTask, OwnTask, Task, placed, placement, routing, unchecked


@dataclass(frozen=True, kw_only=True)
class _AdoptedTask(OwnTask):
    adopted: AnyTask
    # The tasks of the oldest backports lack this field.
    takes_context: bool = False
    is_typed = False

    @property
    def original(self) -> AnyTask:
        return self.adopted if self.unconfigured is None else self._placed_original

    @property
    def module_path(self) -> str:
        return self.adopted.module_path


def as_own(task: AnyTask) -> OwnTask:
    """Give a plain task of Django's the options of djbus, each with its default."""
    if isinstance(task, Task):
        return task
    adopted = object.__new__(_AdoptedTask)
    vars(adopted).update(adopted=task, labels={})
    for one in fields(task):
        object.__setattr__(adopted, one.name, getattr(task, one.name))
    return adopted


def adopt(task: AnyTask, queue_name: str | None = None, priority: int | None = None) -> OwnTask:
    """Give a task with all the options that apply to it, those of `TASK_OPTIONS` included.

    Call it wherever a task comes in from a project, and hand back only the task's `original`.
    Pass the queue and the priority of a job or an entry that has its own.
    """
    is_placed = queue_name is not None or priority is not None
    own = as_own(placed(task, queue_name, priority) if is_placed else task)
    if not conf.current().task_options or own.unconfigured or not own.is_configurable:
        return own
    declared, chosen = _given(own)
    chosen.update(placement(queue_name, priority))
    return _configured(own, declared, chosen)


def _given(task: OwnTask) -> tuple[dict[str, Any], dict[str, Any]]:
    """The options that the decorator gave, and those that `using` did."""
    from_decorator, from_using = task.from_decorator, task.from_using
    if isinstance(task, _AdoptedTask):
        # A plain task remembers neither, so only what differs shows.
        source: AnyTask = task
        with suppress(UnknownTask):
            source = routing.require().find(task.module_path)
        from_decorator = frozenset(["priority"] if source.priority else [])
        from_using = frozenset(
            one for one in ("queue_name", "priority") if getattr(task, one) != getattr(source, one)
        )
    declared = {one: getattr(task, one) for one in (*from_decorator, "labels")}
    chosen = {one: getattr(task, one) for one in from_using & options.JobOptions.__optional_keys__}
    labels = {key: text for key, text in task.labels.items() if f"labels.{key}" in from_using}
    return declared, {**chosen, "labels": labels}


def _configured(task: OwnTask, declared: Mapping[str, Any], chosen: Mapping[str, Any]) -> OwnTask:
    patterns = task_options.for_task(*task.paths)
    own = task_options.merge(declared, *(one.options for one in patterns), chosen)
    queues = task_options.for_queue(own.get("queue_name", task.queue_name).strip())
    if not patterns and not queues:
        return task
    changes = task_options.merge(*(one.options for one in queues), own)
    if changes.get("on_failure") in task.paths:
        # A broad entry also matches the handler that it names.
        changes["on_failure"] = task.on_failure
    made = unchecked(type(task), task, **changes, unconfigured=task)
    try:
        if bool(made.chunk) != bool(task.chunk):
            raise InvalidOption("Only the decorator can say whether a task runs in chunks.")
        made.check_options()
    except InvalidOption as error:
        places = " with ".join(one.place for one in (*queues, *patterns))
        raise InvalidOption(f"{places} does not fit {task.module_path}. {error}") from None
    return made
