"""`each`: every row once, whatever comes between the pages."""

import pytest
from django.contrib.auth.models import Group, User
from django.contrib.sessions.models import Session
from django.db.models import Count, Value, Window
from django.db.models.functions import Concat, RowNumber
from django.utils import timezone

import djbus
from djbus import testing
from djbus.exceptions import StepError
from djbus.models import Dependency, FinishedJob, Step
from djbus.steps import backfill
from tests.project.models import Note
from tests.steps.tasks import enqueue, fail, notes
from tests.support.jobs import dead, returned, row

pytestmark = [pytest.mark.django_db, pytest.mark.usefixtures("ledger")]


@pytest.fixture
def ten():
    return [one.pk for one in Note.objects.bulk_create(Note(text="") for _ in range(10))]


@pytest.fixture
def yields_after_each_page(monkeypatch):
    monkeypatch.setattr(backfill, "LONGEST_STRETCH", 0)


def mark(page):
    Note.objects.filter(pk__in=[one.pk for one in page]).update(text=Concat("text", Value("x")))


def walked(rows, **options):
    pages = []
    result = enqueue(lambda job: job.each("walk", rows, pages.append, **options))
    testing.drain()
    assert returned(result) == sum(map(len, pages))
    return pages


def test_rows_may_leave_the_filter_and_other_jobs_get_the_thread(ten, yields_after_each_page):
    result = enqueue(lambda job: job.each("walk", Note.objects.filter(text=""), mark, size=3))
    assert testing.drain() == 4
    assert (returned(result), notes()) == (10, ["x"] * 10)


def test_any_primary_key_is_walked_in_order(yields_after_each_page):
    keys = ["a'b", "b", "c\\", "d"]
    Session.objects.bulk_create(Session(key, "", timezone.now()) for key in reversed(keys))
    pairs = [(1, 0), (1, 1), (1, 2), (2, 0)]
    Dependency.objects.bulk_create(Dependency(job_id=-j, rank=r, needs=0) for j, r in pairs)

    sessions = walked(Session.objects.order_by("expire_date").reverse(), size=3)
    assert [[one.pk for one in page] for page in sessions] == [keys[:3], keys[3:]]
    composite = walked(Dependency.objects, size=2)
    assert [one.pk for page in composite for one in page] == [(-2, 0), (-1, 0), (-1, 1), (-1, 2)]


def test_join_gives_each_row_once():
    groups = Group.objects.bulk_create(Group(name=name) for name in "abc")
    users = User.objects.bulk_create(User(username=name) for name in "xyz")
    for user in users:
        user.groups.set(groups)

    pages = walked(User.objects.filter(groups__in=groups), size=4)
    assert [user for page in pages for user in page] == users


def test_values_and_sequences_are_walked(ten):
    assert walked(Note.objects.values_list("text", flat=True), size=6) == [[""] * 6, [""] * 4]
    assert walked(Note.objects.annotate(n=Count("text")).values("n")) == [[{"n": 1}] * 10]
    assert walked(range(5), size=2) == [[0, 1], [2, 3], [4]]
    assert walked(Note.objects.none()) == walked([]) == []


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        (lambda: Note.objects.all()[:5], "is sliced"),
        (lambda: Note.objects.union(Note.objects.all()), "union"),
        (lambda: Note.objects.distinct("text"), "distinct"),
        (lambda: Note.objects.values("text").annotate(Count("id")), "groups its rows"),
        (lambda: Note.objects.annotate(n=Window(RowNumber(), order_by="id")), "window"),
        (lambda: Note.objects.iterator(), "the generator"),
        (lambda: {1, 2}, "the set"),
        (lambda: "text", "the str"),
    ],
)
def test_what_cannot_be_walked_is_refused_by_name(rows, words):
    enqueue(lambda job: job.each("walk", rows(), print))
    with pytest.raises(StepError, match=words):
        testing.drain()


def test_sequence_that_shifts_is_refused_rather_than_partly_skipped(ten, yields_after_each_page):
    enqueue(lambda job: job.each("walk", list(Note.objects.filter(text="")), mark, size=3))
    with pytest.raises(StepError, match="has changed since its first 3 items"):
        testing.drain()


def test_error_just_after_resuming_keeps_the_cursor_and_the_size_may_change(ten, ledger):
    def handle(page):
        mark(page)
        if page[0].pk == ten[3]:
            fail("page", times=2)

    def job(job):
        return job.each("walk", Note.objects.all(), handle, size=3 + len(ledger.starts()))

    result = enqueue(job, max_attempts=9)
    testing.drain(scheduled=True, raise_errors=False)

    assert (returned(result), notes()) == (10, ["x"] * 10)


@pytest.mark.parametrize("max_attempts", [1, 5])
def test_job_dies_naming_the_bad_row_which_can_be_skipped(ten, max_attempts):
    def handle(page):
        mark(page)
        if ten[6] in [one.pk for one in page]:
            raise ValueError("bad row")

    result = enqueue(
        lambda job: job.each("walk", Note.objects.all(), handle, size=4), max_attempts=max_attempts
    )
    testing.drain(scheduled=True, raise_errors=False)
    assert dead(result).message == f"bad row (at project.Note {ten[6]})"
    assert notes() == ["x"] * 6 + [""] * 4

    djbus.redrive(result, skip_row=True)
    testing.drain()
    assert (returned(result), notes()) == (9, ["x"] * 6 + [""] + ["x"] * 3)


def test_walk_stops_between_pages_for_a_pause_and_a_cancel(ten):
    orders = [
        lambda job: djbus.pause(task="tests.steps.tasks.scripted"),
        lambda job: djbus.cancel(job.id),
    ]

    def job(job):
        job.each("walk", Note.objects.all(), lambda page: [mark(page), orders.pop(0)(job)], size=2)

    result = enqueue(job)
    testing.drain()
    assert (Step.objects.get().detail["done"], Step.objects.get().detail["total"]) == (2, 10)
    djbus.resume(task="tests.steps.tasks.scripted")
    testing.drain()

    assert FinishedJob.objects.get(pk=result.id).outcome == "cancelled"
    assert notes().count("x") == 4


def test_long_pause_between_pages_gives_up_the_thread(ten):
    result = enqueue(lambda job: job.each("walk", Note.objects.all(), mark, size=6, pause="1m"))
    testing.drain()
    assert (row(result).cause, notes().count("x")) == ("sleeping", 6)
    testing.advance(60)
    testing.drain()
    assert returned(result) == 10
