"""The dead-letter queue as a few problems instead of many jobs."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from django.db.models import Q

from djbus.insight.base.paging import PAGE_SIZE, Page
from djbus.insight.base.reasons import cause_of_death
from djbus.insight.base.snapshot import Snapshot, among
from djbus.insight.base.wording import CAP, Count, Phrase
from djbus.insight.errors import groups
from djbus.insight.jobs import reads
from djbus.insight.jobs.filters import Filter
from djbus.insight.search import scan
from djbus.models import DeadJob
from djbus.tasks.serialization import redaction
from djbus.tasks.serialization.secret_values import Scrubber

_MOST_CHOICES = 8
_LABELS = """
    SELECT key || '=' || value, key, count(*), max(id)
    FROM ({newest}) newest, jsonb_each_text(labels)
    GROUP BY 1, 2 ORDER BY 3 DESC, 1 LIMIT 100
"""


class Problem(NamedTuple):
    task: str
    error_class: str
    jobs: Count
    cause: Phrase
    # The message and the time are those of the newest such job.
    message: str
    died_at: datetime
    key: str


@dataclass(frozen=True)
class Summary:
    total: Count
    problems: Page[Problem]
    # For each filter, its most common values among these jobs.
    choices: dict[str, list[tuple[str, Count]]]
    # Whether a search by arguments stopped before the oldest job, so that there may be more.
    is_partial: bool


def _searched(
    snapshot: Snapshot, chosen: Filter, also: Sequence[int], to_the_end: bool
) -> tuple[Filter, bool]:
    if not chosen.searches:
        return chosen, False
    search = scan.Scan(snapshot, [DeadJob.objects.all()], chosen)
    hits, reached = (search.among(Q()), 0) if to_the_end else search.step(CAP + 1)
    if reached:
        hits += search.among(Q(id__in=also))
    return scan.settled(chosen, hits), bool(reached)


def summarise(
    snapshot: Snapshot,
    chosen: Filter,
    page: int,
    size: int = PAGE_SIZE,
    *,
    also: Sequence[int] = (),
    to_the_end: bool = False,
) -> Summary:
    """A search by arguments takes one step. `also` has jobs that it is known to find further on."""
    chosen, is_partial = _searched(snapshot, chosen, also, to_the_end)
    found = groups.of_dead_jobs(snapshot, chosen.where())
    labels = _labels(snapshot, chosen)

    tallies: dict[str, Counter[str]] = {"queue": Counter(), "task": Counter(), "error": Counter()}
    for group in found:
        tallies["queue"].update(group.queues)
        tallies["task"][group.task] += group.jobs
        tallies["error"][group.error_class] += group.jobs

    shown: Page[groups.Group] = Page.cut(found, page, size)
    samples = DeadJob.objects.only("cause", "message")
    by_id = samples.in_bulk(among(group.newest for group in shown.rows))
    scrubbers = reads.scrubbers(snapshot, [*by_id, *(job for _, _, job in labels)])
    problems = [
        Problem(
            group.task,
            group.error_class,
            Count.capped(group.jobs, more=is_partial),
            cause_of_death(sample.cause, group.error_class),
            scrubbers[group.newest](sample.message) if group.newest in scrubbers else "",
            group.died_at,
            group.key,
        )
        for group in shown.rows
        if (sample := by_id.get(group.newest))
    ]
    choices = {
        name: [
            (value, Count.capped(jobs, more=is_partial))
            for value, jobs in tally.most_common(_MOST_CHOICES)
        ]
        for name, tally in tallies.items()
    }
    total = Count.capped(tallies["task"].total(), more=is_partial)
    sampled = [
        (label, Count.capped(jobs, more=total.more))
        for label, jobs, job in labels
        if job in scrubbers and _is_shown(label, scrubbers[job])
    ]
    return Summary(total, shown.showing(problems), {**choices, "label": sampled}, is_partial)


def _is_shown(label: str, scrub: Scrubber) -> bool:
    key, _, value = label.partition("=")
    return scrub.labels({key: value}) == {key: value}


def _labels(snapshot: Snapshot, chosen: Filter) -> list[tuple[str, int, int]]:
    """The most common labels, each with its number of jobs and the newest of them."""
    newest = DeadJob.objects.filter(chosen.where()).order_by("-id").values("id", "labels")[:CAP]
    sql, arguments = newest.query.get_compiler(newest.db).as_sql()
    rows = snapshot.rows(_LABELS.format(newest=sql), arguments)
    visible = [(label, jobs, job) for label, key, jobs, job in rows if not redaction.is_secret(key)]
    return visible[:_MOST_CHOICES]
