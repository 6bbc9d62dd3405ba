import pytest
from django.core import checks

from tests import urls
from tests.support.databases import default_database


class NoHooks:
    pass


class AsyncHook:
    async def on_enqueue(self, job):
        pass


class LikeDjangos:
    def __init__(self, get_response):
        pass


class NotCallable:
    on_enqueue = "tenant"


def messages():
    return checks.run_checks(tags=["djbus"])


def test_documented_set_up_passes_without_a_query():
    # pytest-django fails a test that has not asked for the database and uses it.
    assert [each for each in checks.run_checks() if each.id != "djbus.W004"] == []


@pytest.mark.parametrize(
    ("setting", "path", "advice"),
    [
        ({"MAX_ATTEMPT": 1}, 'DJBUS["MAX_ATTEMPT"]', "Did you mean 'MAX_ATTEMPTS'?"),
        ({"lease": 1}, 'DJBUS["lease"]', "Did you mean 'LEASE'?"),
        ({"XYZZY": 1}, 'DJBUS["XYZZY"]', "KEEP_FINISHED"),
        ({1: 1}, "DJBUS[", "not a setting"),
        ({"DATABASE": "defualt"}, 'DJBUS["DATABASE"]', "Did you mean 'default'?"),
        ({"BACKOFF": {"jiter": 0}}, 'DJBUS["BACKOFF"]["jiter"]', "Did you mean 'jitter'?"),
        ({"WORKERS": {"a": {"thread": 1}}}, 'DJBUS["WORKERS"]["a"]["thread"]', "'threads'?"),
        ({"WORKERS": {"a": {"threads": 0}}}, 'DJBUS["WORKERS"]["a"]["threads"]', "not 0"),
        ({"WORKERS": {"a": {"processes": "x"}}}, 'DJBUS["WORKERS"]["a"]["processes"]', "not 'x'"),
        ({"WORKERS": {"a": {"queues": []}}}, 'DJBUS["WORKERS"]["a"]["queues"]', "at least one"),
        ({"WORKERS": {"a": {}, "a ": {}}}, 'DJBUS["WORKERS"]', "different names"),
        (["LEASE"], "DJBUS must be", "a dict"),
        ({"MIDDLEWARE": "no.such.Class"}, 'DJBUS["MIDDLEWARE"][0]', "No module named 'no'"),
        ({"MIDDLEWARE": "nodots"}, 'DJBUS["MIDDLEWARE"][0]', "nodots"),
        ({"MIDDLEWARE": f"{__name__}.NoHooks"}, 'DJBUS["MIDDLEWARE"][0]', "on_enqueue"),
        ({"MIDDLEWARE": f"{__name__}.AsyncHook"}, 'DJBUS["MIDDLEWARE"][0]', "async"),
        ({"MIDDLEWARE": f"{__name__}.LikeDjangos"}, 'DJBUS["MIDDLEWARE"][0]', "get_response"),
        ({"MIDDLEWARE": f"{__name__}.NotCallable"}, 'DJBUS["MIDDLEWARE"][0]', "plain functions"),
    ],
)
def test_fault_is_an_error_with_its_full_path_and_advice(settings, setting, path, advice):
    settings.DJBUS = setting

    [error] = [each for each in messages() if each.is_serious()]
    assert error.msg.startswith(path)
    assert advice in error.msg


def test_every_fault_is_reported_at_once(settings):
    settings.DJBUS = {"POL": 1, "LEASE": 0, "BACKOFF": {"base": -1, "cap": -1}, "MIDDLEWARE": "a.B"}

    assert sum(each.is_serious() for each in messages()) == 5


@pytest.mark.parametrize(
    ("kept", "expected"),
    [
        (["admin/"], {"djbus.W005": 'path("bus/", include("djbus.urls"))'}),
        (["bus/"], {"djbus.W006": 'path("admin/", admin.site.urls)'}),
        ([], {}),
    ],
)
def test_dashboard_or_admin_without_the_other_is_told_the_url_line(settings, kept, expected):
    settings.ROOT_URLCONF = tuple(one for one in urls.urlpatterns if str(one.pattern) in kept)

    hints = {each.id: each.hint for each in messages() if each.id != "djbus.W004"}

    assert hints.keys() == expected.keys()
    assert all(line in hints[name] for name, line in expected.items())


def test_dashboard_is_found_inside_other_namespaces(settings):
    settings.ROOT_URLCONF = "tests.dashboard.nested_urls"

    assert [each for each in messages() if each.id != "djbus.W004"] == []


def test_risky_set_ups_are_warnings(site):
    project = site(
        startup="del TASKS",
        code={"psycopg2/__init__.py": ""},
        DATABASES={
            "default": default_database(),
            "bus": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"},
        },
        DJBUS={"DATABASE": "bus"},
    )
    log = project.manage("check").log

    assert "(djbus.W001) TASKS is not set" in log
    assert "(djbus.W002) djbus needs PostgreSQL, but the database 'bus' is SQLite" in log
    assert "(djbus.W003) djbus uses the database 'bus'" in log
    assert "(djbus.W004) psycopg2 is installed" in log


def test_check_imports_the_tasks_of_each_app_and_so_finds_their_faults(site):
    source = "import djbus\n@djbus.task(max_attemps=1)\ndef send(): pass"
    project = site(code={"shop/tasks.py": source}, INSTALLED_APPS=["djbus", "shop"])
    command = project.manage("check", check=False)

    assert command.wait() != 0
    assert "Did you mean 'max_attempts'?" in command.log


def test_router_that_sends_djbus_elsewhere_is_told_of_the_setting(settings, monkeypatch):
    class Elsewhere:
        def allow_migrate(self, db, app_label, **hints):
            return db == "jobs"

    monkeypatch.setitem(settings.DATABASES, "jobs", settings.DATABASES["default"])
    settings.DATABASE_ROUTERS = [Elsewhere()]

    [error] = [each for each in messages() if each.is_serious()]

    assert 'Set DJBUS["DATABASE"] = "jobs"' in error.hint
