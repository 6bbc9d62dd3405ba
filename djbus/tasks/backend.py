"""`djbus.Backend`, for the `TASKS` setting."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from djbus import compat, conf
from djbus.conf import values
from djbus.conf.schema import Settings
from djbus.tasks import results
from djbus.tasks.adoption import adopt, as_own
from djbus.tasks.definition import AnyTask, OwnTask
from djbus.tasks.django_task import DjangoTask
from djbus.tasks.enqueueing import single


class Backend(compat.BaseTaskBackend):
    """Stores jobs in PostgreSQL: `TASKS = {"default": {"BACKEND": "djbus.Backend"}}`.

    It is built while apps load and once for each thread, so it holds no connection.
    """

    task_class = DjangoTask
    supports_defer = True
    supports_async_task = True
    supports_get_result = True
    supports_priority = True
    # Validating once is enough: a task is frozen, and a new `TASKS` makes a new backend.
    _last_valid: tuple[AnyTask, Settings, OwnTask] | None = None

    def __init__(self, alias: str, params: dict[str, Any]) -> None:
        # Django allows only "default" where QUEUES is absent, and splits a string into letters.
        queues = params.get("QUEUES") or []
        listed = values.split(queues) if isinstance(queues, str) else queues
        super().__init__(alias, {**params, "QUEUES": listed})

    def validate_task(self, task: AnyTask) -> None:
        priority: object = task.priority
        if not isinstance(priority, int | float) or not -100 <= priority <= 100 or priority % 1:
            raise compat.InvalidTask(
                f"priority must be a whole number between -100 and 100. "
                f"It is {values.brief(priority)}."
            )
        if not isinstance(task.run_after, datetime | None):
            raise compat.InvalidTask(
                f"run_after {values.refusal('a datetime', task.run_after)}. "
                "For a duration, use djbus.task and .using(delay=...)."
            )
        try:
            values.name(task.queue_name)
        except ValueError as error:
            raise compat.InvalidTask(f"queue_name {error}.") from None
        super().validate_task(as_own(task))

    def enqueue(
        self, task: AnyTask, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> "compat.TaskResult[Any, Any]":
        last, settings = self._last_valid, conf.current()
        if last is None or last[0] is not task or last[1] is not settings:
            last = self._last_valid = task, settings, self.accept(task)
        return single.enqueue(last[2], args, kwargs)

    def accept(self, task: AnyTask) -> OwnTask:
        """Validate a task, and give it with all the options that apply to it."""
        self.validate_task(task)
        own = adopt(task)
        if own.unconfigured:
            self.validate_task(own.original)
        return own

    def get_result(self, result_id: str) -> results.Result:
        return results.load(result_id)


results.backend_class.register(Backend)
