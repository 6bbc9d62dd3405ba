"""Actions on one delivery (`?job=`), replaying an event (`?event=`), and retiring a subscriber."""

from collections.abc import Callable

from django import forms as django_forms
from django.http import HttpResponse
from django.utils.safestring import SafeString

from djbus.conf.language import gettext as _
from djbus.dashboard.access import Visit
from djbus.dashboard.actions import forms
from djbus.dashboard.components import buttons, dialogs, markup
from djbus.dashboard.components.dialogs import Question
from djbus.exceptions import DuplicateJob, PayloadError, WrongState
from djbus.insight import activity
from djbus.insight.base.snapshot import reading
from djbus.insight.base.wording import say
from djbus.insight.events import subscriptions
from djbus.insight.jobs import payloads
from djbus.insight.jobs import reads as job_reads
from djbus.insight.jobs.reads import WAITING, JobView
from djbus.models import Activity
from djbus.operations import deliveries
from djbus.tasks.serialization.errors import storable


def buttons_for(visit: Visit, job: JobView, *, few: bool = False) -> SafeString:
    """`few` is for a row among other jobs, which has no room for them all."""
    if visit.may_operate and job.state == "running":
        return buttons.button("stop", _("Cancel"), _("job %(id)s") % {"id": job.id}, job=job.id)
    if not visit.may_operate or job.state not in (*WAITING, "dead"):
        return SafeString()
    labels = {
        "redrive": _("Redrive") if job.state == "dead" else None,
        "run_now": _("Run now") if job.state in ("scheduled", "retrying") else None,
        "delivery_edit": _("Edit and retry") if visit.sees_payloads else None,
        "delivery_reroute": _("Reroute"),
        "delivery_handle": _("Mark handled"),
        "delivery_discard": _("Discard"),
    }
    if few:
        labels.update(delivery_reroute=None, delivery_handle=None)
        labels.update({} if job.state == "dead" else {"delivery_edit": None})
    about = _("job %(id)s") % {"id": job.id}
    return markup.spaced(
        buttons.button(name, label, about, job=job.id) for name, label in labels.items() if label
    )


def _settle(visit: Visit, question: Question, act: Callable[[], Activity]) -> HttpResponse:
    """Ask, or act on the answer. What a form's field can put right is asked again."""
    if not question.form.is_valid():
        return dialogs.ask(visit, question)
    try:
        entry = act()
    except (PayloadError, DuplicateJob, WrongState) as error:
        shown = visit.sees_payloads or not isinstance(error, PayloadError)
        why = str(error) if shown else _("The subscriber's templates do not fit this event.")
        if not question.form.fields:
            return dialogs.report(visit, say("%(why)s", why=why), done=False)
        question.form.add_error(next(iter(question.form.fields)), why)
        return dialogs.ask(visit, question)
    return dialogs.report(visit, activity.describe(entry))


def _too_late(visit: Visit) -> HttpResponse:
    refusal = _("Nothing was done: that is not a waiting or dead delivery any more.")
    return dialogs.report(visit, say(refusal), done=False)


def _on_delivery(visit: Visit, name: str, by: str) -> HttpResponse:
    with reading() as snapshot:
        found = job_reads.load(snapshot, [visit.id_in("job")], whole=name == "delivery_edit")
        names = list(subscriptions.known(snapshot))
    if not found or found[0].event is None or found[0].state not in (*WAITING, "dead"):
        return _too_late(visit)
    [job] = found
    about = {"id": job.id, "topic": job.topic, "name": job.task}
    form: django_forms.Form = dialogs.form_of(visit, forms.Confirmation)
    if name == "delivery_handle":
        title = _("Mark delivery %(id)s as handled?") % about
        what = _("It ends as a success, though %(name)s does not run for it.") % about
        question = Question(title, what, _("Mark handled"), False, form)
        return _settle(visit, question, lambda: deliveries.mark_handled(job.id, by))
    if name == "delivery_discard":
        title = _("Discard delivery %(id)s?") % about
        what = _("%(name)s never handles this %(topic)s. Other subscribers still do.") % about
        question = Question(title, what, _("Discard"), True, form)
        return _settle(visit, question, lambda: deliveries.discard(job.id, by))
    if name == "delivery_edit":
        form = dialogs.form_of(
            visit, forms.PayloadForm, payload=payloads.of_event(job.payload or "")
        )
        what = _("It runs now, with all its attempts. Only this delivery gets the new payload.")
        question = Question(
            _("Edit and retry delivery %(id)s") % about, what, _("Retry"), False, form
        )
        return _settle(
            visit, question, lambda: deliveries.edit(job.id, form.cleaned_data["payload"], by)
        )
    if not (others := [one for one in names if one != job.task]):
        return dialogs.report(visit, say(_("There is no other subscriber to take it.")), done=False)
    form = forms.SubscriberForm.among(others, dialogs.form_of(visit, forms.SubscriberForm))
    what = _(
        "The chosen subscriber handles it in place of %(name)s, whatever its patterns. "
        "One that got this event already will handle it twice."
    )
    what %= about
    question = Question(_("Reroute delivery %(id)s") % about, what, _("Reroute"), False, form)
    return _settle(
        visit, question, lambda: deliveries.reroute(job.id, form.cleaned_data["subscriber"], by)
    )


def _on_subscriber(visit: Visit, name: str, by: str) -> HttpResponse:
    subscriber = storable(visit.request.GET.get("subscriber", ""), 500)
    form, about = dialogs.form_of(visit, forms.Confirmation), {"name": subscriber}
    if name == "retire":
        what = _("It gets no more deliveries, until running code declares it again.")
        question = Question(_("Retire %(name)s?") % about, what, _("Retire"), True, form)
        return _settle(visit, question, lambda: deliveries.retire(subscriber, by))
    event = visit.id_in("event")
    what = _("Only this subscriber gets it, as a new event with a new id.")
    question = Question(_("Replay the event to %(name)s?") % about, what, _("Replay"), False, form)
    return _settle(visit, question, lambda: deliveries.replay(event, subscriber, by))


ACTIONS = {
    **{f"delivery_{verb}": _on_delivery for verb in ("handle", "discard", "edit", "reroute")},
    "replay": _on_subscriber,
    "retire": _on_subscriber,
}
