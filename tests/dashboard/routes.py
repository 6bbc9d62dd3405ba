"""Every address and action, read from the dashboard itself so that a new one is tested too."""

from django.urls import reverse

from djbus import urls
from djbus.dashboard.actions import dispatch, entries, events, jobs, manual, processes, steps
from djbus.models import PublishedEvent
from tests.dashboard import batch_rows, entry_rows, event_rows, rows, step_rows

# For programs: they answer in plain text, and never lead to the login.
TELEMETRY = ["metrics", "livez", "readyz"]
API = ["api", "api_call", "mcp"]
# The others have tests of their own.
PAGES = [
    one.name
    for one in urls.urlpatterns
    if one.name not in ("action", "stream", "asset", *TELEMETRY, *API)
]
ACTIONS = list(dispatch.BY_PATH)
# It only reads.
UNRECORDED = {"stack"}


def page_url(name, job, event=None, batch=None):
    """With no `event`, its page is that of the newest, which is published if there is none.

    Likewise with no `batch`.
    """
    if name == "batch":
        job = batch or batch_rows.newest()
    if name == "event":
        job = event or (PublishedEvent.objects.order_by("id").last() or event_rows.publish()).id
    [route] = (one.pattern for one in urls.urlpatterns if one.name == name)
    examples = {"number": job, "token": rows.TASK if name == "task" else "mail"}
    return reverse(f"djbus:{name}", kwargs={part: examples[part] for part in route.converters})


def action_url(name):
    """With something for it to act on."""
    action = dispatch.BY_PATH[name]
    if action in jobs.HANDLERS:
        return f"/bus/actions/{name}/?job={rows.job(action.states[0])}"
    if action in entries.HANDLERS:
        kind, _, verb = name.partition("_")
        entry_rows.declare(deploy={"warm": entry_rows.NOOP}, recurring={"warm": entry_rows.DAILY})
        if verb == "enable":
            entry_rows.disable(kind, "warm")
        if verb == "retire":
            entry_rows.omit(kind, "warm")
        return f"/bus/actions/{name}/?key=warm"
    if action in events.HANDLERS:
        event = event_rows.some()
        on_subscriber = {
            "replay": f"event={event.id}&subscriber=hooks.thank",
            "retire": "subscriber=hooks.old",
        }
        query = on_subscriber.get(name, f"job={event.jobs['hooks.thank']}")
        return f"/bus/actions/{name}/?{query}"
    if action in processes.HANDLERS:
        worker = rows.process().id
        query = f"job={rows.job('running', process=worker)}"
        return f"/bus/actions/{name}/?{query if name == 'stack' else f'process={worker}'}"
    if action in steps.HANDLERS:
        job = step_rows.waiting() if name == "publish" else step_rows.dead_at_a_row()
        return f"/bus/actions/{name}/?job={job}" + "&step=1" * (name == "redrive_from")
    if action in manual.HANDLERS:
        query = f"key={entry_rows.by_hand()}" if "_" in name else f"task={entry_rows.MANUAL}"
        return f"/bus/actions/{name}/?{query}"
    if name == "batch_cancel":
        return f"/bus/actions/batch_cancel/?batch={batch_rows.batch(members=[rows.job()])}"
    if name == "set_weight":
        rows.FairKey.objects.update_or_create(name="fair:acme", defaults={"weight": 4})
        return "/bus/actions/set_weight/?key=fair:acme"
    if name == "release":
        return f"/bus/actions/release/?key=unique:a&job={rows.job(unique='a')}"
    rows.Queue.objects.update_or_create(name="pdf", defaults={"paused_at": rows.ago()})
    return f"/bus/actions/{name}/?queue=pdf"
