"""For random queues, pauses, limits and fleets, what a job is told is what the claim then does."""

import random
from datetime import timedelta

import pytest
from django.db import transaction
from django.utils import timezone

import djbus
from djbus import testing
from djbus.conf.patterns import QueuePatterns
from djbus.conf.schema import WorkerGroup
from djbus.db.caller import Caller
from djbus.insight.base.snapshot import reading
from djbus.insight.jobs import reads as job_reads
from djbus.insight.jobs.reasons import explain
from djbus.limits import waking
from djbus.models import FairKey, Job
from djbus.runtime.worker.claimer import Claimer
from djbus.runtime.worker.cursors import Cursors
from djbus.store import claims, positions
from djbus.store.outcomes import Failure, Setback, Success
from tests.fair.tasks import unkeyed, work
from tests.insight import fleet
from tests.insight.limited import keyed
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
    cursors, taken = Cursors(QueuePatterns(patterns)), []
    found = claims.survey(Caller(), *cursors.to_survey(from_head=True))
    cursors.surveyed(found.heads, from_head=True)
    while ranges := cursors.to_claim()[0]:
        [rows] = Caller().run(claims.request(process, 1, ranges))
        if (result := claims.receive(process, rows)) is None:
            break
        cursors.claimed(ranges, result)
        taken += result.claims
    return taken


def explain_all():
    ids = list(Job.objects.order_by("id").values_list("id", flat=True))
    with reading() as snapshot:
        return explain.explain(snapshot, job_reads.load(snapshot, ids))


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
    reasons = {job.id: reason for job, reason in explain_all()}
    for job in chance.sample(ids, 3):
        assert djbus.why(job) == reasons[job]

    taken = [job for claimant in claimants for job in claim_everything(*claimant)]

    assert {job for job in ids if reasons[job].code in CAN_RUN} == {job.id for job in taken}
    for queue in QUEUES:
        ahead = [reasons[job.id].facts["ahead"] for job in taken if job.queue == queue]
        assert ahead == list(range(len(ahead)))


def claim_in_turns(process, group):
    """As a worker's own claimer does, one job at a time."""
    claimer, taken = Claimer(Caller(), process, group, poll=1), []
    now = quiet_since = 1.0
    while now < quiet_since + 20:
        now += 1
        division, limit = claimer.plan(1, now)
        if division.ranges or division.keys:
            [rows] = Caller().run(claimer.request(division, limit, [], {}))
            claimer.record(division, limit, result := claims.receive(process, rows), now)
            claimer.unfinished = 0
            taken += result.claims
            quiet_since = now if result.claims else quiet_since
    return taken


@pytest.mark.parametrize("seed", range(9))
def test_job_among_fair_keys_is_told_whether_it_can_run_and_which_jobs_go_before_it(seed):
    chance, earlier = random.Random(seed), fleet.worker("none of these")
    group = WorkerGroup(standby=500 if seed % 3 == 2 else 0)
    # Jobs that are hurried or handed back go first only until another key is owed a turn.
    has_fixed_order = seed % 3 == 0
    tenants = ["acme", "NULL", 'a "b" \\,{%s}', "é", "Z"]
    for is_last in (False, True):
        ids = djbus.enqueue_many(
            djbus.job(
                chance.choice([work, work, unkeyed]).using(
                    priority=chance.choice([-1, 0, 0, 7]), delay=chance.choice([0, 0, 0, 600])
                ),
                chance.choice(tenants),
                weight=chance.choice([1, 3]),
            )
            for _ in range(30)
        )
        if not is_last:
            kinds = ["failed", "snoozed"]
            if not has_fixed_order:
                djbus.run_now(chance.choice(ids))
                kinds += ["unstarted", "crashed"]
            held = fleet.claim(earlier, 8)
            fleet.settle(*(Setback(job.id, job.number, chance.choice(kinds)) for job in held))
            testing.advance(1200)
    for tenant in chance.sample(tenants, chance.randrange(3)):
        FairKey.objects.create(name=f"fair:{tenant}", paused_at=timezone.now())
    process = fleet.worker(standby=group.standby)
    reasons = {job.id: reason for job, reason in explain_all()}

    taken = claim_in_turns(process, group)

    assert {job for job in reasons if reasons[job].code in CAN_RUN} == {job.id for job in taken}
    if not has_fixed_order:
        return
    lanes = [positions.lane_of(job.position) for job in taken]
    turns = [
        (positions.fair_lane_of(lane), job.fair_key)
        if positions.is_shared(lane)
        else (None, job.id)
        for job, lane in zip(taken, lanes, strict=True)
    ]
    for index, (job, (lane, key)) in enumerate(zip(taken, turns, strict=True)):
        others = {turn for turn in turns if lane and turn[0] == lane and turn[1] != key}
        facts = reasons[job.id].facts
        assert facts["ahead"] == sum(turn not in others for turn in turns[:index])
        assert facts.get("other_keys", 0) == len(others)


def limited_job(chance):
    size = chance.randint(1, 3)
    limits = {
        "concurrency": djbus.Concurrency(size, key=f"c{size}"),
        "rate_limit": djbus.RateLimit(2 * size, per=3600, key=f"r{size}"),
        "ordered": djbus.Ordered(chance.choice("xyz"), on_dead=chance.choice(["hold", "skip"])),
    }
    return djbus.job(
        chance.choice([keyed, keyed, noop]).using(
            queue_name=chance.choice("aab"),
            priority=chance.choice([0, 0, 7]),
            delay=chance.choice([0, 0, 0, 0, 600]),
            **{kind: limits[kind] for kind in chance.sample(sorted(limits), chance.randint(1, 2))},
        )
    )


def stir(chance, process, running):
    """Some of everything that can happen to keys, and then what a scheduler does about it."""
    djbus.enqueue_many(limited_job(chance) for _ in range(8))
    running += fleet.claim(process, chance.randint(1, 12), chance.choice("aab"))
    for _ in range(chance.randint(0, len(running))):
        job = running.pop(chance.randrange(len(running)))
        held, failure = (job.id, job.number), Failure("builtins.KeyError", "", "")
        ends = [
            Success(*held, 0, 1, None),
            Setback(*held, "failed", 600),
            Setback(*held, "crashed"),
            Setback(*held, "dead", 0, 0, 1, failure, "aborted"),
        ]
        fleet.settle(*chance.choices(ends, [5, 2, 1, 1]))
    chance.choice([djbus.pause, djbus.resume, djbus.resume])(task=chance.choice([keyed, noop]))
    chance.choice([djbus.pause, djbus.resume, djbus.resume, djbus.resume])("b")
    testing.advance(chance.choice([0, 1000, 4000]))
    waking.sweep_all(Caller())
    # A woken job keeps its place for a moment, which must not end between reason and claim.
    Job.objects.filter(state="ready", waits_on__isnull=False).update(
        run_at=timezone.now() + timedelta(hours=1)
    )


def would_be_taken(process, job, savepoint):
    alone = claims.Range(job.queue, job.position, job.position + 1)
    [rows] = Caller().run(claims.request(process, 100, [alone]))
    transaction.savepoint_rollback(savepoint)
    return job.id in [one.id for one in claims.receive(process, rows).claims]


@pytest.mark.parametrize("seed", range(6))
def test_limited_job_is_told_it_can_run_exactly_when_a_claim_that_came_to_it_would_take_it(seed):
    chance, process, running = random.Random(seed), fleet.worker(), []
    fleet.scheduler()
    codes = set()

    for _ in range(6):
        stir(chance, process, running)
        stirred = transaction.savepoint()
        for job, reason in explain_all():
            codes.add(reason.code)
            if job.state == "ready":
                is_taken = would_be_taken(process, job, stirred)
                assert (reason.code in CAN_RUN) == is_taken, (job, str(reason))
            else:
                assert reason.code not in CAN_RUN
                assert "about to be woken" not in str(reason), job

    assert codes & {*CAN_RUN}
    assert len(codes & {"concurrency_limit", "rate_limit", "ordered_behind", "task_paused"}) > 1
