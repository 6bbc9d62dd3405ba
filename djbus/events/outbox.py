"""Events that wait in another database, where they were part of a transaction."""

import json
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from django.db import connections, router
from django.db.models.functions import Now

from djbus import conf, signals
from djbus.conf.clock import utc
from djbus.events import routes, subscribers
from djbus.events.encoding import EncodedEvent
from djbus.exceptions import NotConfigured
from djbus.tasks import middleware
from djbus.tasks.enqueueing import labels
from djbus.tasks.reporting import job_signals

if TYPE_CHECKING:
    from django.apps.registry import Apps
    from django.db.models import QuerySet

    from djbus.models import OutboxEvent

_has_table: set[tuple[str, str]] = set()
# The middleware is shown this task, where an event's subscribers are unknown, or it has none.
_ANY_SUBSCRIBER = subscribers.from_definition("djbus.outbox", {"patterns": []})


def rows(alias: str) -> "QuerySet[OutboxEvent]":
    from djbus.models import OutboxEvent

    return OutboxEvent.objects.db_manager(alias).order_by("id")


def instant(alias: str, moment: datetime) -> datetime:
    """Convert that database's time to UTC. SQLite's is UTC, even where naive times are local."""
    is_utc = moment.tzinfo is None and connections[alias].vendor == "sqlite"
    return moment.replace(tzinfo=UTC) if is_utc else utc(moment)


def exists(alias: str) -> bool:
    """Look for the table first, since a failed query would break the caller's transaction."""
    key = (alias, connections[alias].settings_dict["NAME"])
    if key not in _has_table and _is_there(alias):
        _has_table.add(key)
    return key in _has_table


def _is_there(alias: str) -> bool:
    return rows(alias).model._meta.db_table in connections[alias].introspection.table_names()


def create_if_skipped(using: str, apps: "Apps | None" = None, **kwargs: Any) -> None:
    """Create the table after `migrate`, which records a migration even if a router skips it."""
    if apps is None or using not in conf.current().outboxes:
        return
    try:
        model = apps.get_model("djbus", "OutboxEvent")
    except LookupError:
        return
    if router.allow_migrate_model(using, model) and not _is_there(using):
        with connections[using].schema_editor() as editor:
            editor.create_model(model)


def advice(alias: str) -> str:
    return (
        f'The database {alias!r} has no outbox table. Put "djbus.Router" first in '
        f"DATABASE_ROUTERS, and run `manage.py migrate --database {alias}`."
    )


def publishers_labels(encoded: EncodedEvent) -> str | None:
    """The middleware's labels for an event that has no delivery yet, as JSON."""
    if not middleware.current().on_enqueue:
        return None
    return labels.for_job(_ANY_SUBSCRIBER, (encoded.decode(),), {})


def add(alias: str, events: Sequence[EncodedEvent]) -> None:
    if not exists(alias):
        raise NotConfigured(advice(alias))
    table = routes.current()

    def row(encoded: EncodedEvent) -> Any:
        own = (route for route in table.match(encoded.topic) if table.own.get(route.name) is route)
        return rows(alias).model(
            event_id=encoded.id,
            topic=encoded.topic,
            payload=encoded.payload,
            headers=encoded.headers,
            delay=encoded.delay,
            labels=publishers_labels(encoded) or "{}",
            subscribers=json.dumps({route.name: route.definition() for route in own}),
            published_at=Now(),
            trace=encoded.trace,
        )

    rows(alias).bulk_create([row(encoded) for encoded in events])
    for encoded in events if signals.event_outboxed.receivers else ():
        facts = {"event": encoded.decode(), "using": alias}
        job_signals.send_now(f"event {encoded.id}", signals.event_outboxed, **facts)


class Router:
    """Keeps djbus's tables in DJBUS["DATABASE"], and only the outbox in the other databases.

    DATABASE_ROUTERS = ["djbus.Router", ...]
    """

    def allow_migrate(
        self, db: str, app_label: str, model_name: str | None = None, **hints: Any
    ) -> bool | None:
        if app_label != "djbus":
            return None
        settings = conf.current()
        return db == settings.database or (model_name == "outboxevent" and db in settings.outboxes)
