"""The app that takes the place of `celery.Celery`."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import celery

from djbus.contrib.celery import commands, declarations, execution, sending

declarations.CeleryTask.attempt_class = execution.CeleryAttempt


class Celery(celery.Celery):
    """A Celery app whose messages are jobs, which `runbus` runs: `app = Celery("shop")`."""

    amqp_cls = sending.AMQP
    control_cls = "djbus.contrib.celery.results.revoking:Control"
    Worker = property(commands.worker)
    Beat = staticmethod(commands.beat)

    def on_init(self) -> None:
        declarations.add_app(self)

    def send_task(self, *args: Any, **options: Any) -> Any:
        # A task whose id is known beforehand may have been revoked already.
        return super().send_task(*args, **{**options, "was_named": bool(options.get("task_id"))})

    def _get_backend(self) -> Any:
        # The app is made before Django can load models.
        from djbus.contrib.celery.results.backend import backend_for

        return backend_for(self, super()._get_backend)

    def producer_or_acquire(self, producer: Any = None) -> AbstractContextManager[Any]:
        return nullcontext(producer or self.amqp.producer)
