import logging
from typing import Any

from django.apps import AppConfig, apps
from django.core.checks import register
from django.core.signals import request_finished, request_started
from django.db import connections
from django.db.models.signals import post_migrate


class DjbusConfig(AppConfig):
    name = "djbus"
    verbose_name = "Bus"

    def ready(self) -> None:
        from djbus import checks, compat
        from djbus.contrib import adapters
        from djbus.contrib.checks import check_celery, check_mail
        from djbus.db import routines
        from djbus.deploy import continuations, guard
        from djbus.events import outbox
        from djbus.runtime import admin_mail, extension
        from djbus.store import sequences
        from djbus.streams import tickets
        from djbus.tasks import batches
        from djbus.tasks.continuations import finder
        from djbus.tasks.execution import executor
        from djbus.tasks.reporting import django_log
        from djbus.telemetry import traces
        from djbus.workflows import followups

        for check in (*checks.ALL, check_mail, check_celery):
            register(check, "djbus")
        executor.origin_guard.register(guard.require_declared)
        extension.finder.register(adapters.celery_host)
        extension.alert_watch.register(_alert_watch)
        finder.register(continuations.of_running_job)
        batches.after_cancel.register(followups.after_commit)
        traces.install()
        sequences.follow_fixtures()
        # The files are read now, since an upgrade may replace them while this process lives.
        routines.digest()
        logging.getLogger("djbus").addFilter(admin_mail.pass_on)
        compat.task_logger.addFilter(django_log.route)
        request_started.connect(tickets.note_request)
        request_finished.connect(tickets.forget_request)
        post_migrate.connect(_repair_routines, sender=self)
        post_migrate.connect(outbox.create_if_skipped, sender=self)
        if apps.is_installed("django.contrib.admin"):
            from djbus.dashboard import sections

            sections.add_to_every_admin_site()


def _alert_watch(is_burst: bool) -> Any:
    from djbus.alerts.watch import Watch

    return Watch(burst=is_burst)


def _repair_routines(using: str, verbosity: int = 0, **kwargs: Any) -> None:
    from djbus.store.schema import routine_sets

    restored = routine_sets.repair(connections[using])
    if restored and verbosity:
        print(f"  Installed {len(restored)} of djbus's routines.", file=kwargs.get("stdout"))
