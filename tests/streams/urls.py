"""Pages of a project that uses streams."""

from importlib import resources

from django.http import HttpResponse
from django.template import RequestContext, Template
from django.urls import path
from django.utils.html import format_html
from django.views.decorators.csrf import csrf_exempt

import djbus
from tests import urls
from tests.support.databases import query

HTMX = """
    {% load djbus %}<!doctype html><title>Order</title>
    <meta name="htmx-config" content='{"includeIndicatorStyles": false}'>
    <script src="/js/htmx-2.js"></script><script src="/js/ext/hx-sse-2.js"></script>
    {% djbus_script %}
    <ul hx-ext="sse" sse-connect="{% djbus_stream "order" 7 user=user %}" sse-swap="message"
        hx-swap="beforeend"></ul>
    <a hx-boost="true" href="/bar/?job=1">Away</a>
"""
PLAIN = """
    {% load djbus %}<!doctype html><title>Order</title>
    <ul data-url="{% djbus_stream "order" 7 user=user %}"></ul>
"""


def render(request, source):
    return HttpResponse(Template(source).render(RequestContext(request)))


def slow_page(request):
    """The message comes after the view has read its data, and before the tag."""
    djbus.stream("order", 7).send("meanwhile")
    return render(request, '{% load djbus %}{% djbus_stream "order" 7 %}')


@csrf_exempt
def say(request):
    djbus.stream("order", 7).send(format_html("<li>{}</li>", request.POST["text"]), exclude=request)
    return HttpResponse()


def script(request, name):
    file = resources.files("django_htmx") / "static/django_htmx" / name
    return HttpResponse(file.read_bytes(), content_type="text/javascript")


def may_watch(request, stream):
    return stream.parts == ("order", request.headers.get("X-Order"))


async def may_watch_async(request, stream):
    return may_watch(request, stream)


def may_watch_wrapped(request, stream):
    return may_watch_async(request, stream)


def cannot_tell(request, stream):
    query("SELECT pg_terminate_backend(pg_backend_pid())")


urlpatterns = [
    *urls.urlpatterns,
    path("say/", say),
    path("slow/", slow_page),
    path("htmx/", render, {"source": HTMX}),
    path("plain/", render, {"source": PLAIN}),
    path("bar/", render, {"source": "{% load djbus %}{% djbus_progress request.GET.job %}"}),
    path("js/<path:name>", script),
]
