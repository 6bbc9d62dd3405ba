import pytest

from djbus.cli.commands import deploy_wait
from tests.cli.console import bus, data
from tests.deploy.fleet import Host, fail, mark

pytestmark = pytest.mark.django_db

WARM = {"warm": mark("warm", every_deploy=True)}


def test_success_on_the_old_revision_does_not_end_the_wait(settings, ledger):
    old = Host("a", WARM).hold().work()
    settings.DJBUS = {"REVISION": "b", "DEPLOY_TASKS": WARM}

    early = bus("deploy", "--wait", "--timeout", "0")

    assert early.code == 5
    assert "still on a" in early.out
    assert "on revision b" in early.err
    old.stop()
    Host("b", WARM).hold().work()
    assert data("deploy", "--wait", "--timeout", "0")["succeeded"]


def test_a_dead_task_ends_the_wait_at_once(settings, ledger):
    tasks = {"fill": fail("fill")}
    settings.DJBUS = {"REVISION": "a", "DEPLOY_TASKS": tasks}
    Host("a", tasks).hold().work()

    outcome = bus("deploy", "--wait", "--timeout", "PT30S")

    assert (outcome.code, "fill is dead" in outcome.err) == (3, True)


def test_an_unsound_entry_is_not_taken_for_done(settings):
    settings.DJBUS = {"REVISION": "a", "DEPLOY_TASKS": {"fill": mark("fill", after="typo")}}

    outcome = bus("deploy", "--wait")

    assert (outcome.code, "can never fire" in outcome.err) == (4, True)


def test_it_returns_once_a_real_runbus_has_run_them(settings, ledger, runbus, monkeypatch):
    monkeypatch.setattr(deploy_wait, "INTERVAL", 0.1)
    settings.DJBUS = {"REVISION": "a", "DEPLOY_TASKS": WARM, "LEASE": 2}
    runbus(DJBUS=settings.DJBUS)

    outcome = bus("deploy", "--wait", "--timeout", "40")

    assert (outcome.code, ledger.started()) == (0, ["warm"])
    assert outcome.err.startswith("Waiting for the deploy tasks of revision a.\nwarm: ")
