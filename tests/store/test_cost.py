"""The work of each routine, counted in pages touched, so that no clock is involved."""

from contextlib import suppress

import pytest

import djbus
from djbus.conf.patterns import QueuePatterns
from djbus.db import Call
from djbus.db.caller import Caller
from djbus.runtime.worker.cursors import Cursors
from djbus.store import claims, outcomes, records, upkeep
from djbus.store.fleet import processes
from djbus.store.outcomes import Failure, Setback, Success
from tests.project.tasks import noop
from tests.store.conftest import WHOLE_QUEUE
from tests.support.databases import connect, query

COPY_INTO_HISTORY = """
    INSERT INTO djbus_finishedjob (
        id, enqueued_at, run_at, finished_at, claim, attempts, max_attempts, redrives, priority,
        task, queue, payload, outcome
    )
    SELECT -n, now(), now(), now(), 1, 1, 5, 0, 0, 'old.task', 'default', '[[],{}]', 'succeeded'
    FROM generate_series(1, 1000000) n
"""
RUN_ELSEWHERE = """
    INSERT INTO djbus_job (
        state, process, claimed_at, enqueued_at, run_at, claim, attempts, max_attempts, redrives,
        crashes, priority, task, queue, payload
    )
    SELECT 'running', %s, now(), now(), now(), 1, 0, 5, 0, 0, 0, 'a.task', 'default', '[[],{}]'
    FROM generate_series(1, 20000)
"""


class Measured(Exception):
    pass


class Meter:
    """A link that runs calls under EXPLAIN, rolls them back and keeps their page count."""

    def __init__(self, session):
        self.session = session

    def pages(self, action):
        with suppress(Measured):
            action(self)
        return self._pages

    def run(self, *calls: Call):
        # The first run also plans and marks dead index entries. Another test's DDL can make any
        # one run plan again.
        runs = []
        for _ in range(3):
            runs.append(0)
            self.session.execute("BEGIN")
            for call in calls:
                sql = f"EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) {call.sql(Caller().schema())}"
                [[([report],)]] = self.session.execute(sql, list(call.arguments))
                plan = report["Plan"]
                runs[-1] += plan["Shared Hit Blocks"] + plan["Shared Read Blocks"]
            self.session.execute("ROLLBACK")
        self._pages = min(runs)
        raise Measured


def fill(count, task=noop):
    return djbus.enqueue_many([djbus.job(task)] * count)


def costs(worker):
    """What a worker and a scheduler do all day, each on five jobs."""
    fill(10)
    taken = worker.claim(5)
    failure = Failure("builtins.OSError", "no", "Traceback")
    done = [Success(claim.id, claim.number, 0, 1, None) for claim in taken]
    failed = [Setback(claim.id, claim.number, "failed", 0, 0, 1, failure) for claim in taken]
    actions = {
        "survey": lambda link: claims.survey(link, [], [("", None)]),
        "claim": lambda link: link.run(claims.request(worker.name, 5, WHOLE_QUEUE)),
        "finish": lambda link: outcomes.settle(link, done),
        "record failures": lambda link: outcomes.settle(link, failed),
        "current claims": lambda link: outcomes.still_claimed(link, done),
        "held": lambda link: processes.running_jobs(link, "gone:1:x"),
        "orphans": lambda link: processes.orphans(link, 0, 1000),
        "promote": upkeep.promote,
        "prune": lambda link: upkeep.prune(link, 86_400),
        "find": lambda link: records.find(link, taken[0].id),
        "outstanding": lambda link: claims.outstanding(link, [worker.name]),
    }
    meter = Meter(worker.session)
    return {name: meter.pages(action) for name, action in actions.items()}


def dearer(before, after):
    """Deeper indexes add a page or two to each look-up; a scan would add thousands."""
    return {name: (before[name], n) for name, n in after.items() if n > 3 * before[name] + 20}


def test_history_and_future_jobs_cost_nothing(claimant):
    before = costs(claimant())
    query(COPY_INTO_HISTORY)
    fill(200_000, noop.using(delay=3600))

    assert dearer(before, costs(claimant())) == {}
    query("ANALYZE djbus_job, djbus_finishedjob")
    assert dearer(before, costs(claimant())) == {}


@pytest.mark.parametrize("left", [0, 300])
def test_statistics_of_a_nearly_empty_table_do_not_mislead(claimant, left):
    worker = claimant()
    query("ALTER TABLE djbus_job SET (autovacuum_enabled = false)")
    try:
        fill(left)
        query("VACUUM ANALYZE djbus_job")
        before = costs(worker)
        fill(60_000)
        query(RUN_ELSEWHERE, [claimant("busy:1:x").name])

        assert dearer(before, costs(worker)) == {}
        assert dearer(before, costs(claimant())) == {}
    finally:
        query("ALTER TABLE djbus_job RESET (autovacuum_enabled)")


def test_held_snapshot_does_not_slow_claims_that_resume_from_a_cursor(claimant):
    worker, lanes = claimant(), Cursors(QueuePatterns(["*"]))
    meter = Meter(worker.session)

    def cost(ranges):
        return meter.pages(lambda link: link.run(claims.request(worker.name, 5, ranges)))

    fill(20_000, noop.using(priority=50))
    fill(20_010)
    with connect(autocommit=False) as reader:
        reader.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        reader.execute("SELECT FROM djbus_process")
        heads = claims.survey(worker.session, *lanes.to_survey(from_head=True)).heads
        lanes.surveyed(heads, from_head=True)
        fresh = cost(lanes.to_claim()[0])
        for _ in range(8):
            ranges, _ = lanes.to_claim()
            lanes.claimed(ranges, worker.claim_result(5000, ranges))

        assert cost(WHOLE_QUEUE) > 10 * fresh
        assert cost(lanes.to_claim()[0]) < 2 * fresh
        assert meter.pages(lambda link: claims.survey(link, *lanes.to_survey(from_head=False))) < 40
        assert meter.pages(lambda link: processes.orphans(link, 0, 1000)) < 40
