"""`DJBUS["TASK_OPTIONS"]`: options for the tasks that a pattern matches, and a queue's defaults."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import MISSING, fields
from functools import lru_cache, partial
from typing import Any, NamedTuple

from django.utils.module_loading import import_string

from djbus import conf
from djbus.conf import reading, values
from djbus.conf.backoff import Backoff
from djbus.conf.patterns import QueuePatterns
from djbus.conf.schema import Settings
from djbus.exceptions import InvalidOption, NotConfigured
from djbus.limits.kinds import KINDS, Fair
from djbus.tasks import error_classes, options

_QUEUE = "queue:"
_MAIL = "djbus.contrib.mail.tasks.deliver"
_PATH = re.compile(r"(?!\d)\w+(\.(?!\d)\w+)+")


class Entry(NamedTuple):
    key: str
    patterns: QueuePatterns
    options: Mapping[str, Any]

    @property
    def place(self) -> str:
        return _place(self.key)

    @property
    def is_for_queue(self) -> bool:
        return self.key.startswith(_QUEUE)

    def matches(self, names: Iterable[str]) -> bool:
        return any(map(self.patterns.match, names))


def _place(key: object) -> str:
    return f'DJBUS["TASK_OPTIONS"]["{key}"]'


def _function(value: object) -> object:
    """Import a dotted path. Anything else, such as a template or a number, stays as it is."""
    if not isinstance(value, str) or not _PATH.fullmatch(value):
        return value
    try:
        function = import_string(value)
    except ImportError as error:
        raise ValueError(f"names {value!r}, which cannot be imported: {error}") from None
    if not callable(function):
        raise ValueError(f"names {value!r}, which is not a function")
    return function


def _limit(option: str, value: object) -> object:
    """Read a limit, which settings may also spell as a dict of its arguments."""
    kind = KINDS[option]
    if kind is Fair and isinstance(value, str):
        value = {"key": value}
    if isinstance(value, Mapping):
        known = {one.name: one.default for one in fields(kind)}
        for name in value:
            if name not in known:
                raise ValueError(f"has no {name!r}. {values.suggestion(name, known)}")
        for name, default in known.items():
            if default is MISSING and name not in value:
                raise ValueError(f"needs {name!r}")
        arguments: dict[str, Any] = {name: _function(part) for name, part in value.items()}
        try:
            value = kind(**arguments)
        except InvalidOption as error:
            raise ValueError(f"is refused: {error}") from None
    return options.OF_DECORATOR[option](value)


def _refused(advice: str) -> Callable[[object], object]:
    def refuse(value: object) -> object:
        raise ValueError(f"cannot be set here. {advice}")

    return refuse


_OF_PATTERN: reading.Readers = {
    **{option: _refused("Set it on the decorator.") for option in options.OF_DECORATOR},
    **{option: _refused("Set it for each job, with using().") for option in options.OF_USING},
    **{option: options.OF_USING[option] for option in options.JobOptions.__annotations__},
    **{option: partial(_limit, option) for option in KINDS},
    **dict.fromkeys(error_classes.OPTIONS, error_classes.read_and_load),
    "backend": _refused("These options are for the tasks that reach djbus's backend."),
    "manual": values.flag,
    "queue_name": values.name,
    "priority": lambda value: values.whole(value, -100, 100),
}
_OF_QUEUE = {**_OF_PATTERN, "queue_name": _refused("Move tasks with a pattern of their paths.")}


def read(settings: Settings) -> tuple[list[Entry], list[str]]:
    """Give the entries from the broadest to the narrowest, and a message for each fault."""
    entries: list[Entry] = []
    faults: list[str] = []
    for given, raw in settings.task_options.items():
        try:
            key = values.name(given)
            pattern = values.name(key.removeprefix(_QUEUE))
        except ValueError as error:
            faults.append(f"The key of {_place(given)} {error}.")
            continue
        if isinstance(raw, Mapping):
            raw = {option: value for option, value in raw.items() if value is not None}
        backoff: Callable[[object], Backoff] = partial(
            reading.backoff, f'{_place(key)}["backoff"]', faults
        )
        readers = {**(_OF_QUEUE if key.startswith(_QUEUE) else _OF_PATTERN), "backoff": backoff}
        clean = reading.section(_place(key), raw, readers, faults)
        entries.append(Entry(key, QueuePatterns([pattern]), clean))
    entries.sort(key=lambda one: ("*" not in one.key, len(one.key.replace("*", ""))))
    return entries, faults


@lru_cache(maxsize=1)
def _entries(settings: Settings) -> list[Entry]:
    entries, faults = read(settings)
    if faults:
        raise NotConfigured(" ".join(faults))
    return entries


@lru_cache(maxsize=4096)
def _matching(settings: Settings, *names: str, of_queue: bool) -> tuple[Entry, ...]:
    entries = _entries(settings)
    return tuple(one for one in entries if one.is_for_queue == of_queue and one.matches(names))


def for_task(*names: str) -> tuple[Entry, ...]:
    """The patterns that match any of a task's names, from the broadest to the narrowest."""
    found = _matching(conf.current(), *names, of_queue=False)
    if _MAIL in names:
        # A rollback would forget who has the message, and the retry would send it to them again.
        return tuple(one._replace(options={**one.options, "atomic": False}) for one in found)
    return found


def for_queue(name: str) -> tuple[Entry, ...]:
    return _matching(conf.current(), name, of_queue=True)


def merge(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Take each option, and each label, from the last layer that has it."""
    merged = {option: value for layer in layers for option, value in layer.items()}
    labels = {key: text for layer in layers for key, text in layer.get("labels", {}).items()}
    return {**merged, "labels": labels}
