"""What a chunked task may declare, what it is given, and which of its items may share a chunk."""

import json

import pytest
from django.views.decorators.debug import sensitive_variables

import djbus
from djbus import Chunk, Concurrency, RateLimit, Unique
from djbus.conf import current
from djbus.events import subscribers
from djbus.exceptions import InvalidOption, PayloadError
from djbus.models import Job
from djbus.tasks import registry
from djbus.tasks.enqueueing.single import RowBuilder
from djbus.tasks.serialization.secret_arguments import SecretArguments, declarations
from djbus.tasks.serialization.secret_values import Scrubber
from tests.support.jobs import row

pytestmark = pytest.mark.django_db


@djbus.task(chunk=Chunk(100, wait="2s", key="{item[shop]}", ignore_labels="request"))
def index(products): ...


@djbus.task(chunk=Chunk(10), labels={"of": "{item}"}, unique=Unique("reset:{item}"))
def reset(passwords): ...


@djbus.task(chunk=Chunk(10), labels={"of": "{item}"}, unique=Unique("charge:{item}"))
@sensitive_variables("numbers")
def charge(numbers): ...


@djbus.task(chunk=Chunk(10, key=lambda product: product % 2), unique=True)
def by_parity(numbers): ...


def takes_list(items): ...
def takes_two(items, shop): ...
def takes_context(context, items): ...


def chunk_of(task=index, **item):
    return row(task.enqueue({"shop": 1, "id": 1, **item})).limits["chunk"]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"size": 0}, "size of Chunk.*1 to 10,?000"),
        ({"size": 10_001}, "size of Chunk"),
        ({"size": len}, "size of Chunk"),
        ({"size": 5, "wait": -1}, "wait of Chunk"),
        ({"size": 5, "wait": "25h"}, "wait of Chunk.*86400 s"),
        ({"size": 5, "key": 7}, "key of Chunk"),
        ({"size": 5, "ignore_labels": 7}, "ignore_labels of Chunk"),
    ],
)
def test_chunk_refuses_what_is_out_of_range(given, message):
    with pytest.raises(InvalidOption, match=message):
        Chunk(**given)


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (takes_list, {"chunk": 100}, r"such as Chunk\(100, wait=2\)"),
        (takes_two, {}, "must take one list of items: missing.*'shop'"),
        (takes_context, {"takes_context": True}, "cannot have takes_context"),
        (takes_list, {"ordered": True}, "cannot be ordered"),
        (takes_list, {"unique": Unique(until="started")}, 'until="started"'),
        (takes_list, {"concurrency": Concurrency(1, when_full="discard")}, 'when_full="discard"'),
        (takes_list, {"on_interrupt": "dead"}, 'on_interrupt="dead"'),
        (takes_list, {"chunk": Chunk(5, key="{items[0]}")}, "it can use: (item|event), labels"),
        (takes_list, {"labels": {"shop": "{items}"}}, "it can use: (item|event)"),
    ],
)
def test_what_cannot_hold_for_a_chunk_is_refused_at_import(function, options, message):
    options = {"chunk": Chunk(5), **options}
    for declare in (djbus.task(**options), djbus.subscribe("a", **options)):
        with pytest.raises(InvalidOption, match=message):
            declare(function)


def test_using_can_neither_change_the_chunk_nor_bring_in_a_conflict():
    with pytest.raises(InvalidOption, match="Set it on the decorator"):
        index.using(chunk=Chunk(5))
    with pytest.raises(InvalidOption, match="cannot be ordered"):
        index.using(ordered=True)


@pytest.mark.parametrize(
    ("args", "kwargs", "given"),
    [((), {}, "0 arguments"), ((1, 2), {}, "2 arguments"), ((), {"item": 1}, "the keyword 'item'")],
)
def test_a_job_takes_exactly_one_item(args, kwargs, given):
    message = f"runs in chunks, so a job takes one item, by position, not {given}"
    with pytest.raises(PayloadError, match=message):
        index.enqueue(*args, **kwargs)
    with pytest.raises(PayloadError, match=message):
        djbus.enqueue_many([djbus.job(index, *args, **kwargs)])
    with pytest.raises(PayloadError, match=message):
        djbus.schedule("nightly", djbus.job(index, *args, **kwargs), "@daily")
    assert not Job.objects.exists()


def test_an_item_is_a_job_that_carries_its_chunk():
    job = row(index.enqueue({"shop": 1}))
    [other] = djbus.enqueue_many([djbus.job(index, {"shop": 1, "id": 2})])

    assert json.loads(job.payload) == [[{"shop": 1}], {}]
    assert (job.limits["chunk_size"], job.limits["chunk_wait"]) == (100, 2)
    assert Job.objects.get(id=other).limits == job.limits
    with pytest.raises(PayloadError, match="the key of its Chunk cannot be filled in"):
        index.enqueue({})


def test_items_that_would_run_differently_never_share_a_chunk():
    changes = [
        {},
        {"queue_name": "search"},
        {"priority": 1},
        {"labels": {"tenant": "acme"}},
        {"labels": {"tenant": "zenith"}},
        {"atomic": True},
        {"timeout": 5},
        {"max_attempts": 2},
        {"backoff": 5},
        {"retry_on": OSError},
        {"keep": 0},
        {"fair": "acme"},
        {"fair": "zenith"},
        {"concurrency": Concurrency(1, key="acme")},
        {"rate_limit": RateLimit(1, key="acme")},
    ]
    chunks = [chunk_of(index.using(**change)) for change in changes]

    assert len({*chunks, chunk_of(shop=2)}) == len(changes) + 1


def test_what_concerns_one_item_alone_does_not_part_it_from_the_others():
    first = index.enqueue({"shop": 1})
    changes = [
        {"delay": 5},
        {"expires": 60},
        {"after": first},
        {"unique": True},
        {"on_failure": reset},
        {"labels": {"request": "7"}},
    ]

    assert {chunk_of(index.using(**one), id=2) for one in changes} == {row(first).limits["chunk"]}


def test_functions_are_given_the_item():
    one, two, three, again = map(by_parity.enqueue, (1, 2, 3, 3))

    assert row(one).limits["chunk"] == row(three).limits["chunk"] != row(two).limits["chunk"]
    assert (again.duplicate, again.id) == (True, three.id)


@pytest.mark.parametrize("task", [reset, charge])
def test_an_item_is_as_secret_as_its_list(task):
    job = row(task.enqueue("hunter2hunter2"))
    assert "hunter2" not in f"{job.labels} {job.limits} {job.unique_key}"

    [declared] = [one for one in declarations([task]) if one.key == task.module_path]
    secret = SecretArguments.find("not.imported", json.loads(json.dumps(declared.definition)))
    assert "hunter2" not in Scrubber(secret, job.payload)("Refused hunter2hunter2")


def test_a_publisher_without_the_code_makes_the_same_chunk():
    chunk = Chunk(50, key="{event.payload[shop]}", ignore_labels=["request"])
    own = djbus.subscribe("orders.#", chunk=chunk)(takes_list)
    registry.forget(own)
    foreign = subscribers.from_definition(own.name, json.loads(json.dumps(own.definition())))

    def limits(subscriber, shop):
        event = djbus.Event("id", "orders.paid", {"shop": shop}, {}, None)
        return (
            RowBuilder(subscriber, current(), subscriber)
            .complete("", [event], {}, None)
            .extras.limits
        )

    assert limits(own, 1) == limits(foreign, 1) != limits(foreign, 2)
    assert limits(foreign, 1)["chunk_size"] == 50
