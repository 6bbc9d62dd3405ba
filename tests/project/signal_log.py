"""Records signals in the ledger, in every process of a site with `startup=STARTUP`."""

from djbus import signals
from tests.project.ledger import Ledger

STARTUP = f"from {__name__} import connect; connect()"
NAMES = {
    getattr(signals, name): name
    for name in (
        "job_timed_out",
        "job_interrupted",
        "job_retrying",
        "job_cancelled",
        "breaker_opened",
        "breaker_closed",
    )
}


def record(signal, task_result=None, **facts):
    subject = task_result.id if task_result else facts["task"] or facts["queue"]
    Ledger().record("signal", subject, signal=NAMES[signal])


def connect():
    for signal in NAMES:
        signal.connect(record)


def signals_about(ledger, subject):
    return [entry.signal for entry in ledger.entries("signal", getattr(subject, "id", subject))]
