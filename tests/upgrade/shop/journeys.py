"""Jobs that take steps. The new release starts them, and the old one shows and wakes them."""

import time
from io import StringIO

from django.conf import settings
from django.contrib.auth.models import User
from django.core.management import call_command
from django.db.models import Q
from django.test import RequestFactory
from django.urls import resolve
from ledger import Ledger
from shop import tasks
from shop.work import TYPED, expect, meet_old_workers

import djbus
from djbus.models import Job, PublishedEvent

PAGES = ("", "jobs/", "jobs/?state=scheduled", "jobs/?state=blocked", "queues/", "events/")


def start():
    """Leave one job at each kind of wait."""
    meet_old_workers()
    for name in ("charged", "page 0", "page 2", "page 4", "rested", "child"):
        expect(f"journey {name}")
    expect("journey approved", TYPED)
    expect("journey called")
    jobs = {task.name: task.enqueue().id for task in (tasks.travel, tasks.rest, tasks.delegate)}
    waiting = Job.objects.filter(
        Q(id=jobs["travel"], state="scheduled", cause="waiting_for_event")
        | Q(id=jobs["rest"], state="scheduled", cause="sleeping")
        | Q(id=jobs["delegate"], state="blocked")
    )
    hurry(jobs, until=lambda: waiting.count() == len(jobs))
    child = Job.objects.get(facts__parent=int(jobs["delegate"]))
    Ledger().record("waiting", "journeys", jobs=jobs, child=child.id)
    Ledger().release("journeys")


def attend():
    """Be the old web process and its operator: look at each job, end its wait, and look again."""
    Ledger().hold("journeys")
    [entry] = Ledger().entries("waiting", "journeys")
    jobs, child = entry.jobs, entry.child
    look_at(jobs)
    djbus.publish("journey.approved", TYPED)
    djbus.run_now(jobs["rest"])
    djbus.run_now(child)
    hurry(jobs, until=lambda: not Job.objects.filter(id__in=jobs.values()).exists())
    look_at(jobs)
    assert "journey.approved" in page(
        f"events/{PublishedEvent.objects.get(topic='journey.approved').id}/"
    )


def hurry(jobs, until):
    """An old worker puts off a job whose task it lacks, for longer than the test should wait."""
    put_off = Job.objects.filter(id__in=jobs.values(), state="scheduled", cause="unknown_task")
    while not until():
        for job in put_off.all():
            djbus.run_now(job.id)
        time.sleep(0.05)


def look_at(jobs):
    assert settings.RELEASE == "old"
    for path in PAGES:
        page(path)
    for name, job in jobs.items():
        assert f"shop.tasks.{name}" in page(f"jobs/{job}/")
        assert f"shop.tasks.{name}" in bus("show", job)
        assert bus("why", job)
    assert bus("jobs", "--json")
    assert bus("queues")


def page(path):
    request = RequestFactory().get(f"/bus/{path}")
    request.user = User(is_staff=True, is_superuser=True)
    view, args, kwargs = resolve(request.path)
    response = view(request, *args, **kwargs)
    assert response.status_code == 200, path
    return (response.render() if hasattr(response, "render") else response).text


def bus(*arguments):
    call_command("bus", *arguments, stdout=(output := StringIO()))
    return output.getvalue()
