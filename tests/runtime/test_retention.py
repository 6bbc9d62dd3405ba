import djbus
from djbus.models import FinishedJob
from tests.project.tasks import fail, mark, noop
from tests.support.commands import WORKERS_ONLY
from tests.support.jobs import dead, failures, returned
from tests.support.waiting import wait_for


def test_finished_jobs_and_their_failures_are_deleted_but_dead_ones_stay(runbus):
    kept = mark.using(keep=600).enqueue("kept")
    dead_job = fail.using(max_attempts=1).enqueue("dead")
    fail.using(backoff=0).enqueue("recovers", 1)
    djbus.enqueue_many([djbus.job(noop)] * 12_000)
    assert runbus(WORKERS_ONLY, "--burst").wait() == 0
    assert FinishedJob.objects.count() == 12_002

    runbus("--only", "scheduler", DJBUS={"KEEP_FINISHED": 0.5})

    wait_for(lambda: FinishedJob.objects.count() == 1)
    assert returned(kept) == "kept"
    assert [failure.job_id for failure in failures()] == [dead(dead_job).id]


def test_own_keep_may_be_shorter_than_the_setting(runbus):
    brief, ordinary = mark.using(keep=0.01).enqueue("brief"), mark.enqueue("ordinary")
    assert runbus(WORKERS_ONLY, "--burst").wait() == 0

    runbus("--only", "scheduler")

    wait_for(lambda: not FinishedJob.objects.filter(pk=brief.id).exists())
    assert returned(ordinary) == "ordinary"
