"""The tasks that take steps. Each notes when a step's function runs, and what each step gives."""

import time
from functools import partial

from django.db import connection

import djbus
from benchmarks.soak.kinds import CHILDREN, HERALDS, ROWS, topic_of
from benchmarks.soak.models import Row
from benchmarks.soak.tasks import Receipt, ledger, noted, options, run_until_cancelled, work
from djbus.models import EventWait
from djbus.tasks.execution.current_job import running

# Steps and pages take this many seconds, so that faults come upon them.
_WORK = 0.03
_PAGE = 3


def charge(token: str, name: str) -> int:
    """Its result is the number of the claim that ran it."""
    ledger.record("stepped", token, name, running.get().number)
    time.sleep(_WORK)
    return running.get().number


def reserve(token: str) -> int:
    _write(f"{token}/reserve")
    return charge(token, "reserve")


def fill(token: str, rows: list[Row] | list[int]) -> None:
    for row in rows:
        _write(f"{token}/row/{row.id if isinstance(row, Row) else row}")
    time.sleep(_WORK)


def announce(token: str, moment: str) -> None:
    if moment in HERALDS:
        herald.enqueue(token, moment)
    else:
        djbus.publish(topic_of(token), moment)


def _write(name: str) -> None:
    with connection.cursor() as cursor:
        cursor.execute("INSERT INTO soak_step_effect VALUES (%s)", [name])


def _note(token: str, name: str, value: object) -> None:
    ledger.record("given", token, name, value.payload if isinstance(value, djbus.Event) else value)


def _children(token: str) -> list[djbus.JobSpec]:
    return [djbus.job(called, f"{token}/{child}") for child in CHILDREN]


@djbus.task
def stepper(token: str) -> Receipt:
    job, topic, note = djbus.current_job(), topic_of(token), partial(_note, token)
    with noted("stepper", token) as receipt:
        note("charge", job.step("charge", charge, token, "charge"))
        note("reserve", job.atomic_step("reserve", reserve, token))
        job.sleep("rest", 0.1)
        note("before", job.receive(topic))
        for moment in HERALDS:
            job.atomic_step(moment, announce, token, moment)
            note(moment, job.receive(topic))
        note("timeout", job.receive(topic, timeout=0.1))
        job.atomic_step("after", announce, token, "after")
        note("after", job.receive(topic))
        note("children", job.call("children", _children(token)))
        job.each("rows", Row.objects.all(), partial(fill, token), size=_PAGE)
        return receipt


@djbus.task
async def async_stepper(token: str) -> Receipt:
    job, topic, note = djbus.current_job(), topic_of(token), partial(_note, token)
    with noted("async_stepper", token) as receipt:
        note("charge", await job.astep("charge", charge, token, "charge"))
        note("reserve", await job.aatomic_step("reserve", reserve, token))
        await job.aeach("rows", range(ROWS), partial(fill, token), size=_PAGE)
        await job.asleep("rest", 0.1)
        note("before", await job.areceive(topic))
        for moment in HERALDS:
            await job.aatomic_step(moment, announce, token, moment)
            note(moment, await job.areceive(topic))
        note("timeout", await job.areceive(topic, timeout=0.1))
        await job.aatomic_step("after", announce, token, "after")
        note("after", await job.areceive(topic))
        note("children", await job.acall("children", _children(token)))
        return receipt


@djbus.task(**options("herald"), priority=10)
def herald(token: str, moment: str) -> Receipt:
    """It publishes the event that the job of this token waits for next."""
    is_waiting = EventWait.objects.filter(topic=topic_of(token)).exists
    with noted("herald", f"{token}/{moment}") as receipt:
        if moment == "during" and not is_waiting():
            raise djbus.Snooze(0.1)
        djbus.publish(topic_of(token), moment)
        if moment == "held":
            # The transaction stays open until the job has looked for the event in vain.
            for _ in range(50):
                time.sleep(0.02)
                if is_waiting():
                    break
        return receipt


@djbus.task
def called(token: str) -> Receipt:
    return work("called", token)


@djbus.task
def cancelled_parent(token: str) -> None:
    """The script cancels it as it waits for one child that runs, and one that is delayed."""
    tasks = (cancelled_child, cancelled_child.using(delay=86_400))
    children = [
        djbus.job(task, f"{token}/{child}") for task, child in zip(tasks, CHILDREN, strict=True)
    ]
    with noted("cancelled_parent", token):
        djbus.current_job().call("children", children)


@djbus.task(**options("cancelled_child"))
def cancelled_child(token: str) -> Receipt:
    return run_until_cancelled("cancelled_child", token)
