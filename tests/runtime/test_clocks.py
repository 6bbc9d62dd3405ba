import pytest
from django.db import connection

from djbus.models import FinishedJob
from tests.project.tasks import hold
from tests.support.databases import query
from tests.support.jobs import LEASE, all_ended, failures, returned
from tests.support.waiting import stays_true, wait_for

DELAY = 1

ENQUEUE = """
from datetime import timedelta
import djbus
from django.db import connection
from django.utils import timezone
from tests.project.ledger import Ledger
from tests.project.tasks import fail, mark

Ledger().record("asked", "all")
with connection.cursor() as cursor:
    cursor.execute("SELECT clock_timestamp()")
    [now] = cursor.fetchone()
assert abs((timezone.now() - now).total_seconds() - {skew}) < 60

jobs = [
    mark.using(delay={delay}).enqueue("delay"),
    mark.using(run_after=now + timedelta(seconds={delay})).enqueue("run_after"),
    fail.using(backoff={delay}).enqueue("retry", 1),
    mark.enqueue("at once"),
]
for job in jobs:
    result = djbus.wait(job)
    times = [now, result.enqueued_at, result.started_at, result.finished_at]
    assert times == sorted(times) and times[-1] < now + timedelta(seconds=60), times
"""


def skewed(seconds):
    return f"from tests.support.clocks import skew; skew({seconds})"


@pytest.fixture
def server_in_tokyo(transactional_db):
    alter = f'ALTER DATABASE "{connection.settings_dict["NAME"]}"'
    query(f"{alter} SET timezone = 'Asia/Tokyo'")
    yield
    query(f"{alter} RESET timezone")


@pytest.mark.usefixtures("server_in_tokyo")
@pytest.mark.parametrize(
    ("use_tz", "zone", "skew"),
    [(False, "America/New_York", 300), (False, "Asia/Kolkata", -300), (True, "Europe/Berlin", 300)],
)
def test_delayed_jobs_start_on_time_whatever_the_clocks_say(site, ledger, use_tz, zone, skew):
    project = site(USE_TZ=use_tz, TIME_ZONE=zone, startup=skewed(skew))
    project.runbus().registered()

    project.shell(ENQUEUE.format(delay=DELAY, skew=skew))

    all_ended()
    [asked] = ledger.entries("asked")
    for name in ("delay", "run_after", "retry"):
        assert DELAY <= ledger.starts(name)[-1].at - asked.at < abs(skew) / 2, name
    [(now,)] = query("SELECT now()")
    stored = [failure.started_at for failure in failures()]
    for job in FinishedJob.objects.all():
        stored += [job.enqueued_at, job.started_at, job.last_started_at, job.finished_at]
    assert all(0 <= (now - moment).total_seconds() < 60 for moment in stored)


def test_hosts_whose_clocks_disagree_do_not_write_each_other_off(runbus, ledger):
    behind = runbus(DJBUS={"LEASE": LEASE}, startup=skewed(-300))
    job = hold.enqueue("long")
    [start] = wait_for(ledger.starts)
    ahead = runbus(DJBUS={"LEASE": LEASE}, startup=skewed(300)).registered()

    stays_true(lambda: behind.workers() and ahead.workers(), 2 * LEASE)

    ledger.release("long")
    assert returned(job) == start.pid
    assert failures() == []
