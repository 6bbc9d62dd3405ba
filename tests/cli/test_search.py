"""Finding jobs by their arguments, from a shell and through the tools for assistants."""

import pytest

from djbus.exceptions import InvalidOption
from djbus.insight.search import scan
from djbus.mcp import calls, tools
from tests.cli.console import bus, ids
from tests.dashboard import rows
from tests.dashboard.test_search import enqueue, send_receipt

pytestmark = pytest.mark.django_db


@pytest.fixture(autouse=True)
def _short_steps(monkeypatch):
    monkeypatch.setattr(scan, "MOST_JOBS", 2)


def test_the_list_looks_everywhere_and_an_action_reaches_the_same_jobs():
    wanted = [enqueue(send_receipt, 17, note="x"), enqueue(send_receipt, 17)]
    others = rows.jobs(7, kwargs={"shop": 17})
    assert ids("jobs", "--arg", "order_id=17") == wanted[::-1]
    assert ids("jobs", "--arg", "order_id=17", "--limit", "1", "--page", "2") == wanted[:1]
    assert ids("jobs", "--arg", "order_id=17", "--arg", "note=x") == wanted[:1]
    assert "send_receipt(order_id=17)" in bus("jobs", "--arg", "order_id=17").out
    assert "hidden" in bus("jobs", "--arg", "token=1").err

    assert bus("cancel", "--arg", "order_id=17", "--yes").code == 0
    assert [rows.state_of(job) for job in wanted + others] == ["cancelled"] * 2 + ["ready"] * 7


def test_a_script_that_cancels_by_a_searched_id_still_reaches_that_job_alone():
    first = enqueue(send_receipt, "x")
    second = enqueue(send_receipt, first)
    assert ids("jobs", "--search", str(first)) == [first]
    assert f"--arg {first}" in bus("jobs", "--search", str(first)).err
    bus("cancel", "--search", str(first), "--yes")
    assert [rows.state_of(job) for job in (first, second)] == ["cancelled", "ready"]


def test_an_assistant_goes_on_with_a_cursor_and_only_where_payloads_are_allowed():
    first = enqueue(send_receipt, "x")
    second = enqueue(send_receipt, first)
    rows.jobs(5)
    asked = {"search": str(first)}
    found = calls.answer(tools.list_jobs, asked, withheld=None)
    assert (found["total_capped"], found["search"]["finished"]) == (True, False)
    while cursor := found["search"]["cursor"]:
        found = calls.answer(tools.list_jobs, {**asked, "cursor": cursor}, withheld=None)
    assert {job["id"]: job["matched"] for job in found["items"]} == {first: "id", second: "value"}
    assert "call" not in found["items"][0]

    limited = calls.answer(tools.list_jobs, asked, withheld="no")
    assert [job["id"] for job in limited["items"]] == [first]
    with pytest.raises(InvalidOption, match="'arg' searches payloads, but no"):
        calls.answer(tools.list_jobs, {"arg": "order_id=x"}, withheld="no")
