"""A job that is not stored yet."""

import json
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from djbus.store import facts


class Template(NamedTuple):
    """What many new jobs have in common."""

    task: str
    queue: str
    priority: int
    max_attempts: int
    keep: float | None
    overrides: str | None
    run_after: datetime | None
    delay: float | None


class Extras(NamedTuple):
    """What few jobs have. The routines get it as a JSON object of the parts that are set."""

    # The feature that wants an `Ending` when the job ends.
    watcher: str | None = None
    expires_in: float | None = None
    expires_at: str | None = None
    # The job's keys and sizes, and for a unique key what to do if another job holds it.
    limits: Mapping[str, Any] | None = None
    on_conflict: str | None = None
    # The job to enqueue if this one fails. It will be given this one's payload.
    on_failure: "JobRow | None" = None
    batch: int | None = None
    # The ids of its dependencies, and True if any of them has yet to succeed.
    after: Sequence[int] | None = None
    blocked: bool | None = None
    facts: Mapping[str, Any] | None = None
    # All of the above as the routines get it, if many jobs share that. `adding` drops it.
    json: str | None = None

    def adding(self, other: "Extras") -> "Extras":
        if self is NO_EXTRAS:
            return other
        *parts, _ = (old if new is None else new for old, new in zip(self, other, strict=True))
        return Extras._make((*parts, None))

    def with_json(self) -> "Extras":
        return self._replace(json=self.dump())

    def dump(self) -> str | None:
        parts = {
            name: part for name, part in zip(self._fields, self, strict=True) if part is not None
        }
        if self.on_failure:
            handler = self.on_failure.as_json().items()
            parts["on_failure"] = {name: part for name, part in handler if part is not None}
        return json.dumps(parts) if parts else None


NO_EXTRAS = Extras()


class JobRow(NamedTuple):
    template: Template
    payload: str
    labels: str | None
    extras: Extras = NO_EXTRAS

    @property
    def is_unique(self) -> bool:
        return self.extras.on_conflict is not None

    def adding(self, extras: Extras) -> "JobRow":
        return JobRow(self.template, self.payload, self.labels, self.extras.adding(extras))

    def with_facts(self, more: Mapping[str, Any]) -> "JobRow":
        return self.adding(Extras(facts={**(self.extras.facts or {}), **more}))

    def dump(self) -> tuple[Template, str, str | None, str | None]:
        """The template, the payload, the labels and the extras, as the routines take them."""
        template, payload, labels, extras = self
        if extras is NO_EXTRAS:
            return template, payload, labels, None
        if extras.facts:
            overrides = facts.overrides_with(template.overrides, extras.facts)
            template = template._replace(overrides=overrides)
        return template, payload, labels, extras.json or extras.dump()

    def as_json(self) -> dict[str, object]:
        """The form that the routine `enqueue_row` takes, in which callbacks are stored too."""
        template, payload, labels, extras = self.dump()
        run_after = template.run_after and template.run_after.isoformat()
        own = {"payload": payload, "labels": labels, "extras": extras}
        return {**template._asdict(), "run_after": run_after, **own}
