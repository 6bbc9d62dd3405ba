"""Releasing a key."""

import re

from django.http import Http404, HttpResponse
from django.utils.translation import gettext as _

from djbus.dashboard import dialogs, forms
from djbus.dashboard.access import Visit
from djbus.dashboard.dialogs import Question
from djbus.insight import fleet, history, jobs
from djbus.insight.snapshot import reading
from djbus.insight.wording import JobId, Phrase, say
from djbus.limits import names
from djbus.operations import locks
from djbus.tasks.failures import storable


def release(visit: Visit, by: str) -> HttpResponse:
    name, typed = storable(visit.request.GET.get("key", ""), 500), visit.request.GET.get("job", "")
    kind, key = names.split(name)
    if kind not in ("unique", "concurrency", "order") or not re.fullmatch(r"\d{1,18}", typed):
        raise Http404
    if not dialogs.is_answered(visit) and (consequence := _consequence(kind, int(typed))):
        title = _("Release “%(key)s”?") % {"key": key}
        question = Question(title, consequence, _("Release"), True, forms.Confirmation())
        return dialogs.ask(visit, question)
    if dialogs.is_answered(visit) and (entry := locks.release(name, int(typed), by)):
        return dialogs.report(visit, history.describe(entry))
    return dialogs.report(visit, say(_("That job does not hold the key any more.")), done=False)


def _consequence(kind: str, number: int) -> Phrase | None:
    with reading() as snapshot:
        found, members = jobs.load(snapshot, [number]), fleet.read(snapshot)
    if not found or found[0].state in jobs.FINISHED:
        return None
    worker = members.by_id.get(found[0].process or "")
    if found[0].state == "dead":
        holder = _("Job %(job)s is dead, and stays so.")
    elif found[0].state != "running":
        holder = _("Warning: job %(job)s is alive. It is waiting, and will still run.")
    elif worker and worker.status != "silent":
        holder = _("Warning: job %(job)s is alive. It is running on %(host)s, and goes on.")
    else:
        holder = _("The worker of job %(job)s has stopped answering; a rescue would free the key.")
    effect = {
        "unique": _("A twin can then be enqueued, and run beside it."),
        "concurrency": _("Another job takes its slot, so more than the limit may run."),
        "order": _("The next job on the key starts, out of order."),
    }[kind]
    return say(holder, job=JobId(number), host=worker and worker.host) + say(effect)
