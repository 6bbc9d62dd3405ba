"""How a module calls code that is built on top of it, and that it therefore cannot import."""

from importlib import import_module
from typing import Generic, TypeVar

T = TypeVar("T")


class Hook(Generic[T]):
    """A place that a lower module declares, and that a higher one fills with `register`.

    `current` is the latest value, or None. It is a plain attribute, cheap to read for every job.
    A hook that may be needed before the apps are ready names the module that registers it.
    """

    def __init__(self, provider: str | None = None) -> None:
        self.current: T | None = None
        self._provider = provider
        self._registered: list[T] = []

    def register(self, value: T) -> None:
        self._registered.append(value)
        self.current = value

    def unregister(self, value: T) -> None:
        self._registered.remove(value)
        self.current = self._registered[-1] if self._registered else None

    def require(self) -> T:
        if self.current is None and self._provider:
            import_module(self._provider)
        assert self.current is not None, 'Add "djbus" to INSTALLED_APPS.'
        return self.current
