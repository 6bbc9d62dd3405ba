"""Each task writes in the ledger what it did, and under which release."""

import logging
import time

from django.conf import settings
from ledger import Ledger

import djbus

SLOTS = 2
STARTS_AN_HOUR = 3


def done(name, value=None):
    logging.getLogger(__name__).info("Done: %s", name)
    Ledger().record("done", name, value=repr(value), release=settings.RELEASE)
    return value


@djbus.task
def give(name, value=None):
    return done(name, value)


@djbus.task(atomic=True)
def forward(name):
    give.enqueue(name)


@djbus.task(backoff=djbus.Backoff(0.01, 1, 0.01))
def fail_once(name):
    if djbus.current_job().attempt == 1:
        raise ConnectionError("down")
    return done(name)


@djbus.task(backoff=djbus.Backoff(3600, 3600, 0))
def await_successor(name):
    """Its first attempt lasts until it is told to go on, and leaves it waiting to be retried."""
    if djbus.current_job().attempt == 1:
        Ledger().record("holding", name)
        Ledger().hold(name)
        raise ConnectionError("down")
    return done(name)


@djbus.task
def clean_up(name):
    return done(f"{name} cleaned up", djbus.current_job().cause.outcome)


@djbus.task(max_attempts=1, on_failure=clean_up)
def die_until_mended(name):
    if not Ledger().entries("mended", name):
        raise ConnectionError("down")
    return done(name)


@djbus.task
def collect(name):
    return done(name, list(djbus.current_job().results()))


@djbus.task
def report(name):
    return done(name, djbus.current_job().batch.counts().succeeded)


@djbus.task
def show_labels(name):
    return done(name, dict(djbus.current_job().labels))


@djbus.task(concurrency=djbus.Concurrency(SLOTS, key="shared"))
def take_slot(name):
    with Ledger().run("slot"):
        # The work must last, or a third job could never be seen beside two others.
        time.sleep(0.02)
    return done(name)


@djbus.task(ordered=djbus.Ordered("{key}"))
def in_order(name, key, number):
    with Ledger().run(f"order {key}", number=number):
        return done(name)


@djbus.task(rate_limit=djbus.RateLimit(STARTS_AN_HOUR, per=3600, key="shared"))
def use_rate():
    Ledger().record("start", "rate")


@djbus.task
def tick():
    Ledger().record("tick", djbus.current_job().tick.isoformat(), release=settings.RELEASE)


@djbus.task
def backfill():
    Ledger().record("deploy", "backfill", release=settings.RELEASE)


@djbus.task
def warm_cache():
    Ledger().record("deploy", "warm_cache", release=settings.RELEASE)


# The old release has no fair keys and no chunks, so there these are plain tasks.
if settings.RELEASE == "old":

    @djbus.task
    def share(name, value):
        return done(name, value)

    @djbus.task
    def index(name):
        return done(name)

    @djbus.task
    def linger(name):
        return done(name)

else:

    @djbus.task(fair="{value}")
    def share(name, value):
        return done(name, value)

    @djbus.task(chunk=djbus.Chunk(3, wait=0.05))
    def index(names):
        return [done(name) for name in names]

    @djbus.task(chunk=djbus.Chunk(3, wait=3600))
    def linger(names):
        return [done(name) for name in names]


# The old release's code has none of these tasks.
if settings.RELEASE == "new":

    @djbus.task(chunk=djbus.Chunk(3, wait=0.05))
    def pack(names):
        return [done(name) for name in names]

    @djbus.task
    def travel():
        job = djbus.current_job()
        job.step("charge", done, "journey charged")
        job.sleep("cool off", 0.1)
        event = job.receive("journey.approved")
        job.atomic_step("approve", done, "journey approved", event.payload)
        job.each("rows", range(6), lambda rows: done(f"journey page {rows[0]}"), size=2)

    @djbus.task
    def rest():
        djbus.current_job().sleep("rest", 3600)
        done("journey rested")

    @djbus.task
    def delegate():
        child = djbus.job(give.using(delay=3600), "journey child")
        done("journey called", djbus.current_job().call("child", child))
