"""A unique job that comes back, by a retry, a rescue or an operator, and finds its key held."""

import json

import pytest

import djbus
from djbus import Unique, signals, testing
from djbus.exceptions import DuplicateJob
from djbus.insight import activity
from djbus.models import DeadJob, Job
from djbus.operations import bulk, edits
from tests.tasks.listening import listening

pytestmark = pytest.mark.django_db


@djbus.task(unique=Unique("doc:{doc}"), max_attempts=1)
def dies(doc):
    raise ConnectionError


@djbus.task(unique=Unique("doc:{doc}", until="started"), max_attempts=2)
def refresh(doc, first=False):
    if first and djbus.current_job().attempt == 1:
        refresh.using(delay=3600).enqueue(doc)
        raise ConnectionError


def dead(doc, task=dies):
    result = task.enqueue(doc)
    testing.drain(raise_errors=False)
    return int(result.id)


def test_retried_job_and_its_duplicate_both_run_and_the_duplicate_holds_the_key():
    first = refresh.enqueue(1, first=True)
    testing.drain(raise_errors=False)
    retrying, holder = testing.enqueued()

    assert (retrying.id, refresh.enqueue(1).id) == (first.id, holder.id)
    assert testing.drain(scheduled=True) == 2


@pytest.mark.parametrize("until", ["finished", "started"])
def test_redrive_that_finds_its_key_held_keeps_the_dead_job_and_says_why(until):
    task = dies.using(unique=Unique("doc:{doc}", until))
    job = dead(1, task)
    holder = task.enqueue(1)

    with listening(signals.job_redriven) as received, pytest.raises(DuplicateJob) as caught:
        djbus.redrive(job)
    assert f"Job {job} stays dead: job {holder.id} holds" in str(caught.value)
    assert (caught.value.job_id, caught.value.key, received) == (holder.id, "doc:1", [])
    assert djbus.why(job).code == "dead"

    djbus.cancel(holder)
    djbus.redrive(job)
    assert task.enqueue(1).id == str(job)


def test_bulk_redrive_passes_over_only_the_jobs_whose_keys_are_held():
    held, last, older, newer, first = (dead(doc) for doc in (1, 9, 5, 5, 2))
    holder = dies.enqueue(1)

    entry = bulk.apply("redrive", [[held, last], [older, newer, first]], "ann")

    assert sorted(DeadJob.objects.values_list("id", flat=True)) == [held, newer]
    in_line = Job.objects.order_by("position").values_list("id", flat=True)
    assert list(in_line) == [int(holder.id), last, older, first]
    entry.refresh_from_db()
    assert str(activity.describe(entry)) == (
        "Redrove 3 jobs. 2 jobs stayed dead, as others hold their unique keys: "
        f"job {holder.id} that of {held}."
    )


def test_edit_meets_the_holder_of_the_key_of_its_new_arguments():
    job, holders = dead(1), [dies.enqueue(1), dies.enqueue(2)]

    def edit(doc):
        payload = edits.with_keys(job, edits.read_arguments(json.dumps({"args": [doc]})))
        return str(activity.describe(bulk.apply("edit", [[job]], "ann", payload=payload)))

    assert edit(2) == f"Job {job} stayed dead, as job {holders[1].id} holds its unique key."
    assert dies.get_result(str(job)).args == [1]
    assert "redrove it" in edit(3)
    assert dies.enqueue(3).id == str(job)


def test_finished_job_is_enqueued_again_only_if_its_key_is_free():
    finished = []
    for doc in (1, 3, 2, 2):
        finished.append(int(refresh.enqueue(doc).id))
        testing.drain()
    refresh.enqueue(1)

    assert bulk.apply("enqueue_again", [finished], "ann").facts["count"] == 2
    assert [result.args for result in testing.enqueued()] == [[1], [3], [2]]
    assert refresh.enqueue(3).duplicate
