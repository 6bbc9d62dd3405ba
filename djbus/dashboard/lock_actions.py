"""Releasing a key, and the question before its waiters are discarded."""

import re
from collections.abc import Mapping

from django.http import Http404, HttpResponse
from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from djbus.dashboard import dialogs, forms
from djbus.dashboard.access import Visit
from djbus.dashboard.dialogs import Question
from djbus.insight import fleet, history, jobs
from djbus.insight.locks import is_held_by
from djbus.insight.snapshot import reading
from djbus.insight.wording import JobId, Phrase, number, say
from djbus.limits import names
from djbus.operations import locks
from djbus.tasks.failures import storable


def release(visit: Visit, by: str) -> HttpResponse:
    name, typed = storable(visit.request.GET.get("key", ""), 500), visit.request.GET.get("job", "")
    kind, key = names.split(name)
    if kind not in ("unique", "concurrency", "order") or not re.fullmatch(r"\d{1,18}", typed):
        raise Http404
    if not dialogs.is_answered(visit) and (consequence := _consequence(name, int(typed))):
        title = _("Release “%(key)s”?") % {"key": key}
        question = Question(title, consequence, _("Release"), True, forms.Confirmation())
        return dialogs.ask(visit, question)
    if dialogs.is_answered(visit) and (entry := locks.release(name, int(typed), by)):
        return dialogs.report(visit, history.describe(entry))
    return dialogs.report(visit, say(_("That job does not hold the key any more.")), done=False)


def _consequence(name: str, holder_id: int) -> Phrase | None:
    with reading() as snapshot:
        if not is_held_by(snapshot, name, holder_id):
            return None
        [job], members = jobs.load(snapshot, [holder_id]), fleet.read(snapshot)
    worker = members.by_id.get(job.process or "")
    if job.state == "dead":
        holder = _("Job %(job)s is dead, and stays so.")
    elif job.state != "running":
        holder = _("Warning: job %(job)s is alive. It is waiting, and will still run.")
    elif worker and worker.status != "silent":
        holder = _("Warning: job %(job)s is alive. It is running on %(host)s, and goes on.")
    else:
        holder = _("The worker of job %(job)s has stopped answering; a rescue would free the key.")
    effect = {
        "unique": _("A twin can then be enqueued, and run beside it."),
        "concurrency": _("Another job takes its slot, so more than the limit may run."),
        "order": _("The next job on the key starts, out of order."),
    }[names.split(name)[0]]
    return say(holder, job=JobId(job.id), host=worker and worker.host) + say(effect)


def purged_key(query: Mapping[str, object]) -> str | None:
    """The stored name, if a purge with these parameters is of just one key's blocked jobs."""
    name = str(query.get("key", ""))
    is_just_that = query == {"scope": "all", "state": "blocked", "key": name, "deliveries": "1"}
    return name if is_just_that and names.split(name)[0] in names.SHOWN_KINDS else None


def purge_in_words(name: str, count: int) -> tuple[str, Phrase, str]:
    """The question's title, consequence and verb."""
    title = ngettext(
        "Discard the %(n)s job that waits on “%(key)s”?",
        "Discard the %(n)s jobs that wait on “%(key)s”?",
        count,
    )
    consequence = _(
        "A discarded job never runs. It stays on record, under Finished. Only blocked jobs with "
        "this key are discarded: its running, scheduled and retrying jobs go on."
    )
    return title % {"n": number(count), "key": names.split(name)[1]}, say(consequence), _("Discard")
