"""Signals about jobs that are known only by id.

A signal needs a TaskResult and so the task's code, which is therefore imported only for a
project that has a receiver. The job is read at once, and the signal sent if the caller commits.
"""

from collections.abc import Container, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

from django.dispatch import Signal

from djbus import compat, signals
from djbus.db import Link
from djbus.store import records
from djbus.tasks import results
from djbus.tasks.reporting import job_signals

_OF_DROP = {
    "cancelled": signals.job_cancelled,
    "discarded": signals.job_discarded,
    "expired": signals.job_expired,
}


def send(link: Link, signal: Signal, ids: Iterable[int], **facts: Any) -> None:
    for result in _results(link, ids) if signal.receivers else ():
        job_signals.at_commit(partial(job_signals.send, signal, result, **facts))


def send_now(link: Link, signal: Signal, ids: Iterable[int]) -> None:
    for result in _results(link, ids) if signal.receivers else ():
        job_signals.send(signal, result)


def enqueued(link: Link, ids: Iterable[int]) -> None:
    if job_signals.enqueues_have_receivers():
        send(link, compat.task_signals.task_enqueued, ids)


def finished(link: Link, ids: Iterable[int]) -> None:
    if job_signals.runs_have_receivers():
        send(link, compat.task_signals.task_finished, ids)


def died(link: Link, job: int, error: Exception, cause: str) -> None:
    for result in _results(link, [job]):
        job_signals.at_commit(partial(job_signals.send_died, result, error, cause))


def discarded(link: Link, job: int, error: Exception) -> None:
    for result in _results(link, [job]):
        job_signals.at_commit(partial(job_signals.send_discarded, result, error))


def dropped(link: Link, outcome: str, ids: Sequence[int], were_dead: Container[int] = ()) -> None:
    """Announce jobs that will never run. Those that `were_dead` have had `task_finished`."""
    send(link, _OF_DROP[outcome], ids, **({"error": None} if outcome == "discarded" else {}))
    if job_signals.runs_have_receivers():
        for result in _results(link, (job for job in ids if job not in were_dead)):
            error = results.drop_error(outcome)
            job_signals.at_commit(partial(job_signals.send_failed, result, error))


def _results(link: Link, ids: Iterable[int]) -> Iterator[results.Result]:
    found = (records.find(link, job) for job in ids)
    return (results.of_record(record) for record in found if record)
