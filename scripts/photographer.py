"""What `./scripts/screenshots` runs."""

import os
import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from playwright.sync_api import Page, expect, sync_playwright

from scripts import chromium
from scripts.devdb.folders import CLONE

IMAGE = CLONE / "docs" / "images" / "overview.png"
WIDTH = 1400
PATIENCE_MS = 120_000
BANNER = re.compile(r"Bus +(\S+).*Login +(\S+) / (\S+)\n", re.DOTALL)


@contextmanager
def demo() -> Iterator[tuple[str, ...]]:
    """Gives the dashboard's URL, a user name and a password."""
    # A database of its own, so that nobody's real jobs are pictured.
    env = {name: value for name, value in os.environ.items() if name != "DJBUS_DATABASE_URL"}
    command = [sys.executable, "-m", "scripts.demonstration", "--seconds", "300"]
    process = subprocess.Popen(command, cwd=CLONE, env=env, stdout=subprocess.PIPE, text=True)
    try:
        said = ""
        while not (banner := BANNER.search(said)):
            if not (line := process.stdout.readline()):
                sys.exit(f"{said}\nThe demo did not start.")
            said += line
        yield banner.groups()
    finally:
        process.terminate()
        process.communicate()


def log_in(page: Page, url: str, name: str, password: str) -> None:
    page.goto(url)
    page.locator("[name=username]").fill(name)
    page.locator("[name=password]").fill(password)
    page.get_by_role("button", name="Log in").click()


def photograph(page: Page) -> None:
    for card in ("dead", "throughput", "running"):
        figure = page.locator(f"#card-{card} strong")
        expect(figure).to_have_text(re.compile("[1-9]"), timeout=PATIENCE_MS)
    page.mouse.move(0, 0)
    queues = page.locator("#table-queuetable").bounding_box()
    height = round(queues["y"] + queues["height"]) + 20
    page.set_viewport_size({"width": WIDTH, "height": height})
    page.screenshot(path=IMAGE, animations="disabled")


def main() -> None:
    with demo() as login, sync_playwright() as playwright, chromium.launch(playwright) as browser:
        page = browser.new_page(viewport={"width": WIDTH, "height": 900}, timezone_id="UTC")
        log_in(page, *login)
        photograph(page)
    print(f"Wrote {IMAGE.relative_to(CLONE)}, {IMAGE.stat().st_size // 1000} kB")


if __name__ == "__main__":
    main()
