"""Links from a job to the admin pages of the model instances that it carries. No row is read."""

from contextlib import suppress

from django.apps import apps
from django.contrib.admin.exceptions import NotRegistered
from django.contrib.admin.utils import quote
from django.db import router
from django.urls import NoReverseMatch, reverse

from djbus.dashboard.access import Visit
from djbus.insight.jobs import payloads
from djbus.insight.jobs.reads import JobView

_MOST = 20


def of_job(visit: Visit, job: JobView) -> dict[str, str]:
    """Give the address of each instance, by its text."""
    rows = payloads.rows(job.payload or "", job.result, job.scrub.secret)
    shown = (row for row in rows[:_MOST] if job.scrub(row.text) == row.text)
    return {row.text: url for row in shown if (url := _url(visit, row))}


def _url(visit: Visit, row: payloads.ShownRow) -> str | None:
    site = visit.site
    with suppress(LookupError, ValueError, NotRegistered, NoReverseMatch):
        named = apps.get_model(row.label)
        model = named if site.is_registered(named) else named._meta.concrete_model
        # For a row of another database, the admin would show a different one with the same key.
        is_there = row.database in (router.db_for_read(model), router.db_for_write(model))
        page = site.get_model_admin(model)
        if is_there and page.has_view_or_change_permission(visit.request):
            name = f"admin:{model._meta.app_label}_{model._meta.model_name}_change"
            return reverse(name, args=[quote(one) for one in row.key], current_app=site.name)
    return None
