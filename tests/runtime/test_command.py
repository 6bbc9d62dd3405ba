import pytest
from django.core.management import CommandError, call_command

from djbus.models import FinishedJob, Job, Process
from tests.project.misbehaving import end_process
from tests.project.tasks import fail, mark, relay
from tests.support.commands import WORKERS_ONLY
from tests.support.jobs import dead, returned


def test_sizing_flags_replace_the_configured_groups(runbus):
    groups = {"render": {"queues": ["pdf"], "processes": 3}}
    flags = [WORKERS_ONLY, "--processes", 2, "--threads", 7, "--queues", "a, b"]

    host = runbus(*flags, DJBUS={"WORKERS": groups}).registered(workers=2)

    assert [(worker.threads, worker.queues) for worker in host.workers()] == [(7, ["a", "b"])] * 2


@pytest.mark.parametrize(
    "flag",
    [
        "--processes=0",
        "--processes=many",
        "--threads=-1",
        "--threads=1.5",
        "--queues=",
        "--queues=,",
        "--coroutines=0",
        "--group=,",
        "--only=web",
        "--health-port=65536",
        "--log-format=xml",
        "--reload",
    ],
)
def test_bad_flag_value_is_refused_by_name(flag):
    with pytest.raises(CommandError, match=flag.split("=")[0]):
        call_command("runbus", flag)


def test_bad_setting_is_refused_by_name(runbus):
    host = runbus(DJBUS={"WORKERS": {"mail": {"thread": 2}}})

    assert host.wait() != 0
    assert "threads" in host.log
    assert "Traceback" not in host.log


def test_burst_exits_at_once_when_nothing_is_due(runbus):
    mark.using(delay=600).enqueue("future")
    mark.using(queue_name="unserved").enqueue("elsewhere")

    assert runbus("--burst", "--queues", "default").wait() == 0

    assert (Job.objects.count(), Process.objects.count()) == (2, 0)


def test_burst_runs_all_that_is_due_including_what_jobs_enqueue(runbus, ledger):
    mark.using(delay=0.01).enqueue("due")
    fail.using(backoff=0).enqueue("retried at once", 1)
    later = fail.using(backoff=600).enqueue("retried later")
    relay.using(queue_name="a").enqueue(["b", "a", "b"])
    groups = {"a": {"queues": ["a", "default"]}, "b": {"queues": ["b"]}}

    assert runbus("--burst", DJBUS={"WORKERS": groups}).wait() == 0

    assert [str(job.id) for job in Job.objects.all()] == [later.id]
    assert FinishedJob.objects.count() == 6


def test_burst_outlives_a_crashing_job(runbus):
    killer, other = end_process.enqueue("killer", "kill"), mark.enqueue("other", 0.2)

    assert runbus("--burst").wait() == 0

    assert not Job.objects.exists()
    assert (dead(killer).cause, returned(other)) == ("crashed", "other")
