"""The keys that are in use: who holds each, and who waits."""

from typing import NamedTuple

from django.db.models import Q

from djbus.conf.language import gettext as _
from djbus.insight.base.snapshot import Snapshot, among
from djbus.insight.base.wording import Moment, Phrase, duration, number, say
from djbus.insight.jobs.listing import PAGE_SIZE, Page
from djbus.insight.limits import blocks, waiters
from djbus.insight.limits import holders as keys
from djbus.insight.limits.holders import Holders, Standing
from djbus.insight.limits.waiters import Waiters
from djbus.limits import names
from djbus.models import Job
from djbus.store.arrays import texts

_MATCHES = """
    (%(search)s = '' OR strpos(
        lower(substr({name}, strpos({name}, ':') + 1) COLLATE "default"), lower(%(search)s)
    ) > 0)
"""
_WAITER = "(SELECT id FROM djbus_job WHERE waits_on = l.name ORDER BY position LIMIT 1)"
_HOLDER = "(SELECT id FROM djbus_job WHERE slot_key = l.name ORDER BY slot LIMIT 1)"
_IS_HELD = f"""
    CASE left(l.name, 1)
        WHEN 'c' THEN {_HOLDER} IS NOT NULL
        WHEN 'o' THEN djbus_order_holder(l.name) IS NOT NULL
        ELSE (l.starts -> 0 -> 1)::float8 + l.per > date_part('epoch', clock_timestamp())
    END
"""
# Each part is read only as far as the page needs. With each key comes a job that has its sizes.
_IN_USE = f"""
    WITH others AS MATERIALIZED (
        SELECT name, starts, per, {_WAITER} AS waiter FROM djbus_lock l
        WHERE left(name, 1) IN ('c', 'r', 'o') AND name <> ALL (%(exact)s::text[])
            AND {_MATCHES.format(name="name")}
        ORDER BY name
    )
    SELECT l.name, coalesce({_WAITER}, {_HOLDER}) FROM (
        SELECT name FROM djbus_lock l
        WHERE name = ANY (%(exact)s::text[]) AND ({_WAITER} IS NOT NULL OR {_IS_HELD})
        UNION ALL
        SELECT name FROM others WHERE waiter IS NOT NULL
        UNION ALL
        SELECT name FROM others l WHERE waiter IS NULL AND {_IS_HELD}
        LIMIT %(limit)s OFFSET %(offset)s
    ) l
"""
_UNIQUE = f"""
    SELECT unique_key, limits ? 'until_started' FROM djbus_job
    WHERE unique_key IS NOT NULL AND {_MATCHES.format(name="unique_key")}
    ORDER BY unique_key LIMIT %(limit)s OFFSET %(offset)s
"""
_STARTS = """
    SELECT l.name, l.per, r.used
    FROM djbus_lock l, djbus_rate_usage(l.name, 0, l.per, clock_timestamp()) r
    WHERE l.name = ANY (%s::text[]) AND l.per IS NOT NULL
"""


class KeyView(NamedTuple):
    name: str
    usage: Phrase
    holders: Holders
    waiters: Waiters = Waiters()


def _window(search: str, page: int, size: int) -> dict[str, object]:
    return {"search": search, "limit": size + 1, "offset": (page - 1) * size}


def unique_keys(snapshot: Snapshot, search: str, page: int, size: int = PAGE_SIZE) -> Page[KeyView]:
    found = snapshot.rows(_UNIQUE, _window(search, page, size))
    until_started: dict[str, bool] = dict(found[:size])
    held = keys.holders(snapshot, until_started)
    rows = [
        KeyView(
            name,
            say(_("Until its job starts") if is_brief else _("Until its job ends")),
            held.get(name, Holders()),
        )
        for name, is_brief in until_started.items()
    ]
    return Page(rows, page, len(found) > size)


def limit_keys(snapshot: Snapshot, search: str, page: int, size: int = PAGE_SIZE) -> Page[KeyView]:
    """The very key that was searched for comes first, and then those with waiters."""
    exact = [names.of(kind, search) for kind in ("concurrency", "order", "rate") if search]
    found = snapshot.rows(_IN_USE, {**_window(search, page, size), "exact": texts(exact)})
    samples: dict[str, int] = dict(found[:size])
    jobs = Job.objects.filter(id__in=among(filter(None, samples.values())))
    standings = keys.standings(snapshot, jobs.only("task", "priority", "limits"))
    held, waiting = keys.holders(snapshot, samples), waiters.on_each(snapshot, samples)
    starts = {name: (per, used) for name, per, used in snapshot.rows(_STARTS, [texts(samples)])}

    def usage(name: str) -> Phrase:
        standing, kind = standings.get(samples[name]), names.split(name)[0]
        if kind == "concurrency" and standing:
            return blocks.slots_in_words(held.get(name, Holders()).total, standing.size or 0)
        if kind == "rate" and standing:
            return _rate_in_use(snapshot, standing)
        if kind == "rate":
            per, used = starts.get(name, (1, 0))
            pattern = _("%(n)s started in the last %(time)s")
            return say(pattern, n=number(used), time=duration(per, exact=True))
        return say(_("One at a time, in order"))

    rows = [
        KeyView(name, usage(name), held.get(name, Holders()), waiting[name]) for name in samples
    ]
    return Page(rows, page, len(found) > size)


def _rate_in_use(snapshot: Snapshot, standing: Standing) -> Phrase:
    rate = blocks.rate_in_words(standing.starts or 0, standing.per or 0)
    phrase = say(_("%(n)s started, of %(rate)s"), n=number(standing.started), rate=rate)
    if standing.opens_at is None:
        return phrase
    when = Moment(standing.opens_at, snapshot.now)
    return say(_("%(usage)s; next %(when)s"), usage=phrase, when=when)


def is_held_by(snapshot: Snapshot, name: str, job: int) -> bool:
    if names.split(name)[0] == "order":
        return job in [
            holder.id for holder in keys.holders(snapshot, [name]).get(name, Holders()).jobs
        ]
    return Job.objects.filter(Q(slot_key=name) | Q(unique_key=name), id=job).exists()
