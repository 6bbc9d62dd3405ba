"""What an edit of a job's arguments, or of a delivery's payload, starts from."""

import json
from dataclasses import replace
from typing import Any

from djbus.dashboard.actions import hidden_values
from djbus.insight.jobs import commands, payloads
from djbus.insight.jobs.reads import JobView
from djbus.tasks.serialization.tags import TAG

_UNREADABLE = (ValueError, TypeError, LookupError, RecursionError)


def whole_arguments(job: JobView, typed: str) -> str:
    def hide(call: Any) -> str:
        payload = json.dumps([call.get("args", []), call.get("kwargs", {})])
        return commands.editable(replace(job, payload=payload))

    try:
        args, kwargs = json.loads(job.payload or "")
        return hidden_values.restored(typed, {"args": args, "kwargs": kwargs}, hide)
    except (*_UNREADABLE, AttributeError):
        return typed


def whole_payload(job: JobView, typed: str) -> str:
    def hide(payload: object) -> str:
        return payloads.of_event(json.dumps([[{TAG: ["event", ["", "", payload]]}], {}]))

    try:
        [[event], _keywords] = json.loads(job.payload or "")
        return hidden_values.restored(typed, event[TAG][1][2], hide)
    except _UNREADABLE:
        return typed
