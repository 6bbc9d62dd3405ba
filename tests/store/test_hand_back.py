"""Jobs that go back from a worker's reserve together end up as they would one by one."""

import djbus
from djbus.models import FinishedJob, Job
from djbus.store import outcomes
from djbus.store.outcomes import OutcomeBatch, Setback
from tests.project.tasks import noop
from tests.support.databases import connect, query

KINDS = [
    noop,
    noop.using(priority=7, expires=3600),
    noop.using(concurrency=djbus.Concurrency(5, "shop")),
    noop.using(fair=djbus.Fair("shop")),
    noop.using(ordered=True),
]


def unstarted(claims):
    return [Setback(claim.id, claim.number, "unstarted") for claim in claims]


def rehearsed(session, batches):
    """The replies, and the rows that are left, in a transaction that is rolled back."""
    session.execute("BEGIN")
    replies = [row for batch in batches for row in session.run(*OutcomeBatch(batch).calls())[0]]
    [rows] = session.execute("SELECT to_jsonb(j) FROM djbus_job j ORDER BY id")
    session.execute("ROLLBACK")
    return sorted(replies), rows


def test_every_kind_of_job_goes_back_as_it_would_alone(claimant):
    worker = claimant()
    djbus.enqueue_many(djbus.job(task) for task in [*KINDS, noop])
    back = unstarted(worker.claim(10))
    query("UPDATE djbus_job SET cause = 'outage', unknown_since = now()")
    query("UPDATE djbus_job SET cancelled_by = 'ann' WHERE id = %s", [max(back).id])

    together = rehearsed(worker.session, [back])

    assert together == rehearsed(worker.session, [[one] for one in back])
    assert [job["state"] for (job,) in together[1]] == ["ready"] * len(KINDS)


def test_stale_claims_and_locked_rows_are_left_and_a_suspect_keeps_its_lane(claimant):
    worker = claimant()
    djbus.enqueue_many([djbus.job(noop)] * 4)
    stale, locked, suspect, plain = back = unstarted(worker.claim(4))
    Job.objects.filter(id=stale.id).update(claim=2)
    Job.objects.filter(id=suspect.id).update(crashes=1)

    with connect(autocommit=False) as other:
        other.execute("SELECT FROM djbus_job WHERE id = %s FOR UPDATE", [locked.id])
        assert outcomes.settle(worker.session, back).written == {suspect.id, plain.id}

    first, second = worker.claim(4)
    assert (first.id, second.id) == (suspect.id, plain.id)
    assert first.position >> 51 < second.position >> 51
    assert not FinishedJob.objects.exists()
