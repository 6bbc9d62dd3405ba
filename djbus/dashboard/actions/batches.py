"""Cancelling a batch, and the buttons that a batch has."""

from django.http import HttpResponse
from django.utils.safestring import SafeString

from djbus.conf.language import gettext as _
from djbus.dashboard.access import Visit
from djbus.dashboard.actions import forms
from djbus.dashboard.components import buttons, dialogs, markup
from djbus.dashboard.components.dialogs import Question
from djbus.insight import activity
from djbus.insight.base.snapshot import reading
from djbus.insight.base.wording import say
from djbus.insight.jobs import questions
from djbus.insight.workflows import batches
from djbus.insight.workflows.batches import BatchView
from djbus.operations import batches as operations


def buttons_for(batch: BatchView) -> SafeString:
    made = []
    if batch.dead:
        of = _("of batch %(id)s") % {"id": batch.id}
        made.append(buttons.button("redrive", _("Redrive dead"), of, scope="all", batch=batch.id))
    if batch.pending:
        made.append(
            buttons.button("batch_cancel", _("Cancel batch"), str(batch.id), batch=batch.id)
        )
    return markup.spaced(made)


def cancel(visit: Visit, by: str) -> HttpResponse:
    number = visit.id_in("batch")
    if not dialogs.is_answered(visit):
        with reading() as snapshot:
            found = batches.load(snapshot, [number])
        if found and found[0].pending:
            asked = questions.before_cancelling(found[0])
            question = Question(*asked, _("Cancel the batch"), True, forms.Confirmation())
            return dialogs.ask(visit, question)
    elif entry := operations.cancel(number, by):
        return dialogs.report(visit, activity.describe(entry))
    nothing = _("Nothing was done: no job of that batch waits or runs any more.")
    return dialogs.report(visit, say(nothing), done=False)
