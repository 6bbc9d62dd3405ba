"""The ways out of the dead-letter queue."""

from djbus import signals
from djbus.conf import values
from djbus.db.caller import Caller
from djbus.exceptions import BusError, InvalidOption, JobDiscarded, WrongState
from djbus.store import moves, records
from djbus.tasks import announcements, ids, results


def redrive(job: ids.JobRef, *, queue_name: str | None = None) -> None:
    """Run a dead job again, under its own id and with a full set of attempts.

    djbus.redrive(result)
    """
    try:
        queue = None if queue_name is None else values.name(queue_name)
    except ValueError as error:
        raise InvalidOption(f"queue_name of redrive() {error}.") from None
    number, caller = ids.job_id(job), Caller()
    if not moves.redrive(caller, [number], queue):
        raise _refusal(caller, number, "only a dead job can be redriven")
    if signals.job_redriven.receivers and (record := records.find(caller, number)):
        announcements.send(signals.job_redriven, results.of_record(record))


def discard(job: ids.JobRef) -> None:
    """Give up on a dead or waiting job. It stays on record as long as finished jobs do.

    djbus.discard(result)
    """
    number, caller = ids.job_id(job), Caller()
    was_dead = moves.discard(caller, [number]).get(number)
    if was_dead is None:
        raise _refusal(caller, number, "only a dead or waiting job can be discarded")
    if record := records.find(caller, number):
        result = results.of_record(record)
        announcements.send(signals.job_discarded, result)
        if not was_dead:
            announcements.send_failed(result, JobDiscarded("The job was discarded."))


def _refusal(caller: Caller, number: int, rule: str) -> BusError:
    if record := records.find(caller, number):
        return WrongState(f"The state of job {number} is {record.state!r}, and {rule}.")
    return ids.not_found(number)
