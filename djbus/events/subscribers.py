"""A subscriber: a task that takes an event, with the patterns of the topics that it wants."""

import re
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING, Any, Generic, TypeVar, Unpack

from asgiref.sync import sync_to_async
from django.apps import apps

from djbus import compat, conf
from djbus.conf import values
from djbus.events import topics
from djbus.exceptions import InvalidOption
from djbus.limits.kinds import KINDS, Chunk
from djbus.tasks import options, registry, results
from djbus.tasks.definition import DJANGO_DEFAULTS, OwnTask, Task, undeclared
from djbus.tasks.enqueueing import single
from djbus.tasks.function_like import freeze_only_fields
from djbus.tasks.options import read_option
from djbus.tasks.parameters import Parameters, item_parameters_of, parameters_of
from djbus.tasks.serialization import codec
from djbus.tasks.serialization.tags import Event

Handler = TypeVar("Handler", bound=Callable[..., Any])
KIND = "subscriber"
# What a publisher needs to make a delivery. The other options are read by the worker.
_SHARED = ("queue_name", "priority", "keep", "expires", "labels", "on_interrupt", "aliases")
_ATTRIBUTE = re.compile(r"(?<!\{)\{event\.(\w+)")


def _takes_event(event: Event) -> None:
    """Templates call the parameter `event`, whatever a handler calls it."""


@freeze_only_fields
@dataclass(frozen=True, kw_only=True)
class Subscriber(Task[[Event], Any]):
    """What `@djbus.subscribe` makes."""

    patterns: tuple[str, ...]
    fixed_name: str | None = None
    is_subscriber = True

    def check_options(self) -> None:
        super().check_options()
        if signature_error := Parameters(self.func, self.takes_context).signature_error(1):
            raise InvalidOption(
                f"The subscriber {self.name} must take one event: {signature_error}."
            )
        for limit in self.limits.values():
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
        """Refuse a misspelt attribute in a template, which would make every delivery dead."""
        known = [field.name for field in fields(Event)]
        keys = [limit.key for limit in self.limits.values() if isinstance(limit.key, str)]
        for word in _ATTRIBUTE.findall(" ".join([*keys, *self.labels.values()])):
            if word not in known:
                raise InvalidOption(
                    f"A template of {self.name} reads {{event.{word}}}, which no event has. "
                    + values.suggestion(word, known)
                )

    @property
    def parameters(self) -> Parameters:
        if self.chunk:
            return item_parameters_of(self.func, "event")
        return parameters_of(_takes_event, False)

    @property
    def module_path(self) -> str:
        return self.fixed_name or super().module_path

    @property
    def name(self) -> str:
        return self.module_path

    def get_result(self, result_id: str) -> "compat.TaskResult[..., Any]":
        """Deliveries, whose ids are numbers, are in PostgreSQL whichever backend `TASKS` names."""
        if not str(result_id).isdecimal():
            return super().get_result(result_id)
        result = results.load(result_id)
        if result.task.func != self.func:
            found = result.task.module_path
            raise compat.TaskResultMismatch(f"Task does not match (received {found!r})")
        return result

    async def aget_result(self, result_id: str) -> "compat.TaskResult[..., Any]":
        return await sync_to_async(self.get_result)(result_id)

    def definition(self) -> dict[str, Any]:
        return _definition(self, ())


class _Registered(Subscriber):
    """A subscriber as a `runbus` declared it in the database."""

    is_configurable = False


if TYPE_CHECKING:

    class SubscriberOf(Subscriber, Generic[Handler]):
        __call__: Handler


def _definition(task: OwnTask, handles: Sequence[str]) -> dict[str, Any]:
    limits = {option: vars(limit) for option, limit in task.limits.items()}
    shared = {option: getattr(task, option) for option in _SHARED}
    # The default is that of this project, not of whichever one publishes.
    attempts = task.max_attempts or conf.current().max_attempts
    patterns = list(task.patterns) if isinstance(task, Subscriber) else []
    whole = {"patterns": patterns, "max_attempts": attempts, **shared, **limits}
    is_keyless_chunk = limits.keys() == {"chunk"} and limits["chunk"]["key"] is None
    if handles and ((limits and not is_keyless_chunk) or shared.get("labels")):
        has_function = any(callable(part) for limit in limits.values() for part in limit.values())
        if has_function or task.parameters.names[:1] != ["event"]:
            raise InvalidOption(
                f"{task.module_path} is the on_failure of a subscriber, so its keys and labels "
                "must be templates over a parameter named event."
            )
    if handler := single.handler_of(task, handles):
        inner = _definition(handler, [*handles, task.module_path])
        whole["on_failure"] = {"name": handler.module_path, "definition": inner}
    return whole


def from_definition(name: str, definition: Mapping[str, Any]) -> Subscriber:
    """Make a subscriber that this code may not have. It can build deliveries but not run them."""
    known = {
        option: definition[option] for option in (*_SHARED, "max_attempts") if option in definition
    }
    for option in KINDS.keys() & definition.keys():
        known[option] = codec.rebuild(KINDS[option], definition[option])
    if handler := definition.get("on_failure"):
        known["on_failure"] = from_definition(handler["name"], handler["definition"])
    patterns = tuple(definition["patterns"])
    return undeclared(_Registered, func=_takes_event, patterns=patterns, fixed_name=name, **known)


def declared() -> list[Subscriber]:
    """The subscribers that have been imported so far."""
    return [task for task in registry.declared() if isinstance(task, Subscriber)]


def other_paths() -> dict[str, list[str]]:
    """For each subscriber, the other paths that import it. It may have had one as its name."""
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
    chunk: Chunk | None = None,
    **given: Unpack[options.TaskOptions],
) -> "Callable[[Handler], SubscriberOf[Handler]]":
    """Run a module-level function, as a job, for each event whose topic matches a pattern.

    @djbus.subscribe("orders.*.paid", queue_name="mail")
    def send_thanks(event: djbus.Event) -> None: ...
    """
    if not patterns or callable(patterns[0]):
        raise InvalidOption('subscribe() takes patterns, as in @djbus.subscribe("orders.*.paid").')
    listed = (one if isinstance(one, list | tuple) else [one] for one in patterns)
    read = partial(read_option, "The pattern of subscribe()", topics.read_pattern)
    if not (wanted := tuple(read(pattern) for some in listed for pattern in some)):
        raise InvalidOption("The pattern of subscribe() is missing.")
    named = {}
    if name is not None:
        named["fixed_name"] = read_option("The name of subscribe()", values.name, name)

    def declare(handler: Callable[..., Any]) -> Any:
        owner = f"@subscribe on {getattr(handler, '__qualname__', handler)}"
        clean = {**options.read({**given, "chunk": chunk}, options.OF_DECORATOR, owner), **named}
        clean["from_decorator"] = frozenset(clean).union(getattr(handler, "from_decorator", ()))
        if isinstance(handler, Subscriber):
            made = replace(handler, patterns=(*wanted, *handler.patterns), **clean)
            registry.forget(handler)
        elif compat.is_task(handler):
            raise InvalidOption(
                f"{handler.module_path} is a task already. Remove its @task: "
                "@subscribe takes the same options."
            )
        else:
            clean = {**DJANGO_DEFAULTS, "takes_context": takes_context, **clean}
            made = Subscriber(func=handler, patterns=wanted, **clean)
        registry.register(made)
        return made

    return declare
