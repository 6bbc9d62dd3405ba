"""WCAG 2.2 AA, no sideways scrolling and, through the `page` fixture, `default-src 'self'`."""

from urllib.parse import urlsplit

import pytest
from django.urls import resolve
from playwright.sync_api import expect

from djbus import actions, urls
from tests.browser import audit, scene, tour
from tests.dashboard import event_rows, rows

pytestmark = pytest.mark.xdist_group("browser")
ROUTES = {pattern.name for pattern in urls.urlpatterns}
NOT_PAGES = {"asset", "stream", "metrics", "livez", "readyz", "api", "api_call", "mcp"}
# The dialogs that are left out have the markup of one of these.
QUESTIONS = {*actions.ON_JOBS, "pause", "delete", "release", "delivery_reroute"}
QUESTIONS -= {"stop", "cancel_graph"}


def take(stops, page):
    """The names of the stops, and their routes."""
    names, routes, faults = set(), set(), []
    for name in stops:
        names.add(name)
        routes.add(resolve(urlsplit(page.url).path).url_name)
        faults += [f"{name}, {fault}" for fault in audit.faults(page)]
    assert not faults, "\n".join(faults)
    return names, routes


def test_every_route_passes_when_empty(page):
    _, routes = take(tour.empty(page), page)
    assert routes == ROUTES - NOT_PAGES


def test_every_page_and_dialog_passes_when_full(page, runbus, monkeypatch):
    jobs = scene.fill(runbus)
    event_rows.into_outbox(monkeypatch, "orders.paid", scene.LONG_KEY, at=rows.ago(minutes=3))
    names, routes = take(tour.full(page, jobs), page)
    assert routes == ROUTES - NOT_PAGES - {"action"}
    # Only an empty queue can be deleted, so that dialog is on the other tour.
    assert names >= {f"dialog-{name}" for name in QUESTIONS - {"delete"}}


def test_processes_fit_beside_the_sidebar_on_a_laptop(page):
    rows.process(revision="3f9c2ab71d04", memory=250 * 2**20)
    page.set_viewport_size({"width": 1280, "height": 800})
    page.goto("/bus/processes/?paused=1")
    expect(page.locator("#table-processtable thead")).to_be_visible()
    assert audit.out_of_view(page) == []


def test_the_audit_and_the_policy_notice_faults(page, errors):
    page.goto("/bus/?paused=1")
    page.locator("#bus-live").evaluate(
        """live => {
          live.innerHTML = '<button class="bus-button"></button><p style="color: red">.</p>';
          live.insertAdjacentHTML("beforeend", "<p>Plain</p><p>Dark</p><p>Pale</p>");
          live.children[3].style.color = "#222";
          live.children[4].style.color = "#ddd";
          live.style.width = live.children[0].style.width = "600px";
        }"""
    )
    found = "\n".join(audit.faults(page))
    assert "light: button-name" in found
    assert "light: color-contrast" in found
    assert "dark: color-contrast" in found
    assert "phone: HTML scrolls" in found
    assert "phone:  is cut off" in found
    assert "style-src" in errors.pop()
