"""The app that takes the place of `celery.Celery`."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import celery

from djbus.contrib.celery import commands, declarations, execution, sending

declarations.CeleryTask.attempt_class = execution.CeleryAttempt


class Celery(celery.Celery):
    """A Celery app whose messages are jobs, which `runbus` runs: `app = Celery("shop")`."""

    amqp_cls = sending.AMQP
    Worker = property(commands.worker)
    Beat = staticmethod(commands.beat)

    def on_init(self) -> None:
        declarations.add_app(self)

    def producer_or_acquire(self, producer: Any = None) -> AbstractContextManager[Any]:
        return nullcontext(producer or self.amqp.producer)
