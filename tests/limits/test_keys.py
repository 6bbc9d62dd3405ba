"""From a call's arguments to its keys and sizes."""

import pickle
from datetime import datetime, timedelta
from functools import partial
from uuid import UUID

import pytest

import djbus
from djbus import Concurrency, Ordered, RateLimit, Unique, testing
from djbus.exceptions import InvalidOption, PayloadError
from djbus.models import Job

pytestmark = pytest.mark.django_db
MISSING = object()


@djbus.task
def ship(order, shop=1, *, express=False): ...


@djbus.task(takes_context=True)
def anything(context, first, /, *rest, odd=MISSING, **options): ...


class Tenant:
    def on_enqueue(self, job):
        job.labels["tenant"] = "acme"


def limits(result):
    return Job.objects.get(pk=result.id).limits


def key_of(key, *args, task=ship, **kwargs):
    result = task.using(ordered=Ordered(key)).enqueue(*args, **kwargs)
    return limits(result)["order"].removeprefix("order:")


def prefixed(shop, prefix="shop"):
    return f"{prefix}:{shop}"


def test_template_finds_arguments_however_they_were_passed():
    key = partial(key_of, "{order}/{shop}/{express}")

    assert {key(7), key(7, 1), key(shop=1, order=7), key(7, express=False)} == {"7/1/False"}
    assert key_of("{first}/{rest[0]}/{size}", 1, 2, size=3, task=anything) == "1/2/3"


def test_template_reaches_into_values():
    order = {"id": UUID(int=1), "at": datetime(2030, 5, 6)}

    assert key_of("{{{order[id].int:03}}} {order[at]:%Y-%m}", order) == "{001} 2030-05"


def test_key_can_use_labels_from_the_task_and_from_middleware(settings):
    settings.DJBUS = {"MIDDLEWARE": f"{__name__}.Tenant"}
    task = ship.using(labels={"shop": "s{shop}"})

    assert key_of("{labels[tenant]}:{labels[shop]}", 7, task=task) == "acme:s1"
    assert key_of(lambda labels, order: (labels["tenant"], order), 7) == "acme:7"


@pytest.mark.parametrize(
    ("function", "key"),
    [
        (lambda order, shop, express: f"{order}-{shop}-{express}", "7-2-False"),
        (lambda shop: shop, "2"),
        (lambda shop, **others: (shop, others["order"]), "2:7"),
        (lambda a, b, **others: (a, b), "7:2"),
        (lambda *args, **kwargs: args, "7:2"),
        (lambda: "all", "all"),
        (prefixed, "shop:2"),
        (partial(prefixed, prefix="store"), "store:2"),
    ],
)
def test_function_is_given_the_arguments_that_it_names(function, key):
    assert key_of(function, 7, 2) == key_of(function, shop=2, order=7) == key


def test_size_function_is_evaluated_for_each_job():
    task = ship.using(
        concurrency=Concurrency(lambda shop: shop * 2), rate_limit=RateLimit(lambda order: order)
    )
    found = [limits(task.enqueue(order, shop)) for order, shop in ((7, 1), (8, 3))]

    assert [(one["size"], one["count"]) for one in found] == [(2, 7), (6, 8)]


def test_without_a_key_unique_is_for_the_task_and_its_arguments():
    task, other = ship.using(unique=True), anything.using(unique=True)
    first = task.enqueue({"a": 1, "b": {1: 1, 2: 2}})

    assert task.enqueue(shop=1, order={"b": {2: 2, 1: 1}, "a": 1}).id == first.id
    assert other.enqueue(1, x=1, y=2).id == other.enqueue(1, y=2, x=1).id
    different = [task.enqueue(1), task.enqueue("1"), task.enqueue(1, True), other.enqueue(1)]
    assert not any(result.duplicate for result in different)


def test_without_a_key_the_others_are_for_the_task():
    task = ship.using(concurrency=Concurrency(1), rate_limit=RateLimit(1), ordered=True)
    found = limits(task.enqueue(7))

    assert all(
        found[kind] == f"{kind}:{ship.module_path}" for kind in ("concurrency", "rate", "order")
    )


def test_any_text_is_a_key_of_its_own():
    long = "é😀" * 5000
    texts = [long, long + "x", "a\nb", "a\tb", "a\0b", "a\ud800b", "a\ufffdb", "a", " a", "A", ""]
    texts += ["'%s\"\\", '"on_conflict":']
    key = lambda order: texts[order]  # noqa: E731
    task = ship.using(
        unique=Unique(key),
        concurrency=Concurrency(1, key),
        rate_limit=RateLimit(1, 60, key),
        ordered=Ordered(key),
    )
    calls = [djbus.job(task, number) for number in range(len(texts))]

    assert djbus.enqueue_many(calls) == [call.enqueue().id for call in calls]
    assert testing.drain() == len(texts)
    djbus.enqueue_many(djbus.job(task.using(unique=False), *call.args) for call in calls)
    assert testing.drain() == 0
    testing.advance(61)
    assert testing.drain() == len(texts)


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("{order_id}", "{order_id}, which is not a parameter; it can use: order, shop, labels"),
        ("{}", "it can use: order, shop, labels"),
        ("{context}", "it can use: order, shop, labels"),
        ("{order:{width}}", "{width}, which is not a parameter"),
        ("{order", "not a valid template"),
        ("{order!x}", "not a valid template"),
        ("{order.__class__}", "private attribute"),
        ("{labels.tenant}", "{labels[name]}"),
    ],
)
@pytest.mark.parametrize("option", ["unique", "rate_limit"])
def test_template_that_could_never_be_filled_fails_at_import(template, message, option):
    def function(context, order, shop): ...

    function.__qualname__ = "function"
    limit = Unique(template) if option == "unique" else RateLimit(1, key=template)

    with pytest.raises(InvalidOption, match=f"key of {type(limit).__name__} on") as caught:
        djbus.task(takes_context=True, **{option: limit})(function)
    assert message in str(caught.value)


@pytest.mark.parametrize(
    ("limit", "message"),
    [
        (Concurrency(1, "{order[id]}"), "key of its Concurrency .*TypeError"),
        (Concurrency(1, "{labels[tenant]}"), "KeyError: 'tenant'"),
        (Concurrency(1, "{order.lower}"), "cannot call a method"),
        (Concurrency(1, lambda shop: 1 / 0), "ZeroDivisionError"),
        (Concurrency(1, lambda shop: None), "must be text, .* not None"),
        (Concurrency(1, lambda shop: object()), "must be text"),
        (Concurrency(lambda shop: 0), "limit of its Concurrency must be a whole number"),
    ],
)
def test_key_that_cannot_be_computed_fails_before_any_sql(
    django_assert_num_queries, limit, message
):
    task = ship.using(concurrency=limit)

    with django_assert_num_queries(0), pytest.raises(PayloadError, match=message):
        task.enqueue("seven")
    with pytest.raises(PayloadError, match=f"Item 1: .*{message}"):
        djbus.enqueue_many([djbus.job(ship, 1), djbus.job(task, "seven")])
    assert testing.enqueued() == []


def test_limits_are_read_as_settings_are():
    assert RateLimit(" 100 ", per="60") == RateLimit(100.0, timedelta(minutes=1))
    assert Unique(until=" Started", on_conflict="RAISE") == Unique(None, "started", "raise")
    assert pickle.loads(pickle.dumps(Concurrency("2"))) == Concurrency(2)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Concurrency(0), "limit of Concurrency.. must be a whole number from 1"),
        (lambda: Concurrency(True), "whole number"),
        (lambda: Concurrency("shop:{shop}"), "whole number"),
        (lambda: Concurrency(1, when_full="drop"), '"wait" or "discard"'),
        (lambda: RateLimit("100/m"), "whole number"),
        (lambda: RateLimit(1, per=0), "per of RateLimit.. must be seconds or a timedelta"),
        (lambda: Unique(""), "key of Unique.. must be a template"),
        (lambda: Unique(["order"]), "must be a template"),
        (lambda: Ordered(on_dead=None), '"hold" or "skip"'),
        (lambda: ship.using(concurrency=2), r"such as Concurrency\(2\)"),
        (lambda: ship.using(unique="{order}"), "must be a djbus.Unique"),
        (lambda: ship.using(unique=Unique), "must be a djbus.Unique"),
        (lambda: ship.using(ordered=Unique()), "must be a djbus.Ordered"),
    ],
)
def test_limit_that_makes_no_sense_is_refused_with_what_would(make, message):
    with pytest.raises(InvalidOption, match=message):
        make()
