"""Subscribers: what each has waiting, and whether anything will run it."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from djbus.conf.language import gettext as _
from djbus.conf.language import ngettext
from djbus.events import subscribers
from djbus.insight.base.snapshot import Snapshot, remembered
from djbus.insight.base.wording import CAP, Count, Phrase, number, say
from djbus.insight.limits import holders
from djbus.insight.queues import reads as queue_reads
from djbus.models import Declaration

_MOST_COUNTED = 5 * CAP
_FIGURES = """
    SELECT 'live', task, count(*) FROM (
        SELECT j.task FROM djbus_job j WHERE j.event IS NOT NULL
        ORDER BY j.state, j.id LIMIT %(most)s
    ) live GROUP BY task
    UNION ALL SELECT 'dead', task, count(*) FROM (
        SELECT d.task FROM djbus_deadjob d WHERE d.event IS NOT NULL ORDER BY d.id LIMIT %(most)s
    ) dead GROUP BY task
    UNION ALL SELECT 'failed', r.task, sum(r.failed + r.dead)::bigint FROM djbus_rollup r
    WHERE r.span = 60 AND r.start > now() - interval '1 hour' GROUP BY r.task
"""


class Known(NamedTuple):
    definition: Mapping[str, Any]
    # "live" if a running bus declares it, "omitted" if one did, "local" if only this process does.
    source: str

    @property
    def former_names(self) -> list[str]:
        return [*self.definition.get("aliases", ()), *self.definition.get("paths", ())]


class SubscriberView(NamedTuple):
    name: str
    patterns: Sequence[str]
    queue: str
    backlog: Count
    dead: Count
    # Attempts that failed in the last hour.
    failures: int
    status: str
    phrase: Phrase
    # Whether no running code declares it, so that it can be retired.
    is_omitted: bool


@remembered
def known(snapshot: Snapshot) -> dict[str, Known]:
    """Find subscribers by name: the stored ones, and those that this process has imported."""
    found = {one.name: Known(one.definition(), "local") for one in subscribers.declared()}
    for one in Declaration.objects.filter(kind=subscribers.KIND, in_force=True):
        found[one.key] = Known(one.definition, "omitted" if one.omitted_since else "live")
    return dict(sorted(found.items()))


def describe(snapshot: Snapshot, names: Sequence[str]) -> list[SubscriberView]:
    rows = snapshot.rows(_FIGURES, {"most": _MOST_COUNTED})
    figures = {(kind, task): jobs for kind, task, jobs in rows}
    pauses, everyone = holders.paused_tasks(snapshot), known(snapshot)
    queue_reads.read(snapshot)

    def count(kind: str, name: str) -> Count:
        is_cut = sum(jobs for its, _task, jobs in rows if its == kind) >= _MOST_COUNTED
        return Count.capped(figures.get((kind, name), 0), more=is_cut)

    views = []
    for name in names:
        definition, source = everyone[name]
        queue = queue_reads.named(snapshot, definition["queue_name"].strip())
        if name in pauses:
            status, phrase = "paused", pauses[name].sentence(snapshot.now, "subscriber")
        elif source != "omitted" and (obstacle := queue.obstacle()):
            status, phrase = "held" if queue.pause else "unserved", obstacle
        else:
            status, phrase = _status(source, len(queue.service.healthy))
        amounts = count("live", name), count("dead", name), figures.get(("failed", name), 0)
        state = status, phrase, source == "omitted"
        views.append(SubscriberView(name, definition["patterns"], queue.name, *amounts, *state))
    return views


def _status(source: str, workers: int) -> tuple[str, Phrase]:
    if source == "omitted":
        return "undeclared", say(
            _(
                "No running code has it. It gets deliveries until it is retired, or its "
                "project has run for an hour without it."
            )
        )
    if source == "local":
        return "waiting", say(_("No runbus has it yet, so its deliveries wait. Restart runbus."))
    pattern = ngettext(
        "%(n)s healthy worker will run it.", "%(n)s healthy workers will run it.", workers
    )
    return "active", say(pattern, n=number(workers))
