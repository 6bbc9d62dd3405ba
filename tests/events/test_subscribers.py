"""Declaring subscribers, and who gets an event as code comes and goes."""

import pickle
from datetime import UTC, datetime

import pytest

import djbus
from djbus import Concurrency, Ordered, RateLimit, Unique, testing
from djbus.exceptions import InvalidOption
from djbus.models import Job, PublishedEvent
from djbus.operations import events
from djbus.tasks import registry
from tests.project.tasks import noop
from tests.tasks import framework
from tests.tasks.listening import listening


def reached(topic, payload=None):
    event = PublishedEvent.objects.get(event_id=djbus.publish(topic, payload))
    return sorted(Job.objects.filter(event=event.id).values_list("task", flat=True))


def unbound(event):
    return event.payload


@framework.task
def apologise(event):
    return event.payload


def takes_two(event, other): ...


def test_faulty_declarations_are_refused_with_the_reason(subscribe):
    subscribe("taken", "faulty")
    for handler, options, reason in [
        (takes_two, {}, "must take one event"),
        (noop, {}, "a task already"),
        (unbound, {"name": "taken"}, "both have the name"),
        (unbound, {"name": ""}, "The name"),
        (unbound, {"queue": "mail"}, "queue_name"),
        (unbound, {"ordered": Ordered(lambda event: 1)}, "Use a template"),
        (unbound, {"concurrency": Concurrency(lambda event: 1)}, "Use a template"),
        (unbound, {"ordered": Ordered("{id}")}, "can use: event"),
        (unbound, {"ordered": Ordered("{event.paylod[id]}")}, "Did you mean 'payload'"),
        (unbound, {"labels": {"a": "{event.subject}"}}, "which no event has"),
        (unbound, {"unique": Unique(on_conflict="raise")}, "publish never does"),
        (unbound, {"expires": datetime.now(UTC)}, "duration"),
    ]:
        with pytest.raises(InvalidOption, match=reason):
            djbus.subscribe("faulty", **options)(handler)
    with pytest.raises(InvalidOption, match="takes patterns"):
        djbus.subscribe(unbound)


def test_stacked_decorators_make_one_subscriber_even_if_its_module_keeps_the_function(db):
    subscriber = djbus.subscribe("stacked.#")(djbus.subscribe("stacked", "also")(unbound))
    try:
        assert reached("stacked") == reached("also") == [f"{__name__}.unbound"]
        assert testing.drain() == 2
    finally:
        registry.forget(subscriber)


def test_unrouted_event_is_kept_and_not_given_to_a_later_subscriber(db, subscribe):
    djbus.publish("lonely", 1)
    subscribe("late", "lonely")

    assert testing.drain() == 0
    assert PublishedEvent.objects.get().deliveries == []


def test_publisher_without_the_code_makes_the_same_delivery(db, subscribe, register, settings):
    settings.DJBUS = {"MAX_ATTEMPTS": 9}
    subscriber = subscribe(
        "theirs",
        "far.*",
        queue_name="far",
        priority=3,
        keep=60,
        expires=600,
        on_interrupt="dead",
        labels={"topic": "{event.topic}"},
        unique=Unique("{event.payload[id]}", until="started"),
        ordered=Ordered("{event.payload[id]}", on_dead="skip"),
        concurrency=Concurrency(2),
        rate_limit=RateLimit(5, per=60, key="{labels[topic]}"),
    )
    columns = ("task", "queue", "priority", "max_attempts", "keep", "labels", "limits", "overrides")
    djbus.publish("far.away", {"id": 1})
    with_the_code = Job.objects.values(*columns).get()
    Job.objects.all().delete()

    register(subscriber)
    settings.DJBUS = {"MAX_ATTEMPTS": 2}
    djbus.publish("far.away", {"id": 1})

    assert Job.objects.exclude(expires_at=None).values(*columns).get() == with_the_code


def test_on_failure_may_be_a_task_of_djangos_own(db, subscribe, register):
    options = {"then": lambda event: 1 / 0, "max_attempts": 1, "on_failure": apologise}
    register(subscribe("fragile", "fragile", **options))
    djbus.publish("fragile", "without the code")
    subscribe("fragile", "fragile", **options)
    djbus.publish("fragile", "with the code")

    with listening(framework.signals.task_finished) as finished:
        testing.drain(raise_errors=False)

    handled = [one.result for one in finished if one.result.task.func is apologise.func]
    assert [result.return_value for result in handled] == ["without the code", "with the code"]


def test_each_publish_follows_the_subscribers_in_force(db, subscribe, register):
    subscribe("local", "digest.#")
    assert reached("digest.a") == ["local"]

    register(subscribe("remote", "digest.a"))
    assert reached("digest.a") == ["local", "remote"]

    register(subscribe("remote", "digest.b"))
    assert (reached("digest.a"), reached("digest.b")) == (["local"], ["local", "remote"])


def test_subscriber_both_here_and_registered_gets_one_delivery(db, subscribe, register):
    register(subscribe("twice", "twice", queue_name="old"))
    subscribe("twice", "twice", queue_name="new")

    djbus.publish("twice")

    assert Job.objects.get().queue == "new"


def test_removed_subscriber_gets_deliveries_for_an_hour_unless_retired(db, subscribe, register):
    register(subscribe("left", "removed"), subscribe("retired", "removed"))
    register()

    testing.advance(3500)
    register()
    assert reached("removed") == ["left", "retired"]
    with listening(djbus.signals.subscriber_retired) as received:
        events.retire("retired", "ada")
    assert [(one.subscriber, one.by) for one in received] == [("retired", "ada")]
    assert reached("removed") == ["left"]
    testing.advance(101)
    register()
    assert reached("removed") == []


def test_fixed_name_takes_its_deliveries_along_when_the_function_moves(db, subscribe):
    before = subscribe("thanks", "moved")
    djbus.publish("moved", 1)
    registry.forget(before)

    after = subscribe("thanks", "moved")

    assert pickle.loads(pickle.dumps(after)).func is after.func
    assert (testing.drain(), len(after.func.got), before.func.got) == (1, 1, [])


def test_renamed_subscriber_gets_each_event_once(db, subscribe, register):
    register(subscribe("former.name", "renamed"))
    djbus.publish("renamed", 1)

    renamed = subscribe("present.name", "renamed", aliases=["former.name"])
    djbus.publish("renamed", 2)
    testing.drain()

    assert [event.payload for event in renamed.func.got] == [1, 2]
