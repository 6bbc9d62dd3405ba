"""The dead-letter queue as a few problems instead of many jobs."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from django.db.models import Count as SqlCount
from django.db.models import Max

from djbus.insight.base.paging import PAGE_SIZE, Page
from djbus.insight.base.reasons import cause_of_death
from djbus.insight.base.snapshot import Snapshot, among
from djbus.insight.base.wording import CAP, Count, Phrase
from djbus.insight.jobs import reads
from djbus.insight.jobs.filters import Filter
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


@dataclass(frozen=True)
class Summary:
    total: Count
    problems: Page[Problem]
    # For each filter, its most common values among these jobs.
    choices: dict[str, list[tuple[str, Count]]]


def summarise(snapshot: Snapshot, chosen: Filter, page: int, size: int = PAGE_SIZE) -> Summary:
    dead = DeadJob.objects.filter(chosen.where())
    by_kind = dead.values_list("task", "error_class", "queue")
    with snapshot.planner_free():
        kinds = list(by_kind.annotate(n=SqlCount("*"), job=Max("id"), died=Max("finished_at")))
        labels = _labels(snapshot, chosen)

    sizes: Counter[tuple[str, str]] = Counter()
    newest: dict[tuple[str, str], tuple[datetime, int]] = {}
    tallies: dict[str, Counter[str]] = {"queue": Counter(), "task": Counter(), "error": Counter()}
    for task, error, queue, jobs, job, died_at in kinds:
        sizes[task, error] += jobs
        newest[task, error] = max((died_at, job), newest.get((task, error), (died_at, job)))
        for name, value in (("queue", queue), ("task", task), ("error", error)):
            tallies[name][value] += jobs

    keys: Page[tuple[str, str]] = Page.cut(
        sorted(sizes, key=lambda key: (-sizes[key], key)), page, size
    )
    samples = DeadJob.objects.only("cause", "message")
    by_id = samples.in_bulk(among(newest[key][1] for key in keys.rows))
    scrubbers = reads.scrubbers(snapshot, [*by_id, *(job for _, _, job in labels)])
    problems = []
    for key in keys.rows:
        died_at, job = newest[key]
        if sample := by_id.get(job):
            cause = cause_of_death(sample.cause, key[1])
            message = scrubbers[job](sample.message) if job in scrubbers else ""
            problems.append(Problem(*key, Count.capped(sizes[key]), cause, message, died_at))
    choices = {
        name: [(value, Count.capped(jobs)) for value, jobs in tally.most_common(_MOST_CHOICES)]
        for name, tally in tallies.items()
    }
    total = Count.capped(sizes.total())
    sampled = [
        (label, Count.capped(jobs, more=total.more))
        for label, jobs, job in labels
        if job in scrubbers and _is_shown(label, scrubbers[job])
    ]
    return Summary(total, keys.showing(problems), {**choices, "label": sampled})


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
