"""`Unique`, as one caller meets it."""

import pickle

import pytest
from asgiref.sync import async_to_sync
from django.db import transaction

import djbus
from djbus import Concurrency, Unique, signals, testing
from djbus.exceptions import DuplicateJob
from djbus.models import Job
from tests.tasks import framework
from tests.tasks.listening import listening
from tests.tasks.samples import echo, plain_echo

pytestmark = pytest.mark.django_db


@djbus.task(unique=Unique("doc:{doc}"))
def index(doc, text=""):
    return text


@djbus.task(unique=Unique("doc:{doc}"), max_attempts=2)
def flaky(doc):
    raise ConnectionError


@djbus.task
def enqueue_duplicate(until, on_conflict):
    duplicate = index.using(unique=Unique("key", until, on_conflict)).enqueue(1, "new")
    return duplicate.duplicate, duplicate.status, duplicate.args


replacing = index.using(unique=Unique("doc:{doc}", on_conflict="replace"))
raising = index.using(unique=Unique("doc:{doc}", on_conflict="raise"))


def waiting():
    return [result.args for result in testing.enqueued()]


def test_keep_gives_the_existing_job_and_says_so():
    first, second, other = index.enqueue(1, "old"), index.enqueue(1, "new"), index.enqueue(2)

    assert [one.duplicate for one in (first, second, other)] == [False, True, False]
    assert (second.id, second.args, second.enqueued_at) == (first.id, [1, "old"], first.enqueued_at)
    assert testing.drain() == 2
    second.refresh()
    assert (second.return_value, second.duplicate) == ("old", True)
    assert pickle.loads(pickle.dumps(second)).duplicate


def test_results_of_other_jobs_are_no_duplicates():
    results = [echo.enqueue(), plain_echo.enqueue(), index.get_result(index.enqueue(1).id)]

    assert [result.duplicate for result in results] == [False] * 3


def test_equal_keys_are_shared_between_tasks():
    holder = flaky.enqueue(1)
    duplicate = index.enqueue(1)

    assert (duplicate.id, duplicate.task) == (holder.id, flaky)


@pytest.mark.parametrize("end", [lambda job: testing.drain(), djbus.cancel, djbus.discard])
def test_key_is_free_once_its_job_has_ended(end):
    end(index.enqueue(1))

    assert not index.enqueue(1).duplicate


def test_key_is_held_between_attempts_but_not_by_a_dead_job():
    flaky.enqueue(1)
    testing.drain(raise_errors=False)
    assert flaky.enqueue(1).duplicate

    testing.drain(scheduled=True, raise_errors=False)
    assert not flaky.enqueue(1).duplicate


@pytest.mark.parametrize("task", [index, raising, replacing])
def test_call_is_not_lost_to_a_job_whose_time_to_start_is_up(task):
    index.using(expires=0).enqueue(1, "stale")
    fresh = task.enqueue(1, "fresh")

    assert testing.drain() == 1
    assert index.get_result(fresh.id).return_value == "fresh"


def test_replace_gives_the_waiting_job_the_new_arguments_and_options():
    first = replacing.using(delay=60, labels={"v": "1"}).enqueue(1, "old")
    second = replacing.using(queue_name="mail", priority=5, labels={"v": "2"}).enqueue(1, "new")

    assert (second.id, second.duplicate, second.args) == (first.id, True, [1, "new"])
    job = Job.objects.get()
    assert (job.state, job.queue, job.priority, job.labels) == ("ready", "mail", 5, {"v": "2"})
    testing.drain()
    assert index.get_result(first.id).return_value == "new"


def test_replaced_job_keeps_its_place_in_line():
    results = [replacing.enqueue(1), replacing.enqueue(2)]
    replacing.enqueue(1, "new")

    with listening(framework.signals.task_started) as received:
        testing.drain()
    assert [one.result.id for one in received] == [result.id for result in results]


def test_replace_with_a_delay_is_a_debounce():
    for text in "abc":
        result = replacing.using(delay=30).enqueue(1, text)
        testing.advance(20)
        assert testing.drain() == 0

    testing.advance(10)
    assert testing.drain() == 1
    assert index.get_result(result.id).return_value == "c"


def test_replace_reaches_a_job_between_attempts():
    failed = flaky.enqueue(1)
    testing.drain(raise_errors=False)
    replacing.using(max_attempts=1).enqueue(1, "new")

    assert testing.drain() == 1
    assert index.get_result(failed.id).return_value == "new"


def test_replace_reaches_a_job_that_a_limit_holds_back():
    task = replacing.using(concurrency=Concurrency(1))
    djbus.pause(task=index)
    task.enqueue(1, "old")
    assert testing.drain() == 0
    result = task.enqueue(1, "new")
    assert testing.drain() == 0

    djbus.resume(task=index)
    assert testing.drain() == 1
    assert index.get_result(result.id).return_value == "new"


@pytest.mark.parametrize("on_conflict", ["keep", "replace"])
@pytest.mark.parametrize("until", ["finished", "started"])
def test_running_job_is_never_changed_and_holds_its_key_only_until_finished(until, on_conflict):
    result = enqueue_duplicate.using(unique=Unique("key", until)).enqueue(until, on_conflict)
    testing.drain()
    result.refresh()

    deduplicated, fresh = (True, "RUNNING", [until, on_conflict]), (False, "READY", [1, "new"])
    is_kept = (until, on_conflict) == ("finished", "keep")
    assert result.return_value == (deduplicated if is_kept else fresh)


def test_raise_names_the_holder_and_leaves_the_transaction_usable():
    with transaction.atomic():
        holder = raising.enqueue(1, "old")
        with pytest.raises(DuplicateJob, match=f"job {holder.id} holds .*'doc:1'") as caught:
            raising.enqueue(1, "new")
        raising.enqueue(2)

    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.job_id, error.key) == (holder.id, "doc:1")
    assert waiting() == [[1, "old"], [2]]


def test_aenqueue_deduplicates_and_raises_too():
    holder = index.enqueue(1)
    duplicate = async_to_sync(index.aenqueue)(1)

    assert (duplicate.id, duplicate.duplicate) == (holder.id, True)
    with pytest.raises(DuplicateJob):
        async_to_sync(raising.aenqueue)(1)


@pytest.mark.parametrize(("task", "kept"), [(index, "a"), (replacing, "c")])
def test_enqueue_many_deduplicates_within_the_call_and_outside_it(task, kept):
    holder = task.enqueue(5)
    calls = [(task, 9, "a"), (echo, "plain"), (task, 5), (task, 9, "b"), (task, 1), (task, 9, "c")]
    ids = djbus.enqueue_many(djbus.job(*call) for call in calls)

    assert (ids[2], ids[3], ids[5]) == (holder.id, ids[0], ids[0])
    assert [result.id for result in testing.enqueued()] == [holder.id, ids[0], ids[1], ids[4]]
    assert waiting() == [[5], [9, kept], ["plain"], [1]]


@pytest.mark.parametrize(
    ("docs", "message"),
    [([2, 1], r"Item 1: .* holds the unique key 'doc:1'"), ([2, 3, 2], "Items 0 and 2 .*'doc:2'")],
)
def test_enqueue_many_that_raises_enqueues_nothing(docs, message):
    raising.enqueue(1)

    with pytest.raises(DuplicateJob, match=message):
        djbus.enqueue_many(djbus.job(raising, doc) for doc in docs)
    assert waiting() == [[1]]


def test_duplicate_call_sends_job_deduplicated_in_place_of_task_enqueued():
    with listening(framework.signals.task_enqueued, signals.job_deduplicated) as received:
        first = index.enqueue(1).id
        index.enqueue(1)
        _, second, _ = djbus.enqueue_many(djbus.job(index, doc) for doc in (1, 2, 2))
        with pytest.raises(DuplicateJob):
            raising.enqueue(1)

    assert [(one.result.id, one.signal is signals.job_deduplicated) for one in received] == [
        (first, False),
        (first, True),
        (first, True),
        (second, False),
        (second, True),
    ]


def test_inline_runs_each_call_unless_a_job_already_waits():
    holder = index.enqueue(1)
    with testing.inline():
        assert [index.enqueue(2, text).return_value for text in "ab"] == ["a", "b"]
        duplicate = index.enqueue(1)

    assert (duplicate.id, duplicate.status, duplicate.duplicate) == (holder.id, "READY", True)


@pytest.mark.parametrize("backend", [framework.IMMEDIATE, framework.DUMMY])
def test_other_backends_deduplicate_nothing(settings, backend):
    settings.TASKS = {"default": {"BACKEND": backend}}
    first, second = raising.enqueue(1), raising.enqueue(1)

    assert (first.duplicate, second.duplicate, first.id == second.id) == (False, False, False)
    assert pickle.loads(pickle.dumps(second)) == second
