"""Celery builds, routes and announces a message as ever, and its producer makes a job of it."""

import json
import sys
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from functools import cached_property, lru_cache, partial
from typing import Any, NoReturn

import kombu
from celery.app import amqp
from celery.utils.time import maybe_make_aware
from kombu.common import Broadcast
from kombu.transport import base

from djbus import conf
from djbus.conf.schema import Settings
from djbus.contrib.celery import declarations, messages, results, running
from djbus.contrib.celery.declarations import CeleryTask
from djbus.contrib.celery.messages import Message
from djbus.db.caller import Caller
from djbus.exceptions import BusError, InvalidOption
from djbus.store.rows import Extras, JobRow
from djbus.tasks.adoption import adopt
from djbus.tasks.definition import OwnTask, unchecked
from djbus.tasks.enqueueing import labels, single

# These brokers take the message with the lowest priority first. The others take the highest.
_LOWEST_FIRST = ("redis", "sentinel", "valkey")
_HIGHEST_PRIORITY = 100
# A message has this property if its sender did not know the task, and so its options.
BY_NAME = "by_name"
_PROPERTIES = ("reply_to", "reprs", "was_named", "app_id", "message_id", "user_id", "timestamp")
# A caller gives these to keep the arguments out of Celery's log.
_REPRS = ("argsrepr", "kwargsrepr")


class _NoBroker(base.Transport):
    driver_type = driver_name = "djbus"

    def establish_connection(self) -> NoReturn:
        raise BusError(
            "This Celery app has no broker: its messages are djbus's jobs. In place of remote "
            "control and events, use `manage.py bus` or the dashboard."
        )


class _Connection(kombu.Connection):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(transport=_NoBroker)


class AMQP(amqp.AMQP):
    Connection = BrokerConnection = _Connection

    @cached_property
    def producer(self) -> Any:
        """Celery wants a producer at hand to send a task, but the sender never uses this one."""
        return kombu.Producer(_Connection(), auto_declare=False)

    @cached_property
    def create_task_message(self) -> Callable[..., Any]:
        def create(
            task_id: str, name: str, args: Any, kwargs: Any, countdown: Any, *rest: Any, **more: Any
        ) -> Any:
            message = self.as_task_v2(task_id, name, args, kwargs, countdown, *rest, **more)
            # A countdown runs on the database's clock, which the header `eta` knows nothing of.
            message.properties["countdown"] = countdown
            message.properties["reprs"] = {name: more[name] for name in _REPRS if more.get(name)}
            return message._replace(sent_event=None)

        return create

    def _create_task_sender(self) -> Callable[..., Any]:
        send, jobs = super()._create_task_sender(), _JobProducer(self.app)

        def send_as_job(producer: Any, name: str, message: Any, **options: Any) -> None:
            queue = self._queue_of(name, options)
            send(jobs, name, message, **{**options, "retry": False, "job_queue": queue})

        return send_as_job

    def _queue_of(self, name: str, options: Mapping[str, Any]) -> str:
        """Refuse a route on which an exchange would have a say."""
        queue = options.get("queue") or self.default_queue
        queue = self.queues[queue] if isinstance(queue, str) else queue
        own = queue.exchange or self.default_exchange
        exchange, key = options.get("exchange"), options.get("routing_key")
        kind = options.get("exchange_type") or own.type
        if isinstance(queue, Broadcast) or kind not in ("direct", "topic"):
            what = f"the broadcast queue or {kind} exchange {own.name!r}"
        elif exchange and getattr(exchange, "name", exchange) != own.name:
            what = f"the exchange {getattr(exchange, 'name', exchange)!r}"
        elif key and key != queue.routing_key and (exchange or kind == "topic"):
            what = f"the routing key {key!r}"
        else:
            return str(queue.name)
        raise InvalidOption(
            f"Cannot send {name} to {what}: a job is in exactly one queue. "
            "Name that with queue= or in task_routes."
        )


class _JobProducer:
    def __init__(self, app: Any) -> None:
        self.app = app

    def publish(
        self, body: Any, *, headers: dict[str, Any], serializer: str, job_queue: str, **given: Any
    ) -> None:
        app, countdown = self.app, given.get("countdown")
        run, declared = running.current.get(), declarations.named(app, headers["task"])
        properties = {name: given[name] for name in _PROPERTIES if given.get(name)}
        if (priority := given.get("priority")) is not None:
            properties["priority"] = priority
        if declared.celery_task is None:
            properties[BY_NAME] = True
        message, args, kwargs = messages.pack(
            body, headers, properties, serializer, messages.accepted(app)
        )
        is_retry = run is not None and _is_retry(run, headers)
        queue = job_queue if is_retry or job_queue != app.conf.task_default_queue else None
        task = _placed(declared, queue, job_priority(app, priority), conf.current())
        build = partial(row_of, app, task, message, countdown)
        if run and is_retry:
            # The header keeps the count that the job began with. Its attempts add the rest.
            kept = {**headers, "retries": run.message.headers["retries"]}
            message, job_labels = message._replace(headers=kept), run.claim.labels
            run.retry = row_of(app, task, message, countdown, args, kwargs, job_labels)
            run.retry_cause = sys.exception()
        elif run and _is_part_of_outcome(run, headers):
            row = build(args, kwargs)
            running.with_outcome(partial(single.enqueue, task, args, kwargs, lambda *_: row))
        else:
            single.enqueue(task, args, kwargs, build)


def _is_retry(run: running.Run, headers: Mapping[str, Any]) -> bool:
    request = run.request
    again = (request["id"], request["task"], request["retries"] + 1)
    return run.retry is None and (headers["id"], headers["task"], headers["retries"]) == again


def _is_part_of_outcome(run: running.Run, headers: Mapping[str, Any]) -> bool:
    """Whether the tracer sends this as a callback, or the task as its own replacement."""
    # `replace` raises `Ignore`, which rolls back any transaction that the task has open.
    if headers["replaced_task_nesting"] > run.request["replaced_task_nesting"]:
        return True
    return run.has_ended and run.message.canvas is not None and not Caller().in_transaction


def is_lowest_first(app: Any) -> bool:
    """Whether the project's priorities were written for a broker that takes 0 first."""
    broker = app.conf.broker_transport or app.conf.broker_write_url or ""
    return any(name in str(broker).partition("://")[0] for name in _LOWEST_FIRST)


def job_priority(app: Any, priority: int | None) -> int | None:
    if priority is None:
        return None
    size = max(0, min(int(priority), _HIGHEST_PRIORITY))
    return -size if is_lowest_first(app) else size


@lru_cache(maxsize=1024)
def _placed(task: CeleryTask, queue: str | None, priority: int | None, _: Settings) -> OwnTask:
    placed = adopt(task, queue, priority)
    if task.celery_task is not None:
        return placed
    # Templates need the names of the task's parameters, so the worker fills those in.
    return unchecked(CeleryTask, placed, labels={}, fair=None, concurrency=None, rate_limit=None)


def row_of(
    app: Any,
    task: OwnTask,
    message: Message,
    countdown: float | None,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    kept_labels: str | None = None,
) -> JobRow:
    """`kept_labels` are those of the job that the row is to change."""
    kept = json.loads(kept_labels) if kept_labels else None
    row, headers = single.builder_for(task).build(args, kwargs, kept), message.headers
    template = row.template
    if countdown:
        template = template._replace(delay=max(float(countdown), 0))
    elif headers["eta"]:
        template = template._replace(run_after=_moment(app, headers["eta"]))
    if headers["expires"]:
        row = row.adding(Extras(expires_at=_moment(app, headers["expires"]).isoformat()))
    job_labels = {**json.loads(row.labels or "{}"), messages.LABEL: labels.text(headers["id"])}
    row = row._replace(template=template, labels=json.dumps(job_labels, ensure_ascii=False))
    row = row.with_facts({messages.FACT: message.as_fact()})
    with_handler: Callable[..., JobRow] = results.load_endings().with_handler
    return with_handler(app, message, row)


def _moment(app: Any, text: str) -> datetime:
    """Celery's workers read a time that has no zone as UTC, unless `enable_utc` is off."""
    zone = None if app.conf.enable_utc else app.timezone
    return single.instant(maybe_make_aware(datetime.fromisoformat(text), zone))
