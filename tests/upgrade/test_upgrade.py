"""The steps of docs/upgrading.md and the way back, with the released commit, under traffic."""

import json
import sys
from collections import Counter
from contextlib import closing
from datetime import datetime
from itertools import accumulate, pairwise

import pytest

from tests.support.databases import connect
from tests.support.waiting import wait_for
from tests.upgrade.releases import ROOT, Release, install_released

PATIENCE = 120
WAITING = """
    SELECT FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'relation'
"""
# It keeps ALTER TABLE from committing, with the table's lock taken, while a test holds lock 7.
HOLD_EACH_ALTER = """
    CREATE FUNCTION hold() RETURNS event_trigger LANGUAGE plpgsql SET lock_timeout = 0
    AS 'BEGIN PERFORM pg_advisory_xact_lock(7); END';
    CREATE EVENT TRIGGER hold ON ddl_command_end WHEN TAG IN ('ALTER TABLE') EXECUTE FUNCTION hold()
"""
ALTER_IS_HELD = """
    SELECT FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'advisory'
"""
OPTIONS = ("delay=60", "unique=True")
RUNBUS = ("runbus", "--processes", "1", "--threads", "4")


@pytest.fixture
def databases(empty_database):
    return {"default": empty_database(), "orders": empty_database()}


@pytest.fixture
def old(databases, ledger, tmp_path):
    with closing(Release("old", install_released(), tmp_path / "old", databases, ledger)) as one:
        yield one


@pytest.fixture
def new(databases, ledger, tmp_path):
    with closing(
        Release("new", sys.executable, tmp_path / "new", databases, ledger, [ROOT])
    ) as one:
        yield one


def succeed(command):
    assert command.wait(PATIENCE) == 0, command.log


class Traffic:
    """A web process that enqueues one job of each kind, round after round."""

    def __init__(self, release, name, ledger):
        self._name, self._ledger = name, ledger
        self._command = release.call(f"traffic({name!r})")

    def goes_on(self, rounds=2):
        def finished():
            assert self._command.status is None, self._command.log
            return len(self._ledger.entries("round", self._name))

        wanted = finished() + rounds
        wait_for(lambda: finished() >= wanted, PATIENCE)

    def stop(self):
        self._ledger.record("stop", self._name)
        succeed(self._command)


def missing(ledger):
    names = {one.name for one in ledger.entries("expected")}
    return names - {one.name for one in ledger.entries("done")}


def await_the_rest(ledger):
    wait_for(lambda: not missing(ledger), PATIENCE)


def await_rollover(ledger, number):
    """Every deploy task that is owed has fired once `warm_cache`, the last of them, has."""
    wait_for(lambda: len(ledger.entries("deploy", "warm_cache")) >= number, PATIENCE)


def crossings(ledger):
    """Pairs of the release that enqueued a job of the traffic, and the one that ran it."""
    senders = {one.name: one.release for one in ledger.entries("expected")}
    done = [one for one in ledger.entries("done") if one.name.startswith("web")]
    return {(senders.get(one.name), one.release) for one in done}


def most_at_once(ledger, name):
    changes = sorted(
        (one.at, 1 if one.kind == "start" else -1) for one in ledger.entries(None, name)
    )
    return max(accumulate(change for _, change in changes))


def test_upgrade_under_traffic_and_the_way_back(old, new, databases, ledger):
    for alias in databases:
        old.manage("migrate", "--database", alias)
    old_bus = old.start(*RUNBUS)
    succeed(old.call("store()"))
    old_web = Traffic(old, "web old", ledger)
    await_rollover(ledger, 1)
    old_web.goes_on()

    # The new code refuses to run until the database is migrated, which disturbs no old process.
    check, early = new.start("migrate", "--check"), new.call("give.enqueue('too early')")
    assert (check.wait(), early.wait()) == (1, 1)
    assert "Run `manage.py migrate`" in early.log
    new.manage("migrate")
    new.manage("migrate", "--database", "orders")
    old_web.goes_on()

    # Old workers alone run fair jobs and items, and put off the items of a task that they lack.
    journeys = new.serve("start"), old.serve("attend")
    wait_for(lambda: ledger.entries("met") or journeys[0].status is not None, PATIENCE)
    assert ledger.entries("met"), journeys[0].log

    # Both releases run side by side, until each has run the other's jobs.
    new_bus = new.start(*RUNBUS)
    new_web = Traffic(new, "web new", ledger)
    wait_for(lambda: {("old", "new"), ("new", "old")} <= crossings(ledger), PATIENCE)
    new_web.goes_on(5)
    # Jobs with steps have waited beside the old release, whose pages show them and whose code
    # has woken them.
    for command in journeys:
        succeed(command)

    # The new release takes over, and finishes what the old one stored.
    assert old_bus.stop() == 0
    old_web.goes_on()
    old_web.stop()
    succeed(new.call("take_over('old')"))
    await_rollover(ledger, 2)
    new_web.stop()
    await_the_rest(ledger)
    assert new.start("bus", "doctor").wait() == 0

    # The old release returns, with no migration, and finishes what the new one stored.
    succeed(new.call("store()"))
    old.manage("migrate", "--check")
    old_bus_again = old.start(*RUNBUS)
    old_web = Traffic(old, "web back", ledger)
    assert new_bus.stop() == 0
    succeed(old.call("take_over('new')"))
    await_rollover(ledger, 3)
    old_web.stop()
    await_the_rest(ledger)
    assert old_bus_again.stop() == 0

    assert_each_job_ran_once(ledger)
    assert_limits_held(ledger)
    assert_entries_fired_once(ledger)
    for bus in (old_bus, new_bus, old_bus_again):
        assert "cannot use the database" not in bus.log
        assert "will try again" not in bus.log
    with connect(databases["default"]) as session:
        assert_only_expected_rows_are_left(session)
    for release in (old, new):
        assert json.loads(release.manage("bus", "activity", "--json").output)


def test_released_enqueue_that_waits_for_the_new_column_succeeds(old, new, databases, ledger):
    old.manage("migrate")
    web = [old.call(f"enqueue_twice({option})") for option in OPTIONS]
    wait_for(lambda: len(ledger.entries("enqueued")) == len(web))
    with connect(databases["default"]) as session:
        session.execute(HOLD_EACH_ALTER)
        session.execute("SELECT pg_advisory_lock(7)")
        migrate = new.start("migrate")
        wait_for(lambda: session.execute(ALTER_IS_HELD).rowcount)
        ledger.release("again")
        wait_for(lambda: session.execute(WAITING).rowcount == len(web))

    for command in (migrate, *web):
        succeed(command)
    assert '"changed_routine"' not in old.manage("bus", "doctor", "--json", check=False).output


def assert_each_job_ran_once(ledger):
    expected, done = (
        Counter((one.name, one.value) for one in ledger.entries(kind))
        for kind in ("expected", "done")
    )
    assert set(expected.values()) == {1}
    assert (done - expected, expected - done) == ({}, {})
    ran_by = {one.name: one.release for one in ledger.entries("done")}
    assert (ran_by["stock old callback"], ran_by["stock new callback"]) == ("new", "old")
    for kind in ("share 0", "item 0"):
        releases = [ran_by[f"{prefix} {kind}"] for prefix in ("early", "stock old", "stock new")]
        assert releases == ["old", "new", "old"]
    assert ran_by["stock new filling"] == "old"


def assert_limits_held(ledger):
    assert most_at_once(ledger, "slot") == 2
    assert len(ledger.starts("rate")) == 3
    for key in ("order web old", "order web new", "order web back"):
        numbers = [one.number for one in ledger.starts(key)]
        assert numbers == list(range(len(numbers)))
        assert most_at_once(ledger, key) == 1
    at = {one.name: one.at for one in ledger.entries("done")}
    for stock in ("stock old", "stock new"):
        assert at[f"{stock} dead"] < at[f"{stock} behind the dead"]
    assert at["stock new replaced"] < at["stock new successor"]


def assert_entries_fired_once(ledger):
    deploys = [(one.name, one.release) for one in ledger.entries("deploy")]
    assert [one for one in deploys if one[0] == "backfill"] == [("backfill", "old")]
    assert [release for name, release in deploys if name == "warm_cache"] == ["old", "new", "old"]
    ticks = sorted(datetime.fromisoformat(one.name) for one in ledger.entries("tick"))
    assert {(later - earlier).total_seconds() for earlier, later in pairwise(ticks)} == {1}
    assert {one.release for one in ledger.entries("tick")} == {"old", "new"}


def assert_only_expected_rows_are_left(session):
    live = {task for (task,) in session.execute("SELECT task FROM djbus_job")}
    assert live - {"shop.tasks.tick"} == {"shop.tasks.use_rate"}
    assert session.execute("SELECT * FROM djbus_deadjob").fetchall() == []
    assert session.execute("SELECT * FROM djbus_eventwait").fetchall() == []
    assert session.execute("SELECT count(*) FROM djbus_streammessage").fetchall() == [(2,)]
