"""A Celery message as a job's payload and its fact `celery`, and the message again from those.

The payload has the arguments as the serializer's round trip gives them. Where it cannot hold one
exactly, it has a placeholder, and the fact has the serialized arguments, which only a worker reads.
"""

import base64
import json
import math
from collections.abc import Mapping, Sequence
from datetime import date, datetime, time, timezone
from decimal import Decimal
from typing import Any, NamedTuple, Self
from uuid import UUID

from celery.utils.nodenames import gethostname
from kombu import serialization
from kombu.utils import json as kombu_json

from djbus import conf
from djbus.tasks.serialization import codec

FACT = "celery"
LABEL = "celery_id"
_EXACT = frozenset((type(None), bool, int, bytes, date, Decimal, UUID))
_DEEPEST = 50
_NO_CANVAS = dict.fromkeys(("callbacks", "errbacks", "chain", "chord"))
# The reprs may have secrets in them, and the job's own columns have the name.
_NOT_STORED = ("argsrepr", "kwargsrepr", "task")
# The headers that are not stored while they have these values.
_USUAL: dict[str, Any] = {
    **dict.fromkeys(("shadow", "eta", "expires", "group", "group_index", "parent_id")),
    "lang": "py",
    "retries": 0,
    "timelimit": [None, None],
    "replaced_task_nesting": 0,
    "stamped_headers": None,
    "stamps": {},
}


class Message(NamedTuple):
    """All of a message but its task's name and the arguments that the payload has."""

    headers: dict[str, Any]
    properties: dict[str, Any]
    content_type: str
    content_encoding: str
    # The serialized callbacks, errbacks, chain and chord in base64, if it has any of them.
    canvas: str | None = None
    # The serialized arguments in base64, if the payload has a placeholder.
    arguments: str | None = None

    @classmethod
    def of(cls, facts: str | None) -> Self | None:
        """None for a job that Celery did not send, such as that of a recurring entry."""
        text = json.loads(facts).get(FACT) if facts else None
        if text is None:
            return None
        parts = kombu_json.loads(text) if "__type__" in text else json.loads(text)
        return cls({**_USUAL, "timelimit": [None, None], "stamps": {}, **parts[0]}, *parts[1:6])

    @classmethod
    def for_job(cls, job: int) -> Self:
        """The message of a job that Celery did not send."""
        task_id = str(UUID(int=job))
        headers = {**_USUAL, "stamps": {}, "id": task_id, "root_id": task_id}
        return cls(headers, {}, "application/json", "utf-8")

    def as_fact(self) -> str:
        """The fact is text, because PostgreSQL's JSON cannot hold every header."""
        headers = {
            name: value
            for name, value in self.headers.items()
            if name not in _NOT_STORED and (name not in _USUAL or value != _USUAL[name])
        }
        text: str = kombu_json.dumps([headers, *self[1:]], separators=(",", ":"))
        return text

    def request(self, app: Any, name: str, queue: str, retries: int) -> dict[str, Any]:
        """What Celery's worker would give the tracer for this message, less the arguments."""
        headers, properties = self.headers, self.properties
        return {
            **headers,
            **(self._load(app, self.canvas) if self.canvas else _NO_CANVAS),
            **properties.get("reprs", {}),
            "task": name,
            "retries": retries,
            "properties": properties,
            "reply_to": properties.get("reply_to"),
            "correlation_id": headers["id"],
            "hostname": gethostname(),
            "is_eager": False,
            "delivery_info": {
                "exchange": "",
                "routing_key": queue,
                "priority": properties.get("priority"),
                "redelivered": "redelivered" in properties,
            },
        }

    def restore(
        self, app: Any, args: list[Any], kwargs: dict[str, Any]
    ) -> tuple[list[Any], dict[str, Any]]:
        """Replace the payload's placeholders. An argument that an operator has edited stays."""
        if not self.arguments:
            return args, kwargs
        sent_args, sent_kwargs = self._load(app, self.arguments)
        sent = {**dict(enumerate(sent_args)), **sent_kwargs}

        def pick(place: int | str, stored: Any) -> Any:
            return sent[place] if place in sent and shown(sent[place]) == stored else stored

        return (
            [pick(index, one) for index, one in enumerate(args)],
            {name: pick(name, one) for name, one in kwargs.items()},
        )

    def _load(self, app: Any, text: str) -> Any:
        data, accept = base64.b64decode(text), accepted(app)
        return serialization.loads(data, self.content_type, self.content_encoding, accept=accept)


def accepted(app: Any) -> set[str] | None:
    """The content types that the app may deserialize."""
    types: set[str] | None = serialization.prepare_accept_content(app.conf.accept_content)
    return types


def pack(
    body: Sequence[Any],
    headers: dict[str, Any],
    properties: dict[str, Any],
    serializer: str,
    accept: set[str] | None,
) -> tuple[Message, list[Any], dict[str, Any]]:
    """Give the message, and the arguments for its payload."""
    *call, canvas = body
    content_type, encoding, data = serialization.dumps(call, serializer)
    args, kwargs = serialization.loads(data, content_type, encoding, accept=accept)
    replaced: list[object] = []
    args = [shown(one, replaced) for one in args]
    kwargs = {name: shown(one, replaced) for name, one in kwargs.items()}
    packed = _text(serialization.dumps(canvas, serializer)[2]) if any(canvas.values()) else None
    arguments = _text(data) if replaced else None
    return Message(headers, properties, content_type, encoding, packed, arguments), args, kwargs


def _text(data: str | bytes) -> str:
    return base64.b64encode(data.encode() if isinstance(data, str) else data).decode()


def shown(value: Any, replaced: list[object] | None = None, outer: tuple[int, ...] = ()) -> Any:
    """The value with a placeholder for each part that djbus would not read back as it is."""
    kind = type(value)
    if _is_exact(value):
        return value
    if kind in (list, tuple, dict) and id(value) not in outer and len(outer) < _DEEPEST:
        outer = (*outer, id(value))
        if not isinstance(value, Mapping):
            return kind(shown(one, replaced, outer) for one in value)
        if all(map(_is_exact, value)):
            return {key: shown(one, replaced, outer) for key, one in value.items()}
    return _placeholder(value, replaced)


def shown_result(value: Any, replaced: list[object] | None = None) -> Any:
    """What a job's row keeps of a return value. One that is too large must not fail the job."""
    if value is None:
        return None
    kept = shown(value, replaced)
    try:
        codec.encode(kept, True, conf.current().max_payload)
    except codec.Refusal:
        return _placeholder(value, replaced)
    return kept


def _placeholder(value: object, replaced: list[object] | None) -> str:
    if replaced is not None:
        replaced.append(value)
    return f"<{type(value).__name__}>"


def _is_exact(value: Any) -> bool:
    kind = type(value)
    if kind is str:
        return not codec.UNSTORABLE.search(value)
    if kind is float:
        return math.isfinite(value)
    if kind in (datetime, time):
        return value.tzinfo is None or type(value.tzinfo) is timezone
    return kind in _EXACT
