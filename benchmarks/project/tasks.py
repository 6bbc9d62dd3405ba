import time

from django.conf import settings
from django.utils.module_loading import import_string

from benchmarks.ledger import record

task = import_string(settings.TASK_DECORATOR)


@task
def noop(number: int) -> None:
    record(number)


@task
def one_minute(number: int) -> None:
    record(number)
    time.sleep(60)
