"""The store against a model, through random histories."""

import math
import os
import random
from datetime import timedelta

from django.utils import timezone
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

import djbus
from djbus import Concurrency, Ordered, RateLimit
from djbus.db import Call
from djbus.db.caller import Caller
from djbus.limits import names, waking
from djbus.models import FairKey, Lock
from djbus.store import claims, moves, outcomes, positions, upkeep
from djbus.store.claims import Range
from djbus.store.outcomes import Failure, Setback, Success
from tests.limits.model import LATER, PER, SIZES, TICK, Model, ModelJob
from tests.support.databases import query


@djbus.task
def first():
    pass


@djbus.task
def second():
    pass


TASKS = {task.module_path: task for task in (first, second)}
QUEUES = ["a", "b"]
TENANTS = ["acme", "bolt"]
FAILURE = Failure("builtins.OSError", "no", "Traceback")
ENDS = ["success"] * 4 + ["retry", "retry later", "crashed", "unstarted", "dead"]
picks = st.integers(0, 2**32).map(random.Random)


class Limits(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.link, self.model = Caller(), Model()
        # The keys that a worker or a hint would have looked at next.
        self.freed = set()
        query("SAVEPOINT history")

    def teardown(self):
        query("ROLLBACK TO history; RELEASE history")

    @initialize(chance=picks)
    def begin(self, chance):
        """Each history has only a few kinds of job, so that they meet."""
        self.kinds = [
            (
                chance.choice([None, "one", "one", "two", "three"]),
                chance.random() < 0.1,
                chance.choice([None, None, "one", "three"]),
                chance.choice([None, None, None, "x", "y"]),
                chance.random() < 0.4,
            )
            for _ in range(chance.randint(1, 4))
        ]
        self.tenants = chance.choice([[None], TENANTS, [None, *TENANTS]])
        self.enqueue(chance)

    @rule(chance=picks)
    def enqueue(self, chance):
        for _ in range(chance.randint(1, 9)):
            slots, discards, rate, order, skips = kind = chance.choice(self.kinds)
            task, queue = chance.choice(list(TASKS)), chance.choice(QUEUES)
            priority, delay = chance.choice([0, 0, 0, 5]), chance.choice([0] * 9 + [LATER])
            options = {"delay": delay} if delay else {}
            if not delay and chance.random() < 0.1:
                options["expires"] = LATER
            if slots:
                when_full = "discard" if discards else "wait"
                options["concurrency"] = Concurrency(SIZES[slots], slots, when_full)
            if rate:
                options["rate_limit"] = RateLimit(SIZES[rate], PER, rate)
            if order:
                options["ordered"] = Ordered(order, "skip" if skips else "hold")
            if tenant := chance.choice(self.tenants):
                options["fair"] = tenant
            result = TASKS[task].using(queue_name=queue, priority=priority, **options).enqueue()
            times = self.model.now + delay, self.model.now + options.get("expires", math.inf)
            job = ModelJob(int(result.id), task, queue, priority, *kind, *times, tenant)
            self.model.jobs[job.id] = job

    @rule(chance=picks)
    def claim(self, chance):
        limit = chance.choice([1, 1, 2, 10])
        queues = chance.sample(QUEUES, chance.randint(0, 2))
        self.take(limit, queues, scan=chance.choice([0, 3, 50]), idle=chance.randint(0, limit))

    def take(self, limit, queues, **options):
        ranges = [Range(queue, 0, positions.END) for queue in queues]
        freed, self.freed = self.freed, set()
        call = claims.request("w", limit, ranges, registered=False, freed=freed, **options)
        result = claims.receive("w", self.link.run(call)[0])
        assert len(result.claims) <= limit
        waiters = query("SELECT id, waits_on FROM djbus_job WHERE state = 'blocked'")
        for claim in result.claims:
            job = self.model.jobs[claim.id]
            assert (self.model.obstacle(job), job.queue in queues) == (None, True), job
            self.model.start(job, claim.number)
            keys = [key for key in (claim.keys or "").split("\n") if not key.startswith("order:")]
            rivals = [self.model.jobs[one] for one, key in waiters if key in keys]
            assert not [one for one in rivals if self.model.must_precede(one, job)]
        for number in result.admit_result.discarded if result.admit_result else ():
            job = self.model.jobs.pop(number)
            assert (job.discards, job.state) == (True, "waiting")
            # Some of the slots may be promised to jobs that have yet to be claimed.
            assert (
                sum(one.slots == job.slots for one in self.model.jobs.values()) >= SIZES[job.slots]
            )
        return result.claims or (
            result.admit_result and (result.admit_result.hints or result.admit_result.parked)
        )

    @rule(chance=picks)
    def finish(self, chance):
        for job in self.model.those("running"):
            if chance.random() < 0.7:
                self.end(job, chance.choice(ENDS))

    def end(self, job, how):
        mine, delay = (job.id, job.claim), LATER if how == "retry later" else 0
        outcome = {
            "success": Success(*mine, 0, 1, None),
            "crashed": Setback(*mine, "crashed"),
            "unstarted": Setback(*mine, "unstarted"),
            "dead": Setback(*mine, "dead", 0, 0, 1, FAILURE, "exhausted"),
        }.get(how, Setback(*mine, "failed", delay, 0, 1, FAILURE))
        outcome_batch = outcomes.settle(self.link, [outcome])
        assert outcome_batch.written == {job.id}
        self.freed |= outcome_batch.freed
        job.state, job.due = "dead" if how == "dead" else "waiting", self.model.now + delay
        if how not in ("crashed", "unstarted"):
            job.expires = math.inf
        if how == "success":
            del self.model.jobs[job.id]

    @rule(chance=picks)
    def operate(self, chance):
        action = chance.choice(["cancel", "cancel", "redrive", "release"])
        if action == "cancel" and (jobs := self.model.those("waiting", "dead")):
            self.cancel(chance.choice(jobs[:3]))
        elif action == "redrive" and (jobs := self.model.those("dead")):
            job = chance.choice(jobs)
            assert moves.redrive(self.link, [job.id]) == [job.id]
            job.state, job.released = "waiting", set()
        elif action == "release" and self.model.jobs:
            job = chance.choice(list(self.model.jobs.values())[:3])
            self.release(job, "slot", f"concurrency:{job.slots}", self.model.holders(job.slots))
            self.release(job, "order", f"order:{job.order}", [self.model.turn(job.order)])

    def cancel(self, job):
        drop = Call("drop_jobs", ["cancelled", f"{{{job.id}}}", True, True, False, None])
        [[(ids, _, freed, *_)]] = self.link.run(drop)
        assert ids == [self.model.jobs.pop(job.id).id]
        self.freed.update(freed or ())

    def release(self, job, kind, key, holders):
        holds = job in holders and not key.endswith("None")
        assert moves.release(self.link, key, job.id) == holds
        if holds:
            job.released.add(kind)
            self.freed.add(key)

    @rule(name=st.sampled_from([*QUEUES, *TASKS]), until=st.sampled_from([None, LATER]))
    def pause_or_resume(self, name, until):
        subject = {"task" if name in TASKS else "queue": name}
        if self.model.is_paused(name):
            djbus.resume(**subject)
            del self.model.pauses[name]
            self.freed.update([names.of_task(name)] if name in TASKS else [])
        else:
            djbus.pause(**subject, until=until)
            self.model.pauses[name] = self.model.now + (until or math.inf)

    @rule(chance=picks)
    def change_fair_key(self, chance):
        if not (tenant := chance.choice(self.tenants)):
            return
        row = FairKey(name=names.of("fair", tenant), weight=chance.choice([None, 0.5, 3]))
        if self.model.is_paused(tenant):
            del self.model.pauses[tenant]
        elif chance.random() < 0.7:
            row.paused_at = timezone.now()
            row.paused_until = row.paused_at + timedelta(seconds=LATER)
            self.model.pauses[tenant] = self.model.now + LATER
        row.save()
        if chance.random() < 0.5:
            waking.restamp(self.link, row.name)

    @rule(seconds=st.sampled_from([3, TICK, 3 * TICK]))
    def wait(self, seconds):
        paused = [task for task in TASKS if self.model.is_paused(task)]
        upkeep.shift_time(self.link, seconds)
        self.model.now += seconds
        upkeep.promote(self.link)
        # These are the keys that the sweep would find.
        self.freed.update(names.of_task(task) for task in paused)

    @rule(sweeps=st.booleans())
    def schedule(self, sweeps):
        self.wake(sweeps)

    def wake(self, sweeps):
        [[(ids, freed, _)]] = self.link.run(Call("expire", [1000, None]))
        late = [job.id for job in self.model.those("waiting") if job.expires <= self.model.now]
        assert sorted(ids) == late
        for number in ids:
            del self.model.jobs[number]
        keys, self.freed = self.freed | set(freed or ()), set()
        return waking.wake(self.link, keys, "" if sweeps else None).admit_result.hints

    @rule()
    def whatever_can_start_does(self):
        """Only a paused queue or fair key, which can strand a waiter, needs the sweep."""
        sweeps = any(map(self.model.is_paused, QUEUES + TENANTS))
        for _ in range(50):
            moved = self.wake(sweeps)
            if not (self.take(100, QUEUES) or moved):
                break
        else:
            raise AssertionError("The store never comes to rest.")
        stuck = [job for job in self.model.jobs.values() if not self.model.obstacle(job)]
        assert not stuck, query("SELECT id, state, waits_on FROM djbus_job ORDER BY id")

    @rule(chance=picks)
    def work(self, chance):
        self.whatever_can_start_does()
        self.finish(chance)
        self.claim(chance)

    @rule(chance=picks)
    def meddle_with_jobs_that_were_just_woken(self, chance):
        self.whatever_can_start_does()
        self.finish(chance)
        self.wake(sweeps=False)
        self.operate(chance)
        self.pause_or_resume(chance.choice(list(TASKS)), None)
        self.change_fair_key(chance)
        self.enqueue(chance)
        self.whatever_can_start_does()

    @rule()
    def sweeps_come_to_rest(self):
        self.whatever_can_start_does()
        rows = None
        # Each round may move a waiter that has met another obstacle since it was parked.
        for _ in range(len(self.model.jobs) + 2):
            waking.sweep_all(self.link)
            before, rows = rows, query("SELECT id, ctid::text FROM djbus_job ORDER BY id")
            if rows == before:
                break
        assert rows == before
        live = self.model.those("waiting", "running")
        assert [number for number, _ in rows] == sorted(job.id for job in live)
        if not self.model.jobs:
            self.wait(3 * TICK)
            waking.sweep_all(self.link)
            assert not Lock.objects.exists()


def test_no_limit_is_exceeded_no_order_is_broken_and_nothing_is_stuck(db):
    histories = int(os.environ.get("HISTORIES", 25))
    run_state_machine_as_test(
        Limits,
        settings=settings(
            max_examples=histories,
            stateful_step_count=20,
            derandomize=True,
            database=None,
            deadline=None,
            suppress_health_check=list(HealthCheck),
            phases=["generate"],
        ),
    )
