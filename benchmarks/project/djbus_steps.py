"""djbus's tasks that take steps."""

from django.db import transaction
from django.db.models import F

import djbus
from benchmarks import work
from benchmarks.ledger import record
from benchmarks.project.models import Account

__all__ = ["bare_loop", "each", "receiver", "sleeper", "ten_async_steps", "ten_steps"]


@djbus.task
def ten_steps(number: int) -> None:
    job = djbus.current_job()
    for name, step in work.steps_of(number):
        job.step(name, record, step)


@djbus.task
async def ten_async_steps(number: int) -> None:
    job = djbus.current_job()
    for name, step in work.steps_of(number):
        await job.astep(name, work.arecord, step)


@djbus.task
def receiver(number: int) -> None:
    if djbus.current_job().receive(work.topic(number), timeout="7d"):
        record(number)


@djbus.task
def sleeper(number: int) -> None:
    djbus.current_job().sleep("cool off", "3d")
    record(number)


def credit(accounts: list[Account]) -> None:
    keys = [account.pk for account in accounts]
    Account.objects.filter(pk__in=keys).update(balance=F("balance") + 1)


@djbus.task
def each(number: int) -> None:
    job = djbus.current_job()
    job.step("begin", record, 0)
    job.each("credit", Account.objects.all(), credit, size=work.PAGE)
    record(1)


@djbus.task
def bare_loop(number: int) -> None:
    """It has the pages and transactions of `each`, but keeps its cursor in memory."""
    record(0)
    cursor = -1
    while True:
        with transaction.atomic():
            page = list(Account.objects.filter(pk__gt=cursor).order_by("pk")[: work.PAGE])
            if not page:
                break
            credit(page)
        cursor = page[-1].pk
    record(1)
