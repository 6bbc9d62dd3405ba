"""Celery tasks, which run as they are on Redis and on djbus."""

from celery import shared_task

from benchmarks import work
from benchmarks.ledger import record

CONFIG = {"task_acks_late": True, "task_ignore_result": True}


@shared_task(name="noop")
def noop(number: int) -> None:
    record(number)


@shared_task(name="orm")
def orm(number: int) -> None:
    work.orm(number)


@shared_task(name="wait")
def wait(number: int) -> None:
    work.wait(number)
