"""The dashboard, metrics and probes: `path("bus/", include("djbus.urls"))`."""

from collections.abc import Callable
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.urls import path
from django.utils.module_loading import import_string

from djbus.api import views as api
from djbus.conf import routes
from djbus.dashboard import access, static
from djbus.streams import view as streams
from djbus.telemetry import views as telemetry

app_name = "djbus"


def _on_demand(name: str) -> Callable[..., HttpResponse]:
    """System checks and `reverse` load these URLs in processes that never show a page."""
    dotted = f"djbus.dashboard.{name}"

    def view(request: HttpRequest, **given: Any) -> HttpResponse:
        response: HttpResponse = import_string(dotted)(request, **given)
        return response

    view.__module__, _, view.__name__ = dotted.rpartition(".")
    view.__qualname__ = view.__name__
    return routes.standalone(view)


urlpatterns = [
    path("", _on_demand("pages.health.overview_page"), name="overview"),
    path("jobs/", _on_demand("pages.jobs.jobs_page"), name="jobs"),
    path("jobs/<int:number>/", _on_demand("pages.jobs.job_page"), name="job"),
    path("tasks/", _on_demand("pages.tasks.tasks_page"), name="tasks"),
    path("tasks/<path:token>/", _on_demand("pages.tasks.task_page"), name="task"),
    path("batches/", _on_demand("pages.workflows.batches_page"), name="batches"),
    path("batches/<int:number>/", _on_demand("pages.workflows.batch_page"), name="batch"),
    path("queues/", _on_demand("pages.queues.queues_page"), name="queues"),
    path("queues/<path:token>/", _on_demand("pages.queues.queue_page"), name="queue"),
    path("processes/", _on_demand("pages.processes.processes_page"), name="processes"),
    path("events/", _on_demand("pages.events.events_page"), name="events"),
    path("events/<int:number>/", _on_demand("pages.events.event_page"), name="event"),
    path("outbox/", _on_demand("pages.events.outbox_page"), name="outbox"),
    path("dlq/", _on_demand("pages.jobs.dlq_page"), name="dlq"),
    path("locks/", _on_demand("pages.limits.locks_page"), name="locks"),
    path("deploy/", _on_demand("pages.entries.deploy_page"), name="deploy"),
    path("recurring/", _on_demand("pages.entries.recurring_page"), name="recurring"),
    path("insights/", _on_demand("pages.statistics.insights_page"), name="insights"),
    path("activity/", _on_demand("pages.health.activity_page"), name="activity"),
    path("actions/<slug:name>/", _on_demand("actions.dispatch.act"), name="action"),
    path("streams/<str:token>/", streams.stream, name="stream"),
    path("assets/<slug:version>/<str:name>", static.asset, name="asset"),
    *api.patterns(),
    *telemetry.routes(access.may_view),
]
