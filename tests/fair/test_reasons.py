"""What a job is told in a queue that fair keys share."""

import pytest
from django.db.models.functions import Now

import djbus
from djbus import testing
from djbus.insight.base import privacy
from djbus.insight.base.snapshot import reading
from djbus.insight.jobs.reasons import turns
from djbus.insight.queues import counts
from djbus.insight.queues import reads as queue_reads
from djbus.insight.workflows import batch_reasons, batches
from djbus.models import FairKey, Gauge
from tests.fair.simulated import SimulatedWorker, fill
from tests.fair.tasks import unkeyed, work
from tests.insight import fleet

pytestmark = pytest.mark.django_db


@pytest.fixture(autouse=True)
def _fleet(db):
    fleet.worker()
    fleet.scheduler()


def pause(key):
    FairKey.objects.create(name=f"fair:{key}", paused_at=Now(), paused_by="ann")


def pace(rate, ready):
    Gauge.objects.create(name="default", read_at=Now(), ready=ready, ended=0, rate=rate, trend=0)


def test_job_is_behind_only_its_own_key():
    for tenant in range(40):
        fill(f"shop {tenant}", 5)
    plain, own = fill("", 4, task=unkeyed), fill("acme", 4)
    low = fill("acme", 1, task=work.using(priority=-1))[0]
    pace(6.3, 209)

    assert str(reason := djbus.why(own[3])) == (
        "3 of acme's jobs are ahead; acme shares `default` with 41 others; "
        "should start in about 20 s."
    )
    expected = {"fair_key": "acme", "ahead": 3, "ahead_in_key": 3, "other_keys": 41, "weight": 1}
    assert expected.items() <= reason.facts.items()
    assert str(djbus.why(plain[1])) == (
        "1 job without a key is ahead; such jobs share `default` with 41 fair keys; "
        "should start in about 7 s."
    )
    assert str(djbus.why(low)) == (
        "It is the next of acme's jobs; 208 more urgent jobs go first; should start in about 33 s."
    )


def test_estimate_is_when_a_worker_comes_to_the_job():
    fill("light", 60, 1)
    fill("short", 3, 1)
    fill("heavy", 120, 1)
    FairKey.objects.create(name="fair:heavy", weight=4)
    job = fill("acme", 21, 1, weight=2)[-1]
    pace(4, 204)
    estimate, worker = djbus.why(job).facts["starts_in"], SimulatedWorker(4)
    began = worker.now

    worker.run(25)

    [start] = [run.start for run in worker.runs if run.id == int(job)]
    assert estimate == pytest.approx(start - began, rel=0.15)


def test_counts_stop_at_their_caps(monkeypatch):
    monkeypatch.setattr(turns, "MOST_KEYS", 25)
    monkeypatch.setattr(turns, "_MOST_OWN_JOBS", 10)
    djbus.enqueue_many(djbus.job(work, f"shop {tenant}") for tenant in range(30))
    job = fill("acme", 12)[-1]
    pace(1, 42)

    assert str(djbus.why(job)) == (
        "10+ of acme's jobs are ahead; acme shares `default` with 25+ others; "
        "should start in more than 35 s."
    )


def test_backlog_of_a_paused_key_holds_up_nothing():
    held = fill("acme", 1100)[0]
    later = work.using(delay=7200).enqueue("acme")
    pause("acme")
    testing.advance(3600)

    reason = djbus.why(held)
    assert (reason.code, reason.facts["by"]) == ("key_paused", "ann")
    assert str(reason).startswith("Its fair key is acme. Key paused by ann ")
    assert str(djbus.why(later)).endswith("Its fair key is paused, so it will wait then.")
    assert djbus.health().verdict == "ok"
    with reading() as snapshot:
        assert str(queue_reads.named(snapshot, "default").sentence()) == (
            "Only the jobs of paused keys are ready."
        )
        assert counts.read(snapshot).queues["default"].jobs["ready"] == 1100

    other, low = fill("other", 1)[0], unkeyed.using(priority=-1).enqueue("")
    assert str(djbus.why(other)) == "It is the next of other's jobs."
    assert str(djbus.why(low)) == "1 job ahead."
    testing.advance(600)
    with reading() as snapshot:
        assert 600 <= queue_reads.named(snapshot, "default").waited < 1200


def test_batch_counts_the_members_that_a_paused_key_holds():
    with djbus.batch("import") as batch:
        fill("acme", 2)
        fill("other", 1)
    pause("acme")

    with reading() as snapshot:
        reason = batch_reasons.explain(snapshot, *batches.load(snapshot, [int(batch.id)]))
    assert str(reason) == "Waiting for 3 jobs: 2 with a paused fair key, 1 ready."


def test_key_is_hidden_from_a_reader_without_payloads():
    fill("other", 1)
    job = fill("acme", 2)[-1]
    with privacy.reader(sees_payloads=False):
        waiting = djbus.why(job)
        pause("acme")
        paused = djbus.why(job)

    assert (waiting.code, paused.code) == ("waiting_turn", "key_paused")
    assert "acme" not in f"{waiting} {waiting.facts} {paused} {paused.facts}"
