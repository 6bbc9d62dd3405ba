from datetime import date
from uuid import uuid4

import pytest
from django.db import transaction

import djbus
from djbus.models import Job
from tests.project.models import Note
from tests.tasks import framework
from tests.tasks.samples import echo, notes, plain_echo
from tests.tasks.unstorable import VALUES

pytestmark = pytest.mark.django_db


@djbus.task
def send(to, body, *more):
    pass


@framework.task(takes_context=True)
def plain_send(context, to, body):
    pass


WAYS = {
    "djbus": lambda value: send.enqueue("fine", value),
    "djbus by keyword": lambda value: send.enqueue(body=value, to="fine"),
    "django": lambda value: plain_send.enqueue("fine", value),
    "many": lambda value: djbus.enqueue_many([djbus.job(echo), djbus.job(send, "fine", value)]),
}


@pytest.mark.parametrize("name", VALUES)
def test_refusal_names_the_argument_and_leaves_the_transaction_usable(name):
    make, words = VALUES[name]
    with transaction.atomic():
        for way, enqueue in WAYS.items():
            with pytest.raises(djbus.BusError, match=f"send: argument 'body'.*({words})") as caught:
                enqueue(make())
            assert isinstance(caught.value, ValueError | TypeError)
            assert len(str(caught.value).encode()) < 400
            Note.objects.create(text=way)

    assert (notes(), Job.objects.count()) == (list(WAYS), 0)


@pytest.mark.django_db(transaction=True)
def test_transaction_commits_after_a_refusal():
    with transaction.atomic():
        Note.objects.create(text="kept")
        for enqueue in WAYS.values():
            with pytest.raises(ValueError, match="NUL"):
                enqueue("\0")
        echo.enqueue()

    assert (notes(), Job.objects.count()) == (["kept"], 1)


def test_refusal_shows_the_way_into_the_argument():
    with pytest.raises(TypeError, match=r"argument 'body'\['lines'\]\[1\] is of type complex"):
        send.enqueue("fine", {"lines": [1, 2j]})
    with pytest.raises(TypeError, match="argument number 4 "):
        send.enqueue(1, 2, 3, 4j)


@pytest.mark.parametrize("value", [uuid4(), date(2026, 1, 1), b"\xff", {(1,): 2}], ids=type)
def test_djangos_task_refuses_what_only_djbus_task_carries_and_says_so(value):
    with pytest.raises(TypeError, match=r"argument 'value'.*djbus\.task can"):
        plain_echo.enqueue(value)


@pytest.mark.parametrize(
    ("fits", "too_large"),
    [("x" * 91, "x" * 92), ("é" * 45, "é" * 46), ([0] * 46, [0] * 47), (10**92, 10**93)],
    ids=["text", "bytes, not characters", "list", "integer"],
)
def test_max_payload_is_exact_in_bytes_of_json(settings, fits, too_large):
    settings.DJBUS = {"MAX_PAYLOAD": 100}

    echo.enqueue(fits)
    with pytest.raises(ValueError, match=r"argument 'value'.* 100 bytes"):
        echo.enqueue(too_large)
