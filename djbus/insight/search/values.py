"""A value that is searched for: which stored values are the same, and how SQL can spot them."""

import re
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from functools import cached_property
from typing import Any
from uuid import UUID

from djbus.insight.jobs import payloads

_NUMBER = re.compile(r"[+-]?(?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d+)?", re.ASCII)
_UUID = re.compile(r"[0-9a-f]{8}(?:-?[0-9a-f]{4}){3}-?[0-9a-f]{12}")
_MOMENT = re.compile(r"\d{4}-\d\d-\d\d[t ]\d\d:\d\d.*")
_RUN = re.compile(r"[a-z0-9@_-]+")
_MOST_RUNS, _MOST_DIGITS = 3, 500


class Value:
    """Letter case does not count, nor whether a number or a UUID was passed as text."""

    def __init__(self, text: str) -> None:
        self.text = text = text.strip().lower()
        self.spellings = {text}
        self.number = Decimal(text.replace(",", "")) if _NUMBER.fullmatch(text) else None
        self.moment = _moment(text)
        if self.number is not None:
            self.spellings.add(text.replace(",", "").lstrip("+"))
        if _UUID.fullmatch(text):
            self.spellings |= {str(UUID(text)), UUID(text).hex}
        if text == "none":
            self.spellings.add("null")

    @cached_property
    def fragments(self) -> list[str]:
        """Lower-case text that every payload with this value contains."""
        if _UUID.fullmatch(self.text):
            return [self.text[:8]]
        if self.number is not None:
            whole = self._whole_part[-3:] if "," in self.text else self._whole_part
            return [whole] if whole else []
        if self.moment:
            # In another time zone even the year can differ.
            return []
        runs = [] if self.text == "none" else _RUN.findall(self.text)
        return sorted(set(runs), key=lambda run: (-len(run), run))[:_MOST_RUNS]

    @cached_property
    def pattern(self) -> str:
        """What such a payload also matches, as a regular expression for PostgreSQL and Python."""
        if self._whole_part:
            digits = f"{int(self._whole_part):,}".replace(",", ",?" * ("," in self.text))
            return rf'[\[,:" ][+-]?0*{digits}[\],}}" .]'
        if self.moment:
            return rf"[Tt ]\d\d:\d\d(:{self.moment.second:02}|[^:])"
        if self.text == "none":
            return "null|[Nn][Oo][Nn][Ee]"
        letters = re.findall(r"[^\W\x00-\x7f]+", self.text)
        if not letters:
            return ""
        cases = ("".join(sorted({one, one.upper()[0], one.title()[0]})) for one in letters[0][:20])
        # JSON from elsewhere may have escaped them.
        return "".join(f"[{one}]" for one in cases) + r"|\\u"

    @cached_property
    def _whole_part(self) -> str:
        """It is empty where JSON would write a float with an exponent."""
        if self.number is None or _UUID.fullmatch(self.text):
            return ""
        is_extreme = 0 < abs(self.number) < Decimal("0.0001") or len(self.text) > _MOST_DIGITS
        return "" if is_extreme else str(abs(int(self.number)))

    def is_same(self, stored: Any) -> bool:
        match stored:
            case bool() | None:
                return ("null" if stored is None else str(stored).lower()) in self.spellings
            case int() | float():
                return self.number == Decimal(repr(stored)) or repr(stored) == self.text
            case str():
                text = stored.strip().lower()
                return text in self.spellings or bool(self.moment and self._is_at(text))
            case {"__djbus__": ["decimal", str(text)]}:
                is_same = self.number == Decimal(text) or self.is_same(text)
            case {"__djbus__": ["datetime", [str(text), *_]]}:
                is_same = self.is_same(text) or text[:10] == self.text
            case {"__djbus__": ["time", [str(text), *_]]}:
                is_same = self.text in (text, text.removesuffix(":00"))
            case {"__djbus__": ["enum", [str(), member, *plain]]}:
                names = member if isinstance(member, list) else [member]
                is_same = any(map(self.is_same, [*names, *plain]))
            case {"__djbus__": ["model", [str(), dict(key), str()]]}:
                is_same = len(key) == 1 and self.is_same(*key.values())
            case {"__djbus__": [str(), str(text)]}:
                is_same = self.is_same(text)
            case _:
                is_same = False
        return is_same or payloads.literal(stored).lower() == self.text

    def _is_at(self, text: str) -> bool:
        """A time that is typed with no offset is read in the zone of the stored one."""
        stored = _moment(text)
        if stored and self.moment and self.moment.tzinfo is None:
            stored = stored.replace(tzinfo=None)
        return stored == self.moment


def _moment(text: str) -> datetime | None:
    with suppress(ValueError):
        return datetime.fromisoformat(text.upper()) if _MOMENT.fullmatch(text) else None
    return None
