"""Reading jobs from the newest down, a bounded step at a time, for those that match.

No index holds arguments, so an enqueue pays nothing for searches. SQL passes over the payloads
that cannot match, and the others are matched here, once their secrets are hidden. A payload that
passed only for a secret counts for nothing, so where a step ends tells nothing of one either.
"""

import heapq
import re
from collections.abc import Iterator, Sequence
from functools import reduce
from operator import and_
from typing import Any, NamedTuple

from django.db.models import BooleanField, ExpressionWrapper, Q, QuerySet, TextField, Value
from django.db.models.expressions import RawSQL

from djbus.db import routines
from djbus.insight.base.snapshot import Snapshot
from djbus.insight.jobs.filters import Filter
from djbus.insight.search.calls import UNREADABLE, Call
from djbus.insight.search.terms import Term
from djbus.models import DeadJob, FinishedJob
from djbus.store.arrays import integers
from djbus.tasks.serialization.secret_arguments import KIND, SecretArguments

NEWEST = 2**63 - 1
# A step looks at this many jobs of each table, and reads the calls of fewer.
MOST_JOBS = 300_000
MOST_CALLS = 2_000
# An action may take as long as this many steps.
_STEPS_OF_AN_ACTION = 10
_BYTES_OF_A_JOB, _BYTES_OF_A_CALL = 128, 500
_BATCH = 250
_PAYLOAD = "CASE WHEN payload <> '' THEN payload ELSE djbus_job_payload(payload, event) END"
_DECLARED = f"""
    SELECT d.definition::json FROM djbus_declaration d
    WHERE d.kind = '{KIND}' AND d.key = %s AND d.in_force
"""


class Hit(NamedTuple):
    id: int
    # A `Job.State`, "finished" or "dead".
    tab: str


class Step(NamedTuple):
    hits: list[Hit]
    # The last id that the step has looked at. It is 0 once none is left.
    reached: int


class Scan:
    """One search among the jobs of some tables."""

    def __init__(
        self, snapshot: Snapshot, sources: Sequence[QuerySet[Any]], chosen: Filter
    ) -> None:
        self._snapshot, self._searches = snapshot, list(chosen.searches.values())
        self._sources = [self._candidates(one.filter(chosen.besides_searches())) for one in sources]
        self._secrets: dict[str, SecretArguments] = {}
        # A job of each task that was passed the value by position, under a name that is not known.
        self.unnamed: dict[str, int] = {}

    def step(self, most: int, below: int = NEWEST, above: int = 0, *, jobs: int = 0) -> Step:
        """Look between two ids, until there are `most` hits or the step has done its share."""
        hits: list[Hit] = []
        floor, spent = self._floor(below, above, jobs or MOST_JOBS), 0
        for row in self._rows(Q(id__gte=floor), below):
            is_hit, cost = self._judge(*row)
            hits += [Hit(*row[:2])] * is_hit
            spent += cost
            if len(hits) >= most or spent >= MOST_CALLS:
                return Step(hits, row[0])
        return Step(hits, floor if floor > above + 1 else 0)

    def upwards(self, above: int, below: int) -> Step:
        """Look through one table from its oldest job up, which is the order of an action."""
        [source] = self._sources
        between = source.model.objects.filter(id__gt=above, id__lt=below).order_by("id")
        edge = _edge(between, MOST_JOBS * _STEPS_OF_AN_ACTION)
        jobs = source.filter(id__lt=edge or below).reverse()
        hits: list[Hit] = []
        spent = 0
        while batch := list(jobs.filter(id__gt=above)[:_BATCH]):
            for row in batch:
                is_hit, cost = self._judge(*row)
                hits += [Hit(*row[:2])] * is_hit
                spent, above = spent + cost, row[0]
                if spent >= MOST_CALLS * _STEPS_OF_AN_ACTION:
                    return Step(hits, above if between.filter(id__gt=above).exists() else 0)
        return Step(hits, edge and edge - 1)

    def among(self, condition: Q) -> list[Hit]:
        """Every hit among the jobs that meet a condition, however many there are."""
        return [Hit(*row[:2]) for row in self._rows(condition, NEWEST) if self._judge(*row)[0]]

    def _floor(self, below: int, above: int, jobs: int) -> int:
        tables = (one.model.objects.filter(id__lt=below, id__gt=above) for one in self._sources)
        return max([above, *(_edge(rows.order_by("-id"), jobs) for rows in tables)]) + 1

    def _candidates(self, jobs: QuerySet[Any]) -> QuerySet[Any]:
        tab = {FinishedJob: Value("finished"), DeadJob: Value("dead")}.get(jobs.model, "state")
        payload = RawSQL(routines.bind(_PAYLOAD), [], TextField())
        exempt = [
            ExpressionWrapper(one.otherwise, BooleanField()) if one.otherwise else Value(False)
            for one in self._searches
        ]
        for search in self._searches:
            spotted = reduce(and_, map(_spotted, search.terms), Q())
            jobs = jobs.filter(spotted and spotted | search.otherwise)
        return jobs.order_by("-id").values_list("id", tab, "task", payload, *exempt)

    def _rows(self, condition: Q, below: int) -> Iterator[tuple[Any, ...]]:
        def of_table(jobs: QuerySet[Any]) -> Iterator[tuple[Any, ...]]:
            batch = list(jobs.filter(id__lt=below)[:_BATCH])
            yield from batch
            while len(batch) == _BATCH:
                batch = list(jobs.filter(id__lt=batch[-1][0])[:_BATCH])
                yield from batch

        tables = (of_table(source.filter(condition)) for source in self._sources)
        return heapq.merge(*tables, key=lambda row: -row[0])

    def _judge(
        self, job: int, _tab: str, task: str, payload: str, *exempt: bool
    ) -> tuple[bool, int]:
        """Whether the job matches, and how many calls its reading counts as."""
        left = (search for search, spared in zip(self._searches, exempt, strict=True) if not spared)
        if not (terms := [term for search in left for term in search.terms]):
            return True, 0
        call = Call.read(task, payload, self._secret(task))
        try:
            text = call.as_stored() if call else ""
            if not (call and all(_is_spotted(term, text) for term in terms)):
                return False, 0
            leaves = list(call.leaves())
            missed = [term for term in terms if not any(map(term.matches, leaves))]
            nameless = [leaf.value for leaf in leaves if leaf.path == ((),)]
            if missed and all(any(map(term.value.is_same, nameless)) for term in missed):
                self.unnamed[task] = job
        except UNREADABLE:
            return False, 0
        return not missed, 1 + len(text) // _BYTES_OF_A_CALL

    def _secret(self, task: str) -> SecretArguments:
        if task not in self._secrets:
            declared = self._snapshot.rows(_DECLARED, [task])
            self._secrets[task] = SecretArguments.find(task, declared[0][0] if declared else None)
        return self._secrets[task]


def _edge(rows: QuerySet[Any], jobs: int) -> int:
    """The first id past a step's share of these rows, or 0 if there is none.

    Ids have gaps of any size, so a step is measured in rows, and in fewer of large ones.
    """
    sizes = rows.values_list(RawSQL("octet_length(payload)", []), flat=True)[:_BATCH]
    share = jobs // max(sum(sizes) // _BATCH // _BYTES_OF_A_JOB, 1) or 1
    return next(iter(rows.values_list("id", flat=True)[share : share + 1]), 0)


def _spotted(term: Term) -> Q:
    """The payloads that may hold the value. `_is_spotted` is the same test."""
    text, value = f'({routines.bind(_PAYLOAD)}) COLLATE "C"', term.value
    tests = [
        (f"{text} {'LIKE' if one == one.upper() else 'ILIKE'} %s", f"%{one}%".replace("_", r"\_"))
        for one in value.fragments
    ]
    tests += [(f"{text} ~ %s", value.pattern)] if value.pattern else []
    return Q(*(RawSQL(sql, [argument], BooleanField()) for sql, argument in tests))


def _is_spotted(term: Term, text: str) -> bool:
    lowered = text.encode(errors="replace").lower().decode()
    has_all = all(one in lowered for one in term.value.fragments)
    return has_all and re.search(term.value.pattern, text, re.ASCII) is not None


def settled(chosen: Filter, hits: Sequence[Hit]) -> Filter:
    """The filter with its searches replaced by the ids that they have found."""
    ids = integers(hit.id for hit in hits)
    return chosen.narrowed_to(Q(id__in=RawSQL("SELECT unnest(%s::bigint[])", [ids])))
