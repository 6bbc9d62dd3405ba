"""What a deploy entry has done or waits for, as a status and a sentence."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from djbus.conf.language import gettext as _
from djbus.conf.language import ngettext
from djbus.deploy.gate import Member, Situation
from djbus.insight.base.reasons import Reason
from djbus.insight.base.wording import (
    JobId,
    Moment,
    Name,
    Phrase,
    RevisionName,
    duration,
    listed,
    number,
    role_in_words,
    say,
)
from djbus.insight.entries import runs
from djbus.insight.entries.runs import RunView
from djbus.models import DeployTask, DeployTaskRun

_MOST_NAMED = 3


class EntryFacts(NamedTuple):
    key: str
    # The revision that the entry is to run on, or None if no running code declares it.
    revision: str | None
    # Whether a `runbus` has declared this version of it.
    is_stored: bool
    state: DeployTask | None
    run: RunView[DeployTaskRun] | None


def describe(
    entry: EntryFacts, situation: Situation, now: datetime, *, has_scheduler: bool
) -> tuple[str, Reason]:
    key, state = entry.key, entry.state
    revision = (situation.settled or "") if entry.revision is None else entry.revision
    stage = situation.of(key, revision)
    if stage == "fired" and entry.run:
        return _fired(entry.run, situation.facts[key].state == "succeeded")
    if entry.revision is None:
        phrase = say(_("No running code declares it, so nothing fires."))
        phrase += say(_("It is removed once its project has run for an hour without it."))
        return "undeclared", Reason("undeclared", phrase, {})
    if stage == "disabled" and state and state.disabled_at:
        phrase = runs.disabled(state.disabled_by, Moment(state.disabled_at, now))
        phrase += say(_("It stays owed until it is enabled."))
        return "disabled", Reason(stage, phrase, {"by": state.disabled_by})
    if not entry.is_stored and situation.gate(revision) in ("settling", "open"):
        pattern = _(
            "No runbus declares it yet. Restart runbus; if it is skipped, the log says why."
        )
        return "waiting", Reason("undeclared", say(pattern), {})
    if stage == "waiting_for_task":
        return _awaiting(situation, key, revision)
    if stage == "enqueue_failed" and state and state.retry_at:
        pattern = _("It could not be enqueued. It stays owed; next try %(when)s.")
        phrase = say(pattern, when=Moment(state.retry_at, now))
        return "failing", Reason(stage, phrase, {"retry_at": state.retry_at})
    if stage in ("settling", "due") and not has_scheduler:
        phrase = say(_("No scheduler is running to fire it. Start runbus."))
        return "waiting", Reason(stage, phrase, {})
    return "waiting", Reason(stage, _at_gate(situation, stage, revision), {})


def _fired(view: RunView[DeployTaskRun], has_succeeded: bool) -> tuple[str, Reason]:
    revision, facts = RevisionName(view.run.revision), {"job": view.run.job_id}
    if view.finished and view.seconds is not None:
        pattern = _("Ran on %(revision)s, %(when)s, in %(time)s.")
        took = duration(view.seconds, exact=True)
        phrase = say(pattern, revision=revision, when=view.finished, time=took) + view.skipped_rows
    elif has_succeeded:
        phrase = say(_("Its own job did not succeed, but a later run by an operator did."))
    elif view.run.job_id is None:
        phrase = view.phrase
    else:
        job = JobId(view.run.job_id or 0) if view.job_is_kept else view.run.job_id
        pattern = (
            _("Fired on %(revision)s, and continued as job %(job)s.")
            if view.is_continued
            else _("Fired on %(revision)s, as job %(job)s.")
        )
        phrase = say(pattern, revision=revision, job=job) + view.phrase
        facts.update(view.progress)
    status = "succeeded" if has_succeeded else view.state
    return status, Reason(status, phrase, facts)


def _awaiting(situation: Situation, key: str, revision: str) -> tuple[str, Reason]:
    awaited = situation.awaited(key, revision)
    facts = {"waits_for": awaited}
    for other in filter(situation.facts.__contains__, awaited):
        other_facts, stage = situation.facts[other], situation.of(other, revision)
        dropped = _("Waiting for %(key)s, which ended without success. Run that now, to free this.")
        obstacle = (other_facts.state or "") if stage == "fired" else stage
        pattern = {
            "dead": _("Waiting for %(key)s, which is dead. Redrive job %(job)s, to free this."),
            "disabled": _("Waiting for %(key)s, which is disabled."),
            **dict.fromkeys(("cancelled", "discarded", "expired"), dropped),
        }.get(obstacle)
        if pattern:
            phrase = say(pattern, key=other, job=JobId(other_facts.job or 0))
            return "held", Reason("waiting_for_task", phrase, {**facts, "held_by": obstacle})
    phrase = say(_("Waiting for %(keys)s."), keys=listed(awaited))
    return "waiting", Reason("waiting_for_task", phrase, facts)


def _at_gate(situation: Situation, stage: str, revision: str) -> Phrase:
    if stage == "no_revision":
        setting, variable = Name('DJBUS["REVISION"]'), Name("DJBUS_REVISION")
        pattern = _("No revision is set; set %(setting)s or %(variable)s, and restart runbus.")
        return say(pattern, setting=setting, variable=variable)
    if stage == "mixed_revisions":
        return _stragglers(situation.stragglers(revision))
    if stage == "no_worker":
        return say(_("No worker on %(revision)s yet."), revision=RevisionName(revision))
    if stage == "settling":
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
        say(
            _("%(role)s on %(host)s (pid %(pid)s)"),
            role=role_in_words(one.role),
            host=one.host,
            pid=one.pid,
        )
        for one in workers_first[:_MOST_NAMED]
    ]
    return say(
        pattern,
        n=number(len(others)),
        revisions=listed([RevisionName(name) if name else _("no revision") for name in names]),
        which=listed(which, more=len(others) > _MOST_NAMED),
    )
