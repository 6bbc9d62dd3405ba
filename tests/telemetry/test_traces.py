import json

import pytest
from asgiref.sync import async_to_sync
from opentelemetry import context, trace
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

import djbus
from djbus import testing
from djbus.dashboard import links
from djbus.db.caller import Caller
from djbus.models import DeadJob, FinishedJob, Job
from djbus.store import claims, positions
from djbus.tasks.entries.stored_call import StoredCall
from djbus.tasks.execution.executor import Executor
from tests.support.databases import default_database
from tests.support.waiting import wait_for
from tests.telemetry import traced

pytestmark = pytest.mark.django_db

TRACE, PARENT = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"


class Recorder:
    def __init__(self):
        self.provider, self._exporter = TracerProvider(), InMemorySpanExporter()
        self.provider.add_span_processor(SimpleSpanProcessor(self._exporter))
        self.request = self.provider.get_tracer("test").start_as_current_span

    def named(self, name):
        return [span for span in self._exporter.get_finished_spans() if span.name == name]


@pytest.fixture
def spans(monkeypatch):
    """A provider that is set long after `ready()`. The API has no public way to unset one."""
    recorder = Recorder()
    monkeypatch.setattr(trace, "_TRACER_PROVIDER", recorder.provider)
    return recorder


def drain():
    testing.drain(scheduled=True, raise_errors=False)


@pytest.mark.parametrize("task", [traced.plain, traced.awaited, traced.atomic])
@pytest.mark.parametrize("method", ["enqueue", "aenqueue"])
def test_job_runs_in_a_child_of_the_span_that_sent_it(spans, task, method):
    with spans.request("request") as request:
        job = task.enqueue() if method == "enqueue" else async_to_sync(task.aenqueue)()
    drain()

    [sent], [ran] = spans.named("send default"), spans.named("process default")
    assert (sent.kind.name, sent.parent.span_id) == ("PRODUCER", request.context.span_id)
    assert (ran.kind.name, ran.parent.span_id) == ("CONSUMER", sent.context.span_id)
    assert [link.context.span_id for link in ran.links] == [sent.context.span_id]
    assert sent.attributes["messaging.message.id"] == job.id
    assert dict(ran.attributes) == {
        "messaging.system": "djbus",
        "messaging.operation.name": "process",
        "messaging.operation.type": "process",
        "messaging.destination.name": "default",
        "messaging.message.id": job.id,
        "djbus.task": task.module_path,
        "djbus.attempt": 1,
        "djbus.outcome": "succeeded",
    }
    job.refresh()
    assert job.return_value == trace.format_span_id(ran.context.span_id)
    assert not trace.get_current_span().get_span_context().is_valid


def test_without_a_provider_nothing_is_stored():
    traced.plain.enqueue()
    djbus.enqueue_many([djbus.job(traced.plain)])

    assert list(Job.objects.values_list("overrides", "labels")) == [(None, None)] * 2


def test_many_jobs_share_one_span_and_keep_their_options(spans):
    labelled = traced.plain.using(labels={"trace": "mine"}, timeout=9)
    calls = [djbus.job(traced.plain), djbus.job(labelled), djbus.job(traced.single, 1)]
    ids = djbus.enqueue_many(calls)
    assert Job.objects.get(pk=ids[1]).labels == {"trace": "mine"}
    assert labelled.get_result(ids[1]).task.timeout == 9
    drain()

    [sent] = spans.named("send")
    assert sent.attributes["messaging.batch.message_count"] == 3
    parents = [span.parent.span_id for span in spans.named("process default")]
    assert parents == [sent.context.span_id] * 3


def test_retries_redrives_and_handlers_stay_in_the_trace(spans):
    job = traced.fail.using(on_failure=traced.clumsy_handler).enqueue()
    drain()
    djbus.redrive(job)
    drain()

    [sent], ran = spans.named("send default"), spans.named("process default")
    assert {span.parent.span_id for span in ran} == {sent.context.span_id}
    outcomes = [span.attributes["djbus.outcome"] for span in ran]
    assert outcomes == ["retrying", "dead", "dead", "succeeded", "retrying", "dead"]
    assert (ran[0].status.description, ran[0].attributes["error.type"]) == (
        "ValueError: no",
        "ValueError",
    )
    assert "in fail" in ran[0].events[0].attributes["exception.stacktrace"]


def test_callback_is_in_the_trace_that_opened_its_batch(spans):
    with spans.request("request") as request, djbus.batch(on_success=traced.atomic):
        traced.plain.enqueue()
    drain()

    _, callback = spans.named("process default")
    assert callback.parent.span_id == request.context.span_id


def test_unique_keys_and_schedules_know_nothing_of_the_trace(spans):
    assert traced.single.enqueue(1).id == traced.single.enqueue(1).id
    with spans.request("request"):
        assert StoredCall.of(traced.plain, (), {}).overrides is None


def test_traces_do_not_fill_the_cache_of_resolved_tasks(spans):
    for _ in range(3):
        traced.plain.using(timeout=9).enqueue()
    everything = [claims.Range("default", Job.objects.earliest("id").position, positions.END)]
    [rows] = Caller().run(claims.request("test", 3, everything, registered=False))
    executor = Executor(0)
    for claim in claims.receive("test", rows).claims:
        executor.run(claim)

    assert executor._resolve_cached.cache_info()[:2] == (2, 1)


@pytest.mark.parametrize(("flags", "count"), [("01", 1), ("00", 0)])
def test_sampling_and_tracestate_travel(spans, flags, count):
    headers = {"traceparent": f"00-{TRACE}-{PARENT}-{flags}", "tracestate": 'a=x "y,b=2'}
    token = context.attach(TraceContextTextMapPropagator().extract(headers))
    traced.plain.enqueue()
    context.detach(token)
    drain()

    states = [dict(span.context.trace_state) for span in spans.named("process default")]
    assert states == [{"a": 'x "y', "b": "2"}] * count


@pytest.mark.parametrize("unprintable", [True, False])
def test_any_error_makes_a_span_that_can_be_exported(spans, unprintable):
    traced.fail_badly.enqueue(unprintable)
    drain()

    [ran] = spans.named("process default")
    assert DeadJob.objects.count() == 1
    assert 0 < len(ran.status.description.encode()) < 3000


@pytest.mark.parametrize("hook", ["on_start", "on_end"])
def test_failing_span_processor_harms_no_job(spans, hook):
    spans.provider.add_span_processor(
        type("Broken", (SpanProcessor,), {hook: lambda *a, **k: 1 / 0})()
    )
    job = traced.plain.enqueue()
    drain()

    job.refresh()
    assert job.status == "SUCCESSFUL"


def test_page_of_a_job_shows_its_trace_id(spans, admin_client):
    job = traced.plain.enqueue()

    [sent] = spans.named("send default")
    page = admin_client.get(links.to("job", job.id))
    assert trace.format_trace_id(sent.context.trace_id) in page.text


EXPORTING = """
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, ConsoleSpanExporter

provider = TracerProvider()
exporter = ConsoleSpanExporter(
    out=open("spans", "a"), formatter=lambda span: span.to_json(indent=None) + "\\n"
)
provider.add_span_processor(BatchSpanProcessor(exporter))
trace.set_tracer_provider(provider)
"""
SUBSCRIBER = """
import djbus

@djbus.subscribe("traced.*")
def hear(event):
    pass
"""


@pytest.mark.django_db(transaction=True)
def test_trace_reaches_the_threads_and_the_event_loop_of_runbus(site, tmp_path):
    deployed = site(
        startup=EXPORTING,
        code={"shop/tasks.py": SUBSCRIBER},
        INSTALLED_APPS=["djbus", "tests.project", "shop"],
        DATABASES={
            "default": default_database(),
            "other": {"ENGINE": "django.db.backends.sqlite3", "NAME": str(tmp_path / "other")},
        },
        DATABASE_ROUTERS=["djbus.Router"],
        DJBUS={"OUTBOX": ["other"], "WORKERS": {"main": {"threads": 2, "coroutines": 4}}},
    )
    deployed.shell("""
        import djbus
        from django.core.management import call_command
        from opentelemetry import trace
        from tests.telemetry import traced

        call_command("migrate", "djbus", database="other", verbosity=0)
        with trace.get_tracer("test").start_as_current_span("request"):
            for task in (traced.plain, traced.awaited, traced.atomic, traced.fail):
                task.enqueue()
            djbus.publish("traced.here")
            djbus.publish_many([("traced.there", 1)], using="other")
    """)
    host = deployed.runbus("--log-format", "json")
    wait_for(lambda: FinishedJob.objects.count() == 5 and DeadJob.objects.exists())
    assert host.stop() == 0

    exported = [json.loads(line) for line in (deployed.path / "spans").read_text().splitlines()]
    [trace_id] = {span["context"]["trace_id"][2:] for span in exported}
    names = {span["context"]["span_id"]: span["name"] for span in exported}
    parents = sorted(
        names[one["parent_id"]] for one in exported if one["name"].startswith("process")
    )
    assert parents == ["publish"] * 2 + ["send default"] * 5
    inside = FinishedJob.objects.exclude(result=None).values_list("result", flat=True)
    assert [names[f"0x{json.loads(result)}"] for result in inside] == ["process default"] * 3
    assert host.log.count(f'"trace_id": "{trace_id}"') == 2


@pytest.mark.django_db(transaction=True)
def test_opentelemetry_is_not_imported_for_a_project_that_does_not_use_it(site):
    site().shell("""
        import sys
        from djbus import testing
        from tests.project.tasks import mark

        mark.enqueue("x")
        assert testing.drain() == 1
        assert "opentelemetry.trace" not in sys.modules
    """)
