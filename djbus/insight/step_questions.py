"""What an operator is asked before an action on jobs that have steps."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from django.db.models import Count, QuerySet

from djbus import actions
from djbus.actions import Action, JobAction
from djbus.conf.language import gettext as _
from djbus.conf.language import gettext_lazy, ngettext
from djbus.events.topics import Matcher
from djbus.insight import activity, questions
from djbus.insight.base import privacy
from djbus.insight.base.snapshot import Snapshot
from djbus.insight.base.wording import JobId, Name, listed, number, say
from djbus.insight.events import subscriptions
from djbus.insight.health import holdups
from djbus.insight.jobs import refusals
from djbus.insight.jobs.reads import JobView
from djbus.insight.jobs.selections import Selection
from djbus.insight.questions import Question
from djbus.models import EventWait, Step
from djbus.tasks.serialization.tags import REDACTED

_MOST_NAMED = 10
_KEPT = gettext_lazy("Steps that have finished keep their results, and do not run again.")
_FATE_OF_STEPS: dict[Action, object] = {
    actions.REDRIVE: _KEPT,
    actions.EDIT: _KEPT,
    actions.DELIVERY_EDIT: _KEPT,
    actions.ENQUEUE_AGAIN: gettext_lazy(
        "A new job starts with no steps, so all of them run again."
    ),
    actions.DELIVERY_REROUTE: gettext_lazy("Its steps are forgotten, and any sleep or wait ends."),
}


class NamedStep(NamedTuple):
    number: int
    kind: str
    name: str


def steps_of(job: JobView, first: int = 1) -> list[NamedStep]:
    """The job's steps from the number `first` on."""
    rows = Step.objects.filter(job_id=job.id, number__gte=first).order_by("number")
    return [
        NamedStep(place, kind, _shown(job, name))
        for place, kind, name in rows.values_list("number", "kind", "name")
    ]


def _shown(job: JobView, text: str) -> str:
    """The names of steps and of rows may be made from the job's arguments."""
    return job.scrub(text) if privacy.sees_payloads() else REDACTED


def bad_row(job: JobView) -> str | None:
    """The label of the row that the routine `skip_row` would skip."""
    walks = Step.objects.filter(job_id=job.id, kind="each", state__in=("open", "failed"))
    for detail in walks.order_by("-number").values_list("detail", flat=True):
        if row := (detail or {}).get("row"):
            return _shown(job, row["label"])
    return None


def with_fate_of_steps(
    question: Question, action: Action, jobs: Sequence[int] | QuerySet[Any]
) -> Question:
    if action in _FATE_OF_STEPS and Step.objects.filter(job_id__in=jobs).exists():
        return question.followed_by(say(str(_FATE_OF_STEPS[action])))
    return question


def before_jobs(snapshot: Snapshot, action: JobAction, chosen: Selection, count: int) -> Question:
    """`questions.before_jobs`, with what the action does to steps, sleeps and waits."""
    question = questions.before_jobs(snapshot, action, chosen, count)
    if not action.ends_as and (holdup := holdups.of_jobs(snapshot, chosen.jobs)):
        question = question.followed_by(holdup)
    with snapshot.planner_free():
        if action is not actions.RUN_NOW:
            return with_fate_of_steps(question, action, chosen.jobs.values("id"))
        sleeping = chosen.jobs.filter(state="scheduled", cause="sleeping").count()
        waiting = refusals.waiting_for_events(chosen.jobs)
    if sleeping == len(chosen.ids) == 1:
        return questions.before(actions.WAKE, job=JobId(chosen.ids[0]))
    if sleeping:
        pattern = ngettext(
            "%(n)s job sleeps, and skips the rest of that sleep.",
            "%(n)s jobs sleep, and skip the rest of that sleep.",
            sleeping,
        )
        question = question.followed_by(say(pattern, n=number(sleeping)))
    return question.followed_by(waiting) if waiting else question


def before_rewinding(job: JobView, steps: Sequence[NamedStep]) -> Question:
    """`steps` are the chosen one and all that follow it."""
    named = [
        Name(f"#{one.number}" if one.name == REDACTED else one.name) for one in steps[:_MOST_NAMED]
    ]
    question = questions.before(
        actions.REDRIVE_FROM,
        len(steps),
        job=JobId(job.id),
        step=steps[0].number,
        steps=listed(named, more=len(steps) > _MOST_NAMED),
    )
    effects = {
        "sleep": _("A sleep starts over."),
        "receive": _("A wait takes the same event again, if that is still kept."),
        "call": _("A call makes new child jobs."),
        "each": _("A backfill starts at its first row."),
    }
    kinds = {one.kind for one in steps}
    for kind in filter(kinds.__contains__, effects):
        question = question.followed_by(say(effects[kind]))
    return question


def before_skipping(job: JobView, row: str) -> Question:
    return questions.before(actions.SKIP_ROW, job=JobId(job.id), row=Name(row))


def before_publishing(
    snapshot: Snapshot, topics: Sequence[str], job: JobView | None = None
) -> Question:
    """Say whom an event on each of the topics would reach, besides `job`."""
    waits = EventWait.objects.filter(topic__in=topics).exclude(job_id=job.id if job else 0)
    waiting = dict(waits.values_list("topic").annotate(Count("job_id")))
    known = subscriptions.known(snapshot)
    matcher = Matcher((name, one.definition["patterns"]) for name, one in known.items())
    question = questions.before(actions.PUBLISH, job=job and JobId(job.id))
    for topic in topics:
        shown = Name(job.scrub(topic) if job else topic)
        whom = activity.reach(waiting.get(topic, 0), len(matcher.match(topic)), others=bool(job))
        reach = say(_("An event on %(topic)s reaches %(whom)s."), topic=shown, whom=whom)
        question = question.followed_by(reach)
    return question
