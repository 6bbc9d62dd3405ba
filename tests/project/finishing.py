"""Tasks that wait for the release of "all" and then end in a chosen way, and ones with signals."""

import asyncio
import signal
import time

import djbus
from tests.project.ledger import Ledger

ENDINGS = ("plain", "large", "fail", "abort", "snooze")
LARGE = "é" * 100_000


def _end(how):
    errors = {"fail": ConnectionError(), "abort": djbus.Abort("no"), "snooze": djbus.Snooze(3600)}
    if how in errors:
        raise errors[how]
    return LARGE if how == "large" else how


@djbus.task
def end(how):
    with Ledger().run(how) as ledger:
        ledger.hold("all")
    return _end(how)


@djbus.task
async def end_async(how):
    with Ledger().run(how) as ledger:
        while not (ledger.path / "released-all").exists():
            await asyncio.sleep(0.02)
    return _end(how)


@djbus.task
def give(value):
    Ledger().record("start", str(value))
    return value


@djbus.task
def use_alarm():
    """Is woken by an alarm, and leaves another, two handlers and a blocked signal behind."""

    def ring(number, frame):
        raise TimeoutError

    signal.signal(signal.SIGALRM, ring)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.01)
        time.sleep(60)
    except TimeoutError:
        signal.alarm(60)
        return "rang"


@djbus.task
def describe_signals():
    handlers = [repr(signal.getsignal(one)) for one in (signal.SIGALRM, signal.SIGTERM)]
    blocked = signal.pthread_sigmask(signal.SIG_BLOCK, [])
    return [handlers, len(blocked), signal.getitimer(signal.ITIMER_REAL)[0]]
