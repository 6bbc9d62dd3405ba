"""What holds each key that a page of jobs depends on, as the claim would find it."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from djbus.insight.base.snapshot import Snapshot, remembered
from djbus.insight.base.wording import Count
from djbus.insight.jobs.reads import JobView
from djbus.insight.queues.pauses import Pause, open_breakers
from djbus.store.arrays import texts

MOST_HOLDERS = 5
_MOST_AHEAD = 1000
_HOLDERS = """
    SELECT k.name, h.* FROM unnest(%(names)s::text[]) k (name), LATERAL (
        (
            SELECT id, state, queue, process, coalesce(claimed_at, enqueued_at), count(*) OVER ()
            FROM djbus_job WHERE slot_key = k.name ORDER BY slot LIMIT %(most)s
        )
        UNION ALL
        SELECT id, state, queue, process, coalesce(claimed_at, enqueued_at), 1 FROM djbus_job
        WHERE unique_key = k.name
        UNION ALL
        SELECT j.* FROM djbus_order_holder(k.name) turn, LATERAL (
            SELECT id, state, queue, process, coalesce(claimed_at, enqueued_at), 1 FROM djbus_job
            WHERE id = turn
            UNION ALL
            SELECT id, 'dead', queue, NULL, finished_at, 1 FROM djbus_deadjob WHERE id = turn
        ) j
    ) h
"""
# A woken job keeps its place for two seconds, and none in a paused queue: see `admit`.
_AHEAD = """
    (
        SELECT count(*) FROM (
            SELECT FROM djbus_job w
            WHERE w.waits_on = {key} AND w.position < djbus_queue_position(j.priority, 1, j.id)
                AND (w.state = 'blocked' OR w.run_at > statement_timestamp() - interval '2 s')
                AND w.queue <> ALL ((SELECT djbus_paused_queues())::text[])
            ORDER BY w.position LIMIT %(most)s
        ) ahead
    )
"""
_STANDINGS = f"""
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
    SELECT name, paused_at, paused_until, paused_by, pause_reason FROM djbus_taskpause
    WHERE paused_at IS NOT NULL AND coalesce(paused_until > clock_timestamp(), true)
"""


class Holder(NamedTuple):
    id: int
    state: str
    queue: str
    process: str | None
    since: datetime


class Holders(NamedTuple):
    # The first few, and how many there are.
    jobs: Sequence[Holder] = ()
    total: int = 0


class Standing(NamedTuple):
    """One job's sizes as they now apply, and the waiters that go before it."""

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


@dataclass(frozen=True)
class Keys:
    paused_tasks: Mapping[str, Pause]
    holders: Mapping[str, Holders]
    standings: Mapping[int, Standing]

    def holding(self, name: str | None) -> Holders:
        return self.holders.get(name or "", Holders())


@remembered
def paused_tasks(snapshot: Snapshot) -> dict[str, Pause]:
    by_hand = {name: Pause(*rest) for name, *rest in snapshot.rows(_PAUSES)}
    return dict(sorted((open_breakers(snapshot, "task") | by_hand).items()))


def holders(snapshot: Snapshot, names: Iterable[str]) -> dict[str, Holders]:
    found: dict[str, Holders] = {}
    for name, *holder, total in snapshot.rows(
        _HOLDERS, {"names": texts(names), "most": MOST_HOLDERS}
    ):
        jobs = sorted([*found.get(name, Holders()).jobs, Holder(*holder)])
        found[name] = Holders(jobs, total)
    return found


def standings(snapshot: Snapshot, jobs: Iterable[Any]) -> dict[int, Standing]:
    """Of anything with the `id`, `task`, `priority` and `limits` of a job."""
    fields = ("id", "task", "priority", "limits")
    records = json.dumps([{name: getattr(job, name) for name in fields} for job in jobs])
    rows = snapshot.rows(_STANDINGS, {"jobs": records, "most": _MOST_AHEAD + 1})
    return {job: Standing(*rest) for job, *rest in rows}


def read(snapshot: Snapshot, jobs: Sequence[JobView]) -> Keys:
    limited = [job for job in jobs if job.limits]
    waiting = [job for job in limited if job.state in ("ready", "blocked")]
    waiting = [job for job in waiting if not job.waits_for_jobs]
    names = {job.key(kind) for job in waiting for kind in ("concurrency", "order")}
    names |= {job.key("unique") for job in limited if job.state == "dead"}
    return Keys(
        paused_tasks(snapshot), holders(snapshot, filter(None, names)), standings(snapshot, waiting)
    )
