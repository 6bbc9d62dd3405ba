"""`celery worker` and `celery beat`, which would wait at a broker that gets no more messages."""

import os
from typing import Any

import kombu

DRAIN = "DJBUS_DRAIN_BROKER"


def worker(app: Any) -> Any:
    if not os.environ.get(DRAIN):
        raise SystemExit(
            "This app's tasks are jobs of djbus, so run `manage.py runbus` in place of `celery "
            f"worker`. To run the messages that are left in the old broker, set {DRAIN}=1."
        )
    # The worker reads from the broker. Whatever its tasks send still becomes a job.
    app.amqp.Connection = kombu.Connection
    return app.subclass_with_self("celery.apps.worker:Worker")


def beat(*args: Any, **kwargs: Any) -> None:
    raise SystemExit(
        "`manage.py runbus` runs this app's schedules, so `celery beat` would fire each twice. "
        "Run only runbus."
    )
