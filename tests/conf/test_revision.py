import os
import shutil
import subprocess

import pytest

from djbus.conf import revision

HOSTS = [
    "KAMAL_VERSION",
    "HEROKU_BUILD_COMMIT",
    "HEROKU_SLUG_COMMIT",
    "RENDER_GIT_COMMIT",
    "RAILWAY_GIT_COMMIT_SHA",
    "FLY_IMAGE_REF",
]


@pytest.fixture(autouse=True)
def project(settings, tmp_path, monkeypatch):
    """A project's folder that is not the working directory, with no revision from anywhere."""
    for name in ["DJBUS_REVISION", *HOSTS, *(key for key in os.environ if key.startswith("GIT_"))]:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    settings.BASE_DIR = tmp_path / "project"
    settings.BASE_DIR.mkdir()
    return settings.BASE_DIR


def git(folder, *arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    command = ["git", *identity, "-c", "commit.gpgsign=false", *arguments]
    return subprocess.check_output(command, cwd=folder, text=True).strip()


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_each_source_gives_way_to_the_one_before_it(project, settings, monkeypatch):
    git(project, "init", "--quiet")
    assert revision.find() is None

    git(project, "commit", "--quiet", "--allow-empty", "--message", "Start")
    assert revision.find() == (git(project, "rev-parse", "HEAD"), "git HEAD")

    (project / "REVISION").write_text("from a file\n")
    assert revision.find() == ("from a file", "the REVISION file")

    for name in [*reversed(HOSTS), "DJBUS_REVISION"]:
        monkeypatch.setenv(name, name.lower())
        assert revision.find() == (name.lower(), name)

    settings.DJBUS = {"REVISION": "from the settings"}
    assert revision.find() == ("from the settings", 'DJBUS["REVISION"]')


def test_there_is_none_without_any_source_or_git(monkeypatch):
    monkeypatch.setenv("PATH", "")

    assert revision.find() is None


def test_blank_source_is_passed_over(project, settings, monkeypatch):
    settings.DJBUS = {"REVISION": ""}
    monkeypatch.setenv("DJBUS_REVISION", " ")
    (project / "REVISION").write_bytes(b"\xef\xbb\xbfv1.2\r\nbuilt on Monday\r\n")

    assert revision.find().name == "v1.2"


@pytest.mark.parametrize("content", [b"", b"\xff\xfe\0", b"a\0b"])
def test_unreadable_file_is_passed_over(project, content):
    (project / "REVISION").write_bytes(content)

    assert revision.find() is None


def test_working_directory_serves_where_base_dir_is_not_set(settings, tmp_path):
    del settings.BASE_DIR
    (tmp_path / "REVISION").write_text("v3")

    assert revision.find().name == "v3"
