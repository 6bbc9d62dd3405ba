from typing import Any

from django.db import transaction
from django_absurd import emit_event

from benchmarks import work
from benchmarks.contenders.base import WithSteps
from benchmarks.contenders.django_backend import DjangoBackend


class DjangoAbsurd(DjangoBackend, WithSteps):
    packages = ("django-absurd", "absurd-sdk")
    app = "django_absurd"
    tasks_module = "benchmarks.project.absurd_steps"
    # Its worker would otherwise write a line for each step.
    more_settings = {"LOGGING": {"version": 1, "loggers": {"django_absurd": {"level": "WARNING"}}}}
    drain_share = 0.5
    poll_interval = 0.005

    def backend(self) -> dict[str, Any]:
        return {"BACKEND": "django_absurd.backends.AbsurdBackend"}

    def enqueue_many(self, numbers: range) -> None:
        with transaction.atomic():
            self.enqueue_each(numbers)

    def enqueue_receiver(self, number: int) -> None:
        self.tasks.receiver.enqueue(number)

    def is_receiving(self, number: int) -> bool:
        return not self._none(f"absurd.w_default WHERE event_name = '{work.topic(number)}'")

    def publish(self, number: int) -> None:
        emit_event(work.topic(number), {"by": 1})

    def stored_steps(self) -> int:
        return self._count("absurd.c_default")

    def worker_commands(self) -> list[list[str]]:
        options = [
            f"--concurrency={self.entry.threads or 1}",
            f"--poll-interval={self.poll_interval if not self.entry.steps else 0.25}",
            *([f"--batch-size={self.entry.batch_size}"] if self.entry.batch_size else []),
        ]
        return [self._manage("absurd_worker", *options)] * self.entry.processes

    def is_empty(self) -> bool:
        return self._none("absurd.r_default WHERE state IN ('pending', 'running', 'sleeping')")

    def waiting(self) -> int:
        return self._count("absurd.t_default WHERE state = 'pending'")

    def done(self) -> int:
        return self._count("absurd.t_default WHERE state = 'completed'")
