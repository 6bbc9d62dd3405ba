"""`DJBUS["DEPLOY_TASKS"]`, read and checked."""

from collections.abc import Mapping
from graphlib import CycleError, TopologicalSorter
from typing import Any

from djbus.conf import reading, values
from djbus.store.fleet.declarations import Declared
from djbus.tasks.entries import entry_settings

KIND = "deploy"
_SETTING = "DEPLOY_TASKS"


def _version(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    try:
        return values.name(str(value) if type(value) in (int, float) else value)
    except ValueError:
        raise values.refusal("a number or a short text that is not blank", value) from None


_READERS: reading.Readers = {
    "version": _version,
    "every_deploy": values.flag,
    "after": values.names,
}


def read(
    raw: Mapping[object, object], faults: list[str], warnings: list[str], *, outline: bool = False
) -> list[Declared]:
    """Give the valid entries in key order. With `every_deploy`, the `version` is None."""
    valid = entry_settings.read(_SETTING, raw, _READERS, faults, outline=outline)
    for key, entry in valid.items():
        every_deploy = entry.pop("every_deploy", False)
        if every_deploy and "version" in entry:
            place = entry_settings.place_of(_SETTING, key)
            warnings.append(f'{place} has "every_deploy", so its "version" has no effect.')
        entry["version"] = None if every_deploy else entry.get("version", "1")
        entry["after"] = sorted(entry.get("after", ()))
    _drop_cycles(valid, faults)
    _drop_unreachable(valid, [str(key).strip() for key in raw], faults)
    return [Declared(KIND, key, entry) for key, entry in valid.items()]


def _drop_cycles(valid: dict[str, dict[str, Any]], faults: list[str]) -> None:
    while True:
        try:
            return TopologicalSorter({key: one["after"] for key, one in valid.items()}).prepare()
        except CycleError as error:
            cycle = error.args[1][::-1]
        for key in cycle[1:]:
            del valid[key]
            place = entry_settings.place_of(_SETTING, key)
            faults.append(f'{place} is in a cycle of "after": {" -> ".join(cycle)}.')


def _drop_unreachable(valid: dict[str, dict[str, Any]], keys: list[str], faults: list[str]) -> None:
    """An entry must not run without one that it comes after."""
    order = TopologicalSorter({key: one["after"] for key, one in valid.items()}).static_order()
    for key in filter(valid.__contains__, order):
        if lacking := next((one for one in valid[key]["after"] if one not in valid), None):
            del valid[key]
            why = (
                "is skipped."
                if lacking in keys
                else f"is no entry. {values.suggestion(lacking, keys)}"
            )
            faults.append(
                f"{entry_settings.place_of(_SETTING, key)} comes after {lacking!r}, which {why}"
            )
