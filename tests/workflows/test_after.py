from datetime import timedelta
from decimal import Decimal

import pytest
from django.db import transaction

import djbus
from djbus import testing
from djbus.exceptions import InvalidOption, JobNotFound, WrongState
from djbus.models import DeadJob, Dependency, FinishedJob, Followup, Job
from djbus.operations import steps
from tests.support.jobs import returned
from tests.workflows.tasks import add_up, collect, collect_async, give, step

pytestmark = pytest.mark.django_db


def outcome(result):
    return FinishedJob.objects.values_list("outcome", "cause").get(pk=result.id)


def test_chain_runs_in_order_whatever_the_priorities(ledger):
    link = step.enqueue("a")
    for priority, name in enumerate("bcd", 1):
        link = step.using(after=[link], priority=priority).enqueue(name)
    testing.drain()
    assert ledger.started() == list("abcd")


@pytest.mark.parametrize("reader", [collect, collect_async])
def test_results_come_in_the_order_given_with_their_types(reader):
    one, two, three = give.enqueue(Decimal("1.5")), give.enqueue(None), give.enqueue({"n": 3})
    last = reader.using(after=[three, int(one.id), f" {two.id} ", three]).enqueue()
    testing.drain()
    assert returned(last) == [{"n": 3}, Decimal("1.5"), None, {"n": 3}]


def test_one_job_or_a_generator_stands_for_a_list():
    first = give.enqueue(1)
    readers = [collect.using(after=one).enqueue() for one in (first, first.id, iter([first]))]
    alone = collect.using(after=[]).enqueue()
    testing.drain()
    assert [returned(reader) for reader in [*readers, alone]] == [[1], [1], [1], []]


def test_job_after_finished_ones_is_ready_at_once():
    first = give.enqueue(1)
    testing.drain()
    second = collect.using(after=[first]).enqueue()
    assert Job.objects.get().state == "ready"
    testing.drain()
    assert returned(second) == [1]


def test_delay_still_holds_once_the_dependencies_have_succeeded():
    second = collect.using(after=[give.enqueue(1)], delay=60).enqueue()
    testing.drain()
    assert Job.objects.get().state == "scheduled"
    testing.advance(60)
    testing.drain()
    assert returned(second) == [1]


def test_wide_fan_in_reads_its_results_a_page_at_a_time():
    ids = djbus.enqueue_many(djbus.job(give, n) for n in range(1100))
    total = add_up.using(after=ids).enqueue()
    testing.drain()
    assert returned(total) == [False, 1100, sum(range(1100)), 1099]


def test_enqueue_many_takes_dependants():
    first = give.enqueue(1)
    ids = djbus.enqueue_many([djbus.job(give, 2), djbus.job(collect.using(after=[first]))])
    last = collect.using(after=ids).enqueue()
    testing.drain()
    assert returned(last) == [2, [1]]


@pytest.mark.parametrize("unknown", [10**12, "999999999", "nonsense", 10**30, None, 1.5, True])
def test_unknown_id_is_refused_and_the_transaction_goes_on(unknown):
    with transaction.atomic():
        first = give.enqueue(1)
        with pytest.raises(djbus.BusError, match=r"job|after"):
            collect.using(after=[first, unknown]).enqueue()
    assert [str(job.pk) for job in Job.objects.all()] == [first.id]


def test_job_that_replaces_its_duplicate_cannot_wait():
    replacing = djbus.Unique(on_conflict="replace")
    with pytest.raises(InvalidOption, match="replace"):
        collect.using(after=[give.enqueue(1)], unique=replacing).enqueue()


def test_dead_dependency_holds_its_dependants_until_it_is_redriven(ledger):
    first = step.enqueue("first", failures=1)
    second = collect.using(after=[first]).enqueue()
    testing.drain(raise_errors=False)
    assert (DeadJob.objects.count(), Job.objects.get().state) == (1, "blocked")
    djbus.redrive(first)
    testing.drain()
    assert returned(second) == ["first"]


@pytest.mark.parametrize("ending", ["cancel", "discard", "expire", "cancelled before"])
def test_dropped_dependency_cancels_its_dependants_all_the_way_down(ledger, ending):
    slow = give.using(delay=3600).enqueue(0)
    first = step.using(delay=30, expires=60).enqueue("first", failures=1)
    if ending == "cancelled before":
        djbus.cancel(first)
    second = collect.using(after=[slow, first]).enqueue()
    third = collect.using(after=[second]).enqueue()
    if ending == "cancel":
        djbus.cancel(first)
    elif ending == "discard":
        djbus.run_now(first)
        testing.drain(raise_errors=False)
        djbus.discard(first)
    else:
        testing.advance(120)
        testing.drain()
    assert outcome(second) == outcome(third) == ("cancelled", "dependency")
    assert [str(job.pk) for job in Job.objects.all()] == [slow.id]


def test_cancelling_reaches_more_dependants_than_one_round_takes():
    first = give.enqueue(1)
    djbus.enqueue_many(djbus.job(collect.using(after=[first])) for _ in range(2100))
    djbus.cancel(first)
    assert not Job.objects.exists()
    assert not Followup.objects.exists()


def test_cancelling_a_graph_takes_every_job_joined_to_it():
    left, right, stranger = give.enqueue(1), give.enqueue(2), give.enqueue(3)
    collect.using(after=[left, right]).enqueue()
    collect.using(after=[right]).enqueue()
    djbus.cancel(left, graph=True)
    assert [str(job.pk) for job in Job.objects.all()] == [stranger.id]
    with pytest.raises(WrongState, match="graph"):
        djbus.cancel(left, graph=True)


@pytest.mark.parametrize("keep", [0, 60, None])
@pytest.mark.parametrize("needer", ["live", "dead"])
def test_retention_spares_a_result_that_is_still_needed(ledger, keep, needer):
    first = give.using(keep=keep).enqueue("kept")
    if needer == "live":
        second = collect.using(after=[first], delay=timedelta(days=30)).enqueue()
    else:
        second = step.using(after=[first]).enqueue("second", failures=1)
    testing.drain(raise_errors=False)
    testing.advance(timedelta(days=20))
    assert FinishedJob.objects.filter(pk=first.id).exists()

    (djbus.run_now if needer == "live" else djbus.redrive)(second)
    testing.drain()
    assert returned(second) == (["kept"] if needer == "live" else "second")
    for _ in range(2):
        testing.advance(timedelta(days=20))
    assert not FinishedJob.objects.exists()
    assert not Dependency.objects.exists()


def test_result_that_was_never_kept_is_named():
    first = give.using(keep=0).enqueue(1)
    testing.drain()
    collect.using(after=[first]).enqueue()
    with pytest.raises(JobNotFound, match=f"result of job {first.id} was not kept"):
        testing.drain()


def test_copy_of_a_dependant_comes_after_the_same_jobs():
    second = collect.using(after=[give.enqueue(1)]).enqueue()
    testing.drain()
    [copy] = steps.enqueue_again([int(second.id)])
    testing.drain()
    assert collect.get_result(str(copy)).return_value == [1]


def test_cancelled_dependant_is_not_copied_once_its_dependency_is_gone():
    first = give.using(keep=60).enqueue(1)
    second = collect.using(after=[first]).enqueue()
    djbus.cancel(first)
    testing.advance(120)
    assert steps.enqueue_again([int(second.id)]) == []


def test_inline_runs_a_chain_as_it_is_enqueued():
    with testing.inline():
        second = collect.using(after=[give.enqueue(1)]).enqueue()
    assert FinishedJob.objects.count() == 2
    assert returned(second) == [1]


def test_dependant_with_limits_obeys_them_too(ledger):
    ordered = step.using(ordered=djbus.Ordered("one"))
    gate = step.using(delay=60).enqueue("gate")
    ordered.using(after=[gate]).enqueue("first")
    ordered.enqueue("second")
    testing.drain()
    assert ledger.started() == []
    testing.drain(scheduled=True)
    assert ledger.started() == ["gate", "first", "second"]
