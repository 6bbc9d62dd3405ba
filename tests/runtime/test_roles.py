import json
import re

import psutil
import pytest
from django.core.management import CommandError, call_command

from djbus.models import Job
from djbus.operations.processes import send_command
from tests.project.fleet import hold_a_connection
from tests.project.tasks import fail, hold, mark
from tests.support.commands import WORKERS_ONLY
from tests.support.databases import sessions
from tests.support.jobs import dead, failures, returned, row
from tests.support.waiting import stays_true, wait_for

GROUPS = {"mail": {"queues": ["mail"], "threads": 2}, "pdf": {"queues": ["pdf"]}}
WITHOUT_FORK = """
import os

for name in ("fork", "forkpty", "memfd_create"):
    vars(os).pop(name, None)
"""
WITHOUT_UNIX = """
import os, signal

for name in ("fork", "forkpty", "register_at_fork", "memfd_create", "killpg"):
    vars(os).pop(name, None)
kept = ("SIGINT", "SIGTERM", "SIGABRT", "SIGFPE", "SIGILL", "SIGSEGV", "SIG_DFL", "SIG_IGN")
for name in list(vars(signal)):
    if name.startswith(("SIG", "pthread_", "sigwait", "alarm", "setitimer")) and name not in kept:
        delattr(signal, name)
"""


def title(pid):
    return " ".join(psutil.Process(pid).cmdline()).strip()


def test_roles_and_groups_split_over_hosts_and_titles_say_which(site, ledger):
    project = site(DJBUS={"WORKERS": GROUPS})
    workers = project.runbus(WORKERS_ONLY, "--group", "mail").registered()
    other = mark.using(queue_name="pdf").enqueue("other")
    delayed = hold.using(queue_name="mail", delay=0.1).enqueue("delayed")
    returned(mark.using(queue_name="mail").enqueue("plain"))
    assert ledger.started() == ["plain"]

    scheduler = project.runbus("--only", "scheduler").registered(workers=0)

    [start] = wait_for(lambda: ledger.starts("delayed"))
    assert [(one.role, one.group) for one in workers.processes() if one.supervisor] == [
        ("worker", "mail")
    ]
    assert {one.role for one in scheduler.processes()} == {"supervisor", "scheduler"}
    wait_for(lambda: title(start.pid) == "djbus worker mail: 1/2 hold")
    assert {title(one.pid) for one in scheduler.processes()} == {
        "djbus supervisor",
        "djbus scheduler",
    }
    ledger.release("delayed")
    assert (returned(delayed), row(other).state) == (start.pid, "ready")
    assert (workers.stop(), scheduler.stop()) == (0, 0)


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--group=mial"], "no worker group 'mial'.*mail"),
        (["--group=mail", "--threads=2"], "--threads replaces"),
        (["--only=scheduler", "--group=mail"], "starts no workers"),
    ],
)
def test_flags_that_make_no_sense_are_refused(settings, flags, complaint):
    settings.DJBUS = {"WORKERS": GROUPS}

    with pytest.raises(CommandError, match=complaint):
        call_command("runbus", *flags)


def test_strict_group_serves_its_queues_in_order_and_json_logs_each_line_once(runbus, ledger):
    for queue, priority in [("low", 9), ("high", 0), ("mid-a", 5), ("high", 1), ("low", 0)]:
        mark.using(queue_name=queue, priority=priority).enqueue(f"{queue} {priority}")
    failing = fail.using(queue_name="low", priority=-1, max_attempts=1).enqueue("two\nlines")
    group = {"queues": ["high", "mid-*", "low"], "threads": 1, "strict": True}
    logging = {
        "version": 1,
        "handlers": {"console": {"class": "logging.StreamHandler"}},
        "loggers": {"djbus": {"handlers": ["console"]}},
    }

    host = runbus(
        WORKERS_ONLY,
        "--burst",
        "--log-format=json",
        DJBUS={"WORKERS": {"w": group}},
        LOGGING=logging,
    )

    assert (host.wait(), host.output) == (0, "")
    assert ledger.started()[:5] == ["high 1", "high 0", "mid-a 5", "low 9", "low 0"]
    lines = [json.loads(line) for line in host.log.splitlines()]
    assert "high then mid-* then low" in lines[0]["detail"]
    [line] = [line for line in lines if "job_id" in line]
    assert (line["level"], line["role"], line["attempt"]) == ("ERROR", "worker", 1)
    assert (int(line["job_id"]), line["task"]) == (dead(failing).id, "tests.project.tasks.fail")


def test_banner_counts_the_connections_and_operators_quiet_and_stop(runbus, ledger):
    host = runbus("--threads", 3).registered()
    jobs = [hold_a_connection.enqueue("busy") for _ in range(3)]
    wait_for(lambda: len(ledger.starts()) == 3)
    promised = int(re.search(r"up to (\d+) database connections", host.output)[1])
    wait_for(lambda: len(sessions()) == promised)
    stays_true(lambda: len(sessions()) <= promised, 0.5)
    [worker], [supervisor] = host.workers(), host.processes("supervisor")

    send_command(worker.id, "quiet", "ann")
    wait_for(lambda: host.workers()[0].condition == "quiet")
    waiting = hold.enqueue("waiting")
    ledger.release("busy")
    assert [returned(job) for job in jobs] == [None] * 3
    stays_true(lambda: row(waiting).state == "ready", 1.2)
    send_command(worker.id, "unquiet", "ann")
    wait_for(lambda: ledger.starts("waiting"))

    send_command(worker.id, "stop", "ann")
    wait_for(lambda: host.workers()[0].condition == "operator")
    returned(mark.enqueue("replacement"))
    send_command(supervisor.id, "stop", "ann")
    wait_for(lambda: host.processes("supervisor")[0].draining)
    ledger.release("waiting")

    assert host.wait() == 0
    assert returned(waiting) == worker.pid != ledger.starts("replacement")[0].pid
    assert failures() == []


def test_enqueue_needs_nothing_of_unix_and_runbus_no_fork(site, ledger):
    web = site(startup=WITHOUT_UNIX)
    web.shell("from tests.project.tasks import *; mark.using(delay=0.1).enqueue('one')")

    host = site(startup=WITHOUT_FORK, DJBUS={"DRAIN": 0.1}).runbus()

    wait_for(ledger.ends)
    endless = hold.enqueue("endless")
    wait_for(lambda: ledger.starts("endless"))
    assert host.stop() == 0
    assert (Job.objects.count(), row(endless).state) == (1, "ready")
    assert "Traceback" not in host.log
