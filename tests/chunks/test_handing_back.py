"""A chunk that a worker has claimed and does not run."""

import os

import pytest

from djbus.db.caller import Caller
from djbus.models import Job
from djbus.runtime.process import journal
from djbus.runtime.process.child_exit import ChildExit
from djbus.runtime.process.signal_thread import SignalThread
from djbus.runtime.worker.in_flight import InFlight
from djbus.runtime.worker.thread_pool import unstarted
from djbus.store import claims, positions
from djbus.store.claims import Range
from djbus.store.fleet import processes
from tests.project.chunking import act

pytestmark = pytest.mark.django_db


@pytest.fixture
def files():
    yield (made := journal.allocate())
    for file in made:
        os.close(file)


@pytest.fixture
def leaders():
    for item in "abcdefgh":
        act.enqueue(item)
    first = Job.objects.earliest("id")
    due = Range(first.queue, first.position, positions.END)
    [rows] = Caller().run(claims.request("worker", 8, [due], registered=False))
    return claims.receive("worker", rows).claims


@pytest.fixture
def in_flight(files, leaders):
    held = InFlight(Caller(), "", SignalThread(lambda: None), journal.Journal(files))
    held.take(leaders)
    return held


def test_reserved_chunk_has_no_strays_and_goes_back_whole(in_flight, leaders):
    assert len(in_flight) == 2
    assert in_flight.hand_back_strays(processes.running_jobs(Caller(), "worker")) == 0
    in_flight.finish([unstarted(leader) for leader in leaders])
    in_flight.save()
    in_flight.account()
    assert not in_flight
    assert list(Job.objects.values_list("state", "attempts")) == [("ready", 0)] * 8


def test_crash_blames_the_running_chunk_and_not_the_reserved_one(in_flight, files, leaders):
    running = frozenset([leaders[0].id])
    crash = ChildExit("worker", running, "It crashed", running=running)
    crash = crash.with_chunks(journal.chunks(files))
    jobs = sorted(processes.running_jobs(Caller(), "worker"))
    assert [crash.setback_for(job, "").kind for job in jobs] == ["crashed"] * 4 + ["unstarted"] * 4
