"""Cancelling a batch, and the buttons that a batch has."""

import re

from django.http import Http404, HttpResponse
from django.utils.html import format_html_join
from django.utils.safestring import SafeString
from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from djbus.dashboard import buttons, dialogs, forms
from djbus.dashboard.access import Visit
from djbus.dashboard.dialogs import Question
from djbus.insight import batches, history
from djbus.insight.batches import BatchView
from djbus.insight.snapshot import reading
from djbus.insight.wording import number, say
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
    return format_html_join(" ", "{}", ([one] for one in made))


def cancel(visit: Visit, by: str) -> HttpResponse:
    typed = visit.request.GET.get("batch", "")
    if not re.fullmatch(r"\d{1,18}", typed):
        raise Http404
    if not dialogs.is_answered(visit):
        with reading() as snapshot:
            found = batches.load(snapshot, [int(typed)])
        if found and found[0].pending:
            return dialogs.ask(visit, _question(found[0]))
    elif entry := operations.cancel(int(typed), by):
        return dialogs.report(visit, history.describe(entry))
    nothing = _("Nothing was done: no job of that batch waits or runs any more.")
    return dialogs.report(visit, say(nothing), done=False)


def _question(batch: BatchView) -> Question:
    pending = ngettext(
        "This cancels its %(n)s pending job.",
        "This cancels its %(n)s pending jobs, in inner batches too.",
        batch.pending,
    )
    effect = _(
        "Waiting jobs never run, running ones are told to stop, and the batch takes no more. "
        "Its on_failure and on_finish callbacks still fire."
    )
    pattern = _("Cancel batch %(id)s, “%(name)s”?") if batch.name else _("Cancel batch %(id)s?")
    title = pattern % {"id": batch.id, "name": batch.name}
    consequence = say(pending, n=number(batch.pending)) + say(effect)
    return Question(title, consequence, _("Cancel the batch"), True, forms.Confirmation())
