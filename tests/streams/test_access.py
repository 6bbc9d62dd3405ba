import json
import re

import pytest
from django.contrib.auth.models import AnonymousUser, Permission
from django.core.management import call_command
from django.core.management.base import SystemCheckError
from django.db import connections
from django.template import Context, Template

import djbus
from djbus import testing
from djbus.exceptions import InvalidOption
from tests.project.tasks import noop
from tests.streams.client import poll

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


def test_expired_address_gives_only_a_reload(client):
    url = tag('"order" 7 expires=0')
    order.send("private")
    [(name, data)] = poll(client, url).events
    assert (name, "expired" in data) == ("djbus-reload", True)


def test_address_that_is_bound_to_a_user_serves_no_other(client, django_user_model, rf):
    ana, ben = (django_user_model.objects.create_user(name) for name in ("ana", "ben"))
    request = rf.get("/")
    request.user = ana
    bar = tag("job", "djbus_progress", job=noop.enqueue(), request=request)
    mailed = tag("job user=user", "djbus_progress", job=noop.enqueue(), user=ana)
    plain = (tag('"order" 7 user=user', user=ana), tag('"order" 7', request=request))
    for url in (*plain, bar.split('"')[1], mailed.split('"')[1]):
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


@pytest.mark.parametrize("check", ["may_watch", "may_watch_async", "may_watch_wrapped"])
def test_setting_names_a_further_check(client, settings, check):
    settings.DJBUS = {"STREAMS": {"authorize": f"tests.streams.urls.{check}"}}
    answers = [client.get(order.url(), headers={"X-Order": n}).status_code for n in "78"]
    assert answers == [200, 403]


def test_address_opens_nothing_that_was_sent_before_it_was_made(client):
    earlier = order.url()
    order.send("before")
    assert poll(client, earlier).data == ["before"]
    url = order.url()
    order.send("after")
    assert poll(client, url, "0").data == poll(client, f"{url}?after=0").data == ["after"]


def test_dashboard_gives_a_jobs_state_and_none_of_its_messages(client, django_user_model):
    client.force_login(ana := django_user_model.objects.create_user("ana", is_staff=True))
    ana.user_permissions.add(Permission.objects.get(codename="view_bus"))
    djbus.stream(job := noop.enqueue()).send("a private link")
    [url] = re.findall('data-url="(.*?/streams/.*?)"', client.get(f"/bus/jobs/{job.id}/").text)
    [state] = poll(client, url, "0").data
    assert json.loads(state)["state"] == "ready"
    ana.user_permissions.clear()
    assert client.get(url).status_code == 403


def test_bar_gets_what_is_kept_and_is_told_to_reload_only_once_it_has_been_away(client):
    watched = djbus.stream(job := noop.using(delay=86_400).enqueue())
    watched.send("forgotten")
    testing.advance(3600)
    watched.send("kept")
    url = tag("job", "djbus_progress", job=job).split('"')[1]
    first = poll(client, url)
    assert (first.data[0], first.events[1].name) == ("kept", "djbus-state")
    watched.send("missed")
    testing.advance(3600)
    assert poll(client, url, first.last_id).events[0].name == "djbus-reload"


def test_check_that_cannot_be_imported_is_named(settings):
    settings.DJBUS = {"STREAMS": {"authorize": "no.such"}}
    with pytest.raises(SystemCheckError, match="authorize"):
        call_command("check")


def test_it_works_where_logins_and_transactions_are_the_rule(client, settings, monkeypatch):
    required = "django.contrib.auth.middleware.LoginRequiredMiddleware"
    settings.MIDDLEWARE = [*settings.MIDDLEWARE, required]
    monkeypatch.setitem(connections.settings["default"], "ATOMIC_REQUESTS", True)
    assert client.get(order.url()).status_code == 200
