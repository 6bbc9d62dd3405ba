"""Only a worker that declares a deploy entry may start its job. Later code may carry it on."""

from collections.abc import Iterable, Mapping
from typing import Any

from djbus import conf
from djbus.db.caller import Caller
from djbus.deploy import entries, gate
from djbus.exceptions import UnknownTask
from djbus.models import DeployTaskRun, Release, Step
from djbus.store.fleet.declarations import Declared

_adopted: tuple[Iterable[Declared], str] | None = None


def adopt(declared: Iterable[Declared], revision: str) -> None:
    """Have a child of `runbus` go by its supervisor's entries, whatever is on disk by now."""
    global _adopted
    _adopted = declared, revision


def require_declared(job: int, origin: Mapping[str, Any]) -> None:
    declared, revision = _adopted or (entries.read(conf.current().deploy_tasks, [], []), None)
    refusal = _refusal(origin, declared, revision)
    if refusal and not (revision and _may_carry_on(job, origin, revision)):
        raise UnknownTask(refusal)


def _refusal(
    origin: Mapping[str, Any], declared: Iterable[Declared], revision: str | None
) -> str | None:
    key = origin["deploy"]
    versions = {one.key: one.definition["version"] for one in declared if one.kind == entries.KIND}
    if key not in versions or versions[key] != origin["version"]:
        which = "every deploy" if origin["version"] is None else f"version {origin['version']}"
        return f"This code does not declare the deploy task {key} for {which}."
    # Old code declares an `every_deploy` entry too. A later rollout may take the job over.
    elsewhere = (
        origin["version"] is None and revision and origin["revision"] not in (None, revision)
    )
    if elsewhere and gate.read(Caller(), {}).settled != revision:
        return f"The deploy task {key} is for {origin['revision']}, not {revision}."
    return None


def _may_carry_on(job: int, origin: Mapping[str, Any], revision: str) -> bool:
    """Whether the work has begun, and this revision is its own or was first seen after it fired."""
    if "continues" not in origin and not Step.objects.filter(job_id=job).exists():
        return False
    fired_at = DeployTaskRun.objects.filter(job_id=origin.get("continues", job)).order_by("id")
    earlier = Release.objects.filter(revision=revision, at__lte=fired_at.values("at")[:1])
    return revision == origin["revision"] or not earlier.exists()
