from urllib.parse import parse_qs, urlsplit

import pytest
from django.contrib.sessions.models import Session
from playwright.sync_api import expect

import djbus
from djbus.insight.base.paging import PAGE_SIZE
from djbus.models import Job
from tests.dashboard import rows as stored
from tests.project.tasks import noop

pytestmark = pytest.mark.xdist_group("browser")
# An answer may send the tab elsewhere at any moment. So the count outlives the document, and is
# shown where a locator can read it: that waits out a navigation, where `evaluate` would raise.
COUNT_REQUESTS = """
const count = (more) => {
  sessionStorage.requests = Number(sessionStorage.requests ?? 0) + more;
  document.documentElement.dataset.requests = sessionStorage.requests;
};
document.addEventListener("DOMContentLoaded", () => count(0));
document.addEventListener("htmx:beforeRequest", () => count(1));
"""
REFRESH_TO_THE_END = """new Promise((done) => {
  document.addEventListener("htmx:afterRequest", () => done());
  htmx.trigger("#bus-live", "bus:refresh");
})"""
SET_HIDDEN = """(value) => {
  Object.defineProperty(document, "hidden", { value, configurable: true });
  document.dispatchEvent(new Event("visibilitychange"));
}"""


@pytest.fixture(autouse=True)
def _still_clock(page):
    page.clock.install(time=0)
    page.clock.pause_at(3600)
    page.add_init_script(COUNT_REQUESTS)


def requests(page):
    return int(page.locator("html[data-requests]").get_attribute("data-requests"))


def tick(page):
    """Lets five seconds pass, and gives the number of requests that the page began."""
    before = requests(page)
    page.clock.run_for(5000)
    return requests(page) - before


def test_a_refresh_keeps_the_operators_place(page):
    djbus.enqueue_many(
        djbus.job(noop.using(queue_name=queue))
        for queue in ["mail"] * (2 * PAGE_SIZE + 1) + ["other"] * 3
    )
    page.goto("/bus/jobs/?state=ready&queue=mail&page=2")
    rows = page.locator("tr[id^=job-]")
    ids = "rows => rows.map(row => row.id)"
    listed, row = rows.evaluate_all(ids), rows.nth(PAGE_SIZE - 5)
    row.get_by_role("checkbox").check()
    row.get_by_role("button", name="Details").click()
    row.get_by_role("button", name="Cancel").focus()
    scrolled = page.evaluate("scrollY")
    assert scrolled > 0

    noop.using(queue_name="mail", delay=3600).enqueue()
    assert tick(page) == 1
    expect(page.get_by_role("link", name="Scheduled 1")).to_be_attached()
    assert rows.evaluate_all(ids) == listed
    assert page.evaluate("scrollY") == scrolled
    expect(page.get_by_role("textbox", name="Queue", exact=True)).to_have_value("mail")
    expect(row.get_by_role("checkbox")).to_be_checked()
    expect(page.locator("[data-selected]")).to_have_text("1")
    expect(row.get_by_role("button", name="Cancel")).to_be_focused()
    expect(page.locator(".bus-details:visible")).to_have_count(1)

    page.reload()
    expect(row.get_by_role("button", name="Details")).to_have_attribute("aria-expanded", "true")


def test_ticks_stay_as_new_jobs_arrive_and_through_an_action_on_another_row(page):
    ticked, other = (noop.using(delay=3600).enqueue() for _ in range(2))
    page.goto("/bus/jobs/")
    box = page.get_by_label(f"Select job {ticked.id}", exact=True)
    box.check()
    page.get_by_role("button", name=f"Run now job {other.id}").click()
    expect(page.locator(f"#job-{other.id} .bus-badge")).to_have_text("Ready")
    expect(box).to_be_checked()

    djbus.enqueue_many(djbus.job(noop) for _ in range(PAGE_SIZE))
    page.evaluate(REFRESH_TO_THE_END)
    expect(box).to_be_checked()
    expect(page.locator("#bus-freshness")).to_contain_text("Held while you work")

    page.get_by_role("button", name=f"Cancel job {other.id}", exact=True).click()
    page.get_by_role("dialog").locator(".bus-primary, .bus-danger").click()
    expect(page.locator("tr[id^=job-]")).to_have_count(PAGE_SIZE + 1)
    expect(box).to_be_checked()
    page.get_by_role("button", name=f"Cancel job {ticked.id}", exact=True).click()
    page.get_by_role("dialog").locator("[data-close]").click()

    page.get_by_role("button", name="Run now the selected jobs").click()
    page.get_by_role("dialog").locator(".bus-primary").click()
    expect(page.locator("tr[id^=job-]")).to_have_count(PAGE_SIZE)
    expect(page.locator("[data-selected]")).to_have_text("0")


def test_a_moving_pointer_holds_the_rows_and_a_resting_one_only_its_button(page):
    job = noop.using(delay=3600).enqueue()
    djbus.enqueue_many(djbus.job(noop) for _ in range(20))
    page.goto("/bus/jobs/")
    row = page.locator(f"#job-{job.id}")
    row.get_by_role("button", name="Run now").click()
    expect(row.locator(".bus-badge")).to_have_text("Ready")

    cancel = row.get_by_role("button", name="Cancel")
    page.clock.run_for(4000)
    cancel.hover()
    place, before = cancel.bounding_box()["y"], requests(page)
    page.clock.run_for(1000)
    assert requests(page) == before

    djbus.enqueue_many(djbus.job(noop) for _ in range(2))
    assert tick(page) == 1
    expect(page.locator("tr[id^=job-]")).to_have_count(23)
    assert cancel.bounding_box()["y"] == pytest.approx(place, abs=1)

    djbus.cancel(job.id)
    assert tick(page) == 1
    expect(row.locator(".bus-badge")).to_have_text("Cancelled")


def test_a_dialog_keeps_its_text_until_the_server_has_it(page):
    job = stored.job("dead")
    page.goto("/bus/dlq/")
    page.get_by_role("button", name=f"Edit and redrive job {job}").click()
    dialog = page.get_by_role("dialog")
    field, save = dialog.get_by_label("Arguments"), dialog.locator(".bus-primary")
    typed = '{"args": ["typed"], "kwargs": {}}'
    field.fill(typed)
    for fault in (
        lambda route: route.abort(),
        lambda route: route.fulfill(status=502, body="Bad gateway"),
        lambda route: route.fulfill(status=200, body="The login of a proxy"),
    ):
        page.route("**/actions/**", fault, times=1)
        save.click()
        expect(dialog.get_by_role("alert")).to_contain_text("did not confirm")
        expect(field).to_have_value(typed)
        dialog.get_by_role("alert").evaluate("line => (line.textContent = '')")

    [session], cookies = Session.objects.all(), page.context.cookies()
    Session.objects.all().delete()
    save.click()
    expect(dialog.get_by_role("alert")).to_contain_text("you are logged out")

    session.save()
    page.context.add_cookies(cookies)
    save.click()
    expect(dialog).to_be_hidden()
    assert "typed" in str(Job.objects.get(pk=job).payload)


def test_a_hidden_tab_asks_nothing_and_catches_up_when_shown(page):
    page.goto("/bus/")
    # A headless browser has no hidden tabs.
    page.evaluate(SET_HIDDEN, True)
    noop.enqueue()
    assert tick(page) == 0
    page.evaluate(SET_HIDDEN, False)
    expect(page.locator("#card-ready strong")).to_have_text("1")


def test_nothing_is_refreshed_while_the_operator_acts_or_has_paused(page):
    job = noop.enqueue()
    page.goto("/bus/jobs/")
    field = page.get_by_role("textbox", name="Task")
    field.fill("half a na")
    field.blur()
    assert tick(page) == 0
    expect(page.locator("#bus-freshness")).to_contain_text("Held while you work")
    field.clear()
    field.blur()

    page.locator("td.bus-sentence").select_text()
    assert tick(page) == 0
    page.evaluate("getSelection().empty()")

    page.get_by_role("button", name=f"Cancel job {job.id}").click()
    expect(page.get_by_role("dialog")).to_be_visible()
    assert tick(page) == 0
    page.keyboard.press("Escape")

    page.get_by_role("button", name="Pause updates").click()
    noop.enqueue()
    assert tick(page) == 0
    page.get_by_role("button", name="Resume updates").click()
    expect(page.locator("tr[id^=job-]")).to_have_count(2)


def test_a_refresh_does_not_take_away_a_button_that_awaits_its_answer(page):
    noop.using(queue_name="mail").enqueue()
    djbus.pause("mail")
    page.goto("/bus/queues/mail/")
    held = []
    page.route("**/actions/**", lambda route: held.append(route))
    with page.expect_request("**/actions/**"):
        page.get_by_role("button", name="Resume mail").press("Enter")
    page.evaluate(REFRESH_TO_THE_END)

    held.pop().continue_()

    expect(page.get_by_role("status")).to_contain_text("Resumed the queue mail.")


def test_a_failing_refresh_says_so_until_one_succeeds(page):
    page.goto("/bus/")
    for fault in (
        lambda route: route.abort(),
        lambda route: route.fulfill(status=500, body="Server error"),
        lambda route: route.fulfill(status=200, body="The login of a proxy"),
    ):
        page.route("**/bus/", fault)
        tick(page)
        expect(page.locator("#bus-stale")).to_contain_text("Updates are failing.")
        expect(page.locator("#card-ready")).to_be_visible()
        page.unroute("**/bus/")
        tick(page)
        expect(page.locator("#bus-stale")).to_be_empty()


def test_an_expired_session_sends_the_whole_page_to_the_login(page):
    page.goto("/bus/jobs/?state=ready")
    Session.objects.all().delete()
    with page.expect_navigation():
        assert tick(page) == 1
    expect(page.get_by_label("Password:", exact=True)).to_be_visible()
    expect(page.locator("#bus-live")).to_have_count(0)
    assert parse_qs(urlsplit(page.url).query) == {"next": ["/bus/jobs/?state=ready"]}
