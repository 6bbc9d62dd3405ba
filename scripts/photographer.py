"""What `./scripts/screenshots` runs."""

import os
import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import urljoin

from playwright.sync_api import Locator, Page, expect, sync_playwright

from scripts import chromium
from scripts.devdb import PrivateServer
from scripts.devdb.folders import CLONE

IMAGES = CLONE / "docs" / "images"
WIDTH = 1400
PATIENCE_MS = 300_000
SHIP_ORDER = "example_project.shop.tasks.orders.ship_order"
BANNER = re.compile(r"Bus +(\S+).*Login +(\S+) / (\S+)\n", re.DOTALL)


@contextmanager
def running(
    database: str, revision: str, *arguments: str, log: int | None = None
) -> Iterator[subprocess.Popen[str]]:
    """Runs Python on that database, as that revision of the example shop."""
    env = os.environ | {"DJBUS_DATABASE_URL": database, "DJBUS_REVISION": revision}
    command = [sys.executable, *arguments]
    process = subprocess.Popen(
        command, cwd=CLONE, env=env, stdout=subprocess.PIPE, stderr=log, text=True
    )
    try:
        yield process
    finally:
        process.terminate()
        process.communicate()


@contextmanager
def demo(database: str) -> Iterator[tuple[str, ...]]:
    """Gives the dashboard's URL, a user name and a password."""
    with running(database, "demo-1", "-m", "scripts.demonstration", "--seconds", "900") as process:
        said = ""
        while not (banner := BANNER.search(said)):
            if not (line := process.stdout.readline()):
                sys.exit(f"{said}\nThe demo did not start.")
            said += line
        yield banner.groups()


def log_in(page: Page, url: str, name: str, password: str) -> None:
    page.goto(url)
    page.locator("[name=username]").fill(name)
    page.locator("[name=password]").fill(password)
    page.get_by_role("button", name="Log in").click()
    # The admin remembers that its sidebar is folded, which leaves the width to djbus's pages.
    page.locator("#toggle-nav-sidebar").click()


def photograph(page: Page, name: str, last: Locator) -> None:
    """Saves the page from its top down to the end of `last`."""
    page.mouse.move(0, 0)
    page.evaluate("scrollTo(0, 0)")
    box = last.bounding_box()
    page.set_viewport_size({"width": WIDTH, "height": round(box["y"] + box["height"]) + 8})
    image = IMAGES / f"{name}.png"
    page.screenshot(path=image, animations="disabled")
    print(f"Wrote {image.relative_to(CLONE)}, {image.stat().st_size // 1000} kB")


def overview(page: Page) -> None:
    for card in ("dead", "throughput", "running"):
        expect(page.locator(f"#card-{card} strong")).to_have_text(re.compile("[1-9]"))
    photograph(page, "overview", page.locator("#table-queuetable"))


def steps(page: Page, url: str) -> None:
    """Pictures an order that has been paid for, and waits for its customer's approval."""
    page.goto(f"{url}jobs/?task=fulfil_order&state=scheduled")
    rows = page.locator("tr", has_text=re.compile(r"Waiting \d\d s.* for an event"))
    expect(rows.first).to_be_visible()
    page.goto(urljoin(url, rows.first.locator("a[href*='/jobs/']").first.get_attribute("href")))
    photograph(page, "steps", page.locator("#steps"))


def broken_task(page: Page, url: str, database: str) -> None:
    """Pictures the task that the demo's bad canary breaks, once djbus has blamed that release."""
    page.goto(f"{url}tasks/{SHIP_ORDER}/?period=1h")
    attempts = page.locator(".bus-facts div", has_text="Attempts").locator("dd").first
    # A release is only compared with one that has had enough attempts.
    expect(attempts).to_have_text(re.compile(r"^[2-9]\d"))
    with running(database, "bad-canary", "manage.py", "runbus", log=subprocess.DEVNULL):
        expect(page.locator(".bus-note.bus-warn")).to_contain_text("failed")
        photograph(page, "task", page.locator("table").last)


def main() -> None:
    expect.set_options(timeout=PATIENCE_MS)
    with (
        # The database is the script's own, so that nobody's real jobs are pictured.
        PrivateServer() as server,
        demo(server.url) as (url, name, password),
        sync_playwright() as playwright,
        chromium.launch(playwright) as browser,
    ):
        page = browser.new_page(viewport={"width": WIDTH, "height": 900}, timezone_id="UTC")
        log_in(page, url, name, password)
        overview(page)
        steps(page, url)
        broken_task(page, url, server.url)


if __name__ == "__main__":
    main()
