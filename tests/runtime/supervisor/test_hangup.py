import os
import signal

import pytest

from djbus.models import Process
from djbus.runtime.process.stop_request import StopRequest
from tests.project.misbehaving import print_when_released
from tests.project.tasks import mark
from tests.support.commands import WORKERS_ONLY, Host
from tests.support.jobs import failures, returned
from tests.support.waiting import wait_for

# Each of these prepares the process as a shell would, and then becomes `runbus`.
BECOME_RUNBUS = "os.execv(sys.executable, [sys.executable, 'manage.py', 'runbus', *sys.argv[1:]])"
IN_A_TERMINAL = (
    f"import os, sys; os.login_tty(os.open(sys.argv.pop(1), os.O_RDWR)); {BECOME_RUNBUS}"
)
INTO_A_PIPE = f"""
import os, sys
reader, writer = os.pipe()
os.dup2(writer, 1), os.dup2(writer, 2), os.close(reader)
{BECOME_RUNBUS}
"""
NOHUP = f"import os, signal, sys; signal.signal(signal.SIGHUP, signal.SIG_IGN); {BECOME_RUNBUS}"


@pytest.fixture(autouse=True)
def whether_or_not_the_tests_run_under_nohup():
    former = signal.signal(signal.SIGHUP, signal.SIG_DFL)
    yield
    signal.signal(signal.SIGHUP, former)


def is_draining(host):
    assert host.status is None
    return any(process.draining for process in host.processes("supervisor"))


def test_closed_terminal_drains_and_jobs_can_still_print(site, ledger):
    window, terminal = os.openpty()
    with os.fdopen(window), os.fdopen(terminal):
        host = site().start("-c", IN_A_TERMINAL, os.ttyname(terminal), WORKERS_ONLY, kind=Host)
        job = print_when_released.enqueue("running")
        wait_for(ledger.starts)

    wait_for(lambda: is_draining(host))
    ledger.release("running")

    assert (host.wait(), failures(), Process.objects.count()) == (0, [], 0)
    assert returned(job) == "running"


def test_repeated_hangup_does_not_cut_the_drain_short_nor_does_a_broken_pipe(site, ledger):
    host = site().start("-c", INTO_A_PIPE, WORKERS_ONLY, kind=Host)
    job = print_when_released.enqueue("running")
    wait_for(ledger.starts)

    for _ in range(2):
        host.signal(signal.SIGHUP, group=True)
        wait_for(lambda: is_draining(host))
    ledger.release("running")

    assert (host.wait(), failures(), ledger.started()) == (0, [], ["running"])
    assert returned(job) == "running"


def test_no_mix_of_signals_hurries_a_drain_until_the_second_ctrl_c():
    stop = StopRequest()
    for number in [signal.SIGHUP, signal.SIGTERM, signal.SIGINT, signal.SIGTERM, signal.SIGHUP]:
        stop.on_signal(number)
        assert (stop.wants_drain, stop.is_hurried) == (True, False)

    stop.on_signal(signal.SIGINT)

    assert stop.is_hurried


def test_hangup_is_ignored_under_nohup(site, ledger):
    host = site().start("-c", NOHUP, WORKERS_ONLY, kind=Host)
    returned(mark.enqueue("before"))

    host.signal(signal.SIGHUP, group=True)

    returned(mark.enqueue("after"))
    assert len({start.pid for start in ledger.starts()}) == 1
    assert not is_draining(host)
