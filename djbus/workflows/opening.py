"""`djbus.batch`."""

import json
from collections.abc import Iterator
from contextlib import contextmanager

from django.db import transaction
from django.utils.functional import Promise

from djbus import compat
from djbus.conf import values
from djbus.db import Call
from djbus.db.caller import Caller
from djbus.exceptions import InvalidOption, NotConfigured
from djbus.tasks import batches, routing
from djbus.tasks.backend import Backend
from djbus.tasks.batches import Batch
from djbus.tasks.bulk import JobSpec
from djbus.tasks.definition import AnyTask
from djbus.tasks.enqueueing import dependencies, single
from djbus.tasks.options import read_option
from djbus.tasks.reporting import tracing
from djbus.workflows import followups

DEEPEST = 20


@contextmanager
def batch(
    name: str | Promise = "",
    *,
    on_success: JobSpec | AnyTask | None = None,
    on_failure: JobSpec | AnyTask | None = None,
    on_finish: JobSpec | AnyTask | None = None,
) -> Iterator[Batch]:
    """Open a transaction, in which whatever is enqueued joins a new batch.

    with djbus.batch("Import", on_success=djbus.job(report, shop.pk)) as batch:
        djbus.enqueue_many(djbus.job(import_row, n) for n in rows)
    """
    if not routing.djbus_is_a_backend():
        raise NotConfigured(
            "djbus.batch() needs djbus.Backend in TASKS. To run jobs at once in a test, keep that "
            "backend and use djbus.testing.inline()."
        )
    name = str(name) if isinstance(name, Promise) else name
    name = read_option("The name of batch()", values.name, name) if name != "" else name
    given = {"on_success": on_success, "on_failure": on_failure, "on_finish": on_finish}
    callbacks = {
        kind: _callback_row(kind, call) for kind, call in given.items() if call is not None
    }
    caller = Caller()
    with transaction.atomic(caller.alias):
        arguments = [name, batches.open_batch(caller), json.dumps(callbacks, ensure_ascii=False)]
        [[(number, depth)]] = caller.run(Call("open_batch", arguments))
        if depth > DEEPEST:
            raise InvalidOption(f"Batches nest at most {DEEPEST} deep.")
        with batches.gathering(caller, number):
            yield Batch(number)
        caller.run(Call("seal_batch", [number]))
    followups.after_commit(caller)


def _callback_row(kind: str, call: object) -> dict[str, object]:
    if compat.is_task(call):
        call = JobSpec(call, (), {})
    if not isinstance(call, JobSpec):
        refusal = values.refusal("a task, or a call made by djbus.job()", call)
        raise InvalidOption(f"{kind} of batch() {refusal}.")
    backend = call.task.get_backend()
    if not isinstance(backend, Backend):
        raise InvalidOption(f"{kind} of batch() is a task of the backend {backend.alias!r}.")
    task = backend.accept(call.task)
    dependencies.refuse_after(task, f"{kind} of batch()")
    row = single.builder_for(task).build(call.args, call.kwargs)
    return tracing.stamp(row, tracing.current()).as_json()
