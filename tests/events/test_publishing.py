"""What publishing stores, and what a handler is given."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from uuid import uuid4

import pytest
from asgiref.sync import async_to_sync
from django.db import connection, transaction

import djbus
from djbus import Unique, compat, signals, testing
from djbus.exceptions import InvalidOption, PayloadError
from djbus.models import FinishedJob, Job, PublishedEvent
from tests.support.databases import query
from tests.support.waiting import wait_for


def payloads(subscriber):
    return [event.payload for event in subscriber.func.got]


def test_each_subscriber_gets_one_delivery_however_many_patterns_match(db, subscribe):
    both = subscribe("both", "shop.*.paid", ["shop.#", "other"])
    one, none = subscribe("one", "shop.eu.paid.#"), subscribe("none", "shop.*")

    djbus.publish("shop.eu.paid", 1)
    djbus.publish("other", 2)

    assert testing.drain() == 3
    assert [payloads(each) for each in (both, one, none)] == [[1, 2], [1], []]


def test_handler_gets_the_event_as_it_was_published(db, subscribe):
    echo = subscribe("echo", "shop.#")
    payload = {
        "values": (uuid4(), Decimal("1.10"), datetime.now(UTC), timedelta(1), b"\xff", 2**70, 1.0),
        "text": "\"\\u0000' %s é 🚌",
        "__djbus__": ["event", None],
        7: None,
    }

    identity = djbus.publish('shop."\\é', payload, {"trace": Decimal(1)}, event_id='"\\%s')
    testing.drain()

    [event] = echo.func.got
    assert (event.id, event.topic, event.replayed_from) == (identity, 'shop."\\é', None)
    assert (repr(event.payload), event.headers) == (repr(payload), {"trace": Decimal(1)})
    assert event.published_at == PublishedEvent.objects.get().published_at
    assert testing.published("shop.*") == [event]


def test_largest_payload_is_stored_once(db, subscribe):
    readers = [subscribe(f"reader {n}", "large") for n in range(3)]
    largest = "x" * (2**20 - 2)

    djbus.publish("large", largest)
    waiting = {job.payload for job in Job.objects.all()}
    testing.drain()

    assert waiting == {job.payload for job in FinishedJob.objects.all()} == {""}
    assert all(payloads(reader) == [largest] for reader in readers)
    with pytest.raises(PayloadError, match="MAX_PAYLOAD"):
        djbus.publish("large", largest + "x")


def test_refused_event_leaves_the_transaction_usable(db):
    for arguments, reason in [
        ({"payload": {"a": [object()]}}, r"payload\['a'\]\[0\] is of type object"),
        ({"payload": "\0"}, "NUL"),
        ({"headers": {1: 2}}, "keys are strings"),
        ({"headers": {"a": float("nan")}}, r"headers\['a'\] is nan"),
        ({"delay": "soon"}, "The delay"),
        ({"event_id": ""}, "An event_id"),
        ({"event_id": True}, "An event_id"),
        ({"using": "elsewhere"}, "OUTBOX"),
    ]:
        with pytest.raises(djbus.BusError, match=reason):
            djbus.publish("refused", **arguments)

    assert testing.published() == []


def test_rolled_back_event_is_not_delivered_and_its_id_is_free(db, subscribe):
    listener = subscribe("listener", "undone")

    with transaction.atomic():
        djbus.publish("undone", 1, event_id="a")
        transaction.set_rollback(True)
    assert (testing.drain(), testing.published()) == (0, [])

    djbus.publish("undone", 2, event_id="a")
    testing.drain()
    assert payloads(listener) == [2]


def test_delay_holds_back_the_deliveries(db, subscribe):
    subscribe("listener", "later")

    djbus.publish("later", delay=timedelta(hours=1))

    assert testing.drain() == 0
    testing.advance(3600)
    assert testing.drain() == 1


def test_id_of_another_topic_is_refused_and_spoils_no_transaction(db):
    djbus.publish("paid", event_id=7)

    with pytest.raises(InvalidOption, match=r"'7' .* 'paid', .* 'shipped'"):
        djbus.publish("shipped", event_id=7)
    for taken in (7, 8):
        many = [{"topic": "paid", "event_id": 8}, {"topic": "shipped", "event_id": taken}]
        with pytest.raises(InvalidOption, match=rf"'{taken}' .* 'paid', .* 'shipped'"):
            djbus.publish_many(many)

    assert [event.id for event in testing.published()] == ["7"]


def test_repeated_id_changes_nothing(db, subscribe):
    listener = subscribe("listener", "once.#")

    assert djbus.publish("once", 1, event_id=7) == "7"
    testing.drain()
    assert djbus.publish("once", 2, event_id="7") == "7"
    many = [{"topic": "once", "payload": n, "event_id": name} for n, name in enumerate("7aa", 3)]
    assert djbus.publish_many(many) == ["7", "a", "a"]
    testing.drain()

    assert payloads(listener) == [1, 4]


@pytest.mark.parametrize(("rolls_back", "winner"), [(False, "first"), (True, "second")])
def test_one_of_two_racing_transactions_publishes(transactional_db, subscribe, rolls_back, winner):
    listener = subscribe("listener", "raced")

    def second():
        try:
            return djbus.publish("raced", "second", event_id="a")
        finally:
            connection.close()

    blocked = "SELECT FROM pg_locks WHERE pg_backend_pid() = ANY (pg_blocking_pids(pid))"
    with ThreadPoolExecutor() as pool, transaction.atomic():
        djbus.publish("raced", "first", event_id="a")
        rival = pool.submit(second)
        wait_for(lambda: query(f"SELECT EXISTS ({blocked})")[0][0])
        transaction.set_rollback(rolls_back)

    assert rival.result() == "a"
    testing.drain()
    assert payloads(listener) == [winner]


def test_many_keep_their_order_across_statements(db, subscribe):
    subscribe("listener", "bulk")

    ids = djbus.publish_many(("bulk", n) for n in range(1100))

    assert [(one.id, one.payload) for one in testing.published()] == list(
        zip(ids, range(1100), strict=True)
    )
    numbers = list(Job.objects.order_by("position").values_list("event", flat=True))
    assert (len(numbers), numbers) == (1100, sorted(numbers))


@pytest.mark.parametrize("bad", ["bulk", ("a..b", 1), {"topic": "a", "data": 1}])
def test_many_are_published_all_or_none(db, bad):
    with pytest.raises(InvalidOption, match="Item 1000"):
        djbus.publish_many([*[("bulk", 1)] * 1000, bad])

    assert testing.published() == []


def test_async_code_publishes_and_handles(db, subscribe):
    async def double(event):
        return event.payload * 2

    subscribe("doubler", "async", then=double)

    identity = async_to_sync(djbus.apublish)("async", 1)
    [other] = async_to_sync(djbus.apublish_many)([("async", 2)])
    results = testing.enqueued()
    testing.drain()

    for result in results:
        result.refresh()
    assert [(one.args[0].id, one.return_value) for one in results] == [(identity, 2), (other, 4)]


def test_inline_delivers_at_once_whatever_the_delay(db, subscribe):
    subscribe("first", "chain.1", then=lambda event: djbus.publish("chain.2", 2))
    second = subscribe("second", "chain.2")

    with testing.inline():
        djbus.publish("chain.1", delay=60)

    assert payloads(second) == [2]


def test_inline_runs_nothing_for_a_folded_delivery(db, subscribe):
    listener = subscribe("listener", "deduplicated", unique=Unique("one"))
    djbus.publish("deduplicated")

    with testing.inline():
        djbus.publish("deduplicated")

    assert listener.func.got == []


def test_signals_tell_of_each_new_event_and_delivery(db, subscribe):
    subscribe("plain", "announced")
    subscribe("deduplicating", "announced", unique=Unique("one"))
    received = []

    def hear(signal, event=None, subscribers=None, task_result=None, **kwargs):
        received.append((signal, (event.id, subscribers) if event else task_result.task.name))

    published, enqueued = signals.event_published, compat.task_signals.task_enqueued
    every = (published, enqueued, signals.job_deduplicated)
    for signal in every:
        signal.connect(hear)
    try:
        for topic, identity in [
            ("announced", "a"),
            ("announced", "a"),
            ("announced", "b"),
            ("nobody", "c"),
        ]:
            djbus.publish(topic, event_id=identity)
    finally:
        for signal in every:
            signal.disconnect(hear)

    assert received == [
        (published, ("a", ["plain", "deduplicating"])),
        (enqueued, "plain"),
        (enqueued, "deduplicating"),
        (published, ("b", ["plain", "deduplicating"])),
        (enqueued, "plain"),
        (signals.job_deduplicated, "deduplicating"),
        (published, ("c", [])),
    ]
