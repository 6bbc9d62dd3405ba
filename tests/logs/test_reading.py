"""Logs on a job's page, in `bus show` and over MCP."""

import pytest
from django.urls import reverse

from djbus.mcp.server import BusServer
from djbus.tasks.commands import run_command
from djbus.testing import drain
from tests.cli.console import bus, data
from tests.dashboard.visitor import staff
from tests.mcp_server.test_tools import call
from tests.project import talking

MARKUP = "<script>alert(1)</script> [bold]\x1b]0;x"


@pytest.mark.django_db
def test_the_page_shows_lines_as_text_and_only_with_payloads():
    job = talking.say.enqueue(MARKUP)
    drain()
    url = reverse("djbus:job", args=[job.id])
    log = staff("view_bus", "view_payloads").open(url).one(id="log")
    assert r"INFO tests.project.talking <script>alert(1)</script> [bold]\x1b]0;x" in log.text
    assert not log.all("script")
    assert b"alert(1)" not in staff("view_bus").get(url).content


@pytest.mark.django_db
def test_the_gap_of_a_flood_is_shown_where_it_is(settings):
    settings.DJBUS = {"LOGS": {"max_bytes": 1000}}
    job = talking.say.enqueue("\n".join(f"row {number}" for number in range(2000)))
    drain()
    [run] = data("show", job.id)["logs"]["items"]
    assert len(run["lines"]) + run["left_out"] == 2001
    page = staff("view_bus", "view_payloads").open(reverse("djbus:job", args=[job.id]))
    for text in (page.one(id="log").text, bus("show", job.id).out.split("Log: Attempt 1")[1]):
        before, after = text.split(f"{run['left_out']:,} l")
        assert ("row 0" in before, "row 0" in after, "row 1999" in after) == (True, False, True)


@pytest.mark.django_db(transaction=True)
def test_mcp_gives_logs_only_with_payloads():
    job = talking.say.enqueue("PRIVATE")
    drain()
    asking = ("get_job", {"id": job.id, "include_payloads": True})
    given, unasked = call(BusServer(allows_payloads=True), asking, ("get_job", {"id": job.id}))
    [refused] = call(BusServer(allows_payloads=False), asking)
    [run] = given.structured_content["logs"]["items"]
    assert [line["text"] for line in run["lines"]] == ["PRIVATE", "PRIVATE"]
    assert "PRIVATE" not in unasked.model_dump_json() + refused.model_dump_json()


@pytest.mark.django_db
def test_a_commands_output_is_shown_once_and_its_records_too():
    code = "print(6 * 707, '\\ntoken=x', 6 * 707); import logging as l; l.root.info(7 * 707)"
    job = run_command.enqueue("shell", "-v", "0", "-c", code)
    drain()
    page = staff("view_bus", "view_payloads").open(reverse("djbus:job", args=[job.id]))
    assert page.one(id="result").text.count("4242") == 2
    assert ("4242" in page.one(id="log").text, "4949" in page.one(id="log").text) == (False, True)
    shown = bus("show", job.id).out
    assert (shown.count("4242"), shown.count("4949")) == (2, 1)
