"""A new Wagtail site from PyPI, with only the lines of the README and of the manual's recipe."""

import json
import os
import re
import sys
import sysconfig
import tomllib

import pytest

from tests.docs.pages import DOCS, README, ROOT, blocks
from tests.support.commands import Command
from tests.support.databases import connect, filled_in
from tests.support.sites import MANAGE
from tests.support.waiting import wait_for
from tests.test_install import run

# The README's `migrate` shares an interpreter with the edits, since Wagtail is slow to import.
EDIT = """
from django.core.management import call_command
from django.test import Client
from home.models import HomePage

call_command("migrate", verbosity=0)
home = HomePage.objects.get()
for title in ("Otters swim", "Otters dive", "Otters vanish"):
    page = home.add_child(instance=HomePage(title=title, live=False))
    page.save_revision().publish()
page.delete()
assert "Otters swim" not in Client().get("/search/?query=otters").text
"""

VISIT = """
import io, re
from django.contrib.auth.models import User
from django.core.management import call_command
from django.test import Client

call_command("check", tags=["djbus"], fail_level="WARNING", stdout=io.StringIO())
client = Client()
found = re.findall(r"Otters \\w+", client.get("/search/?query=otters").text)
assert sorted(found) == ["Otters dive", "Otters swim"], found
assert client.get("/otters-swim/").status_code == 200
client.force_login(User.objects.create_superuser("ana"))
assert "insert_or_update_object_task" in client.get("/bus/jobs/?state=discarded").text
call_command("bus", "status", "--json")
"""


def install_wagtail(folder):
    """The new environment sees this one's packages, which saves installing and compiling Django."""
    run(sys.executable, "-m", "venv", "--without-pip", folder, cwd=folder.parent)
    [packages] = folder.glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text(f"{ROOT}\n{sysconfig.get_path('purelib')}\n")
    needs = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    python = folder / "bin" / "python"
    run(python, "-m", "pip", "install", "--no-compile", "wagtail~=8.1.0", *needs, cwd=folder)
    return python


@pytest.mark.process
def test_search_of_a_new_wagtail_site_works_through_runbus(empty_database, tmp_path, request):
    python, database = install_wagtail(tmp_path / "venv"), empty_database()
    run(python.with_name("wagtail"), "start", "mysite", cwd=tmp_path)
    project = tmp_path / "mysite"
    readme = {re.match(r"# (\S+)", block)[1]: block for block in blocks(README)}
    [recipe] = [block for block in blocks(DOCS / "setup.md") if "wagtail" in block]
    with (project / "mysite/settings/base.py").open("a") as settings:
        settings.write(f"{readme['settings.py']}{recipe}{filled_in(database)}")
    with (project / "mysite/urls.py").open("a") as urls:
        urls.write(readme["urls.py"])
    (project / "manage.py").write_text(MANAGE)
    own = "--settings=mysite.settings.dev"

    def shell(source):
        return run(python, "manage.py", "shell", own, "-v0", "-c", source, cwd=project)

    shell(EDIT)
    environment = {**os.environ, "PYTHONPATH": "", "PYTHONDONTWRITEBYTECODE": ""}
    command = [python, "manage.py", "runbus", own]
    runbus = Command(command, cwd=project, env=environment, files=tmp_path / "runbus")
    request.addfinalizer(runbus.kill)
    with connect(database) as session:

        def has_settled():
            assert runbus.status is None, runbus.log
            return session.execute(
                "SELECT NOT EXISTS (SELECT FROM djbus_job)"
                " AND EXISTS (SELECT FROM djbus_process WHERE role = 'scheduler')"
            ).fetchone()[0]

        wait_for(has_settled, timeout=180, interval=0.2)

    status = json.loads(shell(VISIT))

    assert status["verdict"] == "ok", status
    assert runbus.stop() == 0
    assert not re.search("ERROR|Traceback", runbus.output + runbus.log)
