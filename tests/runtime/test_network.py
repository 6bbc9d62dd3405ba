import time

import pytest
from django.db import transaction

import djbus
from djbus.models import FinishedJob
from tests.project.tasks import hold, mark
from tests.support.commands import WORKERS_ONLY
from tests.support.databases import default_database, sessions
from tests.support.jobs import LEASE, all_ended, failures, returned, row
from tests.support.waiting import wait_for

LISTEN = b"LISTEN djbus"


@pytest.fixture
def behind_proxy(proxy, runbus):
    def start(*flags, **options):
        options = {"LEASE": LEASE, **options}
        return runbus(*flags, DATABASES={"default": proxy.database}, DJBUS=options).registered()

    return start


@pytest.mark.parametrize("close", [True, False], ids=["closed", "silent"])
def test_jobs_of_a_claim_whose_reply_is_lost_run_within_a_lease(behind_proxy, proxy, ledger, close):
    lease = 3 * LEASE
    behind_proxy(WORKERS_ONLY, LEASE=lease)
    lost = proxy.lose_reply(to=b"djbus_claim", containing=b"tasks.mark", close=close)

    with transaction.atomic():
        jobs = [mark.using(max_attempts=1).enqueue(name) for name in "abc"]
    wait_for(lost.is_set)
    lost_at = time.monotonic()

    assert [returned(job) for job in jobs] == ["a", "b", "c"]
    assert sorted(ledger.started()) == ["a", "b", "c"]
    assert ledger.starts()[-1].at - lost_at < lease
    assert FinishedJob.objects.filter(claim__gt=1).exists(), "the lost claim had not committed"
    assert failures() == []


@pytest.mark.parametrize("close", [True, False], ids=["closed", "silent"])
def test_outcome_whose_reply_is_lost_is_stored_once(behind_proxy, proxy, ledger, close):
    host = behind_proxy(WORKERS_ONLY)
    job = hold.enqueue("long")
    [start] = wait_for(ledger.starts)
    # Of all that the worker sends, only this job's outcome has its return value in quotes.
    lost = proxy.lose_reply(to=b'"%d"' % start.pid, close=close)

    ledger.release("long")

    wait_for(lost.is_set)
    assert returned(job) == start.pid
    assert returned(mark.enqueue("next")) == "next"
    assert host.stop() == 0
    assert ledger.started() == ["long", "next"]
    assert failures() == []


def test_work_goes_on_when_every_connection_falls_silent(behind_proxy, proxy, ledger):
    behind_proxy(LEASE=2 * LEASE)
    job = hold.enqueue("long")
    [start] = wait_for(ledger.starts)

    for link in proxy.links():
        link.drop()
    ledger.release("long")

    assert returned(job) == start.pid
    assert returned(mark.using(delay=0.1).enqueue("scheduled")) == "scheduled"
    assert failures() == []


def test_claim_that_arrives_late_from_an_abandoned_connection_strands_no_job(
    behind_proxy, proxy, ledger
):
    behind_proxy(WORKERS_ONLY, "--threads", 1)
    [abandoned] = wait_for(lambda: proxy.links("djbus worker"))
    abandoned.freeze(at=b"djbus_claim")
    hold.enqueue("busy")
    wait_for(ledger.starts)
    job = mark.enqueue("stranded")

    abandoned.thaw()
    wait_for(lambda: row(job).claim == 1)
    ledger.release("busy")

    assert returned(job) == "stranded"
    assert ledger.started() == ["busy", "stranded"]


def test_silently_dropped_listener_is_covered_by_polling_and_replaced(behind_proxy, proxy):
    host = behind_proxy(WORKERS_ONLY)
    [listener] = wait_for(lambda: proxy.links("djbus listener", sent=LISTEN))
    logged = len(host.log)

    listener.drop()

    assert returned(mark.enqueue("polled")) == "polled"
    wait_for(lambda: proxy.links("djbus listener", sent=LISTEN))
    assert "listen" in host.log[logged:].lower()


def test_notifications_wake_the_worker_again_after_the_listener_is_replaced(behind_proxy, proxy):
    behind_proxy(WORKERS_ONLY, POLL=600, LEASE=600)
    [listener] = wait_for(lambda: proxy.links("djbus listener", sent=LISTEN))

    listener.close()

    # The first is enqueued while nobody listens.
    for name in ("missed", "heard", "heard again"):
        assert returned(mark.enqueue(name)) == name


def test_polling_alone_runs_jobs_when_listen_is_off(behind_proxy, proxy):
    behind_proxy(LISTEN=False, POLL=0.2)

    assert [returned(mark.enqueue(name)) for name in "ab"] == ["a", "b"]
    assert proxy.links(sent=b"djbus_claim")
    assert not proxy.links(sent=LISTEN)


def test_listen_may_name_an_alias_that_bypasses_a_pooler(proxy, runbus):
    databases = {"default": proxy.database, "direct": default_database()}
    runbus(WORKERS_ONLY, DATABASES=databases, DJBUS={"LISTEN": "direct", "POLL": 600, "LEASE": 600})

    assert [returned(mark.enqueue(name)) for name in "abc"] == ["a", "b", "c"]
    wait_for(lambda: sessions("djbus listener"))
    assert not proxy.links(sent=LISTEN)


def test_every_job_runs_once_over_a_slow_link(behind_proxy, proxy, ledger):
    proxy.delay = 0.05
    behind_proxy("--processes", 2, LEASE=20)

    djbus.enqueue_many(djbus.job(mark, n) for n in range(300))

    all_ended()
    assert sorted(ledger.started()) == list(range(300))
