"""Subscribers that another project's `runbus` has registered, and events for them."""

import json

import djbus
from djbus import conf
from djbus.db.caller import Caller
from djbus.events import subscribers
from djbus.models import DeadJob, Job, OutboxEvent, PublishedEvent
from djbus.runtime import manifest
from djbus.store.fleet.declarations import Declared

BY_ID = {"ordered": vars(djbus.Ordered("order:{event.payload[id]}"))}
ORDER = {"id": 7, "card": {"token": "hush"}}


def register(name, *patterns, lease=600, **options):
    """With no `lease`, the code that declared it has stopped."""
    usual = {"queue_name": "mail", "priority": 0, "labels": {}, "patterns": list(patterns)}
    declared = [Declared(subscribers.KIND, name, {**usual, **options})]
    manifest.declare(Caller(), f"manifest of {name}", "v2", 600, declared)
    if not lease:
        manifest.withdraw(Caller(), f"manifest of {name}", "v2")


def publish(topic="orders.paid", payload=ORDER, **options):
    """Gives the event's row, whose `jobs` are its deliveries by subscriber."""
    event = PublishedEvent.objects.get(event_id=djbus.publish(topic, payload, **options))
    event.jobs = dict(event.deliveries)
    return event


def delivered(job):
    """The payload that its subscriber would be given."""
    row = Job.objects.filter(id=job).first() or DeadJob.objects.get(id=job)
    if not row.payload:
        return json.loads(PublishedEvent.objects.get(id=row.event).payload)
    return json.loads(row.payload)[0][0]["__djbus__"][1][2]


def into_outbox(monkeypatch, *topics, at):
    """djbus's own database stands in for the other."""
    monkeypatch.setattr(type(conf.current()), "outboxes", ("default",))
    empty = dict.fromkeys(["payload", "headers", "labels", "subscribers"], "{}")
    for topic in topics:
        OutboxEvent.objects.create(event_id=f"id-{topic}", topic=topic, published_at=at, **empty)


def some(prefix=""):
    """Waiting, dead and unrouted. Gives the newest event, which has a dead delivery."""
    register(f"{prefix}hooks.crm", f"{prefix}orders.#", **BY_ID)
    register(f"{prefix}hooks.thank", f"{prefix}orders.paid", f"{prefix}orders.*.paid")
    register(f"{prefix}hooks.old", f"{prefix}carts.#", lease=0)
    publish(f"{prefix}stock.low", {"left": 2})
    publish(f"{prefix}orders.placed", {"id": 7}, delay=3600)
    return publish(f"{prefix}orders.paid", {"number": 8})
