"""What a timeout covers, and which troubles cost a job no attempt."""

import signal
import socket

import pytest
from django.db.models.functions import Now

import djbus
from djbus.models import Job
from tests.project import blameless
from tests.project.models import Note
from tests.project.tasks import mark
from tests.support.commands import WORKERS_ONLY
from tests.support.databases import connect, default_database
from tests.support.jobs import dead, failures, returned, row
from tests.support.waiting import wait_for

SLOW_IMPORT = "import time\nwhile True:\n    time.sleep(0.01)"


def renamed(job, path):
    Job.objects.filter(pk=job.id).update(task=path)
    return job


def test_timeout_covers_all_the_code_that_a_job_runs_and_spares_what_has_committed(runbus, ledger):
    hung = {}
    for queue in ("threads", "loop"):
        for task in (blameless.plain, blameless.awaited):
            for place in ("before", "after", "started"):
                hung[task.using(queue_name=queue).enqueue(place).id] = (task, place)
    imports = [
        renamed(blameless.plain.using(queue_name=queue, timeout=0.25).enqueue(""), "slow.task")
        for queue in ("threads", "loop")
    ]
    committed = [
        blameless.write.using(queue_name="threads", timeout=1).enqueue(place)
        for place in ("hook", "after")
    ]
    groups = {
        "threads": {"queues": "threads", "threads": 4},
        "loop": {"queues": "loop", "threads": 4, "coroutines": 4},
    }

    host = runbus(
        WORKERS_ONLY,
        code={"slow.py": SLOW_IMPORT},
        # A thread that hangs would hold up the stop for all of the drain time.
        DJBUS={"WORKERS": groups, "MIDDLEWARE": ["tests.project.blameless.Hanging"], "DRAIN": 600},
    )

    for job, (task, _) in hung.items():
        assert "timeout of 0.3 s, in hang (blameless.py" in dead(task.get_result(job)).message
    for job in imports:
        assert "timeout of 0.25 s, in <module> (slow.py" in dead(job).message
    for job in committed:
        assert (returned(job), failures(job)) == (job.args[0], [])
        wait_for(lambda job=job: f"Job {job.id} committed, but" in host.log)
    wait_for(Note.objects.filter(text="last hook").exists)
    assert Note.objects.count() == 3
    assert host.stop() == 0
    assert "does not stop" not in host.log


def test_trouble_with_the_database_spends_no_attempt(runbus, proxy, ledger):
    database = {**proxy.database}
    database["OPTIONS"] = {**database["OPTIONS"], "options": "-c lock_timeout=200"}
    host = runbus("--threads", 1, DATABASES={"default": database})
    returned(mark.using(delay=0.1).enqueue("ready"))

    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        proxy.redirect(refusing.getsockname()[1])
        unconnected = blameless.write.enqueue("unconnected")
        why = wait_for(lambda: reason(unconnected, "scheduled"))
        assert "could not use the database" in why
        assert "The error was: connection failed" in why
        proxy.redirect(int(default_database()["PORT"] or 5432))
    assert returned(unconnected) == "unconnected"

    lost_request = proxy.lose_request(b"lock_for_atomic")
    assert returned(blameless.write.enqueue("lost request"))
    assert lost_request.is_set()

    lost_read = proxy.lose_request(b"dependency_results")
    dependant = blameless.upstream.using(after=[mark.enqueue("first")]).enqueue()
    assert returned(dependant) == ["first"]
    assert lost_read.is_set()

    locked = blameless.write.enqueue("locked")
    wait_for(lambda: ledger.starts("locked"))
    with connect(autocommit=False) as session:
        session.execute("SELECT FROM djbus_job WHERE id = %s FOR UPDATE", [locked.id])
        ledger.record("go", "locked")
        wait_for(lambda: "lock timeout" in host.log)
    assert returned(locked)

    unanswered = blameless.write.enqueue("unanswered")
    wait_for(lambda: ledger.starts("unanswered"))
    lost_reply = proxy.lose_reply(to=b"Q\0\0\0\x0bCOMMIT", close=True)
    ledger.record("go", "unanswered")
    assert (returned(unanswered), failures(unanswered)) == ("unanswered", [])
    wait_for(lambda: len(ledger.entries("committed")) == 4)
    assert lost_reply.is_set()

    assert Note.objects.count() == 4
    assert {failure.spent for failure in failures()} == {False}
    assert f"Job {unanswered.id} " not in host.log

    assert "closed its database connection" in dead(blameless.write.enqueue("closes")).message
    assert (len(ledger.starts("closes")), Note.objects.count()) == (1, 4)


def test_outage_in_a_tasks_own_query_spends_no_attempt_unless_it_comes_every_time(runbus, ledger):
    def refusal(code):
        return f"DO $$ BEGIN RAISE 'refused' USING ERRCODE = '{code}'; END $$"

    kill = "SELECT pg_terminate_backend(pg_backend_pid())"
    read_only = "SET default_transaction_read_only = on; COMMIT; CREATE TABLE never ()"
    ended = blameless.query.enqueue("SELECT pg_sleep(600)", times=1)
    spared = [
        ended,
        blameless.query.enqueue(read_only, times=2),
        blameless.query.enqueue(refusal("disk_full"), times=1, wraps=True),
        blameless.query.using(atomic=True).enqueue(kill, times=1),
    ]
    culprits = [
        (blameless.query.enqueue(kill), 6),
        (blameless.query.enqueue(refusal("disk_full")), 6),
        (blameless.query.using(on_interrupt="dead").enqueue(kill), 1),
        (blameless.query.enqueue(refusal("query_canceled")), 1),
        (blameless.query.enqueue(refusal("configuration_limit_exceeded")), 1),
    ]
    runbus("--threads", 2, DJBUS={"POLL": 0.1})

    with connect() as session:
        terminate = (
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
            "WHERE datname = current_database() AND query = 'SELECT pg_sleep(600)'"
        )
        wait_for(lambda: session.execute(terminate).fetchall())

    def skip_delays():
        Job.objects.filter(cause="outage", state="scheduled").update(run_at=Now())
        return not Job.objects.exists()

    wait_for(skip_delays)
    for job in spared:
        assert returned(job) == "done"
        assert [one.spent for one in failures(job)] == [False] * job.kwargs["times"]
    assert "(1 of 5): terminating connection" in failures(ended)[0].message
    for job, runs in culprits:
        assert dead(job).error_class == "django.db.utils.OperationalError"
        assert len(ledger.starts(job.id)) == runs


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_job_whose_subprocess_the_stop_signal_ended_spends_no_attempt(runbus, ledger, number):
    alone = blameless.convert.enqueue("kills itself")
    cut_off = [blameless.convert.enqueue(how) for how in ("check", "own error")]
    cut_off.append(blameless.aconvert.enqueue())
    cut_off.append(blameless.shell.enqueue("catches"))
    once = blameless.convert.using(on_interrupt="dead").enqueue("check")
    failing = blameless.fail_at_stop.enqueue()
    host = runbus(WORKERS_ONLY, "--threads", 8)
    assert dead(alone).cause == "exhausted"
    wait_for(lambda: len(ledger.starts()) == 6 and "shell is ready" in host.log)
    # This starts last, since programs that start during an `os.system` ignore SIGINT.
    cut_off.append(blameless.shell.enqueue("system"))
    wait_for(lambda: host.log.count("shell is ready") == 2)

    host.signal(number, group=True)

    assert host.wait() == 0
    assert [(row(job).state, row(job).attempts) for job in cut_off] == [("ready", 0)] * 5
    assert (dead(once).cause, dead(failing).cause) == ("interrupted", "exhausted")


def test_job_whose_module_fails_to_import_names_the_module_and_its_error(runbus):
    code = {"exits.py": "raise SystemExit(3)", "broken.py": "import no_such_library"}
    causes = {"exits": "sys.exit(3)", "broken": "No module named 'no_such_library'"}
    jobs = {module: renamed(mark.enqueue(module), f"{module}.task") for module in causes}

    runbus(code=code)

    for module, job in jobs.items():
        wait_for(lambda job=job: row(job).claim > 1 and row(job).state == "scheduled")
        [failure] = failures(job)
        assert (failure.spent, row(job).attempts) == (False, 0)
        assert f'{module}.py", line 1' in failure.traceback
        for text in (failure.message, wait_for(lambda job=job: reason(job, "unknown_task"))):
            assert f"the module {module} fails" in text
            assert causes[module] in text


def reason(job, code):
    found = djbus.why(job.id)
    return str(found) if found.code == code else None
