"""A subscriber that changes its name gets each event once, while the old name is still in force."""

import sys
from types import ModuleType

import pytest

import djbus
from djbus import testing
from djbus.db.caller import Caller
from djbus.events import routes
from djbus.models import Job
from djbus.operations import events
from djbus.runtime import manifest
from djbus.tasks import registry

MODULE = "tests.project.subscribers"
PATH = f"{MODULE}.thank"


@pytest.fixture
def module(monkeypatch):
    monkeypatch.setitem(sys.modules, MODULE, ModuleType(MODULE))
    return sys.modules[MODULE]


def deploy(host="host"):
    manifest.declare(Caller(), host, "", 600, list(routes.declarations()))


def reached():
    Job.objects.all().delete()
    djbus.publish("paid")
    return sorted(Job.objects.values_list("task", flat=True))


def test_subscriber_whose_old_path_still_leads_to_it_runs_once(db, subscribe, module):
    module.thank = subscribe(PATH, "paid")
    deploy()
    registry.forget(module.thank)
    module.thank = subscribe("thanks", "paid")
    deploy()

    djbus.publish("paid")
    testing.drain()

    assert len(module.thank.func.got) == 1
    registry.forget(module.thank)
    del module.thank
    assert reached() == ["thanks"]


def test_another_projects_subscriber_at_the_same_path_keeps_its_events(
    db, subscribe, register, module
):
    register(subscribe(PATH, "paid", queue_name="theirs"))
    module.thank = subscribe("thanks", "paid")

    assert reached() == [PATH, "thanks"]


def test_rename_that_is_rolled_back_strands_nothing(db, subscribe):
    new = subscribe("new", "paid", aliases=["rolled back"])
    deploy()
    assert reached() == ["new"]
    registry.forget(new)
    subscribe("rolled back", "paid")
    deploy()

    assert reached() == ["rolled back"]


def test_delivery_under_a_former_name_can_be_edited(db, subscribe):
    old = subscribe("edited", "paid")
    djbus.publish("paid", 1)
    registry.forget(old)
    new = subscribe("editor", "paid", aliases=["edited"])

    events.edit(Job.objects.get().id, 2, "ann")
    testing.drain()

    assert [event.payload for event in new.func.got] == [2]
