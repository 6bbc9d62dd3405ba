"""Random programs of steps end with a crash at any point as they do with none."""

import random
from collections import Counter
from itertools import count

import pytest
from django.db import transaction

import djbus
from djbus import testing
from djbus.models import FinishedJob, Job
from djbus.steps import backfill
from djbus.store import steps
from djbus.store.outcomes import Failure, Setback
from djbus.tasks.execution.executor import Executor
from tests.steps.tasks import enqueue, note, notes
from tests.support.jobs import returned
from tests.workflows.tasks import give

pytestmark = [pytest.mark.django_db, pytest.mark.slow]

KINDS = ("step", "atomic_step", "caught", "sleep", "receive", "timeout", "call", "calls", "each")


class Crash(BaseException):
    pass


class World:
    """A point is just before or after a write of a step, a step's work, or a stored outcome."""

    def __init__(self, crash_at):
        self.points, self.crash_at, self.runs = count(), crash_at, Counter()
        self.has_crashed = False

    def point(self):
        if next(self.points) == self.crash_at:
            self.has_crashed = True
            raise Crash

    def around(self, function):
        def call(*arguments):
            self.point()
            value = function(*arguments)
            self.point()
            return value

        return call

    def work(self, place, value):
        self.runs[place] += 1
        self.point()
        return value

    def refuse(self, place):
        raise KeyError(self.work(place, place))

    def write(self, *texts):
        for text in texts:
            note(str(text))
            self.point()
        return len(texts)


def take(job, world, place, kind, name, last):
    """Each step gets the result of the one before, so that one wrong value spoils the rest."""
    if kind == "caught":
        try:
            job.step(name, world.refuse, place)
        except KeyError as error:
            return error.args[0]
    return {
        "step": lambda: job.step(name, world.work, place, [place, last]),
        "atomic_step": lambda: job.atomic_step(name, world.write, (place, last)),
        "sleep": lambda: job.sleep(name, "1h"),
        "receive": lambda: job.receive("sent", name=name).payload,
        "timeout": lambda: job.receive("unsent", name=name, timeout="1h"),
        "call": lambda: job.call(name, djbus.job(give, [place, last])),
        "calls": lambda: job.call(name, [djbus.job(give, place), djbus.job(give, last)]),
        "each": lambda: job.each(name, range(place, place + 3), lambda p: world.write(*p), size=2),
    }[kind]()


def outcome_of(program, crash_at, monkeypatch):
    world = World(crash_at)

    def job(job):
        results = [None]
        for place, (kind, name) in enumerate(program):
            results.append(take(job, world, place, kind, name, results[-1]))
        return results

    def run(self, claim, *slot):
        report = real_run(self, claim, *slot)
        try:
            if not isinstance(report.error, Crash) and claim.task != give.module_path:
                world.point()
        except Crash as crash:
            report = report._replace(error=crash)
        if isinstance(report.error, Crash):
            lost = Setback(claim.id, claim.number, "crashed", 0, 0, None, Failure("lost", "", ""))
            return report._replace(outcome=lost, error=None, has_receivers=False)
        return report

    real_run = Executor.run
    with monkeypatch.context() as patch, transaction.atomic():
        patch.setattr(Executor, "run", run)
        for write in ("record", "advance", "catch"):
            patch.setattr(steps, write, world.around(getattr(steps, write)))
        result = enqueue(job, max_attempts=1)
        for number in range(len(program)):
            testing.drain(scheduled=True)
            djbus.publish("sent", number)
        testing.drain(scheduled=True)
        assert not Job.objects.exists()
        children = FinishedJob.objects.count() - 1
        outcome = returned(result), notes(), children
        transaction.set_rollback(True)
    return outcome, world


@pytest.mark.parametrize("seed", range(6))
def test_program_ends_the_same_with_a_crash_at_every_point(seed, monkeypatch):
    generator = random.Random(seed)
    monkeypatch.setattr(backfill, "LONGEST_STRETCH", generator.choice([0, 30]))
    kinds = [*KINDS[seed % 3 :: 3], *generator.choices(KINDS, k=2)]
    program = [(kind, generator.choice("ab")) for kind in generator.sample(kinds, len(kinds))]
    expected, calm = outcome_of(program, None, monkeypatch)
    assert set(calm.runs.values()) <= {1}

    for point in range(next(calm.points)):
        outcome, world = outcome_of(program, point, monkeypatch)
        assert world.has_crashed
        assert outcome == expected, (program, point)
        # Only the step that the crash cut off may run again.
        assert world.runs.total() - calm.runs.total() <= 1, (program, point)
