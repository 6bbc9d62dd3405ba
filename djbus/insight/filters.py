"""What an operator typed to narrow a list of jobs."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from django.conf import settings
from django.db.models import Q
from django.utils import dateparse, timezone
from django.utils.translation import gettext as _

from djbus.insight import periods
from djbus.insight.snapshot import Snapshot
from djbus.tasks.codec import UNSTORABLE

NAMES = ("q", "queue", "task", "label", "error", "since", "until")
_LONGEST = 500
_AGO = re.compile(r"(\d{1,6}(?:[.,]\d+)?)\s*([a-z]+)(?:\s+ago)?")
_UNITS = {
    name: seconds
    for seconds, names in {
        1: "s sec secs second seconds",
        60: "m min mins minute minutes",
        3600: "h hr hrs hour hours",
        86_400: "d day days",
        604_800: "w week weeks",
    }.items()
    for name in names.split()
}
_ID = re.compile(r"(?:job)?\s*#?\s*(\d[\d, ]*)", re.IGNORECASE)
_KNOWN = """
    SELECT DISTINCT queue, task FROM (
        SELECT queue, task FROM djbus_rollup WHERE span = 3600 AND start > now() - interval '8 days'
        UNION ALL (SELECT queue, task FROM djbus_job ORDER BY id DESC LIMIT 2000)
        UNION ALL (SELECT queue, task FROM djbus_job ORDER BY id LIMIT 2000)
        UNION ALL (SELECT queue, task FROM djbus_finishedjob ORDER BY id DESC LIMIT 2000)
        UNION ALL (SELECT queue, task FROM djbus_deadjob ORDER BY id DESC LIMIT 2000)
    ) seen
"""
_NOTHING = Q(id__lt=0)


@dataclass
class Filter:
    # As typed, without the empty ones.
    given: dict[str, str] = field(default_factory=dict)
    # A filter that cannot be read matches nothing, so that no action reaches more than was meant.
    errors: list[str] = field(default_factory=list)
    conditions: dict[str, Q] = field(default_factory=dict)
    # The queue is this very one, not what its name most likely means.
    exact_queue: bool = False

    def __bool__(self) -> bool:
        return bool(self.given)

    def __str__(self) -> str:
        return ", ".join(f"{name}: {text}" for name, text in self.given.items())

    @property
    def is_one_job(self) -> bool:
        return bool(_ID.fullmatch(self.given.get("q", "")))

    def within(self, queue: str) -> "Filter":
        given, conditions = {**self.given, "queue": queue}, {**self.conditions}
        return Filter(given, self.errors, conditions | {"queue": Q(queue=queue)}, exact_queue=True)

    def as_query(self) -> dict[str, str]:
        """What `read` makes this filter of again."""
        renamed = {"queue": "only"} if self.exact_queue else {}
        return {renamed.get(name, name): text for name, text in self.given.items()}

    def where(self, *, without: str = "") -> Q:
        return Q(*(one for name, one in self.conditions.items() if name != without))


def read(snapshot: Snapshot, typed: Mapping[str, object], *, dead: bool = False) -> Filter:
    """`dead` is for the dead-letter queue, whose jobs have an error to filter by."""
    found = Filter()
    for name in NAMES:
        text = str(typed.get(name) or "").strip()
        if not text or (name == "error" and not dead):
            continue
        found.given[name] = UNSTORABLE.sub("\ufffd", text[:_LONGEST])
        try:
            if len(text) > _LONGEST or UNSTORABLE.search(text):
                raise ValueError(_("A filter is up to 500 characters, with no NUL."))
            found.conditions[name] = _condition(snapshot, name, text)
        except ValueError as error:
            found.errors.append(str(error))
            found.conditions[name] = _NOTHING
    if only := UNSTORABLE.sub("\ufffd", str(typed.get("only") or "")[:_LONGEST]):
        return found.within(only)
    return found


def known_names(snapshot: Snapshot) -> tuple[set[str], set[str]]:
    """The queues and tasks that were seen lately."""
    if known_names not in snapshot.memo:
        rows = snapshot.rows(_KNOWN)
        snapshot.memo[known_names] = ({row[0] for row in rows}, {row[1] for row in rows})
    names: tuple[set[str], set[str]] = snapshot.memo[known_names]
    return names


def _condition(snapshot: Snapshot, name: str, text: str) -> Q:
    folded = text.casefold()
    if name == "since":
        return periods.since(snapshot, moment(text, snapshot.now))
    if name == "until":
        return periods.until(snapshot, moment(text, snapshot.now))
    if name == "label":
        key, sign, value = text.partition("=" if "=" in text else ":")
        wanted = (
            Q(labels__contains={key.strip(): value.strip()}) if sign else Q(labels__has_key=key)
        )
        return Q(labels__isnull=False) & wanted
    if name == "error":
        return Q(error_class__iexact=text) | Q(error_class__iendswith=f".{text}")
    if name == "q" and (match := _ID.fullmatch(text)):
        number = int(re.sub(r"\D", "", match[1]))
        return Q(id=number) if number < 10**18 else _NOTHING
    queues, tasks = known_names(snapshot)
    if name == "queue":
        alike = {one for one in queues if one.casefold() == folded}
        return Q(queue=text if text in alike or len(alike) != 1 else alike.pop())
    if name == "q":
        return Q(task__in=sorted({text, *(one for one in tasks if folded in one.casefold())}))
    alike = {one for one in tasks if f".{one}".casefold().endswith(f".{folded}")}
    return Q(task__in=[text] if text in alike or not alike else sorted(alike))


def moment(text: str, now: datetime) -> datetime:
    """A time from a duration back, such as "2h", or from ISO 8601 in any usual form."""
    try:
        if (ago := _AGO.fullmatch(text.lower())) and ago[2] in _UNITS:
            return now - timedelta(seconds=float(ago[1].replace(",", ".")) * _UNITS[ago[2]])
        tidy = re.sub(r"\s*(UTC|GMT)$", "Z", " ".join(text.upper().replace("/", "-").split()))
        parsed = dateparse.parse_datetime(tidy) or dateparse.parse_datetime(f"{tidy} 00:00")
        if parsed and parsed.year > 1:
            aware = timezone.make_aware(parsed) if timezone.is_naive(parsed) else parsed
            return aware if settings.USE_TZ else timezone.make_naive(aware)
    except (ValueError, OverflowError):
        pass
    advice = _("“%(text)s” is not a time. Write it like 2h, 30 min or 2026-03-09 14:00.")
    raise ValueError(advice % {"text": text})
