"""`beat_schedule` as recurring entries, and the checks of what djbus does not support."""

import weakref
from datetime import UTC, datetime, timedelta
from itertools import islice

import pytest
from celery import Task, _state, bootsteps, signals
from celery.app.defaults import DEFAULTS
from celery.beat import BeatLazyFunc
from celery.schedules import crontab, schedule
from django.core import checks
from kombu import Exchange, Queue

from djbus import testing
from djbus.conf.schema import WorkerGroup
from djbus.contrib.celery import Celery, declarations, setting_table
from djbus.insight.entries.schedule_words import in_words
from djbus.models import FinishedJob
from djbus.recurring.schedules import Schedule
from djbus.runtime import extension, manifest


@pytest.fixture
def app(monkeypatch):
    monkeypatch.setattr(declarations, "_apps", [])
    monkeypatch.setattr(_state, "default_app", _state.default_app)
    app = Celery("beat", set_as_current=False, fixups=[])
    app.conf.update(timezone="Europe/Berlin", beat_schedule={})
    app.calls = []

    @app.task(name="note", bind=True, shared=False)
    def note(self, *args, **kwargs):
        app.calls.append((args, kwargs, self.request.get("shop")))

    return app


def definitions():
    return {one.key: one.definition for one in manifest.read().declared if one.kind == "recurring"}


def messages(*ids):
    return [one.msg for one in checks.run_checks(tags=["djbus"]) if one.id[6:] in ids]


@pytest.mark.parametrize(
    "fields",
    [
        {"minute": 0, "hour": 9, "day_of_month": "1-7", "day_of_week": "mon"},
        {"minute": "*/20", "day_of_month": 13, "day_of_week": "fri"},
        {"minute": 5, "hour": "*/5", "day_of_month": "*/2", "day_of_week": "sat,sun"},
        {"minute": "7-40/11", "hour": "22-1", "month_of_year": "*/3"},
        {"minute": [1, 2, 3, 30], "hour": 0, "day_of_month": 29, "month_of_year": 2},
    ],
)
def test_crontab_fires_when_celery_would(app, fields):
    app.conf.beat_schedule["one"] = {"task": "note", "schedule": crontab(**fields)}
    moment = datetime(2031, 1, 1, tzinfo=UTC)
    theirs = crontab(**fields, app=app, nowfun=lambda: moment)
    for tick in islice(Schedule.of(definitions()["one"]).after(moment), 30):
        assert tick == moment + theirs.remaining_estimate(moment)
        moment = tick


def test_a_day_and_a_weekday_are_both_named(app):
    app.conf.beat_schedule["one"] = {"task": "note", "schedule": crontab(0, 9, "fri", 13)}
    assert "if it's on Friday (Europe/Berlin)" in in_words(definitions()["one"])


def test_entries_run_with_their_arguments_and_options(app, db):
    options = {"queue": "mail", "priority": 3, "expires": 9000}
    app.conf.beat_schedule = {
        "plain": {"task": "note", "schedule": 3600, "args": (1,), "options": options},
        "lazy": {
            "task": "note",
            "schedule": timedelta(hours=1),
            "kwargs": {"size": BeatLazyFunc(len, "abc")},
            "options": {"headers": {"shop": 7}},
        },
    }
    app.on_after_finalize.connect(
        lambda sender, **_: sender.add_periodic_task(3600, app.tasks["note"].s(token="hunter2")),
        weak=False,
    )
    testing.advance("1h")
    testing.drain()
    assert sorted(app.calls, key=str) == [
        ((), {"size": 3}, 7),
        ((), {"token": "hunter2"}, None),
        ((1,), {}, None),
    ]
    assert FinishedJob.objects.filter(task="note", queue="mail", priority=3).count() == 1
    assert definitions()["plain"]["call"]["task"] == "note"
    assert "hunter2" not in str(list(definitions()))


def test_an_entry_that_cannot_run_is_named_and_the_others_stay(app):
    class Sunrise(schedule):
        def is_due(self, last_run_at): ...

    app.conf.beat_schedule = {
        "good": {"task": "note", "schedule": 60},
        "solar": {"task": "note", "schedule": Sunrise(60)},
        "missing": {"task": "gone", "schedule": 60},
        "rapid": {"task": "note", "schedule": 0.1},
        "relative": {"task": "note", "schedule": 5400, "relative": True},
    }
    named = sorted(text.split('"')[1] for text in messages("W007"))
    assert named == ["missing", "rapid", "relative", "solar"]
    assert list(definitions()) == ["good"]


def test_every_setting_of_celery_is_accounted_for(app):
    advice = {name: setting_table.advice(name, app.conf) for name in DEFAULTS}
    assert [name for name, text in advice.items() if text == setting_table.UNKNOWN] == []


def test_only_settings_that_lose_their_effect_are_named(app):
    class Config:
        CELERY_BROKER_URL = "redis://127.0.0.1/0"
        CELERY_BROKER_POOL_LIMIT = 3
        CELERY_TASK_ACKS_LATE = True
        CELERY_WORKER_SEND_TASK_EVENTS = True
        CELERY_TASK_SEND_SENT_EVENT = False

    other = Celery("other", set_as_current=False, fixups=[])
    other.config_from_object(Config, namespace="CELERY")
    assert messages("W020", "W021") == [
        "Celery's setting worker_send_task_events has no effect under djbus."
    ]


def test_unsupported_parts_are_named(app, monkeypatch, settings):
    class Probe(bootsteps.Step): ...

    class Batched(Task):
        Strategy = "batches:strategy"

    def beat(**_): ...

    monkeypatch.setattr(signals.heartbeat_sent, "receivers", [(0, weakref.ref(beat))])
    app.steps["worker"].add(Probe)
    app.task(beat, name="batched", base=Batched, shared=False)
    app.conf.update(
        task_queues=[Queue("celery"), Queue("all", Exchange("all", type="fanout"))],
        task_routes={"feeds.*": {"routing_key": "feeds"}, "mail.*": {"queue": "mail"}},
        beat_scheduler="redbeat.RedBeatScheduler",
    )
    settings.DJBUS = {"TASK_OPTIONS": {"batched": {"on_failure": "tests.project.tasks.noop"}}}
    names = ("queue all", "feeds.*", "redbeat", "Probe", "batched", "on_failure", "heartbeat_sent")
    for name, text in zip(names, messages("W021"), strict=True):
        assert name in text


@pytest.mark.parametrize(
    ("settings", "given", "size"),
    [
        ({}, {}, (3, 1)),
        ({}, {"processes": 2}, (2, 1)),
        ({}, {"threads": 4}, (1, 4)),
        ({"worker_pool": "threads"}, {}, (1, 3)),
        ({"worker_pool": "solo"}, {}, (1, 1)),
        ({"worker_pool": "gevent", "worker_concurrency": 1000}, {}, (1, 20)),
    ],
)
def test_a_group_takes_what_it_leaves_out_from_celery(app, settings, given, size):
    app.conf.update(worker_concurrency="3", worker_max_memory_per_child=204_800)
    app.conf.update(worker_max_tasks_per_child=50, **settings)
    group = WorkerGroup.of("one", given).with_defaults(extension.current().group_defaults())
    assert (group.processes, group.threads, group.max_jobs, group.max_memory_mb) == (*size, 50, 200)
