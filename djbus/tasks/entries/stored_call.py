"""A call of a task that is kept, to make jobs from later.

It holds only what its author chose, so each job follows the task's declaration as it is by then.
"""

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from djbus.store.rows import Extras, JobRow
from djbus.tasks import registry
from djbus.tasks.adoption import adopt
from djbus.tasks.definition import OwnTask
from djbus.tasks.enqueueing import dependencies, single
from djbus.tasks.reporting import job_secrets
from djbus.tasks.serialization import codec, errors, overrides
from djbus.tasks.serialization.facts import Facts


class StoredCall(NamedTuple):
    task: str
    payload: str
    overrides: str | None = None
    queue_name: str | None = None
    priority: int | None = None
    expires: float | None = None
    # The labels from when it was stored. If None, the middleware is asked for each job.
    labels: Mapping[str, str] | None = None

    @classmethod
    def of(cls, task: OwnTask, args: Sequence[Any], kwargs: Mapping[str, Any]) -> "StoredCall":
        """Store a call, raising whatever error enqueueing it would."""
        dependencies.refuse_after(task, "A schedule")
        template, payload, labels, _ = single.builder_for(task).build(args, kwargs)
        declared = single.declaration_of(task)
        return cls(
            template.task,
            payload,
            template.overrides,
            None if task.queue_name == declared.queue_name else template.queue,
            None if task.priority == declared.priority else template.priority,
            labels=json.loads(labels or "{}"),
        )

    def build(self, origin: Mapping[str, object], watcher: str | None = None) -> JobRow:
        task = overrides.apply(registry.resolve(self.task), self.overrides)
        task = adopt(task, self.queue_name, self.priority)
        args, kwargs = codec.decode(self.payload)
        row = single.builder_for(task).build(args, kwargs, self.labels)
        row = row.adding(Extras(watcher=watcher, expires_in=self.expires))
        if not origin:
            return row
        if row.is_unique:
            # A job that holds the key must not count as the entry's run, as it may have other
            # arguments or old code.
            row = row.adding(Extras(on_conflict="raise"))
        return row.with_facts(Facts(origin=origin).as_json())


def without_secrets(fault: str, call: Mapping[str, Any]) -> str:
    """Hide the secret arguments of a call, as it is stored, in the text of its fault."""
    return job_secrets.scrubber(call["task"], call["payload"])(fault)


def fault_of(error: Exception) -> str:
    """Why no job could be made, as it is recorded on an entry."""
    return f"{type(error).__name__}: {errors.describe(error).message}"
