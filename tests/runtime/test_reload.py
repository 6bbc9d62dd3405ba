import signal

import psutil
from django.db import transaction

from djbus.models import FinishedJob, Job, Process
from tests.project.tasks import mark
from tests.support.commands import WORKERS_ONLY, has_ended
from tests.support.jobs import failures
from tests.support.waiting import stays_true, wait_for

TASKS = """
import djbus
from tests.project.ledger import Ledger

@djbus.task
def greet(name):
    with Ledger().run(name) as ledger:
        ledger.hold(name)
    return {!r}
"""


def enqueue_greeting(name):
    """The task exists only in the site, so the job borrows another's row."""
    with transaction.atomic():
        job = mark.enqueue(name)
        Job.objects.filter(pk=job.id).update(task="shop.tasks.greet")
    return job


def greeting(job):
    return wait_for(lambda: FinishedJob.objects.filter(pk=job.id).first()).result


def test_edit_during_a_job_runs_new_code_and_ctrl_c_leaves_nothing(site, ledger):
    code = {"shop/__init__.py": "", "shop/tasks.py": TASKS.format("old")}
    project = site(code=code, INSTALLED_APPS=["djbus", "tests.project", "shop"])
    host = project.runbus("--reload", WORKERS_ONLY)
    during = enqueue_greeting("during")
    wait_for(ledger.starts)
    family = psutil.Process(host.pid).children(recursive=True)

    project.write("shop/tasks.py", "def broken(:")
    wait_for(lambda: "starts anew when a file changes" in host.log)
    project.write("shop/tasks.py", TASKS.format("the new one"))

    ledger.release("after")
    assert "the new one" in str(greeting(enqueue_greeting("after")))
    ledger.release("during")
    assert "old" in str(greeting(during))
    assert failures() == []

    enqueue_greeting("endless")
    wait_for(lambda: ledger.starts("endless"))
    family += psutil.Process(host.pid).children(recursive=True)
    host.signal(signal.SIGINT, group=True)
    wait_for(lambda: not Process.objects.filter(draining=False).exists())
    for process in [psutil.Process(host.pid), *psutil.Process(host.pid).children()]:
        process.terminate()
    stays_true(lambda: Job.objects.get().state == "running", 0.8)
    host.signal(signal.SIGINT, group=True)

    assert host.wait(15) == 0
    assert all(has_ended(process.pid) for process in family)
    assert (Job.objects.get().state, Job.objects.get().attempts) == ("ready", 0)
    assert not Process.objects.exists()
