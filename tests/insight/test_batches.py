from dataclasses import replace
from datetime import timedelta

import pytest

import djbus
from djbus import testing
from djbus.insight.base.snapshot import reading
from djbus.insight.jobs import filters, listing
from djbus.insight.workflows import batch_reasons, batches
from djbus.limits import names
from tests.dashboard import batch_rows, rows
from tests.project.tasks import fail, noop

pytestmark = pytest.mark.django_db


def look(number):
    with reading() as snapshot:
        [batch] = batches.load(snapshot, [int(number)])
        callbacks = {one.kind: one.status for one in batches.callbacks(snapshot, batch)}
        return batch, batch_reasons.explain(snapshot, batch), callbacks


def test_reason_counts_what_the_members_wait_for_in_inner_batches_too():
    djbus.pause("pdf")
    outer = batch_rows.batch(members=[*rows.jobs(2, "retrying"), rows.job("succeeded")])
    batch_rows.batch(members=[rows.job(queue="pdf")], inside=outer)
    batch_rows.batch(members=[rows.job()])

    _, reason, _ = look(outer)

    assert str(reason) == "Waiting for 3 jobs: 2 retrying, 1 in paused queue `pdf`."
    assert (reason.code, reason.facts["pending"]) == ("waiting", 3)
    assert reason.facts["waits"] == [
        {"code": "retrying", "name": None, "jobs": 2},
        {"code": "queue_paused", "name": "pdf", "jobs": 1},
    ]


@pytest.mark.parametrize(
    ("state", "fields", "words"),
    [
        ("ready", {}, "1 ready"),
        ("ready", {"queue": "lost"}, "1 with no worker for queue `lost`"),
        ("running", {}, "1 running"),
        ("scheduled", {}, "1 scheduled"),
        ("blocked", {}, "1 held by a limit"),
        ("blocked", {"waits_on": "after:7"}, "1 waiting for other jobs"),
        ("blocked", {"task": "a.b", "waits_on": names.of_task("a.b")}, "1 of paused task `b`"),
    ],
)
def test_each_kind_of_wait_is_named(state, fields, words):
    rows.process(queues=["mail"])
    rows.TaskPause.objects.create(name="a.b", paused_at=rows.ago())

    _, reason, _ = look(batch_rows.batch(members=[rows.job(state, **fields)]))

    assert str(reason) == f"Waiting for 1 job: {words}."


def test_reason_of_a_large_batch_says_how_far_it_looked(monkeypatch):
    monkeypatch.setattr(batch_reasons, "CAP", 8)
    members = [rows.job(queue=f"q{n}") for n in range(9)]

    said = str(look(batch_rows.batch(members=members))[1])

    assert said.startswith("Waiting for 9 jobs. Of the first 8: 1 with no worker")
    assert said.endswith("`q5`, 2 more.")


def test_failed_batch_reopens_and_its_callbacks_follow(ledger):
    with djbus.batch(on_success=noop, on_failure=noop) as batch:
        noop.enqueue()
        bad = fail.using(max_attempts=1).enqueue("a")
    assert set(look(batch.id)[2].values()) == {"waiting"}

    testing.drain(raise_errors=False)
    _, reason, callbacks = look(batch.id)
    assert (reason.code, callbacks) == ("failed", {"on_success": "waiting", "on_failure": "fired"})
    assert str(reason) == (
        "1 of 2 jobs succeeded and 1 is dead. A redrive reopens the batch, which can then succeed."
    )

    djbus.redrive(bad)
    assert (look(batch.id)[0].status, look(batch.id)[0].took) == ("open", None)

    batch.cancel(by="ana")
    _, reason, callbacks = look(batch.id)
    assert (reason.code, callbacks["on_success"]) == ("cancelled", "not_needed")
    assert str(reason).startswith("Cancelled by ana. 1 of 2 jobs succeeded and 1 was cancelled")


def test_batch_that_succeeded_needs_no_on_failure():
    with djbus.batch(on_failure=noop, on_finish=noop) as batch:
        djbus.enqueue_many([djbus.job(noop)] * 2)
    testing.drain()

    _, reason, callbacks = look(batch.id)

    assert (reason.code, str(reason)) == ("succeeded", "All 2 jobs succeeded.")
    assert callbacks == {"on_failure": "not_needed", "on_finish": "fired"}
    assert look(batch_rows.batch(members=[rows.job("succeeded")]))[1].code == "finishing"


def test_rate_is_recent_and_a_batch_that_stands_still_has_none():
    batch = look(batch_rows.batch(total=1000, succeeded=400))[0]
    now = batch.now.timestamp()
    moving = replace(batch, marks=[[now - 20, 200], [now - 5, 350]])
    slow = replace(batch, marks=[[now - 900, 398], [now - 300, 399]])
    still = replace(moving, now=batch.now + timedelta(minutes=5))

    def words(one):
        with reading() as snapshot:
            return batch_reasons.pace(one), batch_reasons.time_left(snapshot, one)

    assert words(moving) == ("10 a second", "about 60 s")
    assert words(slow) == ("8 an hour", "about 3 days")
    assert words(batch) == words(still) == words(replace(moving, succeeded=150)) == (None, None)


def test_batch_that_started_late_and_then_stopped_has_no_rate():
    batch = look(batch_rows.batch(total=1000, succeeded=400))[0]
    first_ended = batch.now - timedelta(minutes=5)

    late = replace(
        batch, created_at=first_ended - timedelta(hours=1), marks=[[first_ended.timestamp(), 0]]
    )

    assert (late.rate, late.seconds_left) == (None, None)


@pytest.mark.parametrize("most_named", [1, 1000])
def test_filter_finds_members_at_any_depth_and_counts_them_among_many(monkeypatch, most_named):
    monkeypatch.setattr(filters, "_MOST_BATCHES_NAMED", most_named)
    monkeypatch.setattr(listing, "CAP", 5)
    rows.jobs(8)
    ids, outer = rows.jobs(3), batch_rows.batch()
    inner = outer
    for job in ids:
        inner = batch_rows.batch(members=[job], inside=inner)
    batch_rows.batch(members=[rows.job()])

    with reading() as snapshot:
        chosen = filters.read(snapshot, {"batch": f" Batch #{outer} "})
        found = listing.page(snapshot, "ready", chosen, 1).rows
        assert ([job.id for job in found], str(listing.counts(chosen)["ready"])) == (ids, "3")
