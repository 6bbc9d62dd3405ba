"""Cancelling a batch (`?batch=`), or every job that is joined to one (`?graph=`)."""

from django.http import HttpResponse
from django.utils.safestring import SafeString

from djbus import actions
from djbus.actions import Action
from djbus.conf.language import gettext as _
from djbus.dashboard.access import Visit
from djbus.dashboard.components import buttons, dialogs, markup
from djbus.insight import activity, questions
from djbus.insight.base.snapshot import reading
from djbus.insight.base.wording import JobId, say
from djbus.insight.workflows import batches
from djbus.operations import workflows


def batch_buttons(batch: batches.BatchView) -> SafeString:
    made = []
    if batch.dead:
        of = _("of batch %(id)s") % {"id": batch.id}
        made.append(
            buttons.button(actions.REDRIVE, of, _("Redrive dead"), scope="all", batch=batch.id)
        )
    if batch.pending:
        made.append(buttons.button(actions.BATCH_CANCEL, batch.id, batch=batch.id))
    return markup.spaced(made)


def _cancel_batch(visit: Visit, action: Action) -> HttpResponse:
    number = visit.id_in("batch")
    if dialogs.is_answered(visit):
        return dialogs.conclude(visit, action, workflows.cancel_batch(number, visit.operator))
    with reading() as snapshot:
        found = batches.load(snapshot, [number])
    if found and found[0].pending:
        return dialogs.ask(visit, questions.before_cancelling(found[0]))
    return dialogs.conclude(visit, action, None)


def _cancel_graph(visit: Visit, action: Action) -> HttpResponse:
    job = visit.id_in("graph")
    live = workflows.live_in_graph(job)
    has_grown = dialogs.has_grown(visit, lambda: len(live))
    if live and (has_grown or not dialogs.is_answered(visit)):
        question = questions.before(action, len(live), job=JobId(job))
        if has_grown:
            warning = _("The graph has grown by now, so nothing was done yet.")
            question = question.preceded_by(say(warning))
        return dialogs.ask(visit, question, carried=[("counted", len(live))])
    entry = workflows.cancel_graph(live, visit.operator, scope=f"{activity.GRAPH_OF}{job}")
    if entry and entry.facts.get("unfinished"):
        rest = buttons.button(action, "", _("Go on with the rest"), graph=job)
        return dialogs.report(visit, activity.describe(entry), rest=rest)
    return dialogs.conclude(visit, action, entry)


HANDLERS = {actions.BATCH_CANCEL: _cancel_batch, actions.CANCEL_GRAPH: _cancel_graph}
