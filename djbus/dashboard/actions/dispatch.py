"""The one view that changes anything."""

from django.core.exceptions import PermissionDenied
from django.db import ProgrammingError
from django.http import Http404, HttpResponse
from django.views.decorators.http import require_POST

from djbus.dashboard import layout
from djbus.dashboard.access import Visit, guarded
from djbus.dashboard.actions import batches, deliveries, entries, jobs, locks, pauses, processes
from djbus.dashboard.components import dialogs
from djbus.dashboard.layout import Content
from djbus.exceptions import NotConfigured
from djbus.insight.base.wording import say


@require_POST
@guarded
def act(visit: Visit, name: str) -> HttpResponse:
    if not visit.may_operate or (
        name in ("edit", "delivery_edit", "stack") and not visit.sees_payloads
    ):
        raise PermissionDenied
    by = str(visit.request.user.get_username())
    try:
        if name in deliveries.ACTIONS:
            return deliveries.ACTIONS[name](visit, name, by)
        if name in processes.ACTIONS:
            return processes.perform(visit, name, by)
        if name == "batch_cancel":
            return batches.cancel(visit, by)
        if name == "release":
            return locks.release(visit, by)
        if name in pauses.ACTIONS:
            return pauses.perform(visit, name, by)
        if name in entries.ACTIONS:
            return entries.perform(visit, name, by)
        if name in jobs.ACTIONS:
            return jobs.perform(visit, name, by)
    except (NotConfigured, ProgrammingError) as error:
        notice = layout.advice_on(error)
        if visit.partial:
            return dialogs.report(visit, say("%(notice)s", notice=notice), done=False)
        return layout.show(visit, "overview", Content("notice", {"notice": notice}, status=503))
    raise Http404
