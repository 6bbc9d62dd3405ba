"""The dashboard's addresses, wherever and however deep the project has included it."""

from functools import lru_cache
from urllib.parse import quote, unquote, urlencode

from django.http import HttpRequest
from django.urls import URLResolver, get_resolver, get_script_prefix, get_urlconf, reverse
from django.utils.translation import get_language

from djbus.conf.routes import namespaces

NEEDS_ADMIN = "djbus's dashboard uses the admin's login and layout, but no URL leads to an admin."


def to(page: str, /, *args: object, **query: object) -> str:
    given = {name: value for name, value in query.items() if value not in (None, "")}
    path = _path(get_resolver(get_urlconf()), get_script_prefix(), get_language(), page, args)
    return f"{path}?{urlencode(given)}" if given else path


@lru_cache(maxsize=512)
def _path(
    resolver: URLResolver, prefix: str, language: str | None, page: str, args: tuple[object, ...]
) -> str:
    """Cached, as every row asks for the same paths. The unused parameters are cache keys."""
    return reverse(f"{namespaces()[0]}:{page}", args=args)


def to_queue(name: str) -> str:
    return to("queue", _token(name))


def to_task(path: str, **query: object) -> str:
    return to("task", _token(path), **query)


def _token(name: str) -> str:
    """Servers decode %2F and browsers drop "..", so the name is escaped with "~" instead."""
    escaped = quote(name, safe="").replace("~", "%7E")
    if not escaped.strip("."):
        escaped = escaped.replace(".", "%2E")
    return escaped.replace("%", "~")


def queue_of(token: str) -> str:
    return unquote(token.replace("%", "%25").replace("~", "%"))


task_of = queue_of


def here(request: HttpRequest, **changes: object) -> str:
    """This page with other parameters; None takes one away."""
    query = {**request.GET.dict(), **changes}
    given = {name: value for name, value in query.items() if value not in (None, "")}
    return quote(request.path) + (f"?{urlencode(given)}" * bool(given))
