"""Processes that exist only as rows, and act through the store on the test's connection."""

from datetime import timedelta
from itertools import count

from django.db.models import F

from djbus.db.caller import Caller
from djbus.models import Process
from djbus.store import claims, outcomes, positions
from djbus.store.fleet import processes

LEASE = 600
_pids = count(1)


def register(role, status="up", *, host="web-2", revision="abc123", **facts):
    pid = next(_pids)
    name = f"{host}:{pid}:x"
    flags = {"ready": status != "starting", "draining": status == "draining"}
    row = processes.Registration(name, None, role, host, pid, revision, **flags, **facts)
    processes.beat(Caller(), [row], LEASE)
    if status == "silent":
        silence(name)
    return name


def worker(*queues, threads=2, status="up", **setup):
    return register("worker", status, queues=queues or ("*",), threads=threads, setup=setup or None)


def scheduler(status="up"):
    return register("scheduler", status)


def silence(process):
    Process.objects.filter(pk=process).update(beat_at=F("beat_at") - timedelta(seconds=2 * LEASE))


def claim(process, limit=1, queue="default"):
    [rows] = Caller().run(claims.request(process, limit, [claims.Range(queue, 0, positions.END)]))
    return claims.receive(process, rows).claims


def settle(*ends):
    return outcomes.settle(Caller(), ends)


def crash(process, times=1):
    """The next job is caught in that many crashes."""
    for _ in range(times):
        [job] = claim(process)
        settle(outcomes.Setback(job.id, job.number, "crashed"))
