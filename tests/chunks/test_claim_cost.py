"""The pages that a claim of chunks touches, which neither a backlog nor an old snapshot adds to."""

import djbus
from djbus.models import Job
from djbus.store import claims, positions
from djbus.store.claims import Range
from tests.chunks.item_tasks import by_shop, index
from tests.store.conftest import WHOLE_QUEUE, claimant  # noqa: F401
from tests.store.test_cost import Meter, dearer
from tests.support.databases import connect, query

COPY_NEWEST = """
    INSERT INTO djbus_job (
        state, cause, position, run_at, limits, enqueued_at, claim, attempts, max_attempts,
        redrives, crashes, priority, task, queue, payload
    )
    SELECT %s, %s, j.position + n, now() + interval '1 minute', j.limits || %s::jsonb, now(),
        0, 0, 5, 0, 0, 0, j.task, j.queue, j.payload
    FROM (SELECT * FROM djbus_job ORDER BY position DESC LIMIT 1) j, generate_series(1, %s) n
"""


def cost(worker, ranges=WHOLE_QUEUE):
    return Meter(worker.session).pages(
        lambda link: link.run(claims.request(worker.name, 3, ranges))
    )


def test_other_waiting_items_cost_nothing(claimant):  # noqa: F811
    worker = claimant()
    query("ALTER TABLE djbus_job SET (autovacuum_enabled = false)")
    try:
        query("VACUUM ANALYZE djbus_job")
        by_shop.enqueue(["alone", 0])
        djbus.enqueue_many([djbus.job(index, 0)] * 30)
        before = {"claim": cost(worker)}
        query(COPY_NEWEST, ["ready", None, "{}", 20_000])
        query(COPY_NEWEST, ["scheduled", "filling_chunk", '{"chunk": "chunk:other"}', 20_000])

        assert dearer(before, {"claim": cost(worker)}) == {}
        query("ANALYZE djbus_job")
        assert dearer(before, {"claim": cost(claimant())}) == {}
    finally:
        query("ALTER TABLE djbus_job RESET (autovacuum_enabled)")


def test_held_snapshot_does_not_slow_a_claim_that_resumes_from_a_cursor(claimant):  # noqa: F811
    worker = claimant()
    djbus.enqueue_many([djbus.job(index, 0)] * 10_030)
    with connect(autocommit=False) as reader:
        reader.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        reader.execute("SELECT FROM djbus_process")
        fresh = cost(worker)
        assert len(worker.claim(5000) + worker.claim(5000)) == 1000
        cursor = Job.objects.filter(state="ready").earliest("position").position

        assert cost(worker, [Range("default", cursor, positions.END)]) < 1.3 * fresh
