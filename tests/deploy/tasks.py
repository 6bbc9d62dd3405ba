from django.db import connection, transaction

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


@djbus.task(max_attempts=1)
def in_pieces(left, way="one"):
    """Enqueues itself until none is left. Its piece 1 dies once, if it goes the failing way."""
    tasks.noop.enqueue()
    if way == "failing" and left == 1:
        tasks.fail.func("piece", 1)
    later = in_pieces.using(delay=60)
    if left and way == "many":
        djbus.enqueue_many([djbus.job(tasks.noop), djbus.job(later, left - 1, way)])
    elif left:
        later.enqueue(left - 1, way)


@djbus.task(unique=djbus.Unique("pieces", on_conflict="replace"), keep=0, atomic=True)
def in_unique_pieces(left, way):
    if left:
        in_unique_pieces.using(delay=60).enqueue(left - 1, way)


@djbus.task(atomic=True)
def from_hook(left):
    def go_on():
        tasks.hold.func("hook")
        from_hook.enqueue(left - 1)

    if left:
        transaction.on_commit(go_on)
    else:
        tasks.mark.func("last piece")


@djbus.task
async def async_sleeper():
    await djbus.current_job().asleep("rest", 60)


@djbus.task
def sleeper():
    djbus.current_job().sleep("rest", 60)


@djbus.task
def backfill():
    job = djbus.current_job()
    job.sleep("rest", 1)
    job.each("rows", range(4), lambda rows: tasks.hold.func(f"page {rows[0]}"), size=2)


@djbus.task
def resting_backfill():
    djbus.current_job().each("rows", range(1000), len, size=250, pause=60)
