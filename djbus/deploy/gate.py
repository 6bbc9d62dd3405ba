"""The status of each deploy entry. The scheduler acts on it, and the dashboard shows it."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from djbus.db import Call, Link


class Member(NamedTuple):
    role: str
    host: str
    pid: int
    revision: str
    ready: bool
    lease: float


class Facts(NamedTuple):
    disabled_by: str | None
    # The error of the last enqueue, if it failed, and the seconds until the next try.
    error: str
    retry_in: float | None
    # Its run for this version or for the latest rollover, the job, and that job's state.
    run: int | None
    job: int | None
    state: str | None


@dataclass(frozen=True)
class Situation:
    # The live processes, oldest first.
    members: Sequence[Member]
    # The revision that every live process is on, if there is one, and for how many seconds.
    uniform: str | None
    uniform_for: float | None
    # The last revision that the whole fleet stayed on for a lease, and how often that has changed.
    settled: str | None
    rollovers: int
    definitions: Mapping[str, Mapping[str, Any]]
    facts: Mapping[str, Facts]

    def stragglers(self, revision: str) -> list[Member]:
        return [member for member in self.members if member.revision != revision]

    def opens_in(self, revision: str) -> float:
        """The seconds for which the fleet must yet stay on this revision to open the gate."""
        lease = max((member.lease for member in self.members), default=0)
        return lease - (self.uniform_for or 0) if self.uniform == revision else lease

    def gate(self, revision: str) -> str:
        if not revision:
            return "no_revision"
        if self.stragglers(revision):
            return "mixed_revisions"
        if not any(member.role == "worker" and member.ready for member in self.members):
            return "no_worker"
        return "open" if self.opens_in(revision) <= 0 and self.settled == revision else "settling"

    def has_fired(self, key: str, revision: str) -> bool:
        every_deploy = self.definitions[key]["version"] is None
        is_current = not every_deploy or self.settled == revision
        return self.facts[key].run is not None and is_current

    def awaited(self, key: str, revision: str) -> list[str]:
        """The entries that this one comes after, and that have not succeeded."""
        return [
            other
            for other in self.definitions[key]["after"]
            if other not in self.facts
            or not (self.has_fired(other, revision) and self.facts[other].state == "succeeded")
        ]

    def of(self, key: str, revision: str) -> str:
        """The entry's status: fired, due, or the first thing that holds it back."""
        facts = self.facts[key]
        if self.has_fired(key, revision):
            return "fired"
        if facts.disabled_by is not None:
            return "disabled"
        if (gate := self.gate(revision)) != "open":
            return gate
        if self.awaited(key, revision):
            return "waiting_for_task"
        return "enqueue_failed" if (facts.retry_in or 0) > 0 else "due"


def read(link: Link, definitions: Mapping[str, Mapping[str, Any]], *first: Call) -> Situation:
    versions = {key: definition["version"] for key, definition in definitions.items()}
    *_, [(state,)] = link.run(*first, Call("deploy_state", [json.dumps(versions)]))
    return Situation(
        members=[Member(*one) for one in state.pop("processes")],
        facts={key: Facts(*rest) for key, *rest in state.pop("entries")},
        definitions=definitions,
        **state,
    )
