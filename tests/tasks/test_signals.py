import logging

import pytest

import djbus
from djbus import signals, testing
from tests.tasks import framework
from tests.tasks.listening import listening
from tests.tasks.samples import echo, fail, plain_echo, run

pytestmark = pytest.mark.django_db
ENQUEUED = framework.signals.task_enqueued
STARTED = framework.signals.task_started
FINISHED = framework.signals.task_finished


@djbus.task
def snooze():
    raise djbus.Snooze(30)


@pytest.mark.parametrize("task", [echo, plain_echo], ids=["djbus", "django"])
def test_success_sends_djangos_three_signals_from_the_backend_class(task):
    with listening(ENQUEUED, STARTED, FINISHED) as received:
        job_id = task.enqueue(7).id
        testing.drain()

    result = task.get_result(job_id)
    assert [(each.signal, each.result.status) for each in received] == [
        (ENQUEUED, "READY"),
        (STARTED, "RUNNING"),
        (FINISHED, "SUCCESSFUL"),
    ]
    assert {(each.sender, each.result.id) for each in received} == {(djbus.Backend, result.id)}
    assert (received[-1].result, received[-1].handling) == (result, None)


@pytest.mark.parametrize("signal", [ENQUEUED, STARTED, FINISHED])
def test_each_signal_is_sent_when_it_alone_has_a_receiver(signal):
    with listening(signal) as received:
        run(echo.enqueue())

    assert len(received) == 1


def test_finished_is_sent_for_the_final_outcome_only_while_its_error_is_handled():
    with listening(STARTED, FINISHED, signals.job_retrying) as received:
        result = run(fail.using(max_attempts=2).enqueue(), scheduled=True)

    assert [each.signal for each in received] == [STARTED, signals.job_retrying, STARTED, FINISHED]
    assert received[-1].result == result
    assert repr(received[-1].handling) == "ConnectionError('attempt 2 failed')"


def test_retrying_gives_the_error_and_the_delay():
    with listening(signals.job_retrying) as received:
        result = run(fail.using(backoff=12).enqueue())

    [one] = received
    assert (one.sender, one.result, one.delay) == (djbus.Backend, result, 12)
    assert str(one.error) == "attempt 1 failed"


def test_snoozed_gives_the_delay():
    with listening(signals.job_snoozed, signals.job_retrying, FINISHED) as received:
        result = run(snooze.enqueue())

    [one] = received
    assert (one.signal, one.result.id, one.delay) == (signals.job_snoozed, result.id, 30)
    assert (one.result.status, one.result.attempts) == ("READY", 0)


def test_djangos_logger_tells_of_a_success_without_a_traceback(caplog):
    caplog.set_level(logging.DEBUG, framework.PACKAGE)
    result = run(echo.enqueue())

    records = [record for record in caplog.records if record.name == framework.PACKAGE]
    assert [record.levelname for record in records] == ["DEBUG", "INFO", "INFO"]
    assert all(f"id={result.id} " in record.message for record in records)
    assert "Traceback" not in caplog.text
    assert "NoneType" not in caplog.text


def test_error_in_a_receiver_is_logged_and_changes_nothing(caplog):
    def broken(**facts):
        raise RuntimeError("receiver broke")

    for signal in (ENQUEUED, STARTED, FINISHED):
        signal.connect(broken)
    try:
        result = echo.enqueue(7)
        testing.drain()
    finally:
        for signal in (ENQUEUED, STARTED, FINISHED):
            signal.disconnect(broken)

    assert (run(result).return_value, result.attempts) == (7, 1)
    assert sum("receiver broke" in record.message for record in caplog.records) == 3
