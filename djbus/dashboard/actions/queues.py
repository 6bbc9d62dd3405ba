"""Pausing and resuming a `?queue=`, a `?task=` or a `?subscriber=`, and deleting a queue."""

from django.http import HttpResponse
from django.utils.safestring import SafeString

from djbus import actions
from djbus.actions import Action
from djbus.conf.language import gettext as _
from djbus.dashboard import links
from djbus.dashboard.access import Visit
from djbus.dashboard.actions import fair_keys
from djbus.dashboard.actions.pauses import ask_or_pause
from djbus.dashboard.components import buttons, dialogs
from djbus.exceptions import WrongState
from djbus.insight import activity, questions
from djbus.insight.base.wording import Name, last_word
from djbus.operations import pauses, queues
from djbus.operations.pauses import Subject


def pause_button(kind: str, name: str, *, is_paused: bool, in_full: bool = False) -> SafeString:
    """`kind` is "queue", "task" or "subscriber". With `in_full`, the label names the kind."""
    labels = {
        "task": (_("Pause task"), _("Resume task")),
        "subscriber": (_("Pause subscriber"), _("Resume subscriber")),
    }
    label = labels[kind][is_paused] if in_full else ""
    return buttons.button(
        actions.RESUME if is_paused else actions.PAUSE, name, label, **{kind: name}
    )


def _subject(visit: Visit) -> Subject:
    for parameter in ("task", "subscriber"):
        if parameter in visit.request.GET:
            return Subject("task", visit.name_in(parameter))
    return Subject("queue", visit.name_in("queue"))


def _pause(visit: Visit, action: Action) -> HttpResponse:
    if "key" in visit.request.GET:
        return fair_keys.act(visit, action)
    subject = _subject(visit)
    if subject.kind == "queue":
        return ask_or_pause(visit, subject, questions.before(action, queue=subject.name))
    # The title has room only for the end of a task's path.
    place = "name" if "subscriber" in visit.request.GET else "task"
    question = questions.before(action, **{place: Name(subject.name)})
    title = actions.pattern(action.question, {place: subject.name}) % {
        place: last_word(subject.name)
    }
    return ask_or_pause(visit, subject, question._replace(title=title))


def _resume(visit: Visit, action: Action) -> HttpResponse:
    if "key" in visit.request.GET:
        return fair_keys.act(visit, action)
    subject = _subject(visit)
    entry = pauses.resume_on_record(subject, visit.operator)
    return dialogs.conclude(visit, action, entry, name=Name(subject.name))


def _delete(visit: Visit, action: Action) -> HttpResponse:
    queue = visit.name_in("queue")
    if not dialogs.is_answered(visit):
        return dialogs.ask(visit, questions.before(action, queue=queue))
    try:
        entry = queues.delete(queue, visit.operator)
    except WrongState:
        return dialogs.conclude(visit, action, None, queue=Name(queue))
    return dialogs.report(visit, activity.describe(entry), go_to=links.to("queues"))


HANDLERS = {actions.PAUSE: _pause, actions.RESUME: _resume, actions.DELETE_QUEUE: _delete}
