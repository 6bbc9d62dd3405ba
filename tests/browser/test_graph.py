import pytest
from playwright.sync_api import expect

from tests.browser import audit
from tests.browser.test_operator import confirm, press
from tests.dashboard import rows
from tests.dashboard.graph_rows import after, each_after

pytestmark = pytest.mark.xdist_group("browser")
_CUT_OFF = """boxes => boxes
  .filter((box) => box.scrollWidth > box.clientWidth).map((box) => box.textContent)"""


def test_graph_passes_the_audit_fits_a_phone_leads_on_and_can_be_cancelled(page):
    first = rows.job("succeeded")
    states = ("dead", "running", "retrying", "ready", "cancelled")
    fan = [job for state in states for job in each_after(first, 1 + 4 * (state == "ready"), state)]
    join = after([first, *fan], done=1, task="shop.tasks." + "very_long_name_" * 5)
    page.goto(f"/bus/jobs/{join}/?paused=1")
    assert audit.faults(page) == []

    page.set_viewport_size(audit.PHONE)
    graph = page.get_by_role("group", name="Graph")
    words = graph.locator(".bus-node > :is(b, span:not(.visually-hidden))")
    assert words.count() > 8
    assert words.evaluate_all(_CUT_OFF) == []
    graph.get_by_role("link", name=f"{fan[0]} Dead").click()
    expect(page.get_by_role("heading", name=f"Job {fan[0]}")).to_be_visible()

    press(page, "Cancel whole graph")
    confirm(page, "Cancel the 8 jobs of this graph that wait or run?", "Cancel the graph")
    expect(graph.get_by_role("link", name=f"{join} Cancelled")).to_be_visible()
