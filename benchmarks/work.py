"""What a job does. Every contender runs these same functions."""

import time
from collections.abc import Callable

from benchmarks.ledger import record

WAIT = 0.02
STEPS = 10
PAGE = 500
CHUNK = 100


def orm(number: int) -> None:
    from benchmarks.project.models import Account

    record(number)
    account = Account.objects.get(pk=number)
    account.balance += 1
    account.save(update_fields=["balance"])


def wait(number: int) -> None:
    record(number)
    time.sleep(WAIT)


def steps_of(number: int) -> list[tuple[str, int]]:
    """The name of each step of this job, and the number that the step records."""
    return [(f"step {index}", number * STEPS + index) for index in range(STEPS)]


async def arecord(number: int) -> None:
    record(number)


def topic(number: int) -> str:
    """No subscriber of the project matches it, so an event makes no other job."""
    return f"approvals.{number}.given"


def prepare(name: str, url: str) -> None:
    """For a peer that is no Django app. Its threads keep their connections from job to job."""
    if name == "orm":
        import django
        from django.conf import settings

        from scripts.devdb import django_database

        databases = {"default": django_database(url)}
        settings.configure(DATABASES=databases, INSTALLED_APPS=["benchmarks.project"])
        django.setup()


def outside_django(name: str, url: str) -> Callable[[int], None]:
    prepare(name, url)
    return {"orm": orm, "wait": wait}[name]
