"""Tasks whose workers are killed, each at one moment of a canvas."""

import os
import signal
import time
from functools import partial

from celery import signals
from django.db import transaction

from djbus.contrib.celery import Celery
from tests.project.ledger import Ledger

app = Celery("crashes", set_as_current=False)


def die_once(moment):
    if not Ledger().entries("kill", moment):
        Ledger().record("kill", moment)
        os.kill(os.getpid(), signal.SIGKILL)


@app.task(shared=False, name="crashes.step", acks_late=True, reject_on_worker_lost=True)
def step(*values, name):
    Ledger().record("start", name)
    return [name, *values]


@app.task(shared=False, name="crashes.fragile")
def fragile():
    die_once("in the function")
    return "mended"


@app.task(shared=False, name="crashes.errback")
def errback(request, error, traceback):
    Ledger().record("errback", type(error).__name__)


@app.task(shared=False, name="crashes.endless", bind=True)
def endless(self):
    with transaction.atomic():
        self.update_state(state="COPYING", meta={"current": 3, "total": 4})
        while True:
            time.sleep(0.02)


@app.task(shared=False, name="crashes.slow", time_limit=0.1)
def slow():
    while True:
        time.sleep(0.02)


@signals.task_postrun.connect(sender=step)
def die_after_the_tracer(kwargs, **_):
    if kwargs["name"] == "first":
        die_once("before the commit")


@signals.after_task_publish.connect(sender=step.name)
def die_as_a_body_is_sent(body, **_):
    if body[1]["name"] == "inner body":
        die_once("within the commit")
    elif body[1]["name"] == "outer body":
        transaction.on_commit(partial(die_once, "after the commit"))
