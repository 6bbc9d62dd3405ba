"""`djbus.job` and `djbus.enqueue_many`."""

from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext
from datetime import datetime
from typing import Any, NamedTuple, ParamSpec

from asgiref.sync import sync_to_async
from django.db import transaction

from djbus import compat, private_apis, signals
from djbus.db.caller import Caller
from djbus.exceptions import DuplicateJob, InvalidOption, PayloadError
from djbus.store import inserts
from djbus.store.rows import JobRow
from djbus.tasks import batches, continuations, results, routing
from djbus.tasks.backend import Backend
from djbus.tasks.definition import AnyTask, OwnTask
from djbus.tasks.enqueueing import dependencies, single
from djbus.tasks.reporting import job_signals, tracing

P = ParamSpec("P")

_JOBS_A_STATEMENT = 5000
# The server inserts one statement while the next is built, so the first is small and they double.
_JOBS_IN_THE_FIRST = 250
_CHARACTERS_A_STATEMENT = 4 * 2**20


class JobSpec(NamedTuple):
    """A call of a task that is not yet enqueued."""

    task: AnyTask
    args: Sequence[Any]
    kwargs: Mapping[str, Any]

    def enqueue(self) -> "compat.TaskResult[..., Any]":
        return self.task.enqueue(*self.args, **self.kwargs)


def job(task: "compat.Task[P, Any]", /, *args: P.args, **kwargs: P.kwargs) -> JobSpec:
    """Describe a call to enqueue later: `djbus.job(send_receipt, 7, shop_id=1)`."""
    if not compat.is_task(task):
        raise InvalidOption(f"djbus.job() takes a task first, not {type(task).__name__}.")
    # This is several times quicker than a named tuple's own constructor.
    return tuple.__new__(JobSpec, (task, args, kwargs))


def enqueue_many(jobs: Iterable[JobSpec]) -> list[str]:
    """Enqueue all of the jobs or none, and give their ids in order.

    djbus.enqueue_many(djbus.job(send_receipt, n) for n in order_ids)
    """
    if isinstance(jobs, JobSpec):
        jobs = [jobs]
    with tracing.sending("send") as span:
        ids = _Writer(span.trace).write(jobs)
        span.sent(len(ids), None)
    return ids


async def aenqueue_many(jobs: Iterable[JobSpec]) -> list[str]:
    return await sync_to_async(enqueue_many)(jobs)


_Statement = tuple[list[JobRow], list[OwnTask], dependencies.After, dict[int, list[int]]]


class _Writer:
    """Holds one statement's worth of jobs at a time, unless they are yielded within `atomic`."""

    def __init__(self, trace: str | None) -> None:
        self._caller, self._trace = Caller(), trace
        self._batch = batches.open_batch(self._caller)
        self._ids: list[str] = []
        self._sends_ahead = self._caller.can_send_ahead
        self._most = _JOBS_IN_THE_FIRST if self._sends_ahead else _JOBS_A_STATEMENT
        self._unanswered: Callable[[], tuple[list[int], datetime]] | None = None
        self._unsent: deque[_Statement] = deque()
        self._depth = 0
        self._start_statement()

    def _start_statement(self) -> None:
        self._rows: list[JobRow] = []
        self._tasks: list[OwnTask] = []
        self._size = 0
        # The jobs that the rows come after: all of them, and by each row's place in the list.
        self._needed = dependencies.After()
        self._after: dict[int, list[int]] = {}
        # By `id(task)`, which is quicker than comparing tasks. An entry keeps its task alive.
        self._builders: dict[int, tuple[OwnTask, single.RowBuilder]] = {}

    def write(self, jobs: Iterable[JobSpec]) -> list[str]:
        # Tests that swap djbus for another backend may have no database.
        is_stored = routing.djbus_is_a_backend()
        with transaction.atomic(self._caller.alias) if is_stored else nullcontext():
            self._depth = private_apis.atomic_depth(self._caller.connection)
            try:
                self._add_all(jobs)
            finally:
                # If that statement failed, its error is the cause of any other.
                self._take_answer()
        return self._ids

    def _add_all(self, jobs: Iterable[JobSpec]) -> None:
        for index, spec in enumerate(jobs):
            if type(spec) is not JobSpec:
                raise InvalidOption(
                    f"enqueue_many() takes what djbus.job() makes, but item {index} is of type "
                    f"{type(spec).__name__}."
                )
            try:
                self._add(spec)
            except PayloadError as error:
                raise PayloadError(f"Item {index}: {error}") from None
        self._flush()

    def _take_answer(self) -> None:
        answer, self._unanswered = self._unanswered, None
        if answer:
            self._ids += map(str, answer()[0])

    def _add(self, spec: JobSpec) -> None:
        given, args, kwargs = spec
        if not (known := self._builders.get(id(given))):
            backend = given.get_backend()
            # A job that runs inline, or whose backend has its own `enqueue`, is enqueued by itself.
            if single.inline_runner.current or type(backend).enqueue is not Backend.enqueue:
                self._flush()
                self._take_answer()
                self._ids.append(spec.enqueue().id)
                return
            assert isinstance(backend, Backend)
            task = backend.accept(given)
            known = self._builders[id(given)] = task, single.builder_for(task)
        task, builder = known
        row = builder.build(args, kwargs)
        if task.after:
            self._after[len(self._rows)] = self._needed.add(task)
            self._size += 20 * len(task.after)
        self._rows.append(row)
        self._tasks.append(task)
        self._size += len(row.payload)
        if len(self._rows) >= self._most or self._size >= _CHARACTERS_A_STATEMENT:
            self._most = min(2 * self._most, _JOBS_A_STATEMENT)
            # A generator that rolled back a savepoint of its own would take the statement with it.
            if private_apis.atomic_depth(self._caller.connection) > self._depth:
                self._end_statement()
            else:
                self._flush()

    def _end_statement(self) -> None:
        self._unsent.append((self._rows, self._tasks, self._needed, self._after))
        self._start_statement()

    def _flush(self) -> None:
        self._end_statement()
        while self._unsent:
            self._rows, self._tasks, self._needed, self._after = self._unsent.popleft()
            self._send()

    def _send(self) -> None:
        self._take_answer()
        rows = (
            [tracing.stamp(row, self._trace) for row in self._rows] if self._trace else self._rows
        )
        if (parent := single.parent.get()) is not None:
            rows = [row.with_facts({"parent": parent}) for row in rows]
        if followed := (find := continuations.finder.current) and find():
            rows = [followed.mark(row) for row in rows]
        first = len(self._ids)
        if self._after:
            waits = self._needed.check(self._caller)
            for index, after in self._after.items():
                rows[index] = dependencies.attach(rows[index], None, after, waits)
        if any(row.is_unique for row in rows):
            self._insert_unique(rows)
        elif rows and self._sends_ahead and not (followed or job_signals.enqueues_have_receivers()):
            self._unanswered = inserts.insert_many(self._caller, rows, self._batch, ahead=True)
        elif rows:
            ids, enqueued_at = inserts.insert_many(self._caller, rows, self._batch)()
            self._ids += map(str, ids)
            if job_signals.enqueues_have_receivers():
                for task, job_id, row in zip(self._tasks, ids, rows, strict=True):
                    _announce(task, job_id, row, enqueued_at)
        if followed:
            followed.record(self._caller, rows, [int(job) for job in self._ids[first:]])
        self._start_statement()

    def _insert_unique(self, rows: list[JobRow]) -> None:
        rows = [dependencies.attach(row, self._batch) for row in rows]
        jobs = inserts.insert_each(self._caller, rows)
        calls = list(zip(self._tasks, rows, jobs, strict=True))
        first = len(self._ids)
        self._ids += [str(job.id) for job in jobs]
        for index, (task, row, job) in enumerate(calls, first):
            try:
                if job.is_duplicate:
                    single.refuse_duplicate(task, row, job)
            except DuplicateJob as error:
                message = f"Item {index}: {error}"
                # An earlier item's job is rolled back with the rest, so its id would lead nowhere.
                if (earlier := self._ids.index(error.job_id)) < index:
                    shown = single.shown_key(task, row, error.key)
                    message = f"Items {earlier} and {index} have the same unique key {shown!r}."
                raise DuplicateJob(message, error.job_id, error.key) from None
        for task, row, job in calls:
            if job.is_duplicate and signals.job_deduplicated.receivers:
                single.deduplicated(task, row, job)
            elif not job.is_duplicate and job_signals.enqueues_have_receivers():
                _announce(task, job.id, row, job.enqueued_at)


def _announce(task: OwnTask, job_id: int, row: JobRow, enqueued_at: datetime) -> None:
    result = results.of_new_job(task, job_id, row.payload, enqueued_at)
    job_signals.send(compat.task_signals.task_enqueued, result)
