"""The newest jobs about an object, for its page in the admin. They need no script."""

from typing import Any

from django.db import ProgrammingError
from django.db.models import Model
from django.http import HttpRequest
from django.template.loader import render_to_string

from djbus.conf import routes
from djbus.conf.language import gettext_lazy as _
from djbus.dashboard import access, layout, links
from djbus.dashboard.access import Visit
from djbus.dashboard.components import job_list, markup, tables
from djbus.dashboard.components.tables import Cell, action_cell
from djbus.exceptions import NotConfigured
from djbus.insight.base.paging import Paging
from djbus.insight.base.snapshot import reading
from djbus.insight.base.table_locks import TableLocked
from djbus.insight.base.wording import JobId
from djbus.insight.jobs import filters
from djbus.insight.jobs.reasons import explain
from djbus.insight.jobs.reasons.explain import Explained
from djbus.insight.search import pages, terms
from djbus.tasks.serialization import redaction

_MOST = 10


class ObjectJobTable(tables.Table):
    caption = _("Jobs")

    def cells(self, record: Explained) -> list[Cell]:
        job = record.job
        return [
            Cell(_("Id"), JobId(job.id), "bus-id"),
            Cell(_("Task"), job_list.task_html(self.visit, job), "bus-wide"),
            Cell(_("State"), markup.badge(job.state)),
            Cell(_("Reason"), job_list.reason_html(record), "bus-sentence"),
            action_cell(job_list.action_buttons(self.visit, job, in_a_row=True)),
        ]


def html(request: HttpRequest, instance: Model) -> str:
    """It is empty for a visitor who may not search, as which jobs match tells their arguments."""
    if not (access.may_view(request) and request.user.has_perm("djbus.view_payloads")):
        return ""
    may_operate = request.user.has_perm("djbus.operate_bus")
    visit = Visit(request, access.admin_sites()[0], False, may_operate, sees_payloads=True)
    try:
        context = _read(visit, instance)
    except TableLocked as error:
        context = {"notice": str(error)}
    except (NotConfigured, ProgrammingError) as error:
        context = {"notice": layout.advice_on(error)}
    return render_to_string("djbus/parts/object_jobs.html", context, request)


def _read(visit: Visit, instance: Model) -> dict[str, Any]:
    about, name = terms.reference(instance), f"{instance._meta.model_name}_id"
    if not routes.namespaces():
        raise NotConfigured(_("No URL leads to djbus's dashboard, so jobs cannot be shown here."))
    with reading() as snapshot:
        chosen = filters.read(snapshot, {"about": about})
        found = pages.page(snapshot, "all", chosen, Paging(1, _MOST))
        table = ObjectJobTable(visit, snapshot, explain.explain(snapshot, found.page.rows))
        return {
            "table": table,
            "found": found,
            "hidden_name": redaction.is_secret(name) and name,
            "notice": " ".join(chosen.errors),
            "progress": found.progress(snapshot.now),
            "all_url": links.to("jobs", about=about),
            "here": visit.request.get_full_path(),
        }
