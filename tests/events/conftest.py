import inspect

import pytest

import djbus
from djbus.db.caller import Caller
from djbus.events.subscribers import KIND
from djbus.runtime import manifest
from djbus.store.fleet.declarations import Declared
from djbus.tasks import registry


@pytest.fixture
def subscribe():
    """`subscribe(name, *patterns, **options)` lasts for one test. `.func.got` lists its events."""
    made = []

    def declare(name, *patterns, then=lambda event: None, **options):
        def handler(received):
            handler.got.append(received)
            return then(received)

        async def coroutine(received):
            coroutine.got.append(received)
            return await then(received)

        function = coroutine if inspect.iscoroutinefunction(then) else handler
        function.got = []
        function.__name__ = function.__qualname__ = f"handler_{len(made)}"
        made.append(djbus.subscribe(*patterns, name=name, **options)(function))
        return made[-1]

    yield declare
    for subscriber in made:
        registry.forget(subscriber)


@pytest.fixture
def register():
    """Has another project's runbus declare these subscribers, and takes them from this code."""

    def declare(*subscribers):
        declared = [Declared(KIND, one.name, one.definition()) for one in subscribers]
        manifest.declare(Caller(), "elsewhere", "", 600, declared)
        for subscriber in subscribers:
            registry.forget(subscriber)

    return declare
