"""Tasks whose code a test supplies, so that it can change between runs as a deploy would."""

import djbus
from tests.project.ledger import Ledger
from tests.project.models import Note

code = {}


@djbus.task(max_attempts=3)
def scripted(*arguments):
    return code["job"](djbus.current_job(), *arguments)


@djbus.task(max_attempts=3)
async def scripted_async(*arguments):
    return await code["job"](djbus.current_job(), *arguments)


def enqueue(function, *arguments, task=scripted, **options):
    code["job"] = function
    return task.using(**options).enqueue(*arguments)


def did(name, value=None):
    """A step's work, which leaves a trace that no rollback removes."""
    Ledger().record("start", name)
    return value


def fail(name, times=1000):
    did(name)
    if len(Ledger().starts(name)) <= times:
        raise ConnectionError(f"{name} failed")
    return name


def note(text):
    return Note.objects.create(text=text).pk


def notes():
    return list(Note.objects.order_by("id").values_list("text", flat=True))


@djbus.task(max_attempts=1)
def child(name, failures=0):
    return fail(name, failures)


@djbus.task
def approve():
    return djbus.current_job().receive("approved").payload
