"""Every button is in view: in each language, beside a report, and under each admin theme."""

import pytest
from django.conf import settings as test_settings
from django.contrib.auth.models import Group
from playwright.sync_api import expect

from djbus.dashboard import links
from djbus.models import DeadJob
from scripts.devdb.ports import free_port
from tests.browser import audit, scene
from tests.dashboard import rows
from tests.project.tasks import mark, noop
from tests.support.waiting import wait_for

pytestmark = pytest.mark.xdist_group("browser")
THEMES = {
    "unfold": {},
    "jazzmin": {"JAZZMIN_UI_TWEAKS": {"default_theme_mode": "auto"}},
    "grappelli": {},
}
GROUP_ADMIN = """
from django.contrib import admin
from django.contrib.auth.models import Group
from djbus.contrib.admin import JobsMixin

admin.site.unregister(Group)
admin.site.register(Group, type("GroupAdmin", (JobsMixin, admin.ModelAdmin), {"fields": ["name"]}))
"""
URLS = """
from django.apps import apps
from tests.urls import include, path, urlpatterns

if apps.is_installed("grappelli"):
    urlpatterns.append(path("grappelli/", include("grappelli.urls")))
"""
_COVERED = """(buttons) => buttons.filter((button) => {
  button.scrollIntoView({ block: "end", behavior: "instant" });
  const { x, y, width, height } = button.getBoundingClientRect();
  return !button.contains(document.elementFromPoint(x + width / 2, y + height / 2));
}).map((button) => button.textContent)"""
# A canvas reads a colour in whichever notation the theme has it.
_PAINT = """(element) => {
  const canvas = new OffscreenCanvas(1, 1).getContext("2d");
  canvas.fillStyle = getComputedStyle(element).backgroundColor;
  canvas.fillRect(0, 0, 1, 1);
  const [red, , , opacity] = canvas.getImageData(0, 0, 1, 1).data;
  return opacity < 255 ? "transparent" : red > 127 ? "light" : "dark";
}"""


def covered(page):
    return page.locator(".bus-button:visible").evaluate_all(_COVERED)


def test_the_widest_tables_fit_in_every_language(page, settings):
    rows.process(revision="3f9c2ab71d04", memory=250 * 2**20, queues=[scene.LONG_QUEUE])
    scene.entries("3f9c2ab71d04", *(rows.job(state) for state in ("succeeded", "ready", "dead")))
    page.set_viewport_size({"width": 1280, "height": 800})
    for language in ("de", "es", "fr", "ja"):
        settings.LANGUAGE_CODE = language
        for name in ("processes", "recurring", "dlq"):
            page.goto(links.to(name, paused=1))
            expect(page.locator("html")).to_have_attribute("lang", language)
            found = audit.out_of_view(page, laptop=audit.LAPTOP, phone=audit.PHONE)
            assert found == [], (language, name)


def test_a_report_is_in_view_and_leaves_every_button_within_reach(page):
    rows.jobs(6, "ready")
    job = noop.using(delay=3600).enqueue()
    page.set_viewport_size(audit.PHONE)
    page.goto("/bus/jobs/?paused=1")
    page.get_by_role("button", name=f"Run now job {job.id}").click()
    expect(page.locator(f"#job-{job.id} .bus-badge")).to_have_text("Ready")
    for screen in (audit.PHONE, audit.LAPTOP):
        page.set_viewport_size(screen)
        assert audit.out_of_view(page) == []
        expect(page.get_by_role("button", name="Dismiss")).to_be_in_viewport(ratio=1)
        assert covered(page) == []


@pytest.mark.parametrize("theme", THEMES)
def test_pages_and_a_dialog_under_an_admin_theme(page, site, theme):
    copied = ("MIDDLEWARE", "TEMPLATES", "STATIC_URL")
    project = site(
        code={"shop/__init__.py": "", "shop/admin.py": GROUP_ADMIN, "shop/urls.py": URLS},
        ROOT_URLCONF="shop.urls",
        **{name: getattr(test_settings, name) for name in copied},
        **THEMES[theme],
        INSTALLED_APPS=[theme, *test_settings.INSTALLED_APPS, "shop"],
        ALLOWED_HOSTS=["127.0.0.1"],
    )
    address = f"127.0.0.1:{free_port()}"
    server = project.start("-u", "manage.py", "runserver", "--noreload", "--insecure", address)
    dead = rows.everything()["dead"]
    wait_for(lambda: "Quit the server" in server.output)
    page.set_viewport_size({"width": 1280, "height": 800})
    posts = []
    page.on("request", lambda request: request.method == "POST" and posts.append(request.url))

    def await_scheme(scheme):
        if theme == "unfold":
            # It reads the system's scheme only as a page loads, so its own switch is used.
            page.evaluate("to => Alpine.$data(document.documentElement).adminTheme = to", scheme)
        wait_for(lambda: page.locator(".bus-button").first.evaluate(_PAINT) == scheme)

    page.goto(f"http://{address}/admin/")
    expect(page.locator("a[href='/bus/dlq/']").first).to_be_attached()
    for path in ("", f"jobs/{dead}/", "dlq/"):
        page.goto(f"http://{address}/bus/{path}?paused=1")
        assert audit.faults(page, ".bus", await_scheme) == [], path
    expect(page.locator("a[href='/bus/queues/']")).to_have_count(1)

    page.get_by_role("button", name=f"Edit and redrive job {dead}").click()
    dialog = page.locator("#bus-dialog")
    expect(dialog).to_be_visible()
    assert dialog.evaluate(_PAINT) == "light"
    assert audit.faults(page, ".bus", await_scheme) == []
    dialog.get_by_role("button", name="Edit and redrive").click()
    expect(page.get_by_role("button", name="Dismiss")).to_be_in_viewport(ratio=1)
    expect(page.locator(f"#job-{dead}")).to_have_count(0)
    assert not DeadJob.objects.filter(pk=dead).exists()
    # A theme's own htmx would send each of them again.
    assert len(posts) == 2
    assert covered(page) == []

    group = Group.objects.create(name="Packers")
    job = mark.enqueue({"group_id": group.pk})
    page.goto(f"http://{address}/admin/auth/group/{group.pk}/change/")
    found = audit.faults(page, ".bus", await_scheme)
    # Grappelli's own form is wider than a phone.
    own = ["phone: HTML scrolls"] if theme == "grappelli" else []
    assert [fault.rsplit(" ", 2)[0] for fault in found] == own, found
    page.get_by_role("button", name=f"Cancel job {job.id}").click()
    expect(page.get_by_role("heading", name="Cancel 1 waiting job?")).to_be_visible()
