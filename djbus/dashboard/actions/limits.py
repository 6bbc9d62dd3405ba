"""Releasing a key (`?key=`) from the job that holds it (`?job=`)."""

from django.http import Http404, HttpResponse

from djbus import actions
from djbus.actions import Action
from djbus.dashboard.access import Visit
from djbus.dashboard.components import dialogs
from djbus.insight import questions
from djbus.insight.base.snapshot import reading
from djbus.insight.jobs import hidden_keys
from djbus.limits import names
from djbus.operations import limits
from djbus.tasks.serialization.errors import storable


def _release(visit: Visit, action: Action) -> HttpResponse:
    name, job = storable(visit.request.GET.get("key", ""), 500), visit.id_in("job")
    if names.split(name)[0] not in ("unique", "concurrency", "order"):
        raise Http404
    try:
        with reading() as snapshot:
            name = hidden_keys.resolve(snapshot, name)
    except ValueError:
        return dialogs.conclude(visit, action, None)
    if dialogs.is_answered(visit):
        return dialogs.conclude(visit, action, limits.release(name, job, visit.operator))
    question = questions.before_release(name, job)
    return dialogs.ask(visit, question) if question else dialogs.conclude(visit, action, None)


HANDLERS = {actions.RELEASE: _release}
