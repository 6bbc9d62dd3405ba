"""A job's steps, as this reader may see them.

Names, topics and rows' labels may be made from arguments, so they need the right to see payloads.
"""

import json
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, NamedTuple

from djbus.insight.base import privacy
from djbus.insight.base.snapshot import Snapshot
from djbus.insight.base.wording import Name
from djbus.insight.jobs import payloads
from djbus.store.arrays import integers
from djbus.store.steps import NEVER
from djbus.tasks.serialization.errors import storable
from djbus.tasks.serialization.secret_values import Scrubber
from djbus.tasks.serialization.tags import REDACTED

PAGE_SIZE = 50
# A page reads a result up to this many bytes, and shows this much of it, unless its step is chosen.
_LARGEST_READ = 16_384
_LONGEST_SHOWN = 1000
_MOST_LISTED = 10
# Of a call's children that have secrets, the results of this many are shown.
_MOST_SCRUBBED = 100

# A stored error may hold secrets, and a call may have 10,000 children, so neither is read whole.
_COLUMNS = f"""
    s.number, s.kind, s.name, s.state, s.started_at AS began, s.finished_at AS ended, s.until,
    s.event AS received, s.error_class AS raised,
    ((s.detail - ARRAY['error', 'children', 'skipped', 'cursor', 'secret']) || jsonb_build_object(
        'count', jsonb_array_length(coalesce(s.detail -> 'children', s.detail -> 'skipped')),
        'first', jsonb_path_query_array(
            coalesce(s.detail -> 'children', s.detail -> 'skipped'), '$[0 to {_MOST_LISTED - 1}]'
        )
    ))::json AS detail
"""
WIDTH = 10
# The step that the job `jobs` wrote last. A step that the code has dropped keeps an older claim.
LATEST = f"""
    SELECT {_COLUMNS} FROM (
        SELECT s.number, s.kind, s.name, s.state, s.started_at, s.finished_at, s.until, s.event,
            s.error_class, s.detail
        FROM djbus_step s WHERE s.job_id = jobs.id AND jobs.state <> 'succeeded'
        ORDER BY s.claim DESC, s.state = 'parked' DESC, s.state IN ('done', 'caught'), s.number DESC
        LIMIT 1
    ) s
"""
_PAGE = f"""
    SELECT {_COLUMNS}, s.message, coalesce(octet_length(s.result), 0),
        CASE WHEN octet_length(s.result) <= %(most)s OR s.number = %(chosen)s THEN s.result END,
        (s.detail -> 'secret')::json
    FROM djbus_step s WHERE s.job_id = %(job)s AND s.number BETWEEN %(first)s AND %(last)s
    ORDER BY s.number
"""
_FIRST_AND_SKIPPING = f"""
    SELECT s.job_id, {_COLUMNS} FROM djbus_step s
    WHERE s.job_id = ANY (%s::bigint[]) AND (s.number = 1 OR s.detail -> 'skipped' <> '[]')
    ORDER BY s.job_id, s.number
"""

# Gives the scrubbers of those of these jobs that are still kept.
Scrubbers = Callable[[Sequence[int]], Mapping[int, Scrubber]]


class Backfill(NamedTuple):
    """How far an `each` is. Rows that an operator skipped count as done."""

    done: int
    total: int
    # Seconds of running, which is unknown until a page has been handled.
    seconds_left: float | None
    # The label of the single row that is being handled, or that failed.
    row: str | None
    skipped: int
    first_skipped: Sequence[str]


@dataclass(frozen=True)
class StepView:
    number: int
    kind: str
    name: str
    state: str
    started_at: datetime
    finished_at: datetime | None
    # The end of a sleep or the timeout of a receive, if there is one.
    until: datetime | None
    event: int | None
    error_class: str | None
    topics: Sequence[str]
    children: int
    first_children: Sequence[int]
    # The rank of its first child among the job's dependencies.
    first_rank: int
    backfill: Backfill | None

    @property
    def is_settled(self) -> bool:
        return self.state in ("done", "caught")

    def halted(self) -> "StepView":
        """The step of a job that is dead or has ended, which has no time left to estimate."""
        return replace(self, backfill=self.backfill and self.backfill._replace(seconds_left=None))

    @property
    def title(self) -> Name:
        return Name(f"#{self.number}" if self.name == REDACTED else self.name)


class Entry(NamedTuple):
    """A step in a timeline. Its message and its result are None for a reader without payloads."""

    step: StepView
    message: str | None
    result: str | None
    result_size: int
    # Whether choosing the step would show more of its result.
    has_more: bool


class Timeline(NamedTuple):
    entries: Sequence[Entry]
    # The numbers of the page's first and last steps.
    first: int
    last: int


def shown(text: str, scrub: Scrubber) -> str:
    return scrub(text) if privacy.sees_payloads() else REDACTED


def unless_never(moment: datetime | None) -> datetime | None:
    return moment if moment and moment.year < NEVER.year else None


def view(row: Sequence[Any], scrub: Scrubber) -> StepView:
    number, kind, name, state, began, ended, until, event, error_class, detail = row
    detail = detail or {}
    return StepView(
        number,
        kind,
        shown(name, scrub),
        state,
        began,
        ended,
        unless_never(until),
        event,
        error_class,
        topics=[shown(topic, scrub) for topic in detail.get("topics", ())],
        children=detail["count"] if kind == "call" else 0,
        first_children=detail["first"] if kind == "call" else [],
        first_rank=detail.get("first_rank") or 0,
        backfill=_backfill(detail, scrub) if "total" in detail else None,
    )


def _backfill(place: Mapping[str, Any], scrub: Scrubber) -> Backfill:
    """`steps/backfill.py` describes what is stored."""
    done = place["done"] + place["count"]
    total = max(place["total"], done)
    return Backfill(
        done,
        total,
        None if place["pace"] is None else place["pace"] * (total - done),
        place["row"] and shown(place["row"]["label"], scrub),
        place["count"],
        [shown(label, scrub) for label in place["first"]],
    )


def first_and_skipping(
    snapshot: Snapshot, jobs: Mapping[int, Scrubber]
) -> dict[int, list[StepView]]:
    """By job, its first step and each `each` that has skipped rows."""
    found: dict[int, list[StepView]] = {}
    for job, *row in snapshot.rows(_FIRST_AND_SKIPPING, [integers(jobs)]) if jobs else ():
        found.setdefault(job, []).append(view(row, jobs[job]))
    return found


def _of_children(stored: str, secret: Sequence[Sequence[int]], scrubbers: Scrubbers) -> str:
    """A call's results. That of a child whose secrets can no longer be read is hidden whole."""
    texts = [payloads.result(json.dumps(one), sys.maxsize) for one in json.loads(stored)]
    known = scrubbers([child for _, child in secret[:_MOST_SCRUBBED]])
    for place, child in secret:
        texts[place] = known[child](texts[place]) if child in known else REDACTED
    return f"[{', '.join(texts)}]"


def timeline(
    snapshot: Snapshot,
    job: int,
    scrub: Scrubber,
    around: int,
    *,
    is_chosen: bool,
    whole: bool,
    scrubbers: Scrubbers = lambda jobs: {},
) -> Timeline:
    """Read the page that has the step `around`. `whole` brings results and messages."""
    first = (max(around, 1) - 1) // PAGE_SIZE * PAGE_SIZE + 1
    last, chosen = first + PAGE_SIZE - 1, around if is_chosen and whole else 0
    arguments = {"job": job, "first": first, "last": last, "chosen": chosen}
    entries = []
    for *row, message, size, stored, secret in snapshot.rows(
        _PAGE, {**arguments, "most": _LARGEST_READ if whole else 0}
    ):
        step = view(row, scrub)
        longest = payloads.LONGEST_SHOWN if step.number == chosen else _LONGEST_SHOWN
        if stored and secret:
            text = scrub(_of_children(stored, secret, scrubbers))
        else:
            text = stored and scrub(payloads.result(stored, sys.maxsize))
        has_more = whole and step.number != chosen and (len(text) > longest if text else size > 0)
        message = scrub(message) if whole and message else None
        entries.append(Entry(step, message, text and storable(text, longest), size, has_more))
    return Timeline(entries, first, last)
