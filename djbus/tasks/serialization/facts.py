"""The facts of a stored job, as values. `store/facts.py` says where they are kept."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol, Self

from djbus.store import facts
from djbus.tasks.serialization import codec


class StoredJob(Protocol):
    @property
    def overrides(self) -> str | None: ...
    @property
    def facts(self) -> str | None: ...


class Facts(NamedTuple):
    # The deploy or recurring entry that made the job, with its version or its tick.
    origin: Mapping[str, Any] = {}
    # The batch that a callback reports on, or the job that an `on_failure` is for.
    about: Mapping[str, Any] = {}
    # The W3C `traceparent` of a traced job, with any `tracestate` after a space.
    trace: str | None = None
    # The job whose `call` made this one.
    parent: int | None = None
    # What `operations/edit_history.py` keeps of each edit by an operator, the oldest first.
    edits: Sequence[Mapping[str, Any]] = ()

    @classmethod
    def of(cls, job: StoredJob) -> Self:
        _, found = facts.separate(job.overrides, job.facts)
        origin = codec.decode(json.dumps(found["origin"])) if "origin" in found else {}
        about, edits = found.get("about", {}), found.get("edits", ())
        return cls(origin, about, found.get("trace"), found.get("parent"), edits)

    @property
    def trace_id(self) -> str | None:
        return self.trace[3:35] if self.trace else None

    def as_json(self) -> dict[str, Any]:
        given = {name: fact for name, fact in self._asdict().items() if fact}
        encoded: dict[str, Any] = json.loads(codec.encode(given, typed=True, limit=2**17))
        return encoded
