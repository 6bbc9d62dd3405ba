"""A subscriber: a task that takes an event, with the patterns of the topics that it wants."""

import re
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from datetime import datetime
from typing import Any, Unpack, cast

from django.apps import apps

from djbus import compat, conf
from djbus.conf import values
from djbus.events import topics
from djbus.events.other_backend import OtherBackend
from djbus.exceptions import InvalidOption
from djbus.limits.kinds import KINDS
from djbus.tasks import decorator, options, registry
from djbus.tasks.backend import Backend
from djbus.tasks.definition import AnyTask, Task, unchecked
from djbus.tasks.enqueueing import single
from djbus.tasks.parameters import Parameters, parameters_of
from djbus.tasks.serialization import stored
from djbus.tasks.serialization.event import Event

KIND = "subscriber"
# What a publisher needs to make a delivery. The other options are read by the worker.
_SHARED = ("queue_name", "priority", "keep", "expires", "labels", "on_interrupt", "aliases")
_ATTRIBUTE = re.compile(r"(?<!\{)\{event\.(\w+)")


def _takes(event: Event) -> None:
    """Templates call the parameter `event`, whatever a handler calls it."""


@dataclass(frozen=True, kw_only=True)
class Subscriber(Task[[Event], Any]):
    """What `@djbus.subscribe` makes."""

    patterns: tuple[str, ...]
    fixed_name: str | None = None
    shape = staticmethod(_takes)

    def __post_init__(self) -> None:
        super().__post_init__()
        if signature_error := Parameters(self.func, self.takes_context).signature_error(1):
            raise InvalidOption(
                f"The subscriber {self.name} must take one event: {signature_error}."
            )
        for limit in filter(None, (getattr(self, option) for option in KINDS)):
            if any(map(callable, vars(limit).values())):
                raise InvalidOption(
                    f"The {type(limit).__name__} of {self.name} has a function, which a publisher "
                    'in another project could not call. Use a template: "{event.payload[id]}".'
                )
        if self.unique and self.unique.on_conflict == "raise":
            raise InvalidOption(f'{self.name} cannot have on_conflict="raise": publish never does.')
        if isinstance(self.expires, datetime):
            raise InvalidOption(f"expires of the subscriber {self.name} must be a duration.")
        self._check_attributes()

    def _check_attributes(self) -> None:
        """A misspelt one would make every delivery dead."""
        known = [field.name for field in fields(Event)]
        keys = [limit.key or "" for option in KINDS if (limit := getattr(self, option))]
        for word in _ATTRIBUTE.findall(" ".join([*keys, *self.labels.values()])):
            if word not in known:
                raise InvalidOption(
                    f"A template of {self.name} reads {{event.{word}}}, which no event has. "
                    + values.suggestion(word, known)
                )

    @property
    def module_path(self) -> str:
        return self.fixed_name or super().module_path

    @property
    def name(self) -> str:
        return self.module_path

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.func(*args, **kwargs)

    def get_backend(self) -> compat.BaseTaskBackend:
        backend = super().get_backend()
        if isinstance(backend, Backend):
            return backend
        return cast("compat.BaseTaskBackend", OtherBackend(backend))

    def definition(self) -> dict[str, Any]:
        return _definition(self, ())


def _definition(task: AnyTask, handles: Sequence[str]) -> dict[str, Any]:
    limits = {option: vars(one) for option in KINDS if (one := getattr(task, option, None))}
    shared = {option: getattr(task, option) for option in _SHARED if hasattr(task, option)}
    # By this project's settings, not by those of whichever one publishes.
    attempts = getattr(task, "max_attempts", None) or conf.current().max_attempts
    patterns = list(getattr(task, "patterns", ()))
    whole = {"patterns": patterns, "max_attempts": attempts, **shared, **limits}
    if handles and (limits or shared.get("labels")):
        has_function = any(callable(part) for limit in limits.values() for part in limit.values())
        if has_function or parameters_of(task).names[:1] != ["event"]:
            raise InvalidOption(
                f"{task.module_path} is the on_failure of a subscriber, so its keys and labels "
                "must be templates over a parameter named event."
            )
    if handler := single.handler_of(task, handles):
        inner = _definition(handler, [*handles, task.module_path])
        whole["on_failure"] = {"name": handler.module_path, "definition": inner}
    return whole


def stand_in(name: str, definition: Mapping[str, Any]) -> Subscriber:
    """A subscriber that this code may not have, from its `definition`. It makes deliveries only."""
    known = {
        option: definition[option] for option in (*_SHARED, "max_attempts") if option in definition
    }
    for option in KINDS.keys() & definition.keys():
        known[option] = stored.rebuild(KINDS[option], definition[option])
    if handler := definition.get("on_failure"):
        known["on_failure"] = stand_in(handler["name"], handler["definition"])
    fixed = {"func": _takes, "backend": "default", "run_after": None, "takes_context": False}
    patterns = tuple(definition["patterns"])
    return unchecked(Subscriber, Subscriber, patterns=patterns, fixed_name=name, **fixed, **known)


def declared() -> list[Subscriber]:
    """Those that have been imported so far."""
    return [task for task in registry.declared() if isinstance(task, Subscriber)]


def other_paths() -> dict[str, list[str]]:
    """By name: the paths that also lead a worker to a subscriber, and may have been its name."""
    everyone = {one.name: one for one in declared()}
    found: dict[str, list[str]] = {name: [] for name in everyone}
    modules = {one.func.__module__ for one in everyone.values()}
    for app in apps.get_app_configs():
        modules |= {f"{app.name}.tasks", f"{app.name}.subscribers"}
    for module in sorted(modules):
        for word, value in list(getattr(sys.modules.get(module), "__dict__", {}).items()):
            path = f"{module}.{word}"
            if type(value) is Subscriber and value.name in found and path not in everyone:
                found[value.name].append(path)
    return found


def subscribe(
    *patterns: str | Sequence[str],
    name: str | None = None,
    takes_context: bool = False,
    **given: Unpack[options.TaskOptions],
) -> Callable[[Callable[..., Any]], Subscriber]:
    """Run a module-level function, as a job, for each event whose topic matches a pattern.

    @djbus.subscribe("orders.*.paid", queue_name="mail")
    def send_thanks(event: djbus.Event) -> None: ...
    """
    if not patterns or callable(patterns[0]):
        raise InvalidOption('subscribe() takes patterns, as in @djbus.subscribe("orders.*.paid").')
    try:
        part = "pattern"
        listed = (one if isinstance(one, list | tuple) else [one] for one in patterns)
        wanted = tuple(topics.read_pattern(pattern) for some in listed for pattern in some)
        if not wanted:
            raise ValueError("is missing")
        part = "name"
        named = {} if name is None else {"fixed_name": values.name(name)}
    except ValueError as error:
        raise InvalidOption(f"The {part} of subscribe() {error}.") from None

    def declare(handler: Callable[..., Any]) -> Subscriber:
        owner = f"@subscribe on {getattr(handler, '__qualname__', handler)}"
        clean = {**options.read(given, options.OF_DECORATOR, owner), **named}
        if isinstance(handler, Subscriber):
            made = replace(handler, patterns=(*wanted, *handler.patterns), **clean)
            registry.forget(handler)
        elif isinstance(handler, compat.Task):
            raise InvalidOption(
                f"{handler.module_path} is a task already. Remove its @task: "
                "@subscribe takes the same options."
            )
        else:
            clean = {**decorator.DJANGO_DEFAULTS, "takes_context": takes_context, **clean}
            made = Subscriber(func=handler, patterns=wanted, **clean)
        registry.note(made)
        return made

    return declare
