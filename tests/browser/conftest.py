import os
import warnings

import pytest
from django.db import connections
from playwright.sync_api import expect, sync_playwright

from scripts import chromium
from tests.browser.server import serving
from tests.dashboard.conftest import no_own_subscribers  # noqa: F401
from tests.support.waiting import PATIENCE

NO_BROWSER = "THE BROWSER TESTS DID NOT RUN: there is no Chromium on PATH."
WATCH_POLICY = """
document.addEventListener("securitypolicyviolation", (event) => {
  reportError(new Error(`${event.violatedDirective} refused ${event.blockedURI} on ${location}`));
});
"""


@pytest.fixture(scope="package")
def executable():
    if not chromium.find():
        if os.environ.get("CI"):
            pytest.fail(NO_BROWSER, pytrace=False)
        warnings.warn(NO_BROWSER, stacklevel=1)
        pytest.skip(NO_BROWSER)


@pytest.fixture(scope="package")
def browser(executable, django_db_setup):
    """Its event loop occupies this thread, so it must end before any other package's tests."""
    expect.set_options(timeout=PATIENCE * 1000)
    with pytest.MonkeyPatch.context() as patch, sync_playwright() as playwright:
        patch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "1")
        with chromium.launch(playwright) as browser:
            yield browser
        # Under an event loop Django keeps other connections, which nothing could reach later.
        connections.close_all()


@pytest.fixture
def origin(transactional_db, settings):
    settings.ALLOWED_HOSTS = ["127.0.0.1"]
    with serving() as origin:
        yield origin


@pytest.fixture
def errors():
    """Script errors and violations of the policy. Any that is left fails the test."""
    errors = []
    yield errors
    assert errors == []


@pytest.fixture
def page(browser, origin, errors, django_user_model, client, settings):
    """An operator's tab."""
    client.force_login(django_user_model.objects.create_superuser("ana"))
    session = client.cookies[settings.SESSION_COOKIE_NAME]
    with browser.new_context(
        base_url=origin, viewport={"width": 1400, "height": 900}, timezone_id="Asia/Tokyo"
    ) as context:
        context.add_cookies([{"name": session.key, "value": session.value, "url": origin}])
        context.add_init_script(WATCH_POLICY)
        context.set_default_timeout(PATIENCE * 1000)
        page = context.new_page()
        page.on("pageerror", lambda error: errors.append(error.message))
        yield page
