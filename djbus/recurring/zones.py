"""The names of time zones, and advice for one that is wrong."""

import difflib
import re
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from djbus.conf import values

# Abbreviations that several zones share, such as CST, IST and BST, are left out.
_ABBREVIATIONS = {
    short: zone
    for zone, shorts in {
        "UTC": "z ut",
        "America/Los_Angeles": "pst pdt pt",
        "America/Denver": "mdt mt",
        "America/New_York": "edt et",
        "Europe/Berlin": "cest",
        "Asia/Tokyo": "jst",
        "Asia/Seoul": "kst",
        "Australia/Sydney": "aedt",
        "Pacific/Auckland": "nzst nzdt",
    }.items()
    for short in shorts.split()
}
_OFFSET = re.compile(r"(?:utc|gmt)?_?([+-])_?(\d\d?)(?::?00)?")


@cache
def _zones() -> dict[str, str]:
    return {name.lower(): name for name in sorted(available_timezones())}


def read(value: object) -> str:
    name = value.key if isinstance(value, ZoneInfo) else str(value).strip()
    plain = name.lower().replace(" ", "_")
    try:
        return ZoneInfo(name).key
    except (ValueError, LookupError, OSError):
        if found := _zones().get(plain):
            return found
    raise ValueError(f"names {values.brief(value)}, which is no time zone. {_advice(plain)}")


def _advice(name: str) -> str:
    if offset := _OFFSET.fullmatch(name):
        # The tz database counts these zones westwards, so their sign is the opposite of ISO's.
        fixed = _zones().get(f"etc/gmt{'-' if offset[1] == '+' else '+'}{int(offset[2])}")
        if fixed:
            return f'Give a name such as "Europe/Berlin", or {fixed!r} for that offset all year.'
    elif meant := _ABBREVIATIONS.get(name) or _by_city(name):
        return f"Did you mean {meant!r}?"
    return 'Give a name such as "Europe/Berlin".'


def _by_city(name: str) -> str | None:
    """Find the one zone whose city is spelt almost alike. Short names resemble too many."""
    city = name.rpartition("/")[2][:100]
    by_city: dict[str, list[str]] = {}
    for lower, zone in _zones().items():
        if "/" in lower and not lower.startswith("etc/"):
            by_city.setdefault(lower.rpartition("/")[2], []).append(zone)
    nearest = difflib.get_close_matches(city, by_city, n=1, cutoff=0.8 if len(city) > 4 else 1)
    zones = by_city[nearest[0]] if nearest else []
    return zones[0] if len(zones) == 1 else None
