"""Through a real ASGI server."""

import gc
import json
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection, transaction

import djbus
from djbus import testing
from djbus.streams import hub, view
from tests.project.progressing import resize
from tests.project.tasks import noop
from tests.support.databases import query
from tests.support.threads import in_another_thread
from tests.support.waiting import wait_for

order = djbus.stream("order", 7)
SESSIONS = "SELECT pid, application_name FROM pg_stat_activity WHERE datname = current_database()"


def test_message_goes_at_the_commit_and_no_open_transaction_holds_up_another(connect):
    browser = connect(order.url()).live()
    with transaction.atomic():
        order.send("begun first")
        with transaction.atomic():
            order.send("rolled back")
            transaction.set_rollback(True)
        in_another_thread(order.send, "committed first")
        djbus.stream("order", 8).send("for another")
        assert browser.up_to("committed first") == ["committed first"]
    assert browser.up_to("begun first") == ["committed first", "begun first"]


@pytest.mark.urls("tests.streams.urls")
def test_nothing_is_missed_between_the_view_and_the_connection(connect, client):
    order.send("already on the page")
    under_asgi = connect("/slow/").response.read().decode()
    under_wsgi = client.get("/slow/").content.decode()
    order.send("before connecting")
    assert connect(under_wsgi).up_to("before connecting") == ["meanwhile", "before connecting"]
    assert connect(under_asgi).up_to("before connecting")[:-1] == ["meanwhile"] * 2


def test_racing_senders_reach_reconnecting_browsers_once_each_in_one_order(connect):
    chance, url = random.Random(1), order.url()
    steady, restless = connect(url), connect(url)

    def send(sender):
        for n in range(0, 120, 2):
            with transaction.atomic():
                order.send(f"{sender} {n}")
                query(f"SELECT pg_sleep({n % 5 / 1000})")
                order.send(f"{sender} {n + 1}")
        connection.close()

    with ThreadPoolExecutor(4) as pool:
        sending = [pool.submit(send, sender) for sender in "abcd"]
        while len(restless.events) < 480:
            restless.read()
            if chance.random() < 0.3:
                restless.close()
                restless.connect()
        assert [one.result() for one in sending] == [None] * 4
    order.send("end")
    received = steady.up_to("end")
    assert restless.up_to("end") == received
    for sender in "abcd":
        assert [one for one in received if one[0] == sender] == [
            f"{sender} {n}" for n in range(120)
        ]


def test_last_coalesced_update_arrives_with_nothing_sent_after_it(connect):
    browser = connect(order.url()).live()
    with transaction.atomic():
        for n in range(1, 177):
            order.send(str(n), coalesce="badge")
    order.send("177", coalesce="badge")
    assert browser.up_to("177") in (["177"], ["176", "177"])


def test_browsers_share_two_connections_and_hold_no_thread(connect, client, django_user_model):
    client.force_login(ana := django_user_model.objects.create_user("ana"))
    cookie = {"Cookie": f"sessionid={client.cookies['sessionid'].value}"}
    threads = threading.active_count()
    browsers = [connect(order.url(user=ana), cookie).live() for _ in range(30)]
    order.send("to all")
    assert [one.up_to("to all") for one in browsers] == [["to all"]] * 30
    ours = ["", "djbus listener", "djbus streams"]
    wait_for(lambda: sorted(name for _, name in query(SESSIONS) if name is not None) == ours)
    wait_for(lambda: threading.active_count() <= threads + 4)

    for browser in browsers:
        browser.close()
    wait_for(lambda: len(query(SESSIONS)) == 1 and not hub._running)


def test_it_polls_where_it_cannot_listen(connect, settings):
    settings.DJBUS = {"LISTEN": False, "POLL": 0.05}
    # The hub of an earlier test may not have seen its last browser leave yet.
    wait_for(lambda: len(query(SESSIONS)) == 1 and not hub._running)
    browser = connect(order.url()).live()
    order.send("polled")
    assert browser.up_to("polled") == ["polled"]
    assert "djbus listener" not in dict(query(SESSIONS)).values()


def test_browsers_stay_while_the_servers_connections_are_cut(connect):
    browser = connect(order.url()).live()
    for pid, name in query(SESSIONS):
        if name.startswith("djbus"):
            query(f"SELECT pg_terminate_backend({pid}, 5000)")
    order.send("after the cut")
    assert browser.up_to("after the cut") == ["after the cut"]


def test_keep_alives_carry_a_quiet_browser_along(connect, monkeypatch):
    monkeypatch.setattr(view, "KEEP_ALIVE", 0.02)
    browser = connect(order.url()).live()
    djbus.stream("elsewhere").send("news")
    browser.until(lambda: browser.last_id == "1")
    browser.close()
    testing.advance(3600)
    browser.connect()
    order.send("next")
    assert browser.up_to("next") == ["next"]


def test_slow_browser_is_dropped_and_catches_up(connect, monkeypatch):
    monkeypatch.setattr(hub, "MOST_BYTES", 2**20)
    slow, quick = (connect(order.url()).live() for _ in range(2))
    sent = [f"{n} " + "x" * 500_000 for n in range(60)]
    for text in sent:
        order.send(text)
        quick.until(lambda text=text: quick.data[-1:] == [text])
    while slow.read():
        continue
    assert len(slow.events) < len(sent)
    slow.connect()
    assert slow.until(lambda: len(slow.events) >= len(sent)).data == sent


def test_browser_that_leaves_while_it_is_written_to_is_forgotten_at_once(connect, request):
    request.addfinalizer(gc.enable)
    gc.disable()
    slow, quick = (connect(order.url()).live() for _ in range(2))
    for n in range(20):
        order.send(text := f"{n} " + "x" * 500_000)
        quick.until(lambda text=text: quick.data[-1:] == [text])
    slow.close()
    quick.close()
    wait_for(lambda: not hub._running)


def test_browser_is_asked_to_retry_when_the_database_fails_its_check(connect, settings):
    settings.DJBUS = {"STREAMS": {"authorize": "tests.streams.urls.cannot_tell"}}
    url = order.url()
    order.send("not yet")
    response = connect(url).response
    assert (response.status, response.read()) == (200, b"retry: 1000\n\n")


def test_response_ends_when_its_address_expires(connect):
    browser = connect(order.url(expires=1))
    while browser.read():
        continue
    wait_for(lambda: browser.connect() or b"has expired" in browser.response.read())


def test_compression_leaves_it_alone(transactional_db, settings, request):
    settings.MIDDLEWARE = ["django.middleware.gzip.GZipMiddleware"]
    browser = request.getfixturevalue("connect")(order.url(), {"Accept-Encoding": "gzip"})
    order.send("plain")
    assert browser.up_to("plain") == ["plain"]


def test_states_of_a_job_and_its_batch_come_from_a_real_worker(connect, runbus, ledger):
    with djbus.batch() as batch:
        job = resize.enqueue("<resizing>")
        noop.enqueue()
    of_job, of_batch = (connect(djbus.stream(one).url()) for one in (job, batch))

    def reaches(browser, **facts):
        def last():
            return json.loads(browser.data[-1]) if browser.data else {}

        browser.until(lambda: last().items() >= facts.items())

    reaches(of_job, state="ready", ended=False)
    runbus()
    reaches(of_job, state="running", done=40, total=100, note="<resizing>")
    assert "<" not in of_job.data[-1]
    reaches(of_batch, state="running", done=1, total=2)
    ledger.release("<resizing>")
    ledger.release("all")
    reaches(of_job, state="succeeded", ended=True)
    reaches(of_batch, state="succeeded", done=2, ended=True)
    assert {event.name for event in of_job.events} == {"djbus-state"}
    assert len(set(of_job.data)) == len(of_job.data)
