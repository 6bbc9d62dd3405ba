"""Streams in a real browser: through htmx, in the progress bar, and on the dashboard."""

from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import urlsplit

import pytest
from django.utils.safestring import mark_safe
from playwright.sync_api import expect

import djbus
from djbus import testing
from scripts.devdb.ports import free_port
from tests.browser.audit import faults
from tests.project.tasks import noop
from tests.streams.conftest import brief_hub  # noqa: F401
from tests.support.asgi import serving_asgi
from tests.support.waiting import PATIENCE, wait_for

pytestmark = [
    pytest.mark.xdist_group("browser"),
    pytest.mark.urls("tests.streams.urls"),
    pytest.mark.usefixtures("brief_hub"),
]
order = djbus.stream("order", 7)
NOTE_MARKS = """
    document.addEventListener("htmx:sseOpen", ({ detail }) => {
      detail.source.addEventListener("djbus-mark", (event) => (window.mark = event.lastEventId));
    });
"""
# The swap has not settled yet, so htmx takes its target for a changed element.
PROCESS_AT_EACH_MESSAGE = """() => {
    const connect = htmx.createEventSource;
    window.connections = 0;
    htmx.createEventSource = (url) => (connections++, connect(url));
    document.addEventListener("htmx:sseMessage", () => htmx.process(document.body));
}"""
LIST_CARTS = """
    const list = document.querySelector("ul");
    new EventSource(list.dataset.url).addEventListener("cart", ({ data }) => {
      list.appendChild(document.createElement("li")).textContent = JSON.parse(data).text;
    });
"""


def refuse_one_request(port):
    """As a proxy does while the server behind it restarts."""

    class BadGateway(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(502)

    with HTTPServer(("127.0.0.1", port), BadGateway) as server:
        server.timeout = PATIENCE
        server.handle_request()


def test_htmx_misses_and_doubles_nothing_across_an_error_page(page):
    with serving_asgi() as origin:
        page.goto(f"{origin}/htmx/")
        order.send(mark_safe("<li>one</li>"))
        expect(page.locator("li")).to_have_text(["one"])
    order.send(mark_safe("<li>two</li>"))
    port = urlsplit(origin).port
    refuse_one_request(port)
    with serving_asgi(port):
        order.send(mark_safe("<li>three</li>"))
        expect(page.locator("li")).to_have_text(["one", "two", "three"])


def test_quiet_page_is_not_reloaded_by_an_error_page(page):
    with serving_asgi() as origin:
        page.goto(f"{origin}/htmx/")
        order.send(mark_safe("<li>one</li>"))
        expect(page.locator("li")).to_have_text(["one"])
        page.evaluate(NOTE_MARKS)
    djbus.stream("elsewhere").send("news")
    with serving_asgi(port := urlsplit(origin).port):
        wait_for(lambda: page.evaluate("window.mark") == "2")
    testing.advance(3600)
    refuse_one_request(port)
    with serving_asgi(port):
        order.send(mark_safe("<li>two</li>"))
        expect(page.locator("li")).to_have_text(["one", "two"])


def test_htmx_doubles_nothing_when_it_processes_the_page_again_or_goes_back_to_it(page):
    with serving_asgi() as origin:
        page.goto(f"{origin}/htmx/")
        order.send(mark_safe("<li>one</li>"))
        expect(page.locator("li")).to_have_text(["one"])
        page.evaluate(PROCESS_AT_EACH_MESSAGE)
        order.send(mark_safe("<li>two</li>"))
        expect(page.locator("li")).to_have_text(["one", "two"])
        order.send(mark_safe('<li sse-swap="note" hx-swap="beforeend">three</li>'))
        expect(page.locator("li")).to_have_text(["one", "two", "three"])
        expect(page.locator(".htmx-added")).to_have_count(0)
        for mark in "!?":
            order.send(mark, event="note")
        expect(page.locator("li")).to_have_text(["one", "two", "three!?"])
        assert page.evaluate("connections") == 0
        page.get_by_role("link").click()
        expect(page.locator("li")).to_have_count(0)
        order.send(mark_safe("<li>four</li>"))
        page.go_back()
        expect(page.locator("li")).to_have_text(["one", "two", "three!?", "four"])


def test_plain_event_source_misses_and_doubles_nothing_across_a_restart(page):
    with serving_asgi() as origin:
        page.goto(f"{origin}/plain/")
        order.send({"text": "<one>"}, event="cart")
        page.evaluate(LIST_CARTS)
        expect(page.locator("li")).to_have_text(["<one>"])
    order.send({"text": "two"}, event="cart")
    with serving_asgi(urlsplit(origin).port):
        order.send({"text": "three"}, event="cart")
        expect(page.locator("li")).to_have_text(["<one>", "two", "three"])


def test_page_that_was_away_too_long_reloads(page):
    with serving_asgi() as origin:
        page.goto(f"{origin}/htmx/")
        order.send(mark_safe("<li>old</li>"))
        expect(page.locator("li")).to_have_text(["old"])
    order.send(mark_safe("<li>missed</li>"))
    testing.advance(3600)
    with serving_asgi(urlsplit(origin).port):
        expect(page.locator("li")).to_have_count(0)


def test_progress_bar_works_under_wsgi_and_a_strict_policy(page):
    job = noop.enqueue()
    djbus.stream(job).send(mark_safe("<em>sent before the page</em>"))
    page.goto(f"/bar/?job={job.id}")
    expect(page.get_by_role("status")).to_have_text("Waiting")
    testing.drain()
    expect(page.get_by_role("status")).to_have_text("Done")
    assert page.locator("progress").evaluate("bar => bar.position") == 1
    expect(page.locator("em")).to_have_text("sent before the page")


def test_plain_text_stays_text_and_an_expired_address_reloads_the_page(page, settings):
    text, job = "<em>a & b</em>", noop.enqueue()
    djbus.stream(job).send(text)
    page.goto(f"/bar/?job={job.id}")
    expect(page.locator("djbus-progress > div")).to_have_text(text)
    settings.DJBUS = {"STREAMS": {"expires": 1}}
    page.goto("/htmx/")
    settings.DJBUS = {}
    page.wait_for_event("load")
    order.send(text)
    expect(page.locator("ul")).to_have_text(text)


def test_progress_bar_that_was_away_too_long_has_its_page_reloaded(page):
    job = noop.using(delay=86_400).enqueue()
    djbus.stream(job).send(mark_safe("<em>old</em>"))
    with serving_asgi() as origin:
        page.goto(f"{origin}/bar/?job={job.id}")
        expect(page.locator("em")).to_have_text("old")
    djbus.stream(job).send(mark_safe("<em>missed</em>"))
    testing.advance(3600)
    with serving_asgi(urlsplit(origin).port):
        expect(page.locator("em")).to_have_count(0)
        expect(page.get_by_role("status")).to_have_text("Waiting")


@pytest.mark.parametrize("kind", ["jobs", "batches"])
def test_dashboard_follows_a_job_or_a_batch_without_its_timer(page, kind):
    page.add_init_script("window.setInterval = () => {}")
    with djbus.batch() as batch:
        job = noop.enqueue()
    with serving_asgi() as origin:
        page.goto(f"{origin}/bus/{kind}/{job.id if kind == 'jobs' else batch.id}/")
        testing.drain()
        expect(page.locator(".bus-lead")).to_contain_text("Succeeded")


def test_shop_exports_its_orders_across_a_restart_of_the_server(page, site, empty_database):
    database = empty_database()
    shop = site(
        startup="from example_project.settings import *\n"
        f"DATABASES = {{'default': {database!r}}}\n"
        "DJBUS = {'MIDDLEWARE': DJBUS['MIDDLEWARE']}"
    )
    shop.manage("migrate")
    port = free_port()

    def serve():
        server = shop.start("-m", "uvicorn", "example_project.asgi:application", "--port", port)
        wait_for(lambda: "Uvicorn running" in server.log)
        return server

    shop.runbus("--only=workers")
    server = serve()
    page.goto(f"http://127.0.0.1:{port}/")
    page.get_by_role("button", name="Export").click()
    expect(page.get_by_role("status")).to_contain_text("Writing part")
    assert page.locator("progress").evaluate("bar => bar.position") < 1
    server.kill()
    serve()
    expect(page.get_by_role("status")).to_have_text("Done")
    assert faults(page) == []
    with page.expect_download() as download:
        page.get_by_role("link", name="Download orders.csv").click()
    assert download.value.path().read_text().startswith("id,quantity,total,status")


def test_only_the_tab_that_caused_a_message_goes_without_it(page):
    post = (
        "text => fetch('/say/', {method: 'POST', body: new URLSearchParams({text})}).then(() => 1)"
    )
    ajax = "text => htmx.ajax('POST', '/say/', {values: {text}, swap: 'none'})"
    other = page.context.new_page()
    with serving_asgi() as origin:
        # Both tabs have the very same HTML, as from a cache.
        html = page.goto(f"{origin}/htmx/").text()
        other.route("**/htmx/", lambda route: route.fulfill(body=html, content_type="text/html"))
        other.goto(f"{origin}/htmx/")
        page.evaluate(ajax, "htmx")
        page.evaluate(post, "fetch")
        other.evaluate(post, "reply")
        expect(page.locator("li")).to_have_text(["reply"])
        expect(other.locator("li")).to_have_text(["htmx", "fetch"])
        page.evaluate(post, "late")
    other.close()
    order.send(mark_safe("<li>missed</li>"))
    refuse_one_request(port := urlsplit(origin).port)
    with serving_asgi(port):
        expect(page.locator("li")).to_have_text(["reply", "missed"])
