"""Pages of jobs, and the counts on their tabs."""

from contextlib import nullcontext
from typing import Any

from django.db.models import Count as SqlCount
from django.db.models import Q, QuerySet

from djbus.insight.base.paging import PAGE_SIZE, Page
from djbus.insight.base.snapshot import Snapshot
from djbus.insight.base.wording import CAP, Count
from djbus.insight.jobs import reads
from djbus.insight.jobs.filters import Filter
from djbus.models import DeadJob, FinishedJob, Job

LIVE_TABS = ("ready", "scheduled", "running", "retrying", "blocked")


def sources_of(tab: str) -> tuple[list[QuerySet[Any]], tuple[str, ...]]:
    """Where a tab's jobs are, and their order: one that an index gives without a sort."""
    if tab == "all":
        return [Job.objects.all(), FinishedJob.objects.all(), DeadJob.objects.all()], ("-id",)
    if tab in ("finished", "succeeded"):
        ended = FinishedJob.objects.filter(Q() if tab == "finished" else Q(outcome=tab))
        return [ended.filter(keep_until__isnull=half) for half in (True, False)], ("-finished_at",)
    if tab in reads.FINISHED:
        return [FinishedJob.objects.filter(outcome=tab)], ("-finished_at",)
    if tab == "dead":
        return [DeadJob.objects.all()], ("-finished_at", "-id")
    order = {
        "ready": ("queue", "position"),
        "running": ("claimed_at", "id"),
        "blocked": ("waits_on", "position"),
    }
    return [Job.objects.filter(state=tab)], order.get(tab, ("run_at",))


def page(
    snapshot: Snapshot, tab: str, chosen: Filter, number: int, size: int = PAGE_SIZE
) -> Page[reads.JobView]:
    sources, order = sources_of(tab)
    if tab in ("finished", "succeeded") and {"since", "until"} & set(chosen.given):
        # A period is a range of ids.
        order = ("-id",)
    indexed = not chosen or tab in ("running", "retrying", "blocked")
    indexed |= tab == "ready" and set(chosen.given) == {"queue"}
    # The planner expects few messages to match, and would sort all that do.
    indexed |= tab == "dead" and bool({"message", "problem", "error"} & set(chosen.given))
    indexed &= "batch" not in chosen.given
    end = number * size + 1
    with nullcontext() if indexed else snapshot.planner_free():
        keys = [
            key
            for source in sources
            for key in source.filter(chosen.where())
            .order_by(*order)
            .values_list(order[0].lstrip("-"), "id")[:end]
        ]
    if len(sources) > 1:
        keys.sort(key=lambda key: key[0], reverse=True)
    ids: Page[int] = Page.cut([job for _, job in keys], number, size)
    return ids.showing(reads.load(snapshot, ids.rows))


def counts(chosen: Filter) -> dict[str, Count]:
    """The number of jobs on each tab, and of dead jobs."""
    found = {tab: _count(tab, chosen) for tab in (*LIVE_TABS, "finished", "dead")}
    if "batch" in chosen.conditions:
        for tab, count in _count_members(chosen).items():
            found[tab] = max(found[tab], count, key=lambda one: (not one.more, one.value))
    total = sum(count.value for count in found.values())
    return {"all": Count.capped(total, more=any(one.more for one in found.values())), **found}


def total(tab: str, chosen: Filter) -> Count:
    """The number of jobs on one tab, or with one outcome."""
    return counts(chosen)[tab] if tab == "all" else _count(tab, chosen)


def _count_members(chosen: Filter) -> dict[str, Count]:
    """Reads only the batch's jobs, so a small batch is counted exactly among any number."""
    rest = chosen.where(without="batch")
    found: dict[str, Count] = {}
    tables: list[tuple[QuerySet[Any], dict[str, Q]]] = [
        (Job.objects.all(), {tab: Q(state=tab) for tab in LIVE_TABS}),
        (FinishedJob.objects.all(), {"finished": Q()}),
        (DeadJob.objects.all(), {"dead": Q()}),
    ]
    for table, tabs in tables:
        window = table.filter(chosen.conditions["batch"]).order_by("batch", "id")[: CAP + 1]
        hits = {tab: SqlCount("id", filter=(own & rest) or None) for tab, own in tabs.items()}
        row = window.aggregate(seen=SqlCount("*"), **hits)
        found |= {tab: Count.capped(row[tab], more=row["seen"] > CAP) for tab in tabs}
    return found


def _count(tab: str, chosen: Filter) -> Count:
    sources, order = sources_of(tab)
    narrow, rest = Q(), chosen.where()
    if tab == "ready" and "queue" in chosen.conditions:
        narrow, rest = chosen.conditions["queue"], chosen.where(without="queue")
    if chosen.is_one_job:
        narrow, rest, order = chosen.where(), Q(), ("id",)
    # Even under a filter the count reads no more jobs than this, and then says "or more".
    most = CAP + 1
    value, more = 0, False
    for source in sources:
        window = source.filter(narrow).order_by(*(() if tab == "running" else order))[:most]
        found = window.aggregate(seen=SqlCount("*"), hits=SqlCount("id", filter=rest or None))
        value, more = value + found["hits"], more or found["seen"] == most
    return Count.capped(value, more=more)
