"""A time as an operator types it."""

import re
from contextlib import suppress
from datetime import UTC, datetime, time, timedelta

from django.conf import settings
from django.utils import dateparse, formats, timezone

from djbus.conf import values
from djbus.conf.clock import utc
from djbus.conf.language import gettext as _

_DAYS_BACK = {"today": 0, "yesterday": 1}
_DATES = ("%d.%m.%Y", "%d %B %Y", "%d %b %Y", "%B %d %Y", "%b %d %Y")
_TIMES = ("", " %H:%M", " %H:%M:%S")
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_HALF_DAY = re.compile(r"(?<![\w:.])(1[0-2]|0?[1-9])(?:[:.](\d\d))? ?([ap])\.?m\b\.?")


def read(text: str, now: datetime) -> datetime:
    """Parse a duration back from now, such as "2h", or a date or time in the current zone."""
    tidy = _tidy(text)
    now = now if timezone.is_aware(now) else now.replace(tzinfo=timezone.get_default_timezone())
    with suppress(ValueError, OverflowError):
        found = _ago(tidy, now) or _of_day(tidy, now) or _iso(tidy) or _written(tidy)
        if found and found.year > 1:
            # The time is converted to UTC, because PostgreSQL refuses offsets beyond 16 hours.
            exact = (found if found.tzinfo else timezone.make_aware(found)).astimezone(UTC)
            zone = timezone.get_default_timezone()
            return exact if settings.USE_TZ else timezone.make_naive(exact, zone)
    advice = _("“%(text)s” is not a time. Write it like 2h, 30 min or 2026-03-09 14:00.")
    raise ValueError(advice % {"text": text})


def either_way(text: str, now: datetime) -> datetime | None:
    """Parse a time that may be past or future, so a duration needs "in" or "ago".

    The result is naive unless the text fixes the instant. Any other text gives None.
    """
    text = _tidy(text)
    with suppress(ValueError, OverflowError):
        if text.startswith("in ") and (seconds := span(text[3:])) is not None:
            return now + timedelta(seconds=seconds)
        if text == "now" or text.endswith(" ago"):
            return _ago(text, now)
        if text.startswith("tomorrow"):
            today = _of_day(text.replace("tomorrow", "today"), now)
            return today and today + timedelta(days=1)
        return (_of_day(text, now) or _iso(text) or _written(text)) if text else None
    return None


def end(typed: str, now: datetime) -> datetime | float | None:
    """Parse the end of a pause into seconds from now or a future time. Empty text gives None."""
    text = _tidy(typed).removeprefix("until ").removeprefix("at ")
    seconds = span(text.removeprefix("for ").removeprefix("in "))
    if not text or (seconds and seconds <= values.LONGEST_DURATION):
        return seconds
    if (until := _coming(text, now)) <= now:
        raise ValueError(_("That time has passed."))
    return until


def span(typed: str) -> float | None:
    """Parse a duration such as "2h", "1 hour 30 min" or "PT2H" into seconds."""
    return values.seconds_in(typed)


def _coming(text: str, now: datetime) -> datetime:
    """Parse a future time. A time of day without a date means the next such time."""
    match = re.fullmatch(r"([a-z]*) ?(\d\d?:\d\d(?::\d\d)?)?", text)
    if match is None:
        return read(text, now)
    today, clock = timezone.localdate(utc(now)), match[2] or "00:00"
    ahead = {"": (0, 1), "tomorrow": (1,)}.get(match[1], ())
    for weekday, name in enumerate(_WEEKDAYS):
        if match[1] in (name, name[:3]):
            ahead = (days := (weekday - today.weekday()) % 7, days + 7)
    with suppress(ValueError):
        for days in ahead:
            if (found := read(f"{today + timedelta(days=days)} {clock}", now)) > now:
                return found
    return read(text, now)


def _tidy(typed: str) -> str:
    """Lower case, with a time of day last and on the 24-hour clock."""
    text = " ".join(typed.lower().split()).replace("noon", "12:00").replace("midnight", "00:00")
    text = _HALF_DAY.sub(_on_24_hours, text)
    text = re.sub(r"^(?:at )?(\d\d?:\d\d),? (?:on )?(tomorrow|\w+day)$", r"\2 \1", text)
    return re.sub(r"(?<=\w),? at (?=\d)", " ", text)


def _on_24_hours(match: re.Match[str]) -> str:
    return f"{int(match[1]) % 12 + 12 * (match[3] == 'p'):02}:{match[2] or '00'}"


def _ago(text: str, now: datetime) -> datetime | None:
    seconds = 0 if text == "now" else span(text.removesuffix(" ago"))
    return None if seconds is None else now.astimezone(UTC) - timedelta(seconds=seconds)


def _of_day(text: str, now: datetime) -> datetime | None:
    match = re.fullmatch(r"(today|yesterday)? ?(\d\d?:\d\d(?::\d\d)?)?", text)
    if not match:
        return None
    day = timezone.localdate(now) - timedelta(days=_DAYS_BACK.get(match[1], 0))
    return datetime.combine(day, dateparse.parse_time(match[2] or "") or time())


def _iso(text: str) -> datetime | None:
    text = re.sub(r" ?(UTC|GMT)$", "Z", text.upper().replace("/", "-"))
    # The plus sign of an offset that was pasted into an address arrives as a space.
    text = re.sub(r"(:\d\d(?:\.\d+)?) (\d\d:?\d\d)$", r"\1+\2", text)
    return dateparse.parse_datetime(text) or dateparse.parse_datetime(f"{text} 00:00")


def _written(text: str) -> datetime | None:
    """The active language decides whether the day or the month comes first between slashes."""
    for date in (*formats.get_format("DATE_INPUT_FORMATS"), *_DATES):
        for clock in _TIMES:
            with suppress(ValueError):
                return datetime.strptime(text.replace(",", ""), date + clock)
    return None
