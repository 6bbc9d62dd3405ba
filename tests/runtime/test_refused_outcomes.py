from tests.project.tasks import hold, mark
from tests.support.databases import connect
from tests.support.jobs import LEASE, failures, returned
from tests.support.waiting import stays_true, wait_for


def test_outcomes_outlast_a_lock_on_the_history_of_many_leases(runbus, ledger):
    host = runbus(DJBUS={"LEASE": LEASE}).registered()
    jobs = [hold.enqueue("plain"), hold.using(on_interrupt="dead").enqueue("once")]
    [start, _] = wait_for(lambda: ledger.starts()[1:] and ledger.starts())

    with connect(autocommit=False) as session:
        session.execute("LOCK djbus_finishedjob")
        ledger.release("plain")
        ledger.release("once")
        wait_for(lambda: "has stalled" in host.log)
        # The watchdog gives up a stalled process after 4 s at this lease.
        stays_true(lambda: "is replaced" not in host.log, 4.8)

    assert [returned(job) for job in jobs] == [start.pid] * 2
    assert (len(ledger.starts()), failures()) == (2, [])
    assert returned(mark.enqueue("after")) == "after"
