"""System checks. They run before most commands, `migrate` included, so none of them queries."""

from importlib.util import find_spec
from itertools import islice, product
from typing import Any

from django.apps import apps
from django.conf import settings
from django.core.checks import CheckMessage, Error, Warning
from django.db import DEFAULT_DB_ALIAS, connections, router

from djbus import compat
from djbus.api.checks import check_api_token
from djbus.conf import reading, routes
from djbus.dashboard import links
from djbus.db.caller import needs_postgresql
from djbus.events.subscribers import Subscriber
from djbus.exceptions import BusError, NotConfigured
from djbus.tasks import error_classes, middleware, registry, routing, task_options_check
from djbus.tasks.enqueueing import single


def check_settings(**kwargs: Any) -> list[CheckMessage]:
    parsed, faults = reading.of_project()
    messages: list[CheckMessage] = [Error(fault, id="djbus.E001") for fault in faults]
    try:
        middleware.load(parsed.middleware)
        parsed.streams.check()
    except NotConfigured as error:
        messages.append(Error(str(error), id="djbus.E002"))
    return messages


def check_alerts(**kwargs: Any) -> list[CheckMessage]:
    parsed, faults = reading.of_project()
    if faults or not parsed.alerts.to:
        return []
    from djbus.alerts import checks

    return checks.of_destinations(parsed.alerts.to)


def check_tasks(**kwargs: Any) -> list[CheckMessage]:
    registry.discover()
    if routing.tasks_is_set():
        return []
    return [
        Warning(
            "TASKS is not set, so tasks declared with Django's own @task run inline, in the "
            "process that enqueues them. Only those declared with djbus.task reach the workers.",
            hint='Add TASKS = {"default": {"BACKEND": "djbus.Backend"}} to the settings.',
            id="djbus.W001",
        )
    ]


def check_task_options(**kwargs: Any) -> list[CheckMessage]:
    if check_settings():
        return []
    registry.discover()
    faults, unmatched = task_options_check.inspect_entries()
    return [
        *(Error(fault, id="djbus.E001") for fault in faults),
        *(Warning(doubt, id="djbus.W012") for doubt in unmatched),
    ]


def _settings_are_faulty() -> bool:
    return any(one.is_serious() for one in check_settings() or check_task_options())


def check_handlers(**kwargs: Any) -> list[CheckMessage]:
    if _settings_are_faulty():
        return []
    registry.discover()
    messages: list[CheckMessage] = []
    for task in filter(lambda one: one.on_failure, registry.declared()):
        try:
            single.RowBuilder(task, reading.of_project()[0], task)
            if isinstance(task, Subscriber):
                task.definition()
        except (BusError, compat.InvalidTask) as error:
            messages.append(Error(str(error), id="djbus.E004"))
    return messages


def check_error_paths(**kwargs: Any) -> list[CheckMessage]:
    if _settings_are_faulty():
        return []
    registry.discover()
    messages: list[CheckMessage] = []
    for task, option in product(registry.declared(), error_classes.OPTIONS):
        try:
            error_classes.read_and_load(getattr(task, option) or ())
        except ValueError as error:
            messages.append(Error(f"{option} of {task.module_path} {error}.", id="djbus.E004"))
    return messages


def check_entries(**kwargs: Any) -> list[CheckMessage]:
    """Faulty entries are warnings, so that one stops neither `migrate` nor the other entries."""
    if _settings_are_faulty() or check_handlers():
        return []
    # Imported here, since a process that runs no checks reads no schedules.
    from djbus.runtime import manifest

    found = manifest.read()
    skipped = "runbus skips this entry, and runs the others."
    return [
        *(Warning(fault, hint=skipped, id="djbus.W007") for fault in found.faults),
        *(Warning(doubt, id="djbus.W008") for doubt in found.doubts),
    ]


def check_database(**kwargs: Any) -> list[CheckMessage]:
    alias = reading.of_project()[0].database
    messages: list[CheckMessage] = []
    if connections[alias].vendor != "postgresql":
        messages.append(Warning(needs_postgresql(connections[alias]), id="djbus.W002"))
    if alias != DEFAULT_DB_ALIAS:
        messages.append(
            Warning(
                f"djbus uses the database {alias!r}, so enqueueing is outside transactions on "
                "other aliases: a job can run before such a transaction commits, or although "
                "it rolls back. atomic=True covers only djbus's own alias.",
                hint="Enqueue from transaction.on_commit(), then silence this check.",
                id="djbus.W003",
            )
        )
    return messages


def check_routers(**kwargs: Any) -> list[CheckMessage]:
    parsed, faults = reading.of_project()
    if faults or _may_hold_jobs(parsed.database):
        return []
    if (alias := next(filter(_may_hold_jobs, settings.DATABASES), None)) is None:
        return []
    return [
        Error(
            f'DJBUS["DATABASE"] is {parsed.database!r}, but a router keeps djbus\'s tables out of '
            f"that database and allows them in {alias!r}.",
            hint=f'Set DJBUS["DATABASE"] = "{alias}", or change DATABASE_ROUTERS.',
            id="djbus.E001",
        )
    ]


def _may_hold_jobs(alias: str) -> bool:
    return router.allow_migrate_model(alias, apps.get_model("djbus", "Job"))


def check_driver(**kwargs: Any) -> list[CheckMessage]:
    if find_spec("psycopg2") is None:
        return []
    from django.db.backends.postgresql.psycopg_any import is_psycopg3

    if not is_psycopg3:
        return [
            Error(
                "Django is using psycopg2, because psycopg 3 cannot be imported. djbus needs it.",
                hint='Install "psycopg[binary]".',
                id="djbus.E003",
            )
        ]
    return [
        Warning(
            "psycopg2 is installed, but Django uses psycopg 3, which djbus brings. Code that "
            "catches psycopg2's errors or uses copy_expert or psycopg2.extras on Django's "
            "connections no longer works.",
            hint="Move such code to psycopg 3, then uninstall psycopg2 or silence this check.",
            id="djbus.W004",
        )
    ]


def check_dashboard(**kwargs: Any) -> list[CheckMessage]:
    if not getattr(settings, "ROOT_URLCONF", None):
        return []
    has_admin = bool(routes.namespaces("admin"))
    if has_admin and not routes.namespaces():
        hint = f"End the root URLconf with: {_url_line('bus/')}"
        return [Warning("No URL leads to djbus's dashboard.", hint=hint, id="djbus.W005")]
    if routes.namespaces() and not has_admin:
        hint = 'Install django.contrib.admin, and add path("admin/", admin.site.urls).'
        return [Warning(links.NEEDS_ADMIN, hint=hint, id="djbus.W006")]
    return []


def check_shadowed_urls(**kwargs: Any) -> list[CheckMessage]:
    if not getattr(settings, "ROOT_URLCONF", None):
        return []
    messages: list[CheckMessage] = []
    for namespace in routes.namespaces():
        from djbus.urls import urlpatterns

        for path, match in islice(routes.shadowed(namespace, urlpatterns), 1):
            prefix = routes.prefix(namespace)
            messages.append(
                Warning(
                    f"{path} does not reach djbus: the earlier URL pattern {match.route!r} sends "
                    f"it to {match.view_name}.",
                    hint=f"Put djbus.urls before that pattern. In place of the line that "
                    f"includes it, end the root URLconf with: {_url_line(prefix)}",
                    id="djbus.W009",
                )
            )
    return messages


def _url_line(prefix: str) -> str:
    return f'urlpatterns = [path("{prefix}", include("djbus.urls")), *urlpatterns]'


ALL = (
    check_settings,
    check_alerts,
    check_tasks,
    check_task_options,
    check_handlers,
    check_error_paths,
    check_entries,
    check_database,
    check_routers,
    check_driver,
    check_dashboard,
    check_shadowed_urls,
    check_api_token,
)
