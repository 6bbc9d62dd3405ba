import shutil

import pytest

from scripts.devdb import binaries, folders
from scripts.devdb.errors import ServerError


@pytest.fixture
def installation(monkeypatch):
    """Makes a folder of programs that report a version, on a machine that has no others."""
    root = folders.temporary_folder("djbus-programs-")
    monkeypatch.delenv("DJBUS_PG_BIN", raising=False)
    monkeypatch.setattr(binaries, "INSTALL_PATTERNS", ())
    monkeypatch.setattr(binaries, "_discover", binaries._discover.__wrapped__)

    def make(version, programs=("initdb", "postgres")):
        folder = root / version
        folder.mkdir()
        folder.chmod(0o755)
        for name in programs:
            (folder / name).write_text(f"#!/bin/sh\necho '{name} (PostgreSQL) {version}'\n")
            (folder / name).chmod(0o755)
        return folder

    yield make
    shutil.rmtree(root)


def test_newest_complete_installation_is_chosen(installation, monkeypatch):
    path = [installation("15.4"), installation("17beta1"), installation("18.0", ["postgres"])]
    monkeypatch.setenv("PATH", ":".join(map(str, path)))
    assert binaries.find_binaries() == binaries.Binaries(path[1], 17)


def test_conda_forge_stands_in_for_a_version_that_is_too_old(installation, monkeypatch):
    installed = installation("18.1")
    monkeypatch.setenv("PATH", str(installation("14.9")))
    monkeypatch.setattr(binaries.conda, "install", lambda label, spec: installed)
    assert binaries.find_binaries().folder == installed


def test_named_folder_wins(installation, monkeypatch):
    monkeypatch.setenv("PATH", str(installation("18.1")))
    monkeypatch.setenv("DJBUS_PG_BIN", str(installation("15.0")))
    assert binaries.find_binaries().major == 15


def test_unusable_named_folder_is_an_error_not_a_fallback(installation, monkeypatch):
    monkeypatch.setenv("PATH", str(installation("18.1")))
    monkeypatch.setenv("DJBUS_PG_BIN", str(installation("14.9")))
    with pytest.raises(ServerError, match=r"DJBUS_PG_BIN: .*14\.9 has no .* version 15 or later"):
        binaries.find_binaries()
