from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from djbus.insight.search import scan
from tests.dashboard import rows

pytestmark = pytest.mark.xdist_group("browser")


def test_a_search_goes_on_by_itself_and_keeps_what_it_found(page, monkeypatch):
    monkeypatch.setattr(scan, "MOST_JOBS", 3)
    rows.job("dead", kwargs={"order_id": 17})
    rows.jobs(12, "succeeded", kwargs={"order_id": 3})
    rows.job("succeeded", kwargs={"order_id": 17})

    page.goto("/bus/jobs/")
    page.get_by_label("Id, task or argument").fill("order_id=17")
    page.keyboard.press("Enter")

    expect(page.locator(".bus-call")).to_have_text(["send(order_id=17)"] * 2)
    expect(page.locator("#bus-progress")).to_have_count(0)

    zone = page.evaluate("Intl.DateTimeFormat().resolvedOptions().timeZone")
    page.get_by_label("Enqueued since").fill("yesterday")
    page.keyboard.press("Enter")
    page.wait_for_url(lambda url: urlencode({"zone": zone}) in url)
    expect(page.get_by_label("Time zone")).to_have_value(zone)
