"""Enable, disable, run now and retire, for a deploy or recurring entry (`?key=`)."""

from django.http import HttpResponse
from django.utils.safestring import SafeString

from djbus import actions
from djbus.actions import Action
from djbus.conf.language import gettext as _
from djbus.dashboard.access import Visit
from djbus.dashboard.components import buttons, dialogs, markup
from djbus.exceptions import BusError, EntryNotFound, NotConfigured, WrongState
from djbus.insight import questions
from djbus.insight.base.snapshot import reading
from djbus.insight.base.wording import JobId, Name, say
from djbus.insight.entries import deploys, schedules
from djbus.models import DeployTaskRun, Job, RecurringTaskRun
from djbus.operations import entries

_RECENT_RUNS = 20


def entry_buttons(kind: str, entry: deploys.EntryView | schedules.EntryView) -> SafeString:
    key, verbs = entry.key, ["run", "enable" if entry.is_disabled else "disable"]
    if entry.is_omitted:
        verbs.append("retire")
    return markup.spaced(
        buttons.button(actions.ALL[f"{kind}_{one}"], key, key=key) for one in verbs
    )


def _key_holder(kind: str, key: str) -> int | None:
    """A recent job of the entry that holds the unique key which another would need."""
    runs = (DeployTaskRun if kind == "deploy" else RecurringTaskRun).objects.filter(key=key)
    with reading():
        recent = list(runs.order_by("-id").values_list("job_id", flat=True)[:_RECENT_RUNS])
        holders = Job.objects.filter(
            id__in=[one for one in recent if one], unique_key__isnull=False
        )
        return holders.values_list("id", flat=True).first()


def _perform(visit: Visit, action: Action) -> HttpResponse:
    (kind, verb), key = action.name.split("_"), visit.name_in("key")
    if verb == "run" and (holder := _key_holder(kind, key)):
        pattern = _(
            "Nothing was done: job %(job)s of %(key)s has not ended, and its task is unique."
        )
        return dialogs.report(visit, say(pattern, job=JobId(holder), key=Name(key)), done=False)
    if action.question and not dialogs.is_answered(visit):
        return dialogs.ask(visit, questions.before(action, key=key))
    try:
        if verb == "run":
            return dialogs.conclude(visit, action, entries.run_now(kind, key, visit.operator))
        if verb == "retire":
            return dialogs.conclude(visit, action, entries.retire(kind, key, visit.operator))
        entry = entries.switch(kind, key, visit.operator, on=verb == "enable")
        return dialogs.conclude(visit, action, entry, key=Name(key))
    except NotConfigured:
        raise
    except EntryNotFound:
        refusal = say(_("There is no entry %(key)s any more."), key=Name(key))
    except WrongState as error:
        refusal = say("%(error)s", error=error)
    except BusError as error:
        refusal = say(_("%(key)s could not be enqueued."), key=Name(key))
        refusal += say("%(error)s", error=error) if visit.sees_payloads else None
    return dialogs.report(visit, refusal, done=False)


HANDLERS = {
    actions.ALL[f"{kind}_{verb}"]: _perform
    for kind in ("deploy", "recurring")
    for verb in ("run", "enable", "disable", "retire")
}
