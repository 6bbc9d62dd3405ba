"""The result backend. A plain task's result is its job's own row, and costs no further query."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from typing import Any

from celery import states
from celery.backends.base import BaseBackend
from celery.result import result_from_tuple
from kombu.utils.encoding import ensure_bytes

from djbus import private_apis
from djbus.contrib.celery import messages, running
from djbus.contrib.celery.results import completion, lookup
from djbus.contrib.celery.results.chords import Chords
from djbus.contrib.celery.results.lookup import FINAL, PREFIX, Meta
from djbus.contrib.celery.results.waiting import Waiting
from djbus.contrib.celery.running import Run
from djbus.db import Link
from djbus.db.caller import Caller
from djbus.db.session import Session
from djbus.exceptions import InvalidOption
from djbus.models import FinishedJob, StoredValue
from djbus.store import values
from djbus.tasks.execution.current_job import RunningJobInfo


class Backend(Chords, Waiting, BaseBackend):
    # Celery's own entry for cleaning up results is not needed, since djbus prunes them.
    supports_autoexpire = True

    def __init__(self, app: Any, **options: Any) -> None:
        super().__init__(app, **{**options, "url": "djbus://"})
        self.thread_safe = True
        self._is_plain = self.serializer == "json" and not app.conf.result_extended

    def end_run(self, run: Run) -> None:
        """The job succeeds. If the tracer has stored no result, its row must not pass for one."""
        is_stored = run.meta and run.meta.get(FINAL)
        if not (is_stored or run.request.get("ignore_result")):
            meta = run.meta or lookup.new_meta(run.request["id"])
            running.with_outcome(partial(self._put_own, run, {**meta, FINAL: True}))

    def _store_result(
        self, task_id: str, result: Any, state: str, traceback: Any, request: Any = None, **_: Any
    ) -> None:
        task_id = str(task_id)
        run = _run_of(task_id)
        if run and run.has_ended and state == states.SUCCESS and self._fits_row(run, result):
            run.meta = {**lookup.new_meta(task_id, state, result), FINAL: True}
            return
        meta = {**self._get_result_meta(result, state, traceback, request), "task_id": task_id}
        # This raises EncodeError while the tracer can still make a failure of it.
        self.encode(meta)
        if run is None:
            completion.when_complete(self._put_from_outside, meta)
            return
        run.meta = {**meta, FINAL: run.has_ended and state != states.RETRY}
        if run.has_ended:
            running.with_outcome(partial(self._put_own, run, run.meta))
        else:
            with _outside_transaction() as link:
                self._put(link, meta, run.claim.id)
            _show_progress(run, state, result)

    def _fits_row(self, run: Run, result: Any) -> bool:
        """Make this the job's own result, if that can say all that there is to say."""
        replaced: list[object] = []
        if result is not None:
            value = self.decode(self.encode(result)) if self._is_plain else result
            run.result = messages.shown_result(value, replaced)
        return self._is_plain and not replaced and not run.task.request.children

    def _put_own(self, run: Run, meta: Meta) -> None:
        self._put(Caller(), meta, run.claim.id)

    def _put_from_outside(self, meta: Meta) -> None:
        """As in Celery's own backends, nothing overwrites a success."""
        [found] = lookup.find([meta["task_id"]])
        if lookup.meta_of(self, found)["status"] != states.SUCCESS:
            job = found.job if found.finished_at else None
            self._put(Caller(), {**meta, FINAL: bool(job)}, job)

    def _put(self, link: Link, meta: Meta, job: int | None) -> None:
        values.put(link, PREFIX + meta["task_id"], ensure_bytes(self.encode(meta)), job)

    def _get_task_meta_for(self, task_id: str) -> Meta:
        if (run := _run_of(task_id)) and run.meta:
            return dict(self.meta_from_decoded(dict(run.meta)))
        return lookup.meta_of(self, lookup.find([task_id])[0])

    def _forget(self, task_id: str) -> None:
        [found] = lookup.find([task_id])
        if found.job is None or found.finished_at is None:
            StoredValue.objects.filter(key=f"{PREFIX}{task_id}").delete()
            return
        self._put(Caller(), {**lookup.new_meta(found.name), FINAL: True}, found.job)
        FinishedJob.objects.filter(id=found.job).update(result=None)

    def _save_group(self, group_id: str, result: Any) -> Any:
        values.put(Caller(), f"group {group_id}", ensure_bytes(self.encode(result.as_tuple())))
        return result

    def _restore_group(self, group_id: str) -> Meta | None:
        stored = StoredValue.objects.filter(key=f"group {group_id}").first()
        if stored is None:
            return None
        return {"result": result_from_tuple(self.decode(bytes(stored.value)), self.app)}

    def _delete_group(self, group_id: str) -> None:
        StoredValue.objects.filter(key=f"group {group_id}").delete()


def backend_for(app: Any, own: Callable[[], Any]) -> Any:
    """The project's own backend, unless it has none, or one that needs a broker."""
    named = app.backend_cls or app.conf.result_backend or "disabled"
    is_ours = isinstance(named, str) and named.partition(":")[0] in ("disabled", "rpc", "djbus")
    return completion.hold_back(Backend(app) if is_ours else own())


def _run_of(task_id: str) -> Run | None:
    run = running.current.get()
    return run if run and run.request["id"] == task_id else None


@contextmanager
def _outside_transaction() -> Iterator[Link]:
    """Others must see a task's state while the transaction that it is in is still open."""
    caller = Caller()
    if caller.in_transaction and not private_apis.is_in_test_case(caller.connection):
        with closing(Session("progress", caller.schema())) as session:
            yield session
    else:
        yield caller


def _show_progress(run: Run, state: str, meta: Any) -> None:
    """`current` and `total` are the names in Celery's manual, and `done` is djbus's own."""
    if state == states.STARTED or state in states.READY_STATES:
        return
    job = RunningJobInfo(run.claim)
    said: Any = meta if isinstance(meta, dict) else {}
    job.progress(0, None, state)
    with suppress(InvalidOption):
        done = said.get("current", said.get("done", 0))
        # Beside a count, the usual name of the state adds nothing.
        job.progress(done, said.get("total"), "" if done and state == "PROGRESS" else state)
