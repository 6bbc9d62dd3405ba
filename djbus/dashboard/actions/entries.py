"""Enable, disable and run now, for deploy and recurring entries."""

from django.http import Http404, HttpResponse
from django.utils.html import format_html
from django.utils.safestring import SafeString

from djbus.conf import values
from djbus.conf.language import gettext as _
from djbus.dashboard.access import Visit
from djbus.dashboard.actions import forms
from djbus.dashboard.components import buttons, dialogs
from djbus.dashboard.components.dialogs import Question
from djbus.exceptions import BusError, EntryNotFound, NotConfigured
from djbus.insight import activity
from djbus.insight.base.wording import Name, say
from djbus.operations import entries

ACTIONS = [
    f"{kind}_{verb}" for kind in ("deploy", "recurring") for verb in ("enable", "disable", "run")
]


def buttons_for(kind: str, key: str, *, is_disabled: bool) -> SafeString:
    verb, label = ("enable", _("Enable")) if is_disabled else ("disable", _("Disable"))
    return format_html(
        "{} {}",
        buttons.button(f"{kind}_run", _("Run now"), key, key=key),
        buttons.button(f"{kind}_{verb}", label, key, key=key),
    )


def _question(kind: str, key: str) -> Question:
    if kind == "deploy":
        title = _("Run the deploy task “%(key)s” now?")
        consequence = _(
            "It does not wait for the rollout or for other tasks, so old code may still be live. "
            "If the task has yet to fire for this deploy, it will still do so."
        )
    else:
        title = _("Run the recurring task “%(key)s” now?")
        consequence = _(
            "It makes one extra job, even if the last has not ended. The schedule stays as it is."
        )
    return Question(title % {"key": key}, consequence, _("Run now"), False, forms.Confirmation())


def perform(visit: Visit, name: str, by: str) -> HttpResponse:
    kind, _underscore, verb = name.partition("_")
    try:
        key = values.name(visit.request.GET.get("key"))
    except ValueError:
        raise Http404 from None
    if verb == "run" and not dialogs.is_answered(visit):
        return dialogs.ask(visit, _question(kind, key))
    try:
        if verb == "run":
            return dialogs.report(visit, activity.describe(entries.run_now(kind, key, by)))
        if entry := entries.switch(kind, key, by, on=verb == "enable"):
            return dialogs.report(visit, activity.describe(entry))
        on, off = _("%(key)s is already enabled."), _("%(key)s is already disabled.")
        refusal = say(on if verb == "enable" else off, key=Name(key))
    except NotConfigured:
        raise
    except EntryNotFound:
        refusal = say(_("There is no entry %(key)s any more."), key=Name(key))
    except BusError as error:
        refusal = say(_("%(key)s could not be enqueued."), key=Name(key))
        refusal += say("%(error)s", error=error) if visit.sees_payloads else None
    return dialogs.report(visit, refusal, done=False)
