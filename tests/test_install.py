"""djbus as a user gets it: installed by pip, in a project made by `startproject`."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import django
import pytest

from scripts.devdb.folders import CLONE
from tests.dashboard import routes, rows

SET_UP = """
INSTALLED_APPS += ["djbus"]
TASKS = {"default": {"BACKEND": "djbus.Backend"}}
"""

URL_LINE = """
from django.urls import include
urlpatterns = [path("bus/", include("djbus.urls")), *urlpatterns]
"""

PRODUCTION = """
DEBUG = False
ALLOWED_HOSTS = ["testserver"]
STATIC_ROOT = BASE_DIR / "collected"
STORAGES = {
    "staticfiles": {"BACKEND": "django.contrib.staticfiles.storage.ManifestStaticFilesStorage"}
}
"""

# Prints each asset that the pages name. What is under STATIC_URL is the web server's to serve.
VISIT = """
import re
from django.conf import settings
from django.contrib.auth.models import User
from django.test import Client

client = Client()
client.force_login(User.objects.create_superuser("ana"))
assets = set()
for url in {urls!r}:
    page = client.get(url)
    assert page.status_code == 200, url
    assets.update(re.findall(r'<(?:script|link|img)[^>]* (?:src|href)="([^"]+)"', page.text))
for url in assets:
    if url.startswith(settings.STATIC_URL):
        assert (settings.STATIC_ROOT / url.removeprefix(settings.STATIC_URL)).is_file(), url
    else:
        assert url.startswith("/bus/") and client.get(url).status_code == 200, url
    print(url)
"""

TASKS = """
import djbus

@djbus.task
def add(a: int, b: int) -> int:
    return a + b
"""

TESTS = """
from mysite.tasks import add

def test_add(bus):
    add.enqueue(2, 3)
    assert bus.drain() == 1
"""

pytestmark = pytest.mark.xdist_group("install")


def run(*command, cwd):
    # Nothing of this clone or of its tests may leak into the new project.
    leaks = ("DJANGO_SETTINGS_MODULE", "PYTHONPATH", "GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE")
    environment = {name: value for name, value in os.environ.items() if name not in leaks}
    # pip compiles nothing here, and each command would compile Django afresh.
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    done = subprocess.run(
        command, cwd=cwd, env=environment, capture_output=True, text=True, timeout=600
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--wheel", "--outdir", folder, cwd=CLONE)
    (built,) = folder.glob("*.whl")
    return built


@pytest.fixture
def git_url(tmp_path):
    """A repository of the files as they are now, so that uncommitted work is what is tested."""
    repository = tmp_path / "repository"
    shutil.copytree(CLONE / "djbus", repository / "djbus")
    for name in (".gitignore", "LICENSE", "README.md", "pyproject.toml"):
        shutil.copy(CLONE / name, repository)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    run("git", "init", cwd=repository)
    run("git", "add", ".", cwd=repository)
    run("git", *identity, "commit", "--no-gpg-sign", "--no-verify", "-m", "All", cwd=repository)
    return f"git+{repository.as_uri()}"


def test_wheel_holds_the_whole_package_and_nothing_else(wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = set(archive.namelist())
    statements = {str(path.relative_to(CLONE)) for path in CLONE.glob("djbus/**/*.sql")}
    assert statements
    assert statements | {"djbus/py.typed"} <= names
    assert {f"djbus/locale/{code}/LC_MESSAGES/django.mo" for code in ("de", "ja")} <= names
    assert any(name.endswith(".dist-info/licenses/LICENSE") for name in names)
    assert {name.split("/")[0] for name in names if ".dist-info/" not in name} == {"djbus"}


def test_git_url_installs_the_same_files_as_the_wheel(git_url, wheel, tmp_path):
    target, pip = tmp_path / "target", [sys.executable, "-m", "pip", "install", "--no-compile"]
    run(*pip, "--no-deps", "--target", target, git_url, cwd=tmp_path)

    files = filter(Path.is_file, target.glob("djbus/**/*"))
    installed = {str(file.relative_to(target)): file.read_bytes() for file in files}
    with zipfile.ZipFile(wheel) as archive:
        names = (name for name in archive.namelist() if name.startswith("djbus/"))
        assert installed == {name: archive.read(name) for name in names}


def test_new_project_runs_a_job_and_shows_it_with_only_the_set_up_lines(
    wheel, empty_database, tmp_path
):
    python = tmp_path / "venv" / "bin" / "python"
    run(sys.executable, "-m", "venv", "--without-pip", "venv", cwd=tmp_path)
    pip = [sys.executable, "-m", "pip", "--python", python]
    run(
        *pip,
        "install",
        "--no-compile",
        wheel,
        f"Django=={django.__version__}",
        "pytest-django",
        cwd=tmp_path,
    )

    project = tmp_path / "mysite"
    run(python, "-m", "django", "startproject", "mysite", cwd=tmp_path)
    (project / "mysite" / "tasks.py").write_text(TASKS)
    with (project / "mysite" / "settings.py").open("a") as settings:
        settings.write(f"DATABASES = {{'default': {empty_database()!r}}}\n")
        settings.write("INSTALLED_APPS += ['mysite']\n")
        settings.write(SET_UP + PRODUCTION)
    with (project / "mysite" / "urls.py").open("a") as urls:
        urls.write(URL_LINE)

    def manage(*arguments):
        return run(python, "manage.py", *arguments, cwd=project)

    def evaluate(expression):
        return manage("shell", "-v0", "-c", f"from mysite.tasks import *; print({expression})")

    manage("migrate")
    manage("check", "--database", "default", "--fail-level", "WARNING")
    job, status, origin = evaluate("(r := add.enqueue(2, 3)).id, r.status, djbus.__file__").split()
    assert status == "READY"
    assert origin.startswith(str(tmp_path / "venv"))

    manage("runbus", "--burst")

    assert evaluate(f"add.get_result({job!r}).return_value") == "5"

    (project / "test_add.py").write_text(TESTS)
    assert "1 passed" in run(python, "-m", "pytest", "--ds=mysite.settings", cwd=project)

    manage("collectstatic", "--no-input")
    evaluate("djbus.publish('orders.paid', 7)")
    batch = manage("shell", "-v0", "-c", "import djbus\nwith djbus.batch() as b: print(b.id)")
    pages = [routes.page_url(name, job, event=1, batch=int(batch)) for name in routes.PAGES]
    pages = [url.replace(rows.TASK, "mysite.tasks.add") for url in pages]
    assets = manage("shell", "-v0", "-c", VISIT.format(urls=pages)).split()

    assert {"bus.css", "bus.js", "htmx.js"} < {url.rpartition("/")[2] for url in assets}
