"""The dashboard's few files, served by a view, so that no app or collectstatic is needed."""

import hashlib
from functools import cache
from importlib import resources

from django.http import Http404, HttpRequest, HttpResponse
from django.views.decorators.http import require_safe

from djbus.conf import routes
from djbus.dashboard import links

_FILES = {
    "bus.css": ("djbus.dashboard", "assets/bus.css", "text/css"),
    "graph.css": ("djbus.dashboard", "assets/graph.css", "text/css"),
    "themes.css": ("djbus.dashboard", "assets/themes.css", "text/css"),
    "fit.js": ("djbus.dashboard", "assets/fit.js", "text/javascript"),
    "bus.js": ("djbus.dashboard", "assets/bus.js", "text/javascript"),
    "streams.js": ("djbus.dashboard", "assets/streams.js", "text/javascript"),
    "htmx.js": ("django_htmx", "static/django_htmx/htmx-2.min.js", "text/javascript"),
}


@cache
def _read(name: str) -> tuple[bytes, str]:
    package, path, _ = _FILES[name]
    content = resources.files(package).joinpath(path).read_bytes()
    return content, hashlib.sha256(content).hexdigest()[:12]


def url(name: str) -> str:
    return links.to("asset", _read(name)[1], name)


@routes.standalone
@require_safe
def asset(request: HttpRequest, version: str, name: str) -> HttpResponse:
    if name not in _FILES:
        raise Http404
    content, current = _read(name)
    # During a deploy a page may ask this process for another version, which must not stick.
    caching = "public, max-age=31536000, immutable" if version == current else "no-store"
    kind = f"{_FILES[name][2]}; charset=utf-8"
    return HttpResponse(content, content_type=kind, headers={"Cache-Control": caching})
