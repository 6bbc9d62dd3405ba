import json
from datetime import date
from decimal import Decimal
from uuid import UUID

import pytest
from asgiref.sync import async_to_sync
from django.db import transaction
from django.utils.functional import lazystr
from django.utils.html import format_html
from django.utils.safestring import mark_safe

import djbus
from djbus import signals, testing
from djbus.exceptions import InvalidOption, PayloadError
from djbus.models import Batch, StreamMessage
from tests.project.models import Note
from tests.project.tasks import noop
from tests.streams.client import poll

pytestmark = pytest.mark.django_db
order = djbus.stream("order", 7)


def nested(depth):
    value = []
    for _ in range(depth):
        value = [value]
    return value


@pytest.mark.parametrize(
    "text",
    [
        "",
        " a ",
        "é\u2028\x0b\x85😀",
        "a\n\nevent: forged\ndata: x\n\n",
        "a\r\rid: 9\r\n\r\n:",
        "\n",
    ],
)
def test_text_arrives_as_one_event_whatever_its_line_breaks(client, text):
    url = order.url()
    order.send(text, event=" status ")
    assert poll(client, url).events == [("status", text.replace("\r\n", "\n").replace("\r", "\n"))]


def test_html_goes_as_it_is_and_json_holds_no_markup(client):
    url = order.url()
    order.send(format_html("<b>{}</b>", "<i>"))
    async_to_sync(order.asend)({"name": "<i>&\n", "sum": Decimal("1.50"), "n": None})
    html, data = poll(client, url).data
    assert html == "<b>&lt;i&gt;</b>"
    assert "<" not in data
    assert json.loads(data) == {"name": "<i>&\n", "sum": "1.50", "n": None}


def test_only_a_safe_string_is_html(client):
    url = order.url()
    for text in ("<i>it's</i> &lt;", lazystr("<i>"), mark_safe(lazystr("<i>"))):
        order.send(text)
    assert poll(client, url).data == ["&lt;i&gt;it's&lt;/i&gt; &amp;lt;", "&lt;i&gt;", "<i>"]


def test_message_may_be_as_large_as_the_limit_and_no_larger(client):
    url, largest = order.url(), "é" * 2**19
    order.send(largest)
    with pytest.raises(PayloadError, match="MAX_PAYLOAD"):
        order.send(largest + "a")
    assert poll(client, url).data == [largest]


@pytest.mark.parametrize(
    "data", ["a\0", "\ud800", ["\ud800"], float("nan"), {1}, b"x", nested(100_000)], ids=type
)
def test_bad_data_is_refused_and_the_transaction_goes_on(data):
    with transaction.atomic():
        with pytest.raises(PayloadError, match="Cannot send"):
            order.send(data)
        order.send("after")
    assert [one.data for one in testing.streamed()] == ["after"]


@pytest.mark.parametrize(
    "options",
    [
        {"event": "a\ndata: forged"},
        {"event": ""},
        {"event": "djbus-reload"},
        {"coalesce": ""},
        {"coalesce": True},
        {"window": -1},
        {"window": 61},
    ],
    ids=str,
)
def test_bad_option_is_named(options):
    with pytest.raises(InvalidOption, match=next(iter(options))):
        order.send("x", **options)


def test_spellings_of_a_name_are_one_stream_and_other_names_are_not():
    key, note = UUID(int=5), Note.objects.create(text="a")
    assert djbus.stream(" order ", "7") == order
    assert djbus.stream(key, date(2026, 1, 2)) == djbus.stream(str(key), "2026-01-02")
    assert djbus.stream(note) == djbus.stream(Note.objects.get())
    assert djbus.stream(job=" 7") == djbus.stream(job=7)
    others = [("order:7",), ('order", "7',), ("order", 7, 1), ("job 7",), ("job", 7)]
    assert len({order, djbus.stream(job=7), *(djbus.stream(*parts) for parts in others)}) == 7


@pytest.mark.parametrize(
    "parts", [(), ("order", None), ("order", ""), (1.5,), (Note(),), ("a" * 200,) * 3], ids=str
)
def test_bad_name_is_refused(parts):
    with pytest.raises(InvalidOption, match="stream"):
        djbus.stream(*parts)


def test_testing_shows_what_was_sent_and_the_signal_tells_of_it():
    heard = []

    def receiver(stream, event, data, **details):
        heard.append((stream, event, data))

    signals.stream_sent.connect(receiver)
    order.send({"n": 1}, event="count", coalesce="count")
    djbus.stream("other").send("text")
    assert testing.streamed("order", "7") == testing.streamed(order) == heard[:1]
    assert testing.streamed() == heard == [(order, "count", {"n": 1}), heard[1]]
    assert heard[1][0].parts == ("other",)


def test_coalescing_keeps_the_newest_of_each_stream_and_key_in_order(client):
    other = djbus.stream("order", 8)
    urls = order.url(), other.url()
    for n in range(177):
        order.send(f"badge {n}", coalesce="badge", window=60)
        order.send(f"total {n}", coalesce="total", window=60)
    other.send("its own", coalesce="badge", window=60)
    assert poll(client, urls[0]).data == []
    order.send("done")
    assert poll(client, urls[0]).data == ["badge 176", "total 176", "done"]
    assert poll(client, urls[1]).data == []
    testing.advance(60)
    assert poll(client, urls[1]).data == ["its own"]


def test_browser_that_was_away_too_long_is_told_to_reload(client, settings):
    settings.DJBUS = {"STREAMS": {"keep": 100}}
    url = order.url()
    order.send("first")
    testing.advance(99)
    present = poll(client, url)
    assert present.data == ["first"]
    testing.advance(2)
    assert not StreamMessage.objects.exists()
    order.send("second")
    assert poll(client, url, present.last_id).data == ["second"]
    away = poll(client, url)
    assert [event.name for event in away.events] == ["djbus-reload"]
    assert poll(client, url, away.last_id).data == ["second"]


@pytest.mark.parametrize(
    ("last_id", "event"), [("abc", "message"), ("-1", "message"), ("9" * 18, "djbus-reload")]
)
def test_odd_last_event_id(client, last_id, event):
    url = order.url()
    order.send("first")
    assert [one.name for one in poll(client, url, last_id).events] == [event]


def test_cancelled_batch_says_so_even_if_its_last_member_succeeds(client):
    with djbus.batch() as batch:
        noop.enqueue()
    testing.drain()
    Batch.objects.update(cancelled_by="ana")
    assert json.loads(*poll(client, djbus.stream(batch).url()).data)["state"] == "cancelled"


def test_under_wsgi_a_state_is_sent_once_and_a_long_replay_in_pages(client):
    watched = djbus.stream(job := noop.enqueue())
    url = watched.url()
    first = poll(client, url)
    assert json.loads(*first.data)["state"] == "ready"
    assert poll(client, url, first.last_id).events == []
    for n in range(1001):
        watched.send(str(n))
    djbus.cancel(job)
    second = poll(client, url, first.last_id)
    *messages, state = second.data + poll(client, url, second.last_id).data
    assert (len(second.data), messages) == (1000, [str(n) for n in range(1001)])
    assert json.loads(state)["state"] == "cancelled"
