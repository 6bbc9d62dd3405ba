from datetime import timedelta

import pytest
from django.utils import timezone

from djbus.db import Call, routines
from djbus.db.caller import Caller
from djbus.models import Declaration, Ending, Manifest
from djbus.store import upkeep
from djbus.store.fleet import declarations
from djbus.store.fleet.declarations import Declared
from tests.support.databases import connect

pytestmark = pytest.mark.django_db


def start(name, **sizes):
    declared = [Declared("limit", key, {"size": size}) for key, size in sizes.items()]
    Caller().run(declarations.declaring(name, name, 600, declared), declarations.RECONCILE)


def stop(*names):
    Manifest.objects.filter(name__in=names).update(live_until=timezone.now() - timedelta(hours=1))


def in_force(after=0):
    upkeep.shift_time(Caller(), after)
    Caller().run(declarations.RECONCILE)
    return {one.key: one.definition["size"] for one in Declaration.objects.filter(in_force=True)}


def test_newest_definition_wins_whichever_host_starts_last():
    start("old", changed=1, dropped=1)
    start("new", changed=2, added=2)
    stop("old")
    in_force()
    start("old", changed=1, dropped=1)

    assert in_force(after=7200) == {"changed": 2, "added": 2, "dropped": 1}


def test_older_definition_returns_once_the_newer_has_no_live_code():
    start("old", size=1)
    start("new", size=2)
    stop("new")
    assert in_force() == {"size": 1}

    start("new", size=2)
    assert in_force() == {"size": 2}


def test_declaration_is_retired_after_a_live_fleet_has_omitted_it_for_an_hour():
    start("old", dropped=1)
    stop("old")
    start("new")

    assert in_force(after=3590) == {"dropped": 1}
    assert in_force(after=20) == {}


def test_hour_begins_anew_when_the_declaration_comes_back():
    start("old", dropped=1)
    stop("old")
    start("new")
    in_force(after=3000)
    start("old", dropped=1)
    stop("old")
    in_force()

    assert in_force(after=3000) == {"dropped": 1}


def test_time_without_a_live_fleet_retires_nothing():
    start("old", dropped=1)
    stop("old")
    start("new")
    stop("new")
    assert in_force(after=86_400) == {"dropped": 1}

    start("new")
    assert in_force(after=3590) == {"dropped": 1}


def test_only_a_live_manifest_is_renewed_and_never_to_an_earlier_time():
    start("live")
    start("lapsed")
    stop("lapsed")

    def renewed(name, lease):
        was_live = declarations.renew(Caller(), name, lease)
        return was_live and round((Manifest.objects.get(name=name).live_until - now).seconds, -2)

    now = timezone.now()
    assert [renewed("live", 1), renewed("live", 900)] == [600, 900]
    assert [renewed("lapsed", 900), renewed("unknown", 900)] == [False, False]


def test_start_clears_away_the_manifests_that_have_lapsed():
    start("live")
    start("lapsed")
    stop("lapsed")

    start("next")

    assert {one.name for one in Manifest.objects.all()} == {"live", "next"}


def test_definition_is_the_same_in_any_order_of_its_keys():
    one = Declared("limit", "a", {"x": 1, "y": 2})

    assert one._replace(definition={"y": 2, "x": 1}).digest == one.digest
    assert one._replace(key="b").digest != one.digest


def end(watcher, job, outcome):
    Ending.objects.create(watcher=watcher, job_id=job, outcome=outcome, finished_at=timezone.now())


def take(watcher):
    [rows] = Caller().run(Call("take_endings", [watcher]))
    return [(job, outcome) for job, outcome, *_ in rows]


def test_watcher_takes_the_latest_ending_of_each_of_its_own_jobs_once():
    end("mine", 1, "dead")
    end("mine", 2, "cancelled")
    end("mine", 1, "succeeded")
    end("theirs", 3, "dead")

    assert take("mine") == [(1, "succeeded"), (2, "cancelled")]
    assert take("mine") == []
    assert take("theirs") == [(3, "dead")]


@pytest.mark.django_db(transaction=True)
def test_later_ending_cannot_overtake_one_that_is_being_taken():
    end("mine", 1, "dead")
    with connect(autocommit=False) as other:
        other.execute(routines.bind("SELECT * FROM djbus_take_endings('mine')"))
        end("mine", 1, "succeeded")
        assert take("mine") == []
        other.rollback()

    assert Ending.objects.count() == 2
    assert take("mine") == [(1, "succeeded")]
