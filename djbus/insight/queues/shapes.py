"""The JSON of queues."""

from djbus.insight.base.paging import Paging
from djbus.insight.base.shapes import Shape
from djbus.insight.base.snapshot import Snapshot
from djbus.insight.base.wording import Count
from djbus.insight.queues import reads
from djbus.insight.queues.pauses import Pause


def queue_page(snapshot: Snapshot, paging: Paging) -> Shape:
    """List queues, the worst first."""
    states = reads.worst_first(snapshot)
    shown = paging.cut(states)
    depths = reads.depths(snapshot, [queue.name for queue in shown.rows])
    items = (
        {
            "name": queue.name,
            "status": queue.status,
            "text": queue.sentence(),
            "ready": depths[queue.name],
            "oldest_wait_seconds": queue.waited if queue.oldest else None,
            "attempts_a_minute": round(queue.rate * 60, 1),
            "workers": len(queue.service.healthy),
            "threads": queue.service.threads,
            "idle_threads": queue.takers.idle,
            "standby_threads": queue.service.not_before(0).threads,
            "pause": queue.pause and _pause(queue.pause),
        }
        for queue in shown.rows
    )
    return paging.shape(shown, items, Count.capped(len(states)))


def _pause(pause: Pause) -> Shape:
    facts = {"at": pause.at, "until": pause.until, "by": pause.by, "reason": pause.reason}
    return {**facts, "by_breaker": pause.failures > 0}
