import pytest
from playwright.sync_api import expect

from djbus import testing
from djbus.models import Job, Queue
from tests.browser.test_operator import confirm, press
from tests.project.tasks import noop

pytestmark = pytest.mark.xdist_group("browser")


def test_double_click_acts_once_a_pause_is_by_the_browsers_clock_and_a_refusal_is_named(
    page, django_user_model
):
    job = noop.enqueue().id
    testing.drain()
    page.goto(f"/bus/jobs/{job}/")
    page.get_by_role("button", name="Enqueue again").dblclick(delay=80)
    expect(page.get_by_role("status")).to_contain_text("Enqueued again")

    page.goto("/bus/queues/default/")
    press(page, "Pause default")
    page.get_by_role("dialog").get_by_label("Until").fill("tomorrow 9am")
    confirm(page, "Pause the queue “default”?", "Pause")
    expect(page.get_by_role("status")).to_contain_text("09:00, Asia/Tokyo time")
    assert (Job.objects.count(), Queue.objects.get().paused_until.hour) == (1, 0)

    expect(page.get_by_role("button", name="Resume default")).to_be_visible()
    press(page, "Pause updates")
    django_user_model.objects.update(is_superuser=False)
    press(page, "Resume default")
    expect(page.get_by_role("status")).to_contain_text("Nothing was done: you may not do that")
