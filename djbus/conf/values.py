"""Readers for single values, shared by settings, task options and flags.

Each returns the clean value or raises a ValueError that completes the sentence "<name> ...".
"""

import difflib
import math
import re
import reprlib
from collections.abc import Iterable
from contextlib import suppress
from datetime import timedelta
from decimal import Decimal

from django.utils.dateparse import parse_duration

LONGEST_DURATION = 100 * 365 * 86_400
LONGEST_NAME = 200
_TRUTH = {
    **dict.fromkeys(("true", "yes", "on", "1"), True),
    **dict.fromkeys(("false", "no", "off", "0"), False),
}
_AMOUNT = re.compile(r"(\d{1,9}(?:\.\d+|,\d\d?)?|\.\d+) ?([a-z]+)(?:,? (?:and )?|,)?")
# This is how Python prints a timedelta. "1:30" is left out, as it may be hours or minutes.
_CLOCK = re.compile(r"(\d{1,6} days?,? )?\d{1,6}:[0-5]\d:[0-5]\d(\.\d{1,6})?")
_SEPARATOR = "[,;\r\n\N{FULLWIDTH COMMA}\N{FULLWIDTH SEMICOLON}\N{IDEOGRAPHIC COMMA}]"
_LIST_LITERAL = re.compile(r"""\[((?=.*[,"'])[^\[\]]*)\]""", re.DOTALL)
_QUOTED = re.compile(r"""^(["'])(.*)\1$""")
_UNITS = {
    name: seconds
    for seconds, names in {
        0.001: "ms msec millisecond milliseconds",
        1: "s sec secs second seconds",
        60: "m min mins minute minutes",
        3600: "h hr hrs hour hours",
        86_400: "d day days",
        604_800: "w wk wks week weeks",
    }.items()
    for name in names.split()
}


def brief(value: object) -> str:
    """Return a repr that is short enough for a message."""
    try:
        return reprlib.repr(value)
    except ValueError:
        # Python refuses to print integers of more than 4,300 digits.
        return f"<a vast {type(value).__name__}>"


def refusal(wanted: str, value: object) -> ValueError:
    return ValueError(f"must be {wanted}, not {brief(value)}")


def _finite(value: object) -> float | None:
    if isinstance(value, bool) or not isinstance(value, int | float | str | Decimal):
        return None
    try:
        result = float(value)
    except (ValueError, OverflowError):
        return None
    return result if math.isfinite(result) else None


def number(value: object, least: float, most: float) -> float:
    result = _finite(value)
    if result is None or not least <= result <= most:
        raise refusal(f"a number from {least:g} to {most:.10g}", value)
    return result


def whole(value: object, least: int, most: int) -> int:
    result = _finite(value)
    if result is None or not result.is_integer() or not least <= result <= most:
        raise refusal(f"a whole number from {least:,} to {most:,}", value)
    return int(result)


def duration(value: object, least: float = 0, most: float = LONGEST_DURATION) -> float:
    """Read seconds from a number, a timedelta, or text such as "30s" or "1h 30min"."""
    result = value.total_seconds() if isinstance(value, timedelta) else _finite(value)
    if result is None and isinstance(value, str):
        clock = parse_duration(value.strip()) if _CLOCK.fullmatch(value.strip()) else None
        result = seconds_in(value) if clock is None else clock.total_seconds()
    if result is None or not least <= result <= most:
        top = "100 years" if most == LONGEST_DURATION else f"{most:g} s"
        forms = 'seconds or a timedelta, or text such as "5m"'
        raise refusal(f"{forms}, from {max(least, 0):g} s to {top}", value)
    return result


def delay(value: object) -> float:
    """Read a delay. One computed as "then minus now" may just have turned negative, and gives 0."""
    return max(0.0, duration(value, -LONGEST_DURATION))


def seconds_in(text: str) -> float | None:
    """Parse a duration that has units, such as "2h", "1 Hour 30 min" or "PT2H"."""
    text = " ".join(text.lower().split())
    if re.fullmatch(r"p.*\d.*", text):
        with suppress(ValueError, OverflowError):
            if (iso := parse_duration(text.upper())) is not None:
                return iso.total_seconds()
    amounts = _AMOUNT.findall(text)
    if not amounts or _AMOUNT.sub("", text) or any(unit not in _UNITS for _, unit in amounts):
        return None
    return sum(float(n.replace(",", ".")) * _UNITS[unit] for n, unit in amounts)


def choice(value: object, *choices: str) -> str:
    word = value.strip().lower() if isinstance(value, str) else None
    if word is None or word not in choices:
        *others, last = (f'"{one}"' for one in choices)
        raise refusal(f"{', '.join(others)} or {last}", value)
    return word


def flag(value: object) -> bool:
    if isinstance(value, int) and value in (0, 1):
        return bool(value)
    result = _TRUTH.get(value.strip().lower()) if isinstance(value, str) else None
    if result is None:
        raise refusal("True or False", value)
    return result


def name(value: object) -> str:
    """Read a short line of text, and strip the spaces around it."""
    result = str.strip(value) if isinstance(value, str) else ""
    if not 0 < len(result) <= LONGEST_NAME or not (result.isprintable() or _is_line(result)):
        raise refusal(f"text of 1 to {LONGEST_NAME} characters with no control characters", value)
    return result


def _is_line(text: str) -> bool:
    return not any(c < " " or "\x7f" <= c <= "\x9f" or "\ud800" <= c <= "\udfff" for c in text)


def split(text: str) -> list[str]:
    """Split a list that was typed as text: `a, b`, `a; b`, one name a line, or `["a", "b"]`."""
    text = text.removeprefix("\ufeff").strip()
    if literal := _LIST_LITERAL.fullmatch(text):
        text = literal[1]
    return [_QUOTED.sub(r"\2", part) for part in _parts(_SEPARATOR, text)]


def _parts(separator: str, text: str) -> list[str]:
    return [part for one in re.split(separator, text) if (part := one.strip())]


def names(value: object) -> tuple[str, ...]:
    """Read names from a string or a list of strings, each of which may list several: "a, b"."""
    items = (split(value) or [""]) if isinstance(value, str) else value
    if not isinstance(items, list | tuple | set | frozenset):
        raise refusal("a string or a list of strings", value)
    # An item of a real list is split only at commas and line ends, so it can hold any other name.
    listed = ((_parts("[,\n]", one) or [""]) if isinstance(one, str) else [one] for one in items)
    return tuple(dict.fromkeys(name(one) for parts in listed for one in parts))


def nearest(word: object, known: Iterable[str]) -> str | None:
    by_lower_case = {item.lower(): item for item in known}
    found = difflib.get_close_matches(str(word)[:100].strip().lower(), by_lower_case, n=1)
    return by_lower_case[found[0]] if found else None


def suggestion(word: object, known: Iterable[str]) -> str:
    """Suggest the nearest valid spelling, or list all of them if none is near."""
    by_lower_case = {item.lower(): item for item in known}
    if meant := nearest(word, by_lower_case.values()):
        return f"Did you mean {meant!r}?"
    return f"Choose from: {', '.join(by_lower_case.values())}."
