"""Releasing a key, and the question before its waiters are discarded."""

from collections.abc import Mapping

from django.http import Http404, HttpResponse

from djbus.conf.language import gettext as _
from djbus.conf.language import ngettext
from djbus.dashboard.access import Visit
from djbus.dashboard.actions import forms
from djbus.dashboard.components import dialogs
from djbus.dashboard.components.dialogs import Question
from djbus.insight import activity
from djbus.insight.base.wording import Phrase, number, say
from djbus.insight.jobs import questions
from djbus.limits import names
from djbus.operations import locks
from djbus.tasks.serialization.errors import storable


def release(visit: Visit, by: str) -> HttpResponse:
    name, job = storable(visit.request.GET.get("key", ""), 500), visit.id_in("job")
    kind = names.split(name)[0]
    if kind not in ("unique", "concurrency", "order"):
        raise Http404
    if not dialogs.is_answered(visit) and (asked := questions.before_release(name, job)):
        question = Question(*asked, _("Release"), True, forms.Confirmation())
        return dialogs.ask(visit, question)
    if dialogs.is_answered(visit) and (entry := locks.release(name, job, by)):
        return dialogs.report(visit, activity.describe(entry))
    return dialogs.report(visit, say(_("That job does not hold the key any more.")), done=False)


def purged_key(query: Mapping[str, object]) -> str | None:
    """The stored name, if a purge with these parameters is of just one key's waiters."""
    name = str(query.get("key", ""))
    # "Go on with the rest" adds where it got to.
    asked = {part: one for part, one in query.items() if part not in ("after", "as_of")}
    is_just_that = asked == {"scope": "all", "state": "blocked", "key": name, "deliveries": "1"}
    return name if is_just_that and names.split(name)[0] in names.SHOWN_KINDS else None


def purge_in_words(name: str, count: int) -> tuple[str, Phrase, str]:
    """The question's title, consequence and verb."""
    title = ngettext(
        "Discard the %(n)s job that waits on “%(key)s”?",
        "Discard the %(n)s jobs that wait on “%(key)s”?",
        count,
    )
    consequence = _(
        "A discarded job never runs. It stays on record, under Finished. Jobs that have this key "
        "but do not wait on it go on."
    )
    return title % {"n": number(count), "key": names.split(name)[1]}, say(consequence), _("Discard")
