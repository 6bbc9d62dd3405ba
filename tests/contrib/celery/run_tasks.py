"""Tasks as a project on Celery would write them."""

import time

import celery
from celery.exceptions import Ignore, Reject, SoftTimeLimitExceeded
from django.contrib.auth.models import Group
from django.db import transaction

from djbus.contrib.celery import Celery

app = Celery("runs", set_as_current=False, broker="amqp://127.0.0.1:1//")
app.conf.accept_content = ["json"]
calls = []


class Noting(celery.Task):
    def on_failure(self, exc, task_id, args, kwargs, einfo):
        calls.append(f"on_failure {type(exc).__name__}")

    def on_retry(self, exc, task_id, args, kwargs, einfo):
        calls.append(f"on_retry {type(exc).__name__}")


def task(**options):
    return lambda function: app.task(shared=False, name=function.__name__, **options)(function)


@task()
def add(x, y):
    calls.append((x, y))
    return x + y


@task()
def note(*args, **kwargs):
    calls.append((args, kwargs))


@task(bind=True)
def inspect(self, tenant=None, password=None):
    calls.append(self.request)
    return password


@task(base=Noting, throws=(KeyError,))
def fail(kind, password=None):
    raise {"expected": KeyError, "exit": SystemExit}.get(kind, ValueError)(f"{kind} {password}")


@task(base=Noting, bind=True, max_retries=2, default_retry_delay=0)
def again(self, n, until=99, **options):
    calls.append((n, self.request.retries, self.request.delivery_info["routing_key"]))
    try:
        if n < until:
            raise ConnectionError(f"down {n}")
    except ConnectionError as error:
        self.retry(args=[n + 1], exc=error, **options)


@task(autoretry_for=(ConnectionError,), retry_kwargs={"max_retries": 1, "countdown": 0})
def automatic(is_covered):
    calls.append("ran")
    raise ConnectionError("down") if is_covered else ValueError("other")


@task(bind=True, acks_late=True)
def decide(self, how):
    calls.append(how)
    if how == "replace":
        with transaction.atomic():
            return self.replace(add.s(1, 2))
    if how == "ignore":
        raise Ignore
    if len(calls) < 3 and not self.request.delivery_info["redelivered"]:
        raise Reject("not now", requeue=how == "requeue")
    return None


@task(base=Noting, soft_time_limit=0.05)
def slow(is_caught):
    try:
        for _ in range(3000):
            time.sleep(0.01)
    except SoftTimeLimitExceeded:
        calls.append("soft")
        while not is_caught:
            time.sleep(0.01)


@task(rate_limit="1/m", acks_late=True)
def limited():
    calls.append("ran")


class Auditing(celery.Task):
    def on_failure(self, exc, task_id, args, kwargs, einfo):
        Group.objects.create(name="audit")


@task(base=Auditing)
def write(name, fails):
    Group.objects.create(name=name)
    if fails:
        raise ValueError(name)
