"""How the items of a chunk that failed as a whole are tried again.

While one bad item could explain every failed call, the halves run at once. Otherwise the fault is
more likely that of a service which they all need, and they back off.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from djbus import conf
from djbus.exceptions import Retry
from djbus.store.claims import Claim
from djbus.store.fleet.processes import RunningJob
from djbus.store.outcomes import Failure, Setback
from djbus.tasks.definition import OwnTask
from djbus.tasks.execution.retry_policy import Span

# Items whose next chunk ran in another process are never seen again, so there is a bound.
_MOST_ITEMS = 50_000
_MOST_DOUBLINGS = 8


def split(
    job: Claim | RunningJob, items: int, span: Span, failure: Failure | None, delay: float = 0
) -> Setback:
    """Put back one of a chunk's `items`, with no attempt spent, for a chunk of half the size."""
    half = (items + 1) // 2
    return Setback(job.id, job.number, "unstarted", delay, *span, failure, chunk_most=half)


@dataclass
class _Streak:
    """Calls that failed with no success between them."""

    # The items that were in every one of them.
    suspects: set[int] | None = None


class FailedCalls:
    """One process's memory of chunks that failed. A race between threads only misjudges a delay."""

    def __init__(self) -> None:
        self._by_task: dict[str, _Streak] = {}
        # Following items tells that one key's service is down while the task's other keys succeed.
        self._by_item: dict[int, _Streak] = {}

    def returned(self, items: Sequence[Claim]) -> None:
        self._by_task.pop(items[0].task, None)
        for item in items if self._by_item else ():
            if streak := self._by_item.pop(item.id, None):
                streak.suspects = None

    def raised(self, items: Sequence[Claim], task: OwnTask | None, error: BaseException) -> float:
        """Note the failure, and give the seconds that the items should wait."""
        ids = {item.id for item in items}
        streak = next(filter(None, map(self._by_item.get, ids)), None)
        streak = streak or self._by_task.setdefault(items[0].task, _Streak())
        streak.suspects = suspects = ids if streak.suspects is None else ids & streak.suspects
        if len(self._by_item) > _MOST_ITEMS:
            self._by_item.clear()
        self._by_item.update(dict.fromkeys(ids, streak))
        if isinstance(error, Retry) and error.delay is not None:
            return error.delay
        if suspects:
            return 0
        in_vain = min(item.number - item.attempt for item in items)
        round_number = min(max(in_vain, 1), _MOST_DOUBLINGS)
        if task and task.backoff:
            return task.backoff.delay(round_number)
        return min(conf.current().backoff.delay(round_number), 2.0 ** (round_number - 1))
