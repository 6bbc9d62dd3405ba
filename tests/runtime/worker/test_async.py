import djbus
from djbus.models import FinishedJob, Job
from tests.project import endless
from tests.project.awaiting import look_around, meet, query_when_released
from tests.project.models import Note
from tests.project.tasks import hold, mark, write_note_async
from tests.support.commands import has_ended
from tests.support.databases import query, sessions
from tests.support.jobs import all_ended, dead, ended, failures, returned, row
from tests.support.waiting import wait_for


def start(runbus, coroutines, threads, **settings):
    group = {"coroutines": coroutines, "threads": threads}
    return runbus("--only", "workers", DJBUS={"WORKERS": {"loop": group}, **settings})


def test_thousand_coroutines_overlap_on_a_few_connections(runbus):
    start(runbus, 1000, 4)
    returned(write_note_async.enqueue("first"))
    counts = []

    djbus.enqueue_many(djbus.job(meet, 1000) for _ in range(1000))
    wait_for(lambda: counts.append(len(sessions())) or not Job.objects.exists())

    assert FinishedJob.objects.filter(outcome="succeeded").count() == 1001
    assert Note.objects.filter(text="met").count() == 1000
    # Four for the ORM, the worker's own, and the supervisor's two.
    assert max(counts) <= 7


def test_each_job_has_its_own_context_and_sync_tasks_hold_up_no_coroutine(runbus, ledger):
    start(runbus, 20, 1, MIDDLEWARE="tests.project.awaiting.Zones")
    blocker = hold.enqueue("blocker")
    wait_for(ledger.starts)
    cancelled, patient = mark.enqueue("cancelled"), mark.using(max_attempts=1).enqueue("patient")

    zones = ["Asia/Tokyo", "Europe/Berlin", "America/Lima"]
    jobs = [look_around.using(labels={"zone": zone}).enqueue() for zone in zones]
    for job, zone in zip(jobs, zones, strict=True):
        assert returned(job) == [job.id, [zone, zone, job.id], [zone, zone, job.id]]
        assert [entry.zone for entry in ledger.entries("left", job.id)] == [zone]
    assert returned(look_around.enqueue())[1][:2] == [None, "UTC"]

    djbus.cancel(cancelled)
    assert djbus.why(ended(cancelled)).code == "cancelled"
    djbus.pause("default")
    wait_for(lambda: row(patient).state == "ready")
    djbus.resume("default")
    ledger.release("blocker")
    assert returned(blocker)
    assert returned(patient)
    assert ledger.started() == ["blocker", "patient"]


def test_coroutines_time_out_and_a_stuck_one_lets_its_neighbours_finish(runbus, ledger):
    start(runbus, 20, 1, GRACE=1)
    neighbour = query_when_released.enqueue("neighbour")
    idle = endless.idle.using(timeout=0.5).enqueue("idle")
    querying = endless.call.using(timeout=0.5).enqueue("query")
    cancelled = endless.idle.enqueue("cancelled")
    [old] = wait_for(lambda: ledger.starts("cancelled"))
    djbus.cancel(cancelled)

    assert "timeout of 0.5 s, in idle (endless.py" in dead(idle).message
    assert "was ended" not in dead(querying).message
    assert not query("SELECT FROM pg_stat_activity WHERE query = %s", [endless.QUERY])
    assert djbus.why(ended(cancelled)).code == "cancelled"
    assert len(ledger.entries("cleaned up")) == 2

    # They take the only thread for calls and the only one for sync tasks.
    stuck = [task.using(timeout=0.5).enqueue("sleep") for task in (endless.call, endless.run)]
    wait_for(lambda: ledger.starts("sleep")[1:])
    behind = mark.enqueue("behind")
    assert returned(behind)
    assert not has_ended(old.pid)
    assert [row(job).state for job in stuck] == ["running", "running"]
    ledger.release("neighbour")

    assert (returned(neighbour), failures(neighbour)) == (0, [])
    assert [entry.pid for entry in ledger.starts("neighbour")] == [old.pid]
    assert all("its process was ended" in dead(job).message for job in stuck)

    blocking = endless.block_the_loop.using(timeout=0.5).enqueue()
    assert "in sleep (endless.py" in dead(blocking).message
    all_ended()
