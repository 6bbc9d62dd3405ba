"""Sentences as data, so that a page can link and mark up what a terminal prints as plain text.

This is also the one place where numbers, durations and times become words.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from django.utils import timezone
from django.utils.formats import date_format, number_format

from djbus.conf.clock import utc
from djbus.conf.language import gettext as _
from djbus.conf.language import gettext_noop, pgettext

# Counting stops at this number, so that a huge backlog cannot slow a page.
CAP = 10_000
_UNITS = [
    (0.9995, 0.001, gettext_noop("%(n)s ms")),
    (90, 1, gettext_noop("%(n)s s")),
    (90 * 60, 60, gettext_noop("%(n)s min")),
    (47.5 * 3600, 3600, gettext_noop("%(n)s h")),
    (float("inf"), 86_400, gettext_noop("%(n)s days")),
]


class Count(NamedTuple):
    value: int
    # Whether counting stopped early, so that there may be more.
    more: bool = False

    @classmethod
    def capped(cls, value: int, *, more: bool = False) -> "Count":
        return cls(min(value, CAP), more or value > CAP)

    def __str__(self) -> str:
        return number(self.value) + "+" * self.more

    def __bool__(self) -> bool:
        return self.value > 0 or self.more


@dataclass(frozen=True)
class Name:
    """A queue, a setting or another name that is shown as code."""

    text: str

    def __str__(self) -> str:
        return f"`{self.text}`"


class QueueName(Name):
    pass


class TaskName(Name):
    """A task. `text` is its path, of which only the last word is shown."""

    def __str__(self) -> str:
        return f"`{last_word(self.text)}`"


class KeyName(Name):
    """The key of a limit. `text` is the stored name, whose leading kind is not shown."""

    def __str__(self) -> str:
        return f"`{self.text.partition(':')[2]}`"


class RevisionName(Name):
    """A revision, shortened: a hash keeps its start, and an image's name its end."""

    def __str__(self) -> str:
        if len(self.text) <= 14:
            return self.text
        is_hash = all(digit in "0123456789abcdef" for digit in self.text)
        return self.text[:10] if is_hash else f"…{self.text[-10:]}"


@dataclass(frozen=True)
class JobId:
    id: int

    def __str__(self) -> str:
        return str(self.id)


@dataclass(frozen=True)
class BatchId:
    id: int

    def __str__(self) -> str:
        return str(self.id)


@dataclass(frozen=True)
class Moment:
    at: datetime
    now: datetime

    def __str__(self) -> str:
        seconds = (utc(self.at) - utc(self.now)).total_seconds()
        if abs(seconds) < 1:
            return _("just now") if seconds <= 0 else _("in a moment")
        pattern = _("%(duration)s ago") if seconds < 0 else _("in %(duration)s")
        return pattern % {"duration": duration(abs(seconds))}


class Deadline(Moment):
    """A coming time by the clock, in the current zone: "Friday 09:00"."""

    def __str__(self) -> str:
        at, now = (timezone.localtime(utc(one)) for one in (self.at, self.now))
        days = (at.date() - now.date()).days
        day = "" if days == 0 else date_format(at, "l" if 0 < days < 7 else "DATE_FORMAT")
        return f"{day} {at:%H:%M}".strip()


@dataclass(frozen=True)
class Phrase:
    """Translated text with `%(name)s` places, and what goes in them."""

    pattern: str
    parts: Mapping[str, object] = field(default_factory=dict)

    def __str__(self) -> str:
        return self.fill(str)

    def __add__(self, other: "Phrase | None") -> "Phrase":
        return say("%(a)s %(b)s", a=self, b=other) if other else self

    def fill(self, show: Callable[[object], str], quote: Callable[[str], str] = str) -> str:
        parts = {
            key: part.fill(show, quote) if isinstance(part, Phrase) else show(part)
            for key, part in self.parts.items()
        }
        return quote(self.pattern) % parts


def say(pattern: str, /, **parts: object) -> Phrase:
    return Phrase(pattern, parts)


def with_full_stop(clause: Phrase) -> Phrase:
    return say(_("%(sentence)s."), sentence=clause)


def comma() -> str:
    return pgettext("between the items of a list", ", ")


def listed(items: Sequence[object], *, more: bool = False) -> Phrase:
    """Join items as "a, b and c", or with `more` as "a, b, c, …"."""
    places = [f"%({index})s" for index in range(len(items))]
    pattern = comma().join([*places, "…"] if more else places[:-1])
    if not more:
        pattern = _("%(a)s and %(b)s") % {"a": pattern, "b": places[-1]} if pattern else places[0]
    return Phrase(pattern, {str(index): item for index, item in enumerate(items)})


def number(value: float, places: int = 0) -> str:
    shown = round(value, places) if places else round(value)
    # A chart formats a thousand small numbers, which every locale writes alike.
    if not places and shown < 100:
        return str(shown)
    return number_format(shown, places, force_grouping=True)


def exactly(value: float) -> str:
    """Format a number that someone chose, such as a weight, with the decimals that it has."""
    return number(value, len(f"{value:.6f}".rstrip("0").partition(".")[2]))


def amount(value: float) -> str:
    """Format a number, with decimals only if it is below 10."""
    shown = round(value, 0 if value >= 10 else 1 if value >= 0.1 else 2)
    return number(shown, 0 if shown == int(shown) else 1 if shown >= 0.1 else 2)


def percent(share: float) -> str:
    return _("%(n)s%%") % {"n": amount(100 * share)}


def duration(seconds: float, *, exact: bool = False) -> str:
    """Format seconds in one unit: a whole number or, with `exact`, two or three digits."""
    size, pattern = next((size, pattern) for below, size, pattern in _UNITS if seconds < below)
    value = max(seconds, 0) / size
    return _(pattern) % {"n": amount(round(value, 2)) if exact else number(value)}


def size(octets: int) -> str:
    if octets < 2**10:
        return _("%(n)s B") % {"n": number(octets)}
    if octets < 2**20:
        return _("%(n)s kB") % {"n": amount(round(octets / 2**10, 1))}
    return _("%(n)s MB") % {"n": amount(round(octets / 2**20, 1))}


def role_in_words(role: str) -> str:
    """Translate a process's role, for use within a sentence."""
    return {
        "supervisor": _("supervisor"),
        "worker": _("worker"),
        "scheduler": _("scheduler"),
        "web": _("web"),
    }.get(role, role)


def error_name(path: str) -> str:
    """An error's class as Python's own tracebacks name it."""
    return path.removeprefix("builtins.")


def last_word(path: str) -> str:
    return path.rpartition(".")[2]
