"""`DJBUS["RECURRING_TASKS"]`, read and checked."""

from collections.abc import Mapping
from typing import Any

from django.conf import settings

from djbus.conf import reading, values
from djbus.recurring import schedules, zones
from djbus.store.fleet.declarations import Declared
from djbus.tasks.entries import entry_settings

KIND = "recurring"
_SETTING = "RECURRING_TASKS"
READERS: reading.Readers = {
    "schedule": schedules.read,
    "timezone": zones.read,
    "missed": lambda value: values.choice(value, "once", "skip", "all"),
    "overlap": values.flag,
}


def with_defaults(definition: Mapping[str, Any]) -> dict[str, Any]:
    zone = settings.TIME_ZONE or "UTC"
    return {"timezone": zone, "missed": "once", "overlap": True, "description": "", **definition}


def read(raw: Mapping[object, object], faults: list[str]) -> list[Declared]:
    declared = []
    for key, entry in entry_settings.read(_SETTING, raw, READERS, faults).items():
        if "schedule" in entry:
            declared.append(Declared(KIND, key, with_defaults(entry)))
        else:
            faults.append(f'{entry_settings.place_of(_SETTING, key)} has no "schedule".')
    return declared
