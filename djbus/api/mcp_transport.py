"""MCP's streamable HTTP, with no sessions: the SDK's own transport answers each request."""

import threading
from functools import cache
from typing import Any

import anyio
from asgiref.sync import async_to_sync, sync_to_async
from django.http import HttpRequest, HttpResponse
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.server.transport_security import TransportSecuritySettings

from djbus.api import answers
from djbus.insight.base.shapes import Shape
from djbus.mcp import calls
from djbus.mcp.server import ToolServer

_lock = threading.Lock()


class _WebServer(ToolServer):
    async def answer(self, tool: calls.Tool, arguments: dict[str, Any]) -> Shape:
        return await sync_to_async(answers.answer)(tool, arguments)


_server = cache(_WebServer)


def respond(request: HttpRequest) -> HttpResponse:
    # Every answer is JSON, so it does not matter whether the client could take a stream as well.
    headers = {name.lower(): value for name, value in request.headers.items()}
    headers |= {"accept": "application/json, text/event-stream", "authorization": ""}
    scope = {
        "type": "http",
        "method": request.method,
        "path": request.path,
        "query_string": b"",
        "headers": [(name.encode(), one.encode("latin-1")) for name, one in headers.items()],
    }
    return async_to_sync(_exchange)(_new_manager(), scope, request.body)


def _new_manager() -> StreamableHTTPSessionManager:
    """A manager runs once and on one event loop, and under WSGI each request has its own loop."""
    # A page that rebinds DNS to reach this host has no token, and Django checks the host.
    security = TransportSecuritySettings(enable_dns_rebinding_protection=False)
    with _lock:
        _server().streamable_http_app(
            json_response=True, stateless_http=True, transport_security=security
        )
        return _server().session_manager


async def _exchange(
    manager: StreamableHTTPSessionManager, scope: dict[str, Any], body: bytes
) -> HttpResponse:
    unread, response = [body], HttpResponse()

    async def receive() -> dict[str, Any]:
        if not unread:
            await anyio.sleep_forever()
        return {"type": "http.request", "body": unread.pop()}

    async def send(message: Any) -> None:
        response.status_code = message.get("status", response.status_code)
        for name, value in message.get("headers", ()):
            response[name.decode()] = value.decode("latin-1")
        response.write(message.get("body", b""))

    response["Content-Type"] = "text/plain; charset=utf-8"
    async with manager.run():
        await manager.handle_request(scope, receive, send)
    return response
