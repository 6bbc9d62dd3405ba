"""Every question and report says what will happen, or what did."""

import json
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from django.db.models.functions import Now
from django.utils import timezone

import djbus
from djbus.db.caller import Caller
from djbus.insight.base import moments
from djbus.models import Activity, DeadJob, Job, Process, PublishedEvent, Queue
from djbus.runtime import manifest
from djbus.tasks.serialization.secret_arguments import declarations
from tests.cli.console import bus
from tests.dashboard import batch_rows, entry_rows, rows
from tests.dashboard.event_rows import ORDER, delivered, publish, register
from tests.dashboard.visitor import staff

pytestmark = pytest.mark.django_db


@djbus.task
def charge(order, password="", *, accounts=()):
    pass


@djbus.task(unique=djbus.Unique("only"))
def alone():
    pass


def act(name, **query):
    return f"/bus/actions/{name}/?" + "&".join(f"{key}={one}" for key, one in query.items())


def test_orders_to_processes(ana):
    boss = rows.process("supervisor", wish="quiet")
    own, plain = (rows.process(supervisor=boss.id, wish=wish).id for wish in ("quiet", None))
    dead = rows.process(beat_at=rows.ago(hours=1)).id

    for name, word, process, why in (
        ("process_unquiet", "resume", plain, "because its supervisor is"),
        ("process_quiet", "quiet", dead, "no heartbeat for 60 min"),
        ("process_stop", "stop", dead, "no heartbeat for 60 min"),
    ):
        assert why in ana.press(act(name, process=process)).text
        assert why in bus("processes", word, process).err
    assert "already quiet" in ana.press(act("process_quiet", process=own)).text
    assert not Activity.objects.exists()

    assert "stays quiet until" in ana.press(act("process_unquiet", process=own)).text
    Process.objects.filter(id=plain).update(wish="quiet")
    assert "1 of its workers" in ana.press(act("process_unquiet", process=boss.id)).text


def test_replay_into_a_held_unique_key_is_refused_and_any_other_is_shown(ana):
    register("crm", "#", unique=vars(djbus.Unique("{event.payload[id]}")))
    event = publish()
    url = act("replay", event=event.id, subscriber="crm")

    assert f"Nothing was done: job {event.jobs['crm']} holds" in ana.confirm(url).text
    assert (PublishedEvent.objects.count(), Activity.objects.count()) == (1, 0)

    djbus.cancel(event.jobs["crm"])
    ana.confirm(url)
    assert "Replayed to crm by ana" in ana.refresh(f"/bus/events/{event.id}/").text
    assert "Replayed to `crm` by ana" in bus("events", "show", event.event_id).out


def test_edit_of_a_paused_subscribers_delivery_waits_keeps_secrets_and_shows(ana):
    register("crm", "#")
    event = publish()
    djbus.pause(task="crm", reason="CRM is down")

    question = ana.press(act("delivery_edit", job=event.jobs["crm"]))
    report = ana.answer(question, payload=question.fields["payload"][0].replace("7", "8"))

    assert "runs now" not in question.text
    assert all("CRM is down" in one.text for one in (question, report))
    assert delivered(event.jobs["crm"]) == ORDER | {"id": 8}
    assert "payload was edited by ana" in ana.refresh(f"/bus/events/{event.id}/").text
    assert "hush" not in json.dumps(Job.objects.get().facts)


def test_run_now_says_when_it_changes_nothing_and_what_is_in_the_way(ana):
    rows.process()
    first, second = rows.jobs(2, "scheduled")
    assert "has to wait" not in ana.press(act("run_now", job=first)).text
    assert f"Job {second} has to wait" in ana.press(act("run_now", job=second)).text

    assert "as far ahead" in ana.press(act("run_now", job=first)).text
    assert "as far ahead" in bus("run-now", str(first)).err
    assert Activity.objects.count() == 2

    djbus.pause("mail", "SMTP is down")
    assert "SMTP is down" in bus("run-now", str(rows.job("scheduled"))).err


def test_second_run_of_an_entry_with_a_unique_task_is_not_promised(ana):
    djbus.schedule("solo", djbus.job(alone), "@yearly")
    ana.confirm(act("recurring_run", key="solo"))

    assert (
        "has not ended" in ana.press(act("recurring_run", key="solo")).one(class_="bus-warn").text
    )


@pytest.mark.parametrize("path", [charge.module_path, "elsewhere.charge"])
def test_edit_that_does_not_fit_is_refused(ana, path):
    declared = [one._replace(key="elsewhere.charge") for one in declarations([charge])]
    manifest.declare(Caller(), "elsewhere", "v2", 600, declared)
    question = ana.press(act("edit", job=rows.job("dead", task=path, args=[1])))

    for call in ({}, {"args": [1, 2, 3]}, {"args": [1], "kwargs": {"ordre": 2}}):
        refusal = ana.answer(question, payload=json.dumps(call))
        assert "do not fit" in refusal.one(class_="errorlist").text
    assert DeadJob.objects.count() == 1
    ana.answer(question, payload='{"kwargs": {"order": 2}}')
    assert Job.objects.count() == 1


def test_hidden_value_stays_with_what_it_belongs_to_and_cannot_be_brought_out(ana):
    accounts = [{"name": name, "token": f"hush-{name}"} for name in "abc"]
    job = rows.job("dead", task=charge.module_path, args=[1, "hush"], kwargs={"accounts": accounts})
    question = ana.press(act("edit", job=job))
    typed = json.loads(question.fields["payload"][0])

    for call in (
        {"args": ["[redacted]"]},
        {"args": [1], "kwargs": {"accounts": [{"name": "x", "token": "[redacted]"}]}},
    ):
        refusal = ana.answer(question, payload=json.dumps(call))
        assert "hidden value" in refusal.one(class_="errorlist").text
    typed["args"][0] = 2
    del typed["kwargs"]["accounts"][0]
    ana.answer(question, payload=json.dumps(typed))

    assert json.loads(Job.objects.get().payload) == [[2, "hush"], {"accounts": accounts[1:]}]
    timeline = ana.refresh(f"/bus/jobs/{job}/").one(class_="bus-timeline").text
    for shown in (timeline, bus("show", str(job)).out):
        assert ("edited by ana" in shown, '"name": "a"' in shown) == (True, True)
        assert "hush" not in shown
    blind = staff("view_bus").refresh(f"/bus/jobs/{job}/").text
    assert ("edited by ana" in blind, '"name"' in blind) == (True, False)


def test_cancel_of_ticked_jobs_stops_the_running_one_too(ana):
    ready, running = rows.job(), rows.job("running")
    question = ana.press(act("cancel", scope="selected"), id=[ready, running])
    assert "1 is running" in question.text
    assert "Cancelled 2 jobs. 1 was running" in ana.answer(question).text
    assert (rows.state_of(ready), Job.objects.get().cancelled_by) == ("cancelled", "ana")

    question = ana.press(act("cancel", scope="selected"), id=rows.job("running"))
    assert "to stop" in ana.answer(question).text


def test_job_that_was_cancelled_as_it_ran_shows_that_attempt(ana):
    ran = {"process": "web-1:1:a", "last_started_at": rows.ago(seconds=42), "attempts": 1}
    job = rows.job("cancelled", ended_by="bo", **ran)

    timeline = ana.refresh(f"/bus/jobs/{job}/").one(class_="bus-timeline")
    assert "as it ran. Attempt 1 had run for 12 s." in timeline.text


@pytest.mark.parametrize("zone", ["Asia/Tokyo", "America/Los_Angeles"])
def test_pause_ends_by_the_visitors_clock(ana, zone):
    question = ana.press(act("pause", queue="mail"), zone=zone)
    report = ana.answer(question, until="18:00", zone=zone)

    assert zone in question.text
    assert f"18:00, {zone} time" in report.text
    assert Queue.objects.get().paused_until.astimezone(ZoneInfo(zone)).hour == 18


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        *[(one, "03-09 21:00") for one in ("9pm", "9 P.M.", "until 9pm", "today at 9pm")],
        *[(one, "03-10 09:00") for one in ("9am", "Tomorrow 9am", "9 am tomorrow", "wed at 9:00")],
        *[(one, "03-10 00:00") for one in ("midnight", "12am", "tomorrow")],
        ("12:30pm", "03-09 12:30"),
        ("tuesday 9am", "03-16 09:00"),
        ("2027-03-20 9.15pm", "03-20 21:15"),
    ],
)
def test_spellings_of_a_pauses_end(typed, meant):
    with timezone.override(zone := ZoneInfo("Asia/Tokyo")):
        end = moments.end(typed, datetime(2027, 3, 9, 10, tzinfo=zone))
    assert f"{end.astimezone(zone):%m-%d %H:%M}" == meant


@pytest.mark.parametrize("zone", ["Mars/Base", "../x", "Asia", "\0"])
def test_unknown_zone_is_that_of_the_project(ana, zone):
    page = ana.press(act("pause", queue="mail"), zone=zone)
    assert f"in {timezone.get_current_timezone_name()} time" in page.text


@pytest.mark.parametrize("kind", ["queue", "task"])
def test_pause_is_replaced_only_after_it_was_shown(ana, kind):
    url = act("pause", **{kind: "shop.mail"})
    question = ana.press(url)
    djbus.pause(**{kind: "shop.mail"}, reason="first")

    again = ana.answer(question, reason="second")
    assert "paused already" in again.text
    assert Activity.objects.count() == 1
    assert "Paused the" in ana.answer(again).text
    words = ["--task"] * (kind == "task")
    assert ": second." in bus("pause", *words, "shop.mail").err


def test_redrive_to_a_queue_that_nobody_serves(ana):
    rows.process(queues=["mail"])
    jobs = rows.jobs(2, "dead")
    doubt = ana.answer(ana.press(act("redrive", scope="selected"), id=jobs[0]), queue="mial")
    assert "Did you mean mail" in doubt.text
    assert not Job.objects.exists()

    assert "No live worker serves mial" in ana.answer(doubt).text
    assert "No live worker serves `x`" in bus("dlq", "retry", str(jobs[1]), "--to", "x").err


def test_next_runs_have_their_year_if_any_is_in_another(ana):
    entry_rows.declare(recurring={"audit": entry_rows.DAILY | {"schedule": "0 9 1 3 *"}})
    assert f"Mar 1, {timezone.now().year + 2}, 09:00" in ana.refresh("/bus/recurring/").text


@pytest.mark.parametrize(
    ("member", "is_estimated"),
    [
        ({"state": "ready"}, True),
        ({"state": "ready", "queue": "unserved"}, False),
        ({"state": "retrying"}, False),
        ({"state": "running"}, False),
    ],
)
def test_stuck_batch_has_no_time_left(ana, member, is_estimated):
    rows.process(queues=["mail"])
    marks = [[rows.ago(seconds=seconds).timestamp(), 0] for seconds in (100, 1)]
    batch = batch_rows.batch(members=[rows.job(**member)], total=99, succeeded=99, marks=marks)

    for url in ("/bus/batches/", f"/bus/batches/{batch}/"):
        assert ("about 1 s" in ana.refresh(url).text) == is_estimated


@pytest.mark.parametrize("page", ["activity", "queues", "locks", "events"])
def test_page_past_the_end_does_not_say_that_the_list_is_empty(ana, page):
    rows.everything()
    names = ("page", "history-page", "subscribers-page", "unique-page")
    past = ana.refresh(f"/bus/{page}/", **dict.fromkeys(names, 9))

    assert "Past the end" in past.text
    assert not past.all(class_="bus-empty")


@pytest.mark.parametrize("action", ["teleport", "cancel", "pause"])
def test_activity_that_this_version_has_no_words_for(action):
    Activity.objects.create(at=Now() - timedelta(seconds=1), by="bo", action=action, facts={"a": 1})

    assert f"Did {action}, which" in staff("view_bus").refresh("/bus/activity/").text
    assert f"Did `{action}`, which" in " ".join(bus("activity").out.split())


def test_edits_pauses_and_estimates_with_naive_times(ana, settings):
    settings.USE_TZ = False
    job = rows.job("dead")
    ana.confirm(act("edit", job=job))
    marks = [[rows.ago(seconds=seconds).timestamp(), 0] for seconds in (100, 1)]
    batch_rows.batch(members=[job], total=99, succeeded=99, marks=marks)

    assert "edited by ana" in ana.refresh(f"/bus/jobs/{job}/").text
    assert ana.refresh("/bus/batches/").column("Batches", "Time left") == ["\N{EM DASH}"]
    report = ana.confirm(act("pause", queue="mail"), until="9pm", zone="Asia/Tokyo")
    assert "21:00, Asia/Tokyo time" in report.text
