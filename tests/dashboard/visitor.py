"""Someone at the dashboard, who reads pages and presses their buttons."""

from itertools import count

from django.contrib.auth import get_user_model
from django.contrib.auth.models import Permission
from django.test import Client
from django.urls import get_script_prefix

from tests.dashboard.document import Document

HTMX = {"HX-Request": "true"}
EVERYTHING = ("view_bus", "view_payloads", "operate_bus")
_TOKEN = "t" * 32
_numbers = count()


def staff(*permissions, name=None, **fields):
    model = get_user_model()
    named = {model.USERNAME_FIELD: name or f"user-{next(_numbers)}"}
    user = model.objects.create(**{"is_staff": True, **named, **fields})
    user.user_permissions.set(
        Permission.objects.filter(content_type__app_label="djbus", codename__in=permissions)
    )
    return Visitor(user)


class Visitor:
    def __init__(self, user=None):
        self.user, self.client = user, Client(enforce_csrf_checks=True)
        self.client.cookies["csrftoken"] = _TOKEN
        if user:
            self.client.force_login(user)

    def get(self, url, query=None, headers=None):
        return self.client.get(_path(url), query, headers=headers)

    def post(self, url, data=None, headers=None):
        sent = {"csrfmiddlewaretoken": _TOKEN, **(data or {})}
        return self.client.post(_path(url), sent, headers=headers)

    def open(self, url, /, **query):
        return _document(self.get(url, query))

    def refresh(self, url, /, **query):
        """The part of a page that changes, as htmx asks for it."""
        return _document(self.get(url, query, HTMX))

    def press(self, url, **data):
        return _document(self.post(url, data, HTMX))

    def answer(self, question, **typed):
        url = question.one("form", class_="bus-question")["action"]
        return self.press(url, **{**question.fields, **typed})

    def confirm(self, url, **typed):
        return self.answer(self.press(url), **typed)


def _path(url):
    """What is left of it once the server in front has taken the script name off."""
    assert url.startswith(get_script_prefix()), url
    return url[len(get_script_prefix()) - 1 :]


def _document(response):
    assert response.status_code == 200, (response.request, response.status_code)
    return Document(response)
