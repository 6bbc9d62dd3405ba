"""Where each ready job stands: the jobs that go before it, and the keys that it takes turns with.

Positions give that order, except within a priority that has a fair lane. There a job is behind only
the older jobs of its own key, and the jobs without a key count as one more key.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from djbus.insight.base.snapshot import Snapshot
from djbus.insight.base.wording import CAP, Count
from djbus.insight.jobs.reads import JobView
from djbus.insight.queues import fair_lanes
from djbus.insight.queues.fair_lanes import JOBS_OF_KEY, LANES, SERIAL, UNPAUSED_KEYS, Lane
from djbus.insight.queues.reads import QueueState
from djbus.store import positions
from djbus.store.arrays import integers, texts

# Each range is scanned once, up to the cap. A binary search then places each job in it.
_IN_RANGES = """
    WITH lines AS MATERIALIZED (
        SELECT asked.numbers, asked.places, ARRAY(
            SELECT j.position FROM djbus_job j
            WHERE j.state = 'ready' AND j.queue = asked.name
                AND j.position >= asked.start AND j.position < asked.last
            ORDER BY j.position LIMIT %s
        ) AS line FROM (
            SELECT name, start, array_agg(number) AS numbers, array_agg(place) AS places,
                max(place) AS last
            FROM unnest(%s::text[], %s::bigint[], %s::bigint[])
                WITH ORDINALITY a (name, start, place, number)
            GROUP BY name, start
        ) asked
    )
    SELECT number - 1, width_bucket(place - 1, line)
    FROM lines, unnest(numbers, places) one (number, place)
"""
_WEIGHT = f"""coalesce(
    (SELECT f.weight FROM djbus_fairkey f WHERE f.name = k.name), (
        SELECT djbus_limit_size(j.limits, (SELECT djbus_declared_sizes()) -> j.task, 'weight')
        {JOBS_OF_KEY} ORDER BY {SERIAL} LIMIT 1
    ), 1
)"""
_IN_KEYS = f"""
    WITH lines AS MATERIALIZED (
        SELECT l.ids, l.places, {_WEIGHT} AS weight, ARRAY(
            SELECT j.position {JOBS_OF_KEY} AND {SERIAL} < l.last & 2251799813685247
            ORDER BY {SERIAL} LIMIT %(most)s
        ) AS line FROM (
            SELECT queue, place >> 51 AS lane, key, array_agg(id) AS ids,
                array_agg(place) AS places, max(place) AS last
            FROM unnest(
                %(ids)s::bigint[], %(queues)s::text[], %(places)s::bigint[], %(keys)s::text[]
            ) a (id, queue, place, key) GROUP BY 1, 2, 3
        ) l, LATERAL (SELECT l.key) k (name)
    )
    SELECT id, width_bucket(place - 1, line), weight
    FROM lines, unnest(ids, places) one (id, place)
"""
_SHARERS = f"""
    SELECT l.queue, l.lane, k.name, {_WEIGHT}, counted.jobs, counted.jobs = found.most
    FROM {LANES}, LATERAL (
        SELECT array_agg(k.name) AS names, %(jobs)s / greatest(count(*), 1) + 1 AS most
        FROM ({UNPAUSED_KEYS} LIMIT %(keys)s) k
    ) found, unnest(found.names) k (name), LATERAL (
        SELECT count(*) AS jobs
        FROM (SELECT {JOBS_OF_KEY} ORDER BY {SERIAL} LIMIT found.most) capped
    ) counted
"""
# What one page may read: the jobs of its own keys, and the other keys and their jobs.
_MOST_OWN_JOBS = 3 * CAP
MOST_KEYS = 1000
_LEAST_KEYS_A_LANE = 20
_MOST_OTHER_JOBS = CAP


class Sharer(NamedTuple):
    """A key with ready jobs."""

    weight: float
    jobs: Count


class Turn(NamedTuple):
    # The jobs that go before it whatever their key, such as those of a higher priority.
    before: Count
    # If it shares its priority with fair keys: the older jobs of its own key, and the other keys.
    own: Count | None = None
    weight: float = 1
    others: Sequence[Sharer] = ()
    has_more_others: bool = False

    @property
    def ahead(self) -> Count:
        """The jobs that go before it, however the turns of the keys fall."""
        own = self.own or Count(0)
        return Count.capped(self.before.value + own.value, more=self.before.more or own.more)

    def expected(self, depth: int) -> Count:
        """The jobs that should start before it, if all run equally long. `depth` bounds them."""
        rounds, counted, uncounted = (self.own or Count(0)).value / self.weight, 0.0, 0.0
        for weight, jobs in self.others:
            counted += min(rounds * weight, jobs.value)
            uncounted += max(rounds * weight - jobs.value, 0) * jobs.more
        sure = self.ahead.value + counted
        total = min(sure + uncounted, max(depth, sure)) if depth else sure + uncounted
        return Count(round(total), self.ahead.more or (self.has_more_others and rounds > 0))


class _Span(NamedTuple):
    queue: str
    start: int
    end: int


def key_of(job: JobView) -> str | None:
    """The key by which it takes its turn. A job that has skipped its key's line has none."""
    is_in_line = job.state == "ready" and positions.is_fair(positions.lane_of(job.position or 0))
    return job.key("fair") if is_in_line else None


def read(
    snapshot: Snapshot, ready: Sequence[JobView], queues: Mapping[str, QueueState]
) -> dict[int, Turn]:
    shared = {job.id: lane for job in ready if (lane := _shared_lane(job, queues[job.queue]))}
    spans, passed = {}, {}
    for job in ready:
        end = _unkeyed(shared[job.id]).start if job.id in shared else job.position or 0
        held = [lane for lane in queues[job.queue].held_lanes if positions.start_of(lane) < end]
        passed[job.id] = [(job.queue, lane) for lane in held]
        starts = [0, *(positions.start_of(lane + 1) for lane in held)]
        ends = [*map(positions.start_of, held), end]
        spans[job.id] = [_Span(job.queue, *pair) for pair in zip(starts, ends, strict=True)]
    unkeyed = {
        job.id: _unkeyed(shared[job.id])._replace(end=job.position or 0)
        for job in ready
        if job.id in shared and not key_of(job)
    }
    lanes = set(shared.values())
    asked = {span for some in spans.values() for span in some}
    counts = _count(snapshot, {*asked, *unkeyed.values(), *map(_unkeyed, lanes)})
    unpaused = fair_lanes.count_unpaused(
        snapshot, {one for some in passed.values() for one in some}
    )
    in_keys = _in_keys(snapshot, [job for job in ready if key_of(job)])
    in_keys |= {job: (Count.capped(counts[span]), 1) for job, span in unkeyed.items()}
    most_keys = max(MOST_KEYS // max(len(lanes), 1), _LEAST_KEYS_A_LANE)
    sharers = _sharers(snapshot, lanes, most_keys + 2)

    def turn(job: JobView) -> Turn:
        jobs = sum(counts[span] for span in spans[job.id])
        before = Count.capped(jobs + sum(unpaused[lane] for lane in passed[job.id]))
        if not (lane := shared.get(job.id)):
            return Turn(before)
        key, without_key = key_of(job), counts[_unkeyed(lane)]
        others = [Sharer(1, Count.capped(without_key))] if key and without_key else []
        others += [one for name, one in sharers[lane].items() if name != key]
        return Turn(before, *in_keys[job.id], others[:most_keys], len(others) > most_keys)

    return {job.id: turn(job) for job in ready}


def _shared_lane(job: JobView, queue: QueueState) -> Lane | None:
    """The fair lane that the job is in, or shares the threads with."""
    lane = positions.lane_of(job.position or 0)
    fair = positions.fair_lane_of(lane)
    is_shared = key_of(job) or (positions.is_shared(lane) and fair in queue.fair_lanes)
    return (job.queue, fair) if is_shared else None


def _unkeyed(fair: Lane) -> _Span:
    """The jobs without a key that share the threads with this fair lane's."""
    queue, last = fair
    first = min(filter(positions.is_shared, range(last - 7, last)))
    return _Span(queue, positions.start_of(first), positions.start_of(last))


def _count(snapshot: Snapshot, spans: Collection[_Span]) -> Counter[_Span]:
    asked = list(spans)
    starts, ends = integers(one.start for one in asked), integers(one.end for one in asked)
    rows = snapshot.rows(_IN_RANGES, [CAP + 1, texts(one.queue for one in asked), starts, ends])
    return Counter({asked[index]: jobs for index, jobs in rows})


def _in_keys(snapshot: Snapshot, jobs: Sequence[JobView]) -> dict[int, tuple[Count, float]]:
    """For each job, how many of its key are ahead of it, and that key's weight."""
    if not jobs:
        return {}
    most = min(CAP, _MOST_OWN_JOBS // len({(job.queue, job.priority, key_of(job)) for job in jobs}))
    arguments = {
        "ids": integers(job.id for job in jobs),
        "queues": texts(job.queue for job in jobs),
        "places": integers(job.position or 0 for job in jobs),
        "keys": texts(map(key_of, jobs)),
        "most": most + 1,
    }
    rows = snapshot.rows(_IN_KEYS, arguments)
    return {job: (Count(min(ahead, most), ahead > most), weight) for job, ahead, weight in rows}


def _sharers(
    snapshot: Snapshot, lanes: Collection[Lane], most_keys: int
) -> dict[Lane, dict[str, Sharer]]:
    found: dict[Lane, dict[str, Sharer]] = defaultdict(dict)
    if lanes:
        budget = {"keys": most_keys, "jobs": _MOST_OTHER_JOBS // len(lanes)}
        rows = snapshot.rows(_SHARERS, {**fair_lanes.arguments(lanes), **budget})
        for queue, lane, name, weight, jobs, is_capped in rows:
            found[queue, lane][name] = Sharer(weight, Count(jobs, is_capped))
    return found
