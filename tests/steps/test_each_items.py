"""`each` over a sequence whose items its function changes, and what it keeps of past pages."""

import pytest
from django.db import connection

from djbus import testing
from djbus.steps import backfill
from tests.project.models import Note
from tests.steps.tasks import enqueue, fail, notes
from tests.support.jobs import returned

pytestmark = [pytest.mark.django_db, pytest.mark.usefixtures("ledger")]


@pytest.fixture(autouse=True, params=[0, 30], ids=["resumed", "in one run"])
def stretch(request, monkeypatch):
    monkeypatch.setattr(backfill, "LONGEST_STRETCH", request.param)


def test_new_instances_may_be_saved():
    def job(job):
        return job.each(
            "save", [Note(text=one) for one in "abcde"], Note.objects.bulk_create, size=2
        )

    result = enqueue(job)
    testing.drain()
    assert (returned(result), notes()) == (5, list("abcde"))


@pytest.mark.parametrize("failures", [0, 1])
def test_dicts_may_be_changed_even_by_a_page_that_fails(failures):
    def save(page):
        for item in page:
            item["saved"] = Note.objects.create(text=item["text"]).pk
        fail("page", failures)

    def job(job):
        return job.each("save", [{"text": one} for one in "abcde"], save, size=2)

    result = enqueue(job, max_attempts=1)
    testing.drain()
    assert (returned(result), notes()) == (5, list("abcde"))


def test_queries_of_past_pages_are_not_kept_under_debug(settings):
    settings.DEBUG, kept = True, []

    def count(page):
        Note.objects.count()
        kept.append(len(connection.queries_log))

    enqueue(lambda job: job.each("walk", range(30), count, size=1))
    testing.drain()
    assert kept[-1] <= kept[1]
