"""Entries that `runbus` skips as faulty. It declares them, as readers import no task code."""

from collections.abc import Iterator, Mapping, Sequence

from djbus.store.fleet.declarations import Declared
from djbus.tasks.entries.entry_settings import place_of
from djbus.tasks.serialization.errors import storable

KIND = "skipped_entry"
_HOLD_ARGUMENTS = ("args", "kwargs", "command")


def declarations(
    setting: str, raw: Mapping[object, object], faults: Sequence[str]
) -> Iterator[Declared]:
    for given, entry in raw.items():
        key = storable(str(given).strip(), 200)
        places = place_of(setting, given), place_of(setting, key)
        for fault in [one for one in faults if any(place in one for place in places)][:1]:
            shown = "" if _quotes_arguments(fault.replace(places[0], ""), entry) else fault
            definition = {"setting": setting, "key": key, "fault": storable(shown, 1000)}
            yield Declared(KIND, f"{setting}:{key}", definition)


def _quotes_arguments(fault: str, entry: object) -> bool:
    """Anyone who may see the verdict sees the fault, and an argument may be a secret."""
    if isinstance(entry, Mapping):
        entry = [entry[name] for name in _HOLD_ARGUMENTS if name in entry]
    # A fault may shorten what it quotes.
    return any(word[:8] in fault for word in _words(entry) if len(word) > 3)


def _words(value: object) -> list[str]:
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list | tuple | set):
        return [word for one in value for word in _words(one)]
    return str(value).replace("=", " ").split()
