import re
from datetime import timedelta
from pathlib import Path

import pytest
from django.db import connection
from django.db.models import F

import djbus
from djbus import testing
from djbus.conf import reading
from djbus.db import Call, routines
from djbus.db.caller import Caller
from djbus.insight.queues import counts
from djbus.insight.statistics import totals
from djbus.models import FinishedJob, Queue, Rollup, Series, Tally, Total
from djbus.store import upkeep
from tests.dashboard import entry_rows, rows
from tests.project.tasks import fail, noop
from tests.support.databases import connect, query
from tests.telemetry.scrapes import Scrape

# A scrape has a connection of its own, which sees only what is committed.
pytestmark = pytest.mark.django_db(transaction=True)

PAGE = (Path(djbus.__file__).parents[1] / "docs/monitoring.md").read_text()
TALLY = """
    INSERT INTO djbus_tally (at, queue, task, outcome, jobs, run_bucket, wait_bucket, run_seconds)
    SELECT now(), queue, 't', 'succeeded', 1, djbus_histogram_bucket(ran),
        djbus_histogram_bucket(waited), ran
    FROM unnest(%s::text[]) queue, (SELECT %s::float8, %s::float8) times (ran, waited)
"""


def tally(*queues, ran=0.1, waited=3):
    query(TALLY, [list(queues), ran, waited])


def fold(most=5000):
    Caller().run(Call("roll_up", [most]))


def test_gauges_give_jobs_waits_threads_and_the_verdict():
    worker = rows.process(group="post", queues=["mail"])
    rows.process(group="post", threads=8, draining=True)
    rows.jobs(3, run_at=rows.ago(seconds=90))
    rows.job("running", process=worker.id, claimed_at=rows.ago(seconds=50))
    rows.jobs(2, "scheduled")
    rows.jobs(4, "retrying", run_at=rows.ago(seconds=20))
    rows.jobs(5, "blocked", rate="api")
    rows.job("blocked", waits_on="after:1")
    rows.jobs(2, "dead", queue="pdf")
    Queue.objects.create(name="pdf", paused_at=rows.ago())

    scrape = Scrape()

    jobs = {"ready": 3, "running": 1, "scheduled": 2, "retrying": 4, "blocked": 6}
    ages = {"ready": 90, "running": 50, "scheduled": 0, "retrying": 20, "blocked": 30}
    assert scrape.by("state", "jobs", queue="mail") == jobs
    assert scrape.by("state", "oldest_job_seconds", queue="mail") == pytest.approx(ages, abs=9)
    blocked = scrape.by("cause", "blocked_jobs")
    assert {cause: n for cause, n in blocked.items() if n} == {"rate": 5, "dependency": 1}
    assert scrape.by("queue", "dead_jobs") == {"mail": 0, "pdf": 2}
    assert scrape.by("queue", "queue_paused") == {"mail": 0, "pdf": 1}
    assert (scrape("threads", group="post"), scrape("busy_threads", group="post")) == (4, 1)
    assert scrape.by("status", "processes", role="worker") == {"up": 1, "draining": 1}
    assert scrape.by("verdict", "verdict") == {"ok": 0, "degraded": 0, "stalled": 1}
    assert not any(scrape.by("state", "count_capped").values())


def test_deploy_task_is_owed_once_declared():
    assert Scrape()("deploy_tasks_owed") == 0
    entry_rows.declare(deploy={"warm": entry_rows.NOOP})
    assert Scrape()("deploy_tasks_owed") == 1


def test_counters_are_the_same_before_folding_after_it_and_after_pruning(ledger):
    for _ in range(3):
        noop.enqueue()
    fail.enqueue("always")
    djbus.cancel(noop.enqueue().id)
    testing.drain(scheduled=True, raise_errors=False)

    first = Scrape()
    assert first.by("outcome", "outcomes_total", queue="default") == {
        **{"succeeded": 3, "failed": 4, "dead": 1, "cancelled": 1, "discarded": 0, "expired": 0}
    }
    assert (first("run_seconds_count"), first("wait_seconds_count")) == (8, 8)
    for most in (2, 1, 5000):
        fold(most)
        assert Scrape().counters == first.counters
    # The jobs may have ended in different minutes, whose rows would collide on a single start.
    for model in (Rollup, Series):
        model.objects.update(start=F("start") - timedelta(days=100))
    upkeep.prune_statistics(Caller())
    upkeep.prune(Caller(), 0)

    assert not any(one.objects.exists() for one in (Tally, Rollup, Series, FinishedJob))
    assert Scrape().counters == first.counters
    noop.enqueue()
    testing.drain()
    fold()
    assert Scrape()("outcomes_total", queue="default", outcome="succeeded") == 4


def test_times_fall_on_the_right_side_of_each_bound():
    for seconds in (0, 1.04, 1.05, 86_400):
        tally("mail", ran=seconds, waited=2 * seconds)

    scrape = Scrape()

    runs = scrape.by("le", "run_seconds_bucket")
    bounds = ("0.001024", "0.524288", "1.048576", "2.097152", "4294.967296", "+Inf")
    assert [runs[bound] for bound in bounds] == [1, 1, 2, 3, 3, 4]
    assert scrape("wait_seconds_bucket", le="2.097152") == 2
    assert scrape("run_seconds_sum") == 86_402.09
    assert scrape("wait_seconds_sum") == pytest.approx(2 * 86_402.09, rel=0.13)


def test_queues_past_the_hundredth_share_counters_that_folding_does_not_move():
    tally(*(f"q{n}" for n in range(150, 0, -1)))
    first = Scrape()
    fold(60)
    assert Scrape().counters == first.counters
    fold()
    assert Scrape().counters == first.counters
    tally("a-late-one", "q150")

    found = Scrape().by("queue", "outcomes_total", outcome="succeeded")

    assert (len(found), found[""], found["q150"], found["q51"]) == (101, 51, 2, 1)
    fold()
    assert Total.objects.values("queue").distinct().count() == 101


def test_tally_that_commits_after_a_later_one_was_folded_is_counted_once():
    with connect(autocommit=False) as slow:
        slow.execute(routines.bind(TALLY), [["mail"], 0.1, 3])
        tally("mail")
        fold()
        assert Scrape()("run_seconds_count") == 1

    assert Scrape()("run_seconds_count") == 2
    fold()
    assert Scrape()("run_seconds_count") == 2


def test_counters_are_left_out_rather_than_short_while_tallies_pile_up(monkeypatch):
    monkeypatch.setattr(totals, "MOST_UNFOLDED", 2)
    tally("a", "a", "a")

    assert (Scrape().counters, Scrape()("database_up")) == ({}, 1)
    fold(1)
    assert Scrape()("run_seconds_count") == 3


def test_counts_stop_at_a_cap_and_say_so_unless_the_scheduler_has_counted(monkeypatch):
    monkeypatch.setattr(counts, "MOST_JOBS", 6)
    for state in ("ready", "scheduled", "blocked", "dead"):
        rows.jobs(10, state)
    rows.job(queue="pdf")

    before = Scrape()
    upkeep.roll_up(Caller(), 0)
    after = Scrape()

    assert before.by("queue", "jobs", state="ready") == {"mail": 3, "pdf": 1}
    assert after.by("queue", "jobs", state="ready") == {"mail": 10, "pdf": 1}
    assert after("jobs", queue="mail", state="blocked") == after("dead_jobs", queue="mail") == 6
    capped = {state for state, is_so in after.by("state", "count_capped").items() if is_so}
    assert (before("count_capped", state="ready"), capped) == (1, {"scheduled", "blocked", "dead"})


def test_gauges_name_the_queues_that_wait_longest_and_add_up_the_rest(monkeypatch):
    monkeypatch.setattr(counts, "MOST_QUEUES", 2)
    for minutes, queue in enumerate("abcd", 1):
        rows.jobs(minutes, queue=queue, run_at=rows.ago(minutes=minutes))

    scrape = Scrape()

    assert scrape.by("queue", "jobs", state="ready") == {"d": 4, "c": 3, "": 3}
    assert scrape("oldest_job_seconds", queue="", state="ready") == pytest.approx(120, abs=20)


def test_odd_queue_names_stay_text():
    odd = [
        'a"b',
        "back\\slash\\",
        "\\n",
        'x"} 1\ndjbus_jobs 9',
        "队列 📮",
        "{a=b,c}",
        "# HELP",
        "%s",
    ]
    for name in odd:
        rows.job(queue=name)
    tally(*odd)
    rows.process(group=odd[0])

    scrape = Scrape()

    assert scrape.by("queue", "jobs", state="ready") == dict.fromkeys(odd, 1)
    assert scrape.by("queue", "run_seconds_count") == dict.fromkeys(odd, 1)
    assert scrape.by("group", "threads") == {odd[0]: 4}


@pytest.mark.parametrize("options", [{"server_side_binding": True}, {"pool": True}])
def test_scrape_works_whatever_the_connection_options_and_opens_no_pool(options, monkeypatch):
    tally("mail")
    rows.job()
    options = connection.settings_dict["OPTIONS"] | options
    monkeypatch.setitem(connection.settings_dict, "OPTIONS", options)

    assert Scrape()("jobs", state="ready") == 1
    assert not connection._connection_pools


def test_docs_list_each_metric_and_their_queries_name_only_real_ones():
    rows.process()
    rows.job()
    tally("mail")
    scrape = Scrape()

    table = re.findall(r"^\| `(djbus_\w+)` \| (\w+) \|(.*?)\|", PAGE, re.MULTILINE)
    assert {name: (kind, set(re.findall(r"\w+", labels))) for name, kind, labels in table} == {
        one.name + "_total" * (one.type == "counter"): (one.type, {*one.samples[0].labels} - {"le"})
        for one in scrape.families
    }
    code = "".join(re.findall(r"```(?:yaml|promql)\n(.*?)```", PAGE, re.DOTALL))
    selectors = re.findall(r"djbus_(\w+)(?:\{(.*?)\})?", code)
    assert len(selectors) > 10
    for name, matchers in selectors:
        assert scrape.matching(name), name
        for label, choices in re.findall(r'(\w+)=~?"(.*?)"', matchers):
            known = scrape.by(label, name)
            assert label == "queue" or set(choices.split("|")) <= set(known), (name, label)


def test_example_setting_is_valid_with_the_variable_unset():
    page = {}
    exec(re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1], page)

    assert reading.read(page["DJBUS"])[1] == []


def test_deaths_are_counted_from_zero_before_a_queues_first_outcome(settings):
    settings.DJBUS = {"WORKERS": {"all": {"queues": "served, tenant-*"}}}
    rows.job(queue="waiting")

    deaths = Scrape().by("queue", "outcomes_total", outcome="dead")

    assert (deaths["served"], deaths["waiting"], deaths[noop.queue_name]) == (0, 0, 0)
    assert "tenant-*" not in deaths
