"""Ending a trial whose backlog must outlast it."""

import djbus
from benchmarks.exceptions import TrialError
from benchmarks.ledger import Start, check_exactly_once
from benchmarks.trial import Trial
from benchmarks.workers import Workers

_RUNNING = "SELECT FROM djbus_job WHERE state = 'running' LIMIT 1"


def halt(trial: Trial, workers: Workers, jobs: int, entries: int = 1) -> list[Start]:
    """Pause the queue, and give the ledger once every job has either run once or still waits.

    Each job makes this many `entries` in the ledger.
    """
    contender = trial.contender
    djbus.pause("default")

    def is_at_rest() -> bool:
        seen = trial.ledger.count()
        is_stored = not contender.database.execute(_RUNNING).rowcount
        return is_stored and contender.done() * entries == seen == trial.ledger.count()

    workers.wait(is_at_rest, "the store and the ledger to agree", every=0.2)
    starts = trial.ledger.starts()
    check_exactly_once(starts, range(jobs * entries), cut_short=True)
    if (ran := len(starts) // entries) + (waiting := contender.waiting()) != jobs:
        raise TrialError(f"Of {jobs:,} jobs, {ran:,} ran and {waiting:,} still wait.")
    return starts
