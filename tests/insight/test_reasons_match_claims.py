"""For random queues, pauses and fleets, what a job is told is what the claim then does."""

import random

import pytest

import djbus
from djbus import testing
from djbus.conf.patterns import QueuePatterns
from djbus.db.caller import Caller
from djbus.insight import explanations, jobs
from djbus.insight.snapshot import reading
from djbus.models import Job
from djbus.runtime.lanes import Lanes
from djbus.store import claims
from djbus.store.outcomes import Setback
from tests.insight import fleet
from tests.project.tasks import noop

pytestmark = pytest.mark.django_db
QUEUES = ["a", "B", "NULL", 'a "b" \\,{%s}', "[ab]?", "mail", "mail-eu", "pdf", "é"]
PATTERNS = [*QUEUES, "*", "mail*", "*-eu", "*a*", "[ab]*", "b"]
CAN_RUN = ("waiting_turn", "workers_busy")


def fill_queues(chance):
    """Jobs in every lane: new, hurried, retried, handed back, crashed, promoted and redriven."""
    ids = djbus.enqueue_many(
        djbus.job(
            noop.using(
                queue_name=chance.choice(QUEUES),
                priority=chance.choice([-100, 0, 0, 0, 7, 100]),
                delay=chance.choice([0, 0, 0, 600, 90_000]),
            )
        )
        for _ in range(80)
    )
    for job in chance.sample(ids, 8):
        djbus.run_now(job)
    earlier = fleet.worker("none of these")
    for queue in QUEUES:
        kinds = ["unstarted", "crashed", "failed", "snoozed"]
        fleet.settle(
            *(
                Setback(job.id, job.number, chance.choice(kinds), chance.choice([0, 0, 600]))
                for job in fleet.claim(earlier, chance.randint(1, 4), queue)
            )
        )
    for queue in chance.sample(QUEUES, chance.randrange(5)):
        djbus.pause(queue, until=chance.choice([None, 600, 90_000]))
    if chance.random() < 0.5:
        djbus.resume(chance.choice(QUEUES))
    testing.advance(1000)


def claim_everything(process, patterns):
    """As a worker does, one job at a time."""
    lanes, taken = Lanes(QueuePatterns(patterns)), []
    found = claims.survey(Caller(), *lanes.to_survey(from_head=True))
    lanes.surveyed(found.heads, from_head=True)
    while stretches := lanes.to_claim()[0]:
        [rows] = Caller().run(claims.request(process, 1, stretches))
        if (haul := claims.receive(process, rows)) is None:
            break
        lanes.claimed(stretches, haul)
        taken += haul.claims
    return taken


@pytest.mark.parametrize("seed", range(20))
def test_job_is_told_it_can_run_exactly_when_the_claim_takes_it_and_in_that_order(seed):
    chance = random.Random(seed)
    fill_queues(chance)
    claimants = []
    for status in ["up", *chance.choices(["up", "silent", "draining", "starting"], k=3)]:
        patterns = chance.sample(PATTERNS, chance.randint(1, 3))
        process = fleet.worker(*patterns, status=status)
        # A silent worker may still try, and the store refuses it. The other two never ask.
        if status in ("up", "silent"):
            claimants.append((process, patterns))
    ids = list(Job.objects.values_list("id", flat=True))
    with reading() as snapshot:
        explained = explanations.explain(snapshot, jobs.load(snapshot, ids))
    reasons = {job.id: reason for job, reason in explained}
    for job in chance.sample(ids, 3):
        assert djbus.why(job) == reasons[job]

    taken = [job for claimant in claimants for job in claim_everything(*claimant)]

    assert {job for job in ids if reasons[job].code in CAN_RUN} == {job.id for job in taken}
    for queue in QUEUES:
        ahead = [reasons[job.id].facts["ahead"] for job in taken if job.queue == queue]
        assert ahead == list(range(len(ahead)))
