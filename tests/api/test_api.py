"""`api/` and `mcp`, behind the middleware that is most in their way."""

import asyncio
import inspect
import re
import subprocess
import sys

import httpx2
import pytest
from django.core import checks
from django.db import connection
from django.test import Client
from mcp import Client as McpClient
from mcp.client.streamable_http import streamable_http_client

from djbus.api import paths
from djbus.mcp.tools import TOOLS
from djbus.models import PublishedEvent
from tests.cli.console import data
from tests.dashboard import batch_rows, event_rows, rows
from tests.docs.pages import DOCS, blocks
from tests.support.asgi import serving_asgi

pytestmark = pytest.mark.django_db
TOKEN = "a-token-for-the-tests"
BEARER = {"Authorization": f"Bearer {TOKEN}"}


@pytest.fixture(autouse=True)
def strict_project(settings, monkeypatch):
    settings.DJBUS = {"API_TOKEN": TOKEN}
    settings.ALLOWED_HOSTS = ["127.0.0.1", "localhost", "testserver"]
    login = "django.contrib.auth.middleware.LoginRequiredMiddleware"
    settings.MIDDLEWARE = [*settings.MIDDLEWARE, login]
    monkeypatch.setitem(connection.settings_dict, "ATOMIC_REQUESTS", True)


@pytest.fixture
def api():
    return Client(enforce_csrf_checks=True, headers=BEARER)


def rpc(client, tool, **arguments):
    params = {"name": tool, "arguments": arguments}
    body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    return client.post("/bus/mcp", body, content_type="application/json")


@pytest.mark.parametrize("token", [None, "", " ", "short"])
def test_without_a_sound_token_both_are_absent(settings, api, token):
    settings.DJBUS = {"API_TOKEN": token}
    for path in ("api", "api/", "api/health", "mcp", "mcp/"):
        assert api.get(f"/bus/{path}").status_code == api.post(f"/bus/{path}").status_code == 404


def test_only_the_token_opens_them(admin_client, settings):
    settings.DJBUS = {"API_TOKEN": TOKEN, "METRICS_TOKEN": "the-token-of-the-metrics"}
    wrong = ["", "Bearer", TOKEN, f"Bearer {TOKEN}x", "Bearer é", "Bearer the-token-of-the-metrics"]
    for header in wrong:
        for path in ("api/", "api/health", "api/nothing", "mcp"):
            response = admin_client.get(f"/bus/{path}", headers={"Authorization": header})
            assert (response.status_code, response.json()["code"]) == (401, "unauthorized")
    assert Client().get("/bus/api/", headers={"Authorization": f"bearer  {TOKEN}"}).json()["items"]
    assert Client(headers=BEARER).get("/bus/metrics").status_code == 401


@pytest.mark.parametrize(
    ("token", "ids"),
    [(None, []), (TOKEN, []), ("", ["W030"]), ("ab" * 20, ["W030"]), ("hunter2", ["E001"])],
)
def test_check_names_a_weak_or_empty_token(settings, token, ids):
    settings.DJBUS = {"API_TOKEN": token}
    found = [one for one in checks.run_checks(tags=["djbus"]) if "API_TOKEN" in one.msg]
    assert [one.id.removeprefix("djbus.") for one in found] == ids
    assert not [one for one in found if token and token in str(one)]


def test_every_tool_has_a_path_of_its_own_that_answers(api):
    rows.everything()
    event_rows.publish()
    ids = {"jobs": rows.job("dead"), "batches": batch_rows.newest()}
    ids["events"] = PublishedEvent.objects.latest("id").event_id
    listed = api.get("/bus/api/").json()["items"]

    assert len({one["path"] for one in listed}) == len(TOOLS)
    for tool, one in zip(TOOLS, listed, strict=True):
        assert paths.find(paths.of(tool))[0] is tool
        path = one["path"].replace("{id}", str(ids.get(one["path"].split("/")[3])))
        response = api.get(path, {"kind": "deploy"} if tool.__name__ == "list_runs" else {})
        assert response.status_code == 200 or "{" in path, (path, response.json())
        assert "no-store" in response["Cache-Control"]


def test_shapes_are_those_of_mcp_and_the_command_line(api):
    dead, _ = rows.job("dead"), rows.job()
    answer = api.get(f"/bus/api/jobs/{dead}/").json()
    over_mcp = rpc(api, "get_job", id=dead).json()["result"]["structuredContent"]

    assert list(answer) == list(over_mcp)
    assert answer["reason"]["facts"] == over_mcp["reason"]["facts"]
    assert set(answer) <= set(data("show", dead))
    for path in ("jobs?state=Dead&queue=", "Dead_Jobs/?grouped=no", "list_dead_jobs?LIMIT=1"):
        assert [one["id"] for one in api.get(f"/bus/api/{path}").json()["items"]] == [dead]


def test_payloads_need_both_the_setting_and_the_request(api, settings):
    job = rows.job("dead", message="PRIVATE", args=["PRIVATE"], kwargs={"token": "hush"})

    def texts(asks):
        given = {"include_payloads": asks}
        replies = [api.get(f"/bus/api/jobs/{job}", given), rpc(api, "get_job", id=job, **given)]
        return [one.content.decode() for one in replies]

    assert all("PRIVATE" not in one and "API_PAYLOADS" in one for one in texts(True))
    refused = api.get("/bus/api/jobs", {"arg": "PRIVATE"})
    assert (refused.status_code, "API_PAYLOADS" in refused.json()["error"]) == (400, True)
    settings.DJBUS = {"API_TOKEN": TOKEN, "API_PAYLOADS": True}
    assert all("PRIVATE" not in one for one in texts(False))
    assert all("PRIVATE" in one and "hush" not in one for one in texts(True))


def test_manual_sets_the_token_and_names_real_paths(api, settings, monkeypatch):
    monkeypatch.setenv("DJBUS_API_TOKEN", TOKEN)
    page, names = DOCS / "api.md", {}
    exec(blocks(page)[0], names)
    settings.DJBUS = names["DJBUS"]
    table = page.read_text().partition("| path under `api/` |")[2].partition("\n\n")[0]
    named = re.findall(r"`(.*?)`", "".join(row.split("|")[1] for row in table.splitlines()[1:]))

    served = [one["path"].removeprefix("/bus/api/") for one in api.get("/bus/api/").json()["items"]]
    assert set() < set(named) <= set(served)


def test_errors_are_json_that_names_the_cause(api):
    causes = {
        "jobs?status=dead": (400, "Did you mean 'state'?"),
        "jobs?limit=many": (400, "limit must be a whole number"),
        "jobs?limit=101": (400, "from 1 to 100"),
        "jobs?state=dead&state=ready": (400, "more than once"),
        "jobs?deliveries=maybe": (400, "True or False"),
        "jobs?queue=%00": (400, "NUL"),
        "jobs/5?id=6": (400, "no argument 'id'"),
        "jobs/five": (400, "is not an id"),
        "runs": (400, "kind is missing. One of: "),
        "jobs/5/why": (404, "There is no job 5"),
        "events/a/b": (404, "a/b"),
        "queus": (404, "Did you mean 'queues'?"),
    }
    for path, (status, cause) in causes.items():
        response = api.get(f"/bus/api/{path}")
        assert (response.status_code, cause in response.json()["error"]) == (status, True), path
    assert api.delete("/bus/api/jobs/5").json()["code"] == "method_not_allowed"
    assert api.get("/bus/mcp").status_code == 405
    assert api.post("/bus/mcp", "{", content_type="application/json").status_code == 400


def test_failure_of_the_database_is_a_503_that_mails_nobody(api, caplog):
    with connection.cursor() as cursor:
        cursor.execute("ALTER TABLE djbus_process RENAME TO djbus_elsewhere")

    response = api.get("/bus/api/processes")

    assert (response.status_code, response.json()["code"]) == (503, "unavailable")
    assert "djbus_process" not in response.json()["error"]
    assert "ERROR" not in [record.levelname for record in caplog.records]


@pytest.mark.process
def test_api_imports_nothing_of_the_extra():
    program = """
        import sys, django
        sys.modules.update(mcp=None, pydantic=None, anyio=None)
        django.setup()
        from djbus.api import views
        from djbus.mcp.tools import TOOLS
        print(views.mcp(None).status_code, len(TOOLS))
    """
    words = [sys.executable, "-c", inspect.cleandoc(program)]
    printed = subprocess.run(words, capture_output=True, text=True, check=True).stdout
    assert printed.split() == ["501", str(len(TOOLS))]


@pytest.mark.django_db(transaction=True)
def test_real_client_is_served_under_wsgi_and_asgi(live_server):
    job = rows.job("dead")

    async def talk(origin, **options):
        async with (
            httpx2.AsyncClient(headers=BEARER, trust_env=False) as http,
            McpClient(
                streamable_http_client(f"{origin}/bus/mcp", http_client=http), **options
            ) as client,
        ):
            assert len((await client.list_tools()).tools) == len(TOOLS)
            asked = [client.call_tool("why", {"id": one}) for one in [job] * 6 + [job + 99]]
            *found, missing = await asyncio.gather(*asked)
            assert {one.structured_content["id"] for one in found} == {job}
            assert missing.is_error
            assert "There is no job" in missing.content[0].text

    with serving_asgi() as asgi:
        for origin in (live_server.url, asgi):
            asyncio.run(talk(origin))
            asyncio.run(talk(origin, mode="legacy"))
