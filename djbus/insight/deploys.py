"""Deploy entries: which revisions are live, and what each entry has done or waits for."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from djbus import conf
from djbus.conf import revision as own_revision
from djbus.db.caller import Caller
from djbus.deploy import entries, standing
from djbus.deploy.standing import Member, Situation
from djbus.insight import fleet, runs
from djbus.insight.listing import Page
from djbus.insight.reasons import Reason
from djbus.insight.runs import RunView
from djbus.insight.snapshot import Snapshot, among
from djbus.insight.wording import (
    JobId,
    Moment,
    Name,
    Phrase,
    RevisionName,
    duration,
    listed,
    number,
    say,
)
from djbus.models import Declaration, DeployTask, DeployTaskRun, Manifest

# Statuses of entries from which nothing more is expected.
DONE = ("succeeded", "cancelled", "discarded", "expired", "ended", "undeclared")
# A rollout that takes longer than this is reported.
STUCK_AFTER = 900.0
_MOST_NAMED = 3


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


@dataclass(frozen=True)
class Deploys:
    # The newest first.
    revisions: Sequence[LiveRevision]
    entries: Sequence[EntryView]
    # Seconds that the fleet has been as it is: on one revision, or not.
    unchanged_for: float

    def is_stuck(self, entry: EntryView) -> bool:
        waits = entry.reason.code in ("mixed_revisions", "no_worker")
        return entry.reason.code == "no_revision" or (waits and self.unchanged_for > STUCK_AFTER)


def read(snapshot: Snapshot) -> Deploys:
    if Deploys not in snapshot.memo:
        snapshot.memo[Deploys] = _read(snapshot)
    found: Deploys = snapshot.memo[Deploys]
    return found


def _read(snapshot: Snapshot) -> Deploys:
    known = list(Declaration.objects.filter(kind=entries.KIND))
    stored = {one.key: one for one in known if one.in_force}
    seen = {(one.key, one.definition["version"]) for one in known}
    # This process may be the first on new code.
    own = entries.read(conf.current().deploy_tasks, [], [], outline=True)
    fresh = {one.key: one for one in own if (one.key, one.definition["version"]) not in seen}
    definitions = {
        key: (fresh.get(key) or stored[key]).definition for key in sorted({*stored, *fresh})
    }
    situation = standing.read(Caller(), definitions)
    revisions = _revisions(situation.members)
    manifests = list(Manifest.objects.filter(live_until__gt=snapshot.now))
    states = DeployTask.objects.in_bulk()
    fired = DeployTaskRun.objects.filter(id__in=among(f.run or 0 for f in situation.facts.values()))
    views = {view.run.key: view for view in runs.follow(snapshot, list(fired))}
    found = own_revision.find() if fresh or (stored and not revisions) else None

    def target(key: str) -> str | None:
        if key in fresh or not revisions:
            return (
                found.name
                if found and (fresh or not situation.settled)
                else situation.settled or ""
            )
        for live in revisions:
            its = [one.digests for one in manifests if one.revision == live.name]
            if not its or any(stored[key].digest in digests for digests in its):
                return live.name
        return None

    shown = []
    for key, definition in definitions.items():
        state, revision = states.get(key), target(key)
        status, reason = _judge(snapshot, situation, key, revision, state, views.get(key))
        if key in fresh and reason.code in ("settling", "due", "waiting_for_task"):
            lack = _(
                "No runbus declares it yet. Restart runbus; if it is skipped, the log says why."
            )
            status, reason = "waiting", Reason("undeclared", say(lack), reason.facts)
        reason.facts.update(key=key, version=definition["version"], revision=revision)
        disabled, error = bool(state and state.disabled_at), state.error if state else ""
        shown.append(EntryView(key, definition, status, reason, key not in fresh, disabled, error))
    return Deploys(revisions, shown, situation.uniform_for or 0)


def _revisions(members: Sequence[Member]) -> list[LiveRevision]:
    by_name: dict[str, list[Member]] = {}
    for member in members:
        by_name.setdefault(member.revision, []).append(member)
    return [
        LiveRevision(name, Counter(one.role for one in its), sorted({one.host for one in its}))
        for name, its in reversed(by_name.items())
    ]


def _judge(
    snapshot: Snapshot,
    situation: Situation,
    key: str,
    revision: str | None,
    state: DeployTask | None,
    view: RunView[DeployTaskRun] | None,
) -> tuple[str, Reason]:
    stand = situation.of(key, revision or situation.settled or "") if revision is None else None
    if revision is None and stand != "fired":
        phrase = say(_("No running code declares it. It is removed after an hour of that."))
        return "undeclared", Reason("undeclared", phrase, {})
    stand = stand or situation.of(key, revision or "")
    if stand == "fired" and view:
        return _fired(view, situation.facts[key].state == "succeeded")
    if stand == "disabled" and state and state.disabled_at:
        phrase = runs.disabled(state.disabled_by, Moment(state.disabled_at, snapshot.now))
        phrase += say(_("It stays owed until it is enabled."))
        return "disabled", Reason(stand, phrase, {"by": state.disabled_by})
    if stand == "waiting_for_task":
        return _awaiting(situation, key, revision or "")
    if stand == "enqueue_failed" and state and state.retry_at:
        phrase = say(
            _("It could not be enqueued. It stays owed; next try %(when)s."),
            when=Moment(state.retry_at, snapshot.now),
        )
        return "failing", Reason(stand, phrase, {"retry_at": state.retry_at})
    phrase = _at_gate(situation, stand, revision or "")
    if stand in ("settling", "due") and not fleet.read(snapshot).has_scheduler:
        phrase = say(_("No scheduler is running to fire it. Start runbus."))
    return "waiting", Reason(stand, phrase, {})


def _fired(view: RunView[DeployTaskRun], has_succeeded: bool) -> tuple[str, Reason]:
    revision, facts = RevisionName(view.run.revision), {"job": view.run.job_id}
    if view.finished and view.seconds is not None:
        pattern = _("Ran on %(revision)s, %(when)s, in %(time)s.")
        took = duration(view.seconds, exact=True)
        phrase = say(pattern, revision=revision, when=view.finished, time=took)
    elif has_succeeded:
        phrase = say(_("Its own job did not succeed, but a later run by an operator did."))
    else:
        job = JobId(view.run.job_id or 0) if view.job_is_kept else view.run.job_id
        phrase = say(_("Fired on %(revision)s, as job %(job)s."), revision=revision, job=job)
        phrase += view.phrase
    status = "succeeded" if has_succeeded else view.state
    return status, Reason(status, phrase, facts)


def _awaiting(situation: Situation, key: str, revision: str) -> tuple[str, Reason]:
    awaited = situation.awaited(key, revision)
    facts = {"waits_for": awaited}
    for other in filter(situation.facts.__contains__, awaited):
        its, stand = situation.facts[other], situation.of(other, revision)
        dropped = _("Waiting for %(key)s, which ended without success. Run that now, to free this.")
        pattern = {
            "dead": _("Waiting for %(key)s, which is dead. Redrive job %(job)s, to free this."),
            "disabled": _("Waiting for %(key)s, which is disabled."),
            **dict.fromkeys(("cancelled", "discarded", "expired"), dropped),
        }.get((its.state or "") if stand == "fired" else stand)
        if pattern:
            phrase = say(pattern, key=other, job=JobId(its.job or 0))
            return "held", Reason("waiting_for_task", phrase, facts)
    phrase = say(_("Waiting for %(keys)s."), keys=listed(awaited))
    return "waiting", Reason("waiting_for_task", phrase, facts)


def _at_gate(situation: Situation, stand: str, revision: str) -> Phrase:
    if stand == "no_revision":
        setting, variable = Name('DJBUS["REVISION"]'), Name("DJBUS_REVISION")
        pattern = _("No revision is set; set %(setting)s or %(variable)s, and restart runbus.")
        return say(pattern, setting=setting, variable=variable)
    if stand == "mixed_revisions":
        return _stragglers(situation.stragglers(revision))
    if stand == "no_worker":
        return say(_("No worker on %(revision)s yet."), revision=RevisionName(revision))
    if stand == "settling":
        pattern = _(
            "Every process is on %(revision)s. It fires if that holds for another %(time)s."
        )
        wait = duration(max(situation.opens_in(revision), 1))
        return say(pattern, revision=RevisionName(revision), time=wait)
    return say(_("The gate is open, so it fires in a moment."))


def _stragglers(others: Sequence[Member]) -> Phrase:
    pattern = ngettext(
        "Waiting for %(n)s process still on %(revisions)s: %(which)s.",
        "Waiting for %(n)s processes still on %(revisions)s: %(which)s.",
        len(others),
    )
    names = dict.fromkeys(one.revision for one in others)
    workers_first = sorted(others, key=lambda one: one.role not in ("worker", "web"))
    which = [
        say(_("%(role)s on %(host)s (pid %(pid)s)"), role=one.role, host=one.host, pid=one.pid)
        for one in workers_first[:_MOST_NAMED]
    ]
    return say(
        pattern,
        n=number(len(others)),
        revisions=listed([RevisionName(name) if name else _("no revision") for name in names]),
        which=listed(which, more=len(others) > _MOST_NAMED),
    )


def history(snapshot: Snapshot, key: str, page: int) -> Page[RunView[DeployTaskRun]]:
    """The newest first; of every entry, unless `key` names one."""
    chosen = DeployTaskRun.objects.filter(key=key) if key else DeployTaskRun.objects.all()
    found: Page[DeployTaskRun] = Page.cut(chosen.order_by("-id"), page)
    return Page(runs.follow(snapshot, found.rows), page, found.has_more)


def trigger(run: DeployTaskRun) -> Phrase:
    if run.by is not None:
        return runs.by_operator(run.by)
    kind, _space, which = run.occasion.partition(" ")
    return say(_("Deploy of version %(n)s") if kind == "version" else _("Rollover %(n)s"), n=which)
