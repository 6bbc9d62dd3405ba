"""The `bus` fixture and the `bus_inline` marker.

pytest loads this wherever djbus is installed, so Django and the rest of djbus are imported only
once a test asks for them.
"""

from collections.abc import Iterator
from types import ModuleType

import pytest


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "bus_inline(raise_errors=True): run each djbus job as it is enqueued"
    )


def pytest_itemcollected(item: pytest.Item) -> None:
    """pytest-django decides from the collected tests which databases to make."""
    if item.get_closest_marker("bus_inline") and not item.get_closest_marker("django_db"):
        item.add_marker("django_db")


@pytest.fixture
def bus(db: None) -> ModuleType:
    """`djbus.testing`, with pytest-django's database: `bus.drain()`, `bus.advance("2h")`."""
    from djbus import testing

    return testing


@pytest.fixture(autouse=True)
def _bus_inline(request: pytest.FixtureRequest) -> Iterator[None]:
    if marker := request.node.get_closest_marker("bus_inline"):
        from djbus import testing

        with testing.inline(*marker.args, **marker.kwargs):
            yield
    else:
        yield
