"""`api/` and `mcp`, which exist only while `API_TOKEN` is set."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.urls import URLPattern, path, re_path
from django.views.decorators.cache import never_cache
from django.views.decorators.csrf import csrf_exempt

from djbus import conf, private_apis
from djbus.conf import routes, values
from djbus.exceptions import BusError, NotConfigured
from djbus.telemetry import token

View = Callable[..., HttpResponse]


def patterns() -> list[URLPattern]:
    found = [
        path("api/", _guarded(index, "GET", "HEAD"), name="api"),
        path("api/<path:rest>", _guarded(call, "GET", "HEAD"), name="api_call"),
        re_path(r"^mcp/?\Z", _guarded(mcp, "POST"), name="mcp"),
    ]
    return [routes.OptionalPattern(one, _has_token) for one in found]


def index(request: HttpRequest) -> HttpResponse:
    # The tools import all of `insight`, which a process that only loads the URLs does without.
    from djbus.api import arguments, paths
    from djbus.mcp.tools import TOOLS

    items = [
        {
            "path": request.path + paths.of(tool),
            "tool": tool.__name__,
            "description": inspect.getdoc(tool),
            "arguments": arguments.describe(tool),
        }
        for tool in TOOLS
    ]
    return _json({"items": items, "allows_payloads": conf.current().api_payloads})


def call(request: HttpRequest, rest: str) -> HttpResponse:
    from djbus.api import answers, arguments, paths
    from djbus.insight.base.table_locks import TableLocked
    from djbus.mcp import calls
    from djbus.mcp.tools import TOOLS

    if (found := paths.find(rest)) is None:
        hint = values.suggestion(rest, map(paths.of, TOOLS))
        return _error(404, "not_found", f"The API has no path {values.brief(rest)}. {hint}")
    tool, in_path = found
    try:
        return _json(answers.answer(tool, arguments.read(tool, in_path, request.GET)))
    except (calls.DatabaseFailed, NotConfigured, TableLocked) as error:
        return _error(503, "unavailable", str(error))
    except BusError as error:
        if isinstance(error, LookupError):
            return _error(404, "not_found", str(error))
        return _error(400, "invalid", str(error))


def mcp(request: HttpRequest) -> HttpResponse:
    try:
        # The SDK is an extra, and slow to import.
        from djbus.api import mcp_transport
    except ImportError as error:
        if (error.name or "").startswith("djbus"):
            raise
        needs = 'This needs version 2 of the MCP SDK on the server: pip install "djbus[mcp]".'
        return _error(501, "not_installed", needs)
    return mcp_transport.respond(request)


def _has_token() -> bool:
    try:
        return conf.current().api_token is not None
    except NotConfigured:
        # The fault may be a weak token, and a system check names it.
        return False


def _guarded(view: View, *methods: str) -> View:
    """The token is all that opens a view. No cookie counts, so CSRF has nothing to forge."""

    @wraps(view)
    def guard(request: HttpRequest, **given: str) -> HttpResponse:
        if not token.carries(request.headers.get("Authorization", ""), conf.current().api_token):
            refusal = 'Send DJBUS["API_TOKEN"] in the header "Authorization: Bearer ...".'
            return _error(401, "unauthorized", refusal, **token.CHALLENGE)
        if request.method not in methods:
            refusal = f"This path takes only {' and '.join(methods)}."
            return _error(405, "method_not_allowed", refusal, Allow=", ".join(methods))
        return view(request, **given)

    return routes.standalone(csrf_exempt(never_cache(guard)))


def _json(shape: dict[str, Any], status: int = 200, **headers: str) -> HttpResponse:
    headers["X-Content-Type-Options"] = "nosniff"
    return JsonResponse(shape, status=status, headers=headers)


def _error(status: int, code: str, sentence: str, **headers: str) -> HttpResponse:
    response = _json({"error": sentence, "code": code}, status, **headers)
    # Django would mail ADMINS at each poll, for as long as the database is down.
    if status >= 500:
        private_apis.keep_out_of_log(response)
    return response
