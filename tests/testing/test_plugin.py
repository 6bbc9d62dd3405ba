import os
import subprocess
import sys

import pytest

from tests.project.tasks import fail, noop
from tests.support.sites import ROOT

UNRELATED = """
import sys

def test_nothing_is_imported():
    loaded = {name for name in sys.modules if name.partition(".")[0] in ("django", "djbus")}
    assert loaded == {"djbus", "djbus.pytest_plugin"}
"""


def test_fixture_brings_the_database(bus):
    job = noop.using(delay="2h").enqueue()
    assert [one.id for one in bus.enqueued(noop)] == [job.id]
    assert bus.drain() == 0

    bus.advance("2h")

    assert bus.drain() == 1


@pytest.fixture
def earlier_job(db):
    return noop.enqueue()


@pytest.mark.bus_inline
def test_marker_runs_jobs_at_once_and_raises_their_errors(ledger):
    assert noop.using(delay="2h").enqueue().status == "SUCCESSFUL"
    with pytest.raises(Exception, match="receipt"):
        fail.enqueue("receipt")


@pytest.mark.bus_inline(raise_errors=False)
class TestMarkedClass:
    def test_it_covers_fixtures_and_takes_options(self, earlier_job, ledger):
        assert earlier_job.status == "SUCCESSFUL"
        assert fail.using(max_attempts=1).enqueue("receipt").status == "FAILED"


def test_marker_ends_with_its_test(earlier_job):
    assert earlier_job.status == "READY"


def run_pytest(*arguments, cwd, **variables):
    environment = {**os.environ, "PYTHONPATH": str(ROOT), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    for name in ("DJANGO_SETTINGS_MODULE", "PYTHONDONTWRITEBYTECODE"):
        environment.pop(name, None)
    command = [sys.executable, "-m", "pytest", "-p", "djbus.pytest_plugin", *arguments]
    done = subprocess.run(
        command, cwd=cwd, env=environment | variables, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.process
@pytest.mark.parametrize("plugins", [[], ["-p", "pytest_django.plugin"]], ids=["alone", "django"])
def test_project_that_does_not_use_it_imports_nothing(tmp_path, plugins):
    (tmp_path / "test_unrelated.py").write_text(UNRELATED)

    assert "1 passed" in run_pytest(*plugins, "-W", "error", cwd=tmp_path)


@pytest.mark.process
def test_tests_of_the_shop_pass(empty_database, tmp_path):
    # The test database is named after this one, so no two runs share it.
    settings = f"DATABASES = {{'default': {empty_database()!r}}}"
    (tmp_path / "shop_settings.py").write_text(
        f"from example_project.settings import *\n{settings}"
    )
    (tmp_path / "pytest.ini").write_text("[pytest]\nDJANGO_SETTINGS_MODULE = shop_settings")
    flags = ["-c", "pytest.ini", "-p", "pytest_django.plugin", "--strict-markers"]

    assert "5 passed" in run_pytest(*flags, ROOT / "example_project", cwd=tmp_path)
