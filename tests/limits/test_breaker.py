from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from threading import Barrier

import pytest

import djbus
from djbus import conf, signals, testing
from djbus.db.caller import Caller
from djbus.db.session import Session
from djbus.limits import breakers
from djbus.models import Breaker, Job
from djbus.store import claims, outcomes, positions
from djbus.store.claims import Range
from djbus.store.outcomes import Setback
from tests.project.ledger import Ledger
from tests.project.signal_log import STARTUP, signals_about
from tests.project.tasks import noop
from tests.support.jobs import all_ended, dead
from tests.support.waiting import stays_true, wait_for

RULES = {"failures": 3, "pause": 30, "max_pause": 100}


@djbus.task(max_attempts=1)
def call(answer):
    if answer == "down":
        raise ConnectionError
    if answer == "abort":
        raise djbus.Abort("no such card")
    if answer == "snooze":
        raise djbus.Snooze(10_000)
    if answer == "up":
        with Ledger().run(answer) as ledger:
            ledger.hold(answer)


@pytest.fixture(params=["task", "queue"])
def per(request, settings, db):
    settings.DJBUS = {"BREAKER": {**RULES, "per": request.param}}
    return request.param


@pytest.fixture
def changes():
    """Each pause for which a breaker opens, and None as one closes."""
    seen = []

    def record(pause=None, **facts):
        seen.append(pause)

    for signal in (signals.breaker_opened, signals.breaker_closed):
        signal.connect(record)
    yield seen
    for signal in (signals.breaker_opened, signals.breaker_closed):
        signal.disconnect(record)


def run(*answers):
    djbus.enqueue_many(djbus.job(call, answer) for answer in answers)
    return testing.drain(raise_errors=False)


def claim(link, name="w"):
    everything = [Range("default", 0, positions.END)]
    [rows] = link.run(claims.request(name, 5, everything, registered=False))
    return claims.receive(name, rows).claims


def test_only_failures_in_a_row_open_it(per, changes):
    assert run("down", "down", "ok", "down", "abort", "snooze", "down") == 7
    assert changes == []

    assert run("down", "ok") == 1
    assert changes == [30]


def test_it_holds_its_task_or_its_queue_and_says_why(per):
    run("down", "down", "down")
    same, neighbour = call.enqueue("ok"), noop.enqueue()
    elsewhere = call.using(queue_name="other").enqueue("ok")

    assert testing.drain() == 1

    held, free = (elsewhere, neighbour) if per == "task" else (neighbour, elsewhere)
    codes = [djbus.why(job).code for job in (same, held, free)]
    assert codes == ["breaker_open", "breaker_open", "succeeded"]
    assert "3 attempts in a row have failed" in str(djbus.why(same))


def test_pause_doubles_up_to_the_cap_and_a_good_trial_starts_afresh(per, changes):
    assert run(*["down"] * 6, "ok", "ok", "ok") == 3

    for pause in (30, 60, 100):
        testing.advance(pause - 5)
        assert run() == 0
        testing.advance(5)
        assert run() == 1
    testing.advance(100)

    assert run() == 3
    assert not Breaker.objects.exists()
    run("down", "down", "down")
    assert changes == [30, 60, 100, 100, None, 30]


def test_trial_that_decides_nothing_is_followed_by_another(per, changes):
    run("down", "down", "down", "abort", "snooze", "down", "ok")
    testing.advance(30)

    assert run() == 3
    assert changes == [30, 60]


def test_job_that_began_before_it_opened_decides_nothing(per, changes):
    call.enqueue("ok")
    [early] = claim(Caller())
    run("down", "down", "down")
    subject, rules = getattr(early, per), conf.current().breaker

    for failed in (False, True):
        assert breakers.record(Caller(), rules, [breakers.Attempt(subject, early.id, failed)]) == []
    assert run("ok") == 0


def test_resuming_closes_it(per, changes):
    run("down", "down", "down", "ok", "ok")

    djbus.resume(**{per: call if per == "task" else "default"})

    assert (run(), changes) == (2, [30, None])


@pytest.mark.django_db(transaction=True)
def test_workers_that_claim_at_once_get_one_trial_between_them(per):
    run("down", "down", "down")
    djbus.enqueue_many(djbus.job(call, "ok") for _ in range(200))
    testing.advance(30)
    schema, together = Caller().schema(), Barrier(4)

    def race(name):
        with closing(Session("test", schema)) as session:
            together.wait()
            return [one for _ in range(3) for one in claim(session, name)]

    with ThreadPoolExecutor(4) as pool:
        for _ in range(3):
            [trial] = [one for claimed in pool.map(race, "abcd") for one in claimed]
            assert Breaker.objects.get().trial == trial.id
            outcomes.settle(Caller(), [Setback(trial.id, trial.number, "crashed")])


@pytest.mark.parametrize("per", ["task", "queue"])
def test_fleet_pauses_tries_one_job_and_then_runs_the_rest(runbus, ledger, per):
    subject = call.module_path if per == "task" else "default"
    rules = {"failures": 2, "pause": 1, "per": per}
    runbus("--processes", 2, DJBUS={"BREAKER": rules}, startup=STARTUP)
    for _ in range(2):
        dead(call.enqueue("down"))
    opened = Breaker.objects.get().open_until

    djbus.enqueue_many(djbus.job(call, "up") for _ in range(20))

    wait_for(lambda: ledger.starts("up"))
    stays_true(lambda: len(ledger.starts("up")) == 1, 1)
    assert Job.objects.get(state="running").claimed_at >= opened
    ledger.release("up")
    all_ended()
    assert not Breaker.objects.exists()
    wait_for(lambda: signals_about(ledger, subject) == ["breaker_opened", "breaker_closed"])
