"""Tasks for graphs and batches. Each records itself in the ledger."""

import os
import signal
import time

import djbus
from tests.project.ledger import Ledger


@djbus.task
def give(value):
    return value


@djbus.task
def collect():
    return list(djbus.current_job().results())


@djbus.task
async def collect_async():
    return [one async for one in djbus.current_job().aresults()]


@djbus.task
def add_up():
    results = djbus.current_job().results()
    return [isinstance(results, list), len(results), sum(results), results[-1]]


@djbus.task(max_attempts=1)
def step(name, failures=0, seconds=0):
    """Dies on its first `failures` runs."""
    with Ledger().run(name) as ledger:
        time.sleep(seconds)
        if failures and len(ledger.starts(name)) <= failures:
            raise ConnectionError(f"{name} failed")
    return name


@djbus.task
def apologise(name, *args, **kwargs):
    job = djbus.current_job()
    facts = {**vars(job.cause), "sentence": str(job.cause), "labels": dict(job.labels)}
    Ledger().record("apology", name, arguments=[args, kwargs], **facts)


guarded = step.using(on_failure=apologise)


@djbus.task(on_failure="tests.workflows.tasks.apologise")
def kill_own_process(name):
    os.kill(os.getpid(), signal.SIGKILL)


@djbus.task
def report(name):
    batch = djbus.current_job().batch
    Ledger().record("callback", name, batch=batch.id, counts=batch.counts())


@djbus.task
def branch(name, depth):
    """Adds two more of itself to its batch."""
    with Ledger().run(name), djbus.current_job().batch.extend():
        for side in "lr" if depth else ():
            branch.enqueue(name + side, depth - 1)


def callbacks(prefix=""):
    kinds = ("on_success", "on_failure", "on_finish")
    return {kind: djbus.job(report, prefix + kind) for kind in kinds}


def called_back(ledger):
    return sorted((entry.name, tuple(entry.counts)) for entry in ledger.entries("callback"))
