import djbus
from djbus import testing
from djbus.models import Activity, DeadJob, FinishedJob, Job
from tests.dashboard import batch_rows, rows
from tests.project.tasks import fail, noop


def facts(page):
    return {one.one("dt").text: one.one("dd").text for one in page.one(id="counts").all("div")}


def test_list_has_tabs_and_pages_and_leaves_inner_batches_to_their_outer_one(ana):
    for n in range(26):
        batch_rows.batch(f"Old {n}", finished_at=rows.ago(minutes=30 - n))
    marks = [[rows.ago(seconds=seconds).timestamp(), 0] for seconds in (500, 1)]
    outer = batch_rows.batch("Import", total=1000, succeeded=998, dead=1, marks=marks)
    batch_rows.batch("Part", inside=outer)

    page = ana.refresh("/bus/batches/", state=" OPEN ")

    assert page.tabs == {"All": "27", "Open": "1", "Finished": "26"}
    [row] = page.rows("Batches")
    shown = [row[name].text for name in ("Status", "Progress", "Failed", "Rate", "Time left")]
    assert shown == ["Open", "999 of 1,000 ended (99%)", "1", "2 a second", "about 1 s"]
    assert all(int(part["width"]) > 0 for part in row["Progress"].all("rect"))
    [last] = ana.refresh("/bus/batches/", state="finished", page=2).rows("Batches")
    assert last["Batch"].one("a").text == "Old 0"


def test_page_has_counts_callbacks_and_the_batches_around_and_inside(ana):
    with djbus.batch("Outer", on_success=noop) as outer:
        with djbus.batch("Inner", on_success=noop, on_failure=noop) as inner:
            first = noop.enqueue()
        later = noop.using(delay=3600).enqueue()
    noop.enqueue()
    testing.drain()

    page = ana.refresh(f"/bus/batches/{outer.id}/")
    assert page.one(id="reason").text == "Open Waiting for 1 job: 1 scheduled."
    assert [facts(page)[name] for name in ("Jobs", "Pending", "Succeeded")] == ["3", "1", "2"]
    assert page.jobs[1:] == [int(later.id), int(first.id)]
    assert page.column("Callbacks", "Status") == ["Waiting"]
    callback = page.jobs[0]

    page = ana.refresh(page.rows("Batches")[0]["Batch"].one("a")["href"])
    assert page.response.resolver_match.kwargs == {"number": int(inner.id)}
    assert (facts(page)["Inside"], page.jobs) == ("Outer", [int(first.id)])
    assert page.column("Callbacks", "Status") == ["Fired", "Not needed"]
    assert page.rows("Callbacks")[0]["Job"].one("a")["href"] == f"/bus/jobs/{callback}/"
    assert not page.one(class_="bus-summary").all("button")


def test_cancel_asks_first_and_is_recorded(ana):
    with djbus.batch("Import") as batch:
        djbus.enqueue_many([djbus.job(noop)] * 2)
    other = noop.enqueue()
    url = ana.refresh("/bus/batches/").button("batch_cancel")

    question = ana.press(url)
    assert ("its 2 pending jobs" in question.text, Job.objects.count()) == (True, 3)
    ana.answer(question)

    assert Job.objects.get().id == int(other.id)
    assert set(FinishedJob.objects.values_list("ended_by", "cause")) == {("ana", "batch")}
    assert f"Cancelled batch {batch.id}, “Import”." in ana.refresh("/bus/activity/").text
    for again in (ana.press(url), ana.answer(question), ana.press(f"{url}000", confirm=1)):
        assert "Nothing was done" in again.text
    assert Activity.objects.count() == 1
    assert ana.post("/bus/actions/batch_cancel/?batch=x").status_code == 404


def test_cancel_promises_only_the_callbacks_that_have_yet_to_fire(ana, ledger):
    with djbus.batch(on_success=noop, on_failure=noop, on_finish=noop) as batch:
        bad = fail.using(max_attempts=1).enqueue("a")
    url = ana.refresh("/bus/batches/").button("batch_cancel", f"batch={batch.id}")
    assert "Still to fire: on_failure and on_finish." in ana.press(url).text

    testing.drain(raise_errors=False)
    djbus.redrive(bad)

    assert ana.press(url).one("p").text.endswith("the batch takes no more.")


def test_redrive_reaches_the_dead_members_and_no_other_job(ana):
    own, inside, other = rows.jobs(3, "dead")
    outer = batch_rows.batch(members=[own], finished_at=rows.ago())
    batch_rows.batch(members=[inside], inside=outer)
    url = f"/bus/batches/{outer}/"
    assert ana.refresh("/bus/dlq/", batch=outer).jobs == [inside, own]

    report = ana.confirm(ana.refresh(url).button("redrive", "scope=all"))

    assert f"Redrove 2 jobs (batch: {outer})." in report.text
    assert DeadJob.objects.get().id == other
    assert "Open Waiting for 2 jobs" in ana.refresh(url).text
    assert ana.refresh("/bus/jobs/", batch=outer).jobs == [inside, own]


def test_batch_that_is_no_id_matches_nothing(ana):
    rows.job("dead")

    page = ana.refresh("/bus/dlq/", batch="import")

    assert (page.jobs, "by its id" in page.text) == ([], True)
    assert "Nothing was done" in ana.press("/bus/actions/discard/?scope=all&batch=import").text
    assert {ana.get(f"/bus/batches/{n}/").status_code for n in (0, 2**63, "9" * 30)} == {404}
