"""The JSON API and MCP, as their clients call them."""

import asyncio
from collections.abc import Iterator

import httpx2
from django.conf import settings
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from benchmarks.drills.proxy.servers import Site
from scripts.devdb.ports import HOST


def breaches(site: Site) -> Iterator[str]:
    base = f"http://{HOST}:{site.port}/bus/"
    token = {"Authorization": f"Bearer {settings.DJBUS['API_TOKEN']}"}
    with httpx2.Client(base_url=base, timeout=30, trust_env=False) as client:
        answer = client.get("api/health", headers=token)
        if answer.status_code != 200 or "verdict" not in answer.json():
            yield f"{site}: api/health answered {answer.status_code}."
        # A cache must not have kept the answer above.
        for refused in (client.get("api/health"), client.post("mcp", json={})):
            if refused.status_code != 401:
                yield f"{site}: with no token, {refused.url} answered {refused.status_code}."
    try:
        if "verdict" not in (found := asyncio.run(_health_by_mcp(f"{base}mcp", token))):
            yield f"{site}: MCP's get_health gave {found}."
    except ExceptionGroup as error:
        yield f"{site}: MCP's client raised {error!r}."


async def _health_by_mcp(url: str, token: dict[str, str]) -> dict[str, object]:
    async with (
        httpx2.AsyncClient(headers=token, timeout=30, trust_env=False) as http,
        Client(streamable_http_client(url, http_client=http)) as client,
    ):
        return (await client.call_tool("get_health", {})).structured_content or {}
