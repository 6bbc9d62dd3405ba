"""Starting and scheduling from the dashboard."""

import json
import sys
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest
from django.utils import timezone

import djbus
from djbus.db.caller import Caller
from djbus.models import Activity, Job, RecurringTask
from djbus.runtime import manifest
from djbus.tasks import catalogue
from djbus.tasks.serialization import codec
from tests.dashboard import entry_rows
from tests.dashboard.conftest import ana, no_own_subscribers  # noqa: F401
from tests.dashboard.visitor import staff
from tests.manual import tasks
from tests.manual.tasks import Parcel, Post, Size
from tests.project.models import Note

pytestmark = pytest.mark.django_db
SECRET = "tok-9f8e7d6c5b4a"


@pytest.fixture
def operator(ana):  # noqa: F811
    return ana


def url(action, task):
    return f"/bus/actions/{action}/?task={getattr(task, 'module_path', task)}"


def typed(**texts):
    return {f"arg-{name.replace('__', '.')}": text for name, text in texts.items()}


def call():
    return tuple(codec.decode(Job.objects.get().payload))


def errors(question):
    lists = question.all("ul", class_="errorlist")
    return {one.attrs.get("id", "").removeprefix("id_")[:-6]: one.text for one in lists}


def stored(key):
    return RecurringTask.objects.get(key=key).definition


def test_a_form_gives_the_task_values_of_its_types(operator):
    note = Note.objects.create()
    texts = typed(note=f"#{note.pk}", parcel__size="SMALL", parcel__tags="a, b", price="12,50")
    texts |= typed(at="2026-03-09 09:00", anything="[1]", ids="1 2", next="")
    with timezone.override("Asia/Tokyo"):
        report = operator.confirm(url("start", tasks.ship), **texts)

    assert f"Started tests.manual.tasks.ship as job {Job.objects.get().id}." in report.text
    assert call()[1] == {
        "note": note,
        "parcel": Parcel(Size.SMALL, 100, ["a", "b"]),
        "price": Decimal("12.50"),
        "at": datetime(2026, 3, 9, tzinfo=UTC),
        "day": None,
        "anything": [1],
        "ids": [1, 2],
        "post": Post.SEA,
        "mode": "cheap",
        "within": timedelta(minutes=90),
        "ratio": 0.5,
        "next": "",
    }


def test_each_error_stands_beside_its_field_and_what_was_typed_stays(operator):
    texts = typed(note="999", parcel__size="SMALL", parcel__grams="-1", price="<b>", at="now")
    question = operator.confirm(url("start", tasks.ship), **texts, **typed(back__grams="5"))

    assert errors(question) == {
        "arg-note": "No row of project.Note has that key.",
        "arg-parcel.size": "Parcel: nothing weighs less than nothing",
        "arg-price": "Enter a number, such as 12.50.",
        "arg-anything": "This needs a value.",
        "arg-ids": "This needs a value.",
        "arg-back.size": "This needs a value.",
    }
    assert question.fields["arg-price"] == ["<b>"]
    assert not Job.objects.exists()
    assert not Activity.objects.exists()


def test_a_box_can_be_cleared_and_the_docstring_says_what_the_task_does(operator):
    question = operator.press(url("start", tasks.tidy_up))
    assert "Delete what is <old>. It makes one job" in question.text
    operator.answer(question, **typed(dry_run=[]))
    assert call() == ([], {"days": 30, "dry_run": False})


def test_a_secret_is_never_sent_back_nor_dropped_unnoticed(operator):
    first = operator.press(url("start", tasks.sync))
    assert [one["name"] for one in first.all("input", type="password")] == [
        *typed(api_token=0, pin=0)
    ]
    second = operator.answer(first, **typed(shop="x", api_token=SECRET, pin="77x77"))
    third = operator.answer(second, **typed(shop="1", api_token="123456"))
    assert errors(third)["arg-pin"].startswith("Type it again")
    report = operator.answer(third, **typed(api_token="123456"))

    assert call() == ([], {"shop": 1, "api_token": "123456"})
    for page in (first, second, third, report, operator.open("/bus/activity/")):
        for secret in (SECRET, "77x77", '"4321"', '"123456"'):
            assert secret not in page.response.text
    assert Activity.objects.get().facts.keys() == {"task", "job", "press"}


def test_a_form_that_is_sent_twice_makes_one_job_and_a_new_form_another(operator):
    question = operator.press(url("start", tasks.tidy_up))
    operator.answer(question)
    assert "not done twice" in operator.answer(question).text
    assert Job.objects.count() == 1
    operator.confirm(url("start", tasks.tidy_up))
    assert Job.objects.count() == 2


def test_every_kind_of_parameter_is_passed_and_a_duplicate_is_reported(operator):
    texts = typed(first="1", rest="3, 4", more='{"a": "b"}')
    operator.confirm(url("start", tasks.once), **texts)
    assert "no job was added" in operator.confirm(url("start", tasks.once), **texts).text
    assert call() == ([1, 2, 3, 4], {"a": "b"})


def test_a_chunked_task_takes_one_item(operator):
    operator.confirm(url("start", tasks.index), **typed(item="9 March 2026"))
    assert call() == ([datetime(2026, 3, 9).date()], {})


def test_a_type_that_cannot_be_typed_is_named(operator):
    assert "needs lock, whose type cannot" in operator.press(url("start", tasks.odd)).text


@pytest.mark.parametrize("action", ["start", "schedule"])
@pytest.mark.parametrize("path", [tasks.private.module_path, "this.s", "os.system"])
def test_nothing_else_is_started_or_even_imported(operator, action, path):
    sent = {"confirm": "1", "key": "k", "schedule": "@daily", "timezone": "UTC", "missed": "once"}
    assert "not a task with manual=True" in operator.press(url(action, path), **sent).text
    assert "this" not in sys.modules
    assert not Job.objects.exists()
    assert not RecurringTask.objects.exists()


def test_the_settings_decide_too_but_never_offer_djbus_s_own_tasks(operator, settings):
    options = {"*": {"manual": True}, tasks.tidy_up.module_path: {"manual": False}}
    settings.DJBUS = {"TASK_OPTIONS": options}
    for path in (tasks.tidy_up, "djbus.tasks.commands.run_command"):
        assert "not a task with manual=True" in operator.press(url("start", path)).text
    question = operator.confirm(url("start", tasks.plain), **typed(n="1", day="today"))
    assert "Django's own @task cannot carry" in errors(question)[""]
    operator.answer(question, **typed(day=""))
    assert call() == ([], {"n": 1})


def test_a_page_learns_from_runbus_which_tasks_are_manual(operator, monkeypatch):
    entry_rows.by_hand()
    declared = [one for one in manifest.read().declared if one.kind == catalogue.KIND]
    monkeypatch.delitem(sys.modules, tasks.__name__)
    assert "schedule_edit" not in operator.open("/bus/recurring/").response.text
    manifest.declare(Caller(), "host", "v1", 60, declared)
    assert operator.open("/bus/recurring/").button("schedule_edit")
    for name, is_offered in {"tidy_up": True, "private": False}.items():
        path = f"{tasks.__name__}.{name}"
        for page in (operator.open("/bus/tasks/", q=path), operator.open(f"/bus/tasks/{path}/")):
            offered = [url(action, path) in page.response.text for action in ("start", "schedule")]
            assert offered == [is_offered] * 2
    assert "/actions/" not in staff("view_bus").open("/bus/tasks/", q="tidy_up").response.text
    assert tasks.__name__ not in sys.modules


def test_a_schedule_is_saved_only_once_its_next_runs_have_been_shown(operator):
    chooser = operator.press(operator.open("/bus/recurring/").button("schedule"))
    form = operator.answer(chooser, task=tasks.tidy_up.module_path)
    faulty = operator.answer(form, schedule="0 25 * * *", timezone="Tokio")
    assert errors(faulty).keys() == {"schedule", "timezone"}
    first = operator.answer(faulty, schedule="@daily", timezone="asia/tokyo", **typed(days="7"))
    second = operator.answer(first, schedule="30 8 * * *")
    runs = second.one(id="bus-preview").all("time")
    assert [one.text[-9:] for one in runs] == ["08:30 JST"] * 5
    assert not RecurringTask.objects.exists()

    assert "Scheduled tests.manual.tasks.tidy_up as tidy_up." in operator.answer(second).text
    assert "not done twice" in operator.answer(second).text
    assert RecurringTask.objects.get().due_at == datetime.fromisoformat(runs[0]["datetime"])
    operator.confirm("/bus/actions/recurring_run/?key=tidy_up")
    assert call() == ([], {"days": 7, "dry_run": True})
    again = operator.confirm(url("schedule", tasks.tidy_up), schedule="@daily")
    assert errors(again) == {"key": "Another entry has that key."}


@pytest.mark.parametrize("day", ["yesterday", "Today", "tomorrow"])
def test_a_schedule_refuses_a_date_that_would_seem_to_move_with_each_run(operator, day):
    form = operator.confirm(url("schedule", tasks.index), schedule="@daily", **typed(item=day))
    assert "Every run gets the same value" in errors(form)["arg-item"]
    assert not errors(operator.answer(form, **typed(item="9 March 2026")))
    assert "Started" in operator.confirm(url("start", tasks.index), **typed(item=day)).text


def test_an_edit_keeps_the_secrets_and_the_options_that_it_does_not_show(operator):
    task = tasks.sync.using(queue_name="slow", max_attempts=2)
    djbus.schedule("s", djbus.job(task, 1, SECRET, extra={"password": SECRET}), timedelta(hours=6))
    before, edit = stored("s"), "/bus/actions/schedule_edit/?key=s"
    question = operator.press(edit)
    assert SECRET not in question.response.text
    assert "Nothing was changed" in operator.answer(question).text

    # Another argument makes the interval start anew, so the next runs are shown again.
    operator.answer(operator.answer(question, **typed(shop="2")))
    payload = [[], {"shop": 2, "api_token": SECRET, "extra": {"password": SECRET}}]
    after = stored("s")
    assert json.loads(after["call"]["payload"]) == payload
    changes = {"payload": after["call"]["payload"], "labels": {"shop": "2"}}
    assert after == {**before, "call": {**before["call"], **changes}}
    assert "changed this schedule meanwhile" in operator.answer(question, description="x").text


def test_without_payloads_only_the_timing_is_edited():
    djbus.schedule("s", djbus.job(tasks.sync, 8_675_309, SECRET), "@daily")
    before, limited = stored("s"), staff("view_bus", "operate_bus")
    question = limited.press("/bus/actions/schedule_edit/?key=s")
    assert "8675309" not in question.response.text
    limited.answer(limited.answer(question, schedule="every 2h", **typed(shop="1")))
    assert stored("s") == {**before, "schedule": 7200}


def test_only_run_time_schedules_of_manual_tasks_can_be_changed(operator):
    entry_rows.declare(recurring={"fixed": {"task": entry_rows.MANUAL, "schedule": "@daily"}})
    djbus.schedule("private", djbus.job(tasks.private), "@daily")
    entry_rows.by_hand("mine")
    page = operator.open("/bus/recurring/")
    assert page.response.text.count('formaction="/bus/actions/schedule_') == 2
    for action in ("schedule_edit", "schedule_delete"):
        for key, why in {"fixed": "in the settings", "private": "manual=True"}.items():
            assert why in operator.press(f"/bus/actions/{action}/?key={key}", confirm="1").text
    assert "Deleted the schedule mine" in operator.confirm(page.button("schedule_delete")).text
    assert {one.key for one in RecurringTask.objects.all()} == {"fixed", "private"}


EDIT = "/bus/actions/schedule_edit/?key=s"


def test_an_edit_can_clear_a_secret_that_is_optional(operator):
    djbus.schedule("s", djbus.job(tasks.sync, 1, SECRET, 7777, {"password": SECRET}), "@daily")
    question = operator.press(EDIT)
    boxes = [one["name"] for one in question.all("input", type="checkbox")]
    assert boxes == ["arg-clear-pin", "arg-clear-extra", "overlap"]
    cleared = dict.fromkeys(boxes[:2], "on")
    assert "not both" in errors(operator.answer(question, **cleared, **typed(pin="1")))["arg-pin"]
    operator.answer(question, **cleared)
    kept = {"shop": 1, "api_token": SECRET, "pin": 4321, "extra": None}
    assert json.loads(stored("s")["call"]["payload"]) == [[], kept]


@pytest.mark.parametrize("rule", ["@daily", timedelta(hours=6)])
def test_an_edit_answers_a_right_guess_at_a_secret_as_a_wrong_one(operator, rule):
    def answers(guess):
        djbus.schedule("s", djbus.job(tasks.sync, 1, SECRET), rule)
        preview = operator.confirm(EDIT, previewed="", **typed(api_token=guess))
        report = operator.answer(preview, **typed(api_token=guess))
        payload = stored("s")["call"]["payload"].replace(guess, "")
        return preview.fields["previewed"], report.text, payload

    assert answers(SECRET) == answers("tok-000000000000")


def test_an_edit_shows_no_secret_of_a_dataclass_or_of_further_keywords(operator):
    job = djbus.job(tasks.connect, tasks.Login("ana", SECRET), pin="77x77")
    djbus.schedule("s", job, "@daily")
    page = operator.confirm(EDIT, **typed(login__user="root"))
    assert errors(page) == {"arg-login.user": "This cannot be read."}
    assert SECRET not in page.response.text
    assert "77x77" not in page.response.text


def test_a_schedule_whose_row_is_gone_can_be_given_another(operator):
    gone, other = Note.objects.create(), Note.objects.create()
    djbus.schedule("s", djbus.job(tasks.annotate, gone), "@daily")
    gone.delete()
    assert "Changed the schedule" in operator.confirm(EDIT, **typed(note=str(other.pk))).text
    assert codec.decode(stored("s")["call"]["payload"])[1] == {"note": other}
