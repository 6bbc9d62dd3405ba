"""Deploy entries: which revisions are live, and which of them each entry is to run on."""

from collections import Counter
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from djbus import conf
from djbus.conf import revision as own_revision
from djbus.conf.language import gettext as _
from djbus.db.caller import Caller
from djbus.deploy import entries, gate
from djbus.deploy.gate import Member, Situation
from djbus.insight.base.reasons import Reason
from djbus.insight.base.snapshot import Snapshot, among, remembered
from djbus.insight.base.wording import Phrase, say
from djbus.insight.entries import runs, skipped
from djbus.insight.entries.deploy_reasons import EntryFacts, describe
from djbus.insight.processes import fleet
from djbus.models import Declaration, DeployTask, DeployTaskRun, Manifest

# Statuses of entries from which nothing more is expected.
DONE = ("succeeded", "cancelled", "discarded", "expired", "ended", "undeclared")
# A rollout that takes longer than this is reported.
STUCK_AFTER = 900.0


class LiveRevision(NamedTuple):
    name: str
    roles: Counter[str]
    hosts: list[str]


class EntryView(NamedTuple):
    key: str
    definition: Mapping[str, Any]
    status: str
    reason: Reason
    # Whether a `runbus` has declared it, so that an operator can act on it.
    is_stored: bool
    is_disabled: bool
    error: str
    # Whether no running code declares it, so that it can be retired.
    is_omitted: bool = False


@dataclass(frozen=True)
class Deploys:
    # The revisions that have live processes, the newest first.
    revisions: Sequence[LiveRevision]
    entries: Sequence[EntryView]
    # Seconds for which the gate has seen several revisions, or no worker.
    unsettled_for: float

    def is_stuck(self, entry: EntryView) -> bool:
        # Waiting for a dead entry does not count, because that entry is reported itself.
        if entry.reason.facts.get("held_by", "dead") != "dead":
            return True
        waits = entry.reason.code in ("mixed_revisions", "no_worker")
        return entry.reason.code == "no_revision" or (waits and self.unsettled_for > STUCK_AFTER)


@remembered
def read(snapshot: Snapshot) -> Deploys:
    stored, fresh = _declarations()
    definitions = {key: one.definition for key, one in stored.items()} | fresh
    situation = gate.read(Caller(), definitions)
    live = _revisions(situation.members)
    targets = _targets(snapshot, situation, live, stored)
    if fresh:
        targets |= dict.fromkeys(fresh, own_revision.name() or situation.settled or "")
    omitted = {key for key, one in stored.items() if one.omitted_since}
    views = _views(snapshot, situation, targets, stored)
    shown = [view._replace(is_omitted=view.key in omitted) for view in views]
    return Deploys(live, shown, 0 if situation.uniform else situation.uniform_for or 0)


def of_revision(
    snapshot: Snapshot, revision: str, definitions: Mapping[str, Mapping[str, Any]]
) -> list[EntryView]:
    """Describe these entries for this revision, whichever revision the fleet is on."""
    in_force = Declaration.objects.filter(kind=entries.KIND, in_force=True, key__in=definitions)
    stored = {
        one.key for one in in_force if one.definition["version"] == definitions[one.key]["version"]
    }
    situation = gate.read(Caller(), definitions)
    return _views(snapshot, situation, dict.fromkeys(definitions, revision), stored)


def _views(
    snapshot: Snapshot,
    situation: Situation,
    targets: Mapping[str, str | None],
    stored: Container[str],
) -> list[EntryView]:
    states = DeployTask.objects.in_bulk()
    fired = DeployTaskRun.objects.filter(id__in=among(f.run or 0 for f in situation.facts.values()))
    views = {view.run.key: view for view in runs.with_jobs(snapshot, list(fired))}
    has_scheduler = fleet.read(snapshot).has_scheduler
    faulty = {one.key: one for one in skipped.read(snapshot) if one.is_deploy}

    shown = []
    for key, definition in sorted(situation.definitions.items()):
        state = states.get(key)
        facts = EntryFacts(key, targets[key], key in stored, state, views.get(key))
        status, reason = describe(facts, situation, snapshot.now, has_scheduler=has_scheduler)
        is_skipped = key in faulty and facts.revision in faulty[key].revisions
        if is_skipped and not situation.has_fired(key, facts.revision or ""):
            status, reason = "faulty", Reason("skipped", faulty[key].sentence(), {})
        reason.facts.update(key=key, version=definition["version"], revision=facts.revision)
        disabled, error = bool(state and state.disabled_at), state.error if state else ""
        shown.append(EntryView(key, definition, status, reason, facts.is_stored, disabled, error))
    return shown


def _declarations() -> tuple[dict[str, Declaration], dict[str, Mapping[str, Any]]]:
    """Return the declarations in force, and the newer ones that only this process has."""
    known = list(Declaration.objects.filter(kind=entries.KIND))
    seen = {(one.key, one.definition["version"]) for one in known}
    fresh = {
        one.key: one.definition
        for one in entries.read(conf.current().deploy_tasks, [], [], outline=True)
        if (one.key, one.definition["version"]) not in seen
    }
    return {one.key: one for one in known if one.in_force and one.key not in fresh}, fresh


def _revisions(members: Sequence[Member]) -> list[LiveRevision]:
    by_name: dict[str, list[Member]] = {}
    for member in members:
        by_name.setdefault(member.revision, []).append(member)
    return [
        LiveRevision(
            name, Counter(one.role for one in processes), sorted({one.host for one in processes})
        )
        for name, processes in reversed(by_name.items())
    ]


def _targets(
    snapshot: Snapshot,
    situation: Situation,
    live: Sequence[LiveRevision],
    stored: Mapping[str, Declaration],
) -> dict[str, str | None]:
    """For each entry, find the revision that declares it and that the fleet is heading for."""
    digests: dict[str, set[str]] = {}
    for manifest in Manifest.objects.filter(live_until__gt=snapshot.now):
        digests.setdefault(manifest.revision, set()).update(manifest.digests)
    if stored and not live:
        return dict.fromkeys(stored, situation.settled or own_revision.name())

    # An old host that restarts has the newest processes, yet is not where the fleet is heading.
    arriving = digests.keys() - {situation.settled}
    names = sorted((one.name for one in live), key=lambda name: (not name, name not in arriving))

    def target(digest: str) -> str | None:
        # A revision that is only on web processes has not said what it declares.
        return next((name for name in names if digest in digests.get(name, {digest})), None)

    return {key: target(one.digest) for key, one in stored.items()}


run_page = partial(runs.page, DeployTaskRun)


def trigger(run: DeployTaskRun) -> Phrase:
    if run.by is not None:
        return runs.by_operator(run.by)
    kind, _space, which = run.occasion.partition(" ")
    return say(_("Deploy of version %(n)s") if kind == "version" else _("Rollover %(n)s"), n=which)
