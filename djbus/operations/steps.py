"""Each thing that can be done to a batch of jobs, with its signals. Gives the ids it reached.

A signal needs a TaskResult and so the task's code, which is therefore imported only for a
project that has a receiver.
"""

from collections.abc import Iterable, Iterator, Sequence

from django.dispatch import Signal

from djbus import compat, signals
from djbus.db.caller import Caller
from djbus.store import moves, records
from djbus.tasks import announcements, results


def redrive(ids: Sequence[int], queue: str | None = None, payload: str | None = None) -> list[int]:
    return _announce(signals.job_redriven, moves.redrive(Caller(), ids, queue, payload))


def run_now(ids: Sequence[int]) -> list[int]:
    return _announce(signals.job_hurried, moves.run_now(Caller(), ids))


def enqueue_again(ids: Sequence[int]) -> list[int]:
    copies = moves.copy(Caller(), ids)
    if announcements.enqueues_are_heard():
        _announce(compat.task_signals.task_enqueued, copies)
    return copies


def drop(
    ids: Sequence[int], outcome: str, by: str | None, *, dead: bool, waiting: bool
) -> list[int]:
    was_dead = moves.drop(Caller(), ids, outcome, by, dead=dead, waiting=waiting)
    _announce(signals.job_cancelled if outcome == "cancelled" else signals.job_discarded, was_dead)
    if announcements.runs_are_heard():
        for result in _results(job for job, finished in was_dead.items() if not finished):
            announcements.send_failed(result, results.DROPS[outcome](f"The job was {outcome}."))
    return list(was_dead)


def _announce(signal: Signal, ids: Iterable[int]) -> list[int]:
    ids = list(ids)
    for result in _results(ids) if signal.receivers else ():
        announcements.send(signal, result)
    return ids


def _results(ids: Iterable[int]) -> Iterator[results.Result]:
    found = (records.find(Caller(), job) for job in ids)
    return (results.of_record(record) for record in found if record)
