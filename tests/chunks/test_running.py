"""What a chunk's call does to each of its items."""

import logging
import time
from contextlib import contextmanager

import pytest
from django.core.management import call_command
from django.db import transaction
from django.db.models import F, Sum

import djbus
from djbus import compat, signals, testing
from djbus.exceptions import BusError, StepError
from djbus.models import DeadJob, FailedEvent, FinishedJob, Job, Tally
from tests.project.models import Note
from tests.support.jobs import dead, failures, returned, row
from tests.tasks.listening import listening

pytestmark = pytest.mark.django_db

EIGHT = djbus.Chunk(8, wait=60)
calls = []
behaviour = []


@pytest.fixture(autouse=True)
def does():
    """Sets the body of the tasks below."""
    calls.clear()
    behaviour[:] = [list]
    return behaviour.append


def _body(items):
    calls.append(list(items))
    return behaviour[-1](items)


@djbus.task(chunk=EIGHT, max_attempts=1)
def once(items):
    return _body(items)


@djbus.task(chunk=EIGHT, max_attempts=2, backoff=300)
def twice(items):
    return _body(items)


@djbus.task(chunk=EIGHT)
async def awaited(items):
    return _body(items)


@djbus.task(chunk=EIGHT, max_attempts=1, atomic=True)
def write(items):
    Note.objects.bulk_create(Note(text=item) for item in items)
    return _body(items)


@djbus.task(max_attempts=1)
def plain(item):
    return _body([item])


def enqueue(task, items):
    return [task.enqueue(item) for item in items]


def raising(error, if_any=None):
    def body(items):
        if if_any is None or if_any in items:
            raise error
        return items

    return body


def notes():
    return sorted(Note.objects.values_list("text", flat=True))


@pytest.mark.parametrize("task", [once, awaited])
def test_drain_runs_full_chunks_and_then_the_rest(task):
    jobs = enqueue(task, range(11))
    with listening(compat.task_signals.task_started, compat.task_signals.task_finished) as sent:
        assert testing.drain() == 11
    assert calls == [list(range(8)), [8, 9, 10]]
    assert [returned(job) for job in jobs] == list(range(11))
    assert sorted(one.result.args for one in sent) == sorted([[n] for n in range(11)] * 2)


def test_each_item_gets_the_outcome_in_its_place(does, caplog):
    does(lambda _: [1, KeyError(), djbus.Abort("no"), djbus.Retry(70), djbus.Snooze(90), object()])
    good, failed, aborted, retried, snoozed, unstorable = enqueue(twice, range(6))
    with listening(signals.job_died, signals.job_retrying, signals.job_snoozed) as sent:
        testing.drain(raise_errors=False)
    assert len(calls) == 1
    assert returned(good) == 1
    assert not good.errors
    assert (dead(aborted).cause, dead(unstorable).cause) == ("aborted", "unstorable_result")
    assert [row(job).attempts for job in (failed, retried, snoozed)] == [1, 1, 0]
    delays = {one.result.id: one.delay for one in sent if hasattr(one, "delay")}
    assert delays == {failed.id: 300, retried.id: 70, snoozed.id: 90}
    logged = {str(one.job_id) for one in caplog.records if one.levelno >= logging.WARNING}
    assert logged == {failed.id, aborted.id, retried.id, unstorable.id}


@pytest.mark.parametrize("error", [KeyError("bad"), djbus.Abort("bad"), SystemExit(1)])
def test_one_bad_item_dies_alone_without_a_wait(does, error):
    does(raising(error, if_any=5))
    jobs = enqueue(once, range(8))
    testing.drain(raise_errors=False)
    assert sorted(map(len, calls)) == [1, 1, 2, 2, 4, 4, 8]
    assert dead(jobs.pop(5)).attempts == 1
    assert [returned(job) for job in jobs] == [0, 1, 2, 3, 4, 6, 7]
    assert {job.attempts for job in jobs} == {1}


def test_drain_raises_the_error_of_a_call_or_of_an_item(does):
    does(raising(KeyError("whole")))
    enqueue(once, range(2))
    with pytest.raises(KeyError, match="whole"):
        testing.drain()
    does(lambda _: [ValueError("own")])
    with pytest.raises(ValueError, match="own"):
        testing.drain()


def test_chunks_back_off_while_every_call_raises(does):
    does(raising(ConnectionError()))
    jobs = enqueue(twice, range(80))
    testing.drain(raise_errors=False)
    assert len(calls) <= 14
    assert set(Job.objects.values_list("state", "attempts")) == {("scheduled", 0)}
    does(list)
    testing.advance(200)
    assert testing.drain() == 0
    testing.advance(100)
    testing.drain()
    assert [returned(job) for job in jobs] == list(range(80))


@pytest.mark.parametrize(("error", "next_sizes"), [(djbus.Snooze, [4]), (djbus.Retry, [2, 2])])
def test_a_raised_delay_holds_for_all_items(does, error, next_sizes):
    does(raising(error(100)))
    enqueue(once, range(4))
    testing.drain()
    does(list)
    testing.advance(50)
    assert testing.drain() == 0
    testing.advance(100)
    testing.drain()
    assert [len(call) for call in calls[1:]] == next_sizes


@pytest.mark.parametrize(("value", "words"), [([], "a list of length 0"), ("ab", "of type str")])
def test_a_wrong_return_value_is_a_clear_error(does, value, words):
    does(lambda _: value)
    jobs = enqueue(once, range(2))
    with pytest.raises(BusError, match=f"{words} for a chunk of 2. A chunked task must return"):
        testing.drain()
    testing.drain(raise_errors=False)
    assert all(words in dead(job).message for job in jobs)


def test_an_item_that_cannot_be_read_fails_alone():
    broken, misfit, *good = enqueue(once, range(4))
    Job.objects.filter(pk=broken.id).update(payload="[[")
    Job.objects.filter(pk=misfit.id).update(payload="[[1, 2], {}]")
    testing.drain(raise_errors=False)
    assert calls == [[2, 3]]
    assert "JSONDecodeError" in dead(broken).error_class
    assert row(misfit).cause == "unknown_task"
    assert [returned(job) for job in good] == [2, 3]


def test_jobs_outlive_a_change_to_whether_their_task_is_chunked():
    older = plain.enqueue(item="older")
    Job.objects.update(task=once.module_path)
    newer = enqueue(once, "ab")
    Job.objects.exclude(pk=older.id).update(task=plain.module_path)
    testing.drain()
    assert calls == [["older"], ["a"], ["b"]]
    assert FinishedJob.objects.filter(outcome="succeeded").count() == 1 + len(newer)


def test_an_error_hides_the_secrets_of_every_item(does, caplog):
    def body(items):
        if len(items) > 2:
            raise ValueError(f"refused {items}")
        return [ValueError(f"refused {items}")] * len(items)

    does(body)
    enqueue(once, [{"password": f"hunter-{n}-{n * 7919}"} for n in range(4)])
    testing.drain(raise_errors=False)
    stored = str(list(FailedEvent.objects.values()))
    assert stored.count("refused") >= 8
    assert "refused" in caplog.text
    assert "hunter" not in stored + caplog.text


def test_statistics_share_the_run_time_among_the_items(does):
    does(lambda items: time.sleep(0.02) or [None] * 6 + [djbus.Abort(), KeyError()])
    first, *_ = enqueue(twice, range(8))
    testing.drain(raise_errors=False)
    first.refresh()
    took = (first.finished_at - first.started_at).total_seconds()
    assert took >= 0.02
    longest = DeadJob.objects.get().finished_at - first.started_at
    counted = Tally.objects.aggregate(jobs=Sum("jobs"), seconds=Sum("run_seconds"))
    assert counted["jobs"] == 8
    assert 0.02 <= counted["seconds"] < 2 * longest.total_seconds()


def test_atomic_chunk_commits_with_its_items_or_not_at_all(does):
    does(raising(KeyError(), if_any="bad"))
    enqueue(write, ["a", "bad", "b"])
    testing.drain(raise_errors=False)
    assert notes() == ["a", "b"]

    does(lambda items: [object() if item == "odd" else None for item in items])
    *_, odd = enqueue(write, ["c", "d", "odd"])
    testing.drain(raise_errors=False)
    assert dead(odd).cause == "unstorable_result"
    assert notes() == ["a", "b", "c", "d"]


@pytest.mark.django_db(transaction=True)
def test_returned_error_does_not_roll_back_an_atomic_chunk(does):
    def body(items):
        transaction.on_commit(lambda: calls.append(FinishedJob.objects.count()))
        return [KeyError(), "ok"]

    does(body)
    failed, good = enqueue(write, "ab")
    testing.drain(raise_errors=False)
    assert notes() == ["a", "b"]
    assert calls[-1] == 1
    assert (dead(failed).cause, returned(good)) == ("exhausted", "ok")


@pytest.mark.parametrize("outcome", [None, KeyError()])
def test_nothing_commits_if_any_item_is_fenced(does, outcome):
    def body(items):
        if len(calls) == 1:
            Job.objects.filter(pk=jobs[1].id).update(claim=F("claim") + 1)
            return [None, outcome, None]
        return None

    does(body)
    jobs = enqueue(write, "abc")
    testing.drain()
    assert calls == [list("abc")] * 2
    assert notes() == list("abc")
    assert not failures()


class Wrapping:
    @contextmanager
    def around_run(self, job):
        calls.append([one.id for one in job.chunk])
        yield


def test_middleware_and_current_job_describe_the_one_call(does, settings):
    settings.DJBUS = {"MIDDLEWARE": [f"{__name__}.Wrapping"]}
    does(lambda _: [[djbus.current_job().id, job.id] for job in djbus.current_job().chunk])
    jobs = enqueue(once, "ab")
    testing.drain()
    assert calls == [[job.id for job in jobs], ["a", "b"]]
    assert [returned(job) for job in jobs] == [[jobs[0].id, job.id] for job in jobs]


def test_a_step_is_refused(does):
    does(lambda _: djbus.current_job().chunk[1].step("one", calls.clear))
    jobs = enqueue(twice, "ab")
    with pytest.raises(StepError, match="A chunked task cannot take steps"):
        testing.drain()
    assert [dead(job).cause for job in jobs] == ["step_error"] * 2


def test_inline_gives_each_item_a_chunk_at_once():
    with testing.inline():
        assert [job.return_value for job in enqueue(once, "ab")] == ["a", "b"]
    assert calls == [["a"], ["b"]]


def test_immediate_backend_gives_a_chunk_of_one(does, settings):
    settings.TASKS = {
        "default": {"BACKEND": f"{compat.ImmediateBackend.__module__}.ImmediateBackend"}
    }
    assert [task.enqueue("a").return_value for task in (once, awaited)] == ["a", "a"]
    assert calls == [["a"]] * 2
    does(lambda _: [KeyError()])
    assert once.enqueue("b").errors[0].exception_class is KeyError
    does(lambda _: djbus.current_job().sleep("nap", 1))
    assert once.enqueue("c").errors[0].exception_class is StepError


@pytest.mark.django_db(transaction=True)
def test_burst_in_a_test_runs_a_chunk_that_is_not_full():
    enqueue(once, range(9))
    call_command("runbus", "--burst")
    assert calls == [list(range(8)), [8]]
