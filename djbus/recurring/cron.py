"""Cron expressions as people write them, in the one form that cronsim reads correctly."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

_NICKNAMES = {
    "yearly": "0 0 1 1 *",
    "annually": "0 0 1 1 *",
    "monthly": "0 0 1 * *",
    "weekly": "0 0 * * 0",
    "daily": "0 0 * * *",
    "midnight": "0 0 * * *",
    "hourly": "0 * * * *",
    "minutely": "* * * * *",
}
_DAYS = ("SUNDAY", "MONDAY", "TUESDAY", "WEDNESDAY", "THURSDAY", "FRIDAY", "SATURDAY")
_MONTHS = (
    *("JANUARY", "FEBRUARY", "MARCH", "APRIL", "MAY", "JUNE", "JULY", "AUGUST", "SEPTEMBER"),
    *("OCTOBER", "NOVEMBER", "DECEMBER"),
)
_SPANS = {"second": 60, "minute": 60, "hour": 24, "day": 31, "month": 12, "weekday": 7}
_FORMS = 'a cron expression of five or six fields, "@daily" or its kin, or "every 30s"'
_SOME_DAY = datetime(2001, 1, 1, tzinfo=UTC)


def tidy(text: str) -> str:
    """Raises a ValueError that completes the sentence "<schedule> ..."."""
    text = _NICKNAMES.get(text.lower().removeprefix("@").strip(), text)
    fields = re.sub(r" ?([,/#-]) ?", r"\1", text.upper().replace("?", "*")).split()
    if len(fields) not in (5, 6):
        raise ValueError(f"is not {_FORMS}")
    fields[-2] = _numbered(fields[-2], _MONTHS, 1)
    fields[-1] = ",".join(map(_unwrapped, _numbered(fields[-1], _DAYS, 0).split(",")))
    for field, (unit, span) in zip(reversed(fields), reversed(_SPANS.items()), strict=False):
        # cronsim would take */90 for */60.
        if any(int(step) > span for step in re.findall(r"/(\d{1,9})", field)):
            raise ValueError(f'steps past its {unit} field; for an interval, write "every 90 min"')
    expression = " ".join(fields)
    try:
        next(CronSim(expression, _SOME_DAY))
    except CronSimError as error:
        field = str(error).lower().removeprefix("bad ")
        impossible = ", or names a date that does not exist" * (field == "day-of-month")
        raise ValueError(f"has a {field} field that cannot be read{impossible}") from None
    except StopIteration:
        raise ValueError("names a date that never comes") from None
    return expression


def _numbered(field: str, names: tuple[str, ...], first: int) -> str:
    def number(found: re.Match[str]) -> str:
        for word, last in ((found[0], ""), (found[0].removesuffix("L"), "L")):
            for index, name in enumerate(names, first):
                if len(word) >= 3 and name.startswith(word):
                    return f"{index}{last}"
        return found[0]

    return re.sub(r"[A-Z]+", number, field)


def _unwrapped(term: str) -> str:
    """cronsim has no range that passes the end of the week, such as SAT-SUN or FRI-MON."""
    match = re.fullmatch(r"([0-7])-([0-7])(?:/([1-7]))?", term)
    if not match or match[1] <= match[2]:
        return term
    days = range(int(match[1]), int(match[2]) + 8, int(match[3] or 1))
    return ",".join(str(day % 7) for day in days)


def ticks_after(expression: str, zone: ZoneInfo, moment: datetime) -> Iterator[datetime]:
    """In UTC, rising."""
    fields = expression.split()
    # cronsim carries a fixed time over a change of the clocks only if it has five fields.
    seconds = sorted(CronSim(expression, _SOME_DAY).seconds)
    for start in CronSim(" ".join(fields[-5:]), (moment - timedelta(minutes=1)).astimezone(zone)):
        for second in seconds:
            # Within a repeated hour, its next time can lie in the past.
            if (tick := start.astimezone(UTC) + timedelta(seconds=second)) > moment:
                moment = tick
                yield tick


def in_words(expression: str) -> str:
    return CronSim(expression, _SOME_DAY).explain()
