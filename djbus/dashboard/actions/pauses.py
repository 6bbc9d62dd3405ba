"""The dialog that pauses a queue, a task or a fair key."""

from django.http import HttpResponse
from django.utils import timezone

from djbus.conf.language import gettext as _
from djbus.dashboard.access import Visit
from djbus.dashboard.actions import forms
from djbus.dashboard.components import dialogs
from djbus.insight import activity, questions
from djbus.insight.base.snapshot import reading
from djbus.insight.base.wording import Deadline, Moment, say
from djbus.insight.questions import Question
from djbus.operations import pauses
from djbus.operations.pauses import Subject


def ask_or_pause(visit: Visit, subject: Subject, question: Question) -> HttpResponse:
    """A pause is replaced only by someone who was shown it, even if it began a moment ago."""
    form = dialogs.form_of(visit, forms.PauseForm)
    with reading() as snapshot:
        standing = questions.standing_pause(snapshot, *subject)
    mark = standing.at.isoformat() if standing else ""
    if not form.is_valid() or mark not in ("", visit.request.POST.get("replaces", mark)):
        if standing:
            question = question.preceded_by(questions.replacing(standing, snapshot, subject.kind))
        return dialogs.ask(visit, question, form, [("replaces", mark)])
    what = activity.describe(
        pauses.pause_on_record(subject, by=visit.operator, **form.cleaned_data)
    )
    with reading() as snapshot:
        pause = questions.standing_pause(snapshot, *subject)
    if pause and pause.until:
        what = activity.as_a_sentence(what, pause.reason) + say(
            _("The pause ends %(when)s: %(time)s, %(zone)s time."),
            when=Moment(pause.until, snapshot.now),
            time=Deadline(pause.until, snapshot.now),
            zone=timezone.get_current_timezone_name(),
        )
    return dialogs.report(visit, what)
