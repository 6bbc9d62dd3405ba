"""What an operator typed to narrow a list of jobs."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta, tzinfo
from functools import reduce
from operator import or_
from typing import NamedTuple
from zoneinfo import ZoneInfo

from django.db.models import Q
from django.utils import timezone

from djbus.conf.language import gettext as _
from djbus.insight.base import moments, privacy
from djbus.insight.base.snapshot import Snapshot
from djbus.insight.jobs import hidden_keys, seen_names
from djbus.insight.search import messages, terms
from djbus.limits import names
from djbus.models import Batch
from djbus.tasks.serialization import redaction
from djbus.tasks.serialization.codec import UNSTORABLE
from djbus.tasks.serialization.tags import REDACTED

NAMES: tuple[str, ...] = (
    "q",
    "arg",
    "about",
    "queue",
    "task",
    "label",
    "key",
    "batch",
    "error",
    "since",
    "until",
)
NAMES += messages.NAMES
_LONGEST = 500
_ID = re.compile(r"(?:job)?\s*#?\s*(\d[\d,.\s]*)", re.IGNORECASE)
_CALL = re.compile(r"([\w.]+)\((.*)\)", re.DOTALL)
_BATCH = re.compile(r"(?:batch)?\s*#?\s*(\d{1,18})", re.IGNORECASE)
_LABELS_ALIKE = """
    SELECT DISTINCT key, value FROM (
        (SELECT j.labels FROM djbus_job j ORDER BY j.id DESC LIMIT 2000)
        UNION ALL (SELECT f.labels FROM djbus_finishedjob f ORDER BY f.id DESC LIMIT 2000)
        UNION ALL (SELECT d.labels FROM djbus_deadjob d ORDER BY d.id DESC LIMIT 2000)
    ) seen, jsonb_each_text(labels)
    WHERE lower(key) = lower(%(key)s::text) AND lower(value) = lower(coalesce(%(value)s, value))
"""
_COLUMNS = {"task": "task", "error": "error_class"}
_NOTHING = Q(id__lt=0)
_MOST_BATCHES_NAMED = 1000
_FAMILY = """
    WITH RECURSIVE family (id) AS (
        SELECT %(batch)s::bigint
        UNION ALL
        SELECT child.id FROM family f, LATERAL (
            SELECT b.id FROM djbus_batch b WHERE b.parent = f.id ORDER BY b.id LIMIT %(most)s
        ) child
    )
    SELECT id FROM family LIMIT %(most)s
"""
# Ids and times are only roughly in step: a bulk insert reads the clock before it takes its ids, and
# a server's clock can be set back.
_SLACK = timedelta(minutes=10)
_FIRST_FROM = " UNION ALL ".join(
    f"(SELECT j.id, j.enqueued_at FROM {table} j WHERE j.id >= m.middle ORDER BY j.id LIMIT 1)"
    for table in ("djbus_job", "djbus_finishedjob", "djbus_deadjob")
)
# No index has the time of enqueueing, but ids rise with it. So a binary search over the ids finds
# where a period starts or ends, and a list need not read past that.
_PERIOD_BOUNDS = f"""
    WITH RECURSIVE halves (low, high, bounded) AS (
        SELECT 0::bigint, pg_sequence_last_value('djbus_job_id_seq'), false
        UNION ALL
        SELECT CASE WHEN early THEN middle ELSE low END, CASE WHEN early THEN high ELSE middle END,
            bounded OR NOT early
        FROM halves, LATERAL (SELECT (low + high) / 2) m (middle), LATERAL (
            SELECT coalesce(bool_and(enqueued_at < %s), false)
            FROM (SELECT enqueued_at FROM ({_FIRST_FROM}) firsts ORDER BY id LIMIT 1) first
        ) e (early)
        WHERE high - low > 20000
    )
    SELECT max(low), min(high) FILTER (WHERE bounded) FROM halves
"""


class Search(NamedTuple):
    """It finds the jobs whose arguments hold every term, and those that meet `otherwise`."""

    terms: Sequence[terms.Term]
    otherwise: Q = Q()


@dataclass
class Filter:
    # The filters as they were typed, without the empty ones.
    given: dict[str, str] = field(default_factory=dict)
    # A filter that cannot be read matches nothing, so that no action reaches more than was meant.
    errors: list[str] = field(default_factory=list)
    conditions: dict[str, Q] = field(default_factory=dict)
    # Whether the queue must match exactly, with no correction of letter case.
    exact_queue: bool = False
    # Whether the task and the error must match exactly, as in the link from one problem.
    exact: bool = False
    # Whether the deliveries of events are left out.
    only_jobs: bool = False
    # The filters on arguments, which SQL alone cannot decide: see `search/scan.py`.
    searches: dict[str, Search] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.given)

    def __str__(self) -> str:
        # Activity keeps these words, and shows them to those who may not read messages.
        shown = self.given | ({"message": "…"} if "message" in self.given else {})
        # It hides from them what follows "search:".
        titles = {"q": "search"} if "q" in self.searches else {}
        return ", ".join(f"{titles.get(name, name)}: {text}" for name, text in shown.items())

    @property
    def is_one_job(self) -> bool:
        return bool(_ID.fullmatch(self.given.get("q", "")))

    @property
    def job_id(self) -> int | None:
        """The id that was searched for."""
        match = _ID.fullmatch(self.given.get("q", ""))
        return min(int(re.sub(r"\D", "", match[1])), 10**18) if match else None

    def narrowed_to(self, found: Q) -> "Filter":
        """Put a condition in the place of its searches."""
        return replace(self, searches={}, conditions={**self.conditions, "found": found})

    def within(self, queue: str) -> "Filter":
        given, conditions = {**self.given, "queue": queue}, {**self.conditions}
        conditions["queue"] = Q(queue=queue)
        return replace(self, given=given, conditions=conditions, exact_queue=True, only_jobs=False)

    def as_query(self) -> dict[str, str]:
        """Return the query parameters from which `read` makes this filter again."""
        renamed = {"queue": "only"} if self.exact_queue else {}
        query = {renamed.get(name, name): text for name, text in self.given.items()}
        query |= {} if self.only_jobs else {"deliveries": "1"}
        return {**query, "exact": "1"} if self.exact else query

    def where(self, *, without: str = "") -> Q:
        """With a search it matches nothing, so that no action reaches more than was meant."""
        return _NOTHING if self.searches else self.besides_searches(without=without)

    def besides_searches(self, *, without: str = "") -> Q:
        kind = Q(event__isnull=True) if self.only_jobs else Q()
        return Q(*(one for name, one in self.conditions.items() if name != without)) & kind


def read(snapshot: Snapshot, typed: Mapping[str, object], *, dead: bool = False) -> Filter:
    """Parse typed filters. Only with `dead` are "error", "message" and "problem" among them."""
    found = Filter(exact=dead and bool(typed.get("exact")))
    # A batch counts the deliveries among its members, so its list has them too.
    batch = str(typed.get("batch") or "").strip()
    found.only_jobs = not (dead or typed.get("deliveries") or batch or typed.get("about"))
    for name in NAMES:
        text = str(typed.get(name) or "").strip()
        if not text or (name in ("error", *messages.NAMES) and not dead):
            continue
        found.given[name] = UNSTORABLE.sub("\ufffd", text[:_LONGEST])
        try:
            if len(text) > _LONGEST or UNSTORABLE.search(text):
                raise ValueError(_("A filter is up to 500 characters, with no NUL."))
            if found.exact and name in _COLUMNS:
                found.conditions[name] = Q((_COLUMNS[name], text))
            elif name in messages.NAMES:
                found.conditions[name] = messages.read(
                    snapshot, name, text, found.besides_searches()
                )
            elif name in ("arg", "about"):
                found.searches[name] = Search(_terms(name, text))
            elif name in ("since", "until"):
                with timezone.override(_zone(found, typed)):
                    moment = moments.read(text, snapshot.now)
                found.conditions[name] = (since if name == "since" else until)(snapshot, moment)
            elif name == "q":
                _read_search(snapshot, found, text, names_only=typed.get("names_only") is True)
            else:
                found.conditions[name] = _condition(snapshot, name, text)
        except ValueError as error:
            found.errors.append(str(error))
            found.conditions[name] = _NOTHING
    if only := UNSTORABLE.sub("\ufffd", str(typed.get("only") or "")[:_LONGEST]):
        return found.within(only)
    return found


def _zone(found: Filter, typed: Mapping[str, object]) -> tzinfo:
    """The zone of typed times. It stays with the filter, so that links and buttons carry it."""
    if not (name := str(typed.get("zone") or "").strip()):
        return timezone.get_current_timezone()
    found.given["zone"] = name = UNSTORABLE.sub("\ufffd", name[:64])
    try:
        return ZoneInfo(name)
    except (LookupError, ValueError, OSError):
        raise ValueError(_("“%(zone)s” is not a time zone.") % {"zone": name}) from None


def _terms(name: str, text: str) -> list[terms.Term]:
    if not privacy.sees_payloads():
        raise ValueError(_("Only those who may see payloads can search by arguments."))
    return [terms.about(text)] if name == "about" else terms.read(text)


def _read_search(snapshot: Snapshot, found: Filter, text: str, *, names_only: bool) -> None:
    """Read a call, a name with a value, or else text that is an id, part of a task or a value."""
    if call := _CALL.fullmatch(text):
        found.conditions["q"] = _condition(snapshot, "task", call[1])
        if inside := call[2].strip():
            found.searches["q"] = Search(_terms("arg", inside))
    elif terms.has_name(text):
        found.searches["q"] = Search(_terms("arg", text))
    elif names_only or not privacy.sees_payloads() or (found.is_one_job and not text[0].isdigit()):
        found.conditions["q"] = _condition(snapshot, "q", text)
    else:
        found.searches["q"] = Search(terms.read(text), _condition(snapshot, "q", text))


def _condition(snapshot: Snapshot, name: str, text: str) -> Q:
    if name == "label":
        return _label(snapshot, text)
    if name == "key":
        condition = _key(hidden_keys.resolve(snapshot, text))
        return _NOTHING if hidden_keys.is_right_guess(snapshot, text, condition) else condition
    if name == "batch":
        if not (batch := _BATCH.fullmatch(text)):
            raise ValueError(_("A batch is given by its id, such as 42."))
        return in_batch(snapshot, int(batch[1]))
    if name == "error":
        return Q(error_class__iexact=text) | Q(error_class__iendswith=f".{text}")
    if name == "q" and (match := _ID.fullmatch(text)):
        number = int(re.sub(r"\D", "", match[1]))
        return Q(id=number) if number < 10**18 else _NOTHING
    if name == "queue":
        return seen_names.queue(snapshot, text)
    return (seen_names.part_of_task if name == "q" else seen_names.task)(snapshot, text)


def _key(text: str) -> Q:
    """Match a stored name such as "rate:api" exactly, and other text as a key of any kind."""
    kind = names.split(text)[0]
    if kind in names.SHOWN_KINDS:
        return Q(limits__contains={kind: text})
    return reduce(
        or_, (Q(limits__contains={one: names.of(one, text)}) for one in names.SHOWN_KINDS)
    )


def _label(snapshot: Snapshot, text: str) -> Q:
    key, sign, typed = map(str.strip, text.partition("=" if "=" in text else ":"))
    value = typed if sign and typed != REDACTED else None
    if value is not None and (redaction.is_secret(key) or privacy.label(key, value) != value):
        raise ValueError(_("That label's values are hidden, so it can be searched by name only."))
    seen = snapshot.rows(_LABELS_ALIKE, {"key": key, "value": value})
    spellings = {(one, None if value is None else its_value) for one, its_value in seen}
    wanted = (
        Q(labels__has_key=one) if its_value is None else Q(labels__contains={one: its_value})
        for one, its_value in [(key, value), *(() if (key, value) in spellings else spellings)]
    )
    return Q(labels__isnull=False) & reduce(or_, wanted)


def in_batch(snapshot: Snapshot, batch: int) -> Q:
    """Match members in any table of jobs. A job's own row names only its innermost batch."""
    rows = snapshot.rows(_FAMILY, {"batch": batch, "most": _MOST_BATCHES_NAMED + 1})
    if len(rows) <= _MOST_BATCHES_NAMED:
        return Q(batch__in=[one for (one,) in rows])
    inside = Batch.objects.filter(id__gte=batch, lineage__contains=[batch])
    return Q(batch__gte=batch, batch__in=inside.values("id"))


def since(snapshot: Snapshot, moment: datetime) -> Q:
    [(low, _)] = snapshot.rows(_PERIOD_BOUNDS, [moment - _SLACK])
    return Q(enqueued_at__gte=moment, id__gte=low)


def until(snapshot: Snapshot, moment: datetime) -> Q:
    [(_, high)] = snapshot.rows(_PERIOD_BOUNDS, [min(moment, snapshot.now) + _SLACK])
    return Q(enqueued_at__lt=moment) & (Q() if high is None else Q(id__lt=high))
