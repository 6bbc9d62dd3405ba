"""An operator's action on any number of jobs: a transaction for each batch, and one record."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from django.db import transaction

from djbus.db.caller import Caller
from djbus.models import Activity
from djbus.operations import journal, steps
from djbus.store.moves import Twin

# A web request must end. What is left then is reported, with the id to go on after.
LONGEST_RUN = 20.0


def _step(action: str, by: str, **options: Any) -> Callable[[Sequence[int]], list[int]]:
    drop = partial(steps.drop, by=by)
    stop = partial(drop, outcome="cancelled", dead=False, waiting=True, running=True)
    by_action: dict[str, Callable[[Sequence[int]], list[int]]] = {
        "run_now": steps.run_now,
        "enqueue_again": steps.enqueue_again,
        "cancel": partial(drop, outcome="cancelled", dead=False, waiting=True),
        "stop": stop,
        "cancel_graph": stop,
        "purge": partial(drop, outcome="discarded", dead=False, waiting=True),
        "discard": partial(drop, outcome="discarded", dead=True, waiting=False),
        "redrive": partial(steps.redrive, **options),
        "edit": partial(steps.redrive, **options),
    }
    return by_action[action]


def apply(
    action: str,
    batches: Iterable[Sequence[int]],
    by: str,
    *,
    scope: str = "",
    queue: str | None = None,
    payload: Mapping[str, object] | None = None,
    to_the_end: bool = False,
) -> Activity | None:
    """Gives the record, which always counts what is committed; None if no job was reached."""
    twins: dict[int, Twin] = {}
    step = _step(action, by, queue=queue, edit=payload, twins=twins)
    deadline = time.monotonic() + LONGEST_RUN
    entry: Activity | None = None
    skipped = 0
    for batch in batches:
        if entry and not to_the_end and time.monotonic() > deadline:
            entry.facts["unfinished"] = batch[0] - 1
            break
        with transaction.atomic(Caller().alias):
            reached = step(batch)
            skipped += len(batch) - len(reached)
            if reached and entry is None:
                facts = {"job": reached[0], "scope": scope, "to": queue}
                entry = journal.record(action, by, count=len(reached), **facts)
            elif reached and entry:
                entry.facts["count"] += len(reached)
                _save(entry)
    if twins:
        entry = entry or journal.record(action, by, count=0)
        entry.facts.update(twins=len(twins), first_twin=(min(twins), twins[min(twins)].id))
    if entry and (skipped or entry.facts.get("unfinished")):
        entry.facts["skipped"] = skipped - len(twins)
        _save(entry)
    return entry


def _save(entry: Activity) -> None:
    Activity.objects.filter(pk=entry.pk).update(facts=entry.facts)
