"""The dashboard, metrics and probes: `path("bus/", include("djbus.urls"))`."""

from django.urls import path

from djbus.dashboard import access, static
from djbus.dashboard.actions import dispatch
from djbus.dashboard.pages import (
    activity,
    batches,
    deploy,
    dlq,
    event,
    events,
    insights,
    jobs,
    locks,
    outbox,
    overview,
    processes,
    queues,
    recurring,
)
from djbus.streams import view as streams
from djbus.telemetry import views as telemetry

app_name = "djbus"

urlpatterns = [
    path("", overview.overview, name="overview"),
    path("jobs/", jobs.jobs, name="jobs"),
    path("jobs/<int:number>/", jobs.job, name="job"),
    path("batches/", batches.batches, name="batches"),
    path("batches/<int:number>/", batches.batch, name="batch"),
    path("queues/", queues.queues, name="queues"),
    path("queues/<path:token>/", queues.queue, name="queue"),
    path("processes/", processes.processes, name="processes"),
    path("events/", events.events_page, name="events"),
    path("events/<int:number>/", event.event, name="event"),
    path("outbox/", outbox.outbox, name="outbox"),
    path("dlq/", dlq.dlq, name="dlq"),
    path("locks/", locks.locks_page, name="locks"),
    path("deploy/", deploy.deploy, name="deploy"),
    path("recurring/", recurring.recurring, name="recurring"),
    path("insights/", insights.insights, name="insights"),
    path("activity/", activity.activity, name="activity"),
    path("actions/<slug:name>/", dispatch.act, name="action"),
    path("streams/<str:token>/", streams.stream, name="stream"),
    path("assets/<slug:version>/<str:name>", static.asset, name="asset"),
    *telemetry.routes(access.may_view),
]
