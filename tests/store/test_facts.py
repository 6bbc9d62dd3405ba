"""`Job.facts` keeps what a later release puts there, whatever this release does to the job."""

import json

import pytest

from djbus.db import Call
from djbus.db.caller import Caller
from djbus.models import DeadJob, FinishedJob, Job
from djbus.store import facts, inserts, moves, records
from djbus.store.rows import JobRow, Template
from tests.limits.desk import Desk

pytestmark = pytest.mark.django_db

LATER = {"from_a_later_release": {"steps": [1, "é"]}}
SHARED = {"origin": {"deploy": "migrate"}, "about": {"batch": 7}, "trace": {"traceparent": "00-a"}}
ROW = JobRow(
    Template("a.task", "default", 0, 5, None, '{"timeout": 9}', None, None), "[[],{}]", None
)


def enqueue(known=LATER):
    return inserts.insert(Caller(), ROW.with_facts(known)).id


def replace(job):
    assert Caller().run(Call("replace_job", [job, json.dumps(ROW.as_json())])) != [[]]


def assert_kept(model, job):
    assert model.objects.get(pk=job).facts == LATER
    assert json.loads(records.find(Caller(), job).facts) == LATER


def test_unknown_fact_is_claimed_and_survives_a_retry_and_success():
    job, worker = enqueue(), Desk()
    [first] = worker.claim()
    assert_kept(Job, job)

    [second] = worker.fail(first)
    worker.finish(second)

    assert json.loads(first.facts) == json.loads(second.facts) == LATER
    assert_kept(FinishedJob, job)


@pytest.mark.parametrize(
    ("move", "model"),
    [
        (lambda job: moves.redrive(Caller(), [job]), Job),
        (replace, Job),
        (
            lambda job: moves.drop(Caller(), [job], "discarded", None, dead=True, waiting=False),
            FinishedJob,
        ),
    ],
    ids=["redrive", "replace", "discard"],
)
def test_unknown_fact_survives_death_and_what_an_operator_then_does(move, model):
    job, worker = enqueue(), Desk()
    worker.bury(*worker.claim())
    assert_kept(DeadJob, job)

    move(job)

    assert_kept(model, job)


def test_unknown_fact_survives_the_replacement_of_a_waiting_job():
    job = enqueue()

    replace(job)

    assert_kept(Job, job)


def test_copy_has_every_fact_but_the_origin():
    job, worker = enqueue(LATER | SHARED), Desk()
    worker.finish(*worker.claim())

    [copy] = Job.objects.filter(pk__in=moves.copy(Caller(), [job]))

    kept = {"about": SHARED["about"], "trace": SHARED["trace"]}
    assert copy.facts == LATER | kept
    assert json.loads(copy.overrides) == {"timeout": 9} | kept


@pytest.mark.parametrize(
    "insert",
    [
        inserts.insert,
        lambda caller, row: inserts.insert_many(caller, [row])(),
        lambda caller, row: inserts.insert_each(caller, [row]),
    ],
    ids=["one", "many", "each"],
)
def test_facts_that_the_first_release_reads_are_stored_in_overrides_too(insert):
    insert(Caller(), ROW.with_facts(LATER | SHARED))

    job = Job.objects.get()
    assert job.facts == LATER | SHARED
    assert json.loads(job.overrides) == {"timeout": 9} | SHARED
    assert facts.separate(job.overrides, json.dumps(job.facts)) == ('{"timeout": 9}', job.facts)
    # The first release drops `facts` as it moves a job.
    assert facts.separate(job.overrides, None) == ('{"timeout": 9}', SHARED)
    # It leaves `facts` behind as it gives a unique job the options of a later call.
    assert facts.separate(None, json.dumps(job.facts)) == (None, LATER)
