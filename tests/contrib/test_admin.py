"""An object's jobs on its page in the admin."""

import pytest
from django.contrib import admin
from django.contrib.auth.models import Group, Permission
from django.urls import include, path

import djbus
from djbus.insight.search import scan
from tests.dashboard import rows
from tests.dashboard.document import Document
from tests.dashboard.visitor import EVERYTHING, staff

pytestmark = [pytest.mark.django_db, pytest.mark.urls(__name__)]


class GroupAdmin(djbus.contrib.admin.JobsMixin, admin.ModelAdmin):
    fields = ["name"]


site = admin.AdminSite()
site.register(Group, GroupAdmin)
urlpatterns = [path("admin/", site.urls), path("bus/", include("djbus.urls"))]


@pytest.fixture
def group():
    return Group.objects.create(name="buyers")


def editor(*permissions):
    visitor = staff(*permissions)
    visitor.user.user_permissions.add(*Permission.objects.filter(codename__endswith="_group"))
    return visitor


def page_of(group):
    return f"/admin/auth/group/{group.pk}/change/"


def test_its_jobs_are_listed_with_reasons_and_their_buttons_lead_back(group):
    dead = rows.job("dead", kwargs={"group_id": group.pk})
    waiting = rows.job("scheduled", kwargs={"groups": [group.pk]})
    rows.job("dead", kwargs={"group_id": group.pk + 1, "user_id": group.pk})
    ana = editor(*EVERYTHING)

    page = ana.open(page_of(group))
    assert page.column("Jobs", "Id") == [str(waiting), str(dead)]
    assert page.column("Jobs", "Reason")[1] == str(djbus.why(dead))
    assert ana.open(page.one(id="bus-jobs").all("a")[-1]["href"]).jobs == [waiting, dead]

    sent = {one["name"]: one["value"] for one in page.one("form", id="bus-form").all("input")}
    assert ana.post(page.button("redrive"), sent).url == page_of(group)
    question = Document(ana.post(page.button("cancel"), sent))
    assert ana.post(page.button("cancel"), question.fields).url == page_of(group)
    assert [rows.state_of(job) for job in (dead, waiting)] == ["ready", "cancelled"]
    assert ana.post(page_of(group), {"name": "sellers"}).status_code == 302


def test_each_permission_counts(group):
    rows.job("dead", kwargs={"group_id": group.pk})
    for permissions in ([], ["view_bus", "operate_bus"], ["view_payloads", "operate_bus"]):
        assert not editor(*permissions).open(page_of(group)).all(id="bus-jobs")
    reader = editor("view_bus", "view_payloads")
    jobs = reader.open(page_of(group)).one(id="bus-jobs")
    assert (len(jobs.all(class_="bus-call")), jobs.all("button")) == (1, [])
    assert not reader.open("/admin/auth/group/add/").all(id="bus-jobs")


def test_it_does_not_say_that_there_are_none_before_it_has_looked_everywhere(group, monkeypatch):
    rows.jobs(3)
    ana = editor(*EVERYTHING)
    assert "No job" in ana.open(page_of(group)).one(id="bus-jobs").text
    monkeypatch.setattr(scan, "MOST_JOBS", 2)
    text = ana.open(page_of(group)).one(id="bus-jobs").text
    assert "Older jobs may match too" in text
    assert "No job" not in text


def test_a_mixin_that_would_never_be_called_is_refused():
    with pytest.raises(TypeError, match="before ModelAdmin"):
        type("Late", (admin.ModelAdmin, djbus.contrib.admin.JobsMixin), {})
