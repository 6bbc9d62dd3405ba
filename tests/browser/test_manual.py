"""What only a browser shows of the forms of manual tasks."""

from playwright.sync_api import expect

from djbus.dashboard import links
from djbus.models import RecurringTask
from tests.manual.tasks import sync


def test_a_secret_outlasts_an_error_and_the_preview_without_coming_from_the_server(page):
    page.goto(links.to("recurring"))
    page.get_by_role("button", name="Add schedule").click()
    dialog = page.get_by_role("dialog")
    dialog.get_by_label("Task").select_option(sync.module_path)
    dialog.get_by_role("button", name="Continue").click()
    for label, text in {"shop": "x", "api_token": "tok-12345678", "Schedule": "@daily"}.items():
        dialog.get_by_label(label, exact=True).fill(text)
    dialog.get_by_role("button", name="Show the next runs").click()
    expect(dialog.locator(".errorlist")).to_contain_text("whole number")

    dialog.get_by_label("shop").fill("7")
    dialog.get_by_role("button", name="Show the next runs").click()
    expect(dialog.locator("#bus-preview")).to_be_focused()
    dialog.get_by_role("button", name="Save").dblclick()

    expect(page.get_by_role("button", name="Edit sync")).to_be_visible()
    assert "tok-12345678" in RecurringTask.objects.get().definition["call"]["payload"]
