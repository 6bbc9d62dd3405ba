"""Who holds each key of a limit, and how much of the limit is used, as the claim would find it."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from djbus.conf.language import gettext as _
from djbus.conf.language import ngettext
from djbus.insight.base.snapshot import Snapshot, remembered
from djbus.insight.base.wording import Count, Phrase, duration, number, say
from djbus.insight.queues.pauses import Pause, open_breakers
from djbus.store.arrays import texts

MOST_HOLDERS = 5
_MOST_AHEAD = 1000
_HOLDER = """
    j.id, j.state, j.queue, j.process, coalesce(j.claimed_at, j.enqueued_at), CASE
        WHEN j.state = 'scheduled' AND j.cause IN ('sleeping', 'waiting_for_event') THEN j.cause
        WHEN j.state IN ('ready', 'blocked') THEN (
            SELECT CASE split_part(j.waits_on, ':', 1) WHEN 'after' THEN 'waiting_for_children'
                ELSE 'between_steps' END
            FROM djbus_step s WHERE s.job_id = j.id LIMIT 1
        )
    END
"""
_HOLDERS = f"""
    SELECT k.name, holder.* FROM unnest(%(names)s::text[]) k (name), LATERAL (
        (
            SELECT {_HOLDER}, count(*) OVER () FROM djbus_job j WHERE j.slot_key = k.name
            ORDER BY j.slot LIMIT %(most)s
        )
        UNION ALL SELECT {_HOLDER}, 1 FROM djbus_job j WHERE j.unique_key = k.name
        UNION ALL SELECT head.* FROM djbus_order_holder(k.name) turn (id), LATERAL (
            SELECT {_HOLDER}, 1 FROM djbus_job j WHERE j.id = turn.id
            UNION ALL SELECT d.id, 'dead', d.queue, NULL, d.finished_at, NULL, 1
            FROM djbus_deadjob d WHERE d.id = turn.id
        ) head
    ) holder
"""
# Counts the waiters before a job. As in `admit`, a woken job keeps its place for two seconds, and a
# job of a paused queue or fair key has no place. One that has yet to get its stamp comes last.
_AHEAD = """
    (
        SELECT count(*) FROM (
            SELECT FROM djbus_job w
            WHERE w.waits_on = {key} AND w.position < CASE
                WHEN j.limits ? 'fair' OR EXISTS (SELECT FROM djbus_stamped_keys(ARRAY[{key}]))
                THEN coalesce(
                    (SELECT o.position FROM djbus_job o
                        WHERE o.id = j.id AND concat(o.waits_on) = {key}),
                    djbus_queue_position(j.priority, 2, 0)
                ) ELSE djbus_queue_position(j.priority, 1, j.id) END
                AND (w.state = 'blocked' OR w.run_at > statement_timestamp() - interval '2 s')
                AND w.queue <> ALL ((SELECT djbus_paused_queues())::text[])
                AND (w.limits ->> 'fair' = ANY ((SELECT djbus_paused_keys())::text[])) IS NOT TRUE
            ORDER BY w.position LIMIT %(most)s
        ) ahead
    )
"""
_USAGE = f"""
    SELECT j.id, s.size::integer, s.count::integer, s.per, r.used, r.opens_at,
        {_AHEAD.format(key="j.limits ->> 'concurrency'")},
        {_AHEAD.format(key="j.limits ->> 'rate'")}, {_AHEAD.format(key="j.limits ->> 'line'")}
    FROM djbus_declared_sizes() declared, jsonb_to_recordset(%(jobs)s::jsonb)
        AS j (id bigint, task text, priority integer, limits jsonb),
    LATERAL (
        SELECT djbus_limit_size(j.limits, declared -> j.task, 'size') AS size,
            djbus_limit_size(j.limits, declared -> j.task, 'count') AS count,
            djbus_limit_size(j.limits, declared -> j.task, 'per') AS per
    ) s, djbus_rate_usage(j.limits ->> 'rate', s.count, s.per, clock_timestamp()) r
"""
_PAUSES = """
    SELECT p.name, p.paused_at, p.paused_until, p.paused_by, p.pause_reason FROM djbus_taskpause p
    WHERE p.paused_at IS NOT NULL AND coalesce(p.paused_until > clock_timestamp(), true)
"""


class Holder(NamedTuple):
    id: int
    state: str
    queue: str
    process: str | None
    since: datetime
    # What it is doing, if it has begun its steps and is not running.
    step_wait: str | None


class Holders(NamedTuple):
    # The first few holders, and how many there are in all.
    jobs: Sequence[Holder] = ()
    total: int = 0


class LimitUsage(NamedTuple):
    """The limits in force for one job, the starts used, and the waiters that go before it."""

    size: int | None
    starts: int | None
    per: float | None
    started: int
    opens_at: datetime | None
    ahead_for_slot: int
    ahead_for_rate: int
    ahead_in_line: int

    def ahead(self, on_key: int) -> Count:
        total = on_key + self.ahead_in_line
        return Count(min(total, _MOST_AHEAD), total > _MOST_AHEAD)


@remembered
def paused_tasks(snapshot: Snapshot) -> dict[str, Pause]:
    by_hand = {name: Pause(*rest) for name, *rest in snapshot.rows(_PAUSES)}
    return dict(sorted((open_breakers(snapshot, "task") | by_hand).items()))


def of_keys(snapshot: Snapshot, names: Iterable[str]) -> dict[str, Holders]:
    """Read the holders by key. Looking up a key that nobody holds gives an empty `Holders`."""
    found: dict[str, Holders] = defaultdict(Holders)
    rows = snapshot.rows(_HOLDERS, {"names": texts(names), "most": MOST_HOLDERS})
    for name, *holder, total in rows:
        found[name] = Holders(sorted([*found[name].jobs, Holder(*holder)]), total)
    return found


def usage(snapshot: Snapshot, jobs: Iterable[Any]) -> dict[int, LimitUsage]:
    """Read the usage of each job, which needs only `id`, `task`, `priority` and `limits`."""
    fields = ("id", "task", "priority", "limits")
    records = json.dumps([{name: getattr(job, name) for name in fields} for job in jobs])
    rows = snapshot.rows(_USAGE, {"jobs": records, "most": _MOST_AHEAD + 1})
    return {job: LimitUsage(*rest) for job, *rest in rows}


def slots_in_words(held: int, size: int) -> Phrase:
    pattern = ngettext("%(n)s of %(size)s slot held", "%(n)s of %(size)s slots held", size)
    return say(pattern, n=number(held), size=number(size))


def rate_in_words(starts: int, per: float) -> Phrase:
    pattern = {
        1: _("%(n)s a second"),
        60: _("%(n)s a minute"),
        3600: _("%(n)s an hour"),
        86_400: _("%(n)s a day"),
    }.get(int(per) if per == int(per) else 0, _("%(n)s in %(time)s"))
    return say(pattern, n=number(starts), time=duration(per, exact=True))
