import pytest

import djbus
from djbus import testing
from djbus.exceptions import InvalidOption
from djbus.tasks.execution.progress import Progress, progress

pytestmark = pytest.mark.django_db


@djbus.task(max_attempts=1)
def report(*arguments):
    djbus.current_job().progress(1, 2)
    djbus.current_job().progress(*arguments)
    return progress.by_job[djbus.current_job().id]


def test_progress_is_storable_and_lasts_only_as_long_as_its_job():
    job = report.enqueue(40, 100, "x" * 5000)
    testing.drain()
    job.refresh()

    done, total, note = job.return_value
    assert (done, total, len(note) < 300, progress.by_job) == (40, 100, True, {})


@pytest.mark.parametrize("arguments", [[-1], ["many"], [None], [1, "all"]])
def test_what_is_no_amount_is_refused(arguments):
    report.enqueue(*arguments)

    with pytest.raises(InvalidOption, match=r"progress\(\)"):
        testing.drain()
    assert progress.by_job == {}


def test_progress_that_could_not_be_stored_is_still_to_be_stored():
    def refuse(by_job):
        raise ConnectionError

    own = Progress()
    own.record("7", 1, 2, "")
    with pytest.raises(ConnectionError):
        own.publish(refuse)

    assert own.changed
