from collections import Counter

import djbus
from djbus.models import FinishedJob
from djbus.operations.processes import send_command
from tests.project.fleet import WATCHED, leak
from tests.project.tasks import hold, mark
from tests.support.commands import WORKERS_ONLY, has_ended
from tests.support.jobs import LEASE, all_ended, failures, returned
from tests.support.waiting import stays_true, wait_for


def start(runbus, **group):
    return runbus(
        WORKERS_ONLY, DJBUS={"WORKERS": {"w": group}, "DRAIN": 0.1, "LEASE": LEASE}, **WATCHED
    )


def causes(ledger):
    return [entry.cause for entry in ledger.entries("process_replaced")]


def test_recycled_worker_finishes_its_job_while_its_replacement_works(runbus, ledger):
    long = hold.using(priority=1).enqueue("long")
    djbus.enqueue_many(djbus.job(mark, n) for n in range(50))

    host = start(runbus, max_jobs=20)

    wait_for(lambda: FinishedJob.objects.count() == 50)
    old = ledger.starts("long")[0].pid
    assert list(Counter(entry.pid for entry in ledger.starts()).values()) == [20, 20, 11]
    [shown] = [worker for worker in host.workers() if worker.pid == old]
    assert (shown.condition, shown.draining, shown.setup) == ("max_jobs", True, {"max_jobs": 20})
    ledger.release("long")
    assert returned(long) == old
    wait_for(lambda: len(ledger.entries("process_stopped")) == 2)
    assert has_ended(old)
    assert [entry.crashed for entry in ledger.entries("process_stopped")] == [False, False]
    assert (causes(ledger), len(ledger.entries("process_started"))) == (["max_jobs"] * 2, 3)
    assert (failures(), len(ledger.starts())) == ([], 51)


def test_worker_is_replaced_once_a_job_has_taken_it_past_its_memory(runbus, ledger):
    start(runbus, max_memory_mb=200)
    long = hold.enqueue("long")
    returned(mark.enqueue("small"))
    stays_true(lambda: not causes(ledger), 0.6)

    returned(leak.enqueue(200))

    assert wait_for(lambda: causes(ledger)) == ["max_memory_mb"]
    returned(mark.enqueue("after"))
    ledger.release("long")
    assert returned(long) == ledger.starts("small")[0].pid != ledger.starts("after")[0].pid
    assert failures() == []


def test_old_siblings_are_replaced_in_turn_until_the_host_is_quieted(runbus, ledger):
    host = start(runbus, processes=2, max_lifetime=4).registered(workers=2)
    first = {worker.id for worker in host.workers()}
    sent = []

    def both_have_gone():
        sent.append(mark.enqueue(len(sent)))
        return first <= {entry.name for entry in ledger.entries("process_stopped")}

    wait_for(both_have_gone)
    all_ended()

    one, other, *_ = ledger.entries("process_replaced")
    successor = ledger.entries("process_started")[2]
    assert (one.cause, other.cause) == ("max_lifetime", "max_lifetime")
    assert one.at < successor.at <= ledger.entries("process_stopped", one.name)[0].at
    assert successor.at < other.at + 0.3
    assert (sorted(ledger.started()), failures()) == (list(range(len(sent))), [])

    send_command(host.processes("supervisor")[0].id, "quiet", "ann")
    wait_for(lambda: [worker.condition for worker in host.workers()] == ["quiet"] * 2)
