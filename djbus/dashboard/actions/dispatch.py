"""The one view that changes anything."""

from collections.abc import Callable
from datetime import tzinfo
from typing import Any
from zoneinfo import ZoneInfo

from django.core.exceptions import PermissionDenied
from django.db import ProgrammingError
from django.http import Http404, HttpResponse
from django.utils import timezone
from django.utils.crypto import salted_hmac
from django.views.decorators.http import require_POST

from djbus import actions
from djbus.actions import Action
from djbus.conf.language import gettext as _
from djbus.dashboard import layout
from djbus.dashboard.access import Visit, guarded
from djbus.dashboard.actions import (
    entries,
    events,
    fair_keys,
    jobs,
    limits,
    manual,
    processes,
    queues,
    steps,
    workflows,
)
from djbus.dashboard.components import dialogs
from djbus.dashboard.layout import Content
from djbus.exceptions import NotConfigured
from djbus.insight import activity
from djbus.insight.base.wording import say
from djbus.operations import presses

_TOPICS = (entries, events, fair_keys, jobs, limits, manual, processes, queues, steps, workflows)
_HANDLERS: dict[Action, Callable[[Visit, Any], HttpResponse]] = {
    action: handler for topic in _TOPICS for action, handler in topic.HANDLERS.items()
}
BY_PATH = {one.path or one.name: one for one in _HANDLERS if one is not actions.CANCEL_GRAPH}


@require_POST
@guarded
def act(visit: Visit, name: str) -> HttpResponse:
    if (action := BY_PATH.get(name)) is None:
        raise Http404 if visit.may_operate else PermissionDenied
    if action is actions.CANCEL and "graph" in visit.request.GET:
        action = actions.CANCEL_GRAPH
    if not visit.may(action):
        raise PermissionDenied
    try:
        with presses.once(_press(visit)), timezone.override(_zone(visit)):
            return _HANDLERS[action](visit, action)
    except presses.Repeated as repeat:
        what = say(_("That was done already, and was not done twice."))
        return dialogs.report(visit, what + activity.describe(repeat.entry))
    except (NotConfigured, ProgrammingError) as error:
        notice = layout.advice_on(error)
        if visit.partial:
            return dialogs.report(visit, say("%(notice)s", notice=notice), done=False)
        return layout.show(visit, "overview", Content("notice", {"notice": notice}, status=503))


def _press(visit: Visit) -> presses.Press:
    """The same operator sending the same form, with its token `once`, is the same press."""
    posted = visit.request.POST
    fields = sorted(one for one in posted.lists() if one[0] not in ("csrfmiddlewaretoken", "next"))
    sent = ascii([visit.operator, visit.request.get_full_path(), fields])
    # The digest is keyed, as a form may hold secrets.
    digest = salted_hmac("djbus press", sent, algorithm="sha256").hexdigest()[:32]
    return presses.Press(digest, has_token=bool(posted.get("once")))


def _zone(visit: Visit) -> tzinfo:
    """The browser's zone, in which times are typed and reported. Without one, the project's."""
    try:
        return ZoneInfo(visit.request.POST.get("zone", "")[:64])
    except (LookupError, ValueError, OSError):
        return timezone.get_current_timezone()
