"""What Django says of a failed task: its line in the log, and its words."""

import io
import logging

import pytest

import djbus
from djbus import compat, testing
from tests.tasks import framework
from tests.tasks.samples import run

pytestmark = pytest.mark.django_db


@djbus.task(max_attempts=1)
def unlock(password):
    raise LookupError(f"no door takes {password}")


@pytest.fixture
def log(monkeypatch):
    monkeypatch.setattr(
        compat.task_logger, "handlers", [handler := logging.StreamHandler(io.StringIO())]
    )
    handler.setFormatter(logging.Formatter("%(levelname)s %(message)s"))
    return handler.stream


def test_death_is_an_error_without_secrets_and_a_discard_is_none(log, caplog):
    caplog.set_level(logging.INFO, compat.task_logger.name)
    result = unlock.enqueue("hunter2")
    unlock.using(discard_on=LookupError).enqueue("hunter2")
    testing.drain(raise_errors=False)

    text = log.getvalue()
    assert f"ERROR Task id={result.id} " in text
    assert (text.count("ERROR"), "LookupError: no door takes" in text) == (1, True)
    assert "hunter2" not in text
    assert (text.count("state=FAILED"), text.count("Traceback")) == (2, 1)
    assert [one.name for one in caplog.records if one.levelname == "ERROR"] == ["djbus"]


def test_stream_that_both_loggers_write_to_has_the_death_once(log, monkeypatch):
    monkeypatch.setattr(logging.getLogger("djbus"), "handlers", [logging.StreamHandler(log)])
    unlock.enqueue("hunter2")
    testing.drain(raise_errors=False)

    assert log.getvalue().count("Traceback") == 1
    assert "state=FAILED" not in log.getvalue()


@framework.task
def give_a_class(value=None):
    return ValueError


def test_unsupported_type_is_refused_in_djangos_words():
    with pytest.raises(TypeError, match="Unsupported type"):
        give_a_class.enqueue(ValueError)

    [error] = run(give_a_class.enqueue()).errors
    assert (error.exception_class, "Unsupported type" in error.traceback) == (TypeError, True)
