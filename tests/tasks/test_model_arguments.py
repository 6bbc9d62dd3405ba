"""A saved model instance is stored as its key, and read afresh when its job runs."""

import pickle
from contextlib import contextmanager
from datetime import date

import pytest
from django.contrib.auth.models import Group
from django.core.exceptions import ObjectDoesNotExist
from django.db import connection, models
from django.test.utils import CaptureQueriesContext
from django.utils.functional import SimpleLazyObject

import djbus
from djbus import signals, testing
from djbus.exceptions import PayloadError, RowDeleted
from djbus.models import DeadJob, Job
from tests.project.models import Note
from tests.tasks.framework import IMMEDIATE
from tests.tasks.samples import async_echo, echo, run
from tests.tasks.shapes import Colour, Parcel, Size

pytestmark = pytest.mark.django_db


@djbus.task
def read(notes):
    return [(type(note).__name__, note.text) for note in notes]


@djbus.task(atomic=True, takes_context=True, labels={"note": "{note.pk}"})
def read_one(context, note):
    return note.text


@djbus.task(chunk=djbus.Chunk(3))
def read_chunk(notes):
    return [(note.text, len(notes)) for note in notes]


@djbus.task
def read_earlier():
    return [note.text for note in djbus.current_job().results()]


def write():
    return Note.objects.create(text="first"), Colour.RED


@djbus.task
async def read_step():
    job = djbus.current_job()
    note, colour = await job.astep("write", write)
    await job.asleep("rest", 60)
    return note.text, colour


class Tenancy:
    def around_run(self, job):
        Note.objects.update(text="of the tenant")
        yield


def make(*texts):
    return [Note.objects.create(text=text) for text in texts]


@contextmanager
def reads(count):
    with CaptureQueriesContext(connection) as queries:
        yield
    assert sum('FROM "project_note"' in query["sql"] for query in queries) == count


@pytest.fixture
def define():
    """Declare models that last for one test."""
    registry, before = Note._meta.apps, dict(Note._meta.apps.all_models["project"])

    def define(name, base=models.Model, meta=(), **fields):
        options = type("Meta", (), {"app_label": "project", **dict(meta)})
        model = type(name, (base,), {"__module__": __name__, "Meta": options, **fields})
        if not model._meta.proxy:
            with connection.schema_editor() as editor:
                editor.create_model(model)
        return model

    yield define
    for name in registry.all_models["project"].keys() - before.keys():
        del registry.all_models["project"][name]
    registry.clear_cache()


def test_rows_are_read_as_the_job_runs_in_one_query():
    notes = make("a", "b", "c")
    with reads(0):
        result = read.enqueue([SimpleLazyObject(lambda: notes[0]), *notes[1:]])
        assert result.args == [notes] == pickle.loads(pickle.dumps(result.args))
        assert notes == result.args[0]
        assert repr(result.args[0][0]) == f"<project.Note {notes[0].pk}>"
    Note.objects.update(text="later")
    with reads(1):
        run(result)

    assert result.return_value == [("Note", "later")] * 3
    assert result.args[0][0].text == "later"


def test_rows_are_read_after_middleware(settings):
    settings.DJBUS = {"MIDDLEWARE": [f"{__name__}.Tenancy"]}
    [note] = make("a")
    result = read_one.enqueue(note)

    assert Job.objects.get().labels == {"note": str(note.pk)}
    assert run(result).return_value == "of the tenant"


def test_any_primary_key_and_a_proxy_whose_manager_hides_the_row(define):
    class Nothing(models.Manager):
        def get_queryset(self):
            return super().get_queryset().none()

    key = models.CompositePrimaryKey("day", "number")
    shift = define("Shift", pk=key, day=models.DateField(), number=models.IntegerField())
    rate = define("Rate", id=models.DecimalField(primary_key=True, max_digits=4, decimal_places=2))
    hidden = define("Hidden", Note, {"proxy": True}, objects=Nothing())
    shift.objects.create(day=date(2026, 1, 2), number=2)
    sent = [
        shift.objects.create(day="2026-01-02", number=1),
        rate.objects.create(id="1.5"),
        hidden._base_manager.create(text="a"),
    ]
    returned = run(echo.enqueue(sent)).return_value

    assert [one.__class__ for one in returned] == [shift, rate, hidden]
    assert [one.pk for one in returned] == [(date(2026, 1, 2), 1), 1.5, sent[2].pk]


def test_unsaved_and_deleted_instances_and_querysets_are_refused():
    [gone] = make("a")
    gone.delete()
    for value, words in [
        (Note(pk=1), "an unsaved Note"),
        (gone, "a deleted Note"),
        (Note.objects.all(), "a QuerySet of Note"),
    ]:
        with reads(0), pytest.raises(PayloadError, match=f"argument 'value' is {words}"):
            echo.enqueue(value)


@pytest.mark.parametrize("task", [echo, async_echo])
def test_job_whose_row_is_gone_is_dead_at_once_and_says_which(task):
    [note], heard = make("a"), []
    name, result = f"project.Note {note.pk}", task.enqueue(Parcel(Size.BIG, note))
    Note.objects.all().delete()

    def hear(task_result, error, **facts):
        heard.extend([str(task_result.args[0].content), error])

    signals.job_died.connect(hear)
    try:
        run(result)
    finally:
        signals.job_died.disconnect(hear)

    assert (DeadJob.objects.get().cause, result.attempts) == ("row_deleted", 1)
    assert f"{name} does not exist" in str(djbus.why(result))
    assert (result.args[0].content, result.errors[0].exception_class) == (note, RowDeleted)
    assert heard[0] == name
    assert isinstance(heard[1], Note.DoesNotExist)
    assert not isinstance(heard[1], Group.DoesNotExist)


def test_discard_on_covers_a_row_that_is_gone():
    result = echo.using(discard_on=ObjectDoesNotExist).enqueue(*make("a"))
    Note.objects.all().delete()

    assert djbus.why(run(result)).code == "discarded"


def test_outage_as_the_rows_are_read_spends_no_attempt():
    def out_of_connections(execute, sql, params, many, context):
        if 'FROM "project_note"' in sql:
            sql, params = "DO $$ BEGIN RAISE too_many_connections; END $$", None
        return execute(sql, params, many, context)

    result = read_one.using(max_attempts=1).enqueue(*make("a"))
    with connection.execute_wrapper(out_of_connections):
        assert run(result).attempts == 0

    assert run(result, scheduled=True).return_value == "a"


def test_chunk_reads_its_rows_together_and_loses_only_the_item_that_is_gone():
    first, gone, last = (read_chunk.enqueue(note) for note in make("a", "b", "c"))
    Note.objects.filter(text="b").delete()
    with reads(1):
        testing.drain(raise_errors=False)

    assert [run(one).return_value for one in (first, last)] == [("a", 2), ("c", 2)]
    assert str(DeadJob.objects.get(cause="row_deleted").id) == gone.id


def test_results_of_steps_and_of_earlier_jobs_are_read_afresh():
    stepped = run(read_step.enqueue())
    earlier = [run(echo.enqueue(note)) for note in make("a", "b")]
    Note.objects.update(text="later")
    with reads(1):
        assert run(read_earlier.using(after=earlier).enqueue()).return_value == ["later"] * 2

    assert repr(run(stepped, scheduled=True).return_value) == repr(("later", Colour.RED))


def test_schedule_keeps_the_key_of_its_row():
    djbus.schedule("reading", djbus.job(read_one, *make("a")), "1h")
    Note.objects.update(text="later")
    testing.advance("1h")
    [result] = testing.enqueued(read_one)

    assert run(result).return_value == "later"


def test_worker_reads_rows_off_its_event_loop(runbus):
    kept, gone = make("a", "b")
    jobs = [task.enqueue(Parcel(Size.BIG, kept)) for task in (echo, async_echo)]
    doomed = async_echo.enqueue(gone)
    gone.delete()
    runbus("--only", "workers", DJBUS={"WORKERS": {"loop": {"coroutines": 4, "threads": 1}}})

    assert [djbus.wait(job, 60).return_value for job in jobs] == [Parcel(Size.BIG, kept)] * 2
    assert djbus.wait(doomed, 60).errors[0].exception_class is RowDeleted


def test_immediate_backend_reads_the_row_too(settings):
    settings.TASKS = {"default": {"BACKEND": IMMEDIATE}}
    [note] = make("a")
    note.text = "never saved"

    assert read.enqueue([note]).return_value == [("Note", "a")]
