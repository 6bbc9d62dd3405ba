"""An operator's action on any number of jobs: a transaction for each batch, and one record."""

import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from django.db import transaction

from djbus import actions
from djbus.db.caller import Caller
from djbus.models import Activity, Job
from djbus.operations import activity, edit_history, steps, stored_secrets
from djbus.store.moves import KeyHolder
from djbus.tasks.serialization import activity_keys

# A web request must end. What is left then is reported, with the id to go on after.
LONGEST_RUN = 20.0


def apply(
    name: str,
    batches: Iterable[Sequence[int]],
    by: str,
    *,
    scope: str = "",
    queue: str | None = None,
    payload: Mapping[str, object] | None = None,
    before: str = "",
    running: Collection[int] = (),
    to_the_end: bool = False,
) -> Activity | None:
    """Apply the action of that name. Gives its row of Activity, or None if no job was reached.

    The row is updated with each batch, so it counts what is committed even after a crash.
    With a new `payload`, `before` shows the arguments that it replaces. A cancel also
    stops the jobs in `running`.
    """
    action = actions.ON_JOBS[name]
    duplicates: dict[int, KeyHolder] = {}
    step = steps.of(action, by, queue=queue, edit=payload, duplicates=duplicates)
    deadline = time.monotonic() + LONGEST_RUN
    entry: Activity | None = None
    facts: dict[str, Any] = {"scope": scope, "to": queue}
    skipped = 0
    for batch in batches:
        if entry and not to_the_end and time.monotonic() > deadline:
            entry.facts["unfinished"] = batch[0] - 1
            break
        with transaction.atomic(Caller().alias):
            sleeping = _sleeping(batch) if action is actions.RUN_NOW else set()
            if batch and entry is None and activity_keys.has_any(facts):
                facts = activity_keys.replaced(facts, stored_secrets.scrubber(batch[0]).in_key)
            places = _places(batch) if action is actions.RUN_NOW else set()
            stopped = running if action is actions.CANCEL else ()
            reached = step([job for job in batch if job not in stopped])
            if stopped:
                asked = steps.of(actions.STOP, by)([job for job in batch if job in stopped])
                facts["asked"] = Job.objects.filter(id__in=asked).count()
                reached += asked
            skipped += len(batch) - len(reached)
            if places:
                unmoved = {job for job, _place in places & _places(reached)}
                reached = [job for job in reached if job not in unmoved]
            for job in reached if payload else ():
                edit_history.add(job, by, before)
            if reached and entry is None:
                entry = activity.record(action, by, count=len(reached), job=reached[0], **facts)
            elif reached and entry:
                entry.facts["count"] += len(reached)
                _save(entry)
            if entry and (woken := sleeping.intersection(reached)):
                entry.facts["woken"] = entry.facts.get("woken", 0) + len(woken)
                _save(entry)
    if duplicates:
        entry = entry or activity.record(action, by, count=0)
        first = min(duplicates)
        entry.facts.update(twins=len(duplicates), first_twin=(first, duplicates[first].id))
    if entry and (skipped or entry.facts.get("unfinished")):
        entry.facts["skipped"] = skipped - len(duplicates)
        _save(entry)
    return entry


def _sleeping(batch: Sequence[int]) -> set[int]:
    jobs = Job.objects.filter(id__in=batch).values_list("id", "state", "cause")
    return {job for job, *status in jobs if status == ["scheduled", "sleeping"]}


def _places(batch: Sequence[int]) -> set[tuple[int, int | None]]:
    """Where the ready jobs are in line. One that "Run now" leaves in its place is not counted."""
    return set(Job.objects.filter(id__in=batch, state="ready").values_list("id", "position"))


def _save(entry: Activity) -> None:
    Activity.objects.filter(pk=entry.pk).update(facts=entry.facts)
