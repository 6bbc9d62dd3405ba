"""What pages, the command line and JSON say of jobs with steps."""

import io
import json
import re
from datetime import UTC, datetime

import pytest
from django.core.management import call_command

import djbus
from djbus import actions, testing
from djbus.db.caller import Caller
from djbus.insight import questions
from djbus.insight.base import privacy
from djbus.insight.base.paging import Paging
from djbus.insight.base.shapes import plain
from djbus.insight.base.snapshot import reading
from djbus.insight.base.wording import Deadline
from djbus.insight.jobs import selections, shapes
from djbus.models import DeadJob, Job, Process, PublishedEvent, Step
from djbus.streams import states
from djbus.streams.handle import stream
from djbus.tasks.execution.progress import progress
from tests.dashboard.visitor import EVERYTHING, staff
from tests.insight import fleet
from tests.steps.tasks import approve, child, enqueue, fail

pytestmark = [pytest.mark.django_db, pytest.mark.usefixtures("ledger")]


def drain(**options):
    testing.drain(raise_errors=False, **options)


def bus(*words):
    out = io.StringIO()
    call_command("bus", *map(str, words), stdout=out, stderr=io.StringIO())
    return out.getvalue()


def page(result, permissions=EVERYTHING, **query):
    return staff(*permissions).refresh(f"/bus/jobs/{result.id}/", **query)


def test_a_deadline_is_told_by_the_clock(settings):
    settings.TIME_ZONE = "UTC"
    now = datetime(2027, 3, 1, 8, tzinfo=UTC)
    told = [str(Deadline(now.replace(day=day, hour=9), now)) for day in (1, 5, 8)]
    assert told == ["09:00", "Friday 09:00", "March 8, 2027 09:00"]


def test_an_order_is_followed_from_its_event_to_its_sleep():
    def order(job):
        job.step("charge", fail, "charge", times=1)
        job.receive("orders.7.approved", timeout="7d")
        job.sleep("cool off", "3d")

    result = enqueue(order)
    drain()
    assert "It is at step `charge`." in str(djbus.why(result))
    testing.advance("1h")
    drain()
    testing.advance("2d")
    waiting = djbus.why(result)
    assert waiting.code == "waiting_for_event"
    assert "for an event on `orders.7.approved`; gives up in 5 days." in str(waiting)
    assert str(waiting).startswith("Waiting 2 days")

    djbus.publish("orders.7.approved", {"by": "ana"}, delay="1h")
    drain()
    assert "a delayed one comes in 60 min" in str(djbus.why(result))
    testing.advance("1h")
    drain()
    sleeping = djbus.why(result)
    assert (sleeping.code, sleeping.facts["step"]) == ("sleeping", "cool off")
    assert re.match(r"Sleeping until \w+day \d\d:\d\d, at step `cool off`\.", str(sleeping))

    shown = page(result)
    assert shown.one("li", aria_current="step").text.startswith("cool off")
    assert '"by": "ana"' in shown.one(id="step-result-2").text
    assert "before progress gave the attempts back" in shown.text
    assert "> 3. cool off (sleep)" in bus("show", result.id)
    event = PublishedEvent.objects.get()
    woke = staff(*EVERYTHING).refresh(f"/bus/events/{event.id}/").column("Jobs that it woke", "Job")
    assert woke == [result.id]
    assert "Jobs that it woke" in bus("events", "show", event.event_id)


def test_a_wait_with_no_timeout_has_no_date_and_is_no_trouble():
    fleet.worker("default")
    before = [one.code for one in djbus.health().reasons]
    result = approve.enqueue()
    drain()

    assert "with no timeout" in str(djbus.why(result))
    assert [one.code for one in djbus.health().reasons] == before
    ana = staff(*EVERYTHING)
    texts = [ana.refresh(f"/bus/{path}").text for path in ("", "jobs/", "queues/default/")]
    texts += [page(result).text, bus("show", result.id), bus("show", result.id, "--json")]
    texts += [bus(name, "--json") for name in ("jobs", "queues")]
    assert not re.search(r"9999-|999\d-\d\d-|[\d,]{7} days", " ".join(texts))


def test_a_parent_counts_its_children_and_finds_a_dead_one_among_many():
    jobs = [djbus.job(child.using(delay="1h"), "a")] * 210 + [djbus.job(child, "b", failures=1)]
    first = child.enqueue("first")
    result = enqueue(lambda job: job.call("pages", jobs), after=[first])
    drain()
    dead = DeadJob.objects.get().id

    assert str(djbus.why(result)) == (
        "Waiting at step `pages`, with at most 211 of 211 child jobs left. "
        f"Its child, job {dead}, is dead and holds it: a redrive of the child frees it, and a "
        "discard cancels it."
    )
    assert djbus.why(dead).facts["parent"] == result.id
    assert "waiting_for_dead" in [one.code for one in djbus.health().reasons]
    with reading() as snapshot:
        chosen = selections.of_ids(["blocked"], [int(result.id)])
        assert "Child jobs" in str(questions.before_jobs(snapshot, actions.CANCEL, chosen, 1))

    sibling = Job.objects.filter(state="scheduled").first().id
    djbus.discard(dead)
    drain()
    assert f"as its child, job {dead}, ended" in str(djbus.why(result))
    assert f"as its parent, job {result.id}, no longer" in str(djbus.why(sibling))


def test_a_backfill_keeps_its_bar_and_names_the_row_that_it_died_at():
    reports = []

    def handle(rows):
        reports.append(progress.by_job[result.id])
        if 7 in rows:
            raise ValueError("bad")

    result = enqueue(lambda job: job.each("slugs", range(10), handle, size=4, pause=5))
    drain()
    resting, name = djbus.why(result), stream(job=result.id).name
    assert (resting.code, resting.facts["done"], resting.facts["total"]) == ("sleeping", 4, 10)
    assert "At step `slugs`: 4 of 10 rows done, about 8 s of work left." in str(resting)
    state = json.loads(states.read(Caller(), [name])[name])
    assert (state["done"], state["total"]) == (4, 10)
    assert reports == [(0, 10, "")]

    drain(scheduled=True)
    assert "It failed at the row `item 7`." in str(djbus.why(result))
    assert page(result).one("progress")["value"] == "7"
    assert "item 7" not in page(result, ["view_bus"]).source


def test_a_running_job_names_its_step():
    result, worker = approve.enqueue(), fleet.worker("default")
    fleet.claim(worker, 1, "default")
    Process.objects.update(progress={f"{result.id} step": "charge"})
    assert str(djbus.why(result)).endswith("It is at step `charge`.")
    assert page(result).one("li", aria_current="step").text == "charge Running"


def test_secrets_are_hidden_and_the_rest_needs_payloads():
    def job(job, given):
        secret = given["password"]
        job.step(f"mail bob {secret}", lambda: {"to": "bob", "echo": secret, "token": "t0ps3cret"})
        try:
            job.step("try", fail, f"bob {secret}")
        except ConnectionError:
            job.receive(f"bob.{secret}")

    result = enqueue(job, {"password": "hunter2hunter2", "padding": "x" * 5000})
    drain()

    texts = [page(result).source, bus("show", result.id), bus("jobs", "--json")]
    assert all("bob" in text and not re.search("hunter2|t0ps3cret", text) for text in texts)
    with privacy.reader(sees_payloads=False), reading() as snapshot:
        limited = plain(shapes.one(snapshot, result.id, Paging(), with_payloads=False))
    assert [one["status"] for one in limited["steps"]["items"]] == ["done", "caught", "waiting"]
    assert "bob" not in json.dumps(limited) + page(result, ["view_bus"]).source


def test_many_steps_are_paged_and_a_large_result_is_read_on_request():
    def job(job):
        job.step("large", lambda: "y" * 50_000)
        for number in range(59):
            job.step("small", int, number)

    result = enqueue(job)
    drain()

    assert Step.objects.count() == 60
    assert len(page(result).one(id="steps").all("li")) == 10
    assert "yyy" not in page(result, step=2).text
    assert "yyy" in page(result, step=1).one(id="step-result-1").text
    assert json.loads(bus("show", result.id, "--step", 2, "--json"))["steps"]["items"][0][
        "result_cut"
    ]
