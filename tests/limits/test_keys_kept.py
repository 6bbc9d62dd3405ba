"""A job keeps its limits wherever it goes, and new arguments bring new keys."""

import json
import pickle

import pytest

import djbus
from djbus import Concurrency, Ordered, RateLimit, Unique, testing
from djbus.exceptions import PayloadError
from djbus.models import DeadJob, Job
from djbus.operations import bulk, edits

pytestmark = pytest.mark.django_db


@djbus.task(
    max_attempts=1,
    labels={"order": "{order}"},
    unique=Unique(lambda order: order),
    concurrency=Concurrency(lambda order: order, "{labels[order]}"),
    rate_limit=RateLimit(100, key="{order}"),
    ordered=Ordered("{order}"),
)
def pay(order, works=False):
    assert works


class Tenant:
    def on_enqueue(self, job):
        job.labels["tenant"] = "acme"


def doubled(order):
    return order * 2


changed = pay.using(
    unique=False, rate_limit=RateLimit(doubled, 60, doubled), ordered=Ordered("all", "skip")
)


def keys(job):
    found = Job.objects.get(pk=job).limits or {}
    kinds = ("unique", "concurrency", "rate", "order")
    return [found[kind].partition(":")[2] if kind in found else None for kind in kinds]


def dead(task, *args):
    result = task.enqueue(*args)
    testing.drain(raise_errors=False)
    return int(result.id)


def edit(job, **kwargs):
    payload = edits.with_keys(job, edits.read_arguments(json.dumps({"kwargs": kwargs})))
    bulk.apply("edit", [[job]], "ann", payload=payload)


def test_using_changes_and_removes_limits_for_one_job_or_many():
    bare = pay.using(unique=False, concurrency=False, rate_limit=False, ordered=False)
    tasks = [pay, changed, bare, changed.using(priority=1, ordered=None)]
    expected = [["7"] * 4, [None, "7", "14", "all"], [None] * 4, [None, "7", "14", "all"]]

    assert [keys(task.enqueue(7).id) for task in tasks] == expected
    assert list(map(keys, djbus.enqueue_many(djbus.job(task, 7) for task in tasks))) == expected
    assert list(map(keys, djbus.enqueue_many(djbus.job(t, 7) for t in tasks[1:]))) == expected[1:]


@pytest.mark.parametrize("task", [pay, changed, pay.using(priority=3)])
def test_task_of_a_result_has_the_same_limits_after_a_lookup_and_pickling(task):
    result = task.enqueue(7)
    original = keys(result.id)
    djbus.cancel(result)

    for copy in (result, pay.get_result(result.id)):
        again = pickle.loads(pickle.dumps(copy)).task.enqueue(7)
        assert keys(again.id) == original
        djbus.cancel(again)


def test_task_of_a_result_equals_the_one_that_was_enqueued():
    task = pay.using(unique=False, concurrency=Concurrency(3, "{order}", "discard"))

    assert pay.get_result(task.enqueue(7).id).task == task


def test_redriven_job_keeps_its_keys_even_from_a_lambda():
    job = dead(changed.using(ordered=Ordered(lambda order: -order)), 7)
    djbus.redrive(job)

    assert keys(job) == [None, "7", "14", "-7"]


@pytest.mark.parametrize(
    ("task", "expected"), [(pay, ["8"] * 4), (changed, [None, "8", "16", "all"])]
)
def test_edited_job_has_the_keys_and_sizes_of_its_new_arguments(task, expected):
    job = dead(task, 7)
    edit(job, order=8)

    assert (keys(job), Job.objects.get().limits["size"]) == (expected, 8)


def test_edited_job_keeps_the_labels_that_middleware_gave_it(settings):
    settings.DJBUS = {"MIDDLEWARE": f"{__name__}.Tenant"}
    job = dead(pay.using(ordered=Ordered("{labels[tenant]}:{order}")), 7)
    settings.DJBUS = {}
    edit(job, order=8)

    assert (keys(job)[3], Job.objects.get().labels) == ("acme:8", {"tenant": "acme", "order": "8"})


def test_edit_frees_the_ordered_key_that_the_job_held():
    job = dead(pay, 7)
    pay.enqueue(7, works=True)
    assert testing.drain() == 0

    edit(job, order=8, works=True)
    assert testing.drain() == 2


@pytest.mark.parametrize(
    ("task", "kwargs", "message"),
    [
        (pay, {"order": "eight"}, "must be a whole number"),
        (pay, {"odrer": 8}, "missing a required argument"),
        (pay.using(unique=Unique(lambda order: 1)), {"order": 8}, "cannot be imported"),
    ],
)
def test_edit_whose_keys_cannot_be_computed_is_refused(task, kwargs, message):
    job = dead(task, 7)

    with pytest.raises(PayloadError, match=message):
        edit(job, **kwargs)
    assert DeadJob.objects.count() == 1


class Shop:
    user = "ana"

    def on_enqueue(self, job):
        job.labels.update(shop=job.kwargs["order"] // 1000, user=self.user)


def test_edited_job_without_limits_gets_the_labels_of_its_arguments(settings, monkeypatch):
    settings.DJBUS = {"MIDDLEWARE": f"{__name__}.Shop"}
    unlimited = pay.using(unique=False, concurrency=False, rate_limit=False, ordered=False)
    job = int(unlimited.enqueue(order=17).id)
    testing.drain(raise_errors=False)
    monkeypatch.setattr(Shop, "user", "the operator")
    edit(job, order=9017)

    assert Job.objects.get().labels == {"order": "9017", "shop": "9", "user": "ana"}
