import json
import re
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from io import StringIO

import pytest
from django.core.management import CommandError, call_command
from django.db import connections
from django.db.models import F
from django.utils import timezone

import djbus
from djbus import signals, testing
from djbus.alerts import incidents, sending
from djbus.alerts.watch import Watch
from djbus.db.caller import Caller
from djbus.insight.doctor import alerts as doctor
from djbus.models import AlertWatch, DeadJob, Incident, Job, Notice, RecurringTask
from djbus.recurring.ticking import Ticker
from tests.alerts import receivers
from tests.dashboard import test_tasks as releases
from tests.support.waiting import wait_for
from tests.telemetry.test_errors import ADMINS

pytestmark = pytest.mark.django_db(transaction=True)
TELL = "tests.alerts.receivers.tell"


@djbus.task(max_attempts=1)
def charge(card, error="ValueError"):
    raise type(error, (Exception,), {})(f"the bank refused {card}")


@djbus.task
def idle():
    pass


@pytest.fixture
def alerts(settings, told):
    def configure(*to, ignore=("nothing_running",), **more):
        settings.DJBUS = {"ALERTS": {"to": to, "ignore": ignore, **more}}

    return configure


def die(jobs=1, **arguments):
    for _ in range(jobs):
        charge.enqueue("private-card", **arguments)
    testing.drain(raise_errors=False)


def look(after=10):
    """Have that many seconds pass for the alerts, and take a scheduler's turn."""
    passed = timedelta(seconds=after)
    for model, names in (
        (Incident, ("began_at", "seen_at", "opened_at", "absent_since", "resolved_at")),
        (Notice, ("told_at", "held_until")),
    ):
        model.objects.update(**{name: F(name) - passed for name in names})
    incidents.look()
    watch = Watch()
    watch.send()
    watch.join()


def bus(*arguments):
    call_command("bus", *arguments, stdout=(out := StringIO()))
    return out.getvalue()


def test_many_deaths_are_one_alert_that_repeats_and_ends(alerts, told):
    alerts(TELL, url="shop.example.com/", repeat="10m")
    die(30)
    look()
    look()
    [first] = told
    assert (first.code, first.facts["jobs"], first.resolved) == ("dead_jobs", 30, False)
    assert str(first).startswith(f"30 jobs of `{charge.module_path}` died in the last hour")
    assert first.url.startswith("https://shop.example.com/bus/dlq/?task=")
    assert not any(word in repr(first) for word in ("private-card", "bank"))

    die()
    look(500)
    assert len(told) == 1
    look(100)
    assert (told[1].facts["jobs"], told[1].repeated) == (31, True)

    DeadJob.objects.all().delete()
    for _ in range(5):
        look()
    assert [one.resolved for one in told] == [False, False, True]
    assert str(told[2]).startswith("Resolved: 31 jobs")
    assert len({one.id for one in told}) == 1


def test_flood_of_different_errors_is_cut_short(alerts, told):
    alerts(TELL)
    for letter in "ABCDEFGHIJKLM":
        die(error=f"Error{letter}")
    look()
    die(5, error="ErrorM")
    for _ in range(4):
        look()

    assert sorted(one.code for one in told) == ["dead_jobs"] * 10 + ["more_dead_jobs"]


def test_each_message_is_a_group_but_only_a_few_of_one_error(admin_client):
    for card in ("order 1", "order 22", "ana", "bo", "cy", "di"):
        charge.enqueue(card)
    testing.drain(raise_errors=False)

    found = testing.alerts()
    assert [one.facts.get("jobs") for one in found] == [2, 1, 1, None]
    assert found[-1].facts["groups"] == 2
    page = admin_client.get(found[0].url).content.decode()
    assert ("refused order" in page, "refused cy" in page) == (True, False)


def test_problem_must_last_and_does_not_flap(alerts, told):
    alerts(TELL)

    def come_and_go(present, absent):
        idle.enqueue()
        for _ in range(present):
            look()
        testing.drain()
        for _ in range(absent):
            look()
        return [one.resolved for one in told if one.code == "no_worker"]

    assert come_and_go(1, 1) == []
    assert come_and_go(2, 1) == come_and_go(1, 2) == [False]
    assert come_and_go(1, 3) == [False, True]
    assert come_and_go(2, 4) == come_and_go(2, 4) == [False, True, False]
    look(3600)
    assert come_and_go(0, 0) == [False, True, False, True]


@pytest.mark.filterwarnings("ignore:.*deprecated")
def test_admins_get_one_mail_by_default_and_not_through_the_queue(settings, mailoutbox):
    settings.ADMINS, real = ADMINS, settings.EMAIL_BACKEND
    settings.DJBUS = {"EMAIL_BACKEND": real}
    settings.EMAIL_BACKEND = "djbus.contrib.mail.EmailBackend"
    settings.ALLOWED_HOSTS = ["10.0.0.1", "localhost", ".shop.example.com"]
    die(30)
    look()

    [mail] = mailoutbox
    assert (mail.to, Job.objects.count()) == (["ops@example.com"], 0)
    assert "30 jobs" in mail.subject
    assert "https://shop.example.com/bus/dlq/" in mail.body


def test_webhook_gets_no_markup(alerts, webhook):
    alerts(webhook.url.replace("//", "//me:p%40ss@"), url="https://shop.example.com/bus")
    idle.using(queue_name="<!channel> & @here").enqueue()
    look()
    look()

    [body] = webhook.accepted
    assert "&lt;!channel&gt; &amp; @\u200bhere" in body["text"]
    assert body["url"].startswith("https://shop.example.com/bus/queues/")
    assert body["url"] in body["text"]
    assert (body["mrkdwn"], body["blocks"][0]["text"]["type"]) == (False, "plain_text")
    assert webhook.requests[0]["Authorization"] == "Basic bWU6cEBzcw=="


@pytest.mark.parametrize("status", [302, 500])
def test_failure_is_shown_and_retried_in_order(alerts, webhook, told, caplog, admin_client, status):
    alerts(webhook.url, f"{TELL}_later")
    webhook.status = status
    die()
    look()
    look(0)
    assert (len(told), len(webhook.requests)) == (1, 1)

    findings = list(doctor.examine())
    assert [one.code for one in findings][:3] == ["alerts_failing", "alerts", "alert_open"]
    page = admin_client.get("/bus/").content.decode()
    assert re.search(
        r"""href="/bus/dlq/\?task=[^"]+">Look into it""", page.partition("bus-alerts")[2]
    )
    for text in (caplog.text, page, bus("alerts"), bus("alerts", "--json"), str(findings)):
        assert f"HTTP {status}" in text
        assert "s3cr3t" not in text

    DeadJob.objects.all().delete()
    for _ in range(4):
        look()
    webhook.status = 200
    look(300)
    assert [one["resolved"] for one in webhook.accepted] == [False, True]
    assert "alerts_failing" not in [one.code for one in doctor.examine()]


def test_destination_that_hangs_holds_up_no_other(alerts, told, monkeypatch):
    alerts("tests.alerts.receivers.hang", TELL)
    die()
    incidents.look()
    watch = Watch()
    watch.send()
    wait_for(lambda: told)
    assert Notice.objects.filter(told_at=None, failures=0).exists()
    receivers.gate.set()
    watch.join()

    receivers.gate.clear()
    monkeypatch.setattr(sending, "PATIENCE", 0.2)
    die(error="Other")
    look()
    assert Notice.objects.filter(error="TimeoutError").exists()


def test_schedulers_take_turns_and_tell_once(alerts, told):
    alerts(TELL)
    die()
    changes = []
    signals.alert_changed.connect(receiver := lambda alert, **_: changes.append(alert.code))

    def scheduler(_):
        has_turn = incidents.take_turn()
        incidents.look()
        (watch := Watch()).send()
        watch.join()
        connections.close_all()
        return has_turn

    with ThreadPoolExecutor(6) as threads:
        turns = list(threads.map(scheduler, range(6)))
    signals.alert_changed.disconnect(receiver)

    assert (turns.count(True), len(told), changes) == (1, 1, ["dead_jobs"])


def test_what_is_long_over_is_pruned(alerts):
    alerts(TELL)
    die()
    look()
    long_ago = timezone.now() - timedelta(days=8)
    Incident.objects.update(resolved_at=long_ago)
    AlertWatch.objects.update(due_at=long_ago)
    incidents.prune()

    assert not any(model.objects.exists() for model in (Incident, Notice, AlertWatch))


def test_schedule_that_did_not_fire():
    djbus.schedule("report", djbus.job(idle), "every 1h")
    assert testing.alerts() == []
    long_ago = timezone.now() - timedelta(hours=3.5)
    RecurringTask.objects.update(cursor=long_ago, due_at=long_ago)
    Ticker(()).step(Caller())
    testing.drain()

    [alert] = testing.alerts()
    assert (alert.code, alert.facts["key"]) == ("recurring_missed", "report")


def test_schedule_that_an_old_job_holds_up():
    djbus.schedule("report", djbus.job(idle), "every 1h", overlap=False, missed="all")
    testing.advance("1h")
    testing.advance("2h")

    assert [one.code for one in testing.alerts()] == ["recurring_held_up"]


def test_commands_send_with_no_runbus(alerts, settings, webhook, told):
    with pytest.raises(CommandError, match="No one is sent alerts"):
        bus("alerts", "test")
    alerts(TELL, webhook.url, ignore=(), repeat=1)

    assert all(one["sent"] for one in json.loads(bus("alerts", "test", "--json"))["items"])
    assert "nothing_running" in bus("alerts", "check")
    assert [one.code for one in told] == ["test", "nothing_running"]

    webhook.status = 404
    with pytest.raises(CommandError, match="did not reach"):
        bus("alerts", "test")


def test_release_that_broke_a_task(alerts, told):
    alerts(TELL)
    old, new = releases.start("v2"), releases.start("v3")
    releases.work(new, 50, failing=16)
    releases.work(old, 100)
    look()
    look()

    [alert] = [one for one in told if one.code == "task_regressed"]
    assert (alert.facts["revision"], alert.url) == ("v3", releases.PAGE)
    assert "has failed 64% of its attempts" in str(alert)
