import pytest
from playwright.sync_api import expect

import djbus
from djbus.models import DeadJob, FinishedJob, Job, Queue
from tests.browser.audit import PHONE
from tests.browser.tasks import charge
from tests.project.tasks import noop

pytestmark = pytest.mark.xdist_group("browser")


def press(scope, name):
    scope.get_by_role("button", name=name, exact=True).click()


def confirm(page, question, verb):
    press(page.get_by_role("dialog", name=question, exact=True), verb)


def cancelled():
    return {str(job.id) for job in FinishedJob.objects.filter(outcome="cancelled")}


def test_the_verdict_leads_to_the_page_with_the_button_that_helps(page):
    noop.using(queue_name="mail").enqueue()
    djbus.pause("mail", "SMTP is down", by="bo")
    page.goto("/bus/")
    finding = page.locator(".bus-verdict li", has_text="SMTP is down")
    finding.get_by_role("link", name="Look into it").click()
    expect(page.get_by_role("heading", name="Queue mail")).to_be_visible()
    press(page, "Resume mail")
    expect(page.get_by_role("button", name="Pause mail")).to_be_visible()
    assert Queue.objects.get().paused_at is None


def test_a_pause_shows_its_reason_and_is_listed_in_activity(page):
    noop.using(queue_name="mail").enqueue()
    page.goto("/bus/queues/mail/")
    press(page, "Pause mail")
    expect(page.get_by_role("textbox", name="Reason")).to_be_focused()
    page.keyboard.type("SMTP is <down>\n")
    expect(page.locator(".bus-lead")).to_contain_text("SMTP is <down>")
    expect(page.get_by_role("dialog")).to_be_hidden()
    press(page, "Resume mail")
    expect(page.get_by_role("status")).to_contain_text("Resumed the queue mail.")
    page.get_by_label("Bus", exact=True).get_by_role("link", name="Activity").click()
    entries = page.locator("#bus-live tbody tr")
    expect(entries).to_contain_text(["Resumed the queue", "Paused the queue mail: SMTP is <down>"])
    expect(entries.locator("[data-label=Who]")).to_have_text(["ana", "ana"])


def test_cancelling_one_the_selected_and_all_that_match(page):
    spared = noop.enqueue()
    mail = [noop.using(queue_name="mail").enqueue().id for _ in range(7)]
    page.goto("/bus/jobs/?state=ready&queue=mail")
    rows = page.locator("tr[id^=job-]")

    press(page, f"Cancel job {mail[0]}")
    confirm(page, "Cancel 1 waiting job?", "Go back")
    assert cancelled() == set()
    press(page, f"Cancel job {mail[0]}")
    confirm(page, "Cancel 1 waiting job?", "Cancel the job")
    expect(rows).to_have_count(6)
    assert cancelled() == {mail[0]}

    expect(page.get_by_role("button", name="Cancel the selected jobs")).to_be_disabled()
    for job in mail[1:3]:
        page.get_by_label(f"Select job {job}", exact=True).check()
    press(page, "Cancel the selected jobs")
    confirm(page, "Cancel 2 waiting jobs?", "Cancel the jobs")
    expect(rows).to_have_count(4)
    assert cancelled() == set(mail[:3])

    press(page, "Cancel all jobs that match")
    confirm(page, "Cancel 4 waiting jobs?", "Cancel the jobs")
    expect(page.get_by_role("status")).to_contain_text("Cancelled 4 jobs")
    expect(rows).to_have_count(0)
    assert str(Job.objects.get().id) == spared.id


def test_an_edit_that_does_not_fit_is_refused_in_its_dialog(page):
    job = charge.enqueue(7, token="old")
    djbus.testing.drain(raise_errors=False)
    page.goto("/bus/dlq/")
    press(page, f"Edit and redrive job {job.id}")
    dialog = page.get_by_role("dialog")
    dialog.get_by_label("Arguments").fill('{"args": [8], "kwargs": {"tokn": "new"}}')
    press(dialog, "Edit and redrive")
    expect(dialog.get_by_label("Arguments")).to_have_attribute("aria-invalid", "true")
    expect(dialog.get_by_label("Arguments")).to_be_focused()
    assert DeadJob.objects.exists()

    dialog.get_by_label("Arguments").fill('{"args": [8], "kwargs": {"token": "new"}}')
    press(dialog, "Edit and redrive")
    expect(page.get_by_text("No dead jobs.")).to_be_visible()
    [waiting] = djbus.testing.enqueued()
    assert (waiting.id, waiting.args, waiting.kwargs) == (job.id, [8], {"token": "new"})


def test_an_action_without_an_answer_is_not_reported_as_done(page):
    job = noop.enqueue()
    page.goto("/bus/jobs/")
    page.route("**/actions/**", lambda route: route.abort())
    press(page, f"Run now job {job.id}")
    expect(page.get_by_role("status")).to_contain_text("The server did not confirm that.")


def test_a_time_gives_the_exact_moment_in_the_browsers_zone(page):
    job = noop.enqueue()
    Job.objects.update(enqueued_at="2020-03-01T20:30:15Z")
    page.goto(f"/bus/jobs/{job.id}/")
    title = page.locator(".bus-timeline time").get_attribute("title")
    assert " ".join(title.split()) == "Mar 2, 2020, 5:30:15 AM GMT+9"


def test_rows_become_cards_at_phone_width(page):
    noop.enqueue()
    # Paused, as a cell that a refresh has replaced has no box and no style.
    page.goto("/bus/jobs/?paused=1")
    task, reason = (page.locator(f"td[data-label={name}]") for name in ("Task", "Reason"))
    assert task.bounding_box()["y"] == reason.bounding_box()["y"]
    page.set_viewport_size(PHONE)
    expect(page.locator("#bus-live thead")).to_be_hidden()
    assert task.bounding_box()["x"] == reason.bounding_box()["x"]
    assert reason.evaluate("cell => getComputedStyle(cell, '::before').content") == '"Reason"'
