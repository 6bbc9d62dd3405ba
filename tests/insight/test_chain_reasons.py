"""What is said of jobs that wait for jobs, and of those cancelled with another or a batch."""

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

import djbus
from djbus import testing
from djbus.db.caller import Caller
from djbus.insight.base.snapshot import reading
from djbus.insight.base.wording import Count, JobId
from djbus.insight.jobs import reads as job_reads
from djbus.insight.jobs.reasons import circumstances, explain
from djbus.insight.limits import locks, waiters
from djbus.models import DeadJob, FinishedJob
from djbus.operations import steps
from djbus.store.outcomes import Success
from djbus.workflows import followups
from tests.insight import fleet
from tests.insight.limited import park, slots
from tests.insight.test_limit_reasons import died, linked
from tests.insight.test_reasons import HOUR, told
from tests.workflows.tasks import give

pytestmark = pytest.mark.django_db


def after(*needs, task=give):
    job = task.using(after=needs).enqueue(1) if task is give else task.using(after=needs).enqueue()
    followups.catch_up(Caller())
    return job


def chain(first, links):
    made = [first]
    for _ in range(links):
        made.append(after(made[-1]))
    return made


def test_reason_follows_the_chain_to_a_paused_queue():
    done = give.enqueue(1)
    testing.drain()
    first, *_, nearest = chain(give.using(queue_name="pdf").enqueue(1), 2)
    last = after(done, nearest)
    djbus.pause("pdf", "No ink")

    facts = {"dependencies": 2, "done": 1, "done_capped": False, "steps": 3, "steps_capped": False}
    ids = {"waits_for": nearest.id, "holder": first.id}
    assert told(last, **facts, **ids, holder_state="ready", holder_code="queue_paused") == (
        "waiting_for_jobs",
        f"Waiting for job {nearest.id} (1 of 2 dependencies done) and, 3 steps back, "
        f"for job {first.id}. Job {first.id} is ready: {djbus.why(first)}",
    )
    assert linked(last) == {JobId(int(first.id)), JobId(int(nearest.id))}


def test_dead_dependency_is_named_before_an_earlier_one_that_only_waits():
    dead, done = died(), give.enqueue(1)
    testing.drain()
    last = after(give.using(delay=HOUR).enqueue(1), done, dead)

    _, sentence = told(last, holder=dead.id, holder_code="dead", done=1)

    assert f"Job {dead.id} is dead: Its only attempt failed" in sentence
    assert sentence.endswith(
        "A redrive lets the graph go on; a discard cancels the jobs that wait for it."
    )


@pytest.mark.parametrize("unrelated", [0, 4])
def test_dead_dependency_is_found_past_those_that_are_read(monkeypatch, unrelated):
    monkeypatch.setattr(circumstances, "WIDTH_AT_FIRST", 2)
    *_, dead = [died() for _ in range(unrelated + 1)]
    waiting = [give.using(delay=HOUR).enqueue(1) for _ in range(12)]

    told(after(*waiting[:4]), holder=waiting[0].id)
    told(after(*waiting[:4], dead), holder=dead.id, holder_code="dead")
    told(after(after(*waiting, dead)), holder=dead.id, steps=2)


def test_health_names_a_dead_job_for_as_long_as_others_wait_for_it():
    def findings():
        return [str(one) for one in djbus.health().reasons if one.code == "waiting_for_dead"]

    dead, _ = died(), died()
    waiting = after(dead)
    assert findings() == [f"Jobs wait for job {dead.id}, which is dead."]
    djbus.cancel(waiting)
    assert findings() == []


def test_health_finds_a_dead_job_behind_newer_ones_and_behind_its_cancelled_dependants():
    old, other = died(), died()
    after(old), after(other), after(give.using(delay=HOUR).enqueue(1))
    for _ in range(11):
        djbus.cancel(after(old))
    newer = DeadJob.objects.get(pk=died().id)
    row = {field.name: getattr(newer, field.name) for field in DeadJob._meta.fields}
    DeadJob.objects.bulk_create(DeadJob(**row | {"id": newer.id + n}) for n in range(1, 1001))

    [found] = [one for one in djbus.health().reasons if one.code == "waiting_for_dead"]

    assert str(found) == f"Jobs wait for 2 dead jobs, such as job {other.id}."


def test_holder_that_a_limit_blocks_gives_its_own_reason():
    _, second = slots(1).enqueue(), slots(1).enqueue()
    park()
    _, sentence = told(after(second), holder_code="concurrency_limit")
    assert sentence.endswith(f"Job {second.id} is blocked: {djbus.why(second)}")


def test_paused_task_comes_before_dependencies_and_they_before_limits():
    slots(1).enqueue()
    park()
    job = after(give.using(delay=HOUR).enqueue(1), task=slots(1))
    assert told(job)[0] == "waiting_for_jobs"
    djbus.pause(task=slots(1))
    code, sentence = told(job)
    assert (code, sentence.endswith("It also waits for other jobs.")) == ("task_paused", True)


def test_job_that_has_not_been_looked_at_is_explained_too():
    first = give.enqueue(1)
    second = give.using(after=[first]).enqueue(1)
    told(second, holder=first.id, done=0)

    worker = fleet.worker()
    [claimed] = fleet.claim(worker)
    assert f"Job {first.id}: Running for" in told(second, holder_code="running")[1]
    fleet.settle(Success(claimed.id, claimed.number, 0, 1, None))
    assert "no scheduler is running" in told(second, holder=None, done=1)[1]
    fleet.scheduler()
    assert told(second)[1].endswith("about to be moved on.")


def test_walk_stops_at_its_bounds_and_says_so(monkeypatch):
    monkeypatch.setattr(circumstances, "MOST_STEPS", 3)
    monkeypatch.setattr(circumstances, "WIDTH_AT_FIRST", 2)
    made = chain(give.enqueue(1), 4)

    told(made[3], holder=made[0].id, steps_capped=False)
    _, sentence = told(made[4], holder=made[1].id, steps=3, steps_capped=True)
    assert sentence.endswith(f"further back than is followed here: see job {made[1].id}.")
    assert "(at least 0 of 3 dependencies done)" in told(after(*made[:3]), done_capped=True)[1]

    djbus.cancel(made[0])
    assert "further back" in told(made[4], caused_by=made[1].id, steps_capped=True)[1]


def test_page_of_dependants_takes_as_many_queries_as_one():
    def queries(found):
        with CaptureQueriesContext(connection) as seen, reading() as snapshot:
            explain.explain(snapshot, job_reads.load(snapshot, [int(job.id) for job in found]))
        return len(seen)

    lasts = [chain(give.using(queue_name=f"q{n}").enqueue(1), n)[-1] for n in range(1, 6)]
    queries(lasts[:1])
    assert queries(lasts) == queries(lasts[:1])


def test_cancelled_job_names_the_one_that_began_it():
    first, second, third = chain(died(), 2)
    steps.drop([int(first.id)], "discarded", "ana", dead=True, waiting=False)

    assert told(second, cause="dependency", caused_by=first.id) == (
        "cancelled",
        f"Cancelled just now, as it came after job {first.id}, which was discarded by ana. "
        "It will not run.",
    )
    _, sentence = told(third, dependency=second.id, caused_by=first.id, steps=2)
    assert f"after job {second.id} and, 2 steps back, after job {first.id}, which" in sentence


def test_cause_is_found_at_the_far_end_of_a_wide_fan(monkeypatch):
    monkeypatch.setattr(circumstances, "WIDTH_AT_FIRST", 2)
    fan = [give.enqueue(n) for n in range(5)]
    last = after(*fan)
    djbus.cancel(fan[-1])
    told(last, caused_by=fan[-1].id)

    FinishedJob.objects.filter(pk=fan[-1].id).delete()
    assert "a job that it came after ended without success" in told(last, caused_by=None)[1]


def test_member_of_a_cancelled_batch_names_it():
    with djbus.batch("Import") as batch:
        member = give.enqueue(1)
    outsider = after(member)
    batch.cancel(by="ana")

    assert told(member, cause="batch", batch=str(batch.id)) == (
        "cancelled",
        f"Cancelled by ana just now, with its batch {batch.id}. It will not run.",
    )
    assert "which was cancelled with its batch" in told(outsider)[1]


def test_dependants_are_no_waiters_on_a_key_and_crowd_none_out(monkeypatch):
    monkeypatch.setattr(waiters, "MOST_COUNTED", 2)
    ordered = give.using(ordered=djbus.Ordered("a"))
    ordered.enqueue(1), ordered.enqueue(2)
    park()
    chain(give.using(delay=HOUR).enqueue(1), 5)

    with reading() as snapshot:
        totals, listed = waiters.totals(snapshot), locks.limit_keys(snapshot, "", 1).rows

    assert (totals.blocked, totals.full_keys) == (Count(1), Count(1))
    assert [(key.name, key.waiters.jobs) for key in listed] == [("order:a", Count(1))]
