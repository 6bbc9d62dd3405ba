"""The statements that a custom engine runs in its `get_new_connection`.

PostgreSQL cannot list custom settings, so no reset can bring them back. The engine's method runs
again instead, and is handed the kept session in place of a new one, as it is by Django's pool.
"""

from typing import Any

import psycopg
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.backends.postgresql.base import DatabaseWrapper

from djbus.runtime.cleanup.messages import Raw


class _Driver:
    """Stands in for psycopg on a wrapper, and sees whether its connection is asked for a cursor."""

    def __init__(self, real: Any, raw: Raw | None) -> None:
        self._real, self.raw, self.was_used = real, raw, False

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    def connect(self, *args: Any, **kwargs: Any) -> Raw:
        raw = self.raw = self.raw or self._real.connect(*args, **kwargs)

        def cursor(*args: Any, **kwargs: Any) -> Any:
            self.was_used = True
            return type(raw).cursor(raw, *args, **kwargs)

        vars(raw)["cursor"] = cursor
        return raw


def connect(
    wrapper: BaseDatabaseWrapper, parameters: dict[str, Any], kept: Raw | None = None
) -> tuple[Any, bool]:
    """Give the engine's connection, and whether the engine may have run statements on it."""
    method = type(wrapper).get_new_connection
    if (
        not isinstance(wrapper, DatabaseWrapper)
        or method is DatabaseWrapper.get_new_connection
        or wrapper.settings_dict["OPTIONS"].get("pool")
    ):
        return method(wrapper, parameters), False
    driver = vars(wrapper)["Database"] = _Driver(wrapper.Database, kept)
    raw = None
    try:
        raw = method(wrapper, parameters)
    finally:
        del vars(wrapper)["Database"]
        if isinstance(driver.raw, psycopg.Connection):
            vars(driver.raw).pop("cursor", None)
            # The engine failed, or it connects by means of its own.
            if raw is None or (kept and raw is not kept):
                driver.raw.close()
    return raw, driver.was_used or raw is not driver.raw
