"""Making the jobs of deploy entries."""

import json
import logging
from collections.abc import Iterable
from typing import NamedTuple

from djbus import signals
from djbus.db import Call, Link
from djbus.deploy import entries, gate
from djbus.deploy.gate import Situation
from djbus.store import hints
from djbus.store.fleet.declarations import Declared
from djbus.store.hints import Hints
from djbus.tasks.entries import stored_call
from djbus.tasks.entries.stored_call import StoredCall
from djbus.tasks.reporting import operator_signals
from djbus.tasks.serialization import codec

logger = logging.getLogger("djbus")

_MOST_NAMED = 5


class Fired(NamedTuple):
    job: int | None
    fault: str | None
    hints: Hints


def fire(
    link: Link, entry: Declared, revision: str, rollover: int, by: str | None = None
) -> Fired | None:
    """Enqueue an entry's job, or give None if another host was first or the gate has closed.

    `by` names an operator, for whom the gate does not count.
    """
    version, row, fault = entry.definition["version"], None, None
    origin = {"deploy": entry.key, "version": version, "revision": revision if by is None else None}
    try:
        call = codec.rebuild(StoredCall, entry.definition["call"])
        row = call.build(origin, watcher=entries.KIND)
    except Exception as error:  # noqa: BLE001
        fault = stored_call.without_secrets(stored_call.fault_of(error), entry.definition["call"])
    if fault and by is not None:
        # There is nothing to record, and the error may have broken the operator's transaction.
        return Fired(None, fault, Hints())
    packed = json.dumps(row.as_json()) if row else None
    arguments = [entry.key, version, revision, rollover, by, packed, fault]
    [rows] = link.run(Call("deploy_fire", arguments))
    if not rows:
        return None
    [(job, position, due_in, fault)], wakeups = rows, Hints()
    if job and row:
        wakeups.add(row.template.queue, position, due_in)
        operator_signals.enqueued(link, [job])
        facts = {"key": entry.key, "version": version, "revision": revision, "by": by}
        operator_signals.send(link, signals.deploy_task_enqueued, [job], **facts)
    return Fired(job, fault, wakeups)


class Deployer:
    """Fires the entries that are due. With none it still counts rollovers, for later code."""

    def __init__(self, declared: Iterable[Declared], revision: str, lease: float) -> None:
        self._entries = {one.key: one for one in declared if one.kind == entries.KIND}
        self._definitions = {key: one.definition for key, one in self._entries.items()}
        self._revision = revision
        self._every = min(lease / 4, 4)
        self._logged: dict[str, str] = {}

    def step(self, link: Link) -> float:
        looks = Call("deploy_record_endings"), Call("deploy_gate", [self._revision])
        situation = gate.read(link, self._definitions, *looks)
        statuses = {key: situation.of(key, self._revision) for key in sorted(self._entries)}
        for key, status in statuses.items():
            if status == "due" and not self._fire(link, key, situation.rollovers):
                # Going on could enqueue a later key's job before this key's.
                break
        self._log_obstacles(
            {key: self._obstacle(situation, key, status) for key, status in statuses.items()}
        )
        at_rest = set(statuses.values()) <= {"fired", "no_revision"}
        return self._every if at_rest else min(self._every, 1)

    def _fire(self, link: Link, key: str, rollover: int) -> bool:
        fired = fire(link, self._entries[key], self._revision, rollover)
        if fired and fired.fault:
            logger.error(
                "Deploy task %s could not be enqueued, and stays owed: %s", key, fired.fault
            )
        elif fired:
            logger.info("Deploy task %s is job %s, on %s.", key, fired.job, self._revision)
            hints.send(link, fired.hints)
        return fired is not None

    def _obstacle(self, situation: Situation, key: str, status: str) -> str:
        if status == "mixed_revisions":
            others = situation.stragglers(self._revision)
            names = [
                f"{one.role} on {one.host} (pid {one.pid}, {one.revision or 'no revision'})"
                for one in others[:_MOST_NAMED]
            ]
            rest = f" and {len(others) - _MOST_NAMED} more" * (len(others) > _MOST_NAMED)
            return f"the processes that are not on {self._revision}: {', '.join(names)}{rest}"
        if status == "waiting_for_task":
            awaited = situation.awaited(key, self._revision)
            states = {one: situation.facts[one].state for one in awaited}
            held = ("dead", "cancelled", "discarded", "expired")
            return ", ".join(f"{k} ({s})" if s in held else k for k, s in states.items())
        return {
            "no_revision": 'a revision; set DJBUS["REVISION"] or DJBUS_REVISION',
            "no_worker": f"a worker on {self._revision}",
            "settling": f"the fleet to have been on {self._revision} for one lease",
            "disabled": "an operator to enable it",
        }.get(status, "")

    def _log_obstacles(self, obstacles: dict[str, str]) -> None:
        changed: dict[str, list[str]] = {}
        for key, obstacle in obstacles.items():
            if obstacle and obstacle != self._logged.get(key):
                changed.setdefault(obstacle, []).append(key)
        for obstacle, keys in changed.items():
            subject = "Deploy tasks %s wait" if keys[1:] else "Deploy task %s waits"
            logger.info(f"{subject} for %s.", ", ".join(keys), obstacle)
        self._logged = obstacles
