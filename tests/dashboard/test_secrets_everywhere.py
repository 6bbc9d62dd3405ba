"""Secrets are planted in every way, and then looked for in every output."""

import json
import logging
import re
from functools import wraps

import pytest
from django.core.management import call_command
from django.db import transaction
from django.utils.log import AdminEmailHandler
from opentelemetry import trace

import djbus
from djbus import Concurrency, Ordered, Unique, compat, signals, testing
from djbus.db.caller import Caller
from djbus.deploy import firing
from djbus.limits import names
from djbus.mcp.server import BusServer
from djbus.models import Activity, FailedEvent, Job
from djbus.runtime import manifest
from djbus.tasks.execution.progress import progress
from djbus.tasks.serialization import secret_arguments
from djbus.telemetry import metrics
from tests.dashboard import entry_rows, rows
from tests.dashboard.visitor import staff
from tests.mcp_server.test_tools import call
from tests.telemetry.test_errors import ADMINS
from tests.telemetry.test_traces import Recorder

SECRET = "hush-hush-99"
PAGES = ("", "jobs/", "dlq/", "locks/", "recurring/", "deploy/", "activity/")
notes = []


@djbus.task(max_attempts=1)
def log_in(user, password, filler=""):
    job = djbus.current_job()
    job.progress(1, 2, f"trying {password}")
    notes.append(progress.by_job[job.id][2])
    raise ValueError(f"{user} cannot use {password}")


@djbus.task
def nap(password):
    raise djbus.Snooze(600) from KeyError(password)


@djbus.task(atomic=True)
def commit(password):
    transaction.on_commit(lambda: int(password))


@djbus.task(
    labels={"order": "{order}", "shop": "{shop}", "team": "sales-team"},
    concurrency=Concurrency(1, "printer"),
)
def ship(order, shop="north", token=""):
    pass


class Picky:
    def on_enqueue(self, job):
        raise LookupError(f"no account has {job.args}")


def with_session(func):
    @wraps(func)
    def wrapper(*args, **kwargs):
        return func("session", *args, **kwargs)

    return wrapper


@djbus.task
@with_session
def wrapped(session, user, password):
    pass


def declare(module=__name__):
    declared = [
        one._replace(key=one.key.replace(__name__, module))
        for one in manifest.read().declared
        if one.kind == secret_arguments.KIND
    ]
    manifest.declare(Caller(), "host", "", 60, declared)


def pages(visitor, jobs):
    urls = [*PAGES, *(f"jobs/{job}/" for job in jobs)]
    return {url: visitor.refresh(f"/bus/{url}").html for url in urls}


def over_mcp(jobs, *, allowed):
    calls = [("list_jobs", {"include_payloads": True}), ("list_locks", {"kind": "unique"})]
    calls += [(name, {}) for name in ("get_health", "list_locks", "list_activity")]
    calls += [(f"list_{kind}_tasks", {"include_payloads": True}) for kind in entry_rows.MODELS]
    calls += [("get_job", {"id": job, "include_payloads": True}) for job in jobs]
    replies = call(BusServer(allows_payloads=allowed), *calls)
    assert not [reply.content for reply in replies if reply.is_error]
    return "".join(reply.model_dump_json() for reply in replies)


def edit(visitor, job, *args):
    visitor.confirm(f"/bus/actions/edit/?job={job}", payload=json.dumps({"args": args}))


@pytest.fixture
def failing_receiver():
    def fail(task_result, **_):
        raise RuntimeError(f"cannot report {task_result.args}")

    signals.job_died.connect(fail)
    yield
    signals.job_died.disconnect(fail)


@pytest.mark.django_db(transaction=True)
@pytest.mark.usefixtures("failing_receiver")
def test_no_output_has_a_secret(ana, settings, monkeypatch, caplog, capsys, mailoutbox):
    recorder = Recorder()
    monkeypatch.setattr(trace, "_TRACER_PROVIDER", recorder.provider)
    mailer = AdminEmailHandler(include_html=True)
    mailer.setLevel(logging.ERROR)
    monkeypatch.setattr(logging.getLogger("djbus"), "handlers", [mailer])
    settings.ADMINS = ADMINS
    caplog.set_level(logging.DEBUG, "djbus")
    caplog.set_level(logging.INFO, compat.task_logger.name)

    keyed = log_in.using(ordered=Ordered("{password}"), labels={"made": "{password}"})
    unique = log_in.using(unique=Unique(), delay=600)
    made = [keyed.enqueue("ana", SECRET), keyed.enqueue("bo", SECRET), nap.enqueue(SECRET)]
    made.append(commit.enqueue(SECRET))
    testing.drain(raise_errors=False)
    made.append(unique.enqueue("cy", SECRET))
    fingerprint = Job.objects.get(id=made[-1].id).unique_key[-32:]
    old = {"task": log_in.module_path, "args": ["di", SECRET, "x" * 5000]}
    jobs = [int(one.id) for one in made]
    jobs += [rows.job("blocked", concurrency=SECRET, labels={"made": SECRET}, **old)]
    jobs += [edited := rows.job("dead", **old)]
    FailedEvent.objects.filter(job_id=edited).update(message=SECRET, traceback=SECRET)
    edit(ana, edited, "di", "a better one")

    entry = {"task": log_in.module_path, "args": ["ed", SECRET]}
    declared = entry_rows.declare(
        deploy={"now": entry}, recurring={"old": entry_rows.DAILY | entry}
    )
    entry_rows.fail("recurring", "old", f"LookupError: {SECRET}")
    settings.DJBUS = {"MIDDLEWARE": f"{__name__}.Picky"}
    fired = firing.fire(Caller(), declared[0], "v2", 0, by="ana")
    with pytest.raises(LookupError):
        log_in.enqueue("flo", SECRET)

    for words in ("jobs", "dlq", "locks", "recurring", "deploy", *(f"show {n}" for n in jobs)):
        call_command("bus", *words.split())
        call_command("bus", *words.split(), "--json")
    outputs = {
        **pages(ana, jobs),
        "cli": capsys.readouterr().out,
        "mcp": over_mcp(jobs, allowed=True),
        "log": caplog.text + str([getattr(one, "labels", "") for one in caplog.records]),
        "mail": str([(one.subject, one.body, one.alternatives) for one in mailoutbox]),
        "spans": "".join(one.to_json() for one in recorder._exporter.get_finished_spans()),
        "metrics": str(metrics.scrape()),
        "entries": fired[1],
        "stored": str(list(FailedEvent.objects.values_list("message", "traceback"))),
        "progress": str(notes),
    }

    leak = re.compile(f".{{0,80}}(?:hush|{names.digest(SECRET)}|{fingerprint})")
    assert {name: found[0] for name, text in outputs.items() if (found := leak.search(text))} == {}
    for name in ("dlq/", "cli", "mcp", "log", "mail", "spans"):
        assert "ana cannot use [redacted]" in outputs[name], name
    assert "cannot report ['ana', '[redacted]']" in outputs["mail"]
    assert "with base 10: '[redacted]'" in outputs["log"]
    assert "no account has" in outputs["entries"]
    assert "LookupError: [redacted]" in outputs["recurring/"]
    assert "trying [redacted]" in outputs["progress"]


@pytest.mark.django_db(transaction=True)
def test_keys_and_labels_need_payloads_unless_the_code_fixes_their_text(ana):
    declare()
    labels = {"order": "PRIVATE", "team": "sales-team"}
    jobs = [rows.job(state, order="PRIVATE", labels=labels) for state in ("dead", "blocked")]
    jobs += [rows.job("running", unique="PRIVATE", concurrency="printer")]
    jobs += [rows.job("blocked", concurrency="printer")]
    rows.jobs(2, labels={"other": "PRIVATE"})
    ana.confirm("/bus/actions/cancel/?scope=all&label=other=PRIVATE")
    viewer = staff("view_bus")

    shown = {**pages(viewer, jobs), "mcp": over_mcp(jobs, allowed=False)}

    assert [name for name, text in shown.items() if "PRIVATE" in text] == []
    assert all("printer" in shown[name] for name in ("locks/", "jobs/", "mcp"))
    assert all("sales-team" in shown[name] for name in ("dlq/", "jobs/", "mcp"))
    assert all("PRIVATE" in pages(ana, [])[name] for name in ("locks/", "dlq/", "activity/"))
    for guess in ({"key": "PRIVATE"}, {"key": "order:PRIVATE"}, {"label": "order=PRIVATE"}):
        found = [one.refresh("/bus/jobs/", **guess).jobs for one in (viewer, ana)]
        assert (found[0], jobs[1] in found[1]) == ([], True)
    assert jobs[3] in viewer.refresh("/bus/jobs/", key="printer").jobs
    for guess, holder in (("PRIV", None), ("PRIVATE", None), ("print", jobs[2])):
        holders = viewer.refresh("/bus/locks/", q=guess).all(class_="bus-holder")
        assert [int(one.one("a").text) for one in holders] == [holder] * bool(holder)


@pytest.mark.parametrize("permissions", [(), ("view_payloads",)])
def test_buttons_on_locks_reach_a_hidden_key(db, permissions):
    operator = staff("view_bus", "operate_bus", *permissions)
    old = {"task": log_in.module_path, "args": ["ana", SECRET], "concurrency": f"for:{SECRET}"}
    holder, waiter = rows.job("running", **old), rows.job("blocked", **old)
    spared = rows.job("blocked", **old | {"args": ["bo", "other"], "concurrency": "for:other"})
    page = operator.refresh("/bus/locks/")
    guess = f"/bus/actions/release/?job={holder}&key=concurrency:for:{SECRET}"
    assert bool(operator.press(guess).all("form", class_="bus-question")) == bool(permissions)
    assert not operator.refresh("/bus/locks/", q="hush").all(class_="bus-holder")

    for action in ("purge", "release"):
        question = operator.press(page.button(action, f"%23{holder}"))
        assert "hush" not in question.html + operator.answer(question).html

    assert dict(Job.objects.values_list("id", "slot_key")) == {holder: None, spared: None}
    assert waiter not in Job.objects.values_list("id", flat=True)
    assert "hush" not in str(list(Activity.objects.values_list("facts")))


def test_labels_follow_an_edit_though_the_task_cannot_be_imported(ana):
    declare("elsewhere.tasks")
    labels = {"order": "17", "shop": "south", "team": "sales-team", "user": "ana"}
    job = rows.job("dead", task="elsewhere.tasks.ship", args=[17, "south"], labels=labels)

    edit(ana, job, 9017)

    assert Job.objects.get().labels == labels | {"order": "9017", "shop": "north"}


def test_secret_is_hidden_though_a_decorator_puts_an_argument_before_it(ana):
    job = wrapped.enqueue("plain", SECRET)

    page = ana.refresh(f"/bus/jobs/{job.id}/")

    assert ("hush" in page.html, "plain" in page.text) == (False, True)


def test_declared_label_that_equals_a_secret_by_chance_is_stored_as_it_is(db):
    ship.enqueue(17, token="sales-team")

    assert Job.objects.get().labels["team"] == "sales-team"
