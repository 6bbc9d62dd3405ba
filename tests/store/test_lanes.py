"""A worker's cursors into the ready index, checked against the real index."""

import random

import pytest

import djbus
from djbus.conf.patterns import QueuePatterns
from djbus.db import routines
from djbus.models import Job
from djbus.runtime.worker.cursors import Cursors
from djbus.store import claims, outcomes, positions
from djbus.store.outcomes import Setback
from tests.project.tasks import noop
from tests.support.databases import connect

QUEUES = ["a", 'a "b" \\,{%s}', "NULL", "B", "mail", "mail-eu", "pdf", "é", "😀"]
LATE_JOB = """
    SELECT job_id, place FROM djbus_enqueue(
        'tests.project.tasks.noop', 'default', 0, 1, NULL, NULL, NULL, NULL, '[[],{}]', NULL, NULL
    )
"""


def survey(worker, lanes, from_head=False):
    found = claims.survey(worker.session, *lanes.to_survey(from_head=from_head))
    lanes.surveyed(found.heads, from_head=from_head)


def take(worker, lanes, limit):
    """What the next claims give, up to the first that gives anything."""
    while ranges := lanes.to_claim()[0]:
        result = worker.claim_result(limit, ranges)
        lanes.claimed(ranges, result)
        if result.claims:
            return result.claims
    return []


@pytest.mark.parametrize("seed", range(4))
def test_claims_follow_priority_then_age_without_ever_rescanning(claimant, seed):
    chance = random.Random(seed)
    patterns = QueuePatterns([["*"], ["mail*", "é"], ["a", "😀", "pdf"], ["*a*"]][seed])
    workers = [(claimant(f"w:{n}:x"), Cursors(patterns)) for n in range(2)]
    claimed = 0

    for _ in range(60):
        djbus.enqueue_many(
            djbus.job(noop.using(queue_name=queue, priority=chance.choice([-100, 0, 0, 7, 100])))
            for queue in chance.choices(QUEUES, k=chance.randrange(8))
        )
        worker, lanes = chance.choice(workers)
        ready = [job for job in Job.objects.filter(state="ready") if patterns.match(job.queue)]
        survey(worker, lanes)
        taken = take(worker, lanes, chance.randrange(1, 6))

        ids = {claim.id for claim in taken}
        assert bool(ids) == bool(ready)
        assert ids <= {job.id for job in ready}
        for job in (job for job in ready if job.id in ids):
            for left in (left for left in ready if left.id not in ids):
                assert left.priority <= job.priority
                assert left.queue != job.queue or left.position > job.position
        back = [Setback(c.id, c.number, "unstarted") for c in taken if chance.random() < 0.3]
        outcomes.settle(worker.session, back)
        claimed += len(taken)

    assert claimed > 40


def test_queues_of_one_priority_take_turns(claimant):
    worker, lanes = claimant(), Cursors(QueuePatterns(["*"]))
    djbus.enqueue_many(djbus.job(noop.using(queue_name=queue)) for queue in "bbbaaaccc")
    survey(worker, lanes)

    assert "".join(take(worker, lanes, 1)[0].queue for _ in range(9)) == "bacbacbac"


def test_job_that_comes_back_goes_first_and_a_suspect_before_it(claimant):
    worker, lanes = claimant(), Cursors(QueuePatterns(["default"]))
    ids = [int(n) for n in djbus.enqueue_many([djbus.job(noop)] * 4)]
    survey(worker, lanes)
    first, second = take(worker, lanes, 2)
    back = [Setback(first.id, 1, "unstarted"), Setback(second.id, 1, "crashed")]
    outcomes.settle(worker.session, back)
    survey(worker, lanes)

    assert lanes.to_claim()[1] is True
    assert [claim.id for claim in take(worker, lanes, 9)] == [ids[1]]
    assert [claim.id for claim in take(worker, lanes, 9)] == [ids[0], *ids[2:]]


@pytest.mark.parametrize("found_by", ["hint", "survey from the head"])
def test_job_that_commits_behind_the_cursor_is_found(claimant, found_by):
    worker, lanes = claimant(), Cursors(QueuePatterns(["*"]))
    with connect(autocommit=False) as slow:
        late, position = slow.execute(routines.bind(LATE_JOB)).fetchone()
        noop.enqueue()
        survey(worker, lanes)
        assert len(take(worker, lanes, 5)) == 1
    survey(worker, lanes)
    assert not lanes

    if found_by == "hint":
        lanes.hint("default", position)
    else:
        survey(worker, lanes, from_head=True)

    assert [claim.id for claim in take(worker, lanes, 5)] == [late]


@pytest.mark.django_db
def test_python_reads_positions_as_the_store_writes_them():
    djbus.enqueue_many(djbus.job(noop.using(priority=n)) for n in range(-100, 101))

    lanes = {job.priority: positions.lane_of(job.position) for job in Job.objects.all()}

    assert [positions.priority_of(lane) for lane in lanes.values()] == list(lanes)
    assert not any(map(positions.holds_suspects, lanes.values()))


def test_pause_between_a_survey_and_its_claim_moves_no_cursor_past_the_jobs(claimant):
    worker, lanes = claimant(), Cursors(QueuePatterns(["*"]))
    ids = [int(n) for n in djbus.enqueue_many([djbus.job(noop)] * 3)]
    survey(worker, lanes)
    djbus.pause("default")
    assert take(worker, lanes, 5) == []
    survey(worker, lanes)
    assert not lanes

    djbus.resume("default")
    survey(worker, lanes)

    assert [claim.id for claim in take(worker, lanes, 5)] == ids
