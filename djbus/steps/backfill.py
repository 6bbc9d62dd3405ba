"""`each`: a step that handles rows a page at a time, and stores its cursor after each page."""

import json
import logging
import time
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from django.db import connections, transaction

from djbus import conf
from djbus.conf import values
from djbus.db.caller import Caller
from djbus.db.commits import CommitFlag
from djbus.exceptions import Snooze, StepError, StoppedOnRequest
from djbus.steps import functions, other_databases
from djbus.steps.log import Entry, StepLog
from djbus.steps.sources import Page, Source
from djbus.steps.transactions import recoverable
from djbus.store.steps import Record, Status
from djbus.tasks.enqueueing import single
from djbus.tasks.execution import blame, retry_policy
from djbus.tasks.execution.current_job import stop_flags
from djbus.tasks.execution.progress import progress
from djbus.tasks.options import read_option
from djbus.tasks.reporting import job_log
from djbus.tasks.serialization import codec, errors

LARGEST_PAGE = 100_000
# Other jobs get the thread at least this often, in seconds.
LONGEST_STRETCH = 30.0
# For a longer pause between pages, the job gives up its thread.
_LONGEST_HELD_PAUSE = 1.0
_WEIGHT_OF_NEW_PACE = 0.2
_REMEDY = "Pass atomic=False, and let the function bear being given a page twice."


class Options(NamedTuple):
    size: int
    atomic: bool
    pause: float

    @classmethod
    def read(cls, size: object, atomic: object, pause: object) -> "Options":
        return cls(
            read_option("The size of each()", values.whole, size, 1, LARGEST_PAGE),
            read_option("atomic of each()", values.flag, atomic),
            read_option("The pause of each()", values.duration, pause),
        )


@dataclass(frozen=True)
class Place:
    """How far the walk is. It is stored as the step's `detail`."""

    total: int
    done: int = 0
    cursor: str | None = None
    # Seconds for each row of late, pauses included.
    pace: float | None = None
    # How many rows are yet to go one at a time, after their page failed.
    singles: int = 0
    # The single row that is being handled or has failed: its "label", and the "cursor" after it.
    row: dict[str, str] | None = None
    # The labels of the rows that an operator skipped.
    skipped: list[str] = field(default_factory=list)


class Walk:
    def __init__(
        self,
        log: StepLog,
        entry: Entry,
        source: Source,
        handle: Callable[[list[Any]], object],
        options: Options,
    ) -> None:
        self._log, self._entry, self._source = log, entry, source
        self._handle, self._options = handle, options
        self._name, self._caller, self._began = entry.identity.name, Caller(), time.monotonic()
        if options.atomic and source.alias not in (None, self._caller.alias):
            raise StepError(
                f"The rows of the step {self._name!r} are in the database {source.alias!r}, so "
                f"their writes cannot commit with a cursor in {self._caller.alias!r}. {_REMEDY}"
            )

    def run(self) -> int:
        """Handle the pages that are left, and give how many rows were handled in all."""
        log = self._log
        log.begin(self._entry)
        self._place = self._first_place()
        self._is_done = False
        with log.running(self._entry):
            while True:
                self._show_progress()
                began = time.monotonic()
                status = self._try_page()
                if self._is_done:
                    return self._place.done
                _forget_queries()
                self._between_pages(status, time.monotonic() - began)

    def _first_place(self) -> Place:
        stored, claim = self._entry.stored, self._log.claim
        if stored is None or stored.detail is None:
            place = Place(self._source.count())
            self._log.record(self._entry, self._began, _unfinished(place, is_progress=False))
            return place
        place = codec.rebuild(Place, json.loads(stored.detail))
        # A page that times out or kills its process raises nothing here that could narrow it.
        is_suspect = claim.crashes >= retry_policy.CRASHES_BEFORE_ISOLATION or (
            claim.attempts >= min(2, claim.max_attempts - 1) and claim.attempts > 0
        )
        return (
            replace(place, singles=self._options.size)
            if is_suspect and not place.singles
            else place
        )

    def _try_page(self) -> Status:
        try:
            with recoverable():
                return self._page()
        except Exception as error:
            if self._should_narrow(error):
                message = "Job %s goes a row at a time, as a page of its step %r raised %s."
                claim, kind = self._log.claim, type(error).__name__
                job_log.write(
                    logging.WARNING, message, claim.id, self._name, kind, extra=job_log.facts(claim)
                )
                self._place = replace(self._place, singles=self._options.size)
                return "ok"
            # The cursor is left out, since a commit whose reply was lost may have moved it.
            detail = {"row": self._place.row, "singles": self._place.singles}
            self._log.record_failure(self._entry, self._began, error, detail)
            raise

    def _should_narrow(self, error: Exception) -> bool:
        """A page gets one retry as a whole, if the job has one, and then goes a row at a time."""
        if (
            not self._is_handling
            or self._goes_singly
            or isinstance(error, Snooze | StepError)
            or blame.is_outage(error)
        ):
            return False
        claim = self._log.claim
        setback = retry_policy.after_error(claim, retry_policy.Span(0, 0), error, self._log.task)
        return claim.attempts > 0 or setback.kind != "failed"

    @property
    def _goes_singly(self) -> bool:
        return self._place.singles > 0 or self._options.size == 1

    def _page(self) -> Status:
        log, entry, began = self._log, self._entry, time.monotonic()
        self._is_handling = False
        if self._place.singles:
            self._name_next_row()
        is_atomic, flag = self._options.atomic, CommitFlag()
        try:
            with transaction.atomic(self._caller.alias) if is_atomic else nullcontext():
                if is_atomic:
                    flag.watch(self._caller.connection)
                page = self._source.page(
                    self._place.cursor, 1 if self._goes_singly else self._options.size
                )
                if page and page.rows:
                    self._place = replace(
                        self._place, row=_row(page) if self._goes_singly else None
                    )
                    log.row = self._place.row["label"] if self._place.row else None
                    count, self._is_handling = len(page.rows), True
                    guard = other_databases.read_only(self._name, self._caller.alias, _REMEDY)
                    with guard if is_atomic else nullcontext():
                        functions.settled(self._handle(page.rows))
                else:
                    count = 0
                after, record = self._after(page, count, time.monotonic() - began)
                if is_atomic:
                    status = log.record_inside(self._caller, entry, self._began, record)
                else:
                    self._is_handling = False
                    status = log.record(entry, self._began, record)
        except Exception:
            if flag.is_committed:
                # An `on_commit` hook has raised, and the page must not be handled again.
                self._is_handling, self._place = False, after
                log.committed(entry, record)
            raise
        if is_atomic:
            log.committed(entry, record)
        log.row = None
        self._place, self._is_done = after, record.state == "done"
        return status

    def _name_next_row(self) -> None:
        """Store which row is next, in case it times out or kills the process."""
        with transaction.atomic(self._source.alias) if self._source.alias else nullcontext():
            page = self._source.page(self._place.cursor, 1)
        self._place = replace(self._place, row=page and _row(page))
        self._log.record(self._entry, self._began, _unfinished(self._place, is_progress=False))

    def _after(self, page: Page | None, count: int, took: float) -> tuple[Place, Record]:
        place = self._place
        pace = place.pace
        if count and not place.singles:
            latest = (took + self._options.pause) / count
            pace = latest if pace is None else pace + (latest - pace) * _WEIGHT_OF_NEW_PACE
        done = place.done + count
        is_last = page is None or page.is_last
        total = done + len(place.skipped) if is_last else max(place.total, done)
        cursor = page.cursor if page else place.cursor
        after = Place(total, done, cursor, pace, max(place.singles - 1, 0), None, place.skipped)
        if is_last:
            return after, Record("done", str(done), detail=vars(after))
        return after, _unfinished(after, is_progress=True)

    def _show_progress(self) -> None:
        """It has no note, which anyone who watches could read: a step's name may be private."""
        place = self._place
        progress.record(str(self._log.claim.id), place.done + len(place.skipped), place.total, "")

    def _between_pages(self, status: Status, took: float) -> None:
        log, flags = self._log, stop_flags.current
        if status == "cancelled":
            raise StoppedOnRequest("The job was cancelled.")
        if single.inline_runner.current:
            return
        pause = 0 if self._place.singles else self._options.pause
        timeout = log.task.timeout or conf.current().timeout
        longest = min(LONGEST_STRETCH, timeout / 2) if timeout else LONGEST_STRETCH
        # The next page is likely to take as long as the last.
        is_time = time.monotonic() + pause + took > log.began + longest
        must_stop = (
            status == "paused" or bool(flags and flags.stopping) or pause > _LONGEST_HELD_PAUSE
        )
        if log.has_progressed and (must_stop or is_time):
            log.suspend(self._entry, pause)
        if pause:
            time.sleep(pause)


def walk(
    log: StepLog,
    entry: Entry,
    source: Source,
    handle: Callable[[list[Any]], object],
    options: Options,
) -> int:
    return Walk(log, entry, source, handle, options).run()


def _forget_queries() -> None:
    """Under DEBUG, Django keeps the text of 9,000 queries, and a page's may each be long."""
    for connection in connections.all(initialized_only=True):
        # A test that counts queries sets this.
        if not connection.force_debug_cursor:
            connection.queries_log.clear()


def _unfinished(place: Place, *, is_progress: bool) -> Record:
    return Record("open", detail=vars(place), is_progress=is_progress)


def _row(page: Page) -> dict[str, str]:
    return {"label": errors.storable(page.label, values.LONGEST_NAME), "cursor": page.cursor}
