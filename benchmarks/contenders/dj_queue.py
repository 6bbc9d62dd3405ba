from typing import Any

from benchmarks.contenders.django_backend import DjangoBackend


class DjQueue(DjangoBackend):
    packages = ("dj-queue",)
    app = "dj_queue"
    drain_share = 0.02
    bulk_share = 0.1

    def backend(self) -> dict[str, Any]:
        workers = {
            "queues": "*",
            "processes": self.entry.processes,
            "threads": self.entry.threads or 8,
            "polling_interval": 0.1,
        }
        return {
            "BACKEND": "dj_queue.backend.DjQueueBackend",
            "QUEUES": [],
            "OPTIONS": {"workers": [workers]},
        }

    def enqueue_many(self, numbers: range | list[str]) -> None:
        task = getattr(self.tasks, self.entry.task)
        task.get_backend().enqueue_all([(task, (number,), {}) for number in numbers])

    def worker_commands(self) -> list[list[str]]:
        return [self._manage("dj_queue", "--only-work")]

    def is_empty(self) -> bool:
        return self._none("dj_queue_jobs WHERE finished_at IS NULL")

    def waiting(self) -> int:
        return self._count("dj_queue_ready_executions")

    def done(self) -> int:
        return self._count("dj_queue_jobs WHERE finished_at IS NOT NULL")
