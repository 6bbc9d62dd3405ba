import djbus
from djbus.models import DeadJob, FailedEvent, FinishedJob, Job, Process
from djbus.store import outcomes
from djbus.store.fleet import processes
from djbus.store.outcomes import Failure, Setback, Success
from tests.project.tasks import mark, noop
from tests.support.databases import connect, query

FAILURE = Failure("builtins.OSError", "no", "Traceback")


def success(claim, result=None):
    return Success(claim.id, claim.number, 0, 10, result)


def failed(claim):
    return Setback(claim.id, claim.number, "failed", 0, 0, 10, FAILURE)


def died(claim):
    return Setback(claim.id, claim.number, "dead", 0, 0, 10, FAILURE, "aborted")


def written(worker, *given):
    return outcomes.settle(worker.session, given).written


def test_late_outcome_of_any_kind_cannot_touch_the_next_claim(claimant):
    first, second = claimant("a:1:x"), claimant("b:1:x")
    noop.enqueue()
    [stale] = first.claim()
    assert written(second, Setback(stale.id, stale.number, "unstarted")) == {stale.id}
    late = [success(stale), failed(stale), died(stale)]

    assert [written(first, outcome) for outcome in late] == [set()] * 3
    [fresh] = second.claim()
    assert [written(first, outcome) for outcome in late] == [set()] * 3

    assert outcomes.still_claimed(first.session, late) == []
    assert written(second, success(fresh)) == {fresh.id}
    assert FinishedJob.objects.get().process == "b:1:x"
    assert not FailedEvent.objects.exists()


def test_claim_number_survives_a_redrive(claimant):
    worker = claimant()
    result = noop.enqueue()
    [before] = worker.claim()
    written(worker, died(before))
    djbus.redrive(result)
    [after] = worker.claim()

    assert (after.number, after.attempt) == (before.number + 1, 1)
    assert written(worker, success(before)) == set()


def test_outcome_sent_twice_counts_once(claimant):
    worker = claimant()
    noop.enqueue()
    [claim] = worker.claim()

    assert written(worker, failed(claim)) == {claim.id}
    assert written(worker, failed(claim)) == set()
    assert (Job.objects.get().attempts, FailedEvent.objects.count()) == (1, 1)


def test_each_job_of_a_batch_gets_its_own_outcome(claimant):
    worker = claimant()
    djbus.enqueue_many(djbus.job(mark, n) for n in range(30))
    taken = worker.claim(30)
    kinds = [lambda claim: success(claim, str(claim.id)), failed, died]

    written(worker, *(kinds[claim.id % 3](claim) for claim in reversed(taken)))

    ids = [[claim.id for claim in taken if claim.id % 3 == kind] for kind in range(3)]
    assert dict(FinishedJob.objects.values_list("id", "result")) == {n: str(n) for n in ids[0]}
    assert sorted(Job.objects.filter(attempts=1).values_list("id", flat=True)) == ids[1]
    assert sorted(DeadJob.objects.values_list("id", flat=True)) == ids[2]


def test_locked_rows_are_skipped_and_still_stand(claimant):
    worker = claimant()
    djbus.enqueue_many(djbus.job(noop) for _ in range(4))
    a, b, c, d = worker.claim(4)
    batch = [success(a), success(b), failed(c), failed(d)]

    with connect(autocommit=False) as other:
        other.execute("SELECT FROM djbus_job WHERE id IN (%s, %s) FOR SHARE", [a.id, c.id])
        outcome_batch = outcomes.settle(worker.session, batch)
        assert outcome_batch.written == {b.id, d.id}
        still_current = outcomes.still_claimed(worker.session, outcome_batch.unwritten())

    assert written(worker, *still_current) == {a.id, c.id}


def test_process_that_is_not_alive_claims_nothing(claimant):
    worker = claimant()
    noop.enqueue()
    query("UPDATE djbus_process SET beat_at = beat_at - lease")

    assert worker.claim_result(1) is None
    worker.beat()
    assert len(worker.claim()) == 1


def test_orphans_are_the_jobs_of_dead_and_missing_processes_only(claimant):
    names = ["a:1:x", "b:1:x", "c:1:x", "d:1:x", "e:1:x"]
    workers = [claimant(name) for name in names]
    djbus.enqueue_many(djbus.job(noop) for _ in names)
    for worker in workers:
        worker.claim()
    Process.objects.filter(id__in=["a:1:x", "e:1:x"]).delete()
    query("UPDATE djbus_process SET lease = '0 s' WHERE id = 'c:1:x'")

    found = processes.orphans(workers[0].session, 0, 10)

    assert [(one.process, one.revision) for one in found] == [
        ("a:1:x", ""),
        ("c:1:x", "abc123"),
        ("e:1:x", ""),
    ]


def test_nothing_is_an_orphan_until_the_server_has_been_up_for_a_lease(claimant):
    worker = claimant()
    noop.enqueue()
    worker.claim()
    Process.objects.all().delete()
    [(uptime,)] = query("SELECT extract(epoch FROM now() - pg_postmaster_start_time())::float8")

    assert processes.orphans(worker.session, uptime + 600, 10) == []
    assert len(processes.orphans(worker.session, 0, 10)) == 1


def test_claim_stops_at_its_budget_of_bytes(claimant):
    worker = claimant()
    djbus.enqueue_many(djbus.job(mark, "x" * 1_000_000) for _ in range(30))

    result = worker.claim_result(30)

    assert (len(result.claims), result.exhausted_ranges) == (17, 0)
    assert Job.objects.filter(state="ready").count() == 13
