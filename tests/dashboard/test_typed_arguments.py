"""Pages show models, dataclasses and the like from their stored text alone."""

import json
import sys
from pathlib import PurePosixPath

from django.contrib.auth.models import Group, Permission, User
from django.contrib.sessions.models import Session
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

import djbus
from djbus.models import Job
from tests.dashboard import rows
from tests.dashboard.visitor import staff
from tests.tasks.samples import echo, run
from tests.tasks.shapes import Access, Account, Login, Parcel, Size

STRANGER = {"__djbus__": ["dataclass", ["tabnanny:Thing", {"n": 1}]]}


@djbus.task(labels={"name": "{parcel.content.name}", "size": "{parcel.size}"})
def refuse(parcel):
    raise djbus.Abort


@djbus.task(labels={"login": "{login}"})
def log_in(login, account, session):
    raise djbus.Abort(login.password, account.token, session.pk)


def test_job_shows_its_values_and_links_a_model_for_those_who_may_view_it(ana):
    group = Group.objects.create(name="packers")
    job = echo.enqueue([Parcel(Size.BIG, group), {1}, Access(3), PurePosixPath("a")]).id
    with CaptureQueriesContext(connection) as queries:
        page = ana.open(f"/bus/jobs/{job}/")

    assert page.one(id="arguments").text == (
        f"value=[Parcel(size=Size.BIG, content=auth.Group(id={group.pk}), tags=frozenset()), "
        '{1}, Access.READ | Access.WRITE, posix_path("a")]'
    )
    assert not any('"auth_group"."name"' in query["sql"] for query in queries)
    link = f"/admin/auth/group/{group.pk}/change/"
    assert link not in page.html
    User.objects.get(username="ana").user_permissions.add(
        Permission.objects.get(codename="view_group")
    )
    assert link in ana.open(f"/bus/jobs/{job}/").html


def test_key_of_a_deleted_row_is_shown_only_with_payloads(ana):
    result = echo.enqueue(Group.objects.create(pk=918273, name="gone"))
    Group.objects.all().delete()
    url = f"/bus/jobs/{run(result).id}/"

    assert "auth.Group 918273 does not exist" in ana.open(url).one(id="bus-reason").text
    assert "decoder.py" not in result.errors[0].traceback
    limited = staff("view_bus")
    assert "has been deleted" in limited.open(url).one(id="bus-reason").text
    assert "918273" not in limited.open(url).html + limited.open("/bus/jobs/").html


def test_secret_fields_are_hidden(ana):
    secrets = ["hunter2-hunter2", "tok-91827364", "s3ss10n-k3y-0001"]
    session = Session.objects.create(pk=secrets[2], expire_date=timezone.now())
    account = Account(size=Size.BIG, token=secrets[1])
    job = run(log_in.enqueue(Login("bo", secrets[0]), account, session)).id
    page = ana.open(f"/bus/jobs/{job}/")
    shown = page.html + ana.press(page.button("edit")).html

    assert 'Login(user="bo", password="[redacted]")' in page.one(id="arguments").text
    assert [secret for secret in secrets if secret in shown] == []


def test_edit_keeps_the_types_and_makes_the_labels_again(ana):
    old, new = (Group.objects.create(name=name) for name in ("old", "new"))
    result = run(refuse.enqueue(Parcel(Size.BIG, old)))
    question = ana.press(ana.refresh(f"/bus/jobs/{result.id}/").button("edit"))
    typed = question.fields["payload"][0].replace("BIG", "SMALL")
    ana.answer(question, payload=typed.replace(f'"id": {old.pk}', f'"id": {new.pk}'))
    result = refuse.get_result(result.id)

    assert result.args == [Parcel(Size.SMALL, new)]
    assert Job.objects.get().labels == {"name": "new", "size": "Size.SMALL"}


def test_neither_a_page_nor_an_edit_imports_a_module(ana):
    stored, plain = rows.job("dead", args=[STRANGER]), rows.job("dead", args=["tabnanny:Thing"])
    question = ana.press(ana.refresh(f"/bus/jobs/{plain}/").button("edit"))
    answer = ana.answer(question, payload=json.dumps({"args": [STRANGER]}))

    assert ana.open(f"/bus/jobs/{stored}/").one(id="arguments").text == "Thing(n=1)"
    assert "tabnanny:Thing is not in use here" in answer.one(class_="errorlist").text
    assert "tabnanny" not in sys.modules
