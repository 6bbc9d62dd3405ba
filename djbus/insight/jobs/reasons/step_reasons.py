"""What a reason says of the step that its job is at, and of its parent. They make no query."""

from collections.abc import Sequence
from typing import Any

from djbus.conf.language import gettext as _
from djbus.conf.language import ngettext
from djbus.insight.base.reasons import Reason
from djbus.insight.base.wording import JobId, Name, Phrase, duration, listed, number, say
from djbus.insight.jobs import steps
from djbus.insight.jobs.reads import FINISHED, JobView
from djbus.insight.jobs.reasons.circumstances import Circumstances
from djbus.insight.jobs.steps import Backfill, StepView
from djbus.tasks.serialization.tags import REDACTED

_MOST_TOPICS_NAMED = 3
_MOST_ROWS_NAMED = 10


def topics_of(step: StepView) -> Phrase:
    named = [Name(topic) for topic in dict.fromkeys(step.topics)]
    return listed(named[:_MOST_TOPICS_NAMED], more=len(named) > _MOST_TOPICS_NAMED)


def tally(backfill: Backfill) -> Phrase:
    pattern = ngettext("%(done)s of %(n)s row done", "%(done)s of %(n)s rows done", backfill.total)
    phrase = say(pattern, done=number(backfill.done), n=number(backfill.total))
    if not backfill.seconds_left:
        return phrase
    left = duration(max(backfill.seconds_left, 1))
    return say(_("%(tally)s, about %(time)s of work left"), tally=phrase, time=left)


def skipped(found: Sequence[StepView]) -> Phrase | None:
    backfills = [step.backfill for step in found if step.backfill]
    rows = [Name(label) for one in backfills for label in one.first_skipped][:_MOST_ROWS_NAMED]
    if not rows:
        return None
    more = sum(one.skipped for one in backfills) > len(rows)
    return say(_("Skipped rows: %(rows)s."), rows=listed(rows, more=more))


def running_step(job: JobView, world: Circumstances) -> str | None:
    """The name of the step whose function is running, as its worker last reported it."""
    worker = world.fleet.by_id.get(job.process or "")
    name = worker.progress.get(f"{job.id} step") if worker else None
    return None if name is None else steps.shown(str(name), job.scrub)


def step_of(job: JobView, world: Circumstances) -> StepView | None:
    """The stored step that the job is at. A running job may have gone on from the last one."""
    step = job.step
    if step is None or job.state != "running":
        return step
    return step if step.backfill and running_step(job, world) in (None, step.name) else None


def added_to(reason: Reason, job: JobView, world: Circumstances, *, names_parent: bool) -> Reason:
    phrase, facts = reason.phrase, dict(reason.facts)
    if (step := step_of(job, world)) and job.state not in FINISHED:
        phrase += _place(job, step, reason)
        facts.update(_facts(step))
    elif name := running_step(job, world):
        facts["step"] = name
        phrase += None if name == REDACTED else say(_("It is at step %(step)s."), step=Name(name))
    if job.steps and job.state in ("cancelled", "discarded"):
        phrase += say(_("Finished steps stay done; nothing is undone."))
    if job.parent:
        facts["parent"] = str(job.parent)
        if names_parent and job.state not in FINISHED:
            phrase += say(_("It is a child of job %(job)s."), job=JobId(job.parent))
    return Reason(reason.code, phrase, facts)


def _facts(step: StepView) -> dict[str, Any]:
    facts: dict[str, Any] = {"step": step.name, "step_number": step.number}
    if backfill := step.backfill:
        facts.update(done=backfill.done, total=backfill.total, seconds_left=backfill.seconds_left)
        facts["row"] = backfill.row
    return facts


def _place(job: JobView, step: StepView, reason: Reason) -> Phrase | None:
    if backfill := step.backfill:
        phrase = say(_("At step %(step)s: %(tally)s."), step=step.title, tally=tally(backfill))
        if backfill.row and job.state in ("dead", "retrying"):
            phrase += say(_("It failed at the row %(row)s."), row=Name(backfill.row))
        return phrase
    if reason.code in ("sleeping", "waiting_for_event") or "children" in reason.facts:
        return None
    return say(_("It is at step %(step)s."), step=step.title)
