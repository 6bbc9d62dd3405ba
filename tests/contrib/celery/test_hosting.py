"""`runbus` in place of `celery worker` and `celery beat`, with the real packages around Celery."""

import json
import subprocess
import sys
from collections import Counter

import pytest
from django.db import connection

from djbus.models import DeadJob, Job
from tests.support.waiting import wait_for

# Their own pins exclude the newest Django and OpenTelemetry, so they are not in the test extra.
PACKAGES = """
    django-celery-beat==2.9.0 django-timezone-field==7.2.2 python-crontab==3.4.0
    cron-descriptor==2.3.28 opentelemetry-instrumentation-celery==0.66b3
    opentelemetry-instrumentation==0.66b3 wrapt==1.17.3
"""
NOTES = """
    import json, os

    def note(what, detail=None):
        with open("notes", "a") as notes:
            notes.write(json.dumps([what, detail, os.getpid()]) + "\\n")
"""
APP = """
    from djbus.contrib.celery import Celery

    app = Celery("proj", include=["proj.included"])
    app.config_from_object("django.conf:settings", namespace="CELERY")
    app.autodiscover_tasks(["proj"], related_name="jobs")
"""
JOBS = """
    from celery import shared_task
    from django.db import connection
    from proj.notes import note

    @shared_task
    def record(word):
        with connection.cursor() as cursor:
            cursor.execute("SELECT pg_backend_pid()")
            note(word, cursor.fetchone()[0])

    @shared_task
    def parent():
        record.delay("child")
        raise ValueError("It broke.")
"""
MONITORING = """
    import sentry_sdk
    from celery import signals
    from opentelemetry.instrumentation.celery import CeleryInstrumentor
    from opentelemetry.sdk.trace import SpanProcessor, TracerProvider
    from proj.notes import note
    from sentry_sdk.integrations.celery import CeleryIntegration

    class Transport(sentry_sdk.transport.Transport):
        def capture_envelope(self, envelope):
            if event := envelope.get_event():
                error = event["exception"]["values"][-1]
                note("sentry", [error["value"], error["mechanism"]["type"]])

    class Spans(SpanProcessor):
        def on_end(self, span):
            note(span.name, span.context.trace_id)

    @signals.celeryd_init.connect
    def start_sentry(**_):
        sentry_sdk.init("http://key@127.0.0.1/1", transport=Transport,
                        integrations=[CeleryIntegration()])

    @signals.worker_process_init.connect
    def start_tracing(**_):
        provider = TracerProvider()
        provider.add_span_processor(Spans())
        CeleryInstrumentor().instrument(tracer_provider=provider)

    for name in ("worker_process_init", "worker_process_shutdown", "worker_ready",
                 "worker_shutting_down", "worker_shutdown", "beat_init"):
        getattr(signals, name).connect(lambda name=name, **_: note(name), weak=False)
"""


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    target = tmp_path_factory.mktemp("packages")
    pip = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--no-compile"]
    subprocess.run([*pip, "--target", target, *PACKAGES.split()], check=True)
    return target


@pytest.fixture
def project(site):
    """Makes a site whose app, in `proj/celery.py`, nothing imports."""

    def make(included="", startup="", packages="", **settings):
        files = {"__init__": "", "celery": APP, "jobs": JOBS, "notes": NOTES, "included": included}
        return site(
            code={f"proj/{name}.py": source for name, source in files.items()},
            env={"CELERY_APP": "proj"},
            startup=f"import sys; sys.path.append({str(packages)!r}); {startup}",
            **settings,
        )

    return make


def notes(site):
    path = site.path / "notes"
    return list(map(json.loads, path.read_text().split("\n")[:-1])) if path.exists() else []


def counts(site):
    return Counter(what for what, *_ in notes(site))


def test_runbus_is_the_worker_and_beat(project, packages):
    schedule = {"tick": {"task": "proj.jobs.record", "schedule": 1, "args": ["tick"]}}
    site = project(
        MONITORING, "", packages, CELERY_WORKER_CONCURRENCY=2, CELERY_BEAT_SCHEDULE=schedule
    )
    site.shell("import proj.celery; from proj.jobs import parent; parent.delay()")
    host = site.runbus()
    wait_for(lambda: counts(site)["tick"] > 2 and counts(site)["child"])
    # A worker that is still starting would be killed, and so send no signal as it ends.
    wait_for(lambda: sum(worker.ready for worker in host.workers()) == 2, interval=0.15)
    assert host.stop() == 0
    assert "2 processes of 1 thread" in host.output
    assert "as under prefork" in host.output
    once = ("worker_ready", "worker_shutting_down", "worker_shutdown", "beat_init")
    each = ("worker_process_init", "worker_process_shutdown")
    assert [counts(site)[name] for name in (*once, *each)] == [1, 1, 1, 1, 2, 2]
    seen = notes(site)
    assert [detail for what, detail, _ in seen if what == "sentry"] == [["It broke.", "celery"]]
    [trace] = [detail for what, detail, _ in seen if what == "run/proj.jobs.parent"]
    assert ["run/proj.jobs.record", trace] in [one[:2] for one in seen]
    # Celery's Django fixup would have closed the connection after each task.
    assert len({detail for what, detail, _ in seen if what in ("tick", "child")}) <= 2


STORE = """
    from datetime import timedelta
    from django.apps import apps
    from django.db import connection
    from django.utils.timezone import now
    from django_celery_beat.models import ClockedSchedule, IntervalSchedule, PeriodicTask

    with connection.schema_editor() as editor:
        for model in apps.get_app_config("django_celery_beat").get_models():
            editor.create_model(model)
    often = IntervalSchedule.objects.create(every=1, period="seconds")
    for name, fields in {
        "often": {"interval": often},
        "once": {"clocked": ClockedSchedule.objects.create(clocked_time=now()), "one_off": True},
        "disabled": {"interval": often, "enabled": False},
        "later": {"interval": often, "start_time": now() + timedelta(days=1)},
        "broken": {"interval": often, "exchange": "elsewhere", "routing_key": "key"},
    }.items():
        PeriodicTask.objects.create(
            name=name, task="proj.jobs.record", args=f'["{name}"]', **fields
        )
"""


def test_two_hosts_run_the_tasks_of_django_celery_beat_once(project, packages, request):
    def drop_tables():
        with connection.cursor() as cursor:
            for table in connection.introspection.table_names():
                if table.startswith("django_celery_beat"):
                    cursor.execute(f"DROP TABLE {table} CASCADE")

    schedule = {
        name: {"task": "proj.jobs.record", "schedule": 1, "args": [name]}
        for name in ("declared", "disabled")
    }
    startup = "INSTALLED_APPS = [*INSTALLED_APPS, 'django_celery_beat']"
    site = project("", startup, packages, CELERY_BEAT_SCHEDULE=schedule)
    request.addfinalizer(drop_tables)
    site.shell(STORE)
    hosts = site.runbus("--processes", "1"), site.runbus("--only", "scheduler")
    wait_for(lambda: min(counts(site)["often"], counts(site)["declared"]) >= 2)
    wait_for(lambda: counts(site)["once"] and hosts[1].output)
    unsent = wait_for(DeadJob.objects.first)
    assert unsent.task.endswith(".send_periodic_task")
    assert "broken" in unsent.payload
    assert [host.stop() for host in hosts] == [0, 0]
    assert counts(site).keys() == {"often", "declared", "once"}
    assert counts(site)["once"] == 1
    assert "django-celery-beat" in hosts[0].output


def test_celerys_commands_only_drain_the_old_broker(project):
    folders = {"data_folder_in": ".", "data_folder_out": ".", "control_folder": "control"}
    site = project(CELERY_BROKER_URL="filesystem://", CELERY_BROKER_TRANSPORT_OPTIONS=folders)
    for command in ("worker", "beat"):
        refused = site.start("-m", "celery", command)
        assert refused.wait() == 1
        assert "manage.py runbus" in refused.log
    site.shell(f"""
        from celery import Celery
        old = Celery(broker="filesystem://", broker_transport_options={folders})
        old.send_task("proj.jobs.parent")
    """)
    site.env["DJBUS_DRAIN_BROKER"] = "1"
    site.start("-m", "celery", "worker", "--pool=solo", "--without-mingle", "--without-gossip")
    wait_for(lambda: Job.objects.filter(task="proj.jobs.record").exists())
