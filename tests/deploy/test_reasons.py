import re

import pytest

import djbus
from djbus import testing
from djbus.insight.base.snapshot import reading
from djbus.insight.entries import deploys
from djbus.insight.health import cards
from djbus.models import Process
from djbus.operations import entries as operations
from tests.deploy.fleet import Host, fail, job_of, mark, shown
from tests.insight.fleet import LEASE, register

pytestmark = pytest.mark.usefixtures("db", "ledger")

ONCE = {"a": mark("a")}
ALWAYS = {"a": mark("a", every_deploy=True)}


def says(key, status, pattern):
    __tracebackhide__ = True
    found = shown(key)
    assert found[0] == status, found
    assert re.fullmatch(pattern, found[1]), found


def card():
    """Its number, the entries that it names, and whether it needs a look."""
    with reading() as snapshot:
        [found] = [one for one in cards.read(snapshot) if one.key == "deploy"]
        return found.value, re.findall("`(.*?)`", str(found.meaning)), found.needs_a_look


def complaints():
    return {one.code: str(one) for one in djbus.health().reasons if one.code.startswith("deploy")}


def test_each_step_of_a_rollout_has_its_sentence():
    assert card() == ("0", [], False)
    old = Host("a1b2c3", roles=["supervisor", "worker"])
    host = Host("d4e5f6", ONCE, roles=["scheduler"])
    supervisor, worker = (Process.objects.get(pk=name).pid for name in old.processes)
    assert shown("a") == (
        "waiting",
        f"Waiting for 2 processes still on a1b2c3: worker on web-2 (pid {worker}) and "
        f"supervisor on web-2 (pid {supervisor}).",
    )
    assert card() == ("1", ["a"], False)

    old.stop()
    assert shown("a") == ("waiting", "No worker on d4e5f6 yet.")

    register("worker", revision="d4e5f6", queues=("*",), threads=1)
    host.hold(0.75)
    says("a", "waiting", r"Every process is on d4e5f6\. It fires if that holds for another 2 min.*")

    Host("d4e5f6", roles=[]).hold()
    assert shown("a") == ("waiting", "The gate is open, so it fires in a moment.")

    host.look()
    says("a", "ready", rf"Fired on d4e5f6, as job {job_of('a')}\. .+")

    host.work()
    says("a", "succeeded", r"Ran on d4e5f6, .+, in [\d.]+ m?s\.")
    assert (card(), complaints()) == (("0", [], False), {})


def test_missing_revision_is_named_at_once_in_the_verdict():
    Host("", ONCE).look()
    advice = 'No revision is set; set `DJBUS["REVISION"]` or `DJBUS_REVISION`, and restart runbus.'

    assert shown("a") == ("waiting", advice)
    assert complaints() == {"deploy_waiting": f"The deploy task `a` needs a look. {advice}"}
    assert (djbus.health().verdict, card()[2]) == ("degraded", True)


def test_web_process_without_a_revision_is_not_blamed_on_runbus():
    Host("new", ONCE)
    register("web", revision="")

    says("a", "waiting", r"Waiting for 1 process still on no revision: web on web-2 \(pid \d+\)\.")


def test_only_three_stragglers_are_named():
    for revision in "xxyyy":
        register("web", revision=revision)
    Host("new", ONCE)

    says("a", "waiting", r"Waiting for 5 processes still on x and y: (web on [^,]+, ){3}…\.")


def test_missing_scheduler_is_named():
    Host("new", ONCE, roles=["worker"])

    assert shown("a") == ("waiting", "No scheduler is running to fire it. Start runbus.")


def test_fleet_that_is_down_is_named():
    Host("new", ONCE, roles=[])
    Host("new").hold().stop()

    assert shown("a") == ("waiting", "No worker on new yet.")


def test_old_host_that_restarts_is_still_the_one_waited_for():
    old = Host("old", ALWAYS).hold().work()
    Host("new", ALWAYS)
    old.stop()
    Host("old", ALWAYS)

    says("a", "waiting", "Waiting for 3 processes still on old: .*")


def test_web_processes_that_go_first_start_the_rollout():
    Host("old", ALWAYS).hold().work()
    register("web", revision="new")

    says("a", "waiting", "Waiting for 3 processes still on old: .*")


def test_entry_that_only_the_dashboard_has_yet_is_shown_and_is_no_alarm(settings):
    old = Host("old").hold(100)
    settings.DJBUS = {"REVISION": "new", "DEPLOY_TASKS": ONCE}
    says("a", "waiting", "Waiting for 3 processes still on old: .*")
    assert complaints() == {}

    old.stop()
    Host("new").hold()
    says("a", "waiting", r"No runbus declares it yet\. Restart runbus; .*")


def test_entry_of_an_abandoned_rollout_is_not_owed():
    Host("old").hold()
    Host("new", ONCE).stop()

    says("a", "undeclared", r"No running code declares it, so nothing fires\. .*")
    assert card()[0] == "0"


def test_rollout_needs_a_look_only_once_it_has_dragged_on():
    Host("old")
    host = Host("new", ONCE | {"b": mark("b")}).hold(0.9 * deploys.STUCK_AFTER / LEASE)
    assert complaints() == {}

    host.hold(0.2 * deploys.STUCK_AFTER / LEASE)
    assert complaints()["deploy_waiting"].startswith(
        "2 deploy tasks need a look, the first being `a`. Waiting for 3 processes still on old"
    )
    assert card()[2]


def test_dead_task_needs_a_look():
    Host("new", {"a": mark("a", after="b"), "b": fail("b")}).hold().work()

    says("b", "dead", rf"Fired on new, as job {job_of('b')}\. .*ConnectionError.*")
    assert list(complaints()) == ["deploy_failed"]
    assert card() == ("2", ["b"], True)


@pytest.mark.parametrize("obstacle", ["cancelled", "expired", "disabled"])
def test_task_that_is_held_until_an_operator_acts_needs_a_look(obstacle):
    host = Host("new", {"a": mark("a", after="b"), "b": mark("b", expires=60)})
    if obstacle == "disabled":
        operations.switch("deploy", "b", "ana", on=False)
    host.hold()
    if obstacle == "cancelled":
        assert complaints() == {}
        djbus.cancel(job_of("b"))
    testing.advance(61)

    assert "`a` needs a look. Waiting for b, which " in complaints()["deploy_waiting"]
    assert (djbus.health().verdict, card()[1:]) == ("degraded", (["a"], True))


def test_failed_enqueue_needs_a_look(settings):
    settings.DJBUS = {"MIDDLEWARE": "tests.deploy.tasks.Refusing"}
    Host("new", {"a": mark("refused")}).hold()

    says("a", "failing", r"It could not be enqueued\. It stays owed; next try in \d s\.")
    assert list(complaints()) == ["deploy_failed"]


def test_history_says_what_started_each_run_and_how_it_went():
    host = Host("new", {"a": mark("a", version=2), "b": fail("b", every_deploy=True)}).hold().work()
    operations.run_now("deploy", "a", "ana")
    host.look()

    with reading() as snapshot:
        rows = deploys.run_page(snapshot, "", 1).rows
        assert len(deploys.run_page(snapshot, "b", 1).rows) == 1
    assert [(one.run.key, str(deploys.trigger(one.run)), one.state) for one in rows] == [
        ("a", "Run now, by ana", "ready"),
        ("b", "Rollover 1", "dead"),
        ("a", "Deploy of version 2", "succeeded"),
    ]
