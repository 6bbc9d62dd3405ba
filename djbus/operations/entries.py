"""Enabling, disabling, running and retiring deploy and recurring entries."""

from django.db import transaction
from django.db.models import F
from django.db.models.functions import Greatest, Now

from djbus import actions, signals
from djbus.conf.language import gettext as _
from djbus.db import Call
from djbus.db.caller import Caller
from djbus.deploy import firing, gate
from djbus.exceptions import BusError, EntryNotFound, WrongState
from djbus.models import Activity, Declaration, DeployTask, Manifest, RecurringTask
from djbus.operations import activity, declarations
from djbus.recurring import ticking
from djbus.store import hints
from djbus.store.fleet.declarations import Declared
from djbus.tasks.entries import skipped, stored_call
from djbus.tasks.reporting.job_signals import send_about
from djbus.tasks.serialization.errors import storable


def switch(kind: str, key: str, by: str, *, on: bool) -> Activity | None:
    """Enable or disable an entry; None if it was so already. Missed ticks are not made up."""
    changes: dict[str, object] = {"failures": 0, "error": ""}
    changes.update(disabled_at=None if on else Now(), disabled_by="" if on else storable(by, 200))
    if kind == "deploy":
        entry = DeployTask.objects.filter(key=key)
        changes["retry_at"] = None
    else:
        entry = RecurringTask.objects.filter(key=key)  # type: ignore[assignment]
        changes.update(due_at=Now() if on else None, cursor=Greatest("cursor", Now() + F("ahead")))
    with transaction.atomic(Caller().alias):
        if entry.filter(disabled_at__isnull=not on).update(**changes):
            if on and kind == "recurring":
                ticking.aim(Caller(), [key])
            signal = signals.entry_enabled if on else signals.entry_disabled
            send_about(f"{kind} task {key}", signal, kind=kind, key=key, by=by)
            return activity.record(
                actions.ALL[f"{kind}_{'enable' if on else 'disable'}"], by, key=key
            )
    if not entry.exists():
        raise _not_found(kind, key)
    return None


def run_now(kind: str, key: str, by: str) -> Activity:
    """Make one extra job. The entry still fires for this deploy, or at its next tick."""
    caller, by = Caller(), storable(by, 200)
    with transaction.atomic(caller.alias):
        job = (_run_deploy if kind == "deploy" else _run_recurring)(caller, key, by)
        return activity.record(actions.ALL[f"{kind}_run"], by, key=key, job=job)


def retire(kind: str, key: str, by: str) -> Activity:
    """Remove an entry that no running code declares, as when its project is gone for good."""
    caller = Caller()
    with transaction.atomic(caller.alias):
        if not declarations.retire(caller, kind, key):
            raise _not_retired(kind, key)
        caller.run(Call(f"{kind}_sync"))
        return activity.record(actions.ALL[f"{kind}_retire"], by, key=key)


def _run_deploy(caller: Caller, key: str, by: str) -> int:
    stored = Declaration.objects.filter(kind="deploy", key=key, in_force=True).first()
    if stored is None:
        raise _not_found("deploy", key)
    rollout = gate.read(caller, {})
    entry = Declared(stored.kind, key, stored.definition)
    fired = firing.fire(caller, entry, rollout.uniform or "", rollout.rollovers, by)
    if fired is None or fired.job is None:
        raise BusError(fired and fired.fault)
    hints.send_on_commit(caller, fired.hints)
    return fired.job


def _run_recurring(caller: Caller, key: str, by: str) -> int:
    entry = RecurringTask.objects.select_for_update().filter(key=key).first()
    if entry is None:
        raise _not_found("recurring", key)
    try:
        return ticking.run_now(caller, key, entry.definition, by)
    except Exception as error:
        raise BusError(stored_call.fault_of(error)) from error


def _not_retired(kind: str, key: str) -> BusError:
    if kind == "recurring" and RecurringTask.objects.filter(key=key, digest=None).exists():
        return WrongState(_("djbus.schedule made this task, so djbus.unschedule removes it."))
    if Declaration.objects.filter(kind=kind, key=key, in_force=True).exists():
        return WrongState(_("Only a task that running code no longer declares can be retired."))
    return _not_found(kind, key)


def _not_found(kind: str, key: str) -> BusError:
    live = Manifest.objects.filter(live_until__gt=Now())
    for one in Declaration.objects.filter(kind=skipped.KIND, key=f"{kind.upper()}_TASKS:{key}"):
        if live.filter(digests__contains=[one.digest]).exists():
            pattern = _("%(key)s is faulty, so runbus skips it. Fix or remove it in the settings.")
            return WrongState(f"{pattern % {'key': key}} {one.definition['fault']}".strip())
    return EntryNotFound(f"There is no {kind} task {key!r}.")
