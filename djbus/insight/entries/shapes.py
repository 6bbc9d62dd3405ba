"""The JSON of deploy and recurring entries, and of their runs."""

from typing import Any

from djbus.exceptions import BusError
from djbus.insight.base import inputs
from djbus.insight.base.paging import Paging, counted
from djbus.insight.base.shapes import Shape
from djbus.insight.base.snapshot import Snapshot
from djbus.insight.base.wording import Count, Moment
from djbus.insight.entries import deploys, runs, schedule_words, schedules
from djbus.insight.entries.runs import RunView
from djbus.models import DeployTask, DeployTaskRun, RecurringTask, RecurringTaskRun

_ENTRIES: dict[str, type[DeployTask | RecurringTask]] = {
    "deploy": DeployTask,
    "recurring": RecurringTask,
}
KINDS = tuple(_ENTRIES)


def deploy_page(snapshot: Snapshot, paging: Paging, *, with_payloads: bool) -> Shape:
    found = deploys.read(snapshot)
    shown = paging.cut(found.entries)
    items = (
        deploy_entry(entry, payloads_from=snapshot if with_payloads else None)
        for entry in shown.rows
    )
    return {
        **paging.shape(shown, items, Count.capped(len(found.entries))),
        "revisions": [
            {"name": live.name, "processes": live.roles, "hosts": live.hosts}
            for live in found.revisions
        ],
    }


def deploy_entry(entry: deploys.EntryView, *, payloads_from: Snapshot | None) -> Shape:
    version, after = entry.definition["version"], entry.definition["after"]
    order = {"version": version, "every_deploy": version is None, "after": after}
    return _entry(entry, payloads_from) | order


def recurring_page(
    snapshot: Snapshot, search: object, paging: Paging, *, with_payloads: bool
) -> Shape:
    text = inputs.search(search)
    shown = schedules.page(snapshot, text, "", *paging)
    items = (
        {
            **_entry(entry, snapshot if with_payloads else None),
            "schedule": schedule_words.in_words(entry.definition),
            "policies": schedule_words.policies(entry.definition),
            "in_settings": entry.in_settings,
            "next_at": entry.next_ticks,
            "last_run": entry.last_run and _run(snapshot, entry.last_run),
        }
        for entry in shown.rows
    )
    total = counted(RecurringTask.objects.filter(key__icontains=text))
    return {
        **paging.shape(shown, items, total),
        "not_yet_declared": schedules.not_yet_declared(snapshot),
        "faulty": [{"key": one.key, "text": one.sentence()} for one in schedules.faulty(snapshot)],
    }


def run_page(snapshot: Snapshot, kind: object, key: object, paging: Paging) -> Shape:
    """List runs, the newest first. An empty `key` gives those of every entry."""
    which, text = inputs.choice("kind", kind, KINDS), inputs.search(key)
    text = text and key_meant(which, text)
    model = DeployTaskRun if which == "deploy" else RecurringTaskRun
    shown = runs.page(model, snapshot, text, *paging)
    total = counted(runs.recorded(model, text))
    if text and not total.value and not _ENTRIES[which].objects.filter(key=text).exists():
        raise BusError(f"There is no {which} task {text!r}, and no run of one is on record.")
    return paging.shape(shown, (_run(snapshot, view) for view in shown.rows), total)


def key_meant(kind: str, text: str) -> str:
    alike = _ENTRIES[kind].objects.filter(key__iexact=text)
    return inputs.meant(text, alike.values_list("key", flat=True))


def _entry(entry: deploys.EntryView | schedules.EntryView, payloads_from: Snapshot | None) -> Shape:
    error = payloads_from and runs.error_of(payloads_from, entry.definition, entry.error)
    return {
        "key": entry.key,
        "task": entry.definition["call"]["task"],
        "call": runs.call_of(entry.definition, payloads_from=payloads_from),
        "description": entry.definition["description"],
        "status": entry.status,
        "reason": entry.reason,
        **({"message": error or None} if payloads_from else {}),
    }


def _run(snapshot: Snapshot, view: RunView[Any]) -> Shape:
    run, of_deploy = view.run, isinstance(view.run, DeployTaskRun)
    return {
        "key": run.key,
        "at": Moment(run.at, snapshot.now),
        "trigger": deploys.trigger(run) if of_deploy else schedules.trigger(run, snapshot.now),
        **({"revision": run.revision} if of_deploy else {"tick": run.tick}),
        "job": run.job_id,
        "state": view.state,
        "text": view.phrase,
    }
