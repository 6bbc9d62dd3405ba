"""What is added to `runbus` from above: an adapter for another library's tasks, and alerts."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Protocol

from djbus.conf.schema import WorkerGroup
from djbus.store.fleet.declarations import Declared
from djbus.tasks import registry
from djbus.tasks.hooks import Hook


class Extension:
    """This one adds nothing."""

    def group_defaults(self) -> Mapping[str, Any]:
        """Values for the keys that a worker group leaves out."""
        return {}

    def has_entries(self) -> bool:
        return False

    def declarations(self, faults: list[str]) -> Iterable[Declared]:
        """Its part of the manifest. It appends a sentence for each entry that it leaves out."""
        return ()

    def banner(self, groups: Sequence[WorkerGroup]) -> Iterable[tuple[str, str]]:
        return ()

    def duties(self) -> Iterable[Callable[[], float]]:
        """Work for each scheduler. A duty gives the seconds until it should run again."""
        return ()

    def start_supervisor(self, groups: Sequence[WorkerGroup]) -> None:
        """Called in the supervisor, before it starts any child."""

    def start_child(self, role: str, group: WorkerGroup | None) -> None:
        """Called in a child, before it does any work."""

    def stop_child(self, role: str) -> None:
        """Called in a child that has drained."""


class AlertWatch(Protocol):
    def start(self) -> None: ...

    def stop(self) -> None: ...


# A scheduler calls this with whether it is part of a burst.
alert_watch: Hook[Callable[[bool], AlertWatch]] = Hook()
finder: Hook[Callable[[], Extension | None]] = Hook()


def current() -> Extension:
    """Import the project's tasks, and give the extension that they call for."""
    registry.discover()
    return finder.require()() or Extension()
