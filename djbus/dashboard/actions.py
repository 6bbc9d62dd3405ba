"""The one view that changes anything."""

from django.core.exceptions import PermissionDenied
from django.db import ProgrammingError
from django.http import Http404, HttpResponse
from django.views.decorators.http import require_POST

from djbus.dashboard import (
    batch_actions,
    delivery_actions,
    dialogs,
    entry_actions,
    job_actions,
    layout,
    lock_actions,
    pause_actions,
    process_actions,
)
from djbus.dashboard.access import Visit, guarded
from djbus.dashboard.layout import Content
from djbus.exceptions import NotConfigured
from djbus.insight.wording import say


@require_POST
@guarded
def act(visit: Visit, name: str) -> HttpResponse:
    if not visit.may_operate or (
        name in ("edit", "delivery_edit", "stack") and not visit.sees_payloads
    ):
        raise PermissionDenied
    by = str(visit.request.user.get_username())
    try:
        if name in delivery_actions.ACTIONS:
            return delivery_actions.ACTIONS[name](visit, name, by)
        if name in process_actions.ACTIONS:
            return process_actions.perform(visit, name, by)
        if name == "batch_cancel":
            return batch_actions.cancel(visit, by)
        if name == "release":
            return lock_actions.release(visit, by)
        if name in pause_actions.ACTIONS:
            return pause_actions.perform(visit, name, by)
        if name in entry_actions.ACTIONS:
            return entry_actions.perform(visit, name, by)
        if name in job_actions.ACTIONS:
            return job_actions.perform(visit, name, by)
    except (NotConfigured, ProgrammingError) as error:
        notice = layout.advice_on(error)
        if visit.partial:
            return dialogs.report(visit, say("%(notice)s", notice=notice), done=False)
        return layout.show(visit, "overview", Content("notice", {"notice": notice}, status=503))
    raise Http404
