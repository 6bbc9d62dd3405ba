"""Numbers, dates and times as people type them. What could mean two things is refused."""

import math
import re
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from uuid import UUID

from django.conf import settings
from django.utils import dateparse, formats, timezone

from djbus.conf import values
from djbus.conf.language import gettext as _
from djbus.insight.base import moments

_MOST_DIGITS = 100
_PLAIN = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d{1,3})?")
_GROUPED = re.compile(r"([+-]?[1-9]\d{0,2}([ _',.])\d{3}(?:\2\d{3})*)(?:(?!\2)[.,](\d+))?")
_ONE_MARK = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")
_DAY_OR_MONTH_FIRST = re.compile(r"(\d\d?)[/-](\d\d?)[/-](\d{2,4})\b")
_TWELVE_HOURS = re.compile(r"(?<![\d:])\d\d?(:\d\d){0,2} ?[ap]m$")
_is_lasting = ContextVar("djbus_is_lasting", default=False)


class Unreadable(ValueError):
    """Its message says what to type. It never repeats the value, which may be a secret."""


@contextmanager
def lasting() -> Iterator[None]:
    """Refuse "yesterday" and the like, which a schedule would seem to work out at each run."""
    token = _is_lasting.set(True)
    try:
        yield
    finally:
        _is_lasting.reset(token)


def tidy(text: str) -> str:
    """Make full-width characters, typographic signs and runs of spaces plain."""
    plain = unicodedata.normalize("NFKC", text).replace("\ufeff", "")
    plain = plain.replace("\N{MINUS SIGN}", "-").replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    return " ".join(plain.split())


def number(given: str | Decimal, *, whole: bool = False) -> Decimal:
    """A number that JSON has read already is a `Decimal`, and no language applies to it."""
    text = str(given).lower() if isinstance(given, Decimal) else _without_groups(given, whole)
    if len(text) > _MOST_DIGITS:
        raise Unreadable(_("A number can have at most %(n)s digits.") % {"n": _MOST_DIGITS})
    found = Decimal(text) if _PLAIN.fullmatch(text) else None
    if whole and (found is None or found != found.to_integral_value()):
        raise Unreadable(_("Enter a whole number, such as 1200."))
    if found is None:
        raise Unreadable(_("Enter a number, such as 12.50."))
    return found


def _without_groups(typed: str, whole: bool) -> str:
    text = tidy(typed).lower()
    if match := _ONE_MARK.fullmatch(text):
        # 1,200 and 1.200 are read only where the language and the type leave no doubt.
        is_point = match[1] == formats.get_format("DECIMAL_SEPARATOR")
        if is_point == whole:
            advice = _("That could be thousands or decimals. Write it like 1234, or like 1.2340.")
            raise Unreadable(_("Enter a whole number, such as 1200.") if whole else advice)
        return text.replace(match[1], "." if is_point else "")
    if match := _GROUPED.fullmatch(text):
        return match[1].replace(match[2], "") + (f".{match[3]}" if match[3] else "")
    return text.replace(",", ".")


def integer(given: str | Decimal) -> int:
    return int(number(given, whole=True))


def real(given: str | Decimal) -> float:
    if not math.isfinite(found := float(number(given))):
        raise Unreadable(_("That number is too large."))
    return found


def flag(text: str) -> bool:
    word = tidy(text).lower()
    try:
        return values.flag({"y": "yes", "n": "no"}.get(word, word))
    except ValueError:
        raise Unreadable(_("Enter yes or no.")) from None


def uuid(text: str) -> UUID:
    try:
        return UUID(tidy(text).lower())
    except ValueError:
        raise Unreadable(_("Enter a UUID: 32 hexadecimal digits.")) from None


def duration(text: str) -> timedelta:
    plain = tidy(text)
    try:
        seconds = values.duration(plain.removeprefix("-"))
    except ValueError:
        raise Unreadable(_("Enter a duration of up to 100 years, such as 90s or 2h 30m.")) from None
    return timedelta(seconds=-seconds if plain.startswith("-") else seconds)


def duration_text(value: timedelta) -> str:
    days, rest = divmod(abs(value), timedelta(days=1))
    seconds = f"{rest.seconds % 60}.{rest.microseconds:06}".rstrip("0").rstrip(".")
    amounts = {"d": days, "h": rest.seconds // 3600, "m": rest.seconds // 60 % 60, "s": seconds}
    text = " ".join(f"{n}{unit}" for unit, n in amounts.items() if str(n) != "0")
    return "-" * (value < timedelta()) + (text or "0s")


def clock(text: str) -> time:
    plain = tidy(text).upper()
    for pattern in ("%I:%M:%S%p", "%I:%M%p", "%I%p"):
        with suppress(ValueError):
            return datetime.strptime(plain.replace(" ", ""), pattern).time()
    with suppress(ValueError):
        if ":" in plain and (found := dateparse.parse_time(plain)) is not None:
            return found
    raise Unreadable(_("Enter a time of day, such as 14:30."))


def day(text: str) -> date:
    found = _moment(text)
    if found is None or found.time() != time():
        raise Unreadable(_("Enter a date, such as 2026-03-09 or tomorrow."))
    return found.date()


def moment(text: str) -> datetime:
    """A time without an offset is in the current zone."""
    found, zone = _moment(text), timezone.get_current_timezone()
    if found is None:
        raise Unreadable(_("Enter a time, such as 2026-03-09 14:00, tomorrow 9:00 or in 2h."))
    if found.tzinfo is None:
        found = found.replace(tzinfo=zone)
        if found.utcoffset() != found.replace(fold=1).utcoffset():
            advice = _("The clocks change then in %(zone)s. Add an offset, such as +01:00.")
            raise Unreadable(advice % {"zone": timezone.get_current_timezone_name()})
    if settings.USE_TZ:
        return found.astimezone(zone)
    return timezone.make_naive(found, timezone.get_default_timezone())


def moment_text(value: datetime) -> str:
    local = timezone.localtime(value) if timezone.is_aware(value) else value
    if local.utcoffset() != local.replace(fold=1 - local.fold).utcoffset():
        return local.isoformat(" ")
    is_exact = local.second or local.microsecond
    return local.replace(tzinfo=None).isoformat(" ", "auto" if is_exact else "minutes")


def _moment(typed: str) -> datetime | None:
    text = tidy(typed).lower()
    if numbers := _DAY_OR_MONTH_FIRST.match(text):
        month, of_month = sorted(map(int, numbers.group(1, 2)))
        if month != of_month <= 12 or len(numbers[3]) < 4:
            raise Unreadable(_("The day and the month could be swapped. Write it like 2026-03-09."))
        text = f"{numbers[3]}-{month}-{of_month}{text[numbers.end() :]}"
    text = re.sub(r"^(\d\d?)-([a-z]+)-", r"\1 \2 ", text)
    text = _TWELVE_HOURS.sub(lambda found: clock(found[0]).isoformat(), text)
    now = datetime.now(UTC)
    found = moments.either_way(text, now)
    if _is_lasting.get() and found != moments.either_way(text, now + timedelta(days=400)):
        raise Unreadable(
            _("Every run gets the same value, so write the date in full, such as 2026-03-09.")
        )
    # The first and the last year would overflow when they are moved to another zone.
    return found if found and 1 < found.year < 9999 else None
