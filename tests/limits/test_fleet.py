"""Limits across real workers, judged by what the jobs themselves record."""

import os
import random
import signal
import time
from collections import defaultdict

import psutil
import pytest

import djbus
from djbus import Concurrency, Ordered, RateLimit
from djbus.models import DeadJob, FinishedJob, Job
from tests.project.tasks import fail, hold, mark, noop, write_note_atomically
from tests.support.commands import WORKERS_ONLY
from tests.support.databases import sessions
from tests.support.jobs import all_ended, returned
from tests.support.waiting import wait_for

SLOT = {"concurrency": Concurrency(1, "k")}


def most_at_once(ledger, kills, prefix):
    """A run lasts until its end, or until the last moment before its process was killed."""
    ends = {(end.name, end.pid): end.at for end in ledger.ends()}
    steps = []
    for start in (start for start in ledger.starts() if start.name.startswith(prefix)):
        end = ends.get((start.name, start.pid)) or max(kills[start.pid], start.at + 1e-9)
        steps += [(start.at, 1), (end, -1)]
    running = most = 0
    for _, step in sorted(steps):
        most = max(most, running := running + step)
    return most


def test_limits_hold_over_four_workers_that_are_killed_at_random(runbus, ledger):
    host = runbus("--processes", 4, "--threads", 3, DJBUS={"LEASE": 600}).registered(4)
    wait_for(lambda: len(sessions("djbus worker")) == 4)
    chance, kills, jobs = random.Random(0), {}, []
    for n in range(200):
        task = mark.using(priority=chance.randrange(3))
        jobs.append(djbus.job(task.using(**SLOT), f"one {n}", 0.005))
        jobs.append(djbus.job(task.using(concurrency=Concurrency(3, "t")), f"three {n}", 0.05))
        key = f"order{n % 3}"
        jobs.append(djbus.job(task.using(ordered=Ordered(key)), f"{key} {n}", 0.02))
    djbus.enqueue_many(jobs)

    for done in sorted(chance.sample(range(20, 450), 4)):
        wait_for(lambda done=done: len(ledger.ends()) >= done)
        alive = {worker.pid for worker in host.workers()} - kills.keys()
        pid = next(start.pid for start in reversed(ledger.starts()) if start.pid in alive)
        kills[pid] = time.monotonic()
        os.kill(pid, signal.SIGKILL)
    all_ended()

    assert (len({end.name for end in ledger.ends()}), DeadJob.objects.count()) == (600, 0)
    assert len(ledger.starts()) > len(ledger.ends())
    assert (most_at_once(ledger, kills, "one"), most_at_once(ledger, kills, "three")) == (1, 3)
    turns = defaultdict(list)
    for key, number in map(str.split, ledger.started()):
        turns[key].append(int(number))
    for key in ("order0", "order1", "order2"):
        assert (turns[key], most_at_once(ledger, kills, key)) == (sorted(turns[key]), 1)


@pytest.mark.parametrize("listen", [True, False])
def test_workers_go_on_at_a_rate_and_never_pass_it(runbus, ledger, listen):
    count, per = 20, 1
    runbus("--processes", 2, DJBUS={"LISTEN": listen, "POLL": 0.5, "LEASE": 600}).registered(2)
    wait_for(lambda: len(sessions("djbus worker")) == 2)
    plain = mark.using(rate_limit=RateLimit(count, per, "plain"))
    paired = mark.using(rate_limit=RateLimit(count, per, "pair"), concurrency=Concurrency(4, "k"))
    enqueued = time.monotonic()
    djbus.enqueue_many([djbus.job(plain, "plain"), djbus.job(paired, "pair")] * count * 10)

    wait_for(lambda: min(len(ledger.starts(name)) for name in ("plain", "pair")) >= 4 * count)

    for name in ("plain", "pair"):
        starts = sorted(start.at for start in ledger.starts(name))
        assert all(at - enqueued >= number // count * per for number, at in enumerate(starts))


def test_blocked_jobs_cost_no_cpu_and_every_kind_of_run_frees_its_keys(runbus, ledger):
    # With no scheduler there is no sweep, so only the runs themselves can free their keys.
    host = runbus(WORKERS_ONLY, "--threads", 2, DJBUS={"LEASE": 600}).registered()
    djbus.pause(task=noop)
    hold.using(**SLOT).enqueue("holder")
    wait_for(ledger.starts)
    atomic = [write_note_atomically.using(**SLOT).enqueue(f"atomic {n}") for n in range(10)]
    suspect, last = (mark.using(**SLOT).enqueue(name) for name in ("suspect", "last"))
    rated = mark.using(rate_limit=RateLimit(1, 3600, "r"), concurrency=Concurrency(2, "other"))
    djbus.enqueue_many([djbus.job(rated, "rated"), djbus.job(noop)] * 50)
    wait_for(lambda: Job.objects.filter(state="blocked").count() == 111)
    Job.objects.filter(pk=suspect.id).update(crashes=2)

    children = [psutil.Process(row.pid) for row in host.processes()]
    before = [child.num_ctx_switches().voluntary for child in children]
    time.sleep(1.5)
    for child, switches in zip(children, before, strict=True):
        assert child.num_ctx_switches().voluntary - switches < 200

    ledger.release("holder")
    returned(last)
    runs = [entry for entry in ledger.entries() if entry.name != "rated" and entry.kind != "wrote"]
    assert [run.name for run in runs[2::2]][: len(atomic)] == [f"atomic {n}" for n in range(10)]
    assert ledger.starts("suspect")[0].pid != ledger.starts("last")[0].pid


def test_burst_finishes_limited_jobs_unless_their_turn_is_far_off(runbus, ledger):
    limits = [SLOT, {"ordered": Ordered("o")}, {"rate_limit": RateLimit(8, 0.7, "r")}]
    djbus.enqueue_many(djbus.job(mark.using(**one), "soon") for one in limits * 20)
    fail.using(**SLOT, max_attempts=1).enqueue("dies")
    djbus.enqueue_many([djbus.job(noop.using(rate_limit=RateLimit(1, 60, "slow")))] * 2)
    mark.using(concurrency=Concurrency(1, "k", when_full="discard")).enqueue("extra")

    assert runbus("--burst").wait() == 0

    assert (len(ledger.ends("soon")), Job.objects.get().waits_on) == (60, "rate:slow")
    assert FinishedJob.objects.filter(outcome="discarded").count() == 1


def test_job_on_another_key_gets_past_a_backlog_on_a_full_one(runbus, ledger):
    backlog = 5000
    runbus("--threads", 2, DJBUS={"LEASE": 600, "POLL": 600}).registered()
    hold.using(**SLOT).enqueue("holder")
    wait_for(ledger.starts)
    other = mark.using(concurrency=Concurrency(1, "other"))
    djbus.pause("default")
    djbus.enqueue_many([djbus.job(noop.using(**SLOT))] * backlog)
    behind = other.enqueue("behind")

    djbus.resume("default")
    returned(behind)
    returned(other.enqueue("later"))

    assert ledger.started() == ["holder", "behind", "later"]
    assert Job.objects.filter(state="blocked").count() == backlog
