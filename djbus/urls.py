"""The dashboard, metrics and probes: `path("bus/", include("djbus.urls"))`."""

from django.urls import path

from djbus.api import views as api
from djbus.dashboard import access, static
from djbus.dashboard.actions import dispatch
from djbus.dashboard.pages import (
    entries,
    events,
    health,
    jobs,
    limits,
    processes,
    queues,
    statistics,
    tasks,
    workflows,
)
from djbus.streams import view as streams
from djbus.telemetry import views as telemetry

app_name = "djbus"

urlpatterns = [
    path("", health.overview_page, name="overview"),
    path("jobs/", jobs.jobs_page, name="jobs"),
    path("jobs/<int:number>/", jobs.job_page, name="job"),
    path("tasks/", tasks.tasks_page, name="tasks"),
    path("tasks/<path:token>/", tasks.task_page, name="task"),
    path("batches/", workflows.batches_page, name="batches"),
    path("batches/<int:number>/", workflows.batch_page, name="batch"),
    path("queues/", queues.queues_page, name="queues"),
    path("queues/<path:token>/", queues.queue_page, name="queue"),
    path("processes/", processes.processes_page, name="processes"),
    path("events/", events.events_page, name="events"),
    path("events/<int:number>/", events.event_page, name="event"),
    path("outbox/", events.outbox_page, name="outbox"),
    path("dlq/", jobs.dlq_page, name="dlq"),
    path("locks/", limits.locks_page, name="locks"),
    path("deploy/", entries.deploy_page, name="deploy"),
    path("recurring/", entries.recurring_page, name="recurring"),
    path("insights/", statistics.insights_page, name="insights"),
    path("activity/", health.activity_page, name="activity"),
    path("actions/<slug:name>/", dispatch.act, name="action"),
    path("streams/<str:token>/", streams.stream, name="stream"),
    path("assets/<slug:version>/<str:name>", static.asset, name="asset"),
    *api.patterns(),
    *telemetry.routes(access.may_view),
]
