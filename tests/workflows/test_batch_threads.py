"""A batch is never taken for whole when a thread of its block had a job for it."""

import logging
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from threading import Event, Thread

import pytest
from django.db import connection

import djbus
from djbus.exceptions import WrongState
from djbus.models import Batch, Job
from djbus.runtime import admin_mail
from tests.support.waiting import wait_for
from tests.workflows.tasks import give

pytestmark = pytest.mark.django_db(transaction=True)


def enqueue(after=None):
    assert after is None or after.wait(30)
    with suppress(WrongState):
        give.enqueue(1)
    connection.close()


def in_thread(function=enqueue):
    thread = Thread(target=function)
    thread.start()
    thread.join()


@pytest.mark.parametrize("way", ["thread", "thread of a thread", "older pool"])
def test_block_fails_if_its_thread_enqueues_though_the_threads_error_is_lost(way):
    with ThreadPoolExecutor(1) as pool:
        pool.submit(int).result()
        run = {
            "thread": in_thread,
            "thread of a thread": lambda: in_thread(in_thread),
            "older pool": lambda: pool.submit(enqueue).result(),
        }[way]
        failure = pytest.raises(WrongState, match="outside its transaction")
        with failure, djbus.batch(on_success=djbus.job(give, "done")):
            run()

    assert (Job.objects.count(), Batch.objects.count()) == (0, 0)


def test_other_threads_enqueue_freely_even_through_a_pool_that_the_block_started():
    is_open, has_ended = Event(), Event()
    with ThreadPoolExecutor(1) as pool:
        request = Thread(target=lambda: is_open.wait(30) and pool.submit(enqueue).result())
        request.start()
        with djbus.batch() as batch:
            pool.submit(djbus.job, give, 1).result().enqueue()
            is_open.set()
            request.join()
            (late := Thread(target=enqueue, args=[has_ended])).start()
        has_ended.set()
        late.join()

    assert (Job.objects.count(), batch.counts().total) == (3, 1)


def test_mail_to_admins_is_not_the_work_of_a_block_that_happens_to_send_the_first(monkeypatch):
    monkeypatch.setattr(admin_mail, "_send", lambda record: give.enqueue("mail"))
    with djbus.batch() as batch:
        admin_mail._MailThread().put(logging.makeLogRecord({}))
        wait_for(Job.objects.exists)

    assert batch.counts().total == 0


def test_standard_library_is_wrapped_only_until_the_last_block_ends():
    def another_request():
        assert is_open.wait(30)
        with djbus.batch():
            pass
        connection.close()

    plain, is_open = (Thread.start, ThreadPoolExecutor.submit), Event()
    (request := Thread(target=another_request)).start()
    with pytest.raises(WrongState), djbus.batch():  # noqa: PT012
        is_open.set()
        request.join()
        in_thread()

    assert (Thread.start, ThreadPoolExecutor.submit) == plain
    assert Batch.objects.count() == 1


def test_wrapper_that_another_library_adds_during_a_block_stays(monkeypatch):
    monkeypatch.setattr(Thread, "start", Thread.start)
    with djbus.batch():
        found = Thread.start
        Thread.start = theirs = lambda thread: found(thread)

    assert Thread.start is theirs
    in_thread()
    assert Job.objects.count() == 1
