import pytest

import djbus
from djbus import Concurrency, Ordered, testing
from djbus.limits import names, waking
from djbus.models import Job, Lock
from djbus.store import upkeep
from tests.limits.desk import Desk, ids, versions
from tests.project.tasks import mark, noop

pytestmark = pytest.mark.django_db


@pytest.mark.parametrize("ends_by", ["resume", "time"])
def test_thousands_of_paused_jobs_let_their_queue_go_on_and_then_keep_their_order(ends_by):
    desk = Desk()
    djbus.pause(task=noop, until=60)
    paused = djbus.enqueue_many([djbus.job(noop)] * 4500 + [djbus.job(noop.using(priority=1))])
    other = mark.enqueue("other")
    assert ids(desk.park_all()) == ids([other])
    before = versions()
    waking.sweep_all(desk.link)
    assert versions() == before

    if ends_by == "resume":
        djbus.resume(task=noop)
        desk.wake(names.of_task(noop.module_path))
    else:
        upkeep.shift_time(desk.link, 61)
        waking.wake(desk.link, (), "")
        desk.wake()

    assert ids(desk.park_all()) == ids([paused[-1], *paused[:-1]])
    waking.sweep_all(desk.link)
    assert not Lock.objects.exists()


def test_paused_waiters_leave_their_slots_to_other_tasks_but_keep_their_turn(ledger):
    slots, order = {"concurrency": Concurrency(1, "k")}, {"ordered": Ordered("o")}
    desk = Desk()
    djbus.enqueue_many([djbus.job(noop.using(**slots))] * 2500)
    mark.using(**slots).enqueue("shares the slot")
    [holder] = desk.park_all()
    djbus.pause(task=noop)
    noop.using(**order).enqueue()
    mark.using(**order).enqueue("behind a paused job")

    desk.finish(holder, limit=0)
    waking.sweep_all(desk.link)
    started = desk.park_all()
    desk.wake()

    [shares] = started + desk.park_all()
    assert "shares the slot" in shares.payload
    assert Job.objects.filter(waits_on=names.of_task(noop.module_path)).count() == 2500
    assert testing.drain() == 0
