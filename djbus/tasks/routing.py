"""Which backend a `djbus.Task` goes to.

Many projects' tests send it to Django's ImmediateBackend or DummyBackend. Retries, delays and the
other options of a stored job do not apply there.
"""

import json
from collections.abc import Mapping, Sequence
from functools import wraps
from typing import Any

from django.conf import settings

from djbus import compat, private_apis
from djbus.exceptions import InvalidOption, PayloadError
from djbus.tasks import calling, definition, registry, results
from djbus.tasks.adoption import adopt
from djbus.tasks.backend import Backend
from djbus.tasks.definition import AnyTask, OwnTask, unchecked
from djbus.tasks.enqueueing import labels
from djbus.tasks.execution import chunk_values, current_job
from djbus.tasks.execution.progress import progress
from djbus.tasks.serialization import codec, objects, payloads

_unconfigured = Backend("default", {})


def tasks_is_set() -> bool:
    return hasattr(settings, "TASKS") and settings.is_overridden("TASKS")  # type: ignore[misc]


def backend_for(task: AnyTask) -> compat.BaseTaskBackend:
    if task.backend == "default" and not tasks_is_set():
        return _unconfigured
    return compat.task_backends[task.backend]


def djbus_is_a_backend() -> bool:
    return not tasks_is_set() or any(isinstance(one, Backend) for one in compat.task_backends.all())


def validate(task: AnyTask) -> None:
    """Validate by djbus's rules, so that swapping the backend in tests cannot break an import."""
    backend = backend_for(task)
    (backend if isinstance(backend, Backend) else _unconfigured).validate_task(task)


def enqueue(task: OwnTask, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    backend = backend_for(task)
    if isinstance(backend, compat.ImmediateBackend) or _kept_by(backend) is not None:
        return _enqueue_wrapped(backend, adopt(task), args, kwargs)
    if task.chunk and not isinstance(backend, Backend):
        raise InvalidOption(
            f"{task.module_path} is chunked, so it needs djbus.Backend: the workers of "
            f"{type(backend).__name__} would call it with an item in place of a list."
        )
    return backend.enqueue(task, list(args), dict(kwargs))


class _Wrapper(OwnTask):
    """Carries typed values through a backend that takes only JSON."""

    def call(self, *args: Any, **kwargs: Any) -> Any:
        context, given = (args[:1], args[1:]) if self.takes_context else ((), args)
        typed_args, typed_kwargs = objects.load(json.dumps([given, kwargs]))
        if self.chunk:
            item = chunk_values.item_of(self.module_path, typed_args, typed_kwargs)
            [value] = chunk_values.outcomes_of(self.module_path, super().call(*context, [item]), 1)
            if isinstance(value, BaseException):
                raise value
        else:
            value = super().call(*context, *typed_args, **typed_kwargs)
        return json.loads(payloads.pack_result(self, value) or "null")


def _run_by_func(wrapper: _Wrapper) -> _Wrapper:
    """Give a copy whose function does what `call` does, for a backend that never uses `call`."""

    @wraps(wrapper.func)
    def func(*args: Any, **kwargs: Any) -> Any:
        context = [calling.new_context(wrapper, args, kwargs)] if wrapper.takes_context else []
        return wrapper.call(*context, *args, **kwargs)

    return unchecked(_Wrapper, wrapper, func=func)


def _kept_by(backend: compat.BaseTaskBackend) -> "list[compat.TaskResult[..., Any]] | None":
    """The list in which a DummyBackend keeps what it was given."""
    kept = getattr(backend, "results", None)
    return kept if isinstance(kept, list) else None


def _enqueue_wrapped(
    backend: compat.BaseTaskBackend, task: OwnTask, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> "compat.TaskResult[..., Any]":
    if signature_error := task.parameters.signature_error(len(args), *kwargs):
        raise PayloadError(f"Cannot enqueue {task.module_path}: {signature_error}.")
    payload = payloads.pack_arguments(task, args, kwargs)
    any_queue = "QUEUES" not in settings.TASKS[backend.alias]
    wrapper = unchecked(_Wrapper, task, queue_name="default" if any_queue else task.queue_name)
    if not compat.IMMEDIATE_USES_CALL:
        wrapper = _run_by_func(wrapper)

    job_labels = labels.for_job(task, args, kwargs)
    job = current_job.UnstoredJob(task.queue_name, job_labels, len(task.after))
    token = current_job.running.set(job._replace(members=(job,)) if task.chunk else job)
    try:
        result = backend.enqueue(wrapper, *json.loads(payload))
    finally:
        current_job.running.reset(token)
        progress.forget(job.id)

    kept = next((one for one in reversed(_kept_by(backend) or []) if one.id == result.id), result)
    if kept is not result:
        _restore(kept, task, payload)
    _restore(result, task, payload)
    return result


def _restore(result: "compat.TaskResult[..., Any]", task: OwnTask, payload: str) -> None:
    args, kwargs = codec.decode(payload)
    succeeded = result.status == compat.TaskResultStatus.SUCCESSFUL
    value = codec.decode(json.dumps(result.return_value)) if succeeded else None
    restored = {"task": task.original, "args": args, "kwargs": kwargs}
    private_apis.set_return_value(result, value)
    if type(result) is compat.TaskResult:
        restored["__class__"] = results.OfOtherBackend
    for name, restored_value in restored.items():
        object.__setattr__(result, name, restored_value)


definition.routing.register(
    definition.Routing(validate, backend_for, enqueue, registry.at, calling.call)
)
