"""The one view that changes anything."""

from django.core.exceptions import PermissionDenied
from django.http import Http404, HttpResponse
from django.views.decorators.http import require_POST

from djbus.dashboard import job_actions, queue_actions
from djbus.dashboard.access import Visit, guarded


@require_POST
@guarded
def act(visit: Visit, name: str) -> HttpResponse:
    if not visit.may_operate or (name == "edit" and not visit.sees_payloads):
        raise PermissionDenied
    by = str(visit.request.user.get_username())
    if name in queue_actions.ACTIONS:
        return queue_actions.perform(visit, name, by)
    if name in job_actions.ACTIONS:
        return job_actions.perform(visit, name, by)
    raise Http404
