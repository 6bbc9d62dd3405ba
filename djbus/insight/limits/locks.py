"""The keys that are in use: who holds each, and who waits."""

from typing import NamedTuple

from django.db.models import Q

from djbus.conf.language import gettext as _
from djbus.insight.base import privacy
from djbus.insight.base.paging import PAGE_SIZE, Page
from djbus.insight.base.snapshot import Snapshot, among
from djbus.insight.base.wording import Moment, Phrase, duration, number, say
from djbus.insight.limits import holders, waiters
from djbus.insight.limits.holders import Holders, LimitUsage
from djbus.insight.limits.waiters import Waiters
from djbus.limits import names
from djbus.models import Job
from djbus.store.arrays import integers, texts
from djbus.tasks.serialization.secret_arguments import KIND, SecretArguments

# The digest of a secret is not searched, as the paging would tell that a guess at it had matched.
_MATCHES = r"""
    (%(search)s = '' OR strpos(
        lower(regexp_replace(
            substr({name}, strpos({name}, ':') + 1), '(\[redacted\])[0-9a-f]+', '\1', 'g'
        ) COLLATE "default"), lower(%(search)s)
    ) > 0 AND coalesce(substr({name}, strpos({name}, ':') + 1) = ANY (%(only)s::text[]), true))
"""
_WAITER = "(SELECT j.id FROM djbus_job j WHERE j.waits_on = l.name ORDER BY j.position LIMIT 1)"
_HOLDER = "(SELECT j.id FROM djbus_job j WHERE j.slot_key = l.name ORDER BY j.slot LIMIT 1)"
_IS_HELD = f"""
    CASE split_part(l.name, ':', 1)
        WHEN 'concurrency' THEN {_HOLDER} IS NOT NULL
        WHEN 'order' THEN djbus_order_holder(l.name) IS NOT NULL
        ELSE (l.starts -> 0 -> 1)::float8 + l.per > date_part('epoch', clock_timestamp())
    END
"""
# Each part is read only as far as the page needs. Each key comes with one of its jobs, because the
# size of a limit is stored on jobs.
_IN_USE = f"""
    WITH others AS MATERIALIZED (
        SELECT l.name, l.starts, l.per, {_WAITER} AS waiter FROM djbus_lock l
        WHERE split_part(l.name, ':', 1) IN ('concurrency', 'rate', 'order')
            AND l.name <> ALL (%(exact)s::text[]) AND {_MATCHES.format(name="l.name")}
        ORDER BY l.name
    )
    SELECT l.name, coalesce({_WAITER}, {_HOLDER}) FROM (
        SELECT l.name FROM djbus_lock l
        WHERE l.name = ANY (%(exact)s::text[]) AND ({_WAITER} IS NOT NULL OR {_IS_HELD})
        UNION ALL SELECT name FROM others WHERE waiter IS NOT NULL
        UNION ALL SELECT name FROM others l WHERE waiter IS NULL AND {_IS_HELD}
        LIMIT %(limit)s OFFSET %(offset)s
    ) l
"""
_UNIQUE = f"""
    SELECT j.unique_key, j.limits ? 'until_started' FROM djbus_job j
    WHERE j.unique_key IS NOT NULL AND {_MATCHES.format(name="j.unique_key")}
    ORDER BY j.unique_key LIMIT %(limit)s OFFSET %(offset)s
"""
_STARTS = """
    SELECT l.name, l.per, r.used
    FROM djbus_lock l, djbus_rate_usage(l.name, 0, l.per, clock_timestamp()) r
    WHERE l.name = ANY (%s::text[]) AND l.per IS NOT NULL
"""
_CALLS = f"""
    SELECT j.id, j.task, coalesce(nullif(j.payload, ''), (
        SELECT djbus_delivery_payload(e.*) FROM djbus_publishedevent e WHERE e.id = j.event
    )), (
        SELECT d.definition::json FROM djbus_declaration d
        WHERE d.kind = '{KIND}' AND d.key = j.task AND d.in_force
    ) FROM (
        SELECT id, task, payload, event FROM djbus_job WHERE id = ANY (%(ids)s::bigint[])
        UNION ALL
        SELECT id, task, payload, event FROM djbus_deadjob WHERE id = ANY (%(ids)s::bigint[])
    ) j
"""


class KeyView(NamedTuple):
    name: str
    usage: Phrase
    holders: Holders
    waiters: Waiters = Waiters()
    # What a filter or a button calls the key, since `name` may be hidden.
    reference: str = ""


def _window(search: str, page: int, size: int) -> dict[str, object]:
    only = privacy.only_keys() if search else None
    window = {"search": search, "limit": size + 1, "offset": (page - 1) * size}
    return {**window, "only": None if only is None else texts(only)}


def unique_keys(snapshot: Snapshot, search: str, page: int, size: int = PAGE_SIZE) -> Page[KeyView]:
    found = snapshot.rows(_UNIQUE, _window(search, page, size))
    until_started: dict[str, bool] = dict(found[:size])
    held = holders.of_keys(snapshot, until_started)
    terms = {True: say(_("Until its job starts")), False: say(_("Until its job ends"))}
    rows = [KeyView(name, terms[is_brief], held[name]) for name, is_brief in until_started.items()]
    return Page(_as_shown(snapshot, rows, {}, search), page, len(found) > size)


def limit_keys(snapshot: Snapshot, search: str, page: int, size: int = PAGE_SIZE) -> Page[KeyView]:
    """List keys in use: an exact match of the search first, and then those with waiters."""
    exact = [names.of(kind, search) for kind in ("concurrency", "order", "rate") if search]
    exact = [name for name in exact if privacy.key(name) == name]
    found = snapshot.rows(_IN_USE, {**_window(search, page, size), "exact": texts(exact)})
    samples: dict[str, int] = dict(found[:size])
    jobs = Job.objects.filter(id__in=among(filter(None, samples.values())))
    usages = holders.usage(snapshot, jobs.only("task", "priority", "limits"))
    held, waiting = holders.of_keys(snapshot, samples), waiters.on_each(snapshot, samples)
    starts = {name: (per, used) for name, per, used in snapshot.rows(_STARTS, [texts(samples)])}

    def in_words(name: str) -> Phrase:
        usage, kind = usages.get(samples[name]), names.split(name)[0]
        if kind == "concurrency" and usage:
            return holders.slots_in_words(held[name].total, usage.size or 0)
        if kind == "rate" and usage:
            return _rate_in_use(snapshot, usage)
        if kind == "rate":
            per, used = starts.get(name, (1, 0))
            pattern = _("%(n)s started in the last %(time)s")
            return say(pattern, n=number(used), time=duration(per, exact=True))
        return say(_("One at a time, in order"))

    rows = [KeyView(name, in_words(name), held[name], waiting[name]) for name in samples]
    return Page(_as_shown(snapshot, rows, samples, search), page, len(found) > size)


def _as_shown(
    snapshot: Snapshot, rows: list[KeyView], samples: dict[str, int], search: str
) -> list[KeyView]:
    """Hide what the reader may not see, and leave out a key that matches only in such a part."""
    jobs = [row.holders.jobs[0].id if row.holders.jobs else samples.get(row.name) for row in rows]
    calls = snapshot.rows(_CALLS, {"ids": integers([job for job in jobs if job])})
    scrubbers = {
        job: privacy.ReaderScrubber(SecretArguments.find(task, declared), payload)
        for job, task, payload, declared in calls
    }
    shown = []
    for row, job in zip(rows, jobs, strict=True):
        name = scrubbers[job].key(row.name) if job in scrubbers else privacy.key(row.name)
        kind, text = names.split(name)
        if name == row.name:
            shown.append(row._replace(reference=name))
        elif search.lower() in text.lower():
            shown.append(row._replace(name=name, reference=privacy.reference(kind, job or 0)))
    return shown


def _rate_in_use(snapshot: Snapshot, usage: LimitUsage) -> Phrase:
    rate = holders.rate_in_words(usage.starts or 0, usage.per or 0)
    phrase = say(_("%(n)s started, of %(rate)s"), n=number(usage.started), rate=rate)
    if usage.opens_at is None:
        return phrase
    when = Moment(usage.opens_at, snapshot.now)
    return say(_("%(usage)s; next %(when)s"), usage=phrase, when=when)


def is_held_by(snapshot: Snapshot, name: str, job: int) -> bool:
    if names.split(name)[0] == "order":
        return any(holder.id == job for holder in holders.of_keys(snapshot, [name])[name].jobs)
    return Job.objects.filter(Q(slot_key=name) | Q(unique_key=name), id=job).exists()
