"""Gives Celery's fixtures djbus's app, and a real `runbus` as their worker."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

import django
from celery.app import control
from celery.contrib.testing import manager, worker
from celery.worker import state
from django.core.management import call_command
from django.db import connection

# Celery's fixture runs one task at a time too.
RUNBUS = [sys.executable, "-m", "django", "runbus", "--processes", "1", "--threads", "1"]
READY_WORKERS = "djbus_process WHERE role = 'worker' AND ready"
SHARED_SETTINGS = [
    "broker_url",
    "result_backend",
    "result_extended",
    "task_create_missing_queues",
]


def pytest_configure() -> None:
    django.setup()
    call_command("migrate", verbosity=0)
    import_module(f"{__package__}.tasks")
    worker.start_worker = start_worker
    manager.Manager.wait_until_idle = wait_until_idle
    control.Inspect.ping = ping
    state.successful_requests = SucceededJobs()


@contextmanager
def start_worker(app: Any, **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    config = json.dumps({name: app.conf[name] for name in SHARED_SETTINGS})
    with subprocess.Popen(RUNBUS, env={**os.environ, "SUITE_CONFIG": config}) as runbus:
        try:
            while not _any(READY_WORKERS) and runbus.poll() is None:
                time.sleep(0.05)
            yield runbus
        finally:
            runbus.terminate()


def wait_until_idle(self: manager.Manager) -> None:
    """Between tests, Celery's fixture asks its worker by remote control whether it is busy."""
    while _any("djbus_job WHERE state IN ('ready', 'running')"):
        time.sleep(0.05)


def ping(self: control.Inspect) -> dict[str, Any]:
    """Some tests of the canvas begin by asking whether the worker is up."""
    return {"runbus": {"ok": "pong"}} if _any(READY_WORKERS) else {}


class SucceededJobs:
    """Tests of ignored results wait for the worker's own list of the tasks that succeeded."""

    def __contains__(self, task_id: str) -> bool:
        rows = "djbus_finishedjob WHERE outcome = 'succeeded' AND labels->>'celery_id' = %s"
        return _any(rows, task_id)


def _any(rows: str, *values: str) -> bool:
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT FROM {rows} LIMIT 1", values)
        return bool(cursor.rowcount)
