"""The dashboard in projects that are set up in other ways than the usual."""

import re

import pytest
from django.conf import settings as test_settings
from django.db import connection, transaction
from django.urls import clear_script_prefix, set_script_prefix

from djbus import signals
from djbus.db import caller
from djbus.models import Activity, Job
from tests.dashboard import routes, rows, tour
from tests.dashboard.document import Document
from tests.dashboard.visitor import EVERYTHING, HTMX, Visitor, staff
from tests.support.databases import another_database, default_database, query

ACCOUNTS = """
from django.contrib.auth.models import AbstractBaseUser, PermissionsMixin
from django.db import models

class Person(AbstractBaseUser, PermissionsMixin):
    email = models.EmailField(primary_key=True)
    is_staff = models.BooleanField()
    USERNAME_FIELD = "email"
"""
ROUTER = """
class Router:
    def db_for_read(self, model, **hints):
        return "replica"

    def db_for_write(self, model, **hints):
        return "default"

    def allow_relation(self, *objects, **hints):
        return True

    def allow_migrate(self, db, app_label, **hints):
        return (db == "bus") == (app_label == "djbus")
"""


@pytest.fixture
def script_name(settings):
    settings.FORCE_SCRIPT_NAME = "/shop"
    # The test client leaves this to a real handler.
    set_script_prefix("/shop")
    yield
    clear_script_prefix()


def test_script_name_nested_namespace_own_admin_and_required_login(ana, settings, script_name):
    settings.ROOT_URLCONF = "tests.dashboard.nested_urls"
    required = "django.contrib.auth.middleware.LoginRequiredMiddleware"
    settings.MIDDLEWARE = [*settings.MIDDLEWARE, required]
    home = "/shop/ops/jobs/bus/"
    rows.everything()

    front = tour.take(ana, home)[home]

    assert "Back office" in front.text
    assert ana.open("/shop/office/").all("a", href=f"{home}jobs/")
    for stranger in (Visitor(), staff(*EVERYTHING, name="banned")):
        login = stranger.get(home)["Location"]
        assert login == "/shop/office/login/?next=%2Fshop%2Fops%2Fjobs%2Fbus%2F"
        assert stranger.get(home, headers=HTMX)["HX-Redirect"] == login
    [script] = (one["src"] for one in front.all("script", src=True) if "htmx" in one["src"])
    assert Visitor().get(script).status_code == 200


def test_naive_times_german_numbers_and_server_side_binding(transactional_db, settings):
    settings.USE_TZ, settings.TIME_ZONE = False, "Asia/Tokyo"
    settings.USE_THOUSAND_SEPARATOR, settings.LANGUAGE_CODE = True, "de"
    with another_database(default_database(OPTIONS={"server_side_binding": True})):
        for table in ("djbus_job", "djbus_failedevent"):
            query(f"SELECT setval(pg_get_serial_sequence('{table}', 'id'), 1234567)")
        ids, ana = rows.everything(), staff(*EVERYTHING)

        pages = tour.take(ana, "/bus/")

        for text in ("5 min", f"{rows.ago(minutes=5):%d.%m.%Y %H:%M}"):
            assert ana.refresh("/bus/jobs/", since=text).jobs == pages["/bus/jobs/"].jobs
        assert ana.refresh("/bus/jobs/", q=f"{ids['dead']:,}".replace(",", ".")).jobs
    assert "1.234 Versuche beendet" in pages["/bus/insights/"].text
    assert pages["/bus/activity/"].one("time")["datetime"].endswith("+09:00")
    assert pages["/bus/activity/"].one("time").text == "vor 2 h"
    assert pages["/bus/jobs/"].one("progress", value="1234.5")
    for url, page in pages.items():
        assert "1.234.5" not in page.html, url
        assert not re.search(r' (x|y|x1|cx|width|height)="\d+,', page.html), url


def test_atomic_requests_do_not_hold_an_action_in_one_transaction(transactional_db, monkeypatch):
    monkeypatch.setitem(connection.settings_dict, "ATOMIC_REQUESTS", True)
    job, ana, held = rows.everything()["ready"], staff(*EVERYTHING), []

    def listen(**kwargs):
        held.append(connection.in_atomic_block)

    for name in routes.PAGES:
        ana.refresh(routes.page_url(name, job))
    signals.queue_resumed.connect(listen)
    ana.press("/bus/actions/resume/?queue=pdf")
    signals.queue_resumed.disconnect(listen)

    assert held == [False]


def test_users_without_a_username_and_djbus_on_another_alias_behind_a_router(site, tmp_path):
    users = {"ENGINE": "django.db.backends.sqlite3", "NAME": str(tmp_path / "users")}
    copied = ("MIDDLEWARE", "TEMPLATES", "ROOT_URLCONF", "STATIC_URL")
    project = site(
        code={"accounts/__init__.py": "", "accounts/models.py": ACCOUNTS, "routing.py": ROUTER},
        **{name: getattr(test_settings, name) for name in copied},
        INSTALLED_APPS=[*test_settings.INSTALLED_APPS, "accounts"],
        MIGRATION_MODULES=dict.fromkeys(["admin", "auth", "contenttypes", "sessions"]),
        ALLOWED_HOSTS=["testserver"],
        AUTH_USER_MODEL="accounts.Person",
        DATABASES={"default": users, "replica": users, "bus": default_database()},
        DATABASE_ROUTERS=["routing.Router"],
        DJBUS={"DATABASE": "bus"},
    )
    job = rows.everything()["ready"]

    project.shell(f"""
        from django.core.management import call_command
        from tests.dashboard import tour, visitor

        call_command("migrate", run_syncdb=True)
        ana = visitor.staff(*visitor.EVERYTHING, name="ana@example.com")
        tour.take(ana, "/bus/")
        ana.confirm("/bus/actions/cancel/?job={job}")
    """)

    assert not Job.objects.filter(pk=job).exists()
    assert Activity.objects.latest("id").by == "ana@example.com"


@pytest.mark.parametrize("missing", ["tables", "everything"])
def test_unmigrated_database_says_what_to_run(ana, missing, monkeypatch):
    urls = [routes.action_url(name) for name in routes.ACTIONS]
    addresses = [routes.page_url(name, 1) for name in routes.PAGES if name != "outbox"]
    for table in connection.introspection.table_names():
        if table.startswith("djbus_"):
            query(f"DROP TABLE {table} CASCADE")
    if missing == "everything":
        for (routine,) in query("SELECT oid::regprocedure FROM pg_proc WHERE proname ^@ 'djbus_'"):
            query(f"DROP ROUTINE {routine}")
        monkeypatch.setattr(caller, "_schemas", {})

    pages = [ana.get(url) for url in addresses]
    for url in urls:
        with transaction.atomic():
            pages.append(ana.post(url, {"confirm": 1, "payload": "{}"}))

    for response in pages:
        assert response.status_code == 503
        assert "manage.py migrate" in Document(response).text
    assert "manage.py migrate" in ana.press("/bus/actions/run_now/?job=1").text
    assert ana.get("/admin/").status_code == 200
