"""Nothing starts early, nothing is left blocked, and each callback fires once."""

import os
import random
import signal
from contextlib import suppress

import pytest

import djbus
from djbus import testing
from djbus.models import DeadJob
from tests.support.databases import query
from tests.support.jobs import LEASE
from tests.support.waiting import wait_for
from tests.workflows.graphs import Graph
from tests.workflows.tasks import step


@pytest.mark.parametrize("seed", range(12))
def test_in_one_process(db, ledger, seed):
    chance = random.Random(seed)
    graph = Graph(chance)
    for _ in range(6):
        graph.grow(chance.randint(1, 10))
        if chance.random() < 0.6:
            testing.drain(raise_errors=False)
        for _ in range(chance.randint(0, 3)):
            graph.meddle()
    while testing.drain(raise_errors=False) or DeadJob.objects.exists():
        graph.meddle()
    graph.check(ledger)


@pytest.mark.parametrize("kills", [False, True], ids=["racing", "killed"])
def test_with_real_workers(runbus, ledger, kills):
    chance = random.Random(int(kills))
    graph = Graph(chance, seconds=0.01)
    host = runbus("--processes=3", DJBUS={"LEASE": LEASE}).registered(workers=3)
    for turn in range(40):
        graph.grow(chance.randint(1, 15))
        graph.meddle()
        if kills and turn % 10 == 5:
            seen = ledger.size()
            graph.grow(10)
            step.enqueue("a start to wait for")
            wait_for(lambda seen=seen: ledger.size() > seen)
            with suppress(ProcessLookupError):
                os.kill(chance.choice(wait_for(host.workers)).pid, signal.SIGKILL)

    def is_over():
        for number in DeadJob.objects.values_list("id", flat=True):
            djbus.redrive(number)
        tables = ("job", "deadjob", "followup", "batchchange")
        return not query(" UNION ALL ".join(f"SELECT 1 FROM djbus_{name}" for name in tables))

    wait_for(is_over)
    graph.check(ledger, once=not kills)
