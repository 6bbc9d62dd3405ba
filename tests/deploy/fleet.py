"""Hosts that exist only as rows, whose duties run on the test's connection."""

from datetime import timedelta

from django.db.models import F
from django.db.models.functions import Now

from djbus import testing
from djbus.db.caller import Caller
from djbus.deploy import entries, guard
from djbus.deploy.firing import Deployer
from djbus.insight.base.snapshot import reading
from djbus.insight.entries import deploys
from djbus.models import DeployTask, DeployTaskRun, Process, Release, Rollout
from djbus.runtime import manifest
from djbus.store.fleet.processes import new_nonce
from tests.insight.fleet import LEASE, register

ROLES = ("supervisor", "scheduler", "worker")


def mark(name, **more):
    return {"task": "tests.project.tasks.mark", "args": [name], **more}


def fail(name, times=None, **more):
    return {"task": "tests.deploy.tasks.fail_for_good", "args": [name, times], **more}


class Host:
    def __init__(self, revision, tasks=None, *, roles=ROLES):
        faults = []
        self.revision, self.declared = revision, entries.read(tasks or {}, faults, [])
        assert not faults
        self._manifest = new_nonce()
        manifest.declare(Caller(), self._manifest, revision, LEASE, self.declared)
        self.processes = [register(role, revision=revision, queues=("*",)) for role in roles]
        self._deployer = Deployer(self.declared, revision, LEASE)

    def look(self):
        return self._deployer.step(Caller())

    def hold(self, leases=1.0):
        """That long passes, during which its scheduler keeps looking."""
        self.look()
        passed = timedelta(seconds=LEASE * leases)
        Rollout.objects.update(uniform_since=F("uniform_since") - passed)
        Release.objects.update(at=F("at") - passed)
        self.look()
        return self

    def work(self):
        before = guard._adopted
        guard.adopt(self.declared, self.revision)
        try:
            testing.drain(raise_errors=False)
        finally:
            guard._adopted = before
        return self

    def stop(self):
        Process.objects.filter(pk__in=self.processes).delete()
        manifest.withdraw(Caller(), self._manifest, self.revision)


def fired():
    """The key, the occasion and the revision of each run that the gate made, in order."""
    runs = DeployTaskRun.objects.filter(by=None).order_by("id")
    return list(runs.values_list("key", "occasion", "revision"))


def fired_keys():
    return [key for key, *_ in fired()]


def job_of(key):
    return DeployTaskRun.objects.filter(key=key).latest("id").job_id


def retry_in(key):
    wait = DeployTask.objects.filter(key=key).values_list(F("retry_at") - Now(), flat=True).get()
    return wait.total_seconds()


def shown(key):
    """The status and the sentence that an operator sees."""
    with reading() as snapshot:
        [entry] = [one for one in deploys.read(snapshot).entries if one.key == key]
        return entry.status, str(entry.reason)
