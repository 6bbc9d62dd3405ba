from urllib.parse import parse_qs, urlsplit

import pytest

from djbus.models import Activity
from tests.dashboard import entry_rows, event_rows, routes, rows
from tests.dashboard.document import Document
from tests.dashboard.visitor import EVERYTHING, HTMX, Visitor, staff

pytestmark = pytest.mark.django_db

CONFIRMED = {"confirm": "1", "payload": "{}", "subscriber": "hooks.old", "topic": "1.0"}


def login_then(location):
    parts = urlsplit(location)
    assert parts.path == "/admin/login/"
    return parse_qs(parts.query)["next"][0]


def outsiders():
    return [Visitor(), staff(*EVERYTHING, is_staff=False), staff(*EVERYTHING, is_active=False)]


def test_every_page_is_for_staff_who_may_view_the_bus():
    job, strangers, viewer = rows.job(), outsiders(), staff("view_bus")
    refused = [staff(), staff("view_payloads", "operate_bus")]

    for url in (routes.page_url(name, job) for name in routes.PAGES):
        assert {login_then(one.get(url)["Location"]) for one in strangers} == {url}
        assert {one.get(url).status_code for one in refused} == {403}
        assert refused[0].get(url, headers=HTMX).status_code == 403
        assert "no-store" in viewer.open(url).response["Cache-Control"]
        assert viewer.post(url).status_code == 405


def test_metrics_are_for_staff_who_may_view_the_bus_and_probes_for_anyone():
    refused, viewer = [*outsiders(), staff("view_payloads", "operate_bus")], staff("view_bus")

    for name in routes.TELEMETRY:
        url, status = routes.page_url(name, None), 401 if name == "metrics" else 200
        assert url == f"/bus/{name}"
        assert {one.get(url).status_code for one in refused} == {status}
        assert viewer.get(url).status_code == 200
        assert "no-store" in viewer.get(url)["Cache-Control"]
        assert viewer.post(url).status_code == 405


@pytest.mark.parametrize("name", routes.ACTIONS)
def test_action_is_for_an_operator_who_posts_with_the_csrf_token(name, ana, settings):
    settings.MIDDLEWARE = [one for one in settings.MIDDLEWARE if "Csrf" not in one]
    url = routes.action_url(name)
    if name == "process_unquiet":
        rows.Process.objects.update(wish="quiet")
    refused = [staff(), staff("operate_bus"), staff("view_bus"), staff("view_bus", "view_payloads")]

    assert {login_then(one.post(url, CONFIRMED)["Location"]) for one in outsiders()} == {"/bus/"}
    assert {one.post(url, CONFIRMED).status_code for one in refused} == {403}
    assert ana.get(f"{url}&confirm=1").status_code == 405
    assert ana.client.post(url, CONFIRMED).status_code == 403
    assert not Activity.objects.exists()

    answer = ana.post(url, CONFIRMED)
    if name in ("schedule", "schedule_edit"):
        # These show their next runs before they save.
        form = ana.confirm(url, schedule="@weekly")
        answer = ana.post(url, form.fields)
    assert answer.status_code == 302
    assert [one.by for one in Activity.objects.all()] == ["ana"] * (name not in routes.UNRECORDED)


def test_editing_needs_the_permission_to_see_arguments():
    blind, job = staff("view_bus", "operate_bus"), rows.job("dead")

    assert "/actions/edit/" not in blind.open(f"/bus/jobs/{job}/").html
    assert blind.post(f"/bus/actions/edit/?job={job}").status_code == 403
    assert blind.post(f"/bus/actions/redrive/?job={job}").status_code == 302


def test_only_an_operator_is_offered_buttons(ana):
    job, viewer = rows.everything()["ready"], staff("view_bus", "view_payloads")
    urls = [routes.page_url(name, job) for name in routes.PAGES]

    assert any(ana.refresh(url).all(formaction=True) for url in urls)
    assert not any(viewer.refresh(url).all(formaction=True) for url in urls)


def test_arguments_results_and_error_text_need_their_own_permission():
    ids = [rows.job("dead", args=["k-args"], message="k-error")]
    ids.append(rows.job("succeeded", result='"k-result"'))
    rows.FailedEvent.objects.filter(job_id=rows.job("retrying")).update(message="k-error")
    event_rows.register("hooks.thank", "#")
    ids += event_rows.publish(payload="k-args", headers={"a": "k-args"}).jobs.values()
    for kind, entry in (("deploy", entry_rows.NOOP), ("recurring", entry_rows.DAILY)):
        own = {**entry, "task": "tests.project.tasks.mark", "args": ["k-args"]}
        command = {**entry, "task": None, "command": "check k-args"}
        entry_rows.declare(kind, **{kind: {"a": own, "b": command}})
        entry_rows.fail(kind, "a", "k-error")
    urls = {routes.page_url(name, job) for name in routes.PAGES for job in ids}

    def seen_by(visitor):
        html = "".join(visitor.refresh(url).html for url in urls)
        return {word for word in ("k-args", "k-result", "k-error", "Traceback") if word in html}

    assert seen_by(staff("view_bus", "operate_bus")) == set()
    assert len(seen_by(staff("view_bus", "view_payloads"))) == 4


def test_expired_session_sends_the_whole_page_to_the_login(ana):
    page = "/bus/jobs/?state=ready&page=2"
    headers = {**HTMX, "HX-Current-URL": f"http://testserver{page}#top"}
    ana.client.session.delete()

    for response in (
        ana.get(page, headers=headers),
        ana.post(routes.action_url("run_now"), headers=headers),
    ):
        assert (response.status_code, response.content) == (200, b"")
        assert login_then(response["HX-Redirect"]) == page


def test_refresh_gets_only_the_part_that_changes_and_caches_know_it(ana):
    part = ana.refresh("/bus/")
    restored = ana.get("/bus/", headers={**HTMX, "HX-History-Restore-Request": "true"})

    assert not part.all("html")
    assert "HX-Request" in part.response["Vary"]
    assert Document(restored).all("html")


def test_assets_need_no_login_and_only_the_current_version_is_cached(ana):
    sources = [one["src"] for one in ana.open("/bus/").all("script", src=True)]
    [url] = (one for one in sources if one.endswith("/bus.js"))

    assert "immutable" in Visitor().get(url)["Cache-Control"]
    assert Visitor().get("/bus/assets/old/bus.js")["Cache-Control"] == "no-store"
    assert Visitor().get("/bus/assets/old/access.py").status_code == 404


def test_admin_index_and_sidebar_list_the_pages_for_those_who_may_view():
    viewer = staff("view_bus")
    index = viewer.open("/admin/").one(id="content-main").one(class_="app-djbus")
    sidebar = viewer.open("/admin/password_change/").one(id="nav-sidebar")
    listed = {
        routes.page_url(name, 1)
        for name in {*routes.PAGES} - {"job", "queue", "event", "batch", "task"}
    }

    for section in (index, sidebar):
        assert {link["href"] for link in section.all("a")} == listed
    assert "/bus/" not in staff().open("/admin/").html
