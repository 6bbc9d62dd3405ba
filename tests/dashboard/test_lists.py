from datetime import UTC, datetime

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from djbus.insight.jobs import filters
from djbus.models import Activity, FailedEvent, Job
from tests.dashboard import batch_rows, entry_rows, event_rows, routes, rows
from tests.support.databases import query


def test_each_tab_lists_and_counts_its_own_jobs(ana):
    ids = {state: rows.jobs(n, state) for n, state in enumerate(rows.LIVE, 1)}
    ids["finished"] = [rows.job(state) for state in rows.OUTCOMES]
    dead = rows.job("dead")
    counts = {"All": "20", "Dead": "1", **{tab.title(): str(len(ids[tab])) for tab in ids}}

    for tab, expected in ids.items():
        page = ana.refresh("/bus/jobs/", state=f" {tab.upper()} ")
        assert (sorted(page.jobs), page.tabs) == (expected, counts)
        current = page.one("nav", aria_label="States").one("a", aria_current="true")
        assert current.text.startswith(tab.title())
    assert ana.refresh("/bus/jobs/").jobs == list(range(dead, dead - 20, -1))


def test_expired_job_says_why_it_never_ran_and_can_be_enqueued_again(ana):
    doomed, expired = rows.job(expires_at=rows.ago(minutes=-10)), rows.job("expired", args=[7])

    link = ana.refresh("/bus/jobs/", state="finished").one("a", href="/bus/jobs/?state=expired")
    page = ana.refresh(link["href"])

    assert (page.jobs, page.column("Jobs", "State")) == ([expired], ["Expired"])
    assert "it had not started in time" in page.column("Jobs", "Reason")[0]
    assert "it expires in 10 min" in ana.refresh(f"/bus/jobs/{doomed}/").one(id="bus-reason").text
    ana.confirm(page.button("enqueue_again", "scope=all"))
    assert Job.objects.filter(payload="[[7], {}]", state="ready", expires_at=None).exists()


def test_counts_and_pages_stop_at_ten_thousand(ana):
    job = rows.job()
    columns = "enqueued_at, run_at, claim, attempts, max_attempts, redrives, priority, task, queue"
    columns += ", payload, state, crashes"
    copy = f"""
        INSERT INTO djbus_job ({columns}, position)
        SELECT {columns}, position + n FROM djbus_job, generate_series(%s::int, %s) n WHERE id = %s
    """
    query(copy, [1, 9999, job])
    assert ana.refresh("/bus/jobs/").tabs["Ready"] == "10,000"
    query(copy, [10_000, 10_100, job])

    last = ana.refresh("/bus/jobs/", state="ready", page=999)

    assert last.tabs["Ready"] == last.tabs["All"] == "10,000+"
    assert "Narrow the filters" in last.text
    assert not last.all("a", rel="next")
    assert ana.refresh("/bus/queues/").column("Queues", "Ready") == ["10,000+"]
    assert "10,101" in ana.press("/bus/actions/cancel/?scope=all").one("h2").text


SPELLINGS = {
    "queue": ["Mail EU", "mail eu", " MAIL EU "],
    "task": ["shop.tasks.send_receipt", "send_receipt", " Tasks.Send_Receipt "],
    "q": ["RECEIPT", " send_rec", "{id}", " #{id} ", "Job {id}", "{id:,}"],
    "label": ["Shop=Acme", " Shop = Acme ", "Shop:Acme", "Shop: Acme", "shop=ACME", "Shop", "shop"],
    "error": ["builtins.KeyError", "KeyError", " keyerror "],
    "since": ["2h", "2 H", "1.5 hours ago", "1,5h", "90 min", "1h30m", "yesterday", "Yesterday"],
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_filter_understands_ordinary_spellings(ana, name):
    state, url = ("dead", "/bus/dlq/") if name == "error" else ("ready", "/bus/jobs/")
    own = {"error_class": "builtins.KeyError"} if name == "error" else {}
    rows.job(state, labels={"tenant": "Acme"}, enqueued_at=rows.ago(days=3))
    job = rows.job(
        state, queue="Mail EU", task="shop.tasks.send_receipt", labels={"Shop": "Acme"}, **own
    )

    for text in SPELLINGS[name]:
        assert ana.refresh(url, **{name: text.format(id=job)}).jobs == [job], text


def test_names_that_differ_only_in_case_are_kept_apart(ana):
    ids = {name: rows.job(queue=name, task=f"shop.{name}", labels={"shop": name}) for name in "aA"}

    for name, job in ids.items():
        for typed in ({"queue": name}, {"task": f"shop.{name}"}, {"label": f"shop={name}"}):
            assert ana.refresh("/bus/jobs/", **typed).jobs == [job]


def test_time_filter_reads_usual_forms_in_the_viewers_zone(ana, settings):
    settings.TIME_ZONE = "Europe/Berlin"
    before = rows.job(enqueued_at=datetime(2026, 3, 8, 22, 59, tzinfo=UTC))
    after = rows.job(enqueued_at=datetime(2026, 3, 8, 23, 0, tzinfo=UTC))
    midnight = ["2026-03-09", "2026/3/9", "20260309", "2026-03-09  00:00", "2026-03-09t00:00:00"]
    midnight += ["2026-03-08T23:00Z", "2026-03-08 23:00 utc", "2026-03-09T01:00+02:00"]
    midnight += ["9 March 2026", "mar 9, 2026 00:00", "09.03.2026", "03/09/2026"]
    # A plus sign pasted into an address arrives as a space.
    midnight += ["2026-03-09T01:00:00 02:00", "2026-03-09T22:00+23:00"]

    for text in midnight:
        assert ana.refresh("/bus/jobs/", since=text).jobs == [after], text
    assert ana.refresh("/bus/jobs/", until=midnight[0]).jobs == [before]


def test_time_that_cannot_be_read_says_how_to_write_one(ana):
    rows.job()

    for text in ("soon", "2026-02-30", "999999 w", "0001-01-01", "9999-12-31T23:59-12:00", "2 x"):
        page = ana.refresh("/bus/jobs/", since=text)
        assert (page.jobs, "Write it like" in page.text) == ([], True), text


def test_paging_keeps_the_filters_and_shows_each_job_once(ana):
    ids = [*rows.jobs(20), *rows.jobs(20, "succeeded"), *rows.jobs(11, "dead")]
    rows.job(queue="pdf")

    pages = [ana.refresh("/bus/jobs/", queue="mail")]
    while more := pages[-1].all("a", rel="next"):
        pages.append(ana.refresh(more[0]["href"]))

    assert [job for page in pages for job in page.jobs] == ids[::-1]
    assert ana.refresh(pages[1].one("a", rel="prev")["href"]).jobs == pages[0].jobs


def test_two_lists_on_a_page_page_independently(ana):
    for n in range(27):
        rows.job("dead", task=f"shop.tasks.t{n}")

    def turned(page, name):
        link = page.one("nav", aria_label=f"Pages of {name}").one("a", rel="next")
        return ana.refresh(link["href"])

    first = ana.refresh("/bus/dlq/")
    jobs, problems = turned(first, "Jobs"), turned(first, "Problems")
    pages = [first, jobs, problems, turned(jobs, "Problems")]

    sizes = [(len(page.jobs), len(page.rows("Problems"))) for page in pages]
    assert sizes == [(25, 25), (2, 25), (25, 2), (2, 2)]


def test_open_rows_are_in_the_url(ana):
    closed, opened = rows.jobs(2)

    page = ana.refresh("/bus/jobs/", open=f"x,{opened}")

    assert "hidden" in page.one(id=f"details-{closed}").attrs
    assert "hidden" not in page.one(id=f"details-{opened}").attrs


@pytest.mark.parametrize("name", routes.PAGES)
def test_nonsense_in_any_parameter_gives_a_normal_page(ana, name):
    url = routes.page_url(name, rows.job("dead"))
    numbers = [
        "page",
        "problems-page",
        "runs-page",
        "inner-page",
        "unique-page",
        "tasks-page",
        "history-page",
        "subscribers-page",
        "subscriber",
        "open",
        "state",
        "period",
    ]

    for text in ("-1", "0", "abc", "9" * 30, "9" * 5000, "\0", "²", "%s{}'\\"):
        ana.refresh(url, **dict.fromkeys([*numbers, *filters.NAMES, "only", "key"], text))
    ana.open(f"{url}?q=a%00&%00=%00&label=%ff%ed%a0%80&page=400")


def test_address_of_nothing_is_not_found(ana):
    assert ana.get(f"/bus/events/{'9' * 30}/").status_code == 404
    for rest in ("jobs/0/", f"jobs/{'9' * 30}/", f"jobs/{2**63}/", "queues/%00/", "queues/~00/"):
        assert ana.get(f"/bus/{rest}").status_code == 404
    assert "no such job" in ana.refresh("/bus/jobs/0/").text


@pytest.mark.parametrize("name", [name for name in routes.PAGES if name != "outbox"])
def test_number_of_queries_does_not_depend_on_the_rows_shown(ana, name):
    job = rows.everything()["dead"]
    url = routes.page_url(name, job)

    def measure():
        with CaptureQueriesContext(connection) as queries:
            size = len(ana.refresh(url).html)
        return len(queries), size

    measure()
    few, small = measure()
    outer = batch_rows.newest()
    failure = FailedEvent.objects.get(job_id=job)
    for n in range(6):
        own = {"queue": f"q{n}", "task": f"shop.t{n}"}
        rows.job("running", process=rows.process().id, **own)
        rows.job("dead", labels={"n": str(n)}, **own)
        rows.job(**own)
        rows.job(rows.STATES[n])
        batch_rows.batch(f"inner {n}", [rows.job(**own)], inside=outer)
        batch_rows.batch(f"outer {n}")
        rows.locks(rows.process().id, f"key {n}", f"shop.paused{n}")
        entry_rows.some({state: rows.job(state) for state in ("succeeded", "running")}, f"e{n}")
        event_rows.some(f"e{n}")
        event_rows.register(f"shop.late{n}", "orders.#")
        rows.figures(**own, minutes=10 + n)
        Activity.objects.create(at=rows.ago(), action="resume", facts={"queue": f"q{n}"})
        failure.pk, failure.claim, failure.error_class = None, n + 2, f"shop.Error{n}"
        failure.save()
    many, large = measure()

    assert large > small
    assert many == few
