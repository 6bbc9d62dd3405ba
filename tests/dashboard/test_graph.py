"""A job's page: its graph, what it is tied to, and cancelling the graph."""

import random

import pytest
from django.db import connection

import djbus
from djbus import testing
from djbus.dashboard.components.graph_layout import arrange
from djbus.insight.base.snapshot import reading
from djbus.insight.workflows import graphs
from djbus.models import Activity, FinishedJob, Job
from djbus.operations import bulk, workflows
from tests.dashboard import rows
from tests.dashboard.graph_rows import after, chain, each_after
from tests.dashboard.visitor import staff
from tests.workflows.tasks import give, guarded

pytestmark = pytest.mark.django_db


def page_of(visitor, job):
    return visitor.refresh(f"/bus/jobs/{job}/")


def boxes(page):
    return [box.text for box in page.one(id="graph").all(class_="bus-node")]


def notes(page):
    return [note.text for note in page.one(id="graph").all("p")]


def test_job_on_its_own_has_no_graph(ana):
    page = page_of(ana, rows.job())
    assert not page.all(id="graph")
    assert "Cancel whole graph" not in page.text


def test_diamond_is_drawn_whole_from_its_side_with_states_in_words(ana):
    top = rows.job("succeeded")
    left, right = after([top], "dead"), after([top], "running", task="a.<i>x</i>")
    bottom = after([left, right])

    page = page_of(ana, left)

    assert boxes(page) == [
        f"{top} Succeeded send",
        f"{left} Dead send after {top}",
        f"{right} Running <i>x</i> after {top}",
        f"{bottom} Blocked send after {left} and {right}",
    ]
    drawing = page.one(class_="bus-graph")
    assert [link["href"] for link in drawing.all("a")] == [
        f"/bus/jobs/{job}/" for job in (top, left, right, bottom)
    ]
    assert drawing.one("a", aria_current="page", class_="bus-bad").text.startswith(str(left))
    assert (len(drawing.all("path")), drawing.all("i"), page.all(style=True)) == (4, [], [])
    assert page_of(ana, bottom).one(id="bus-reason").all("a", href=f"/bus/jobs/{left}/")


def test_wide_fan_is_collapsed_and_the_dead_stay_in_view(ana):
    done, ready, dead = rows.jobs(5, "succeeded"), rows.jobs(6), rows.job("dead")
    last = after([*done, *ready, dead], done=5)

    page = page_of(ana, last)

    assert f"{dead} Dead send" in boxes(page)
    assert "9 more 4 ready, 5 succeeded" in boxes(page)
    assert notes(page) == [
        f"9 more before job {last}: 4 ready (such as job {ready[2]}) and 5 succeeded "
        f"(such as job {done[0]})."
    ]


def test_fans_past_the_bound_say_what_was_not_looked_at(ana, monkeypatch):
    monkeypatch.setattr(graphs, "MOST_READ", 10)
    last = after([*rows.jobs(20, "succeeded"), *rows.jobs(30)], done=20)
    first = rows.job("succeeded")
    each_after(first, 30)

    [before], [beyond] = notes(page_of(ana, last)), notes(page_of(ana, first))

    assert before.startswith(f"47 more before job {last}: 7 ready")
    assert before.endswith("20 succeeded and 20 not looked at.")
    assert beyond.startswith(f"8+ more after job {first}: 8 ready")
    assert beyond.endswith("others not looked at.")


def test_long_chain_is_collapsed_at_both_ends_which_lead_on(ana):
    ids = chain(rows.job(), 20)
    links = page_of(ana, ids[10]).one(class_="bus-graph").all("a")
    assert [link["href"] for link in links] == [f"/bus/jobs/{job}/" for job in ids[6:15]]
    assert [link.one("b").text for link in (links[0], links[-1])] == ["Earlier jobs", "Later jobs"]


def test_dependency_that_was_not_kept_is_no_link(ana):
    gone = rows.job("succeeded")
    job = after([gone], "ready")
    FinishedJob.objects.all().delete()
    page = page_of(ana, job)
    assert boxes(page)[0] == f"{gone} Not kept"
    assert len(page.one(class_="bus-graph").all("a")) == 1


def test_in_any_graph_no_boxes_overlap_and_edges_point_down():
    chance, ids = random.Random(8), rows.jobs(3)
    for _ in range(30):
        ids.append(after(chance.sample(ids[-9:], chance.randint(1, 3))))
    for job in ids:
        with reading() as snapshot:
            graph = graphs.read(snapshot, graphs.Node(job, "blocked", rows.TASK))
        placed = arrange(graph).boxes if graph else []
        tops = {box.item.id: box.top for box in placed if isinstance(box.item, graphs.Node)}
        assert all(tops[a] < tops[b] for a, b in (graph.edges if graph else ()))
        assert len({(box.top, box.middle) for box in placed}) == len(placed)
        assert all(0 < box.left < box.left + box.width < 100 for box in placed)


def test_rows_read_do_not_grow_with_the_fan(ana, monkeypatch):
    monkeypatch.setattr(graphs, "MOST_READ", 50)

    def read_so_far():
        with connection.cursor() as cursor:
            cursor.execute(
                "SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class "
                "WHERE relname ~ '^djbus_(dependency|job|finished|dead)'"
            )
            return cursor.fetchone()[0]

    def cost(width):
        first = rows.job("succeeded")
        fan = each_after(first, width)
        last, before = after(fan), read_so_far()
        sizes = [len(page_of(ana, job).html) for job in (first, fan[0], last)]
        return read_so_far() - before, max(sizes)

    (narrow, small), (wide, large) = cost(300), cost(5000)

    assert 0 < wide < narrow + 2000
    assert large < small * 1.1


def test_page_links_batch_handler_and_what_a_callback_or_handler_is_about(ana, ledger):
    def facts(job):
        pairs = page_of(ana, job).one(class_="bus-facts").all("div")
        return {one.one("dt").text: [a["href"] for a in one.all("a")] for one in pairs}

    with djbus.batch("Import", on_finish=djbus.job(give, 1)) as batch:
        member = guarded.enqueue("a", failures=1)
    testing.drain(raise_errors=False)
    ran = dict(FinishedJob.objects.values_list("task", "id"))
    handler, url = "tests.workflows.tasks.apologise", f"/bus/batches/{batch.id}/"

    assert facts(member.id)["Batch"] == facts(ran[give.module_path])["Reports on batch"] == [url]
    assert facts(member.id)["On failure"] == [f"/bus/jobs/?task={handler}"]
    assert facts(ran[handler])["Handles the failure of job"] == [f"/bus/jobs/{member.id}/"]
    assert "a failed" not in page_of(staff("view_bus"), ran[handler]).html


def test_whole_graph_is_cancelled_after_a_question_and_recorded(ana):
    done, running, dead, other = (
        rows.job(one) for one in ("succeeded", "running", "dead", "ready")
    )
    middle = after([done, running], done=1)
    last = after([middle, dead])

    question = ana.press(page_of(ana, done).button("cancel", "graph="))
    assert "Cancel the 3 jobs of this graph that wait or run?" in question.text
    late = after([last])
    again = ana.answer(question)
    assert ("has grown" in again.text, Activity.objects.count()) == (True, 0)
    ana.answer(again)

    assert {rows.state_of(job) for job in (middle, last, late)} == {"cancelled"}
    assert [rows.state_of(job) for job in (done, dead, other)] == ["succeeded", "dead", "ready"]
    assert Job.objects.get(pk=running).cancelled_by == Activity.objects.get().by == "ana"
    assert f"Cancelled the graph of job {done}: 4 jobs." in ana.refresh("/bus/activity/").text


@pytest.mark.parametrize(
    ("action", "state"), [("cancel", "ready"), ("stop", "running"), ("discard", "dead")]
)
def test_ending_a_job_warns_if_others_wait_for_it(ana, action, state):
    needed, alone = rows.jobs(2, state)
    after([needed])
    after([alone], "cancelled")

    def warns(choice):
        return "is cancelled too" in ana.press(f"/bus/actions/{action}/?{choice}").text

    assert (warns(f"job={needed}"), warns("scope=all"), warns(f"job={alone}")) == (
        True,
        True,
        False,
    )


def test_cancelling_goes_on_after_time_ran_out(ana, monkeypatch):
    monkeypatch.setattr(bulk, "LONGEST_RUN", 0)
    monkeypatch.setattr(workflows, "_JOBS_AT_ONCE", 2)
    first, *_ = chain(rows.job(), 2)

    report = ana.confirm(f"/bus/actions/cancel/?graph={first}")
    ana.confirm(report.button("cancel", "graph="))

    assert list(FinishedJob.objects.values_list("ended_by", flat=True)) == ["ana"] * 3
    assert "Cancel whole graph" not in page_of(ana, first).text
    assert "Nothing was done" in ana.press(f"/bus/actions/cancel/?graph={first}").text


def test_cancelling_a_graph_needs_an_operator_and_an_id(ana):
    (first, _), viewer = chain(rows.job(), 1), staff("view_bus", "view_payloads")

    assert not page_of(viewer, first).all(formaction=True)
    assert viewer.post(f"/bus/actions/cancel/?graph={first}", {"confirm": 1}).status_code == 403
    for typed in ("", "x", "9" * 30):
        assert ana.post(f"/bus/actions/cancel/?graph={typed}", {"confirm": 1}).status_code == 404
    assert Job.objects.count() == 2


def test_overview_leads_from_jobs_that_wait_for_a_dead_one_to_the_dead_jobs(ana):
    dead = rows.job("dead", finished_at=rows.ago(days=1))
    give.using(after=dead).enqueue(1)

    findings = ana.refresh("/bus/").one(class_="bus-verdict").all("li")

    [finding] = [one for one in findings if f"Jobs wait for job {dead}" in one.text]
    assert finding.one("a", class_="bus-button")["href"] == "/bus/dlq/"
