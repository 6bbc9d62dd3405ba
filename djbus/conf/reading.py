"""Reads the `DJBUS` setting into `Settings`, checking the range of each key."""

import logging
import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from django.conf import settings

from djbus.conf import alerts, values
from djbus.conf.backoff import Backoff
from djbus.conf.schema import Breaker, Logs, Settings, Streams, TaskOptions, WorkerGroup
from djbus.exceptions import NotConfigured

MOST_ATTEMPTS = 1_000_000_000
Readers = Mapping[str, Callable[[object], object]]


def attempts_limit(most: int) -> int | str:
    """A job's `max_attempts` as people read it. The highest value stands for no limit."""
    return most if most < MOST_ATTEMPTS else "∞"


def _alias(value: object) -> str:
    alias = values.name(value)
    if alias not in settings.DATABASES:
        hint = values.suggestion(alias, settings.DATABASES)
        raise ValueError(f"names {alias!r}, which is not in DATABASES. {hint}")
    return alias


def _listen(value: object) -> bool | str:
    try:
        return values.flag(value)
    except ValueError:
        if isinstance(value, str):
            return _alias(value)
        raise values.refusal("True, False or a database alias", value) from None


def _revision(value: object) -> str | None:
    if value is None or (isinstance(value, str) and not value.strip()):
        return None
    return values.name(str(value) if type(value) is int else value)


def _token(value: object) -> str | None:
    """The error leaves out the value, which is a secret."""
    if isinstance(value, str) and re.fullmatch(r"([!-~]{16,512})?", value.strip()):
        return value.strip() or None
    raise ValueError("must be a string of 16 to 512 ASCII characters with no spaces")


def _queues(value: object) -> tuple[str, ...]:
    if patterns := values.names(value):
        return patterns
    raise values.refusal('at least one queue name or pattern, such as "*"', value)


def _entries(value: object) -> Mapping[object, object]:
    if isinstance(value, Mapping):
        return value
    raise values.refusal("a dict of named entries", value)


def _optional(read: Callable[[object], object]) -> Callable[[object], object]:
    return lambda value: None if value is None or value == "" else read(value)


def timeout(value: object) -> float:
    return values.duration(value, 0.001)


_BREAKER: Readers = {
    "failures": lambda value: values.whole(value, 1, 1_000_000),
    "pause": timeout,
    "max_pause": timeout,
    "per": lambda value: values.choice(value, "task", "queue"),
}
STREAMS: Readers = {
    "keep": lambda value: values.duration(value, 1),
    "expires": lambda value: values.duration(value, 1),
    "authorize": _optional(values.name),
}
GROUP: Readers = {
    "queues": _queues,
    "processes": lambda value: values.whole(value, 1, 256),
    "threads": lambda value: values.whole(value, 1, 1024),
    "coroutines": _optional(lambda value: values.whole(value, 1, 10_000)),
    "strict": values.flag,
    "standby": lambda value: 0 if value is None or value == "" else values.duration(value),
    "drain": _optional(values.duration),
    "max_jobs": _optional(lambda value: values.whole(value, 1, 10**12)),
    "max_memory_mb": _optional(lambda value: values.number(value, 1, 2**30)),
    "max_lifetime": _optional(lambda value: values.duration(value, 1)),
}
_ALERTS: Readers = {
    "to": alerts.read_destinations,
    "repeat": _optional(lambda value: values.duration(value, 1)),
    "url": _optional(alerts.read_site),
    "ignore": alerts.read_codes,
}
_BACKOFF: Readers = {
    "base": values.duration,
    "cap": values.duration,
    "jitter": lambda value: values.number(value, 0, 1),
}


def section(path: str, raw: object, readers: Readers, faults: list[str]) -> dict[str, Any]:
    """Return the clean values of a dict of settings, and append a message for each fault."""
    if not isinstance(raw, Mapping):
        faults.append(f"{path} {values.refusal('a dict', raw)}.")
        return {}
    clean = {}
    for key, value in raw.items():
        place = f'{path}["{key}"]'
        if key not in readers:
            faults.append(f"{place} is not a setting. {values.suggestion(key, readers)}")
            continue
        try:
            clean[key.lower()] = readers[key](value)
        except ValueError as error:
            faults.append(f"{place} {error}{'' if str(error)[-1] in '.?' else '.'}")
    return clean


def backoff(path: str, faults: list[str], raw: object) -> Backoff:
    if isinstance(raw, Mapping):
        return Backoff(**section(path, raw, _BACKOFF, faults))
    return Backoff.of(raw)


def _breaker(faults: list[str], raw: object) -> Breaker:
    given = section('DJBUS["BREAKER"]', raw, _BREAKER, faults)
    given.setdefault("max_pause", max(Breaker.max_pause, given.get("pause", 0)))
    return Breaker(**given)


def _alerts(faults: list[str], raw: object) -> alerts.Alerts:
    """None or False turns alerts off, and any other value but a dict is short for its "to"."""
    given = raw if isinstance(raw, Mapping) else {"to": None if raw is False else raw}
    return alerts.Alerts(**section('DJBUS["ALERTS"]', given, _ALERTS, faults))


def _level(value: object) -> int:
    named = logging.getLevelNamesMapping()
    if isinstance(value, str) and value.strip().upper() in named:
        return named[value.strip().upper()]
    try:
        return values.whole(value, 0, 1000)
    except ValueError:
        raise values.refusal('a level of logging, such as "INFO" or "DEBUG"', value) from None


def _logs(faults: list[str], raw: object) -> Logs | None:
    if isinstance(raw, bool):
        return Logs() if raw else None
    readers: Readers = {"level": _level, "max_bytes": lambda one: values.whole(one, 256, 2**22)}
    return Logs(**section('DJBUS["LOGS"]', raw, readers, faults))


def _workers(faults: list[str], raw: object) -> tuple[WorkerGroup, ...]:
    if not isinstance(raw, Mapping) or not raw:
        raise values.refusal("a dict of one or more named worker groups", raw)
    if len(set(map(values.name, raw))) < len(raw):
        raise values.refusal("groups with different names", list(raw))
    path = 'DJBUS["WORKERS"]["{}"]'
    return tuple(
        WorkerGroup.of(values.name(name), section(path.format(name), group, GROUP, faults))
        for name, group in raw.items()
    )


def read(raw: object) -> tuple[Settings, list[str]]:
    """Return the settings with defaults in place of faulty values, and a message for each fault."""
    faults: list[str] = []
    readers: Readers = {
        "DATABASE": _alias,
        "MAX_ATTEMPTS": lambda value: values.whole(value, 1, MOST_ATTEMPTS),
        "BACKOFF": partial(backoff, 'DJBUS["BACKOFF"]', faults),
        "MIDDLEWARE": values.names,
        "LEASE": lambda value: values.duration(value, 0.5, 3600),
        "DRAIN": values.duration,
        "TIMEOUT": _optional(timeout),
        "GRACE": lambda value: values.duration(value, 0.1, 3600),
        "BREAKER": _optional(partial(_breaker, faults)),
        "POLL": lambda value: values.duration(value, 0.001, 3600),
        "LISTEN": _listen,
        "KEEP_FINISHED": values.duration,
        "KEEP_DEAD": _optional(lambda value: values.duration(value, 1)),
        "MAX_PAYLOAD": lambda value: values.whole(value, 16, 2**27),
        "REDACT": lambda value: tuple(dict.fromkeys((*Settings.redact, *values.names(value)))),
        "METRICS_TOKEN": _optional(_token),
        "API_TOKEN": _optional(_token),
        "API_PAYLOADS": values.flag,
        "REVISION": _revision,
        "PROJECT": _optional(values.name),
        "EMAIL_BACKEND": _optional(values.name),
        "OUTBOX": lambda value: tuple(map(_alias, values.names(value))),
        "LOGS": _optional(partial(_logs, faults)),
        "STREAMS": lambda raw: Streams(**section('DJBUS["STREAMS"]', raw, STREAMS, faults)),
        "ALERTS": partial(_alerts, faults),
        "WORKERS": partial(_workers, faults),
        "TASK_OPTIONS": lambda value: TaskOptions(_entries(value)),
        "DEPLOY_TASKS": _entries,
        "RECURRING_TASKS": _entries,
    }
    return Settings(**section("DJBUS", raw, readers, faults)), faults


def of_project() -> tuple[Settings, list[str]]:
    return read(getattr(settings, "DJBUS", {}))


def require() -> Settings:
    parsed, faults = of_project()
    if faults:
        raise NotConfigured(" ".join(faults))
    return parsed
