import json
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from fractions import Fraction
from uuid import uuid4

import pytest
from celery import signals
from django.db import transaction
from kombu import Exchange, Queue
from kombu.common import Broadcast
from kombu.exceptions import ContentDisallowed, EncodeError
from kombu.utils import json as kombu_json

import djbus
from djbus import testing
from djbus.contrib.celery import Celery
from djbus.exceptions import BusError, InvalidOption
from djbus.models import DeadJob, FinishedJob, Job
from tests.contrib.celery import run_tasks as tasks
from tests.contrib.celery.run_tasks import calls

pytestmark = pytest.mark.django_db


@pytest.fixture(autouse=True)
def _no_calls():
    calls.clear()


@pytest.fixture
def conf():
    """The settings of the tasks' app, which are put back afterwards."""
    before = dict(tasks.app.conf.changes)
    yield tasks.app.conf
    tasks.app.conf.changes.clear()
    tasks.app.conf.changes.update(before)


def sender(**settings):
    return Celery(set_as_current=False, **settings)


def test_a_message_is_a_job_under_the_tasks_name_with_its_arguments():
    sent = tasks.add.apply_async((1,), {"y": 2}, link=tasks.add.s(10), countdown=0)

    job = Job.objects.get()
    assert (job.task, job.queue, job.payload) == ("add", "celery", '[[1],{"y":2}]')
    assert job.labels == {"celery_id": sent.id}
    testing.drain()
    assert calls == [(1, 2), (3, 10)]


def test_a_message_is_part_of_the_callers_transaction(django_capture_on_commit_callbacks):
    with transaction.atomic():
        tasks.add.delay(1, 2)
        transaction.set_rollback(True)
    with django_capture_on_commit_callbacks(execute=True):
        tasks.add.delay_on_commit(3, 4)
        assert not Job.objects.exists()

    testing.drain()
    assert calls == [(3, 4)]


def test_countdown_eta_and_expires():
    now = datetime.now(UTC)
    tasks.add.apply_async((1, 1), countdown=60)
    tasks.add.apply_async((2, 2), eta=(now + timedelta(hours=1)).replace(tzinfo=None))
    tasks.add.apply_async((3, 3), countdown=600, expires=300)
    tasks.add.apply_async((4, 4), expires=now - timedelta(seconds=1))

    for seconds, expected in ((0, []), (61, [(1, 1)]), (3600, [(1, 1), (2, 2)])):
        testing.advance(seconds)
        testing.drain()
        assert calls == expected
    assert FinishedJob.objects.filter(outcome="expired").count() == 2


def test_the_request_has_what_the_caller_and_the_publish_signals_gave():
    def stamp(headers, **_):
        headers["traced"] = "yes\0"

    signals.before_task_publish.connect(stamp, sender="inspect")
    try:
        tasks.inspect.apply_async(task_id="mine", headers={"a": 1}, shadow="other", priority=4)
    finally:
        signals.before_task_publish.disconnect(stamp, sender="inspect")
    testing.drain()

    [request] = calls
    assert (request.id, request.shadow, request.delivery_info["priority"]) == ("mine", "other", 4)
    assert request.headers == {"a": 1, "traced": "yes\0"}


def test_link_error_runs_for_a_final_failure():
    tasks.fail.apply_async(["odd"], link_error=tasks.note.si("failed"))
    testing.drain(raise_errors=False)

    assert calls == ["on_failure ValueError", (("failed",), {})]


def test_routes_choose_the_queue_and_task_options_move_the_rest(settings):
    settings.DJBUS = {"TASK_OPTIONS": {"far.*": {"queue_name": "moved"}}}
    feeds = Queue("feeds", Exchange("news", "topic"), routing_key="feed.#")
    app = sender(task_routes={"far.feed": "feeds"}, task_queues=[Queue("celery"), feeds])
    app.send_task("far.feed")
    app.send_task("far.feed", queue="urgent")
    app.send_task("far.other", [1])

    assert [job.queue for job in Job.objects.order_by("id")] == ["feeds", "urgent", "moved"]


@pytest.mark.parametrize(("broker", "order"), [("redis", [0, 9]), ("amqp", [9, 0])])
def test_priority_is_read_as_the_former_broker_read_it(broker, order):
    app = sender(broker=f"{broker}://127.0.0.1:1")
    for priority in reversed(order):
        app.send_task("add", [priority, 0], priority=priority)
    testing.drain()

    assert [x for x, _ in calls] == order


@pytest.mark.parametrize(
    "route",
    [
        {"exchange": "other", "routing_key": "a.b"},
        {"queue": Broadcast("everyone")},
        {"queue": Queue("feeds", Exchange("news", "topic"), "feed.#"), "routing_key": "other"},
    ],
)
def test_a_route_through_an_exchange_is_refused(route):
    with pytest.raises(InvalidOption, match="exactly one queue"):
        tasks.add.apply_async((1, 2), **route)
    assert not Job.objects.exists()


def test_nothing_connects_to_the_broker():
    with pytest.raises(BusError, match="no broker"), tasks.app.connection() as connection:
        connection.ensure_connection(max_retries=0)
    with tasks.app.producer_pool.acquire() as producer:
        tasks.add.apply_async((1, 2), producer=producer)
    with tasks.app.producer_or_acquire() as producer, pytest.raises(BusError, match="no broker"):
        producer.publish({"raw": 1}, routing_key="other")
    assert Job.objects.count() == 1


def test_eager_mode_makes_no_job(conf):
    conf.task_always_eager = True

    assert tasks.add.delay(1, 2).get() == 3
    assert not Job.objects.exists()


def test_task_options_read_a_bound_tasks_parameters_and_hide_its_secrets(settings):
    options = {"fair": "{tenant}", "labels": {"who": "{tenant}", "key": "{password}"}}
    settings.DJBUS = {"TASK_OPTIONS": {"inspect": options}}
    tasks.inspect.delay("acme", "hunter2-secret")

    job = Job.objects.get()
    assert (job.labels["who"], job.limits["fair"].endswith("acme")) == ("acme", True)
    assert "hunter2" not in json.dumps([job.labels, job.facts])
    assert "hunter2" not in str(djbus.why(job.id))


def test_a_task_gets_what_the_json_round_trip_gives():
    sent = [(1, 2), {3: "a"}, Decimal("1.10"), uuid4(), datetime.now(UTC), b"\xff", "a\0", 1e999]
    tasks.note.delay(*sent, nested={"__djbus__": ["model", "auth.user"], "text": ["\0"]})
    testing.drain()

    [(args, kwargs)] = calls
    assert list(args) == kombu_json.loads(kombu_json.dumps(sent))
    assert kwargs == {"nested": {"__djbus__": ["model", "auth.user"], "text": ["\0"]}}
    with pytest.raises(EncodeError):
        tasks.note.delay(Fraction(1, 3))


def test_pickle_is_read_only_where_it_is_accepted(conf):
    with pytest.raises(ContentDisallowed):
        tasks.note.apply_async([Fraction(1, 3)], serializer="pickle")

    conf.accept_content = ["json", "pickle"]
    for _ in range(2):
        tasks.note.apply_async([(1, Fraction(1, 3)), 7], serializer="pickle")
    assert "<Fraction>" in Job.objects.first().payload
    Job.objects.filter(id=Job.objects.order_by("id").last().id).update(payload="[[5,7],{}]")
    testing.drain()
    assert calls == [(((1, Fraction(1, 3)), 7), {}), ((5, 7), {})]

    tasks.note.apply_async([Fraction(1, 3)], serializer="pickle")
    conf.accept_content = ["json"]
    testing.drain(raise_errors=False)
    assert DeadJob.objects.get().error_class.endswith("ContentDisallowed")
