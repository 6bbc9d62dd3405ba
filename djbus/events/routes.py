"""Who gets an event: the subscribers of this code, and those that a running bus has registered."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache, cached_property
from typing import Any

from djbus import conf
from djbus.db import Call, Link
from djbus.events import subscribers
from djbus.events.subscribers import Subscriber
from djbus.events.topics import Matcher
from djbus.exceptions import PayloadError
from djbus.store.fleet.declarations import Declared
from djbus.store.rows import JobRow
from djbus.tasks import registry
from djbus.tasks.enqueueing.single import RowBuilder
from djbus.tasks.reporting import job_secrets
from djbus.tasks.serialization.tags import Event

# A delivery with this payload reads its event's, so that a payload is stored only once.
BY_REFERENCE = ""


class Route:
    """The way to one subscriber. It `is_omitted` if no running bus declares it any longer."""

    def __init__(
        self, subscriber: Subscriber, paths: Sequence[str], *, is_omitted: bool = False
    ) -> None:
        self.subscriber, self.name = subscriber, subscriber.name
        self.paths, self.is_omitted = paths, is_omitted
        self.former_names = [one for one in (*subscriber.aliases, *paths) if one != self.name]

    @classmethod
    def of(cls, name: str, definition: Mapping[str, Any]) -> "Route":
        subscriber = subscribers.from_definition(name, definition)
        return cls(subscriber, definition.get("paths", ()), is_omitted="omitted" in definition)

    def definition(self) -> dict[str, Any]:
        return {**self.subscriber.definition(), **({"paths": self.paths} if self.paths else {})}

    def succeeds(self, former: "Route") -> bool:
        """Whether it is `former` renamed. On another queue, that may be another project's."""
        is_same_queue = former.subscriber.queue_name == self.subscriber.queue_name
        return former.name in self.subscriber.aliases or is_same_queue

    @cached_property
    def _builder(self) -> RowBuilder:
        return RowBuilder(self.subscriber, conf.current(), self.subscriber)

    @property
    def reads_event(self) -> bool:
        return not self._builder.is_plain

    def build(self, event: Event, labels: Mapping[str, str] | None) -> JobRow:
        """Raises PayloadError if a template of the subscriber does not fit the event."""
        try:
            return self._builder.complete(BY_REFERENCE, (event,), {}, labels)
        except PayloadError as error:
            if scrub := job_secrets.of_events(event):
                raise PayloadError(scrub(str(error))) from None
            raise

    def bare(self, labels: str | None) -> JobRow:
        return JobRow(self._builder.template, BY_REFERENCE, labels)


def distinct(found: Iterable[Route]) -> list[Route]:
    """Keep the last route of each name, and a rename's new name unless it was rolled back."""
    by_name = {route.name: route for route in found}
    for route in list(by_name.values()):
        for name in route.former_names:
            if route.name in by_name and (former := by_name.get(name)) and route.succeeds(former):
                del by_name[route.name if route.is_omitted and not former.is_omitted else name]
    return list(by_name.values())


def _own() -> list[Route]:
    paths = subscribers.other_paths()
    return [Route(one, paths.get(one.name, ())) for one in subscribers.declared()]


class Table:
    """All routes. `digest` is that of the registered subscribers, which `publish` checks."""

    def __init__(self, digest: str, registered: Mapping[str, Mapping[str, Any]]) -> None:
        self.digest, self.registered = digest, registered
        self.built_for = (registry.revision(), conf.current())
        self.own = {route.name: route for route in _own()}
        self._others = {name: Route.of(name, one) for name, one in registered.items()}
        everyone = [*self._others.values(), *self.own.values()]
        self._matcher = Matcher((route, route.subscriber.patterns) for route in everyone)

    def match(self, topic: str) -> list[Route]:
        """If a subscriber is both registered and in this code, this code's options count."""
        return distinct(self._matcher.match(topic))

    def named(self, name: str) -> Route | None:
        """Find a route, following a rename: an operator's code may be older than the workers'."""
        everyone = [*self.own.values(), *self._others.values()]
        found = distinct(one for one in everyone if name in (one.name, *one.former_names))
        return min(found, key=lambda route: route.name != name, default=None)


_table: Table | None = None
_discover_once = cache(registry.discover)


def current() -> Table:
    global _table
    _discover_once()
    if _table is None:
        _table = Table("", {})
    elif _table.built_for != (registry.revision(), conf.current()):
        _table = Table(_table.digest, _table.registered)
    return _table


def refresh(link: Link) -> Table:
    global _table
    _discover_once()
    [[(digest, registered)]] = link.run(Call("subscribers_in_force"))
    _table = table = Table(digest, registered or {})
    return table


def declarations() -> Iterator[Declared]:
    return (Declared(subscribers.KIND, route.name, route.definition()) for route in _own())
