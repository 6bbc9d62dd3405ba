"""A subscriber's backend, where `TASKS` names one that is not djbus's."""

from typing import Any

from asgiref.sync import sync_to_async

from djbus import compat
from djbus.tasks import results


class OtherBackend:
    """Deliveries are in PostgreSQL all the same, and Django asks the backend to refresh one."""

    def __init__(self, backend: compat.BaseTaskBackend) -> None:
        self._backend = backend

    def __getattr__(self, name: str) -> Any:
        return getattr(self._backend, name)

    def get_result(self, result_id: str) -> "compat.TaskResult[..., Any]":
        # Django's backends make ids with letters in them.
        is_delivery = str(result_id).isdecimal()
        return results.load(result_id) if is_delivery else self._backend.get_result(result_id)

    async def aget_result(self, result_id: str) -> "compat.TaskResult[..., Any]":
        return await sync_to_async(self.get_result)(result_id)
