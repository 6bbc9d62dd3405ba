"""`metrics`, `livez` and `readyz` of the web side."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from django.db import Error
from django.http import HttpRequest, HttpResponse
from django.urls import URLPattern, path
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from djbus import private_apis
from djbus.conf import language
from djbus.conf.routes import standalone
from djbus.insight.base.snapshot import Snapshot
from djbus.runtime.logs import printable
from djbus.telemetry import token
from djbus.telemetry.readings import Reader

if TYPE_CHECKING:
    from djbus.insight.health.verdict import Health

_REFUSAL = 'Send DJBUS["METRICS_TOKEN"] as a bearer token, or log in as staff with djbus.view_bus.'


def _assess(snapshot: Snapshot) -> "Health":
    # The verdict imports most of `insight`, which a process that only loads the URLs does without.
    from djbus.insight.health import verdict

    return verdict.assess(snapshot)


# Anyone may ask, so asking often must not make work for the database. The answer is for programs
# and their logs, so it is in English.
_health = Reader("verdict", language.english()(_assess), keep=2)


def routes(may_view: Callable[[HttpRequest], bool]) -> list[URLPattern]:
    """`may_view` tells whether the caller is logged in, and may see the dashboard."""

    def is_trusted(request: HttpRequest) -> bool:
        if token.is_in(request.headers.get("Authorization", "")):
            return True
        try:
            return may_view(request)
        except Error:
            # Reading the caller's session fails while its database is down.
            return False

    def metrics(request: HttpRequest) -> HttpResponse:
        if not is_trusted(request):
            return _text(401, _REFUSAL, **token.CHALLENGE)
        from djbus.telemetry.metrics import CONTENT_TYPE, scrape

        return HttpResponse(scrape(), content_type=CONTENT_TYPE)

    def livez(request: HttpRequest) -> HttpResponse:
        return _text(200, "ok")

    def readyz(request: HttpRequest) -> HttpResponse:
        if (health := _health()) is None:
            return _text(503, "no database")
        reasons = health.reasons if is_trusted(request) else []
        with language.english():
            lines = [health.verdict, *(printable(str(reason)) for reason in reasons)]
        return _text(503 if health.verdict == "stalled" else 200, "\n".join(lines))

    return [_route(view) for view in (metrics, livez, readyz)]


def _route(view: Callable[[HttpRequest], HttpResponse]) -> URLPattern:
    # ATOMIC_REQUESTS would connect first, and fail with the database down.
    wrapped = standalone(never_cache(require_safe(view)))
    return path(view.__name__, wrapped, name=view.__name__)


def _text(status: int, text: str, **headers: str) -> HttpResponse:
    headers |= {"Content-Type": "text/plain; charset=utf-8", "X-Content-Type-Options": "nosniff"}
    response = HttpResponse(f"{text}\n", status=status, headers=headers)
    # Django would log a 503 as an error, and so mail ADMINS at each probe.
    if status == 503:
        private_apis.keep_out_of_log(response)
    return response
