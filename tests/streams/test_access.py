import pytest
from django.contrib.auth.models import AnonymousUser
from django.core.management import call_command
from django.core.management.base import SystemCheckError
from django.db import connections
from django.template import Context, Template

import djbus
from djbus.exceptions import InvalidOption
from tests.project.tasks import noop

pytestmark = pytest.mark.django_db
order = djbus.stream("order", 7)


def tag(arguments, name="djbus_stream", **context):
    return Template(f"{{% load djbus %}}{{% {name} {arguments} %}}").render(Context(context))


def test_only_an_unaltered_and_unexpired_address_is_served(client):
    url = tag('"order" 7')
    body, _, signature = url.rstrip("/").rpartition(":")
    theirs = tag('"order" 8').rpartition(":")[0]
    assert client.get(url).status_code == 200
    assert client.post(url).status_code == 405
    for forged in (f"{theirs}:{signature}/", f"{body}/", "/bus/streams/%00é:/"):
        assert client.get(forged).status_code == 403
    assert b"expired" in client.get(tag('"order" 7 expires=0')).content


def test_address_that_is_bound_to_a_user_serves_no_other(client, django_user_model, rf):
    ana, ben = (django_user_model.objects.create_user(name) for name in ("ana", "ben"))
    request = rf.get("/")
    request.user = ana
    bar = tag("job", "djbus_progress", job=noop.enqueue(), request=request)
    for url in (tag('"order" 7 user=user', user=ana), bar.split('"')[1]):
        client.logout()
        assert client.get(url).status_code == 403
        client.force_login(ben)
        assert client.get(url).status_code == 403
        client.force_login(ana)
        assert client.get(url).status_code == 200
    assert client.get(order.url(user=AnonymousUser())).status_code == 200


@pytest.mark.parametrize("arguments", ['"order" misspelt', '"order" 7 user=misspelt'])
def test_misspelt_variable_opens_no_stream_to_everyone(arguments):
    with pytest.raises(InvalidOption):
        tag(arguments)


@pytest.mark.parametrize("check", ["may_watch", "may_watch_async"])
def test_setting_names_a_further_check(client, settings, check):
    settings.DJBUS = {"STREAMS": {"authorize": f"tests.streams.urls.{check}"}}
    answers = [client.get(order.url(), headers={"X-Order": n}).status_code for n in "78"]
    assert answers == [200, 403]


def test_check_that_cannot_be_imported_is_named(settings):
    settings.DJBUS = {"STREAMS": {"authorize": "no.such"}}
    with pytest.raises(SystemCheckError, match="authorize"):
        call_command("check")


def test_it_works_where_logins_and_transactions_are_the_rule(client, settings, monkeypatch):
    required = "django.contrib.auth.middleware.LoginRequiredMiddleware"
    settings.MIDDLEWARE = [*settings.MIDDLEWARE, required]
    monkeypatch.setitem(connections.settings["default"], "ATOMIC_REQUESTS", True)
    assert client.get(order.url()).status_code == 200
