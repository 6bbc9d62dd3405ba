"""The machine's own Chromium. Run as a script, this installs one where it can."""

import os
import shutil
import subprocess
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from playwright.sync_api import Browser, Playwright

NAMES = ("chromium", "chromium-browser", "google-chrome")
FLAGS = (
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
)


def find() -> str | None:
    return next(filter(None, map(shutil.which, NAMES)), None)


def launch(playwright: "Playwright") -> "Browser":
    """Chromium cannot start its sandbox as root, and keeps it for everyone else."""
    return playwright.chromium.launch(
        executable_path=find(), args=FLAGS, chromium_sandbox=os.geteuid() != 0
    )


def install() -> None:
    if find() or os.geteuid() != 0 or not shutil.which("apt-get"):
        return
    print("Installing Chromium with apt-get", file=sys.stderr)
    for arguments in (["update"], ["install", "--no-install-recommends", "chromium"]):
        subprocess.run(
            ["apt-get", "-qq", "-y", "-o", "DPkg::Lock::Timeout=120", *arguments],
            env={**os.environ, "DEBIAN_FRONTEND": "noninteractive"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
        )


if __name__ == "__main__":
    install()
    if not find():
        sys.exit(f"NO BROWSER: tests/browser needs one of {', '.join(NAMES)} on PATH.")
