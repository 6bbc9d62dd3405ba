import pytest

from djbus.streams import hub
from tests.streams.client import Browser
from tests.support.asgi import serving_asgi
from tests.support.waiting import wait_for


@pytest.fixture
def brief_hub(monkeypatch):
    """So that no test meets the hub, and the settings, of another."""
    monkeypatch.setattr(hub, "_LINGER", 0.01)
    yield
    wait_for(lambda: not hub._running)


@pytest.fixture
def connect(transactional_db, settings, brief_hub):
    """Opens a stream on a real ASGI server, which learns of messages by notification alone."""
    settings.ALLOWED_HOSTS = ["127.0.0.1", "testserver"]
    settings.DJBUS = {"POLL": 300}
    browsers = []

    def open_one(url, headers=None):
        browsers.append(Browser(origin, url, headers))
        return browsers[-1]

    with serving_asgi() as origin:
        yield open_one
        for browser in browsers:
            browser.close()
