import pytest

from tests.alerts import receivers


@pytest.fixture
def webhook():
    with receivers.Webhook() as server:
        yield server
        server.shutdown()


@pytest.fixture
def told():
    receivers.told.clear()
    receivers.gate.clear()
    yield receivers.told
    receivers.gate.set()
