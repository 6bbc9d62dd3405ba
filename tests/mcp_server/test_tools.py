"""Through the SDK's own client. Tools run on other threads, so rows must be committed."""

import asyncio
import inspect
import json
import sys
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters

from djbus.mcp.server import BusServer
from djbus.mcp.tools import TOOLS
from djbus.models import Job, PublishedEvent
from tests.cli.console import data
from tests.dashboard import batch_rows, entry_rows, event_rows, rows
from tests.dashboard.conftest import no_own_subscribers  # noqa: F401

pytestmark = pytest.mark.django_db(transaction=True)


def call(server, *calls, **options):
    async def talk():
        async with Client(server, **options) as client:
            return await asyncio.gather(*(client.call_tool(*one) for one in calls))

    return asyncio.run(talk())


def test_payloads_need_both_the_server_and_the_call():
    rows.everything()
    mine = {"args": ["PRIVATE"], "kwargs": {"token": "hush"}}
    dead = rows.job("dead", message="PRIVATE", **mine)
    rows.job("succeeded", result='"PRIVATE"', **mine)
    event_rows.publish(payload={"to": "PRIVATE", "token": "hush"})
    entry_rows.fail("deploy", "backfill", "PRIVATE")
    entry_rows.fail("recurring", "backfill", "PRIVATE")
    needed = {"why": {"id": dead}, "get_job": {"id": str(dead)}, "list_runs": {"kind": "deploy"}}
    needed["get_task"] = {"task": rows.TASK}
    needed["get_batch"] = {"id": batch_rows.newest()}
    needed["get_event"] = {"id": PublishedEvent.objects.latest("id").event_id}
    calls = [(tool.__name__, needed.get(tool.__name__, {})) for tool in TOOLS]
    calls.append(("list_dead_jobs", {"grouped": True}))
    able = {
        one.__name__ for one in TOOLS if "include_payloads" in inspect.signature(one).parameters
    }
    asking = [(name, {**given, "include_payloads": True}) for name, given in calls if name in able]

    def answers(allowed, made):
        replies = call(BusServer(allows_payloads=allowed), *made)
        assert not [reply.content for reply in replies if reply.is_error]
        return [reply.model_dump_json() for reply in replies]

    assert not [text for text in answers(True, calls) if "PRIVATE" in text]
    assert all("PRIVATE" not in text and "withheld" in text for text in answers(False, asking))
    assert all("PRIVATE" in text and "hush" not in text for text in answers(True, asking))


def test_pages_are_bounded_and_totals_capped():
    rows.jobs(10_001)

    full, too_long = call(BusServer(), ("list_jobs", {"limit": 100}), ("list_jobs", {"limit": 101}))

    page = full.structured_content
    assert (len(page["items"]), page["has_more"]) == (100, True)
    assert (page["total"], page["total_capped"]) == (10_000, True)
    assert too_long.is_error


def test_refusals_name_their_cause():
    causes = {
        "Did you mean 'state'?": ("list_jobs", {"status": "dead"}),
        "is not a time": ("list_jobs", {"since": "soon"}),
        "There is no job 5": ("why", {"id": 5}),
    }

    replies = call(BusServer(), *causes.values(), mode="legacy")

    for cause, reply in zip(causes, replies, strict=True):
        assert reply.is_error
        assert cause in reply.content[0].text


def test_a_tool_cannot_write():
    def wipe(snapshot) -> dict[str, int]:
        return {"deleted": Job.objects.all().delete()[0]}

    rows.job()
    server = BusServer()
    server.offer(wipe)

    [reply] = call(server, ("wipe", {}))

    assert "ReadOnlySqlTransaction" in reply.content[0].text
    assert Job.objects.exists()


def test_over_stdio_it_answers_as_the_command_line_and_the_manual_say(site):
    job, project = rows.job("dead", args=[7]), site()
    words = ["manage.py", "bus", "mcp", "--allow-payloads"]
    server = StdioServerParameters(
        command=sys.executable, args=words, cwd=project.path, env=project.env
    )

    async def talk():
        async with Client(server) as client:
            reply = await client.call_tool("get_job", {"id": job, "include_payloads": True})
            return (await client.list_tools()).tools, reply

    tools, reply = asyncio.run(talk())

    answer, printed = reply.structured_content, data("show", job, limit=5)
    assert json.loads(reply.content[0].text) == answer
    assert answer.pop("reason")["facts"] == printed.pop("reason")["facts"]
    assert answer == printed
    assert all(tool.annotations.read_only_hint and tool.description for tool in tools)
    manual = (Path(__file__).parents[2] / "docs/mcp.md").read_text()
    names = {name for tool in tools for name in (tool.name, *tool.input_schema["properties"])}
    assert "get_health" in names
    assert [name for name in names if f"`{name}`" not in manual] == []


def test_null_and_numbers_are_taken_as_an_assistant_means_them():
    job, _other = rows.jobs(2)

    found, no_id = call(
        BusServer(),
        ("list_jobs", {"search": job, "state": None, "limit": 5}),
        ("why", {"id": True}),
    )

    assert [one["id"] for one in found.structured_content["items"]] == [job]
    assert "validation error" in no_id.content[0].text
