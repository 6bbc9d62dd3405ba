"""A page of the jobs that a search finds, how far it got, and the cursor from which it goes on."""

import hashlib
import re
from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from typing import Any, NamedTuple

from django.db.models import Q, QuerySet

from djbus.conf.language import gettext as _
from djbus.insight.base.paging import Page, Paging
from djbus.insight.base.snapshot import Snapshot
from djbus.insight.base.wording import CAP, Count, JobId, Moment, Name, Phrase, listed, say
from djbus.insight.jobs import listing, reads
from djbus.insight.jobs.filters import Filter
from djbus.insight.search.scan import NEWEST, Hit, Scan
from djbus.models import DeadJob, FinishedJob, Job

_CURSOR = re.compile(r"[0-9a-f]{8}(?:\.\d{1,18}){3,110}", re.ASCII)
_MOST_COUNTED = 1000


class _Place(NamedTuple):
    """A search has looked at the ids from `reached` to `newest`."""

    newest: int
    reached: int
    # The number of its hits that belong to earlier pages, and the ids of the others.
    skipped: int
    found: list[int]


class Found(NamedTuple):
    page: Page[reads.JobView]
    # The id and the time of the job that it got back to, unless it has filled the page or ended.
    reached: tuple[int, datetime | None] | None
    # It spares the next request the jobs that were looked at. A search of one step has none.
    cursor: str
    # The job whose id was searched for, if it is on the page.
    by_id: int | None
    unnamed: Sequence[str]

    def progress(self, now: datetime) -> Phrase | None:
        if self.reached is None:
            return None
        job, at = self.reached
        pattern = _(
            "The search has looked back as far as job %(job)s, enqueued %(when)s. "
            "Older jobs may match too."
        )
        return say(pattern, job=JobId(job), when=Moment(at or now, now))

    def doubt(self) -> Phrase | None:
        if not self.unnamed:
            return None
        pattern = _(
            "Jobs of %(tasks)s have that value, but the names of their parameters are not known "
            "until runbus has started with them. Search for the value alone."
        )
        tasks = listed([Name(one) for one in self.unnamed[:3]], more=len(self.unnamed) > 3)
        return say(pattern, tasks=tasks)


def sources(tab: str) -> list[QuerySet[Any]]:
    """A tab's jobs, with one query for each table."""
    if tab in ("finished", "succeeded"):
        return [FinishedJob.objects.filter(Q() if tab == "finished" else Q(outcome=tab))]
    return listing.sources_of(tab)[0]


def page(snapshot: Snapshot, tab: str, chosen: Filter, paging: Paging, cursor: str = "") -> Found:
    """Take one step of the search. The job whose id was typed comes first, however old it is."""
    mark = hashlib.sha256(repr((tab, chosen.as_query(), paging)).encode()).hexdigest()[:8]
    jobs, first = sources(tab), []
    if chosen.job_id is not None:
        first = [hit.id for hit in Scan(snapshot, jobs, chosen).among(Q(id=chosen.job_id))]
    scan = Scan(snapshot, [one.exclude(id__in=first) for one in jobs], chosen)
    to_skip = max(paging.skipped - len(first), 0)
    shown, size = ([] if paging.skipped else first), paging.limit

    place = _read(cursor, mark)
    if place and not paging.skipped:
        newer = scan.step(size + 1, above=place.newest)
        shown = shown + ([] if newer.reached else _ids(newer.hits))
        place = None if newer.reached else place
    is_resumed = place is not None
    newest, reached, skipped, found = place or _Place(_newest(), NEWEST, 0, [])
    found = _ids(scan.among(Q(id__in=found))) if found else []
    if reached and (wanted := size + 1 - len(shown) - len(found)) > 0:
        owed = max(to_skip - skipped, 0)
        hits, reached = scan.step(owed + wanted, min(reached, newest + 1))
        skipped, found = skipped + len(hits[:owed]), found + _ids(hits[owed:])

    ids = shown + found
    goes_on = bool(reached) and len(ids) <= size
    # The next step matches these again, and so learns again what it could not name.
    kept = [*found, *list(scan.unnamed.values())[:4]]
    return Found(
        Page(reads.load(snapshot, ids[:size]), paging.page, len(ids) > size),
        _job_at(reached) if goes_on else None,
        ".".join(map(str, [mark, newest, reached, skipped, *kept])) * (goes_on or is_resumed),
        next((job for job in first if job in ids), None),
        sorted(scan.unnamed),
    )


def _ids(hits: Sequence[Hit]) -> list[int]:
    return [hit.id for hit in hits]


def _read(cursor: str, mark: str) -> _Place | None:
    """The cursor of another search is passed over. The jobs that one names are matched again."""
    if not (_CURSOR.fullmatch(cursor) and cursor.startswith(mark)):
        return None
    newest, reached, skipped, *found = map(int, cursor.split(".")[1:])
    return _Place(newest, reached, skipped, found)


def _newest() -> int:
    tables = (table.objects.order_by("-id") for table in (Job, FinishedJob, DeadJob))
    return max(table.values_list("id", flat=True).first() or 0 for table in tables)


def _job_at(reached: int) -> tuple[int, datetime | None]:
    tables = (table.objects.filter(id__gte=reached) for table in (Job, FinishedJob, DeadJob))
    firsts = (table.order_by("id").values_list("id", "enqueued_at").first() for table in tables)
    return min(filter(None, firsts), default=(reached, None))


def counts(snapshot: Snapshot, chosen: Filter, tab: str, found: Found) -> dict[str, Count]:
    """The number on each tab, among as many jobs as any count reads, or else on the page."""
    on_page = Counter(
        "finished" if one.state in reads.FINISHED else one.state for one in found.page.rows
    )
    is_whole = tab == "all" and found.page.number == 1
    is_whole = is_whole and not (found.reached or found.page.has_more)
    made: dict[str, Count] = {}
    for jobs, tabs in zip(sources("all"), (listing.LIVE_TABS, ["finished"], ["dead"]), strict=True):
        scan = Scan(snapshot, [jobs], chosen)
        hits, reached = ([], 0) if is_whole else scan.step(_MOST_COUNTED, jobs=CAP)
        seen = Counter(hit.tab for hit in hits) | on_page
        made |= {one: Count(seen[one], bool(reached)) for one in tabs}
    total = sum(count.value for count in made.values())
    return {"all": Count(total, any(count.more for count in made.values())), **made}
