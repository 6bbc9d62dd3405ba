"""Queues: which there are, and what holds each one up."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from djbus.conf.language import gettext as _
from djbus.conf.language import ngettext
from djbus.insight.base.snapshot import Snapshot, remembered
from djbus.insight.base.wording import CAP, Count, Phrase, QueueName, amount, duration, number, say
from djbus.insight.processes import fleet
from djbus.insight.processes.fleet import Service
from djbus.insight.queues import fair_lanes
from djbus.insight.queues.pauses import Pause, open_breakers
from djbus.store import positions
from djbus.store.arrays import texts

# The query hops from the head of one lane to the next, so a backlog does not slow it.
_QUEUES = """
    WITH RECURSIVE heads AS (
        (
            SELECT j.queue, j.position, j.run_at FROM djbus_job j WHERE j.state = 'ready'
            ORDER BY j.queue, j.position LIMIT 1
        ) UNION ALL SELECT next.queue, next.position, next.run_at FROM heads h, LATERAL (
            SELECT j.queue, j.position, j.run_at FROM djbus_job j WHERE j.state = 'ready'
                AND (j.queue, j.position) >= (h.queue, ((h.position >> 51) + 1) << 51)
            ORDER BY j.queue, j.position LIMIT 1
        ) next
    ), named AS (
        SELECT queue AS name, run_at, position >> 51 AS lane FROM heads
        UNION ALL SELECT q.name, NULL, NULL FROM djbus_queue q
        UNION ALL SELECT g.name, NULL, NULL FROM djbus_gauge g WHERE g.name <> ''
        UNION ALL (SELECT j.queue, NULL, NULL FROM djbus_job j WHERE j.state = 'running' LIMIT 2000)
        UNION ALL (
            SELECT j.queue, NULL, NULL FROM djbus_job j WHERE j.state IN ('scheduled', 'retrying')
            ORDER BY j.run_at LIMIT 2000
        )
    )
    SELECT n.name, n.lanes, n.heads, q.paused_at, q.paused_until, q.paused_by, q.pause_reason,
        coalesce(g.ready, 0), coalesce(g.rate, 0), coalesce(g.trend, 0), coalesce(slow.rate, 0)
    FROM (
        SELECT name, array_remove(array_agg(lane), NULL) AS lanes,
            array_remove(array_agg(run_at), NULL) AS heads
        FROM named GROUP BY name
    ) n
    LEFT JOIN (
        SELECT r.queue,
            sum(r.succeeded + r.failed + r.dead) / date_part('epoch', now() - min(r.start)) AS rate
        FROM djbus_rollup r
        WHERE r.span = 60 AND r.start > now() - interval '30 min' AND r.start < now()
        GROUP BY r.queue HAVING sum(r.succeeded + r.failed + r.dead) >= 3
    ) slow ON slow.queue = n.name
    LEFT JOIN djbus_queue q ON q.name = n.name
    LEFT JOIN djbus_gauge g ON g.name = n.name AND g.read_at > now() - interval '5 min'
"""
_DEPTHS = """
    SELECT q.name, (
        SELECT count(*) FROM (
            SELECT FROM djbus_job j WHERE j.state = 'ready' AND j.queue = q.name
            ORDER BY j.position LIMIT %s
        ) capped
    ) FROM unnest(%s::text[]) q (name)
"""
# Ready jobs that wait this long beside idle workers are not being claimed.
STUCK_AFTER = 60.0
SLOW_AFTER = 300.0
_NEGLIGIBLE_RATE = 0.01
_RELIABLE_RATE = 0.5


@dataclass(frozen=True)
class QueueState:
    name: str
    service: Service
    now: datetime
    # When the ready job that has waited longest became ready. Paused keys are left out.
    oldest: datetime | None = None
    pause: Pause | None = None
    # The depth, the rate and the trend come from the scheduler's last reading.
    depth: int = 0
    rate: float = 0
    trend: float = 0
    # The rate over the last half hour.
    slow_rate: float = 0
    # When its last pause ended.
    resumed: datetime | None = None
    # Its fair lanes that have jobs, and in order those that have jobs of a paused key.
    fair_lanes: Collection[int] = ()
    held_lanes: Sequence[int] = ()

    @property
    def waited(self) -> float:
        return (self.now - self.oldest).total_seconds() if self.oldest else 0

    @property
    def is_slow(self) -> bool:
        """The time for which standby workers leave a job alone does not count."""
        return self.waited - self.service.standby > SLOW_AFTER

    @property
    def takers(self) -> Service:
        """The workers that would take its oldest job or, if it has none, a new one."""
        return self.service.after(max(self.waited, 0))

    @property
    def pace(self) -> float:
        """The rate for estimates: that of the last half hour, if too few jobs end for the gauge."""
        return self.rate if self.rate >= _RELIABLE_RATE else self.slow_rate

    @property
    def claimable_for(self) -> float:
        """The seconds of the oldest job's wait during which a worker was up and no pause held."""
        first_up = min((one.started_at for one in self.takers.healthy), default=self.now)
        due = self.oldest and self.oldest + timedelta(seconds=self.service.standby)
        since = max(due or self.now, first_up, self.resumed or first_up)
        return (self.now - since).total_seconds()

    @property
    def reason_code(self) -> str:
        """The reason code of its ready jobs."""
        if self.pause:
            return self.pause.code("queue")
        if not self.service.workers:
            return "no_worker"
        if not self.service.healthy:
            return "no_healthy_worker"
        if not self.takers.healthy:
            return "waiting_for_standby"
        return "waiting_turn" if self.takers.idle else "workers_busy"

    @property
    def status(self) -> str:
        if self.pause:
            return "paused"
        if not self.service.healthy:
            return "stalled" if self.oldest else "unserved"
        if self.oldest is None:
            return "flowing" if self.rate >= _NEGLIGIBLE_RATE else "idle"
        if not self.takers.healthy:
            return "flowing"
        at_rest = self.takers.idle == self.takers.threads and self.rate < _NEGLIGIBLE_RATE
        if at_rest and self.claimable_for > STUCK_AFTER:
            return "stalled"
        return "flowing" if self.takers.idle else "busy"

    def obstacle(self) -> Phrase | None:
        """Say why no job of this queue can start, or return None if jobs can."""
        queue = QueueName(self.name)
        if self.pause:
            return self.pause.sentence(self.now, "queue")
        if self.reason_code == "no_worker":
            return say(
                _("No live worker serves %(queue)s. Add it to a worker group, or start runbus."),
                queue=queue,
            )
        if self.reason_code == "no_healthy_worker":
            lack = say(_("No worker that serves %(queue)s is taking jobs."), queue=queue)
            return lack + self.service.trouble()
        return None

    def sentence(self) -> Phrase:
        if obstacle := self.obstacle():
            return obstacle
        if self.status == "stalled":
            return say(
                _("Its workers are idle, but have not claimed for %(time)s. Read their log."),
                time=duration(self.claimable_for),
            )
        if not self.oldest and self.held_lanes:
            return say(_("Only the jobs of paused keys are ready."))
        if not self.takers.healthy:
            return self.only_standby() + self.outlook()
        if self.status == "busy":
            return self.all_busy(self.takers) + self.outlook()
        if self.oldest:
            return say(_("Jobs are starting as they come.")) + self.outlook()
        if self.takers.idle:
            return say(_("No job is ready. One that becomes ready would start at once."))
        return say(_("No job is ready.")) + self.all_busy(self.takers)

    def only_standby(self) -> Phrase:
        pattern = _("Only standby workers serve %(queue)s, so each job waits at least %(time)s.")
        wait = duration(self.service.standby, exact=True)
        return say(pattern, queue=QueueName(self.name), time=wait)

    def all_busy(self, service: Service) -> Phrase:
        threads = service.threads
        pattern = ngettext(
            "The only thread that serves %(queue)s is busy.",
            "All %(n)s threads that serve %(queue)s are busy.",
            threads,
        )
        return say(pattern, n=number(threads), queue=QueueName(self.name))

    def outlook(self) -> Phrase | None:
        """Say whether the backlog is growing or shrinking, and when it will be gone."""
        # The depth counts the jobs of paused keys too, which will not go.
        if self.held_lanes or not (self.oldest and self.depth):
            return None
        change = amount(round(abs(self.trend) * 60, 1))
        if self.trend >= _NEGLIGIBLE_RATE:
            return say(_("The backlog is growing by %(n)s a minute."), n=change)
        if self.trend <= -_NEGLIGIBLE_RATE:
            return say(
                _("The backlog is shrinking by %(n)s a minute; empty in about %(time)s."),
                n=change,
                time=duration(max(self.depth / -self.trend, 1)),
            )
        return say(_("The backlog is neither growing nor shrinking."))

    def capacity(self) -> Phrase | None:
        if not (healthy := self.service.healthy):
            return None
        groups = sorted({f"{worker.group} ({worker.host})" for worker in healthy})
        pattern = ngettext(
            "Served by %(n)s worker in %(groups)s; %(idle)s of %(threads)s threads could start a "
            "job now.",
            "Served by %(n)s workers in %(groups)s; %(idle)s of %(threads)s threads could start a "
            "job now.",
            len(healthy),
        )
        phrase = say(
            pattern,
            n=number(len(healthy)),
            groups=", ".join(groups[:5]) + ("…" if groups[5:] else ""),
            idle=number(self.takers.idle),
            threads=number(self.service.threads),
        )
        if not (spare := self.service.not_before(0)).healthy:
            return phrase
        pattern = ngettext(
            "%(n)s thread is on standby, for jobs that have waited %(time)s.",
            "%(n)s threads are on standby, for jobs that have waited %(time)s.",
            spare.threads,
        )
        wait = duration(spare.standby, exact=True)
        return phrase + say(pattern, n=number(spare.threads), time=wait)


@remembered
def read(snapshot: Snapshot) -> dict[str, QueueState]:
    """Read every queue that has jobs, has had some, is paused or is named by a worker."""
    members, now = fleet.read(snapshot), snapshot.now
    found, tripped = {}, open_breakers(snapshot, "queue")
    rows = snapshot.rows(_QUEUES)
    fair = [
        (name, lane) for name, lanes, *_rest in rows for lane in lanes if positions.is_fair(lane)
    ]
    held = fair_lanes.with_paused_keys(snapshot, fair)
    for name, lanes, heads, at, until, by, reason, *figures in rows:
        heads = [held.get((name, lane), head) for lane, head in zip(lanes, heads, strict=True)]
        pause = Pause(at, until, by, reason) if at and (not until or until > now) else None
        pause = pause or tripped.get(name)
        service, resumed = members.serving(name), None if pause else until
        state = QueueState(
            name, service, now, min(filter(None, heads), default=None), pause, *figures
        )
        found[name] = replace(
            state,
            resumed=resumed,
            fair_lanes=set(filter(positions.is_fair, lanes)),
            held_lanes=sorted(lane for lane in lanes if (name, lane) in held),
        )
    served = {name for one in members.workers for name in one.patterns.exact}
    for name in {*served, *tripped} - set(found):
        found[name] = QueueState(name, members.serving(name), now, pause=tripped.get(name))
    return found


def named(snapshot: Snapshot, name: str) -> QueueState:
    known = read(snapshot).get(name)
    return known or QueueState(name, fleet.read(snapshot).serving(name), snapshot.now)


def worst_first(snapshot: Snapshot) -> list[QueueState]:
    order = ["stalled", "paused", "busy", "flowing", "unserved", "idle"]
    return sorted(read(snapshot).values(), key=lambda one: (order.index(one.status), one.name))


def count_ready(snapshot: Snapshot, names: Iterable[str], most: int) -> dict[str, int]:
    return dict(snapshot.rows(_DEPTHS, [most, texts(names)]))


def depths(snapshot: Snapshot, names: Iterable[str]) -> dict[str, Count]:
    return {name: Count.capped(n) for name, n in count_ready(snapshot, names, CAP + 1).items()}
