"""Reading deploy and recurring entries from the settings, each with the call that it makes."""

import json
from collections.abc import Mapping
from typing import Any

from djbus import compat
from djbus.conf import reading, values
from djbus.exceptions import BusError
from djbus.tasks import commands, registry, routing
from djbus.tasks.adoption import adopt
from djbus.tasks.definition import OwnTask, unchecked
from djbus.tasks.entries.stored_call import StoredCall
from djbus.tasks.serialization import payloads
from djbus.tasks.serialization.errors import storable


def _args(value: object) -> list[object]:
    if isinstance(value, str | list | tuple):
        return [value] if isinstance(value, str) else list(value)
    raise values.refusal("a list", value)


def _kwargs(value: object) -> dict[str, object]:
    if isinstance(value, Mapping) and all(isinstance(name, str) for name in value):
        return dict(value)
    raise values.refusal("a dict whose keys are strings", value)


def description(value: object) -> str:
    return storable(" ".join(str(value).split()), 1000)


_READERS: reading.Readers = {
    "task": values.name,
    "command": commands.words_of,
    "args": _args,
    "kwargs": _kwargs,
    "queue_name": values.name,
    "priority": lambda value: values.whole(value, -100, 100),
    "expires": values.duration,
    "description": description,
}


def place_of(setting: str, key: object) -> str:
    """A name in lower case is another library's setting, and no key of `DJBUS`."""
    return f'DJBUS["{setting}"]["{key}"]' if setting.isupper() else f'{setting}["{key}"]'


def read(
    setting: str,
    raw: Mapping[object, object],
    own: reading.Readers,
    faults: list[str],
    *,
    outline: bool = False,
) -> dict[str, dict[str, Any]]:
    """Give the values of each valid entry, in key order. `own` reads this kind's other keys.

    With `outline`, no task is imported, and the calls have no arguments.
    """
    valid: dict[str, dict[str, Any]] = {}
    seen = set()
    for given, entry in raw.items():
        place, before = place_of(setting, given), len(faults)
        try:
            key = values.name(given)
        except ValueError as error:
            faults.append(f"The key of {place} {error}.")
            continue
        if key in seen:
            faults.append(f"{place} repeats the key {key!r}.")
        seen.add(key)
        if isinstance(entry, Mapping):
            entry = {name: value for name, value in entry.items() if value is not None}
        clean = reading.section(place, entry, {**_READERS, **own}, faults)
        if len(faults) == before:
            try:
                call = _call(clean, outline)._asdict()
            except (ValueError, BusError, compat.InvalidTask) as error:
                faults.append(f"{place} {error}{'' if str(error)[-1] in '.?' else '.'}")
                continue
            rest = {name: value for name, value in clean.items() if name in own}
            valid[key] = {"call": call, "description": clean.get("description", ""), **rest}
    return dict(sorted(valid.items()))


def _call(entry: Mapping[str, Any], outline: bool) -> StoredCall:
    if ("task" in entry) == ("command" in entry):
        how_many = 'both "task" and' if "task" in entry else 'neither "task" nor'
        raise ValueError(f'has {how_many} "command"; give one of them')
    args, kwargs = entry.get("args", []), entry.get("kwargs", {})
    task: OwnTask = commands.run_command
    if outline:
        name = json.dumps(entry.get("command", [])[:1])
        return StoredCall(entry.get("task", task.module_path), f"[{name},{{}}]")
    if "command" in entry:
        args = [*entry["command"], *map(str, args)]
        commands.check(args, kwargs)
    else:
        try:
            task = adopt(registry.resolve(entry["task"]))
        except BusError as error:
            raise ValueError(f"names no task: {error}") from None
        if signature_error := task.parameters.signature_error(len(args), *kwargs):
            raise ValueError(f"has arguments that do not fit {task.module_path}: {signature_error}")
    try:
        payload = payloads.pack_arguments(task, args, kwargs)
        # Django's rules for a task and its queue do not bind another library's.
        if "queue_name" in entry and not task.attempt_class:
            routing.validate(unchecked(type(task), task, queue_name=entry["queue_name"]))
    except (BusError, compat.InvalidTask) as error:
        raise ValueError(f"cannot be enqueued: {error}") from None
    chosen = (entry.get(name) for name in ("queue_name", "priority", "expires"))
    return StoredCall(task.module_path, payload, None, *chosen)
