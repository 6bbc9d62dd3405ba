import pytest

from djbus.events import routes, subscribers
from tests.dashboard.visitor import EVERYTHING, staff


@pytest.fixture(autouse=True)
def no_own_subscribers(monkeypatch):
    """Those of other tests' modules would be listed, and get events."""
    monkeypatch.setattr(subscribers, "declared", list)
    monkeypatch.setattr(routes, "_table", None)


@pytest.fixture
def ana(db):
    """An operator with every permission."""
    return staff(*EVERYTHING, name="ana")
