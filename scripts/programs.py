"""Installs the programs that some tests need, where it can, and names those that are missing."""

import os
import shutil
import subprocess
import sys

from scripts import chromium, pgbouncer

# By Debian package: how to find it, and what to say without it.
PROGRAMS = {
    "chromium": (
        chromium.find,
        f"NO BROWSER: tests/browser needs one of {', '.join(chromium.NAMES)} on PATH.",
    ),
    "pgbouncer": (pgbouncer.find, pgbouncer.MISSING),
}


def _apt_get(*arguments: str) -> None:
    subprocess.run(
        ["apt-get", "-qq", "-y", "-o", "DPkg::Lock::Timeout=120", *arguments],
        env={**os.environ, "DEBIAN_FRONTEND": "noninteractive"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
    )


def install() -> None:
    missing = [package for package, (find, _) in PROGRAMS.items() if not find()]
    if not missing or os.geteuid() != 0 or not shutil.which("apt-get"):
        return
    _apt_get("update")
    # One at a time, so that a package which cannot be had does not keep the other out.
    for package in missing:
        print(f"Installing {package} with apt-get", file=sys.stderr)
        _apt_get("install", "--no-install-recommends", package)


if __name__ == "__main__":
    install()
    sys.exit("\n".join(notice for find, notice in PROGRAMS.values() if not find()) or 0)
