from typing import Any, ClassVar

from django.db import transaction

from benchmarks.contenders.djbus import Djbus


class CeleryOnDjbus(Djbus):
    """The tasks of `CeleryOnRedis`, in an app of djbus's class."""

    packages = ("djbus", "celery")
    more_settings: ClassVar[dict[str, Any]] = {"WITH_CELERY": True}

    def enqueue_each(self, numbers: range) -> None:
        task = self.tasks.app.tasks[self.entry.task]
        for number in numbers:
            task.delay(number)

    def enqueue_many(self, numbers: range) -> None:
        with transaction.atomic():
            self.enqueue_each(numbers)
