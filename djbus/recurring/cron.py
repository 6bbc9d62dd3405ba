"""Cron expressions as people write them, in the one form that cronsim reads correctly."""

import heapq
import itertools
import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError
from cronsim.explain import Expression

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
_DASHES = str.maketrans("\u2013\u2014\u2212", "---")
_LONGEST_CHANGE = timedelta(hours=3)
_HORIZON = timedelta(days=50 * 365)
_SOME_DAY = datetime(2001, 1, 1, tzinfo=UTC)


def tidy(text: str) -> str:
    """Raises a ValueError that completes the sentence "<schedule> ..."."""
    text = _NICKNAMES.get(text.lower().removeprefix("@").strip(), text)
    text = re.sub(r" ?([,/#-]) ?", r"\1", text.upper().translate(_DASHES))
    _refuse_year(text.removeprefix("CRON(").removesuffix(")").split())
    fields = text.replace("?", "*").split()
    if len(fields) not in (5, 6):
        raise ValueError(f"is not {_FORMS}")
    fields[-4] = _unwrapped(fields[-4], 0, 24)
    fields[-2] = _unwrapped(_numbered(fields[-2], _MONTHS, 1), 1, 12)
    fields[-1] = _unwrapped(_numbered(fields[-1], _DAYS, 0), 0, 7)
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
        raise ValueError(f"cannot be read in its {field} field{impossible}") from None
    except StopIteration:
        raise ValueError("names a date that never comes") from None
    return expression


def _refuse_year(fields: list[str]) -> None:
    """Refuse the form of AWS and Quartz, whose minutes would otherwise be read as seconds."""
    if len(fields) not in (6, 7):
        return
    *times, day, month, weekday, year = fields
    # With seconds first, `day` would be the hour and `weekday` the month, and neither takes these.
    names_days = "?" in (day, weekday) or _numbered(weekday, _DAYS, 0) != weekday
    if not (re.match(r"\d{4}", year) or (year[0] == "*" and (names_days or len(fields) == 7))):
        return
    # AWS and Quartz count the days of the week from Sunday as 1.
    weekday = re.sub(r"(?<![#/\d])[1-7](?!\d)", lambda n: _DAYS[int(n[0]) - 1][:3], weekday)
    times = times[1:] if len(times) == 3 and times[0] == "0" else times
    without = " ".join([*times, day, month, weekday]).replace("?", "*")
    complaint = "ends in a year, as AWS and Quartz write it"
    try:
        tidy(without)
    except ValueError:
        raise ValueError(f"{complaint}; give minute, hour, day, month and weekday") from None
    raise ValueError(f'{complaint}; without the year, write "{without}"')


def _numbered(field: str, names: tuple[str, ...], first: int) -> str:
    def number(found: re.Match[str]) -> str:
        for word, last in ((found[0], ""), (found[0].removesuffix("L"), "L")):
            for index, name in enumerate(names, first):
                if len(word) >= 3 and name.startswith(word):
                    return f"{index}{last}"
        return found[0]

    return re.sub(r"[A-Z]+", number, field)


def _unwrapped(field: str, first: int, count: int) -> str:
    """cronsim has no range that passes the end of its field, such as SAT-SUN or 22-6."""

    def listed(term: str) -> str:
        if match := re.fullmatch(r"(\d\d?)-(\d\d?)(?:/([1-9]))?", term):
            start, end, step = map(int, match.groups("1"))
            # Sunday is 7 as well as 0.
            if first <= end < start < first + count + (count == 7):
                numbers = range(start, end + count + 1, step)
                return ",".join(str((n - first) % count + first) for n in numbers)
        return term

    return ",".join(map(listed, field.split(",")))


def ticks_after(
    expression: str, zone: ZoneInfo, moment: datetime, both_days: bool = False
) -> Iterator[datetime]:
    """Give the ticks after `moment`, in UTC and in rising order.

    With `both_days`, a date must match the day and the weekday, where cron asks for either.
    """
    # cronsim carries a fixed time over a change of the clocks only if it has five fields.
    for start in _minutes(expression.split()[-5:], zone, moment - timedelta(minutes=1), both_days):
        for second in _seconds(expression):
            # Around a repeated hour, a minute can come twice or lie in the past.
            if (tick := start + second) > moment:
                moment = tick
                yield tick


@lru_cache(maxsize=1024)
def _seconds(expression: str) -> list[timedelta]:
    return [timedelta(seconds=n) for n in sorted(CronSim(expression, _SOME_DAY).seconds)]


def _minutes(
    fields: list[str], zone: ZoneInfo, moment: datetime, both_days: bool
) -> Iterator[datetime]:
    def times_after(start: datetime) -> CronSim:
        times = CronSim(" ".join(fields), start)
        times.day_and |= both_days
        return times

    if "*" not in (fields[0][0], fields[1][0]):
        return (time.astimezone(UTC) for time in times_after(moment.astimezone(zone)))
    # Given the zone, cronsim would lose ticks after a change by half an hour.
    wall_time = min(
        (moment + ahead).astimezone(zone).replace(tzinfo=None) - ahead
        for ahead in (timedelta(0), _LONGEST_CHANGE)
    )
    # The search must end even if every time that it names is one that the clocks skip.
    end = wall_time + _HORIZON
    passes = itertools.tee(itertools.takewhile(end.__gt__, times_after(wall_time)))
    return heapq.merge(*(_instants(times, zone, fold) for fold, times in enumerate(passes)))


def _instants(wall_times: Iterator[datetime], zone: ZoneInfo, fold: int) -> Iterator[datetime]:
    """When the clocks show each of those times, if they ever do."""
    for time in wall_times:
        local = time.replace(tzinfo=zone, fold=fold)
        if (instant := local.astimezone(UTC)).astimezone(zone).utcoffset() == local.utcoffset():
            yield instant


def in_words(expression: str, both_days: bool = False) -> str:
    parsed = Expression(expression.split())
    parsed.day_and |= both_days
    return parsed.explain()
