"""Tasks whose decorators supply or consume arguments."""

import functools

import pytest
from django.db import transaction

import djbus
from djbus.exceptions import PayloadError
from djbus.models import Job
from tests.tasks.samples import run

pytestmark = pytest.mark.django_db


def supplying(func):
    @functools.wraps(func)
    def wrapper(*args, **kwargs):
        return func("client", *args, **kwargs)

    return wrapper


def popping(func):
    @functools.wraps(func)
    def wrapper(*args, **kwargs):
        kwargs.pop("tenant")
        return func(*args, **kwargs)

    return wrapper


def consuming_keyword(func):
    return functools.wraps(func)(lambda *args, tenant, **kwargs: func(*args, **kwargs))


def consuming_first(func):
    return functools.wraps(func)(lambda tenant, *args, **kwargs: func(*args, **kwargs))


@djbus.task(unique=True)
@supplying
def supplied(client, order):
    return [client, order]


@djbus.task(labels={"of": "{tenant}:{order}"})
@consuming_keyword
def by_keyword(order):
    return order


@djbus.task(labels={"of": "{tenant}:{order}"})
@consuming_first
def by_position(order):
    return order


@djbus.task(labels={"of": "{tenant}:{order}"})
@transaction.atomic
@popping
def popped(order):
    return order


def test_decorator_may_supply_an_argument():
    first, second = supplied.enqueue(7), supplied.enqueue(order=8)

    assert (run(first).return_value, run(second).return_value) == (["client", 7], ["client", 8])


def test_decorator_may_consume_an_argument():
    results = [
        by_keyword.enqueue(7, tenant="a"),
        by_position.enqueue("a", 7),
        popped.enqueue(7, tenant="a"),
    ]

    assert [job.labels for job in Job.objects.all()] == [{"of": "a:7"}] * 3
    assert [run(one).return_value for one in results] == [7] * 3


def test_call_that_the_decorator_cannot_take_is_refused():
    with pytest.raises(PayloadError, match="tenant"):
        by_keyword.enqueue(7)


def test_label_is_not_filled_from_an_argument_whose_name_is_uncertain():
    with pytest.raises(PayloadError, match="cannot be filled in"):
        supplied.using(labels={"of": "{client}"}).enqueue(7)
