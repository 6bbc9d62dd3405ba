import os
import signal

import pytest

import djbus
from djbus.insight.base import privacy
from djbus.insight.base.paging import Paging
from djbus.insight.base.snapshot import reading
from djbus.insight.processes import shapes
from djbus.models import Incident, Notice
from djbus.operations.processes import send_command
from djbus.runtime.supervisor.crashes import Crashes, last_error
from tests.project.tasks import mark
from tests.support.commands import WORKERS_ONLY
from tests.support.jobs import returned, row
from tests.support.waiting import stays_true, wait_for

BREAKS = """
import os, sys
if "--child" in sys.argv and os.path.exists(FLAG):
    raise RuntimeError("no module for alice")
"""


def processes(role, *, sees_payloads=True):
    with privacy.reader(sees_payloads=sees_payloads), reading() as snapshot:
        page = shapes.process_page(snapshot, Paging.read(1, 50))
    return [one for one in page["items"] if one["role"] == role]


def loops():
    return {one.facts["role"]: one for one in djbus.health().reasons if one.code == "crash_loop"}


def test_children_that_cannot_start_keep_their_rows_and_are_told_once(runbus, tmp_path):
    flag = tmp_path / "broken"
    alerts = {"LEASE": 4, "ALERTS": {"to": "builtins.repr"}}
    host = runbus(startup=BREAKS, FLAG=str(flag), DJBUS=alerts).registered()
    wait_for(
        lambda: djbus.health().verdict == "ok" and not Incident.objects.filter(resolved_at=None)
    )
    Incident.objects.all().delete()
    flag.touch()
    for child in (*host.workers(), *host.processes("scheduler")):
        os.kill(child.pid, signal.SIGKILL)
    wait_for(lambda: len(loops()) == 2)
    job = mark.enqueue("at last")

    assert loops()["worker"].facts["verdict"] == "stalled"
    assert "failed to start, with RuntimeError" in str(djbus.why(job))
    assert "RuntimeError: no module for alice" in host.log
    for role in ("worker", "scheduler"):
        seen, limited = processes(role)[0], processes(role, sees_payloads=False)[0]
        assert (seen["status"], seen["last_exit"]["status"]) == ("crashed", 1)
        assert seen["restarts"] >= 2
        assert "alice" in str(seen["text"])
        assert "The next try" in str(limited["text"])
        assert "alice" not in f"{limited} {limited['text']}"
    wait_for(lambda: Notice.objects.exclude(told_at=None).count() == 2)

    flag.unlink()
    assert returned(job) == "at last"
    wait_for(lambda: Notice.objects.filter(told_resolved=True).count() == 2)
    told = Incident.objects.exclude(opened_at=None)
    assert [(one.code, "alice" in one.sentence) for one in told] == [("crash_loop", False)] * 2
    [worker] = processes("worker")
    assert (worker["status"], worker["crash_loop"]) == ("up", False)
    assert host.stop() == 0


def test_quiet_outlasts_a_kill_a_stop_and_recycling(runbus):
    groups = {"default": {"max_lifetime": 4}}
    host = runbus(WORKERS_ONLY, DJBUS={"WORKERS": groups}).registered()
    seen = []

    def next_worker():
        [new] = wait_for(lambda: [one for one in host.workers() if one.ready and one not in seen])
        seen.append(new)
        return new

    send_command(next_worker().id, "quiet", "ann")
    os.kill(seen[0].pid, signal.SIGKILL)
    wait_for(lambda: seen[0] not in host.workers())
    job = mark.enqueue("held")
    assert (next_worker().wish, next_worker().wished_by) == ("quiet", "ann")
    assert "killed by SIGKILL" in str(processes("worker")[0]["text"])
    send_command(seen[-1].id, "stop", "bob")
    assert next_worker().wish == "quiet"
    stays_true(lambda: row(job).state == "ready", 0.5)

    send_command(seen[-1].id, "unquiet", "ann")
    assert returned(job) == "held"


@pytest.mark.parametrize(("lived", "is_loop"), [(1, True), (20, True), (90, False)])
def test_loop_takes_three_crashes_and_ends_with_a_child_that_lasts(lived, is_loop):
    crashes = Crashes()
    for _ in range(3):
        assert not crashes.is_loop
        crashes.add(0, lived, 0, had_started=True)
    crashes.note_running(lived)
    assert (crashes.is_loop, crashes.is_lone) == (is_loop, not is_loop)
    crashes.note_running(lived * 5)
    assert not crashes.is_loop


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        (
            'Traceback (most recent call last):\n  File "a"\nKeyError: 1\n\nDuring it:\n\n'
            'Traceback (most recent call last):\n  File "b"\n    x(\n'
            "\x1b[1ma.Bad\x1b[0m: b: c\nd\n",
            ("a.Bad", "b: c"),
        ),
        ("starting\nCommandError: no\0\n", ("", r"CommandError: no\x00")),
        ("", ("", "")),
    ],
)
def test_last_error_is_read_from_what_a_child_wrote(output, expected):
    assert tuple(last_error(output).values()) == expected
