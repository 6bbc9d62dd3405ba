"""Celery's pool settings, as the defaults of a worker group."""

import os
from collections.abc import Sequence
from typing import Any

from djbus.conf.reading import GROUP
from djbus.conf.schema import WorkerGroup

# Each process keeps two connections, so one for every core of a large host could use them all up.
_MOST_BY_DEFAULT = 8
# A green pool may be of thousands, and each thread keeps a connection.
MOST_FOR_GREEN = 20


def kind(conf: Any) -> str:
    """One of "prefork", "threads", "solo", "gevent" and "eventlet", or else "custom"."""
    name = str(conf.worker_pool).replace("processes", "prefork")
    known = ("prefork", "threads", "solo", "gevent", "eventlet")
    return next((one for one in known if one.removesuffix("s") in name), "custom")


def defaults(conf: Any) -> dict[str, Any]:
    size = _concurrency(conf)
    processes, threads = {
        "solo": (1, 1),
        "threads": (1, min(size, 1024)),
        "gevent": (1, min(size, MOST_FOR_GREEN)),
        "eventlet": (1, min(size, MOST_FOR_GREEN)),
    }.get(kind(conf), (min(size, 256), 1))
    kibibytes = float(conf.worker_max_memory_per_child or 0)
    return {
        "processes": processes,
        "threads": threads,
        "max_jobs": GROUP["max_jobs"](int(conf.worker_max_tasks_per_child or 0) or None),
        "max_memory_mb": max(kibibytes / 1024, 1) if kibibytes else None,
    }


def _concurrency(conf: Any) -> int:
    # Celery too falls back on the cores for 0, "auto" and any other word.
    if (given := str(conf.worker_concurrency).strip()).isdecimal() and int(given):
        return int(given)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, _MOST_BY_DEFAULT)


def in_words(groups: Sequence[WorkerGroup]) -> str:
    if threaded := [group.name for group in groups if group.threads > 1]:
        return f"; they share a process in {', '.join(threaded)}, so must be thread-safe"
    return "; one at a time in each process, as under prefork" if groups else ""
