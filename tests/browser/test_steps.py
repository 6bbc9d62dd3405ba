"""The pages of jobs with steps pass the audit."""

import pytest

import djbus
from djbus import testing
from djbus.dashboard import links
from djbus.models import PublishedEvent
from tests.browser import audit
from tests.browser.scene import LONG_KEY
from tests.steps.tasks import child, enqueue

pytestmark = pytest.mark.xdist_group("browser")


def order(job):
    job.step("charge", lambda: {"payment": "pi_7", "amount": 1200})
    job.receive(f"orders.{LONG_KEY}")
    job.call("invoice", djbus.job(child, "invoice"))
    job.each("slugs", range(10), len, size=4, pause="1h")


def test_the_timeline_and_the_event_that_woke_a_job(page, ledger):
    result = enqueue(order)
    djbus.publish(f"orders.{LONG_KEY}", {"by": "ana"})
    testing.drain()
    for url in (links.to("job", result.id), links.to("event", PublishedEvent.objects.get().id)):
        page.goto(f"{url}?paused=1")
        assert audit.faults(page) == []
