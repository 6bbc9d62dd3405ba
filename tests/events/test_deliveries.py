"""A delivery is a job with its subscriber's options, and keeps its event."""

from contextlib import contextmanager
from datetime import timedelta

import pytest
from asgiref.sync import async_to_sync
from django.db import transaction

import djbus
from djbus import Ordered, Unique, testing
from djbus.models import DeadJob, FinishedJob, Job, PublishedEvent
from djbus.tasks import registry
from tests.tasks.framework import DUMMY, IMMEDIATE, TaskResultMismatch

BY_ID = Ordered("order:{event.payload[id]}")


class Tenant:
    entered = []

    def on_enqueue(self, job):
        job.labels["tenant"] = job.args[0].headers["tenant"]

    @contextmanager
    def around_run(self, job):
        self.entered.append(job.labels["tenant"])
        yield


def payloads(subscriber):
    return [event.payload for event in subscriber.func.got]


def fail(event):
    raise ConnectionError


def test_ordered_delivery_waits_for_the_earlier_one_of_its_key_only(db, subscribe):
    def fail_first(event):
        if event.payload["n"] == 0 and djbus.current_job().attempt == 1:
            fail(event)

    orders = subscribe("orders", "step", ordered=BY_ID, then=fail_first)
    djbus.publish_many(("step", {"id": key, "n": n}) for n, key in enumerate("aaba"))

    testing.drain(raise_errors=False)
    assert djbus.why(Job.objects.order_by("id")[1].id).code == "ordered_behind"
    testing.drain(scheduled=True)

    assert [payload["n"] for payload in payloads(orders)] == [0, 2, 0, 1, 3]


@pytest.mark.parametrize(("on_conflict", "winner"), [("keep", 0), ("replace", 2)])
def test_unique_deliveries_fold_in_the_order_of_publishing(db, subscribe, on_conflict, winner):
    index = subscribe("index", "edit", unique=Unique("{event.topic}", on_conflict=on_conflict))

    djbus.publish_many({"topic": "edit", "payload": n, "event_id": "bca"[n]} for n in range(3))

    delivery = ["index", Job.objects.get().id]
    assert [event.deliveries for event in PublishedEvent.objects.all()] == [[delivery]] * 3
    testing.drain()
    assert payloads(index) == [winner]


def test_unique_without_a_key_folds_equal_topics_and_payloads(db, subscribe):
    index = subscribe("index", "edit.*", unique=Unique())

    djbus.publish_many([("edit.a", 1), ("edit.a", 1), ("edit.a", 2), ("edit.b", 1)])
    testing.drain()

    assert payloads(index) == [1, 2, 1]


def test_labels_and_middleware_apply_to_a_delivery(db, subscribe, settings, monkeypatch):
    settings.DJBUS = {"MIDDLEWARE": f"{__name__}.Tenant"}
    monkeypatch.setattr(Tenant, "entered", [])
    subscribe("labelled", "tagged", labels={"order": "{event.payload[id]}"})

    djbus.publish("tagged", {"id": 7}, {"tenant": "acme"})
    djbus.publish("tagged", {}, {"tenant": "umbrella"})
    testing.drain()

    assert FinishedJob.objects.get().labels == {"order": "7", "tenant": "acme"}
    assert DeadJob.objects.get().labels == {"tenant": "umbrella"}
    assert Tenant.entered == ["acme"]


@pytest.mark.parametrize(("payload", "delay"), [({}, None), (None, 60), ([1], None)])
def test_unfit_template_kills_that_delivery_alone(db, subscribe, payload, delay):
    picky, easy = subscribe("picky", "unfit", ordered=BY_ID), subscribe("easy", "unfit")

    djbus.publish("unfit", payload, delay=delay)
    testing.drain(scheduled=True)

    reason = djbus.why(DeadJob.objects.get(task="picky").id)
    assert reason.code == "dead"
    assert "does not fit the event" in str(reason)
    assert "key of its Ordered" in reason.facts["message"]
    assert (payloads(picky), payloads(easy)) == ([], [payload])


def test_unfit_delivery_is_reported_with_its_facts_unless_it_is_rolled_back(
    transactional_db, subscribe, caplog
):
    subscribe("picky", "unfit", ordered=BY_ID)

    for rolls_back in (True, False):
        with transaction.atomic():
            djbus.publish("unfit", {})
            transaction.set_rollback(rolls_back)

    [record] = [one for one in caplog.records if one.levelname == "ERROR"]
    assert (record.job_id, record.task, record.queue) == (
        DeadJob.objects.get().id,
        "picky",
        "default",
    )


def test_unfit_delivery_is_redriven_only_with_its_keys(db, subscribe):
    picky = subscribe("picky", "unfit", ordered=BY_ID)
    djbus.publish("unfit", {"number": 7})
    job = DeadJob.objects.get().id

    with pytest.raises(djbus.BusError, match="templates do not fit"):
        djbus.redrive(job)
    assert not Job.objects.exists()

    registry.forget(picky)
    subscribe("picky", "unfit", ordered=Ordered("order:{event.payload[number]}"))
    djbus.redrive(job)
    assert Job.objects.get(id=job).order_key.endswith("order:7")
    assert testing.drain() == 1


def test_unfit_delivery_is_redriven_to_the_queue_that_is_asked_for(db, subscribe):
    picky = subscribe("picky", "unfit", ordered=BY_ID)
    djbus.publish("unfit", {})
    registry.forget(picky)
    subscribe("picky", "unfit")

    djbus.redrive(DeadJob.objects.get().id, queue_name="slow")

    assert Job.objects.get().queue == "slow"
    assert testing.drain() == 1


def test_event_is_kept_while_a_delivery_is_live_or_dead(db, subscribe):
    subscribe("fine", "kept.#")
    subscribe("failing", "kept.dead", then=fail, max_attempts=1)
    for topic in ("kept.done", "kept.dead", "unrouted"):
        djbus.publish(topic, event_id=topic)
    djbus.publish("kept.live", delay=timedelta(days=30))
    testing.drain(raise_errors=False)

    def kept_after(days):
        testing.advance(timedelta(days=days))
        return [event.topic for event in testing.published()]

    assert len(kept_after(6.9)) == 4
    assert kept_after(0.2) == ["kept.dead", "kept.live"]
    djbus.discard(DeadJob.objects.get().id)
    assert kept_after(8) == ["kept.live"]
    djbus.publish("kept.done", event_id="kept.done")
    assert testing.drain() == 1


def test_reason_of_a_paused_subscriber_calls_it_one(db, subscribe):
    crm = subscribe("crm", "paid")
    djbus.publish("paid")
    djbus.publish("paid", delay=7200)
    due, later = Job.objects.order_by("id").values_list("id", flat=True)

    djbus.pause(task=crm, reason="Down", by="ana")
    testing.drain()

    assert str(djbus.why(due)).startswith("Subscriber paused by ana ")
    assert str(djbus.why(later)).endswith("Its subscriber is paused, so it will wait then.")
    djbus.resume(task=crm)
    assert str(djbus.why(due)).startswith("Its subscriber is no longer paused.")


@pytest.mark.parametrize("backend", [IMMEDIATE, DUMMY])
def test_result_of_a_delivery_is_read_whatever_the_backend(db, settings, subscribe, backend):
    settings.TASKS = {"default": {"BACKEND": backend}}
    subscriber = subscribe("thanks", "paid", then=lambda event: event.payload)
    djbus.publish("paid", 7)
    [result], [same] = testing.enqueued(), testing.enqueued()
    testing.drain()

    result.refresh()
    async_to_sync(same.arefresh)()

    assert result.return_value == same.return_value == 7
    assert subscriber.get_result(result.id).return_value == 7
    assert async_to_sync(subscriber.aget_result)(result.id).return_value == 7
    with pytest.raises(TaskResultMismatch):
        subscribe("other", "shipped").get_result(result.id)


def test_subscriber_that_is_enqueued_as_a_task_still_goes_to_the_backend(db, settings, subscribe):
    settings.TASKS = {"default": {"BACKEND": IMMEDIATE}}
    subscriber = subscribe("thanks", "paid")

    djbus.enqueue_many([djbus.job(subscriber, None)])

    assert (subscriber.func.got, testing.enqueued()) == ([None], [])
