"""No action happens twice, however often its request arrives."""

import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.db import connections
from django.db.models import F

from djbus.models import Activity, Job
from djbus.operations import activity
from tests.dashboard import rows
from tests.dashboard.visitor import EVERYTHING, Visitor, staff


def again(visitor):
    rows.job("succeeded")
    page = visitor.open("/bus/jobs/")
    return page.button("enqueue_again", "job="), page.one("input", name="once")["value"]


def age_activity():
    Activity.objects.update(at=F("at") - timedelta(minutes=5))


def test_repeat_of_a_press_reports_the_first_and_a_new_press_acts(ana):
    url, once = again(ana)
    ana.press(url, once=once)
    age_activity()

    assert "not done twice. Enqueued again" in ana.press(url, once=once).text
    assert Job.objects.count() == Activity.objects.count() == 1

    ana.press(url, once=ana.open("/bus/jobs/").one("input", name="once")["value"])
    assert Job.objects.count() == 2


def test_answer_that_is_sent_twice_acts_once(ana):
    jobs = rows.jobs(2, "succeeded")
    question = ana.press(ana.open("/bus/jobs/").button("enqueue_again", "selected"), id=jobs)
    for _ in range(2):
        ana.answer(question)
        age_activity()

    assert Job.objects.count() == 2


def test_post_without_a_token_is_a_repeat_only_straight_after(ana):
    url, _ = again(ana)
    ana.press(url)
    Activity.objects.update(at=F("at") + timedelta(minutes=1))
    ana.press(url)
    assert Job.objects.count() == 1

    age_activity()
    ana.press(url)
    assert Job.objects.count() == 2


@pytest.mark.django_db(transaction=True)
def test_of_two_requests_that_both_did_the_work_one_is_rolled_back(monkeypatch):
    ana = staff(*EVERYTHING)
    url, once = again(ana)
    both, record = threading.Barrier(2, timeout=60), activity.record

    def record_together(*args, **facts):
        both.wait()
        return record(*args, **facts)

    def press(visitor):
        try:
            return visitor.press(url, once=once).text
        finally:
            connections.close_all()

    monkeypatch.setattr(activity, "record", record_together)
    with ThreadPoolExecutor() as pool:
        reports = list(pool.map(press, [ana, Visitor(ana.user)]))

    assert Job.objects.count() == Activity.objects.count() == 1
    assert sorted("not done twice" in one for one in reports) == [False, True]
