"""`to` and `exclude`, under both kinds of server."""

import pytest
from django.contrib.auth.models import AnonymousUser, Group, User
from django.template import RequestContext, Template
from django.test import Client
from django.utils.functional import SimpleLazyObject

import djbus
from djbus import testing
from djbus.exceptions import InvalidOption
from djbus.models import StreamMessage
from tests.streams.client import poll

pytestmark = pytest.mark.django_db
room = djbus.stream("room", 7)
HERE, THERE = "a" * 24, "b" * 24


@pytest.fixture
def ana():
    return User.objects.create_user("ana")


@pytest.fixture
def ben():
    return User.objects.create_user("ben")


def logged_in(user):
    client = Client()
    client.force_login(user)
    return client


def request_from(rf, page):
    return rf.post("/", headers={"Djbus-Page": page})


def test_users_are_named_in_every_usual_way(ana, ben):
    group = Group.objects.create(name="mods")
    group.user_set.add(ana)
    only = User.objects.filter(username="ana")
    ways = [ana, SimpleLazyObject(lambda: ana), ana.pk, f" {ana.pk} ", [ana, ana.pk], {ana}, only]
    ways += [only.values_list("pk", flat=True), only[:1], group.user_set, iter([ana])]
    url = room.url()

    for way in ways:
        room.send("hers", to=way)
    room.send("nobody's", to=User.objects.none())
    room.send("both", to=(ana, ben))
    room.send("public")

    assert poll(logged_in(ana), url).data == ["hers"] * len(ways) + ["both", "public"]
    assert poll(logged_in(ben), url).data == ["both", "public"]
    assert poll(Client(), url).data == ["public"]
    assert [one.data for one in testing.streamed(room, to=ben)] == ["both", "public"]
    assert testing.streamed(room, to=None) == [(room, "message", "public")]
    assert [one.to for one in testing.streamed(room)[-2:]] == [{str(ana.pk), str(ben.pk)}, None]


def test_what_names_no_user_or_request_is_refused(ana):
    group = Group.objects.create(name="mods")
    wrong = [None, "", "ana", True, 1.5, AnonymousUser(), User(), group, Group.objects.all()]
    for to in (*wrong, [ana, None], {"id": 1}, User.objects.values("pk")):
        with pytest.raises(InvalidOption, match=r"to of send\(\) must be a saved user"):
            room.send("private", to=to)
    with pytest.raises(InvalidOption, match="at most 10,000 users"):
        room.send("private", to=range(10**12))
    with pytest.raises(InvalidOption, match=r"exclude of send\(\) must be a request"):
        room.send("private", exclude=ana)
    assert testing.streamed() == []


def test_message_replaces_only_those_for_the_same_users(ana, ben):
    url = room.url()
    for data, to in [("a1", ana), ("b1", ben), ("a2", [ana.pk]), ("ab", [ben, ana])]:
        room.send(data, coalesce="badge", window=60, to=to)
    room.send("all", coalesce="badge", window=0)

    assert poll(logged_in(ana), url).data == ["a2", "ab", "all"]
    assert poll(logged_in(ben), url).data == ["b1", "ab", "all"]


def test_page_gets_nothing_older_than_the_message_that_it_caused(client, rf):
    url = room.url()
    room.send("1", coalesce="count", window=60, exclude=request_from(rf, THERE))
    room.send("2", coalesce="count", window=0, exclude=request_from(rf, HERE))

    assert poll(client, f"{url}?page={HERE}").data == []
    assert poll(client, f"{url}?page={THERE}").data == ["2"]
    assert [one.excludes for one in testing.streamed()] == [True]


def test_page_that_the_request_renders_is_excluded(client, rf):
    other, request = room.url(), rf.post("/")
    tag = Template('{% load djbus %}{% djbus_stream "room" 7 %}')
    room.send("shown already", exclude=request)
    url = tag.render(RequestContext(request))
    room.send("news", exclude=rf.post("/"))

    assert poll(client, url).data == ["news"]
    assert poll(client, other).data == ["shown already", "news"]


def test_columns_that_the_first_release_reads_hold_nothing_private(ana):
    room.send({"pin": 1234}, event="secret", to=ana)

    assert StreamMessage.objects.values_list("event", "data").get() == ("djbus-mark", "")
    assert testing.streamed() == [(room, "secret", {"pin": 1234})]


def test_live_and_replayed_messages_reach_the_same_browsers(connect, ana, ben, rf):
    def open_all():
        return [connect(url, {"Cookie": cookie}).live() for url, cookie in tabs]

    hers, his = (f"sessionid={logged_in(one).session.session_key}" for one in (ana, ben))
    bound, unbound = room.url(user=ana), room.url()
    tabs = [(f"{bound}?page={HERE}", hers), (f"{bound}?page={THERE}", hers)]
    tabs += [(unbound, his), (unbound, "")]
    live = open_all()

    room.send("ana", to=ana)
    room.send("others", exclude=request_from(rf, HERE))
    room.send("her other tab", to=ana, exclude=HERE)
    room.send("ben", to=ben)
    room.send("end")

    expected = [["ana"], ["ana", "others", "her other tab"], ["others", "ben"], ["others"]]
    assert [one.up_to("end")[:-1] for one in live] == expected
    assert [one.up_to("end")[:-1] for one in open_all()] == expected
