import sys

import pytest

import djbus
from djbus import testing
from djbus.models import Release
from tests.dashboard import rows, tour
from tests.project import tasks

EMPTY = {
    "/bus/": "An attempt that raises an error",
    "/bus/jobs/": "as soon as a task is enqueued",
    "/bus/jobs/?state=scheduled": "enqueued with a delay",
    "/bus/jobs/?queue=mail": "matches these filters",
    "/bus/jobs/?page=3": "this far down",
    "/bus/queues/": "when a job is enqueued",
    "/bus/processes/": "manage.py runbus",
    "/bus/dlq/": "when its last attempt fails",
    "/bus/locks/": "while jobs hold it or wait on it",
    "/bus/locks/?q=shop": "No key matches",
    "/bus/deploy/": "DEPLOY_TASKS",
    "/bus/deploy/?key=warm": "There is no entry warm",
    "/bus/recurring/": "RECURRING_TASKS",
    "/bus/recurring/?q=warm": "No key matches",
    "/bus/events/": "Each call of djbus.publish",
    "/bus/events/?q=orders": "No event matches",
    "/bus/outbox/": "There is nothing to relay",
    "/bus/insights/": "No task ran in this period",
    "/bus/activity/": "with who made it",
}


def test_empty_page_says_what_would_appear(ana):
    for url, words in EMPTY.items():
        assert any(words in note.text for note in ana.refresh(url).all(class_="bus-empty")), url


def test_job_keeps_one_address_through_its_life(ana, ledger):
    result = tasks.fail.using(max_attempts=2).enqueue("parcel", times=2)

    def page():
        return ana.refresh(f"/bus/jobs/{result.id}/")

    assert "No live worker serves default" in page().one(id="bus-reason").text
    testing.drain(raise_errors=False)
    assert "Attempt 1 of 2 failed with ConnectionError" in page().one(id="bus-reason").text
    ana.press(page().button("run_now"))
    testing.drain(raise_errors=False)
    assert page().one(id="bus-reason").text.startswith("Dead")
    ana.press(page().button("redrive"))
    testing.drain()

    last = page()
    assert last.one(id="arguments").text == 'name="parcel", times=2'
    assert last.one(id="result").text == '"parcel"'
    attempts = last.one(class_="bus-timeline").all("details")
    assert ["ConnectionError: parcel failed" in one.text for one in attempts] == [True, True]


def test_overview_tells_busy_from_paused_from_unserved(ana):
    rows.process("scheduler")
    worker = rows.process(queues=["mail", "sms"], threads=1)
    rows.job("running", process=worker.id)
    rows.job()
    assert ana.refresh("/bus/").one(id="bus-verdict").text == "OK"
    rows.job(queue="pdf", run_at=rows.ago(minutes=10))
    rows.job(queue="sms")
    djbus.pause("sms")

    page = ana.refresh("/bus/")

    statuses = {row["Queue"].text: row["Status"].text for row in page.rows("Queues")}
    assert statuses == {"mail": "Busy", "pdf": "Stalled", "sms": "Paused"}
    assert page.one(id="bus-verdict").text != "OK"
    assert page.one(class_="bus-verdict").all("a", href="/bus/queues/pdf/")


def test_dead_jobs_read_as_a_few_problems_and_filters_carry_counts(ana):
    rows.jobs(40, "dead", labels={"shop": "7"})
    others = rows.jobs(2, "dead", error_class="builtins.KeyError", queue="pdf", redrives=1)

    page = ana.refresh("/bus/dlq/")

    assert page.column("Problems", "Jobs") == ["40", "2"]
    assert "redriven once before" in page.text.lower()
    choices = {link.text: link["href"] for link in page.one(class_="bus-facets").all("a")}
    assert {"mail 40", "pdf 2", "send 42", "KeyError 2", "shop=7 40"} <= set(choices)
    assert sorted(ana.refresh(choices["KeyError 2"]).jobs) == others


def test_children_follow_their_supervisor_and_an_unreported_fact_is_a_dash(ana):
    first, second = rows.process("supervisor"), rows.process("supervisor")
    rows.process(supervisor=second.id, memory=2**27, job_rate=0, failure_rate=0.5, revision="v2")
    rows.process(supervisor=first.id)

    table = ana.refresh("/bus/processes/").rows("Processes")

    assert [row["Process"].one("b").text for row in table] == ["Supervisor", "Worker"] * 2
    facts = ("Memory", "Jobs a second", "Revision")
    assert [table[1][fact].text for fact in facts] == ["\N{EM DASH}"] * 3
    assert [table[3][fact].children[0] for fact in facts[:2]] == ["128 MB", "0"]
    assert table[3]["Jobs a second"].one(class_="bus-aside").text == "0.5 fail"
    assert table[3]["Revision"].text == "v2"


@pytest.mark.parametrize("period", ["1h", "6h", "24h", "7d", " 30 D"])
def test_each_chart_is_named_by_its_caption_with_hover_values_data_and_revisions(ana, period):
    rows.figures()
    rows.figures(days=40)
    Release.objects.create(at=rows.ago(days=40), revision="v1")
    Release.objects.create(at=rows.ago(minutes=10), revision="v2")

    page = ana.refresh("/bus/insights/", period=period)

    assert page.one("a", aria_current="true").text.startswith(period.strip(" Ddh"))
    charts = [one for one in page.all(class_="bus-chart") if one.all("figure")]
    assert len(charts) == 5
    for chart in charts:
        drawing, data = chart.one("svg", role="img"), chart.one("tbody").all("tr")
        assert chart.one("figcaption").one(id=drawing["aria-labelledby"]).text.endswith(".")
        assert len(drawing.all(class_="bus-hover")) == len(data) >= 24
        assert len(drawing.all(class_="bus-release")) == 1
        assert "Revision v2" in drawing.text
    assert page.one(id="caption-throughput").text.startswith("1,234 attempts ended")
    assert "1,200" in [cell.text for cell in page.one(id="values-outcomes").all("td")]
    assert page.column("Slowest tasks", "Mean run") == ["1.5 s"]
    assert page.column("Most failing tasks", "Failures") == ["34"]


def test_pages_and_actions_on_jobs_never_import_task_code(ana, tmp_path, monkeypatch):
    (tmp_path / "shop").mkdir()
    (tmp_path / "shop" / "tasks.py").write_text("def send(n): pass")
    monkeypatch.syspath_prepend(tmp_path)
    rows.everything()

    tour.take(ana, "/bus/")

    assert "shop" not in sys.modules
