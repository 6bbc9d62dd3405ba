"""Deploy and recurring entries in any state, without a `runbus`."""

from datetime import timedelta

from django.utils import timezone

import djbus
from djbus.db.caller import Caller
from djbus.deploy import entries as deploy_entries
from djbus.deploy.firing import Deployer
from djbus.models import (
    Declaration,
    DeployTask,
    DeployTaskRun,
    Manifest,
    RecurringTask,
    RecurringTaskRun,
    Rollout,
)
from djbus.recurring import entries as recurring_entries
from djbus.recurring.ticking import Ticker
from djbus.runtime import manifest
from tests.manual.tasks import tidy_up

# Unlike the jobs of `rows`, an entry names a task that exists: Run now has to import it.
NOOP = {"task": "tests.project.tasks.noop"}
DAILY = {**NOOP, "schedule": "0 8 * * *"}
MANUAL = tidy_up.module_path
MODELS = {"deploy": DeployTask, "recurring": RecurringTask}
LEASE = 600


def declare(revision="v2", deploy=None, recurring=None):
    """As a `runbus` with those settings does when it starts."""
    faults = []
    declared = deploy_entries.read(deploy or {}, faults, [])
    declared += recurring_entries.read(recurring or {}, faults)
    assert not faults
    manifest.declare(Caller(), f"manifest of {revision}", revision, LEASE, declared)
    Ticker(declared).step(Caller())
    return declared


def fire(declared, revision="v2"):
    """As a scheduler does once the fleet has been as it is for an hour."""
    deployer = Deployer(declared, revision, LEASE)
    deployer.step(Caller())
    Rollout.objects.update(uniform_since=timezone.now() - timedelta(hours=1))
    deployer.step(Caller())


def change(kind, key, **fields):
    assert MODELS[kind].objects.filter(key=key).update(**fields)


def disable(kind, key, by="ana"):
    own = {"due_at": None} if kind == "recurring" else {}
    change(kind, key, disabled_at=timezone.now() - timedelta(hours=2), disabled_by=by, **own)


def omit(kind, key):
    """As when no running code has declared it for a while."""
    declared = Declaration.objects.get(kind=kind, key=key)
    declared.omitted_since = timezone.now()
    declared.save()
    for one in Manifest.objects.all():
        one.digests = [digest for digest in one.digests if digest != declared.digest]
        one.save()


def fail(kind, key, error="ConnectionError: no tenant"):
    soon = {"retry_at" if kind == "deploy" else "due_at": timezone.now() + timedelta(minutes=4)}
    change(kind, key, failures=7, error=error, **soon)


def deployed(key, job, occasion="version 1", revision="v2", **fields):
    at = timezone.now() - timedelta(seconds=40)
    return DeployTaskRun.objects.create(
        key=key, job_id=job, occasion=occasion, revision=revision, **{"at": at, **fields}
    )


def ticked(key, job=None, **fields):
    """With `skipped` and no job, a tick that made none."""
    at = timezone.now() - timedelta(seconds=40)
    times = {"at": at, "tick": at, "first_tick": None if job else at}
    return RecurringTaskRun.objects.create(key=key, job_id=job, **{**times, **fields})


def by_hand(key="tidy"):
    """A run-time schedule of a manual task."""
    djbus.schedule(key, djbus.job(tidy_up, days=3), "0 8 * * *")
    return key


def some(jobs, prefix=""):
    """One of each kind that has run, and one that is disabled. `jobs` has an id for each state."""
    on, off = f"{prefix}backfill", f"{prefix}warm"
    declare(f"{prefix}v2", {on: NOOP, off: NOOP}, {on: DAILY, off: DAILY})
    for kind in MODELS:
        disable(kind, off)
    deployed(on, jobs["succeeded"])
    ticked(on, jobs["running"])
    ticked(on, skipped="overlap", behind=jobs["running"])
