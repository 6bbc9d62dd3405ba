"""`bus enqueue`, and what it and `bus publish` leave under Activity."""

import getpass
import io
from datetime import UTC, datetime

import pytest
from django.core.management import call_command

from djbus.models import Activity, Job
from tests.cli.console import bus, data
from tests.manual.tasks import Parcel, Size
from tests.manual.test_forms import SECRET, call
from tests.project.models import Note

pytestmark = pytest.mark.django_db


@pytest.mark.parametrize(
    "words",
    [
        ["tests.manual.tasks.tidy_up", "days=1200", "dry_run=no"],
        ["Tidy-Up", "1,200", "False"],
        ["tasks.tidy_up", "--arg", "DAYS = 1200", "--arg", "dry-run=0"],
        ["tidy_up", "--args", "[1200]", "--kwargs", '{"dry_run": false}'],
    ],
)
def test_each_way_to_give_arguments_makes_the_same_job(words):
    [done] = data("enqueue", *words)["done"]
    assert call() == ([], {"days": 1200, "dry_run": False})
    assert done["text"] == f"Started `tests.manual.tasks.tidy_up` as job {Job.objects.get().id}."


@pytest.mark.parametrize("parcel", ["parcel.size=very big", 'parcel={"size": 2}'])
def test_a_dataclass_is_given_whole_or_by_its_fields(parcel):
    note = Note.objects.create()
    others = ["price=1", "at=now", "anything=x", "ids=1"]
    data("enqueue", "manual.tasks.ship", str(note.pk), parcel, *others)
    assert (call()[1]["note"], call()[1]["parcel"]) == (note, Parcel(Size.VERY_BIG))


def test_further_values_go_to_args_and_kwargs():
    data("enqueue", "manual.tasks.once", "1", "2", "3", "4", "colour=red")
    assert call() == ([1, 2, 3, 4], {"colour": "red"})


def test_any_task_can_be_placed_and_a_guess_at_one_that_is_not_manual_is_confirmed():
    assert "pass --yes" in bus("enqueue", "manual.tasks.plain", "1").err
    flags = ["--queue", "slow", "--priority", "5", "--at", "2099-03-09T14:00Z"]
    data("enqueue", "tests.manual.tasks.plain", "1", *flags)
    job = Job.objects.get()
    assert (job.queue, job.priority, job.state) == ("slow", 5, "scheduled")
    assert job.run_at == datetime(2099, 3, 9, 14, tzinfo=UTC)


@pytest.mark.parametrize(
    ("words", "code", "message"),
    [
        (["tidy_upp"], 1, "Did you mean 'tidy_up'?"),
        (["tidy_up", "days=x"], 2, "days: Enter a whole number"),
        (["tidy_up", "dais=1"], 2, "takes days, dry_run."),
        (["tidy_up", "1", "days=2"], 2, "days is given twice."),
        (["tidy_up", "1", "no", "3"], 2, "too many values"),
        (["tidy_up", "--kwargs", "[]"], 2, "must be a JSON object"),
        (["tidy_up", "--delay", "soon"], 2, "--delay must be"),
        (["manual.tasks.sync", "1"], 2, "api_token: This needs a value."),
        (["manual.tasks.sync", "1", "x", f"pin={SECRET}"], 2, "pin: Enter a whole number"),
    ],
)
def test_a_mistake_is_named_and_makes_no_job(words, code, message):
    outcome = bus("enqueue", *words)
    assert (outcome.code, message in outcome.err) == (code, True), outcome.err
    assert SECRET not in outcome.err
    assert not Job.objects.exists()


def test_a_secret_need_not_be_on_the_command_line_and_is_not_on_record(monkeypatch):
    monkeypatch.setattr(getpass, "getpass", lambda prompt: SECRET)
    assert bus("enqueue", "manual.tasks.sync", "1", typing="").code == 0
    piped = io.StringIO(f'{{"api_token": "{SECRET}"}}')
    words = ("enqueue", "manual.tasks.sync", "1", "--kwargs", "-")
    call_command("bus", *words, stdin=piped, stdout=io.StringIO())
    data("publish", "shop.synced", "--payload", f'{{"token": "{SECRET}"}}', "--yes")

    assert Job.objects.filter(payload__contains=SECRET).count() == 2
    assert sorted(one.action for one in Activity.objects.all()) == ["publish", "start", "start"]
    assert SECRET not in str(list(Activity.objects.values()))
