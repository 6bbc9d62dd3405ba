from django.db import connection

import djbus
from tests.project import tasks


@djbus.task(max_attempts=1)
def fail_for_good(name, times):
    tasks.fail.func(name, times)


@djbus.task(keep=0)
def leave_no_trace():
    pass


class Refusing:
    def on_enqueue(self, job):
        if "refused" in job.args:
            raise LookupError("no tenant")


class BadQuery:
    def on_enqueue(self, job):
        connection.cursor().execute("SELECT * FROM tenants")


@djbus.task(unique=djbus.Unique("index"))
def reindex(part="all"):
    return part


@djbus.task(unique=djbus.Unique("index", on_conflict="replace"))
def reindex_latest(part="all"):
    return part


@djbus.task(unique=djbus.Unique("index", on_conflict="raise"))
def reindex_alone(part="all"):
    return part
