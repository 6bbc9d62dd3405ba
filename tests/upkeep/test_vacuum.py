from datetime import timedelta

import pytest
from django.db.models import F

import djbus
from djbus.db.caller import Caller
from djbus.insight.base.snapshot import reading
from djbus.insight.database import vacuum
from djbus.models import VacuumDebt
from djbus.store import upkeep
from tests.support.databases import connect
from tests.support.waiting import wait_for
from tests.upkeep.ailments import alarms, hold_snapshot, litter, minute_passed, standby


def reasons():
    codes = ("vacuum_held", "dead_tuples")
    return {one.code: str(one) for one in djbus.health().reasons if one.code in codes}


def levels():
    with reading() as snapshot:
        return [sign.level for sign in vacuum.signs(snapshot)]


def holders():
    with reading() as snapshot:
        return vacuum.holders(snapshot)


def test_brief_snapshot_is_no_fault(admin, either_role):
    minute_passed(admin(), 8)
    hold_snapshot(admin())

    assert (len(holders()), levels(), reasons()) == (1, ["ok", "ok"], {})


def test_session_is_named_with_what_ends_it(admin, either_role, impatient):
    pid = hold_snapshot(admin()).info.backend_pid

    assert f"Session {pid} of `postgres`" in reasons()["vacuum_held"]
    assert f"pg_terminate_backend({pid})" in alarms()["held_by_session"]
    assert [one.is_timed for one in holders()] == [either_role != "clerk"]


def test_hidden_session_is_timed_by_the_schedulers_rows(admin, clerk):
    hold_snapshot(admin())
    writer = admin()
    writer.execute("SELECT pg_current_xact_id()")

    minute_passed(writer, 2)
    assert (levels()[1], reasons()) == ("warning", {})
    minute_passed(writer, 6)
    assert levels()[1] == "problem"
    assert "has held back vacuum for at least" in reasons()["vacuum_held"]


def test_what_holds_nothing_here_does_not_count(admin, cluster, impatient):
    admin().execute("BEGIN; SELECT 1")
    with connect(cluster) as elsewhere:
        elsewhere.execute("SELECT pg_create_physical_replication_slot('wal_only', true, true)")
        elsewhere.execute("BEGIN; SELECT pg_current_xact_id(); PREPARE TRANSACTION 'theirs'")
        hold_snapshot(elsewhere)
        found = holders()
        elsewhere.execute("ROLLBACK")
        elsewhere.execute("ROLLBACK PREPARED 'theirs'")

    assert found == []


def test_prepared_transaction(admin, either_role, impatient):
    session = admin()
    session.execute("BEGIN; SELECT pg_current_xact_id(); PREPARE TRANSACTION 'it''s 5%'")
    advice = alarms()["held_by_prepared"]

    session.execute(advice.split("`")[-2])

    assert "The prepared transaction `it's 5%`" in advice
    assert holders() == []


def test_standby(fresh, admin, either_role):
    with standby(fresh):
        wait_for(holders)
        minute_passed(admin(), 7)

        assert "replica-1" in reasons()["vacuum_held"]
        assert "hot_standby_feedback" in alarms()["held_by_standby"]
    wait_for(lambda: not holders())


def test_slot_whose_standby_is_gone(fresh, admin, either_role):
    session = admin()
    session.execute("SELECT pg_create_physical_replication_slot('lost', true)")
    with standby(fresh, "lost"):
        wait_for(holders)
    wait_for(lambda: [(one.kind, one.state) for one in holders()] == [("slot", "")])
    minute_passed(session, 7)
    advice = alarms()["held_by_slot"]

    session.execute(advice.split("`")[-2])

    assert advice.startswith("problem: The replication slot `lost`")
    assert holders() == []


def test_drain_between_rounds_of_autovacuum_is_no_fault(admin, either_role):
    litter(admin(), 12_000)
    upkeep.track_vacuum_lag(Caller())

    assert (levels(), reasons(), alarms()) == (["ok", "ok"], {}, {})


@pytest.mark.parametrize(("dead", "level"), [(9_000, "ok"), (11_000, "problem")])
def test_dead_tuples_count_above_the_floor_where_autovacuum_is_off(admin, clerk, dead, level):
    session = admin()
    session.execute("ALTER TABLE djbus_job SET (autovacuum_enabled = off)")
    litter(session, dead)

    assert levels()[0] == level
    assert ("dead_tuples" in reasons()) == ("dead_tuples" in alarms()) == (level == "problem")


@pytest.mark.parametrize(
    ("live", "level"), [(91, "ok"), (90, "warning"), (41, "warning"), (40, "problem")]
)
def test_thresholds_of_dead_tuples(live, level):
    assert vacuum.Table(True, "t", "t", 10, live, True, None).level == level


def test_dead_tuples_count_while_vacuum_is_held(admin, impatient):
    hold_snapshot(admin())
    litter(admin(), 11_000)

    assert "11,000 dead tuples, 100% of its rows. Vacuum is held" in reasons()["dead_tuples"]


def test_dead_tuples_count_once_autovacuum_is_late_and_until_a_vacuum(admin, either_role):
    session = admin()
    litter(session, 11_000)
    upkeep.track_vacuum_lag(Caller())
    VacuumDebt.objects.update(since=F("since") - timedelta(hours=4))
    upkeep.track_vacuum_lag(Caller())
    assert "Autovacuum has been due for 4 h" in reasons()["dead_tuples"]

    session.execute("VACUUM djbus_job")
    litter(session, 11_000)
    assert reasons() == {}
    upkeep.track_vacuum_lag(Caller())
    assert reasons() == {}

    session.execute("VACUUM djbus_job")
    upkeep.track_vacuum_lag(Caller())
    assert not VacuumDebt.objects.exists()


def test_overview_states_each_threshold_and_shows_a_holder_as_text(admin, impatient, client):
    from django.contrib.auth.models import User

    client.force_login(User.objects.create_superuser("ana"))
    hold_snapshot(admin()).execute("SET application_name = '<i>report'")

    page = client.get("/bus/").content.decode()

    assert "Warning at 10%, problem at 20%" in page
    assert "Warning at 0 s, problem at 0 s." in page
    assert (page.count("&lt;i&gt;report"), '/#bus-database"' in page) == (2, True)
