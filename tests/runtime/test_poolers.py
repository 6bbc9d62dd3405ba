import os
import warnings

import pytest

from djbus.models import FinishedJob
from djbus.store.hints import CHANNEL
from scripts import pgbouncer
from tests.project.models import Note
from tests.project.tasks import mark
from tests.support.commands import WORKERS_ONLY
from tests.support.databases import default_database, query
from tests.support.jobs import failures, returned
from tests.support.waiting import wait_for

WEB = """
import djbus
from django.db import transaction
from tests.project.fleet import one_at_a_time
from tests.project.tasks import *

djbus.enqueue_many(djbus.job(mark, f"plain {n}") for n in range(100))
for n in range(10):
    one_at_a_time.enqueue(f"limited {n}")
    mark.using(delay=0.5).enqueue(f"delayed {n}")
    with transaction.atomic():
        write_note_atomically.enqueue(f"atomic {n}")
"""
DEAF = "Notifications do not arrive"
LISTENING = f"""
    SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND query = 'LISTEN {CHANNEL}'
"""


@pytest.fixture
def pooled(transactional_db):
    if not pgbouncer.find():
        if os.environ.get("CI"):
            pytest.fail(pgbouncer.MISSING, pytrace=False)
        warnings.warn(pgbouncer.MISSING, stacklevel=1)
        pytest.skip(pgbouncer.MISSING)
    with pgbouncer.before(default_database(), size=3) as entry:
        yield entry


def test_fleet_on_a_pool_of_three_runs_each_job_once_and_reports_deafness(pooled, site, ledger):
    ticking = {"tick": {"task": "tests.project.tasks.noop", "schedule": "every 1s"}}
    project = site(DATABASES={"default": pooled}, DJBUS={"RECURRING_TASKS": ticking})
    listening = project.runbus().registered()
    options = {"LISTEN": False, "RECURRING_TASKS": ticking}
    polling = site(DATABASES={"default": pooled}, DJBUS=options).runbus(WORKERS_ONLY).registered()

    project.shell(WEB)

    wait_for(lambda: len(ledger.ends()) >= 130)
    wait_for(FinishedJob.objects.filter(task__endswith="noop").exists)
    wait_for(lambda: listening.processes("supervisor")[0].condition == "deaf")
    assert not polling.processes("supervisor")[0].condition
    assert (listening.stop(), polling.stop()) == (0, 0)
    assert len(ledger.started()) == len(set(ledger.started())) == 130
    limited = [entry.kind for entry in ledger.entries() if entry.name.startswith("limited")]
    assert (limited, Note.objects.count(), failures()) == (["start", "end"] * 10, 10, [])
    warned = [line for line in (listening.log + polling.log).splitlines() if " INFO " not in line]
    assert [DEAF in line for line in warned] == [True]


def test_direct_alias_wakes_a_pooled_worker_that_would_not_poll_in_time(pooled, runbus):
    databases = {"default": pooled, "direct": default_database()}
    host = runbus(
        WORKERS_ONLY, DATABASES=databases, DJBUS={"LISTEN": "direct", "POLL": 3600, "LEASE": 3600}
    )
    returned(mark.enqueue("first"))
    wait_for(lambda: query(LISTENING))

    for n in range(3):
        returned(mark.enqueue(n))

    assert DEAF not in host.log
