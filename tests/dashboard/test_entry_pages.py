"""What the Deploy and Recurring pages, the overview and a job's page say about entries."""

import pytest

import djbus
from djbus import testing
from djbus.models import Job, Process, RecurringTask
from djbus.operations import entries as operations
from tests.dashboard import entry_rows, rows
from tests.dashboard.entry_rows import DAILY, NOOP
from tests.project import tasks

DOOMED = {"task": "tests.project.tasks.fail", "args": ["slugs"], "kwargs": {"times": 5}}


@pytest.fixture
def fleet(db, settings):
    settings.DJBUS = {"REVISION": "v2"}
    for role in ("scheduler", "worker"):
        rows.process(role, revision="v2")


def cells(page, caption, heading="State"):
    return {row["Entry"].one("a").text: row[heading].text for row in page.rows(caption)}


def findings(page):
    verdict = page.one(class_="bus-verdict")
    return {li.one("a", class_="bus-button")["href"]: li.one("p").text for li in verdict.all("li")}


def test_deploy_page_follows_a_rollout_to_its_end(ana, fleet, settings):
    old = rows.process("web", revision="v1", host="web-9", started_at=rows.ago(days=1))
    deploy = {"warm": {"command": "check --tag models", "every_deploy": True}}
    settings.DJBUS = {**settings.DJBUS, "DEPLOY_TASKS": deploy}
    declared = entry_rows.declare(deploy=deploy)

    page = ana.refresh("/bus/deploy/")
    assert page.one(id="bus-rollout").text.startswith("Rolling out 2 revisions are live.")
    live = [[cell.text for cell in row.values()] for row in page.rows("Live revisions")]
    assert live == [["v2", "web-1", "1", "0", "1"], ["v1", "web-9", "0", "1", "0"]]
    assert f"still on v1: web on web-9 (pid {old.pid})" in cells(page, "Deploy tasks")["warm"]
    assert "Web web-9" in "".join(ana.refresh("/bus/processes/").column("Processes", "Process"))
    assert ana.refresh("/bus/").one(id="card-deploy").text.endswith("1 warm has yet to succeed.")

    old.delete()
    entry_rows.fire(declared)
    testing.drain()

    page = ana.refresh("/bus/deploy/")
    assert page.one(id="bus-rollout").text == "Rolled out Every live process is on v2."
    assert cells(page, "Deploy tasks")["warm"].startswith("Succeeded Ran on v2")
    assert ana.refresh("/bus/").one(id="card-deploy").text.endswith("0 None is left to run.")
    job = ana.refresh(page.rows("Runs")[0]["Job"].one("a")["href"])
    assert job.one(id="arguments").text == "manage.py check --tag models"
    assert job.one(id="result").source == "System check identified no issues (0 silenced).\n"


def test_deploy_page_says_when_there_is_no_worker_or_no_revision(ana):
    rows.process("web", revision="v2")
    assert "No worker is on v2" in ana.refresh("/bus/deploy/").one(id="bus-rollout").text
    Process.objects.update(revision="")
    assert ana.refresh("/bus/deploy/").one(id="bus-rollout").text.startswith("No revision")


def test_dead_deploy_task_holds_the_next_until_it_is_redriven_from_its_row(
    ana, fleet, ledger, settings
):
    deploy = {"slugs": DOOMED, "warm": {**NOOP, "after": ["slugs"]}}
    settings.DJBUS = {**settings.DJBUS, "DEPLOY_TASKS": deploy}
    declared = entry_rows.declare(deploy=deploy)
    entry_rows.fire(declared)
    testing.drain(scheduled=True, raise_errors=False)

    page, front = ana.refresh("/bus/deploy/"), ana.refresh("/bus/")
    assert [text.split()[0] for text in cells(page, "Deploy tasks").values()] == [
        "Dead",
        "Held",
    ]
    assert findings(front)["/bus/deploy/"].startswith("The deploy task slugs needs a look.")
    assert "2 slugs needs a look" in front.one(id="card-deploy", class_="bus-bad").text

    ana.press(page.button("redrive"))
    for _ in deploy:
        testing.drain()
        entry_rows.fire(declared)

    assert ana.refresh("/bus/").one(id="bus-verdict").text == "OK"
    assert ana.refresh("/bus/deploy/", key="warm").column("Runs", "Entry") == ["warm"]


def test_recurring_page_gives_the_schedule_in_words_and_next_runs_in_its_zone(ana, fleet):
    digest = {**DAILY, "timezone": "Asia/Tokyo", "missed": "skip", "description": "For staff."}
    entry_rows.declare(recurring={"digest": digest})
    djbus.schedule("ping", djbus.job(tasks.mark, 7), "every 5 min")

    first, second = ana.refresh("/bus/recurring/").rows("Recurring tasks")

    assert first["Schedule"].text == "At 08:00 every day (Asia/Tokyo)Skips missed ticks."
    assert [one.text[-9:] for one in first["Next runs"].all("time")] == ["08:00 JST"] * 3
    assert "For staff." in first["Entry"].text
    assert second["Schedule"].text == "Every 5 minutesMade by djbus.schedule."
    assert second["Entry"].one("code", title=tasks.mark.module_path).text == "mark(7)"


def test_skipped_tick_names_the_job_that_was_in_its_way(ana, fleet):
    djbus.schedule("ping", djbus.job(tasks.noop), "every 1h", overlap=False)
    for _ in range(2):
        testing.advance(3600)
    job = Job.objects.get().id

    page = ana.refresh("/bus/recurring/")

    [row] = page.rows("Recurring tasks")
    assert f"skipped, as job {job} had not ended" in row["State"].text
    assert [text.split()[0] for text in page.column("Runs", "Outcome")] == ["Skipped", "Ready"]
    facts = ana.refresh(row["Last run"].one("a")["href"]).all("dt")
    assert {"Recurring task", "Tick"} <= {one.text for one in facts}


def test_overview_leads_to_the_recurring_task_that_fails_or_is_overdue(ana, fleet):
    entry_rows.declare(recurring={"digest": DAILY, "ping": DAILY})
    assert ana.refresh("/bus/").one(id="bus-verdict").text == "OK"
    entry_rows.fail("recurring", "ping", "KeyError: 7")

    front = ana.refresh("/bus/")
    [(url, said)] = findings(front).items()
    assert said == "The recurring task ping cannot be enqueued."
    assert "Failing: 1." in front.one(id="card-recurring", class_="bus-bad").text
    [state] = ana.refresh(url).column("Recurring tasks", "State")
    assert state.endswith("Last error: KeyError: 7")

    entry_rows.change("recurring", "digest", due_at=rows.ago(minutes=10))
    front = ana.refresh("/bus/")
    assert front.one(id="bus-verdict").text == "STALLED"
    assert "One fell due 10 min ago." in front.one(id="card-recurring").text


def test_many_recurring_tasks_are_paged_and_can_be_searched(ana):
    for n in range(26):
        djbus.schedule(f"Report:{n:02}", djbus.job(tasks.noop), "@daily")

    first = ana.refresh("/bus/recurring/")
    last, found = ana.refresh("/bus/recurring/", page=2), ana.refresh("/bus/recurring/", q=" rt:25")

    assert first.all("input", name="q")
    assert [*cells(last, "Recurring tasks")] == [*cells(found, "Recurring tasks")] == ["Report:25"]
    assert "None is declared" not in ana.refresh("/bus/recurring/", page=9).text


def test_entry_in_a_zone_that_this_host_lacks_is_shown_in_utc_and_can_be_enabled(ana, fleet):
    entry_rows.declare(recurring={"digest": DAILY})
    definition = {**RecurringTask.objects.get().definition, "timezone": "Mars/Olympus"}
    entry_rows.change("recurring", "digest", definition=definition)

    page = ana.refresh("/bus/recurring/")
    assert cells(page, "Recurring tasks", "Next runs")["digest"].endswith(", 08:00 UTC")

    entry_rows.disable("recurring", "digest")
    assert operations.switch("recurring", "digest", "ana", on=True)
