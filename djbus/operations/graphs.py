"""An operator's cancelling of a whole graph."""

from collections.abc import Sequence

from djbus.db.caller import Caller
from djbus.models import Activity
from djbus.operations import bulk
from djbus.store import dependencies

_BATCH = 1000


def live(job: int) -> list[int]:
    """The jobs of its graph that wait or run, oldest first."""
    return dependencies.live_in_graph(Caller(), job)


def cancel(ids: Sequence[int], by: str, *, scope: str) -> Activity | None:
    # Dependants go first, or they would be cancelled for their dependency and miss the record.
    newest = sorted(ids, reverse=True)
    batches = (newest[start : start + _BATCH] for start in range(0, len(newest), _BATCH))
    return bulk.apply("cancel_graph", batches, by, scope=scope)
