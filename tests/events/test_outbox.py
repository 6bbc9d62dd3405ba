"""The outbox, with the test database as djbus's and a second real one as the project's."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from django.apps import apps
from django.db import connection, connections, transaction
from django.db.backends.postgresql.base import DatabaseWrapper
from django.db.models import F
from django.db.utils import ConnectionHandler

import djbus
from djbus import conf, testing
from djbus.db.caller import Caller
from djbus.events import outbox, relay
from djbus.exceptions import NotConfigured
from djbus.models import FailedEvent, Job, PublishedEvent, Relay
from djbus.tasks import registry
from tests.project.models import Note
from tests.support.databases import connect, temporary_database
from tests.tasks.listening import listening
from tests.tasks.shapes import Parcel, Size


@pytest.fixture(scope="module")
def shop_database(django_db_setup):
    with temporary_database() as entry:
        yield entry


@contextmanager
def shop_alias(entry):
    """For this thread."""
    connections["shop"] = DatabaseWrapper({**connection.settings_dict, **entry}, "shop")
    try:
        yield
    finally:
        connections["shop"].close()
        del connections["shop"]


@pytest.fixture
def configure(monkeypatch):
    return lambda **changes: monkeypatch.setattr(
        conf, "_current", replace(conf.current(), **changes)
    )


@pytest.fixture
def bare_shop(db, shop_database, configure, monkeypatch):
    configure(outbox=("shop",))
    monkeypatch.setattr(outbox, "_has_table", set())
    with shop_alias(shop_database):
        yield
    with connect(shop_database) as session:
        session.execute("DROP TABLE IF EXISTS djbus_outboxevent")


@pytest.fixture
def shop(bare_shop):
    outbox.create_if_skipped("shop", apps)
    return outbox.rows("shop")


class Interrupted(Caller):
    """Does something just before a relay publishes what it has read."""

    def __init__(self, before):
        super().__init__()
        self.before = [before]

    def run(self, *calls):
        if self.before:
            self.before.pop()()
        return super().run(*calls)


class Tenant:
    name = "acme"

    def on_enqueue(self, job):
        job.labels["tenant"] = self.name


def test_event_is_part_of_the_other_databases_transaction(shop, subscribe):
    listener = subscribe("listener", "boxed")
    for payload, rolls_back in [("undone", True), ((1, b"2"), False)]:
        with transaction.atomic("shop"):
            identity = djbus.publish("boxed", payload, {"a": 1}, using="shop")
            transaction.set_rollback(rolls_back, "shop")
    published_at = shop.get().published_at
    assert not PublishedEvent.objects.exists()

    testing.drain()

    assert listener.func.got == [djbus.Event(identity, "boxed", (1, b"2"), {"a": 1}, published_at)]
    assert not shop.exists()


def test_event_carries_a_row_of_the_other_database(shop, subscribe):
    listener = subscribe("listener", "boxed", labels={"text": "{event.payload.content.text}"})
    with connections["shop"].schema_editor() as editor:
        editor.create_model(Note)
    note = Note.objects.using("shop").create(text="of the shop")
    Note.objects.create(pk=note.pk, text="of the default database")
    djbus.publish("boxed", Parcel(Size.BIG, note), using="shop")

    assert [event.payload for event in testing.published()] == [Parcel(Size.BIG, note)]
    assert Job.objects.get().labels == {"text": "of the shop"}
    testing.drain()
    [event] = listener.func.got
    assert (type(event.payload.content), event.payload.content.text) == (Note, "of the shop")


def test_relay_delivers_to_the_publishers_subscribers_and_to_its_own(
    shop, subscribe, register, configure, monkeypatch
):
    configure(middleware=(f"{__name__}.Tenant",))
    theirs = [subscribe(name, "boxed", queue_name="old") for name in ("publisher's", "common")]
    djbus.publish("boxed", using="shop")
    for subscriber in theirs:
        registry.forget(subscriber)
    register(subscribe("common", "boxed", queue_name="new"))
    monkeypatch.setattr(Tenant, "name", "the relay's")

    assert len(testing.published("boxed")) == 1

    assert list(Job.objects.order_by("task").values_list("task", "queue", "labels")) == [
        ("common", "new", {"tenant": "acme"}),
        ("publisher's", "old", {"tenant": "acme"}),
    ]


def test_delay_counts_from_the_publishing(shop, subscribe):
    listener = subscribe("listener", "boxed")
    for minutes in (5, 15):
        djbus.publish("boxed", minutes, delay=minutes * 60, using="shop")
    shop.update(published_at=F("published_at") - timedelta(minutes=10))

    assert testing.drain() == 1
    testing.advance(301)
    testing.drain()

    assert [event.payload for event in listener.func.got] == [5, 15]


def test_large_events_move_a_few_at_a_time_and_a_repeated_id_once(shop):
    ids = djbus.publish_many([("boxed", "x" * 10**6)] * 7 + [("boxed", 1)] * 20, using="shop")
    djbus.publish("boxed", "again", event_id=ids[-1], using="shop")

    relay.Relay("shop").step(Caller())

    assert PublishedEvent.objects.count() == 5
    assert [event.id for event in testing.published()] == ids


@pytest.mark.django_db(transaction=True)
def test_relays_that_race_keep_the_order_and_double_nothing(
    shop, shop_database, subscribe, monkeypatch
):
    subscribe("listener", "boxed")
    monkeypatch.setattr(relay, "_BATCH", 7)
    djbus.publish_many((("boxed", n) for n in range(150)), using="shop")

    def move(_):
        with shop_alias(shop_database):
            relay.move_all(Caller(), ["shop"])
        connection.close()

    with ThreadPoolExecutor() as pool:
        list(pool.map(move, range(3)))

    assert (shop.count(), Relay.objects.get().error) == (0, "")
    assert [result.args[0].payload for result in testing.enqueued()] == list(range(150))


def test_slow_relay_doubles_nothing_even_where_nothing_is_kept(shop, subscribe, configure):
    configure(keep_finished=0)
    listener = subscribe("listener", "boxed")
    djbus.publish("boxed", using="shop")

    def overtake():
        testing.drain()
        testing.advance(600)

    relay.Relay("shop").step(Interrupted(overtake))
    testing.drain()

    assert len(listener.func.got) == 1
    testing.advance(3601)
    assert testing.published() == []


def test_event_that_the_outbox_still_has_is_not_pruned_and_the_fault_is_on_record(
    shop, subscribe, configure
):
    listener = subscribe("listener", "boxed")
    djbus.publish("boxed", using="shop")
    connections["shop"].cursor().execute("SET default_transaction_read_only = on")

    relay.Relay("shop").step(Caller())
    assert "read-only" in Relay.objects.get().error
    configure(outbox=())
    testing.drain()
    testing.advance(timedelta(days=30))
    configure(outbox=("shop",))
    testing.drain()

    assert (len(listener.func.got), shop.count(), Relay.objects.get().error) == (1, 0, "")


def test_missing_table_is_explained_and_spoils_no_transaction(bare_shop):
    with transaction.atomic("shop"):
        with pytest.raises(NotConfigured, match="migrate --database shop"):
            djbus.publish("boxed", using="shop")
        assert not connections["shop"].needs_rollback

    assert (testing.drain(), Relay.objects.get().error) == (0, "")


def test_inline_skips_the_outbox(shop, subscribe):
    listener = subscribe("listener", "boxed")

    with testing.inline():
        djbus.publish("boxed", using="shop")

    assert (len(listener.func.got), shop.count()) == (1, 0)


def test_database_entry_that_is_left_empty_has_no_outbox(db, configure):
    configure(outbox=("unused",))
    connections["unused"] = ConnectionHandler({"default": {}})["default"]
    try:
        assert "outbox_stuck" not in [reason.code for reason in djbus.health().reasons]
    finally:
        del connections["unused"]


def test_outbox_in_sqlite_tells_the_time_without_time_zones(db, configure, settings, monkeypatch):
    settings.USE_TZ, settings.TIME_ZONE = False, "Asia/Tokyo"
    configure(outbox=("lite",))
    monkeypatch.setattr(outbox, "_has_table", set())
    entry = {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}
    connections["lite"] = ConnectionHandler({"default": entry, "lite": entry})["lite"]
    try:
        outbox.create_if_skipped("lite", apps)
        djbus.publish("boxed", using="lite")
        [event] = testing.published()
    finally:
        connections["lite"].connection.close()
        del connections["lite"]

    assert abs(datetime.now(UTC) - event.published_at) < timedelta(minutes=5)


def test_event_is_announced_as_it_enters_the_outbox_and_as_it_is_relayed(shop):
    steps = [djbus.signals.event_outboxed, djbus.signals.event_published]
    with listening(*steps) as received:
        event = djbus.publish("nobody.hears", using="shop")
        testing.drain()

    assert [(one.signal, one.event.id) for one in received] == [(step, event) for step in steps]


def test_event_with_the_id_of_another_topic_is_reported_and_relayed_once(shop, subscribe, caplog):
    listener = subscribe("listener", "shipped")
    for topic in ("paid", "shipped", "shipped"):
        djbus.publish(topic, event_id=7, using="shop")
    djbus.publish("later", using="shop")
    testing.drain()
    djbus.publish("shipped", event_id=7, using="shop")
    testing.drain()

    assert [event.topic for event in testing.published()] == ["paid", "shipped", "later"]
    [event] = listener.func.got
    assert all(word in caplog.text for word in ("ERROR", "'paid'", "'shipped'", event.id))
    assert (shop.count(), Relay.objects.get().error) == (0, "")


def test_errors_about_an_event_hide_its_secrets(shop, subscribe, caplog):
    secret = "hush-4f9a-77c1"

    def receiver(event, **kwargs):
        raise LookupError(event.payload["token"])

    # Python quotes a format specifier that it refuses.
    subscribe("picky", "boxed", ordered=djbus.Ordered("{event.id:{event.payload[token]}}"))
    djbus.signals.event_outboxed.connect(receiver)
    try:
        djbus.publish("boxed", {"token": secret}, using="shop")
    finally:
        djbus.signals.event_outboxed.disconnect(receiver)
    relay.Relay("shop").step(Interrupted(lambda: int(secret)))
    assert Relay.objects.get().error.endswith("'[redacted]'")

    assert relay.Relay("shop").step(Caller())
    assert "[redacted]" in FailedEvent.objects.get().message
    assert sum(record.name == "djbus" for record in caplog.records) == 3
    assert secret not in caplog.text
