"""Enable, disable and run now, on the Deploy and Recurring pages."""

import pytest

import djbus
from djbus import testing
from djbus.models import Activity, DeployTaskRun, Job, RecurringTask, RecurringTaskRun
from tests.dashboard import entry_rows, rows
from tests.dashboard.entry_rows import DAILY, NOOP
from tests.dashboard.visitor import staff
from tests.project import tasks

both_kinds = pytest.mark.parametrize("kind", entry_rows.MODELS)


class Refusing:
    def on_enqueue(self, job):
        raise LookupError("k-tenant")


@pytest.fixture
def declared(db):
    for role in ("scheduler", "worker"):
        rows.process(role, revision="v2")
    return entry_rows.declare(deploy={"warm": NOOP}, recurring={"warm": DAILY})


def state(visitor, kind):
    return visitor.refresh(f"/bus/{kind}/").column(f"{kind.title()} tasks", "State")[0]


def activity(visitor):
    page = visitor.refresh("/bus/activity/")
    return [(row["Who"].text, row["What"].text) for row in page.rows("Activity")]


@both_kinds
def test_disabling_and_enabling_are_each_recorded_once(ana, declared, kind):
    disable = ana.refresh(f"/bus/{kind}/").button(f"{kind}_disable")
    ana.press(disable)
    assert ana.press(disable).text.startswith("warm is already disabled.")
    assert state(ana, kind).startswith("Disabled Disabled by ana")

    enable = ana.refresh(f"/bus/{kind}/").button(f"{kind}_enable")
    ana.press(enable)
    assert ana.press(enable).text.startswith("warm is already enabled.")
    assert "Disabled" not in state(ana, kind)

    assert activity(ana) == [
        ("ana", f"{verb} the {kind} task warm.") for verb in ("Enabled", "Disabled")
    ]


def test_disabled_deploy_task_fires_only_once_it_is_enabled(ana, declared):
    ana.press("/bus/actions/deploy_disable/?key=warm")
    entry_rows.fire(declared)
    assert not Job.objects.exists()

    ana.press("/bus/actions/deploy_enable/?key=warm")
    entry_rows.fire(declared)
    assert Job.objects.count() == 1


def test_enabled_recurring_task_does_not_catch_up_on_its_time_off(ana):
    djbus.schedule("ping", djbus.job(tasks.noop), "every 1h", missed="all")
    ana.press("/bus/actions/recurring_disable/?key=ping")
    testing.advance(5 * 3600)

    ana.press("/bus/actions/recurring_enable/?key=ping")
    testing.advance(1)
    assert not Job.objects.exists()
    testing.advance(3600)
    assert Job.objects.count() == 1


@both_kinds
def test_run_now_asks_first_then_makes_a_job_that_leads_back_to_its_entry(ana, declared, kind):
    entry_rows.disable(kind, "warm")
    question = ana.press(ana.refresh(f"/bus/{kind}/").button(f"{kind}_run"))
    assert not Job.objects.exists()

    ana.answer(question)

    job = Job.objects.get().id
    assert activity(ana) == [("ana", f"Ran the {kind} task warm now, as job {job}.")]
    link = ana.refresh(f"/bus/jobs/{job}/").one("a", href=f"/bus/{kind}/?key=warm")
    [run] = ana.refresh(link["href"]).rows("Runs")
    assert (run["Started by"].text, run["Job"].text) == ("Run now, by ana", str(job))


def test_run_now_leaves_what_is_owed_and_the_schedule_as_they_were(ana, declared):
    before = RecurringTask.objects.values().get()

    for kind in entry_rows.MODELS:
        ana.confirm(f"/bus/actions/{kind}_run/?key=warm")
    entry_rows.fire(declared)

    assert RecurringTask.objects.values().get() == before
    runs = ana.refresh("/bus/deploy/").column("Runs", "Started by")
    assert runs == ["Deploy of version 1", "Run now, by ana"]


@both_kinds
def test_run_now_that_cannot_enqueue_says_so_and_leaves_no_trace(ana, declared, kind, settings):
    settings.DJBUS = {"MIDDLEWARE": [f"{__name__}.Refusing"]}
    url = f"/bus/actions/{kind}_run/?key=warm"

    told, blind = ana.confirm(url), staff("view_bus", "operate_bus").confirm(url)

    assert "warm could not be enqueued. LookupError: k-tenant" in told.text
    assert ("could not be enqueued" in blind.text, "k-tenant" in blind.text) == (True, False)
    for model in (Job, Activity, DeployTaskRun, RecurringTaskRun):
        assert not model.objects.exists()
    assert entry_rows.MODELS[kind].objects.get().failures == 0


@both_kinds
def test_action_on_an_entry_that_is_gone_says_so(ana, kind):
    for verb in ("enable", "disable", "run"):
        url = f"/bus/actions/{kind}_{verb}/?key="
        assert "There is no entry gone" in ana.press(f"{url}gone", confirm=1).text
        assert {ana.post(url + key).status_code for key in ("", "%00", "x" * 5000)} == {404}
    assert not Activity.objects.exists()
