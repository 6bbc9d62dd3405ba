"""Pausing and resuming a fair key (`?key=`), and setting its weight."""

from django.http import Http404, HttpResponse

from djbus import actions
from djbus.actions import Action
from djbus.conf.language import gettext as _
from djbus.dashboard.access import Visit
from djbus.dashboard.actions import forms
from djbus.dashboard.actions.pauses import ask_or_pause
from djbus.dashboard.components import dialogs
from djbus.insight import questions
from djbus.insight.base.snapshot import reading
from djbus.insight.base.wording import KeyName, say
from djbus.insight.jobs import hidden_keys
from djbus.insight.queues import fair_keys as reads
from djbus.limits import names
from djbus.operations import fair_keys, pauses
from djbus.operations.pauses import Subject
from djbus.tasks.serialization.tags import REDACTED


def act(visit: Visit, action: Action) -> HttpResponse:
    typed = visit.typed("key")
    if names.split(typed)[0] != "fair":
        raise Http404
    try:
        with reading() as snapshot:
            name = hidden_keys.resolve(snapshot, typed)
            weight = reads.set_weights(snapshot, [name]).get(name)
    except ValueError:
        name = ""
    is_hidden = REDACTED in typed
    if not name or (is_hidden and name == typed):
        return dialogs.report(visit, say(_("That key is no longer listed.")), done=False)
    shown = f"fair:{REDACTED}" if is_hidden else name
    subject, key = Subject("key", name), KeyName(shown)
    if action is actions.RESUME:
        entry = pauses.resume_on_record(subject, visit.operator)
        return dialogs.conclude(visit, action, entry, name=key)
    question = questions.before(action, key=names.split(shown)[1])
    if action is actions.PAUSE:
        return ask_or_pause(visit, subject, question)
    form = dialogs.form_of(visit, forms.WeightForm, weight=weight and f"{weight:.10g}")
    if not form.is_valid():
        return dialogs.ask(visit, question, form)
    entry = fair_keys.set_weight_on_record(name, form.cleaned_data["weight"], visit.operator)
    return dialogs.conclude(visit, action, entry, key=key)


HANDLERS = {actions.SET_WEIGHT: act}
