from datetime import timedelta

import pytest
from django.utils.translation import gettext_lazy

import djbus
from djbus import signals, testing
from djbus.exceptions import BatchNotFound, InvalidOption, JobNotFound, NotConfigured, WrongState
from djbus.models import Batch, BatchChange, FinishedJob, Job
from tests.limits.desk import Desk
from tests.tasks.framework import IMMEDIATE
from tests.workflows.tasks import branch, callbacks, called_back, give, report, step

pytestmark = pytest.mark.django_db


def test_success_fires_on_success_and_on_finish_with_the_counts(ledger):
    with djbus.batch("Import", **callbacks()) as batch:
        give.enqueue(0)
        djbus.enqueue_many(djbus.job(give, n) for n in range(3))
    give.enqueue("no member")
    assert (batch.name, batch.counts()) == ("Import", (4, 4, 0, 0))
    testing.drain()
    assert called_back(ledger) == [("on_finish", (4, 0, 4, 0)), ("on_success", (4, 0, 4, 0))]
    assert {entry.batch for entry in ledger.entries("callback")} == {batch.id}
    assert djbus.Batch(f" {batch.id} ").counts().succeeded == 4


def test_redriving_the_dead_reopens_the_batch_and_each_callback_fires_once(ledger):
    with djbus.batch(**callbacks()) as batch:
        give.enqueue(1)
        flaky = step.enqueue("flaky", failures=2)
    failed = [("on_failure", (2, 0, 1, 1)), ("on_finish", (2, 0, 1, 1))]
    for _ in range(2):
        testing.drain(raise_errors=False)
        assert called_back(ledger) == failed
        djbus.redrive(flaky)
        assert batch.counts() == (2, 1, 1, 0)
    testing.drain()
    assert called_back(ledger) == [*failed, ("on_success", (2, 0, 2, 0))]


def test_nothing_exists_if_the_block_raises():
    def import_and_fail():
        with djbus.batch(**callbacks()):
            give.enqueue(1)
            raise KeyError

    with pytest.raises(KeyError):
        import_and_fail()
    give.enqueue(2)
    assert Job.objects.get().batch is None
    assert not Batch.objects.exists()
    assert not BatchChange.objects.exists()


def test_empty_batch_finishes_at_once(ledger):
    with djbus.batch(**callbacks()):
        pass
    assert len(testing.enqueued(report)) == 2
    testing.drain()
    assert called_back(ledger) == [("on_finish", (0, 0, 0, 0)), ("on_success", (0, 0, 0, 0))]


def test_batch_does_not_finish_while_its_block_is_open(ledger):
    with testing.inline(), djbus.batch(**callbacks()):
        give.enqueue(1)
        assert called_back(ledger) == []
        give.enqueue(2)
    assert called_back(ledger) == [("on_finish", (2, 0, 2, 0)), ("on_success", (2, 0, 2, 0))]


def test_members_add_members(ledger):
    with djbus.batch(on_success=djbus.job(report, "done")):
        branch.enqueue("", 3)
    testing.drain()
    assert called_back(ledger) == [("done", (15, 0, 15, 0))]


def test_outer_batch_waits_for_the_inner_one_and_its_callback(ledger):
    with djbus.batch(on_success=djbus.job(report, "outer")):
        with djbus.batch(on_success=djbus.job(report, "inner")):
            give.using(delay=60).enqueue(1)
        give.enqueue(2)
    testing.drain()
    assert called_back(ledger) == []
    testing.drain(scheduled=True)
    assert [entry.name for entry in ledger.entries("callback")] == ["inner", "outer"]
    assert called_back(ledger) == [("inner", (1, 0, 1, 0)), ("outer", (3, 0, 3, 0))]


def test_empty_inner_batch_calls_back_before_the_outer_one(ledger):
    outer, inner = (djbus.batch(on_finish=djbus.job(report, name)) for name in ("outer", "inner"))
    with outer, inner:
        pass
    testing.drain()
    assert [entry.name for entry in ledger.entries("callback")] == ["inner", "outer"]


def test_nesting_has_a_stated_limit():
    def nest(depth):
        with djbus.batch():
            return depth > 1 and nest(depth - 1)

    nest(20)
    with pytest.raises(InvalidOption, match="at most 20"):
        nest(21)


def test_counts_are_exact_whichever_way_a_member_leaves(ledger):
    unique = give.using(unique=djbus.Unique("unique"))
    narrow = give.using(concurrency=djbus.Concurrency(1, when_full="discard"))
    narrow.enqueue("holds the slot")
    [holder] = Desk().claim()
    with djbus.batch(**callbacks()) as batch:
        give.using(keep=0).enqueue("succeeds")
        assert [unique.enqueue(n).duplicate for n in range(2)] == [False, True]
        djbus.enqueue_many(djbus.job(unique, n) for n in range(2))
        step.enqueue("dies", failures=1)
        discarded = step.enqueue("dies and is discarded", failures=1)
        cancelled = give.enqueue("is cancelled")
        give.using(after=[cancelled]).enqueue("is cancelled with it")
        give.using(delay=30, expires=60).enqueue("expires")
        narrow.enqueue("is discarded by its limit")
    assert batch.counts() == (8, 8, 0, 0)
    djbus.cancel(cancelled)
    testing.drain(raise_errors=False)
    djbus.discard(discarded)
    Desk().bury(holder)
    assert (batch.counts(), called_back(ledger)) == ((8, 1, 2, 5), [])
    testing.advance(100)
    testing.drain()
    assert called_back(ledger) == [("on_failure", (8, 0, 2, 6)), ("on_finish", (8, 0, 2, 6))]


def test_cancelling_takes_inner_batches_and_more_members_than_one_round(ledger):
    with djbus.batch(**callbacks()) as batch:
        djbus.enqueue_many(djbus.job(give, n) for n in range(2100))
        with djbus.batch() as inner:
            give.using(delay=60).enqueue(1)
    djbus.cancel(batch)
    assert (batch.counts(), inner.counts()) == ((2101, 0, 0, 2101), (1, 0, 0, 1))
    assert set(FinishedJob.objects.values_list("outcome", "cause")) == {("cancelled", "batch")}
    testing.drain()
    assert [name for name, _ in called_back(ledger)] == ["on_failure", "on_finish"]
    with pytest.raises(WrongState, match="no waiting or running member"):
        batch.cancel()
    with pytest.raises(WrongState, match="was cancelled"), batch.extend():
        pass


def test_cancelling_leaves_an_inner_batch_that_has_finished():
    with djbus.batch(gettext_lazy("Outer")) as outer:
        give.using(delay=60).enqueue(1)
        with djbus.batch() as inner:
            give.enqueue(2)
    testing.drain()
    outer.cancel()
    assert Batch.objects.get(pk=inner.id).cancelled_by is None


def test_id_of_a_batch_is_never_that_of_a_job():
    with djbus.batch() as batch:
        give.enqueue(1)
    with pytest.raises(JobNotFound):
        djbus.cancel(batch.id)
    assert int(batch.id) + 1 == Job.objects.get().pk


def test_signals_name_the_batch():
    received = []

    def receiver(signal, batch, **details):
        received.append((signal, batch))

    with djbus.batch() as batch:
        give.enqueue(1)
    for signal in (signals.batch_cancelled, signals.batch_finished):
        signal.connect(receiver)
    batch.cancel()
    assert received == [(signals.batch_cancelled, batch), (signals.batch_finished, batch)]


def test_retention_takes_finished_batches_and_spares_one_with_a_dead_member(ledger):
    with djbus.batch(), djbus.batch():
        give.enqueue(1)
    with djbus.batch() as held:
        step.enqueue("dies", failures=1)
    testing.drain(raise_errors=False)
    for _ in range(2):
        testing.advance(timedelta(days=8))
    assert [str(batch.pk) for batch in Batch.objects.all()] == [held.id]


@pytest.mark.parametrize("id", [10**12, "abc", None, 10**30, True])
def test_unknown_batch_is_named(id):
    with pytest.raises(BatchNotFound):
        djbus.Batch(id).counts()


@pytest.mark.parametrize(
    ("options", "fault"),
    [
        ({"name": "a\0b"}, "name"),
        ({"name": 7}, "name"),
        ({"on_success": print}, "on_success"),
        ({"on_finish": report}, "name"),
    ],
)
def test_bad_options_are_refused(options, fault):
    with pytest.raises(djbus.BusError, match=fault), djbus.batch(**options):
        pass
    assert not Batch.objects.exists()


def test_another_backend_is_told_what_to_use(settings):
    settings.TASKS = {"default": {"BACKEND": IMMEDIATE}}
    with pytest.raises(NotConfigured, match="inline"), djbus.batch():
        pass
