"""Only a worker that declares a deploy entry may run its job."""

from collections.abc import Iterable, Mapping
from typing import Any

from djbus import conf
from djbus.db.caller import Caller
from djbus.deploy import entries, gate
from djbus.exceptions import UnknownTask
from djbus.store.declarations import Declared

_adopted: tuple[Iterable[Declared], str] | None = None


def adopt(declared: Iterable[Declared], revision: str) -> None:
    """Have a child of `runbus` go by its supervisor's entries, whatever is on disk by now."""
    global _adopted
    _adopted = declared, revision


def require_declared(origin: Mapping[str, Any]) -> None:
    if (key := origin.get("deploy")) is None:
        return
    declared, revision = _adopted or (entries.read(conf.current().deploy_tasks, [], []), None)
    versions = {one.key: one.definition["version"] for one in declared if one.kind == entries.KIND}
    if key not in versions or versions[key] != origin["version"]:
        which = "every deploy" if origin["version"] is None else f"version {origin['version']}"
        raise UnknownTask(f"This code does not declare the deploy task {key} for {which}.")
    # Old code declares an `every_deploy` entry too. A later rollout may take the job over.
    elsewhere = (
        origin["version"] is None and revision and origin["revision"] not in (None, revision)
    )
    if elsewhere and gate.read(Caller(), {}).settled != revision:
        raise UnknownTask(f"The deploy task {key} is for {origin['revision']}, not {revision}.")
