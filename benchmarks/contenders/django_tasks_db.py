from typing import Any

from django.db import transaction

from benchmarks.contenders.django_backend import DjangoBackend

TABLE = "django_tasks_database_dbtaskresult"


class DjangoTasksDb(DjangoBackend):
    packages = ("django-tasks-db",)
    app = "django_tasks_db"
    drain_share = 0.01
    bulk_share = 0.02
    poll_interval = 0.1
    has_threads = False

    def backend(self) -> dict[str, Any]:
        return {"BACKEND": "django_tasks_db.DatabaseBackend", "QUEUES": ["default"]}

    def enqueue_many(self, numbers: range | list[str]) -> None:
        # It has no bulk call; one commit for all is the nearest thing.
        with transaction.atomic():
            self.enqueue_each(numbers)

    def worker_commands(self) -> list[list[str]]:
        quiet = ["--no-startup-delay", "--no-reload", "--verbosity", "0"]
        command = self._manage("db_worker", "--interval", str(self.poll_interval), *quiet)
        return [command] * self.entry.processes

    def is_empty(self) -> bool:
        return self._none(f"{TABLE} WHERE status IN ('READY', 'RUNNING')")

    def waiting(self) -> int:
        return self._count(f"{TABLE} WHERE status = 'READY'")

    def done(self) -> int:
        return self._count(f"{TABLE} WHERE status = 'SUCCESSFUL'")
