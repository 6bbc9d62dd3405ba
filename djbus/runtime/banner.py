"""What `runbus` prints as it starts. It names the database, but never its user or password."""

import os
from importlib import metadata

import django
import django.conf
from django.urls import reverse

from djbus.conf import routes
from djbus.conf.revision import Revision
from djbus.conf.schema import Settings, WorkerGroup
from djbus.db.caller import Caller
from djbus.runtime import extension
from djbus.runtime.dev_server import SITE_URL
from djbus.runtime.logs import printable
from djbus.runtime.process.spawn import ChildConfig

_MOST_KEYS = 10


def compose(config: ChildConfig, revision: Revision | None, health_url: str | None) -> str:
    settings = config.settings
    server = Caller().connection.connection.info
    version = server.parameter_status("server_version").split()[0]
    wake_up = "notifications, and " if settings.listen_alias else ""
    rows = [
        (
            "database",
            f"{server.dbname} at {server.host}:{server.port}, schema {config.schema} "
            f"(alias {settings.database}, PostgreSQL {version})",
        ),
        (
            "revision",
            f"{revision.name} (from {revision.source})"
            if revision
            else "none (set DJBUS_REVISION to record one with each failure and run deploy tasks)",
        ),
        *(
            (
                "workers",
                f"{group.name}: {_count(group.processes, 'process', 'processes')} of "
                f"{_size(group)}, queues {(' then ' if group.strict else ', ').join(group.queues)}"
                + (f", on standby for jobs that wait {group.standby:g} s" if group.standby else ""),
            )
            for group in settings.workers
        ),
        *extension.current().banner(settings.workers),
        *(
            (kind, ", ".join(keys[:_MOST_KEYS]) + ", ..." * bool(keys[_MOST_KEYS:]))
            for kind in ("deploy", "recurring", "subscriber")
            if (keys := [one.key for one in config.declared if one.kind == kind])
        ),
        *([] if config.has_scheduler else [("scheduler", "none here; another host must run one")]),
        *([("alerts", ", ".join(map(str, told)))] if (told := _told(config)) else []),
        ("sessions", f"up to {_connections(config)} database connections from this host"),
        *([("probes", f"{health_url}/livez, /readyz and /metrics")] if health_url else []),
        ("wake-up", f"{wake_up}polling every {settings.poll:g} s"),
        ("timing", f"lease {settings.lease:g} s, drain {_drains(settings)}"),
        *(_pages(site_url) if (site_url := os.environ.pop(SITE_URL, None)) else []),
        ("stops", "once nothing is due" if config.burst else "at Ctrl-C or SIGTERM"),
    ]
    title = f"djbus {_version()} on Django {django.get_version()}"
    return "\n".join([title, *(printable(f"  {name:<10} {text}") for name, text in rows)])


def _told(config: ChildConfig) -> tuple[object, ...]:
    return config.settings.alerts.destinations if config.has_scheduler else ()


def _pages(site_url: str) -> list[tuple[str, str]]:
    dashboard = 'none (add path("bus/", include("djbus.urls")) to urlpatterns)'
    if getattr(django.conf.settings, "ROOT_URLCONF", None) and (found := routes.namespaces()):
        dashboard = site_url + reverse(f"{found[0]}:overview")
    return [("site", f"{site_url}/"), ("dashboard", dashboard)]


def _size(group: WorkerGroup) -> str:
    threads = _count(group.threads, "thread", "threads")
    if not group.coroutines:
        return threads
    return f"{_count(group.coroutines, 'coroutine', 'coroutines')} and {threads}"


def _drains(settings: Settings) -> str:
    own = [f"{one.name}: {one.drain:g} s" for one in settings.workers if one.drain is not None]
    return f"{settings.drain:g} s" + (f" ({', '.join(own)})" if own else "")


def _connections(config: ChildConfig) -> int:
    """The most connections to djbus's alias, not counting signal receivers that query."""
    settings = config.settings
    workers = sum(group.connections for group in settings.workers)
    scheduler = 1 + len(settings.outboxes) if config.has_scheduler else 0
    alerts = 1 + len(told) if (told := _told(config)) else 0
    return 1 + bool(settings.listen_alias) + scheduler + alerts + workers


def _count(number: int, one: str, many: str) -> str:
    return f"{number} {one if number == 1 else many}"


def _version() -> str:
    try:
        return metadata.version("djbus")
    except metadata.PackageNotFoundError:
        return "(not installed)"
