import os
import signal

from tests.project.finishing import describe_signals, use_alarm
from tests.project.tasks import hold
from tests.support.commands import WORKERS_ONLY
from tests.support.jobs import dead, returned
from tests.support.waiting import wait_for


def test_signals_work_in_a_group_of_one_thread_and_end_with_their_job(runbus, ledger):
    before, alarm, after = (
        describe_signals.enqueue(),
        use_alarm.enqueue(),
        describe_signals.enqueue(),
    )
    late = hold.using(timeout=0.1, max_attempts=1).enqueue("late")
    elsewhere = use_alarm.using(queue_name="wide", max_attempts=1).enqueue()
    groups = {"one": {"queues": ["default"], "threads": 1}, "wide": {"queues": ["wide"]}}
    host = runbus(WORKERS_ONLY, DJBUS={"WORKERS": groups})

    assert returned(alarm) == "rang"
    assert returned(after) == returned(before)
    assert dead(late).error_class == "djbus.exceptions.JobTimeout"
    assert '"threads": 1' in dead(elsewhere).message

    os.kill(ledger.starts("late")[0].pid, signal.SIGTERM)
    wait_for(lambda: "was signalled to stop" in host.log)
