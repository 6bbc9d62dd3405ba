"""A receiver that hangs on the signal thread stops no other."""

import asyncio
import threading
import time
from functools import partial

from django.dispatch import Signal

from djbus.runtime.process.signal_thread import SignalThread
from djbus.tasks.reporting import job_signals
from tests.support.waiting import wait_for


def test_hung_receiver_is_interrupted_or_left_behind(caplog):
    signal, unblocked, heard = Signal(), threading.Event(), []

    def hang(how, **facts):
        while how == "loops":
            time.sleep(0.01)
        if how == "blocks":
            unblocked.wait()

    async def ahang(how, **facts):
        if how == "awaits":
            await asyncio.Event().wait()

    def neighbour(how, **facts):
        heard.append(how)

    for receiver in (hang, ahang, neighbour):
        signal.connect(receiver)
    thread = SignalThread(lambda: None, timeout=1)
    ways = ["loops", "awaits", "blocks", "returns"]

    thread.submit([partial(job_signals.send_now, how, signal, how=how) for how in ways])

    wait_for(lambda: not thread.backlog and len(heard) == 3)
    assert "blocks" not in heard
    wait_for(lambda: "A receiver does not stop" in caplog.text)
    unblocked.set()
    for how in ways[:-1]:
        wait_for(lambda how=how: f"hang failed for {how}. It ran past its timeout" in caplog.text)
    wait_for(lambda: len(heard) == 4)
    assert thread.backlog == 0
