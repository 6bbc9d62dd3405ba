"""The attributes of a Django connection: execute wrappers, the query log, a tenant and the like."""

import contextlib
import copy
import functools
from collections import deque
from collections.abc import Iterator
from typing import Any

from django.db.backends.base.base import BaseDatabaseWrapper
from django.utils.functional import cached_property

_CACHED = (cached_property, functools.cached_property)


class WrapperState:
    """Takes note of a wrapper's attributes, and brings them back."""

    def __init__(self, wrapper: BaseDatabaseWrapper) -> None:
        self._wrapper, self._live = wrapper, vars(wrapper)
        # A database in memory would end with its connection.
        self.keeps_connection: bool = getattr(wrapper, "is_in_memory_db", bool)()
        self._containers = [
            name for name, value in self._live.items() if type(value) in (list, deque, set)
        ]
        self._first: dict[str, Any] = self.take() | {"connection": None}
        self._cached = {
            name
            for base in type(wrapper).__mro__
            for name, value in vars(base).items()
            if isinstance(value, _CACHED)
        }

    def take(self) -> dict[str, Any]:
        return self._live | {name: copy.copy(self._live.get(name)) for name in self._containers}

    def is_intact(self) -> bool:
        try:
            return self._live == self._first
        except Exception:  # noqa: BLE001
            # A job may have set a value that refuses to be compared.
            return False

    def restore(self) -> None:
        if self.is_intact():
            return
        live, first = self._live, self._first
        if "schema_name" in first and live.get("schema_name") != first["schema_name"]:
            # django-tenants also has the schema in its settings, and content types cached by it.
            getattr(self._wrapper, "set_schema_to_public", bool)()
        if self.keeps_connection:
            first.update(connection=live["connection"], autocommit=live["autocommit"])
        for name in live.keys() - first.keys():
            if name in self._cached:
                first[name] = live[name]
            else:
                del live[name]
        live.update(first)
        for name in self._containers:
            live[name] = first[name].copy()

    @contextlib.contextmanager
    def set_aside(self) -> Iterator[None]:
        """Within this block the wrapper is as new, but connected."""
        attributes = self.take()
        for name in self._containers:
            self._live[name] = self._first[name].copy()
        self._live.update(
            {name: one for name, one in self._first.items() if name not in self._containers},
            connection=attributes["connection"],
            autocommit=attributes["autocommit"],
        )
        try:
            yield
        finally:
            self._live.update(attributes)
