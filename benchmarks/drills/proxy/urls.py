import os

from django.http import HttpRequest, HttpResponse
from django.urls import include, path

import djbus


def whoami(request: HttpRequest) -> HttpResponse:
    """An ordinary page, which reads the database."""
    return HttpResponse(f"{os.getpid()} {request.user}")


def say(request: HttpRequest) -> HttpResponse:
    djbus.stream("room").send(request.body.decode(), exclude=request)
    return HttpResponse()


urlpatterns = [path("whoami", whoami), path("say", say), path("bus/", include("djbus.urls"))]
