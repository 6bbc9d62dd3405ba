"""The jobs that an action is meant for."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC
from typing import Any, NamedTuple

from django.db.models import Max, Q, QuerySet
from django.utils import dateparse, timezone

from djbus.insight.base.snapshot import Snapshot
from djbus.insight.jobs.filters import Filter
from djbus.insight.jobs.reads import FINISHED, WAITING
from djbus.insight.search import scan
from djbus.limits import names
from djbus.models import DeadJob, Dependency, FinishedJob, Job, Step
from djbus.store.mail import MAIL_TASK

_BATCH = 1000


class Stretch(NamedTuple):
    """The ids that one request deals with."""

    # Where the request before it stopped.
    after: int = 0
    # How far the search had got when its question was asked, or 0 for no bound.
    up_to: int = 0


@dataclass(frozen=True)
class Selection:
    jobs: QuerySet[Any]
    # Their ids, if the operator named them one by one.
    ids: Sequence[int] = ()
    # The filter in words, and the moment of the choice, if the operator chose them by a filter.
    scope: str = ""
    as_of: str = ""
    # The tasks of the jobs that were named, but that `only_plain` left out.
    spared: frozenset[str] = frozenset()
    # The last id that a search by arguments looked at, if later jobs may match too.
    reached: int = 0

    def only_plain(self) -> "Selection":
        """Leave out deliveries and queued mail."""
        plain = Q(event__isnull=True) & ~Q(task=MAIL_TASK)
        spared = dict(self.jobs.filter(~plain, id__in=self.ids).values_list("id", "task"))
        return replace(
            self,
            jobs=self.jobs.filter(plain),
            ids=[job for job in self.ids if job not in spared],
            spared=frozenset(spared.values()),
        )

    def waiting_on(self, key: str) -> "Selection":
        """Of the jobs that have this key, those that `waiters.on_each` counts."""
        has_lines = names.split(key)[0] in ("concurrency", "rate")
        in_line = Q(waits_on__startswith="line:") if has_lines else Q()
        return replace(self, jobs=self.jobs.filter(Q(waits_on=key) | in_line))

    def count(self, snapshot: Snapshot) -> int:
        with snapshot.planner_free():
            return self.jobs.count()

    def is_waited_for(self, snapshot: Snapshot) -> bool:
        dependants = Dependency.objects.filter(needs__in=self.jobs.values("id")).values("job_id")
        with snapshot.planner_free():
            return Job.objects.filter(state="blocked", id__in=dependants).exists()

    def has_steps(self, snapshot: Snapshot) -> bool:
        with snapshot.planner_free():
            return Step.objects.filter(job_id__in=self.jobs.values("id")).exists()

    def has_children(self, snapshot: Snapshot) -> bool:
        calls = Step.objects.filter(kind="call", job_id__in=self.jobs.values("id"))
        with snapshot.planner_free():
            return calls.exclude(state="done").exists()

    def in_batches(self, most: int | None = None) -> Iterator[Sequence[int]]:
        """Their ids, oldest first, each batch read just before it is used."""
        if self.ids and most is None:
            # Jobs in other states are included, so that the report can count them as passed over.
            yield self.ids
            return
        left, after = most or 10**18, -1
        ids = self.jobs.order_by("id").values_list("id", flat=True)
        while left and (batch := list(ids.filter(id__gt=after)[: min(_BATCH, left)])):
            yield batch
            left, after = left - len(batch), batch[-1]


def _table(states: Sequence[str]) -> QuerySet[Any]:
    if "dead" in states:
        return DeadJob.objects.all()
    if set(states) & set(FINISHED):
        some = set(states) != set(FINISHED)
        return FinishedJob.objects.filter(Q(outcome__in=states) if some else Q())
    return Job.objects.filter(state__in=states)


def of_ids(states: Sequence[str], named: Iterable[int]) -> Selection:
    ids = sorted(set(named))[:_BATCH]
    return Selection(_table(states).filter(id__in=ids), ids)


def of_filter(
    snapshot: Snapshot,
    states: Sequence[str],
    tab: str,
    chosen: Filter,
    as_of: str | None,
    stretch: Stretch | None = None,
) -> Selection:
    """Given the `as_of` of an earlier selection, it spares the jobs that came after that.

    With a `stretch`, as a web request must end, a search by arguments may stop part of the way.
    """
    on_tab = {"all": states, "finished": FINISHED}.get(tab, (tab,))
    jobs = _table([state for state in states if state in on_tab])
    if not as_of:
        newest = jobs.model.objects.aggregate(top=Max("id"))["top"] or 0
        as_of = f"{newest} {snapshot.now.isoformat()}"
    scope = ", ".join(filter(None, [f"state: {tab}" * (tab in (*WAITING, *FINISHED)), str(chosen)]))
    jobs, reached = jobs.filter(_before(as_of, jobs), id__gt=stretch.after if stretch else 0), 0
    if chosen.searches:
        search = scan.Scan(snapshot, [jobs], chosen)
        if stretch:
            below = stretch.up_to + 1 if stretch.up_to else scan.NEWEST
            hits, reached = search.upwards(stretch.after, below)
            reached = reached or stretch.up_to
        else:
            hits = search.among(Q())
        chosen = scan.settled(chosen, hits)
    return Selection(jobs.filter(chosen.where()), (), scope, as_of, reached=reached)


def _before(as_of: str, jobs: QuerySet[Any]) -> Q:
    newest, _, text = as_of.partition(" ")
    try:
        moment, bound = dateparse.parse_datetime(text), Q(id__lte=int(newest[:18]))
        if moment and timezone.is_aware(moment):
            moment = moment.astimezone(UTC)
    except (ValueError, OverflowError):
        moment = None
    if moment is None:
        return Q(id__lt=0)
    if jobs.model is not Job:
        return bound & Q(finished_at__lte=moment)
    # A redriven job comes back under its old id.
    return bound & ~Q(state="ready", redrives__gt=0, attempts=0, run_at__gt=moment)
