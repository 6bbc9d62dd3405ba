"""Every page and dialog. A tour puts each on the screen in turn, and yields its name."""

from django.conf import settings
from django.db.models.functions import Now
from django.test import override_settings
from playwright.sync_api import expect

import djbus
from djbus.alerts import incidents
from djbus.dashboard import links
from djbus.dashboard.sections import PAGES
from djbus.models import Incident, Notice
from tests.browser.scene import LONG_KEY, LONG_QUEUE, REGRESSED
from tests.dashboard import entry_rows, step_rows
from tests.fair.tasks import work
from tests.manual import tasks as manual_tasks


def _pages(page, urls):
    for name, url in urls.items():
        # Paused, so that nothing is replaced while it is being examined.
        page.goto(f"{url}?paused=1")
        expect(page.locator("#bus-pause")).to_be_visible()
        for closed in ("#bus-live .bus-toggle", "#data-outcomes summary"):
            if page.locator(closed).count():
                page.locator(closed).first.click()
        yield name


def _dialog(page, name, button):
    page.get_by_role("button", name=button).first.click()
    expect(page.get_by_role("dialog")).to_be_visible()
    yield f"dialog-{name}"
    page.keyboard.press("Escape")


def empty(page):
    urls = {name: links.to(name) for name in PAGES} | {"event": links.to("event", 404)}
    urls |= {"batch": links.to("batch", 404), "task": links.to_task("shop.tasks.gone")}
    yield from _pages(page, {**urls, "job": links.to("job", 404), "queue": links.to_queue("mail")})
    yield from _dialog(page, "delete", "Delete")
    # As a browser without the script would post it.
    with page.expect_navigation():
        page.get_by_role("button", name="Pause mail").evaluate(
            "button => button.form.requestSubmit(button)"
        )
    yield "question"


def _alerts(page):
    """The overview with open alerts, one that is over, and a destination that fails."""
    alerts = {"to": ["ops@example.com", "builtins.repr"]}
    with override_settings(DJBUS={**getattr(settings, "DJBUS", {}), "ALERTS": alerts}):
        incidents.look()
        Notice.objects.filter(id=Notice.objects.first().id).update(failures=2, error="HTTP 503")
        Incident.objects.update(opened_at=Now())
        Incident.objects.filter(code="task_regressed").update(resolved_at=Now())
        page.goto(links.to("overview", paused=1))
        expect(page.get_by_role("table", name="Alerts")).to_contain_text("Resolved")
        expect(page.get_by_text("could not be sent")).to_be_visible()
        yield "alerts"


def full(page, jobs):
    yield from _pages(page, {name: links.to(name) for name in PAGES if name != "dlq"})
    for state in ("running", "retrying", "succeeded", "dead"):
        yield from _pages(page, {f"job-{state}": links.to("job", getattr(jobs, state).id)})

    yield from _alerts(page)

    page.goto(links.to("jobs", q=jobs.dead.id, paused=1))
    expect(page.locator("#bus-which")).to_be_visible()
    yield "search"

    yield from _pages(page, {"task": links.to_task(REGRESSED), "dlq": links.to("dlq")})
    yield from _dialog(page, "redrive", "Redrive all jobs that match")
    yield from _dialog(page, "discard", "Discard all jobs that match")
    page.get_by_role("button", name=f"Edit and redrive job {jobs.dead.id}").click()
    page.get_by_role("dialog").get_by_label("Arguments").fill("{")
    page.get_by_role("dialog").get_by_role("button", name="Edit and redrive").click()
    expect(page.locator("dialog .errorlist")).to_be_visible()
    yield "dialog-edit"

    yield from _pages(page, {"queue": links.to_queue(LONG_QUEUE)})
    yield from _dialog(page, "pause", f"Pause {LONG_QUEUE}")
    yield from _dialog(page, "purge", "Purge")
    yield from _dialog(page, "cancel", "Cancel job")
    yield from _dialog(page, "run_now", "Run now all jobs that match")
    page.get_by_role("button", name="Run now job").click()
    expect(page.get_by_role("button", name="Dismiss")).to_be_visible()
    yield "report"

    for tenant in ("acme", LONG_KEY):
        work.using(queue_name="tenants").enqueue(tenant)
    djbus.pause(key=LONG_KEY, reason="Its import is broken", by="ana")
    yield from _pages(page, {"queue-fair": links.to_queue("tenants")})
    yield from _dialog(page, "set_weight", f"Set weight {LONG_KEY}")
    yield from _dialog(page, "pause-key", "Pause acme")

    page.goto(links.to("locks", paused=1))
    yield from _dialog(page, "release", "Release")
    yield from _dialog(page, "discard-waiting", "Discard waiting")
    yield from _pages(page, {"job-blocked": links.to("job", jobs.blocked)})

    yield from _pages(page, {"event": links.to("event", jobs.event.id)})
    yield from _dialog(page, "delivery_reroute", "Reroute")

    yield from _pages(page, {"batch": links.to("batch", jobs.batch)})
    yield from _dialog(page, "batch_cancel", f"Cancel batch {jobs.batch}")

    page.goto(links.to("job", step_rows.sleeping()) + "?paused=1")
    yield from _dialog(page, "wake", "Wake")
    page.goto(links.to("job", step_rows.waiting(["orders.7.paid", LONG_KEY])) + "?paused=1")
    yield from _dialog(page, "publish", "Publish event")
    page.goto(links.to("job", step_rows.dead_at_a_row(LONG_KEY)) + "?paused=1")
    yield from _dialog(page, "skip_row", "Skip the row")
    page.get_by_role("button", name="Redrive from a step").click()
    page.get_by_role("dialog").get_by_role("button", name="Continue").click()
    expect(page.get_by_role("dialog")).to_contain_text("runs again")
    yield "dialog-redrive_from"
    page.keyboard.press("Escape")

    for kind in ("deploy", "recurring"):
        page.goto(links.to(kind, key=LONG_KEY, paused=1))
        yield from _dialog(page, f"{kind}_run", "Run now")

    page.goto(links.to("recurring", key=entry_rows.by_hand(), paused=1))
    yield from _dialog(page, "schedule_edit", "Edit")
    page.goto(links.to("recurring", paused=1))
    page.get_by_role("button", name="Add schedule").click()
    page.get_by_role("dialog").get_by_label("Task").select_option(manual_tasks.ship.module_path)
    page.get_by_role("button", name="Continue").click()
    expect(page.get_by_label("parcel.size")).to_be_visible()
    yield "dialog-schedule"

    page.goto(links.to("jobs", state="finished", paused=1))
    yield from _dialog(page, "enqueue_again", "Enqueue again all jobs that match")
