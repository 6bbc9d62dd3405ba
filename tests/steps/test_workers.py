"""Steps in a real `runbus`, through crashes, timeouts and shutdowns."""

import pytest

import djbus
from djbus.models import Job, Step
from tests.project import stepping
from tests.project.models import Note
from tests.steps.tasks import notes
from tests.support.jobs import dead, returned, row
from tests.support.waiting import wait_for


def test_orders_go_through_every_kind_of_step_and_a_crash(runbus, ledger):
    groups = {"sync": {"queues": "default"}, "async": {"queues": "async", "coroutines": 4}}
    runbus(DJBUS={"WORKERS": groups})
    results = [
        stepping.fulfil.enqueue(1),
        stepping.fulfil_async.using(queue_name="async").enqueue(2),
    ]
    wait_for(lambda: Job.objects.filter(state="scheduled", cause="waiting_for_event").count() == 2)
    djbus.publish_many((f"orders.{order}.approved", order) for order in (1, 2))

    assert [returned(result) for result in results] == [
        [f"charge {order}", order, f"invoice {order}"] for order in (1, 2)
    ]
    assert notes() == ["reserved 1"]
    once = ["charge 1", "charge 2", "invoice 1", "invoice 2"]
    assert sorted(ledger.started()) == [*once, "reserve 1", "reserve 1"]


def test_backfill_handles_each_row_once_through_crashes_and_stops_for_a_shutdown(runbus, ledger):
    texts = ["", "", "", "kills once", "", "", "kills once", "", "", "holds", "", "", "hangs", ""]
    rows = Note.objects.bulk_create(Note(text=text) for text in texts)
    backoff = djbus.Backoff(base=0.01)
    result = stepping.backfill.using(timeout=1, max_attempts=2, backoff=backoff).enqueue()
    first = runbus()
    wait_for(lambda: ledger.starts("holds"))
    assert first.stop() == 0
    assert (row(result).state, Step.objects.get().detail["done"]) == ("ready", 12)

    runbus()
    assert dead(result).message.endswith(f"(at project.Note {rows[12].pk})")
    assert notes() == [f"{text}x" for text in texts[:12]] + texts[12:]


@pytest.mark.parametrize("options", [{}, {"server_side_binding": True, "isolation_level": 3}])
def test_commit_whose_reply_is_lost_repeats_no_step_and_no_page(runbus, proxy, ledger, options):
    Note.objects.bulk_create(Note(text="") for _ in range(7))
    runbus("--threads", 1, DATABASES={"default": {**proxy.database, "OPTIONS": options}})
    task = stepping.loses_replies.using(backoff=0.01)
    result = task.enqueue()
    for name, statement in (("plain", b"record_step"), ("atomic", b"COMMIT"), ("page", b"COMMIT")):
        wait_for(lambda: ledger.starts(name))  # noqa: B023
        lost = proxy.lose_reply(to=statement, close=True)
        ledger.release(name)
        wait_for(lost.is_set)

    assert returned(result) == 7
    assert ledger.started() == ["plain", "atomic", "page", "page", "page"]
    assert notes() == ["x"] * 7 + ["once"]
