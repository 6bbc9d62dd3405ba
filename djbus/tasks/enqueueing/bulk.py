"""Many jobs at once."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from datetime import datetime
from typing import Any, NamedTuple, ParamSpec

from asgiref.sync import sync_to_async
from django.db import transaction

from djbus import compat, signals
from djbus.db.caller import Caller
from djbus.exceptions import DuplicateJob, InvalidOption, PayloadError
from djbus.store import inserts
from djbus.store.rows import JobRow
from djbus.tasks import results, routing
from djbus.tasks.backend import Backend
from djbus.tasks.definition import AnyTask
from djbus.tasks.enqueueing import dependencies, single
from djbus.tasks.reporting import job_signals, tracing

P = ParamSpec("P")

# A task, its drafter, and the jobs that it comes after.
_Met = tuple[AnyTask, single.RowBuilder | None, Sequence[str | int]]

_JOBS_A_STATEMENT = 5000
_CHARACTERS_A_STATEMENT = 4 * 2**20


class JobSpec(NamedTuple):
    """A call of a task that is not yet enqueued."""

    task: AnyTask
    args: Sequence[Any]
    kwargs: Mapping[str, Any]

    def enqueue(self) -> "compat.TaskResult[..., Any]":
        return self.task.enqueue(*self.args, **self.kwargs)


def job(task: "compat.Task[P, Any]", /, *args: P.args, **kwargs: P.kwargs) -> JobSpec:
    """A call to enqueue later: `djbus.job(send_receipt, 7, shop_id=1)`."""
    if not isinstance(task, compat.Task):
        raise InvalidOption(f"djbus.job() takes a task first, not {type(task).__name__}.")
    return JobSpec(task, args, kwargs)


def enqueue_many(jobs: Iterable[JobSpec]) -> list[str]:
    """Enqueue all of the jobs or none, and give their ids in order.

    djbus.enqueue_many(djbus.job(send_receipt, n) for n in order_ids)
    """
    if isinstance(jobs, JobSpec):
        jobs = [jobs]
    if not (tracer := tracing.tracer()):
        return _write(jobs, None)
    with tracer.sending("send") as span:
        ids = _write(jobs, span.trace)
        span.sent(len(ids), None)
        return ids


def _write(jobs: Iterable[JobSpec], trace: str | None) -> list[str]:
    writer = _Writer(trace)
    # Tests that swap djbus for another backend may have no database.
    with transaction.atomic(writer.caller.alias) if routing.djbus_is_a_backend() else nullcontext():
        for index, spec in enumerate(jobs):
            if type(spec) is not JobSpec:
                raise InvalidOption(
                    f"enqueue_many() takes what djbus.job() makes, but item {index} is of type "
                    f"{type(spec).__name__}."
                )
            try:
                writer.add(spec)
            except PayloadError as error:
                raise PayloadError(f"Item {index}: {error}") from None
        writer.flush()
    return writer.ids


async def aenqueue_many(jobs: Iterable[JobSpec]) -> list[str]:
    return await sync_to_async(enqueue_many)(jobs)


def _announce(task: AnyTask, job_id: int, draft: JobRow, enqueued_at: datetime) -> None:
    result = results.of_new_job(task, job_id, draft.payload, enqueued_at)
    job_signals.send(compat.task_signals.task_enqueued, result)


class _Writer:
    """Holds one statement's worth of jobs at a time, however many there are."""

    def __init__(self, trace: str | None) -> None:
        self.caller, self._trace = Caller(), trace
        self.ids: list[str] = []
        self._drafts: list[JobRow] = []
        self._tasks: list[AnyTask] = []
        self._size = 0
        self._batch = dependencies.open_batch(self.caller)
        # The jobs that the drafts come after: all of them, and by each draft's place in the list.
        self._needed = dependencies.After()
        self._after: dict[int, list[int]] = {}
        # By identity, which is quicker than comparing tasks. The entry keeps its task alive.
        self._drafters: dict[int, _Met] = {}

    def add(self, spec: JobSpec) -> None:
        task, args, kwargs = spec
        _, drafter, after = self._drafters.get(id(task)) or self._meet(task)
        if drafter is None:
            self.flush()
            self.ids.append(spec.enqueue().id)
            return
        draft = drafter.draft(args, kwargs)
        if after:
            self._after[len(self._drafts)] = self._needed.add(task, after)
            self._size += 20 * len(after)
        self._drafts.append(draft)
        self._tasks.append(task)
        self._size += len(draft.payload)
        if len(self._drafts) >= _JOBS_A_STATEMENT or self._size >= _CHARACTERS_A_STATEMENT:
            self.flush()

    def flush(self) -> None:
        if self._trace:
            self._drafts = [tracing.stamp(draft, self._trace) for draft in self._drafts]
        if self._after:
            waits = self._needed.check(self.caller)
            for index, after in self._after.items():
                self._drafts[index] = dependencies.tied(self._drafts[index], None, after, waits)
            self._needed, self._after = dependencies.After(), {}
        if any(draft.is_unique for draft in self._drafts):
            self._flush_unique()
        elif self._drafts:
            ids, enqueued_at = inserts.insert_many(self.caller, self._drafts, self._batch)
            self.ids += map(str, ids)
            if job_signals.enqueues_are_heard():
                for task, job_id, draft in zip(self._tasks, ids, self._drafts, strict=True):
                    _announce(task, job_id, draft, enqueued_at)
        self._drafts, self._tasks, self._size, self._drafters = [], [], 0, {}

    def _flush_unique(self) -> None:
        rows = inserts.insert_each(
            self.caller, [dependencies.tied(one, self._batch) for one in self._drafts]
        )
        calls = list(zip(self._tasks, self._drafts, rows, strict=True))
        first = len(self.ids)
        self.ids += [str(row.id) for row in rows]
        for index, call in enumerate(calls, first):
            if call[2].is_duplicate:
                self._refuse_twin(index, *call)
        for task, draft, row in calls:
            if row.is_duplicate and signals.job_deduplicated.receivers:
                single.folded(task, draft, row)
            elif not row.is_duplicate and job_signals.enqueues_are_heard():
                _announce(task, row.id, draft, row.enqueued_at)

    def _refuse_twin(self, index: int, task: AnyTask, draft: JobRow, row: inserts.Inserted) -> None:
        try:
            single.refuse_twin(task, draft, row)
        except DuplicateJob as error:
            message = f"Item {index}: {error}"
            # That job may be rolled back with the rest, and its id would lead nowhere.
            if (earlier := self.ids.index(error.job_id)) < index:
                message = f"Items {earlier} and {index} have the same unique key {error.key!r}."
            raise DuplicateJob(message, error.job_id, error.key) from None

    def _meet(self, task: AnyTask) -> _Met:
        """No drafter for a job that must go one at a time: inline, or to another backend."""
        backend = task.get_backend()
        drafter = None
        if isinstance(backend, Backend) and not single.inline_runners:
            backend.validate_task(task)
            drafter = single.builder_for(task)
        self._drafters[id(task)] = entry = (task, drafter, getattr(task, "after", ()))
        return entry
