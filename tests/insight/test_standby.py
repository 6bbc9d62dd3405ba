"""What jobs, queues and the verdict say about standby workers."""

from datetime import timedelta

import pytest
from django.db.models import F

import djbus
from djbus import testing
from djbus.insight.base.snapshot import reading
from djbus.insight.processes import fleet as fleet_reads
from djbus.insight.queues import reads as queue_reads
from djbus.models import Process
from tests.insight import fleet
from tests.project.tasks import noop

pytestmark = pytest.mark.django_db
HOUR = 3600


def queue():
    with reading() as snapshot:
        return queue_reads.named(snapshot, "default")


def test_queue_that_only_standby_workers_serve_is_neither_late_nor_stalled():
    spare = fleet.worker(standby=4 * HOUR)
    fleet.scheduler()
    Process.objects.update(started_at=F("started_at") - timedelta(days=1))
    only = "Only standby workers serve `default`, so each job waits at least 4 h."
    assert str(queue().sentence()) == only
    job = noop.enqueue()
    testing.advance(HOUR)

    reason = djbus.why(job)
    assert (reason.code, reason.facts["idle_threads"]) == ("waiting_for_standby", 0)
    assert str(reason) == f"{only} A standby worker may take it in 3 h."
    assert djbus.health().verdict == "ok"
    with reading() as snapshot:
        members = fleet_reads.read(snapshot)
        assert str(members.describe(members.by_id[spare])) == (
            "On standby: it takes only jobs that have been ready for 4 h."
        )

    testing.advance(3 * HOUR)
    assert (djbus.why(job).code, djbus.health().verdict) == ("waiting_turn", "ok")
    testing.advance(HOUR)
    assert djbus.health().reasons[0].code == "not_claiming"


def test_standby_threads_are_not_free_for_a_young_job():
    fleet.worker(threads=3, standby=2 * HOUR)
    noop.enqueue()
    fleet.claim(fleet.worker(threads=1))
    job = noop.enqueue()

    assert djbus.why(job).code == "workers_busy"
    assert str(djbus.why(job)).endswith("in its queue. A standby worker may take it in 2 h.")
    assert str(queue().capacity()).endswith(
        "0 of 4 threads could start a job now. "
        "3 threads are on standby, for jobs that have waited 2 h."
    )
    testing.advance(2 * HOUR)
    assert djbus.why(job).facts["idle_threads"] == 3
