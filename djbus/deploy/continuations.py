"""Continuations: the jobs of its own task that a deploy job, or a continuation, enqueues.

Each has a row among the runs, whose occasion names the first job. That row commits with the
continuation, and so before the job that enqueued it has succeeded.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from django.db import Error
from django.db.models.functions import Now

from djbus.db import Call
from djbus.db.caller import Caller
from djbus.deploy import entries
from djbus.models import DeployTaskRun
from djbus.store.claims import Claim
from djbus.store.rows import Extras, JobRow
from djbus.tasks import registry
from djbus.tasks.execution.current_job import running
from djbus.tasks.serialization.facts import Facts

OCCASION = "continuation of "


class Continuations:
    """Those of the running job."""

    def __init__(self, claim: Claim) -> None:
        self._task = registry.resolve(claim.task).module_path
        self._origin = {"continues": claim.id, **Facts.of(claim).origin}

    def mark(self, row: JobRow) -> JobRow:
        if row.template.task != self._task:
            return row
        origin = Facts(origin=self._origin).as_json()
        return row.adding(Extras(watcher=entries.KIND)).with_facts(origin)

    def record(self, caller: Caller, rows: Sequence[JobRow], ids: Sequence[int]) -> None:
        key, revision = self._origin["deploy"], self._origin.get("revision") or ""
        for row, job in zip(rows, ids, strict=True):
            if row.template.task == self._task:
                caller.run(Call("deploy_continue", [key, self._origin["continues"], revision, job]))

    @contextmanager
    def awaiting_hooks(self) -> Iterator[None]:
        """A row with no job keeps the run open, since a hook may yet enqueue a continuation."""
        key, occasion = self._origin["deploy"], f"{OCCASION}{self._origin['continues']}"
        row = DeployTaskRun.objects.create(key=key, at=Now(), by="", occasion=occasion)
        try:
            yield
        finally:
            # A row that is left behind lapses: see `deploy_standing`.
            with suppress(Error):
                row.delete()


def of_running_job() -> Continuations | None:
    claim = running.get()
    if not isinstance(claim, Claim) or '"deploy"' not in (claim.overrides or ""):
        return None
    return Continuations(claim) if "deploy" in Facts.of(claim).origin else None
