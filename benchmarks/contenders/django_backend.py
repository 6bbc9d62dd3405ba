import json
import os
import sys
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any, ClassVar

import django
from django.core.management import call_command
from django.db import connections

from benchmarks.contenders.base import Contender
from benchmarks.project import admin_settings
from scripts.devdb import django_database


class DjangoBackend(Contender):
    """A `django.tasks` backend, run in `benchmarks.project`."""

    app: ClassVar[str]
    decorator: ClassVar[str] = "django.tasks.task"
    # The peers close old connections around each job, and would reconnect at Django's default.
    conn_max_age: ClassVar[int] = 600
    tasks_module: ClassVar[str] = "benchmarks.project.tasks"
    more_settings: ClassVar[dict[str, Any]] = {}

    @abstractmethod
    def backend(self) -> dict[str, Any]:
        """Its entry in TASKS."""

    @contextmanager
    def installed(self) -> Iterator[None]:
        database = django_database(self.url) | {"CONN_MAX_AGE": self.conn_max_age}
        admin = self.entry.admin
        os.environ["DJANGO_SETTINGS_MODULE"] = "benchmarks.project.settings"
        os.environ["BENCHMARK_SETTINGS"] = json.dumps(
            {
                "DATABASES": {"default": database},
                "INSTALLED_APPS": [*admin_settings.APPS * admin, self.app, "benchmarks.project"],
                "TASKS": {"default": self.backend()},
                "TASK_DECORATOR": self.decorator,
                **self.more_settings,
                **(admin_settings.SETTINGS if admin else {}),
                **({"DJBUS": {"KEEP_FINISHED": self.entry.keep}} if self.entry.keep else {}),
            }
        )
        django.setup()
        call_command("migrate", verbosity=0)
        # Declaring a task builds its backend, which needs the settings above.
        self.tasks = import_module(self.tasks_module)
        try:
            yield
        finally:
            connections.close_all()

    def enqueue_each(self, numbers: range) -> None:
        task = getattr(self.tasks, self.entry.task)
        for number in numbers:
            task.enqueue(number)

    def send_workers_to(self, url: str) -> None:
        settings = json.loads(os.environ["BENCHMARK_SETTINGS"])
        settings["DATABASES"]["default"] |= django_database(url)
        os.environ["BENCHMARK_SETTINGS"] = json.dumps(settings)

    def _manage(self, *arguments: str) -> list[str]:
        return [sys.executable, "-m", "django", *arguments]
