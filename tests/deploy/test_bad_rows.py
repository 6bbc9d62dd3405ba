"""A deploy task whose backfill dies at a row, as `bus deploy --wait` and the page tell it."""

import time
from types import SimpleNamespace

import djbus
from djbus import testing
from djbus.cli.commands import deploy_wait
from djbus.models import DeadJob, FinishedJob
from tests.cli.console import bus
from tests.deploy.fleet import Host, shown


@djbus.task(max_attempts=4, backoff=djbus.Backoff(base=60))
def divide():
    djbus.current_job().each("walk", [1, 0, 1], lambda page: 1 / page[0], size=1)


def test_each_failure_is_told_and_then_the_skipped_row(db, settings, monkeypatch):
    tasks = {"fill": {"task": f"{__name__}.divide"}}
    host = Host("a", tasks).hold().work()

    def next_attempt(_seconds):
        testing.advance("1h")
        host.work()

    settings.DJBUS = {"REVISION": "a", "DEPLOY_TASKS": tasks}
    monkeypatch.setattr(
        deploy_wait, "time", SimpleNamespace(monotonic=time.monotonic, sleep=next_attempt)
    )
    told = bus("deploy", "--wait")
    job = DeadJob.objects.get().id
    assert [f"Attempt {n} of 4 failed" in told.err for n in (1, 2, 3)] == [True] * 3
    assert f"bus redrive {job} --skip-row" in told.err

    djbus.redrive(job, skip_row=True)
    host.work().look()
    assert "in 3 h" in shown("fill")[1]
    assert "Skipped rows:" in shown("fill")[1]
    FinishedJob.objects.all().delete()
    assert "in 3 h" in shown("fill")[1]
