"""The keys that are in use: who holds each, and who waits."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from django.db.models import Q
from django.utils.translation import gettext as _

from djbus.insight import blocks, keys
from djbus.insight.keys import Holders
from djbus.insight.listing import PAGE_SIZE, Page
from djbus.insight.snapshot import Snapshot, among
from djbus.insight.wording import CAP, Count, Moment, Phrase, number, say
from djbus.limits import names
from djbus.models import Job, Lock
from djbus.store.arrays import texts

# The lists look at no more keys than this, unless a search narrows them.
_MOST_KEYS = 2 * CAP
_TOTALS = """
    WITH RECURSIVE heads AS (
        (
            SELECT waits_on, run_at FROM djbus_job WHERE state = 'blocked'
            ORDER BY waits_on, position LIMIT 1
        )
        UNION ALL
        SELECT n.* FROM heads h, LATERAL (
            SELECT waits_on, run_at FROM djbus_job WHERE state = 'blocked' AND waits_on > h.waits_on
            ORDER BY waits_on, position LIMIT 1
        ) n
    ), first_heads AS (SELECT * FROM heads LIMIT %(cap)s), blocked AS (
        SELECT run_at FROM djbus_job WHERE state = 'blocked'
        ORDER BY waits_on, position LIMIT %(cap)s
    ), slots AS (
        SELECT slot_key, count(*) AS held,
            min(djbus_size_v1(limits, declared -> task, 'size')) AS size
        FROM djbus_job, djbus_declared_sizes_v1() declared
        WHERE slot_key IS NOT NULL GROUP BY slot_key
    )
    SELECT (SELECT count(*) FROM blocked),
        least((SELECT min(run_at) FROM blocked), (SELECT min(run_at) FROM first_heads)),
        (SELECT coalesce(sum(held), 0)::bigint FROM slots),
        (
            SELECT count(*) FROM (
                SELECT waits_on FROM first_heads WHERE left(waits_on, 1) IN ('c', 'r', 'o')
                UNION SELECT slot_key FROM slots WHERE held >= size
            ) full_keys
        )
"""
_IN_USE = """
    SELECT name, coalesce(waiter, holder) FROM (
        SELECT l.name, l.starts, l.per,
            (SELECT id FROM djbus_job WHERE waits_on = l.name ORDER BY position LIMIT 1) AS waiter,
            (SELECT id FROM djbus_job WHERE slot_key = l.name ORDER BY slot LIMIT 1) AS holder
        FROM djbus_lock l
        WHERE left(l.name, 1) IN ('c', 'r', 'o') AND strpos(
            lower(substr(l.name, strpos(l.name, ':') + 1) COLLATE "default"), lower(%(search)s)
        ) > 0
        ORDER BY l.name LIMIT %(most)s
    ) k
    WHERE coalesce(waiter, holder) IS NOT NULL
        OR (starts -> 0 -> 1)::float8 + per > date_part('epoch', clock_timestamp())
        OR (left(name, 1) = 'o' AND djbus_turn_v1(name) IS NOT NULL)
    ORDER BY waiter IS NULL, name LIMIT %(limit)s OFFSET %(offset)s
"""
_WAITERS = """
    SELECT k.name, w.* FROM unnest(%(names)s::text[]) k (name), LATERAL (
        SELECT count(*), min(run_at) FROM (
            SELECT run_at FROM djbus_job WHERE state = 'blocked' AND waits_on = k.name
            ORDER BY position LIMIT %(cap)s
        ) first
    ) w
"""
_STARTS = """
    SELECT l.name, l.per, r.used
    FROM djbus_lock l, djbus_rate_v1(l.name, 0, l.per, clock_timestamp()) r
    WHERE l.name = ANY (%s::text[]) AND l.per IS NOT NULL
"""
_DEAD_HEADS = """
    SELECT order_key, id FROM (
        SELECT order_key, id FROM djbus_deadjob WHERE order_key IS NOT NULL
        ORDER BY order_key, id LIMIT 1000
    ) d WHERE EXISTS (
        SELECT FROM djbus_job j WHERE j.order_key = d.order_key AND j.id > d.id OFFSET 0
    )
"""
# Counting the waiters of a whole page of keys stops at this many for each.
_MOST_WAITERS = 2000


class Totals(NamedTuple):
    blocked: Count
    oldest: datetime | None
    slots_held: int
    full_keys: Count


class Waiters(NamedTuple):
    jobs: Count
    oldest: datetime | None


class KeyView(NamedTuple):
    name: str
    usage: Phrase
    holders: Holders
    waiters: Waiters


def totals(snapshot: Snapshot) -> Totals:
    [(blocked, oldest, held, full)] = snapshot.rows(_TOTALS, {"cap": CAP + 1})
    return Totals(Count.capped(blocked), oldest, held, Count.capped(full))


def unique_keys(snapshot: Snapshot, search: str, page: int) -> Page[KeyView]:
    wanted = Q(unique_key__icontains=search) if search else Q(unique_key__isnull=False)
    jobs = Job.objects.filter(wanted, unique_key__isnull=False).order_by("unique_key")
    found: Page[tuple[str, dict[str, object]]] = Page.cut(
        jobs.values_list("unique_key", "limits"), page
    )
    held = keys.holders(snapshot, [name for name, _limits in found.rows])
    until = {True: _("Until its job starts"), False: _("Until its job ends")}
    rows = [
        KeyView(
            name,
            say(until["until_started" in limits]),
            held.get(name, Holders()),
            Waiters(Count(0), None),
        )
        for name, limits in found.rows
    ]
    return Page(rows, page, found.has_more)


def limit_keys(snapshot: Snapshot, search: str, page: int) -> Page[KeyView]:
    """Those with waiters first."""
    window = {"limit": PAGE_SIZE + 1, "offset": (page - 1) * PAGE_SIZE, "most": _MOST_KEYS}
    found = snapshot.rows(_IN_USE, {"search": search, **window})
    samples: dict[str, int] = dict(found[:PAGE_SIZE])
    jobs = Job.objects.filter(id__in=among(filter(None, samples.values())))
    standings = keys.standings(snapshot, jobs.only("task", "priority", "limits"))
    held, waiting = keys.holders(snapshot, samples), waiters(snapshot, list(samples))
    starts = {name: rest for name, *rest in snapshot.rows(_STARTS, [texts(samples)])}

    def usage(name: str) -> Phrase:
        standing, kind = standings.get(samples[name]), names.split(name)[0]
        if kind == "concurrency" and standing:
            amounts = {
                "n": number(held.get(name, Holders()).total),
                "size": number(standing.size or 0),
            }
            return say(_("%(n)s of %(size)s slots held"), **amounts)
        if kind == "rate" and standing:
            rate = blocks.rate_in_words(standing.starts or 0, standing.per or 0)
            phrase = say(_("%(n)s started, of %(rate)s"), n=number(standing.started), rate=rate)
            if standing.opens_at:
                when = Moment(standing.opens_at, snapshot.now)
                return say(_("%(usage)s; next %(when)s"), usage=phrase, when=when)
            return phrase
        if kind == "rate":
            per, used = starts.get(name, (1, 0))
            return say(_("Started: %(rate)s"), rate=blocks.rate_in_words(used, per))
        return say(_("One at a time, in order"))

    rows = [
        KeyView(name, usage(name), held.get(name, Holders()), waiting[name]) for name in samples
    ]
    return Page(rows, page, len(found) > PAGE_SIZE)


def waiters(snapshot: Snapshot, of: Sequence[str]) -> dict[str, Waiters]:
    """A job that waits in a line counts for both of the line's keys."""
    counts_for: dict[str, list[str]] = defaultdict(list, {name: [name] for name in of})
    lines = Lock.objects.filter(name__gt="line:", name__lt="line;").order_by("name")
    for line in lines.values_list("name", flat=True)[:_MOST_KEYS]:
        for name in set(names.in_line(line)).intersection(of):
            counts_for[line].append(name)
    arguments = {"names": texts(list(counts_for)[: _MOST_WAITERS // 10]), "cap": _MOST_WAITERS + 1}
    found = dict.fromkeys(of, Waiters(Count(0), None))
    counted = {place: rest for place, *rest in snapshot.rows(_WAITERS, arguments)}
    for place, owners in counts_for.items():
        jobs, oldest = counted.get(place, (0, None))
        more = place not in counted or jobs > _MOST_WAITERS
        for name in owners:
            before = found[name]
            total = Count.capped(
                before.jobs.value + min(jobs, _MOST_WAITERS), more=before.jobs.more or more
            )
            found[name] = Waiters(total, min(filter(None, (before.oldest, oldest)), default=None))
    return found


def held_by_the_dead(snapshot: Snapshot) -> list[tuple[str, int]]:
    """Some ordered keys on which jobs wait behind a dead job, each with that job."""
    return snapshot.rows(_DEAD_HEADS)
